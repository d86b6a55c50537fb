package record

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

type codec uint8

const (
	codecNone codec = iota
	codecGzip
	codecSnappy
	codecLZ4
	codecZstd
)

const (
	minScratchBytes = 256 << 10
	maxScratchBytes = 8 << 20 // a larger one is handed out instead of kept
	spareBytes      = 16 << 10
)

var (
	errNoRoom    = errors.New("no room")
	errTruncated = errors.New("the data ends early")
)

// inflater holds what decompression reuses. None of it is ever handed out.
type inflater struct {
	scratch []byte
	source  bytes.Reader
	gzip    gzip.Reader
	zstd    *zstd.Decoder
}

var inflaters = sync.Pool{New: func() any { return new(inflater) }}

// inflate makes the decompressed src the body of the current batch.
func (d *Decoder) inflate(c codec, src []byte) error {
	var err error
	switch c {
	case codecSnappy:
		d.batch.body, err = d.inflateSnappy(src)
	case codecGzip:
		d.batch.body, err = d.inflateUnsized(src, (*inflater).gunzip)
	case codecLZ4:
		d.batch.body, err = d.inflateUnsized(src, (*inflater).unlz4)
	case codecZstd:
		d.batch.body, err = d.inflateUnsized(src, (*inflater).unzstd)
	default:
		return corrupt("compression codec %d is unknown", c)
	}
	switch {
	case errors.Is(err, errNoRoom):
		return fmt.Errorf("%w: it decompresses to more than the limit of %d bytes", ErrTooLarge, d.MaxBatchBytes)
	case err != nil:
		return corrupt("cannot decompress: %v", err)
	}
	return nil
}

// room returns n bytes for the body of the current batch.
func (d *Decoder) room(n int) []byte {
	if n > spareBytes/8 {
		d.batch.inflated = n
		d.allocated += n
		return Buffer(n)
	}
	if n > len(d.spareBytes) {
		d.spareBytes = Buffer(min(spareBytes, n+4*len(d.set)))
		d.allocated += len(d.spareBytes)
	}
	d.batch.inflated = spareBytes
	b := d.spareBytes[:n:n]
	d.spareBytes = d.spareBytes[n:]
	return b
}

// inflateUnsized serves codecs that need not declare their size. They fill a
// scratch buffer, which grows until it is enough, and the result is copied out.
func (d *Decoder) inflateUnsized(src []byte, fill func(in *inflater, dst, src []byte) (int, error)) ([]byte, error) {
	in, _ := inflaters.Get().(*inflater)
	defer inflaters.Put(in)
	for size := max(minScratchBytes, len(in.scratch), 4*len(src)); ; size *= 4 {
		size = min(size, d.MaxBatchBytes)
		scratch := in.scratch
		if size > len(scratch) {
			scratch = Buffer(size)
		}
		if len(scratch) <= maxScratchBytes {
			in.scratch = scratch
		}
		n, err := fill(in, scratch[:size:size], src)
		switch {
		case err == nil && size > maxScratchBytes && n > size/2:
			d.batch.inflated = size
			d.allocated += size
			return scratch[:n:n], nil
		case err == nil:
			body := d.room(n)
			copy(body, scratch)
			return body, nil
		case !errors.Is(err, errNoRoom) || size == d.MaxBatchBytes:
			return nil, err
		}
	}
}

func (in *inflater) gunzip(dst, src []byte) (int, error) {
	in.source.Reset(src)
	defer in.source.Reset(nil)
	if err := in.gzip.Reset(&in.source); err != nil {
		return 0, err
	}
	var beyond [1]byte
	for n := 0; ; {
		into := dst[n:]
		if len(into) == 0 {
			into = beyond[:]
		}
		read, err := in.gzip.Read(into)
		n += read
		switch {
		case n > len(dst):
			return 0, errNoRoom
		case errors.Is(err, io.EOF):
			return n, nil
		case err != nil:
			return 0, err
		}
	}
}

