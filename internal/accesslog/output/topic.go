package output

import (
	"bytes"
	"errors"
	"fmt"
	"sync"

	"github.com/IBM/sarama"

	"github.com/zkconsumer/kafka"
	"github.com/zkconsumer/kafka/deadletter"
	"github.com/zkconsumer/kafka/internal/accesslog/topic"
)

// maxBuffered is how many bytes wait for the next Sync before they are sent anyway.
const maxBuffered = 4 << 20

// buffer gathers messages for one topic.
type buffer struct {
	writer   *topic.Writer
	messages []*sarama.ProducerMessage
	bytes    int
}

// add reports whether it is time to send.
func (b *buffer) add(m *sarama.ProducerMessage) bool {
	b.messages = append(b.messages, m)
	b.bytes += m.ByteSize(2)
	return b.bytes >= maxBuffered
}

func (b *buffer) send() (tooLarge []*sarama.ProducerMessage, err error) {
	messages := b.messages
	b.messages, b.bytes = nil, 0
	return b.writer.Send(messages)
}

// topicOutput writes each record to a Kafka topic as one message.
type topicOutput struct {
	mu     sync.Mutex
	buffer buffer
}

// Write queues a record.
func (t *topicOutput) Write(record []byte) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.buffer.add(&sarama.ProducerMessage{Value: sarama.ByteEncoder(bytes.Clone(bytes.TrimSuffix(record, []byte("\n"))))}) {
		return t.send()
	}
	return nil
}

// Sync returns once all in-sync replicas have every record written so far.
func (t *topicOutput) Sync() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.send()
}

func (t *topicOutput) send() error {
	tooLarge, err := t.buffer.send()
	if len(tooLarge) > 0 {
		return fmt.Errorf("the output topic refused a record of %d bytes: raise its max.message.bytes to 1 MB", tooLarge[0].Value.Length())
	}
	return err
}

// Ends returns nothing: a topic is not read back.
func (*topicOutput) Ends() map[kafka.TopicPartition]int64 { return nil }

// deadLetters writes rejected lines to a Kafka topic.
type deadLetters struct{ buffer buffer }

// Write queues a letter. It keeps no memory of l's, which is part of a whole fetch.
func (d *deadLetters) Write(l deadletter.Letter) error {
	if d.buffer.add(d.message(l)) {
		return d.Sync()
	}
	return nil
}

func (d *deadLetters) message(l deadletter.Letter) *sarama.ProducerMessage {
	key, value, headers := l.Encode(d.buffer.writer.HasHeaders())
	l.Key, l.Value, l.Headers = nil, nil, nil
	m := &sarama.ProducerMessage{Key: sarama.ByteEncoder(bytes.Clone(key)), Value: sarama.ByteEncoder(bytes.Clone(value)), Metadata: l}
	for _, h := range headers {
		m.Headers = append(m.Headers, sarama.RecordHeader{Key: []byte(h.Key), Value: bytes.Clone(h.Value)})
	}
	return m
}

// Sync returns once every letter so far is stored. A line too large for the
// topic must not stop the run, so its letter says only where the line is.
func (d *deadLetters) Sync() error {
	tooLarge, err := d.buffer.send()
	if len(tooLarge) == 0 {
		return err
	}
	for _, m := range tooLarge {
		l, _ := m.Metadata.(deadletter.Letter)
		l.Error += " (the line is left out: it is too large for this topic)"
		d.buffer.add(d.message(l))
	}
	if tooLarge, err = d.buffer.send(); len(tooLarge) > 0 {
		return errors.New("the dead-letter topic refuses even empty letters: raise its max.message.bytes")
	}
	return err
}
