package groupadmin

import (
	"context"
	"errors"

	"github.com/IBM/sarama"

	"github.com/zkconsumer/kafka/deadletter"
)

// posted is a dead letter on its way back.
type posted struct {
	deadletter.Letter
	at  int64 // its offset among the dead letters
	err error
}

// courier produces the originals of dead letters.
type courier struct {
	admin          *Admin
	keepTimestamps bool
	partitions     map[string]int32 // of each topic seen so far; 0 if it does not exist

	client   sarama.Client // made for the first letter
	producer sarama.SyncProducer
}

// address fails the letters whose topic is gone, as producing could create it.
func (c *courier) address(ctx context.Context, parcel []*posted) error {
	for _, p := range parcel {
		topic := p.Origin.Topic
		if _, seen := c.partitions[topic]; !seen {
			known, err := c.admin.catalogue(ctx, []string{topic})
			if err != nil {
				return err
			}
			if known.partitions == nil {
				return errors.New("the brokers do not list their topics")
			}
			c.partitions[topic] = known.partitions[topic]
		}
		if c.partitions[topic] == 0 {
			p.err = errNoTopic
		}
	}
	return nil
}

// send sets the error of each letter that its broker did not confirm. It is not cut
// short by ctx, as nobody would know what had been sent.
func (c *courier) send(ctx context.Context, parcel []*posted) error {
	var letters []*posted
	for _, p := range parcel {
		if p.err == nil {
			letters = append(letters, p)
		}
	}
	if len(letters) == 0 {
		return nil
	}
	if err := c.connect(ctx); err != nil {
		return err
	}
	messages := make([]*sarama.ProducerMessage, len(letters))
	byMessage := make(map[*sarama.ProducerMessage]*posted, len(letters))
	for i, p := range letters {
		messages[i] = c.message(p)
		byMessage[messages[i]] = p
	}
	err := c.producer.SendMessages(messages)
	failures, some := errors.AsType[sarama.ProducerErrors](err)
	if !some {
		return err
	}
	for _, failure := range failures {
		byMessage[failure.Msg].err = failure.Err
	}
	for _, p := range letters {
		if refusesBatch(p.err) {
			_, _, p.err = c.producer.SendMessage(c.message(p))
		}
	}
	return nil
}

func (c *courier) message(p *posted) *sarama.ProducerMessage {
	m := &sarama.ProducerMessage{Topic: p.Origin.Topic, Partition: max(p.Origin.Partition, 0) % c.partitions[p.Origin.Topic]}
	if p.Key != nil {
		m.Key = sarama.ByteEncoder(p.Key)
	}
	if p.Value != nil {
		m.Value = sarama.ByteEncoder(p.Value)
	}
	if c.keepTimestamps {
		m.Timestamp = p.Timestamp
	}
	for _, h := range p.Headers {
		m.Headers = append(m.Headers, sarama.RecordHeader{Key: []byte(h.Key), Value: h.Value})
	}
	return m
}

func (c *courier) connect(ctx context.Context) (err error) {
	if c.producer != nil {
		return nil
	}
	ctx, cancel := c.admin.step(ctx)
	defer cancel()
	c.client, err = c.admin.kafka.NewClient(ctx, func(cfg *sarama.Config) {
		cfg.Producer.Partitioner = sarama.NewManualPartitioner
		// Only the broker may find a message too large, and the original may have fitted
		// only because it was compressed.
		cfg.Producer.MaxMessageBytes = int(sarama.MaxRequestSize) / 2
		cfg.Producer.Compression = sarama.CompressionGZIP
	})
	if err == nil {
		c.producer, err = sarama.NewSyncProducerFromClient(c.client)
	}
	return err
}

func (c *courier) close() {
	if c.producer != nil {
		_ = c.producer.Close() // every message has had its answer
	}
	if c.client != nil {
		_ = c.client.Close()
	}
}
