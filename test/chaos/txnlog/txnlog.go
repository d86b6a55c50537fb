// Package txnlog reads the transaction logs of a ZooKeeper ensemble. Unlike a watch,
// they miss no write, and they say which session made it.
package txnlog

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/adler32"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// OpKind is ZooKeeper's number for an operation.
type OpKind int32

// The operations that are read.
const (
	Create       OpKind = 1
	Delete       OpKind = 2
	SetData      OpKind = 5
	CloseSession OpKind = -11

	opError   OpKind = -1
	opMulti   OpKind = 14
	opCreate2 OpKind = 15
)

// Op is one change.
type Op struct {
	Kind OpKind
	Path string
	Data []byte
	// ACL holds "scheme:id" for each entry of a created znode's access list.
	ACL []string
}

// Txn is one atomic request. It has no Ops if it failed or is of another kind.
type Txn struct {
	Zxid    int64
	Session int64
	// Time is when the leader took it up, to the millisecond.
	Time time.Time
	Ops  []Op
}

// Read returns, in order, the transactions that an ensemble has committed, given the
// data folder of each node. The nodes may be running, and at most a minority may have
// been down at any time.
func Read(dataDirs []string) ([]Txn, error) {
	logs := make([][]Txn, len(dataDirs))
	for i, dir := range dataDirs {
		files, err := filepath.Glob(filepath.Join(dir, "version-2", "log.*"))
		if err != nil {
			return nil, err
		}
		for _, file := range files {
			data, err := os.ReadFile(file)
			if err != nil {
				return nil, err
			}
			txns, err := parseFile(data)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", file, err)
			}
			logs[i] = append(logs[i], txns...)
		}
	}
	return committed(logs)
}

// committed merges the nodes' logs. One log can lack what its node got as a snapshot,
// and can hold proposals that died with their leader. So each leader's epoch, the
// upper half of a zxid, counts up to the last transaction that a majority has logged.
func committed(logs [][]Txn) ([]Txn, error) {
	all, holders := map[int64]Txn{}, map[int64]map[int]bool{}
	last := map[int64]int64{}
	for node, log := range logs {
		for _, txn := range log {
			if holders[txn.Zxid] == nil {
				all[txn.Zxid], holders[txn.Zxid] = txn, map[int]bool{}
			}
			if holders[txn.Zxid][node] = true; len(holders[txn.Zxid]) > len(logs)/2 {
				last[txn.Zxid>>32] = max(last[txn.Zxid>>32], txn.Zxid)
			}
		}
	}
	var txns []Txn
	for _, epoch := range slices.Sorted(maps.Keys(last)) {
		for zxid := epoch<<32 + 1; zxid <= last[epoch]; zxid++ {
			txn, found := all[zxid]
			if !found {
				return nil, fmt.Errorf("no node has logged transaction %#x", zxid)
			}
			txns = append(txns, txn)
		}
	}
	return txns, nil
}

const (
	fileMagic      = "ZKLG\x00\x00\x00\x02"
	fileHeaderSize = 16
)

// parseFile reads up to the zeros that pad a file, or to a half-written entry.
func parseFile(data []byte) ([]Txn, error) {
	if len(data) < fileHeaderSize {
		return nil, nil
	}
	if !bytes.HasPrefix(data, []byte(fileMagic)) {
		return nil, fmt.Errorf("not a transaction log of format 2: it starts with %q", data[:len(fileMagic)])
	}
	var txns []Txn
	for file := (&reader{rest: data[fileHeaderSize:]}); ; {
		sum, entry := file.int64(), file.bytes()
		file.take(1) // the mark that ends an entry
		if file.short || len(entry) == 0 || sum != int64(adler32.Checksum(entry)) {
			return txns, nil
		}
		r := &reader{rest: entry}
		txn := Txn{Session: r.int64()}
		r.int32() // the client's number for the request
		txn.Zxid, txn.Time = r.int64(), time.UnixMilli(r.int64())
		if txn.Ops = r.ops(OpKind(r.int32())); r.short {
			return nil, fmt.Errorf("transaction %#x is cut short", txn.Zxid)
		}
		txns = append(txns, txn)
	}
}

// reader decodes ZooKeeper's serialisation. Past the end it sets short and gives zeros.
type reader struct {
	rest  []byte
	short bool
}

func (r *reader) take(n int) []byte {
	if r.short = r.short || n > len(r.rest); r.short {
		return make([]byte, 8)
	}
	taken := r.rest[:n]
	r.rest = r.rest[n:]
	return taken
}

func (r *reader) int32() int32  { return int32(binary.BigEndian.Uint32(r.take(4))) }
func (r *reader) int64() int64  { return int64(binary.BigEndian.Uint64(r.take(8))) }
func (r *reader) bytes() []byte { return r.take(int(max(r.int32(), 0))) }

func (r *reader) ops(kind OpKind) []Op {
	switch kind {
	case Create, opCreate2:
		op := Op{Kind: Create, Path: string(r.bytes()), Data: r.bytes()}
		for n := r.int32(); n > 0 && !r.short; n-- {
			r.int32() // the permissions
			op.ACL = append(op.ACL, string(r.bytes())+":"+string(r.bytes()))
		}
		return []Op{op}
	case SetData:
		return []Op{{Kind: kind, Path: string(r.bytes()), Data: r.bytes()}}
	case Delete:
		return []Op{{Kind: kind, Path: string(r.bytes())}}
	case CloseSession:
		return []Op{{Kind: kind}}
	case opMulti:
		return r.multi()
	default:
		return nil
	}
}

func (r *reader) multi() []Op {
	var ops []Op
	for n := r.int32(); n > 0 && !r.short; n-- {
		kind, part := OpKind(r.int32()), &reader{rest: r.bytes()}
		if kind == opError {
			return nil
		}
		ops = append(ops, part.ops(kind)...)
		r.short = r.short || part.short
	}
	return ops
}
