package deadletter

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/zkconsumer/kafka"
)

func (l Letter) encodeHeaders() []kafka.Header {
	return slices.Concat(l.Headers, []kafka.Header{
		{Key: versionName, Value: []byte(version)},
		{Key: prefix + "group", Value: []byte(l.Group)},
		{Key: prefix + "topic", Value: []byte(l.Origin.Topic)},
		{Key: prefix + "partition", Value: decimal(int64(l.Origin.Partition))},
		{Key: prefix + "offset", Value: decimal(l.Offset)},
		{Key: prefix + "timestamp", Value: decimal(toMillis(l.Timestamp))},
		{Key: prefix + "attempts", Value: decimal(int64(l.Attempts))},
		{Key: prefix + "error", Value: []byte(l.Error)},
	})
}

func decimal(n int64) []byte { return strconv.AppendInt(nil, n, 10) }

// decodeHeaders takes the last run of our headers out of h. Headers that a
// producer's interceptor added after it stay with the letter.
func decodeHeaders(value []byte, h []kafka.Header) (Letter, error) {
	start := len(h) - 1
	for start >= 0 && h[start].Key != versionName {
		start--
	}
	if start < 0 {
		return Letter{}, ErrNotDeadLetter
	}
	r := headerReader{rest: h[start+1:], err: checkVersion(h[start].Value)}
	l := Letter{
		Value:     value,
		Group:     r.text("group"),
		Origin:    kafka.TopicPartition{Topic: r.text("topic"), Partition: int32(r.number("partition", 32))},
		Offset:    r.number("offset", 64),
		Timestamp: fromMillis(r.number("timestamp", 64)),
		Attempts:  int(r.number("attempts", strconv.IntSize)),
		Error:     r.text("error"),
	}
	l.Headers = slices.Concat(h[:start], r.rest)
	return l, r.err
}

// headerReader takes headers off a list by name, and keeps its first error.
type headerReader struct {
	rest []kafka.Header
	err  error
}

func (r *headerReader) text(name string) string {
	if r.err != nil {
		return ""
	}
	if len(r.rest) == 0 || r.rest[0].Key != prefix+name {
		r.err = fmt.Errorf("deadletter: header %s%s is missing or out of order", prefix, name)
		return ""
	}
	text := string(r.rest[0].Value)
	r.rest = r.rest[1:]
	return text
}

func (r *headerReader) number(name string, bits int) int64 {
	text := r.text(name)
	n, err := strconv.ParseInt(text, 10, bits)
	if err != nil && r.err == nil {
		r.err = fmt.Errorf("deadletter: header %s%s is %.40q, not a %d-bit integer", prefix, name, text, bits)
	}
	return n
}
