// Package deadletter writes and reads dead letters: messages that a consumer
// gave up on, together with where they came from and why they failed.
//
// # With headers
//
// From Kafka 0.11 on, a dead letter has the key, value and headers of the
// original. These headers follow, in this order, all as text:
//
//	zkconsumer.dead-letter.version    1
//	zkconsumer.dead-letter.group      the consumer group
//	zkconsumer.dead-letter.topic      where the original is
//	zkconsumer.dead-letter.partition
//	zkconsumer.dead-letter.offset
//	zkconsumer.dead-letter.timestamp  the original's, in Unix milliseconds; -1 for none
//	zkconsumer.dead-letter.attempts   how often it was tried
//	zkconsumer.dead-letter.error      the last error
//
// # In an envelope
//
// Older brokers have no headers. There the key is the original's, and the value
// is two lines of text followed by the original value, byte for byte:
//
//	zkconsumer.dead-letter.version 1
//	{"group":"g","topic":"t","partition":0,"offset":7,"timestamp":-1,"attempts":3,"error":"refused"}
//	the original value
//
// The JSON also has "null_value":true if the original value was null, and
// "headers", a list of {"key","value"} in base64, if it had headers.
//
// # Failing again
//
// A dead letter that fails again is wrapped like any other message, so [Decode]
// gives the latest failure, and decoding that letter's key, value and headers
// gives the first. Failures in between are dropped: a letter does not keep
// growing, however often it goes round.
package deadletter

import (
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/zkconsumer/kafka"
)

// MaxErrorBytes is the most error text that a dead letter carries.
const MaxErrorBytes = 2048

const (
	prefix      = "zkconsumer.dead-letter."
	versionName = prefix + "version"
	version     = "1"
	noTimestamp = -1
	ellipsis    = "…"
)

// ErrNotDeadLetter is returned by [Decode] for an ordinary message.
var ErrNotDeadLetter = errors.New("deadletter: not a dead letter")

// Letter is a message that failed.
type Letter struct {
	// Key, Value and Headers are the original's. Null and empty stay distinct.
	Key, Value []byte
	Headers    []kafka.Header
	// Timestamp is the original's, to the millisecond, or zero if it had none.
	Timestamp time.Time

	// Group is the consumer group that gave up.
	Group string
	// Origin and Offset locate the original.
	Origin kafka.TopicPartition
	Offset int64
	// Attempts is how often the handler was tried.
	Attempts int
	// Error is the text of the last error. Encode makes it valid UTF-8, and cuts
	// it to MaxErrorBytes.
	Error string
}

// Encode returns the message to produce: with headers if the broker has them,
// and otherwise in an envelope. The result may share memory with l.
func (l Letter) Encode(headers bool) (key, value []byte, h []kafka.Header) {
	l.Error = boundText(l.Error)
	if between, err := Decode(l.Key, l.Value, l.Headers); err == nil {
		if _, err := Decode(between.Key, between.Value, between.Headers); err == nil {
			l.Value, l.Headers = between.Value, between.Headers
		}
	}
	if headers {
		return l.Key, l.Value, l.encodeHeaders()
	}
	return l.Key, l.encodeEnvelope(), nil
}

// Decode reads a message that [Letter.Encode] wrote, in either form. The letter
// may share memory with the arguments. The error is [ErrNotDeadLetter] for an
// ordinary message, and names the fault for a damaged letter or a newer version.
func Decode(key, value []byte, h []kafka.Header) (Letter, error) {
	l, err := decodeHeaders(value, h)
	if errors.Is(err, ErrNotDeadLetter) {
		l, err = decodeEnvelope(value, h)
	}
	if err != nil {
		return Letter{}, err
	}
	l.Key = key
	return l, nil
}

func checkVersion(found []byte) error {
	if string(found) != version {
		return fmt.Errorf("deadletter: version %.20q is not supported, only version %s", found, version)
	}
	return nil
}

func boundText(s string) string {
	s = strings.ToValidUTF8(s, string(utf8.RuneError))
	if len(s) <= MaxErrorBytes {
		return s
	}
	end := MaxErrorBytes - len(ellipsis)
	for !utf8.RuneStart(s[end]) {
		end--
	}
	return s[:end] + ellipsis
}

func toMillis(t time.Time) int64 {
	if t.IsZero() {
		return noTimestamp
	}
	return t.UnixMilli()
}

func fromMillis(ms int64) time.Time {
	if ms == noTimestamp {
		return time.Time{}
	}
	return time.UnixMilli(ms)
}
