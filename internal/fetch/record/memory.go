package record

import (
	"strings"
	"unsafe"

	"github.com/zkconsumer/kafka"
)

// Buffer returns n new bytes that are not zeroed, which the caller must
// overwrite before anyone reads them. Zeroing would cost as much as the copy
// from the socket that follows it.
func Buffer(n int) []byte {
	if n < 1024 {
		return make([]byte, n)
	}
	var b strings.Builder
	b.Grow(n)
	b.WriteByte(0) // an empty string need not point at the buffer
	return unsafe.Slice(unsafe.StringData(b.String()), n)
}

// frozen returns b as a string. No slice that is handed out covers b, so it cannot change.
func frozen(b []byte) string {
	return unsafe.String(unsafe.SliceData(b), len(b))
}

// Size returns the bytes that r keeps alive once detached.
func (r *Record) Size() int {
	size := len(r.Key) + len(r.Value) + len(r.Headers)*headerBytes
	for _, h := range r.Headers {
		size += len(h.Key) + len(h.Value)
	}
	return size
}

// Detach copies what records point to into a buffer of their own, so that they
// no longer keep the fetched bytes alive. It returns the sum of their sizes.
func Detach(records []Record) (size int) {
	count := 0
	for i := range records {
		size += records[i].Size()
		count += len(records[i].Headers)
	}
	buf, headers := Buffer(size-count*headerBytes), make([]kafka.Header, count)
	move := func(b []byte) []byte {
		if len(b) == 0 {
			if b == nil {
				return nil
			}
			return []byte{}
		}
		n := copy(buf, b)
		b, buf = buf[:n:n], buf[n:]
		return b
	}
	for i := range records {
		r := &records[i]
		r.Key, r.Value = move(r.Key), move(r.Value)
		if n := len(r.Headers); n > 0 {
			for j, h := range r.Headers {
				key := buf[:copy(buf, h.Key)]
				buf = buf[len(key):]
				headers[j] = kafka.Header{Key: frozen(key), Value: move(h.Value)}
			}
			r.Headers, headers = headers[:n:n], headers[n:]
		}
	}
	return size
}
