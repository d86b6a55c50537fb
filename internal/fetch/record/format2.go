package record

import (
	"encoding/binary"
	"hash/crc32"
	"unsafe"

	"github.com/zkconsumer/kafka"
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func (d *Decoder) beginBatch(raw []byte) error {
	if crc32.Checksum(raw[attributesAt:], castagnoli) != uint32(int32At(raw, crcAt)) {
		return corrupt("checksum mismatch")
	}
	b, attributes := &d.batch, int16At(raw, attributesAt)
	b.legacy, b.base = false, int64At(raw, 0)
	if b.base < 0 || b.end < b.base {
		return corrupt("offsets %d to %d are impossible", b.base, b.end-1)
	}
	if attributes&(transactionalBit|controlBit) != 0 && d.hidden(raw, attributes) || b.end <= d.position {
		return nil
	}
	b.time, b.appendTime = int64At(raw, firstTimeAt), attributes&appendTimeBit != 0
	if b.appendTime {
		b.time = int64At(raw, maxTimeAt)
	}
	if b.count = int32At(raw, countAt); b.count == 0 {
		return nil
	}
	b.body = raw[batchHeaderBytes:]
	if c := codec(attributes & codecMask); c != codecNone {
		return d.inflate(c, b.body)
	}
	return nil
}

// hidden reports whether a batch is a marker or part of an aborted transaction.
func (d *Decoder) hidden(raw []byte, attributes int16) bool {
	for len(d.upcoming) > 0 && d.upcoming[0].FirstOffset < d.batch.end {
		if d.aborting == nil {
			d.aborting = map[int64]struct{}{}
		}
		d.aborting[d.upcoming[0].ProducerID] = struct{}{}
		d.upcoming = d.upcoming[1:]
	}
	producer := int64At(raw, producerAt)
	if attributes&controlBit != 0 {
		delete(d.aborting, producer) // a producer's next marker ends its transaction
		return true
	}
	_, aborted := d.aborting[producer]
	return aborted
}

// failed is the index that the varint readers return for bad input. It is past
// the end of any slice, so that every later step fails too, and one check
// serves a whole record.
const failed = 1 << 30

// shortVarint is varint for values of one or two bytes. Otherwise it returns i and false.
func shortVarint(b []byte, i int) (v int64, next int, ok bool) {
	if i+1 >= len(b) {
		return 0, i, false
	}
	v = int64(b[i])
	if v >= 0x80 {
		if b[i+1] >= 0x80 {
			return 0, i, false
		}
		i++
		v += int64(b[i])<<7 - 0x80
	}
	return v>>1 ^ -(v & 1), i + 1, true
}

// varint reads a zigzag varint at b[i:] and returns the index after it.
func varint(b []byte, i int) (int64, int) {
	if v, next, ok := shortVarint(b, i); ok {
		return v, next
	}
	if i >= len(b) {
		return 0, failed
	}
	v, n := binary.Varint(b[i:])
	if n <= 0 {
		return 0, failed
	}
	return v, i + n
}

// cut returns the n bytes at b[i:], or nil if n is -1, and the index after them.
func cut(b []byte, i int, n int64) ([]byte, int) {
	if end := i + int(n); i <= len(b) && uint64(n) <= uint64(len(b)-i) {
		return b[i:end:end], end
	}
	if n == -1 {
		return nil, i
	}
	return nil, failed
}

// readRecords decodes from the body of a batch in format 2.
func (d *Decoder) readRecords(dst []Record, limit int) (n int, err error) {
	b := &d.batch
	body, count, position := b.body, b.count, d.position
	i, first := 0, 0 // first is where the first wanted record starts
	for count > 0 && n < len(dst) && (n == 0 || i-first < limit) {
		var length, timeDelta, offsetDelta, size, headers int64
		r := &dst[n]

		// Each varint is tried inline first; calls would take half the time.
		var ok bool
		if length, i, ok = shortVarint(body, i); !ok {
			length, i = varint(body, i)
		}
		start := i
		if timeDelta, i, ok = shortVarint(body, i+1); !ok { // after the unused attributes
			timeDelta, i = varint(body, i)
		}
		if offsetDelta, i, ok = shortVarint(body, i); !ok {
			offsetDelta, i = varint(body, i)
		}
		if size, i, ok = shortVarint(body, i); !ok {
			size, i = varint(body, i)
		}
		r.Key, i = cut(body, i, size)
		if size, i, ok = shortVarint(body, i); !ok {
			size, i = varint(body, i)
		}
		r.Value, i = cut(body, i, size)
		r.Headers = nil
		if uint(i) < uint(len(body)) && body[i] == 0 {
			i++
		} else if headers, i = varint(body, i); headers != 0 {
			r.Headers, i = d.readHeaders(body, i, headers, len(dst)-n)
		}
		if i > len(body) || int64(i-start) != length || uint64(offsetDelta) >= uint64(b.end-b.base) {
			*r = Record{}
			err = corrupt("malformed record")
			break
		}
		count--

		r.Offset, r.Timestamp = b.base+offsetDelta, b.time
		if !b.appendTime {
			r.Timestamp += timeDelta
		}
		if r.Offset < position {
			*r = Record{}
			if n == 0 {
				first = i
			}
			continue
		}
		position = r.Offset + 1
		n++
	}
	if n > 0 {
		d.position = position
		d.noteEpoch()
	}
	if err != nil {
		return n, err
	}
	b.body, b.count = body[i:], count
	if (count == 0) != (len(b.body) == 0) || count < 0 {
		return n, corrupt("the number of records is not what the header says")
	}
	return n, nil
}

const headerBytes = int(unsafe.Sizeof(kafka.Header{}))

// readHeaders decodes count headers at body[i:]. Up to records more records may
// follow in this Read, and room is made for theirs too.
func (d *Decoder) readHeaders(body []byte, i int, count int64, records int) ([]kafka.Header, int) {
	const maxSpare = 512
	if i > len(body) || count < 0 || count > int64(len(body)-i)/2 || count > int64(d.MaxBatchBytes/headerBytes) {
		return nil, failed
	}
	if len(d.spareHeaders) < int(count) {
		records = min(records, int(d.batch.count)+len(d.set)/batchHeaderBytes)
		d.spareHeaders = make([]kafka.Header, max(count, min(count*int64(records), maxSpare)))
		d.allocated += len(d.spareHeaders) * headerBytes
	}
	headers := d.spareHeaders[:count:count]
	d.spareHeaders = d.spareHeaders[count:]
	for h := range headers {
		var (
			size int64
			key  []byte
		)
		size, i = varint(body, i)
		key, i = cut(body, i, size)
		headers[h].Key = frozen(key)
		size, i = varint(body, i)
		headers[h].Value, i = cut(body, i, size)
	}
	return headers, i
}
