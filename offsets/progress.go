package offsets

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"math"

	"github.com/klauspost/compress/s2"
)

// Progress is how far a partition has been handled.
type Progress struct {
	// Offset is the lowest unfinished offset: the next one to read.
	Offset int64
	// Finished is the encoded record of what is finished above Offset, or nil.
	Finished []byte
}

// Equal reports whether storing one in place of the other would change nothing.
func (p Progress) Equal(other Progress) bool {
	return p.Offset == other.Offset && bytes.Equal(p.Finished, other.Finished)
}

// The record of finished offsets, format 1:
//
//	byte     1
//	uint32   CRC-32 (IEEE) of the rest, big-endian
//	the rest is one Snappy block of:
//	  uvarint  the stored offset that the record belongs to
//	  uvarint  top minus that offset
//	  for each word that has unfinished offsets below top:
//	    uvarint  its index minus the one before (the first: minus offset/64)
//	    uint64   its unfinished offsets, little-endian, lowest offset in the lowest bit
//
// All other offsets below top are finished.
const (
	finishedFormat = 1
	finishedHeader = 5
	// maxWords leaves room for what a reader begins between two looks at Full. It
	// bounds a record at 400 KB, and at 200 KB unless offsets lie 8,192 or more apart.
	maxWords       = fullWords + 4096
	maxDecodedSize = 2*binary.MaxVarintLen64 + maxWords*(binary.MaxVarintLen64+8)
)

func encodeFinished(words []word, offset, top int64) []byte {
	if top <= offset {
		return nil
	}
	var body []byte
	previous, count := offset/wordSize, 0
	for _, w := range words {
		unfinished := w.bits & bitsBelow(w.index, top)
		if unfinished == 0 {
			continue
		}
		if count++; count > maxWords {
			top = w.index * wordSize // the rest is repeated
			break
		}
		body = binary.AppendUvarint(body, uint64(w.index-previous))
		body = binary.LittleEndian.AppendUint64(body, unfinished)
		previous = w.index
	}
	head := binary.AppendUvarint(binary.AppendUvarint(nil, uint64(offset)), uint64(top-offset))
	block := s2.EncodeSnappy(nil, append(head, body...))
	return append(binary.BigEndian.AppendUint32([]byte{finishedFormat}, crc32.ChecksumIEEE(block)), block...)
}

func decodeFinished(record []byte, offset int64) (words []word, top int64, ok bool) {
	if len(record) < finishedHeader || record[0] != finishedFormat ||
		binary.BigEndian.Uint32(record[1:]) != crc32.ChecksumIEEE(record[finishedHeader:]) {
		return nil, 0, false
	}
	if size, err := s2.DecodedLen(record[finishedHeader:]); err != nil || size > maxDecodedSize {
		return nil, 0, false
	}
	body, err := s2.Decode(nil, record[finishedHeader:])
	if err != nil {
		return nil, 0, false
	}
	return parseFinished(body, offset)
}

func parseFinished(body []byte, offset int64) (words []word, top int64, ok bool) {
	ok = true
	number := func() int64 {
		value, n := binary.Uvarint(body)
		if n <= 0 || value > math.MaxInt64/4 {
			ok, body = false, nil
			return 0
		}
		body = body[n:]
		return int64(value)
	}
	if number() != offset {
		return nil, 0, false
	}
	top = offset + number()
	for index := offset / wordSize; len(body) > 0; body = body[8:] {
		step := number()
		if index += step; len(body) < 8 || index > top/wordSize || (step == 0) != (len(words) == 0) {
			return nil, 0, false
		}
		w := word{index, binary.LittleEndian.Uint64(body)}
		if w.bits == 0 || w.bits&^bitsBelow(index, top) != 0 {
			return nil, 0, false
		}
		words = append(words, w)
	}
	// The stored offset is the lowest unfinished one.
	if !ok || len(words) == 0 || words[0].bits&bitsBelow(words[0].index, offset+1) != bit(offset) {
		return nil, 0, false
	}
	return words, top, true
}
