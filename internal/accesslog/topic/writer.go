// Package topic moves lines into and out of Kafka topics with sarama.
package topic

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/IBM/sarama"

	"github.com/zkconsumer/kafka/internal/accesslog/lines"
)

const (
	// defaultLimit is the brokers' limit on a batch, unless they were told otherwise.
	defaultLimit = 1_000_000
	// retries, at the client's back-off of 250 ms, outlasts a broker's restart.
	retries = 240
)

// Writer writes messages to the partitions of a topic in turn.
type Writer struct {
	topic      string
	version    sarama.KafkaVersion
	batchBytes int
	batched    sarama.SyncProducer
	// single takes one large message at a time. A broker's limit applies after
	// compression, so even a line of many megabytes often fits.
	single sarama.SyncProducer
}

// tuned is a client whose producer has settings of its own.
type tuned struct {
	sarama.Client
	config sarama.Config
}

func (t *tuned) Config() *sarama.Config { return &t.config }

// NewWriter returns a writer for a topic that exists. Close it before client.
func NewWriter(client sarama.Client, topic string) (*Writer, error) {
	if _, err := partitions(client, topic); err != nil {
		return nil, err
	}
	batchBytes := max(1, batchLimit(client, topic)/10*9) // snappy can make a batch a little larger
	config := *client.Config()
	config.Producer.Partitioner = sarama.NewRoundRobinPartitioner
	config.Producer.Retry.Max = retries
	config.Producer.Compression, config.Producer.MaxMessageBytes = sarama.CompressionSnappy, batchBytes
	batched, err := sarama.NewSyncProducerFromClient(&tuned{client, config})
	if err != nil {
		return nil, err
	}
	config.Producer.Compression, config.Producer.MaxMessageBytes = sarama.CompressionGZIP, 2*lines.MaxLength
	single, err := sarama.NewSyncProducerFromClient(&tuned{client, config})
	if err != nil {
		return nil, errors.Join(err, batched.Close())
	}
	return &Writer{topic: topic, version: config.Version, batchBytes: batchBytes, batched: batched, single: single}, nil
}

// batchLimit returns the topic's limit if that is below the default. Old brokers
// and strict ACLs do not tell; a batch that is then refused is sent again piecemeal.
func batchLimit(client sarama.Client, topic string) int {
	admin, err := sarama.NewClusterAdminFromClient(client) // closing it would close the client
	if err != nil || !client.Config().Version.IsAtLeast(sarama.V0_11_0_0) {
		return defaultLimit
	}
	resource := &sarama.ConfigResource{Type: sarama.TopicResource, Name: topic, ConfigNames: []string{"max.message.bytes"}}
	results, err := admin.DescribeConfigs([]*sarama.ConfigResource{resource}, sarama.DescribeConfigsOptions{})
	if err != nil || len(results) == 0 {
		return defaultLimit
	}
	for _, entry := range results[0].Configs {
		if limit, err := strconv.Atoi(entry.Value); err == nil {
			return min(limit, defaultLimit)
		}
	}
	return defaultLimit
}

func partitions(client sarama.Client, topic string) ([]int32, error) {
	ids, err := client.Partitions(topic)
	if errors.Is(err, sarama.ErrUnknownTopicOrPartition) {
		return nil, fmt.Errorf("topic %q does not exist: create it first", topic)
	}
	if err != nil {
		return nil, fmt.Errorf("topic %q: %w", topic, err)
	}
	return ids, nil
}

// HasHeaders reports whether the brokers can store headers.
func (w *Writer) HasHeaders() bool { return w.version.IsAtLeast(sarama.V0_11_0_0) }

// Send returns once the brokers have stored every message but those in
// tooLarge, which they refused even when sent alone.
func (w *Writer) Send(messages []*sarama.ProducerMessage) (tooLarge []*sarama.ProducerMessage, err error) {
	for _, m := range messages {
		m.Topic = w.topic
	}
	for len(messages) > 0 {
		n := slices.IndexFunc(messages, func(m *sarama.ProducerMessage) bool { return m.ByteSize(2) >= w.batchBytes })
		alone := messages[:1]
		if n != 0 {
			if n < 0 {
				n = len(messages)
			}
			if alone, err = w.send(w.batched, messages[:n]); err != nil {
				return nil, err
			}
		}
		messages = messages[max(n, 1):]
		for _, m := range alone {
			refused, err := w.send(w.single, []*sarama.ProducerMessage{{Topic: w.topic, Key: m.Key, Value: m.Value, Headers: m.Headers}})
			if err != nil {
				return nil, err
			}
			if len(refused) > 0 {
				tooLarge = append(tooLarge, m)
			}
		}
	}
	return tooLarge, nil
}

// send returns the messages that were refused for their own size or their batch's.
func (w *Writer) send(producer sarama.SyncProducer, messages []*sarama.ProducerMessage) (refused []*sarama.ProducerMessage, err error) {
	err = producer.SendMessages(messages)
	if failures, ok := errors.AsType[sarama.ProducerErrors](err); ok {
		err = nil
		for _, f := range failures {
			if errors.Is(f.Err, sarama.ErrMessageSizeTooLarge) || errors.Is(f.Err, sarama.ErrMessageSetSizeTooLarge) || f.Msg.ByteSize(2) > 2*lines.MaxLength {
				refused = append(refused, f.Msg)
			} else if err == nil {
				err = f.Err
			}
		}
	}
	if err != nil {
		return nil, fmt.Errorf("write to topic %q: %w", w.topic, err)
	}
	return refused, nil
}

// Close releases the writer.
func (w *Writer) Close() error { return errors.Join(w.batched.Close(), w.single.Close()) }
