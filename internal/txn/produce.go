package txn

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zkconsumer/kafka"
	"github.com/zkconsumer/kafka/internal/cluster"
)

// RefusedError holds, by input offset, why brokers refused a message's output for
// good: a record is too large for its topic, or is not valid there.
type RefusedError map[int64]error

func (e RefusedError) Error() string {
	first := slices.Min(slices.Collect(maps.Keys(e)))
	return fmt.Sprintf("the output of offset %d: %v", first, e[first])
}

// produce writes all queues, a batch of each at a time. It goes on past a record that
// is refused, so that one lost transaction finds them all.
func (p *Producer) produce(ctx context.Context, queues []*queue) error {
	refused := RefusedError{}
	var err error
	for err == nil && len(queues) > 0 {
		err = insist(ctx, func() error {
			err := p.round(ctx, queues, refused)
			if err != nil {
				p.trust = 0
			}
			queues = slices.DeleteFunc(queues, func(q *queue) bool { return len(q.entries) == 0 })
			return err
		})
	}
	if len(refused) > 0 {
		return refused
	}
	return err
}

// round sends one request to each leader, up to the first that fails.
func (p *Producer) round(ctx context.Context, queues []*queue, refused RefusedError) error {
	partitions := make([]kafka.TopicPartition, len(queues))
	for i, q := range queues {
		partitions[i] = q.TopicPartition
	}
	topics, err := p.client.cluster.Locate(ctx, partitions, p.trust)
	if err != nil {
		return unsentError{err}
	}
	byLeader := map[string][]*queue{}
	for _, q := range queues {
		leader, err := topics[q.Topic].Leader(q.Partition)
		if err != nil {
			return fmt.Errorf("produce to %v: %w", q.TopicPartition, err)
		}
		byLeader[leader.Addr] = append(byLeader[leader.Addr], q)
	}
	for addr, led := range byLeader {
		if err := p.send(ctx, addr, led, refused); err != nil {
			return err
		}
	}
	return nil
}

func (p *Producer) send(ctx context.Context, addr string, queues []*queue, refused RefusedError) error {
	const (
		version        = 9
		allReplicas    = -1
		enoughToSendAt = 8 << 20
	)
	req, resp := kmsg.NewPtrProduceRequest(), kmsg.NewPtrProduceResponse()
	req.TransactionID, req.Acks, req.TimeoutMillis = &p.transactions.key, allReplicas, int32(Timeout.Milliseconds())
	unanswered, size := make(map[kafka.TopicPartition]*queue, len(queues)), 0
	for _, q := range queues {
		q.sent = batchLength(q.entries[:min(len(q.entries), q.limit)])
		batch, err := encodeBatch(q.entries[:q.sent], p.id, p.epoch, p.sequences[q.TopicPartition], p.client.cfg.Compression(q.Topic))
		if err != nil {
			return err
		}
		if len(req.Topics) == 0 || req.Topics[len(req.Topics)-1].Topic != q.Topic {
			req.Topics = append(req.Topics, kmsg.ProduceRequestTopic{Topic: q.Topic})
		}
		last := &req.Topics[len(req.Topics)-1]
		last.Partitions = append(last.Partitions, kmsg.ProduceRequestTopicPartition{Partition: q.Partition, Records: batch})
		unanswered[q.TopicPartition] = q
		if size += len(batch); size >= enoughToSendAt {
			break
		}
	}
	if err := p.client.ask(ctx, addr, req, version, resp); err != nil {
		return err
	}
	var failure error
	for _, t := range resp.Topics {
		for _, answer := range t.Partitions {
			tp := kafka.TopicPartition{Topic: t.Topic, Partition: answer.Partition}
			if q := unanswered[tp]; q != nil {
				if err := p.note(q, cluster.CodeError(answer.ErrorCode), refused); err != nil && (failure == nil || !repeatable(err)) {
					failure = err
				}
			}
			delete(unanswered, tp)
		}
	}
	if len(unanswered) > 0 {
		return errors.New("the response to Produce leaves a partition out")
	}
	return failure
}

// note moves a queue on by its leader's answer. A batch that is sent again has the
// same sequence number, by which the leader drops it if it has it.
func (p *Producer) note(q *queue, answer error, refused RefusedError) error {
	switch {
	case answer == nil:
		p.sequences[q.TopicPartition] = (p.sequences[q.TopicPartition] + int32(q.sent)) & math.MaxInt32
		q.entries = q.entries[q.sent:]
	case !blamesRecords(answer):
		return fmt.Errorf("produce to %v: %w", q.TopicPartition, answer)
	case q.sent > 1:
		q.limit = q.sent / 2
	default:
		e := q.entries[0]
		refused[e.input] = fmt.Errorf("%v refuses a record of %d bytes: %w", q.TopicPartition, len(e.body), answer)
		q.entries, q.limit = q.entries[1:], len(q.entries)
	}
	return nil
}

func blamesRecords(answer error) bool {
	return slices.ContainsFunc([]sarama.KError{
		sarama.ErrMessageSizeTooLarge, sarama.ErrMessageSetSizeTooLarge,
		sarama.ErrInvalidRecord, sarama.ErrInvalidMessage, sarama.ErrInvalidTimestamp,
	}, func(code sarama.KError) bool { return errors.Is(answer, code) })
}
