package deadletter

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/zkconsumer/kafka"
)

const envelopeStart = versionName + " "

var newline = []byte{'\n'}

// envelope is the second line of an enveloped value.
type envelope struct {
	Group     string           `json:"group"`
	Topic     string           `json:"topic"`
	Partition int32            `json:"partition"`
	Offset    int64            `json:"offset"`
	Timestamp int64            `json:"timestamp"`
	Attempts  int              `json:"attempts"`
	Error     string           `json:"error"`
	NullValue bool             `json:"null_value,omitempty"`
	Headers   []envelopeHeader `json:"headers,omitempty"`
}

// envelopeHeader holds the key as bytes, because a JSON string would damage one that is not UTF-8.
type envelopeHeader struct {
	Key   []byte `json:"key"`
	Value []byte `json:"value"`
}

func (l Letter) encodeEnvelope() []byte {
	e := envelope{
		Group: l.Group, Topic: l.Origin.Topic, Partition: l.Origin.Partition, Offset: l.Offset,
		Timestamp: toMillis(l.Timestamp), Attempts: l.Attempts, Error: l.Error, NullValue: l.Value == nil,
	}
	for _, h := range l.Headers {
		e.Headers = append(e.Headers, envelopeHeader{[]byte(h.Key), h.Value})
	}
	line, err := json.Marshal(e)
	if err != nil {
		panic(err) // Strings, integers and bytes always marshal.
	}
	return slices.Concat([]byte(envelopeStart+version), newline, line, newline, l.Value)
}

// decodeEnvelope unwraps value. Headers that the message gained on its way, as
// when it was mirrored to a newer cluster, follow those of the original.
func decodeEnvelope(value []byte, gained []kafka.Header) (Letter, error) {
	rest, ok := bytes.CutPrefix(value, []byte(envelopeStart))
	if !ok {
		return Letter{}, ErrNotDeadLetter
	}
	found, rest, _ := bytes.Cut(rest, newline)
	if err := checkVersion(found); err != nil {
		return Letter{}, err
	}
	line, original, ok := bytes.Cut(rest, newline)
	if !ok {
		return Letter{}, errors.New("deadletter: the envelope ends before its value")
	}
	e := envelope{Timestamp: noTimestamp}
	if err := json.Unmarshal(line, &e); err != nil {
		return Letter{}, fmt.Errorf("deadletter: reading the envelope: %w", err)
	}
	if e.NullValue {
		if len(original) > 0 {
			return Letter{}, errors.New("deadletter: the envelope calls its value null, but has one")
		}
		original = nil
	}

	l := Letter{
		Value: original, Timestamp: fromMillis(e.Timestamp), Group: e.Group,
		Origin: kafka.TopicPartition{Topic: e.Topic, Partition: e.Partition}, Offset: e.Offset,
		Attempts: e.Attempts, Error: e.Error,
	}
	for _, h := range e.Headers {
		l.Headers = append(l.Headers, kafka.Header{Key: string(h.Key), Value: h.Value})
	}
	l.Headers = append(l.Headers, gained...)
	return l, nil
}