func (in *inflater) unzstd(dst, src []byte) (int, error) {
	if in.zstd == nil {
		var err error
		in.zstd, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(false),
			zstd.WithDecodeAllCapLimit(true), zstd.IgnoreChecksum(true))
		if err != nil {
			return 0, err
		}
	}
	out, err := in.zstd.DecodeAll(src, dst[:0])
	// A block that overflows dst can fail with the same errors as a bad one.
	const maxBlock = 128 << 10
	if errors.Is(err, zstd.ErrDecoderSizeExceeded) || len(out) > len(dst) || err != nil && len(dst)-len(out) < maxBlock {
		return 0, errNoRoom
	}
	if len(out) > 0 && &out[0] != &dst[0] {
		copy(dst, out)
	}
	return len(out), err
}

// unlz4 reads LZ4 frames. It passes over their checksums: the batch's own covers
// the same bytes, and in format 0 Kafka computes the header's wrongly.
func (*inflater) unlz4(dst, src []byte) (n int, err error) {
	const (
		magic        = "\x04\x22\x4d\x18"
		storedBit    = 1 << 31
		maxExpansion = 255

		independent     = 0x20
		blockChecksums  = 0x10
		contentSize     = 0x08
		contentChecksum = 0x04
		dictionary      = 0x01
	)
	skip := func(bytes int, when bool) {
		if when {
			src = src[min(bytes, len(src)):]
		}
	}
	for len(src) > 0 {
		if len(src) < 7 || string(src[:4]) != magic || src[4]&dictionary != 0 {
			return 0, errors.New("not an LZ4 frame")
		}
		flags, maxBlock, frameStart := src[4], 1<<(8+2*(src[5]>>4&7)), n
		skip(7, true)
		skip(8, flags&contentSize != 0)
		for {
			if len(src) < 4 {
				return 0, errTruncated
			}
			word := binary.LittleEndian.Uint32(src)
			size := int(word &^ storedBit)
			if size > len(src)-4 {
				return 0, errTruncated
			}
			block := src[4 : 4+size]
			src = src[4+size:]
			if word == 0 {
				break
			}
			skip(4, flags&blockChecksums != 0)

			if word&storedBit != 0 {
				if size > len(dst)-n {
					return 0, errNoRoom
				}
				n += copy(dst[n:], block)
				continue
			}
			var history []byte
			if flags&independent == 0 {
				history = dst[frameStart:n]
			}
			written, err := lz4.UncompressBlockWithDict(block, dst[n:], history)
			if err != nil {
				// The library has one error for bad data and for lack of room.
				if len(dst)-n < min(maxBlock, maxExpansion*size) {
					return 0, errNoRoom
				}
				return 0, err
			}
			n += written
		}
		skip(4, flags&contentChecksum != 0)
	}
	return n, nil
}

// inflateSnappy reads one bare block, or the series of blocks that Java's xerial library writes.
func (d *Decoder) inflateSnappy(src []byte) ([]byte, error) {
	total := 0
	for blocks := snappyBlocks(src); blocks.more(); {
		size, err := snappy.DecodedLen(blocks.next())
		if err != nil {
			return nil, err
		}
		if size > d.MaxBatchBytes-total {
			return nil, errNoRoom
		}
		total += size
	}
	body, n := d.room(total), 0
	for blocks := snappyBlocks(src); blocks.more(); {
		out, err := snappy.Decode(body[n:], blocks.next())
		if err != nil {
			return nil, err
		}
		n += len(out)
	}
	return body, nil
}

type snappyReader struct {
	rest   []byte
	framed bool
}

const (
	xerialMagic       = "\x82SNAPPY\x00"
	xerialHeaderBytes = 16
)

func hasXerialHeader(b []byte) bool {
	return len(b) >= xerialHeaderBytes && string(b[:len(xerialMagic)]) == xerialMagic
}

func snappyBlocks(src []byte) snappyReader {
	return snappyReader{src, hasXerialHeader(src)}
}

func (r *snappyReader) more() bool {
	// Streams may be joined, and one release of xerial repeats its header.
	for r.framed && hasXerialHeader(r.rest) {
		r.rest = r.rest[xerialHeaderBytes:]
	}
	return len(r.rest) > 0
}

// next returns the next block, or nothing, which fails to decode, if it is cut short.
func (r *snappyReader) next() (block []byte) {
	block, r.rest = r.rest, nil
	if !r.framed {
		return block
	}
	if len(block) < 4 || uint64(binary.BigEndian.Uint32(block)) > uint64(len(block)-4) {
		return nil
	}
	end := 4 + int(int32At(block, 0))
	block, r.rest = block[4:end], block[end:]
	return block
}
