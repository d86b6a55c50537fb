package record

import "hash/crc32"

// beginMessage readies a message in format 0 or 1. An uncompressed one is its
// own body.
func (d *Decoder) beginMessage(raw []byte) error {
	if crc32.ChecksumIEEE(raw[formatAt:]) != uint32(int32At(raw, messageCRCAt)) {
		return corrupt("checksum mismatch")
	}
	b, attributes := &d.batch, raw[messageAttributesAt]
	b.legacy, b.base, b.appendTime = true, 0, false
	if b.end <= 0 {
		return corrupt("offset %d is impossible", b.end-1)
	}
	if b.end <= d.position {
		return nil
	}
	c := codec(attributes & codecMask)
	if c == codecNone {
		b.body = raw
		return nil
	}

	var wrapper Record
	if !parseMessage(raw, &wrapper) {
		return corrupt("malformed message")
	}
	// The wrapper's checksum covers the messages inside, so theirs are not verified again.
	if err := d.inflate(c, wrapper.Value); err != nil {
		return err
	}
	inner := Scan(b.body)
	if inner.Bytes != len(b.body) || inner.Compressed {
		return corrupt("malformed messages inside a compressed one")
	}
	if raw[formatAt] == 1 {
		// Offsets inside are relative, and the wrapper has the last one's in the log.
		b.base = b.end - inner.End
		b.time, b.appendTime = wrapper.Timestamp, attributes&appendTimeBit != 0
	}
	return nil
}

// readMessages decodes from a body that holds whole messages in format 0 or 1.
func (d *Decoder) readMessages(dst []Record, limit int) (n int, err error) {
	b := &d.batch
	for len(b.body) > 0 && n < len(dst) && (n == 0 || limit > 0) {
		message := b.body[:frameSize(b.body)]
		r := &dst[n]
		if !parseMessage(message, r) || r.Offset+b.base >= b.end {
			*r = Record{}
			return n, corrupt("malformed message")
		}
		b.body = b.body[len(message):]
		r.Offset += b.base
		if b.appendTime {
			r.Timestamp = b.time
		}
		if r.Offset < d.position {
			*r = Record{}
			continue
		}
		d.position, d.epoch = r.Offset+1, NoEpoch
		limit -= len(message)
		n++
	}
	return n, nil
}

// parseMessage fills r from a message of at least minMessageBytes.
func parseMessage(message []byte, r *Record) bool {
	i := messageTimeAt
	r.Offset, r.Timestamp, r.Headers = int64At(message, 0), NoTimestamp, nil
	if message[formatAt] == 1 {
		r.Timestamp = int64At(message, i)
		i += 8
	}
	if i+4 > len(message) {
		return false
	}
	r.Key, i = cut(message, i+4, int64(int32At(message, i)))
	if i+4 > len(message) {
		return false
	}
	r.Value, i = cut(message, i+4, int64(int32At(message, i)))
	return i == len(message) && message[formatAt] < 2
}
