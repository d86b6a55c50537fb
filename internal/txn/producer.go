package txn

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zkconsumer/kafka"
	"github.com/zkconsumer/kafka/internal/cluster"
)

// NoOffset is [Producer.Offset] while Kafka has none.
const NoOffset = -1

// ID returns the transactional id of a group's input partition. No group or topic
// can have a slash in its name, so no two share an id. Members fence each other only
// while they agree on it: the 1 is its format.
func ID(group string, input kafka.TopicPartition) string {
	return "zkconsumer/1/" + group + "/" + input.String()
}

// Producer commits the output of one input partition. One goroutine at a time may
// use it, except for Offset.
type Producer struct {
	client       *Client
	input        kafka.TopicPartition
	transactions coordinator // its key is the transactional id
	group        coordinator
	offset       atomic.Int64

	ready     bool
	id        int64
	epoch     int16
	sequences map[kafka.TopicPartition]int32
	// trust is how old metadata may be: zero from a failure until the next commit.
	trust time.Duration

	outbox outbox
}

// Producer returns a producer that needs [Producer.Init].
func (c *Client) Producer(input kafka.TopicPartition) *Producer {
	p := &Producer{
		client: c, input: input, trust: metadataAge,
		transactions: coordinator{client: c, kind: cluster.TransactionCoordinator, key: ID(c.cfg.Group, input)},
		group:        coordinator{client: c, kind: cluster.GroupCoordinator, key: c.cfg.Group},
	}
	p.offset.Store(NoOffset)
	return p
}

// Offset returns the input offset that Kafka was last known to hold, or [NoOffset].
func (p *Producer) Offset() int64 { return p.offset.Load() }

// Ready reports whether Init has succeeded and nothing has failed since.
func (p *Producer) Ready() bool { return p.ready }

// Init fences every earlier producer of the input partition, has the brokers complete
// or abort its transaction, and only then reads the offset.
func (p *Producer) Init(ctx context.Context) error {
	p.ready, p.outbox = false, outbox{}
	return p.client.bounded(ctx, func(ctx context.Context) error {
		req, resp := kmsg.NewPtrInitProducerIDRequest(), kmsg.NewPtrInitProducerIDResponse()
		req.TransactionalID, req.TransactionTimeoutMillis = &p.transactions.key, int32(Timeout.Milliseconds())
		err := insist(ctx, func() error { return p.transactions.ask(ctx, req, resp, func() int16 { return resp.ErrorCode }) })
		if errors.Is(err, sarama.ErrConsumerCoordinatorNotAvailable) {
			err = fmt.Errorf("%w (are there as many brokers as transaction.state.log.replication.factor?)", err)
		}
		if err != nil {
			return fmt.Errorf("initialise transactional id %s: %w", p.transactions.key, err)
		}
		return p.client.lookups.pass(ctx, func() error {
			stored, err := p.client.cluster.FetchOffsets(ctx, p.group.key, []kafka.TopicPartition{p.input})
			if err != nil {
				return err
			}
			if offset, ok := stored[p.input]; ok {
				p.offset.Store(offset)
			}
			p.ready, p.id, p.epoch, p.sequences = true, resp.ProducerID, resp.ProducerEpoch, map[kafka.TopicPartition]int32{}
			return nil
		})
	})
}

// Commit writes the gathered records and the input offset, all or nothing. After an
// error it is not known which, until Init has read the offset. The error is a
// [RefusedError] if the brokers will never take some of the records.
func (p *Producer) Commit(ctx context.Context, offset int64) error {
	gathered := p.outbox
	p.outbox = outbox{}
	if !p.ready {
		return errors.New("the producer is not initialised")
	}
	err := p.client.bounded(ctx, func(ctx context.Context) error {
		if len(gathered.entries) > 0 {
			queues := gathered.queues()
			if err := p.addPartitions(ctx, queues); err != nil {
				return err
			}
			if err := p.produce(ctx, queues); err != nil {
				return err
			}
		}
		if err := p.addOffset(ctx, offset); err != nil {
			return err
		}
		return p.end(ctx)
	})
	if err == nil {
		p.trust = metadataAge
		p.offset.Store(offset)
		return nil
	}
	p.ready, p.trust = false, 0
	if errors.Is(err, sarama.ErrProducerFenced) || errors.Is(err, sarama.ErrInvalidProducerEpoch) {
		return fmt.Errorf("fenced by another member's producer, or by the transaction's timeout: %w", err)
	}
	return err
}

func (p *Producer) addPartitions(ctx context.Context, queues []*queue) error {
	req, resp := kmsg.NewPtrAddPartitionsToTxnRequest(), kmsg.NewPtrAddPartitionsToTxnResponse()
	req.TransactionalID, req.ProducerID, req.ProducerEpoch = p.transactions.key, p.id, p.epoch
	for _, q := range queues {
		if len(req.Topics) == 0 || req.Topics[len(req.Topics)-1].Topic != q.Topic {
			req.Topics = append(req.Topics, kmsg.AddPartitionsToTxnRequestTopic{Topic: q.Topic})
		}
		last := &req.Topics[len(req.Topics)-1]
		last.Partitions = append(last.Partitions, q.Partition)
	}
	return insist(ctx, func() error {
		var culprit string
		err := p.transactions.ask(ctx, req, resp, func() int16 {
			for _, t := range resp.Topics {
				for _, answer := range t.Partitions {
					if code := answer.ErrorCode; code != 0 && sarama.KError(code) != sarama.ErrOperationNotAttempted {
						culprit = t.Topic
						return code
					}
				}
			}
			return 0
		})
		if culprit != "" {
			return fmt.Errorf("topic %s: %w", culprit, err)
		}
		return err
	})
}

func (p *Producer) addOffset(ctx context.Context, offset int64) error {
	add, added := kmsg.NewPtrAddOffsetsToTxnRequest(), kmsg.NewPtrAddOffsetsToTxnResponse()
	add.TransactionalID, add.ProducerID, add.ProducerEpoch, add.Group = p.transactions.key, p.id, p.epoch, p.group.key
	if err := insist(ctx, func() error { return p.transactions.ask(ctx, add, added, func() int16 { return added.ErrorCode }) }); err != nil {
		return err
	}
	req, resp := kmsg.NewPtrTxnOffsetCommitRequest(), kmsg.NewPtrTxnOffsetCommitResponse()
	req.TransactionalID, req.ProducerID, req.ProducerEpoch, req.Group = p.transactions.key, p.id, p.epoch, p.group.key
	req.Topics = []kmsg.TxnOffsetCommitRequestTopic{{
		Topic: p.input.Topic,
		Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{
			{Partition: p.input.Partition, Offset: offset, LeaderEpoch: cluster.NoEpoch, Metadata: new("")},
		},
	}}
	return insist(ctx, func() error {
		return p.group.ask(ctx, req, resp, func() int16 {
			if len(resp.Topics) != 1 || len(resp.Topics[0].Partitions) != 1 {
				return int16(sarama.ErrUnknown)
			}
			return resp.Topics[0].Partitions[0].ErrorCode
		})
	})
}

// end asks only once, since even a refusal can come after the commit was written.
func (p *Producer) end(ctx context.Context) error {
	req, resp := kmsg.NewPtrEndTxnRequest(), kmsg.NewPtrEndTxnResponse()
	req.TransactionalID, req.ProducerID, req.ProducerEpoch, req.Commit = p.transactions.key, p.id, p.epoch, true
	if err := p.transactions.ask(ctx, req, resp, func() int16 { return resp.ErrorCode }); err != nil {
		return fmt.Errorf("the outcome is unknown: %w", err)
	}
	return nil
}
