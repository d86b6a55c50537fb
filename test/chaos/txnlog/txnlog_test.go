package txnlog

import (
	"encoding/binary"
	"hash/adler32"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func i32[T ~int32 | ~int](n T) []byte { return binary.BigEndian.AppendUint32(nil, uint32(n)) }
func i64(n int64) []byte              { return binary.BigEndian.AppendUint64(nil, uint64(n)) }

func sized[T string | []byte](b T) []byte { return append(i32(len(b)), b...) }

func entry(zxid int64, kind OpKind, body ...[]byte) []byte {
	txn := slices.Concat(i64(7), i32(0), i64(zxid), i64(1000), i32(kind), slices.Concat(body...))
	return slices.Concat(i64(int64(adler32.Checksum(txn))), sized(txn), []byte("B"))
}

func TestParseFile(t *testing.T) {
	create := slices.Concat(i32(Create), sized(slices.Concat(sized("/a"), sized("x"), i32(1), i32(31), sized("world"), sized("anyone"))))
	set := slices.Concat(i32(SetData), sized(slices.Concat(sized("/b"), sized("5"), i32(2))))
	refusal := slices.Concat(i32(opError), sized(i32(-103)))
	file := slices.Concat([]byte(fileMagic), i64(0),
		entry(1, opMulti, i32(2), create, set),
		entry(2, opMulti, i32(2), set, refusal),
		entry(3, Delete, sized("/a")),
		entry(4, CloseSession))
	at := time.UnixMilli(1000)
	want := []Txn{
		{1, 7, at, []Op{{Create, "/a", []byte("x"), []string{"world:anyone"}}, {SetData, "/b", []byte("5"), nil}}},
		{2, 7, at, nil},
		{3, 7, at, []Op{{Kind: Delete, Path: "/a"}}},
		{4, 7, at, []Op{{Kind: CloseSession}}},
	}
	half := entry(5, CloseSession)[:20]
	for name, tail := range map[string][]byte{"nothing": nil, "padding": make([]byte, 64), "half an entry": half, "both": append(half[:20:20], make([]byte, 64)...)} {
		got, err := parseFile(slices.Concat(file, tail))
		require.NoError(t, err, name)
		assert.Equal(t, want, got, name)
	}

	_, err := parseFile(slices.Concat(file, entry(5, SetData, sized("/b"))))
	require.ErrorContains(t, err, "0x5 is cut short")
	_, err = parseFile([]byte("some other file altogether"))
	require.ErrorContains(t, err, "not a transaction log")
}

func TestCommitted(t *testing.T) {
	const first, second = 1 << 32, 2 << 32
	log := func(zxids ...int64) (txns []Txn) {
		for _, zxid := range zxids {
			txns = append(txns, Txn{Zxid: zxid})
		}
		return txns
	}
	got, err := committed([][]Txn{
		log(first+1, first+2, first+3, first+4), // a leader that died with a proposal
		log(first+1, first+3, second+1),         // one that got a snapshot
		log(first+1, second+1),
	})
	require.NoError(t, err)
	assert.Equal(t, log(first+1, first+2, first+3, second+1), got)

	_, err = committed([][]Txn{log(first + 2), log(first + 2), nil})
	require.ErrorContains(t, err, "no node has logged transaction 0x100000001")
}
