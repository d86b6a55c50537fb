// Package record decodes Kafka's three message formats in place: the keys,
// values and headers that it returns point into the bytes that were fetched,
// or into the bytes that they were decompressed to.
package record

import "github.com/zkconsumer/kafka"

// NoTimestamp is the Timestamp of a record that has none, as in format 0.
const NoTimestamp = -1

// Record is one message. Its bytes are never reused, so they stay valid for as
// long as they are kept. Each slice's capacity is its length, so appending to
// one cannot overwrite its neighbour.
type Record struct {
	Offset    int64
	Timestamp int64 // Unix milliseconds, or NoTimestamp
	Key       []byte
	Value     []byte
	Headers   []kafka.Header
}
