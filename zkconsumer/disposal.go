package zkconsumer

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/IBM/sarama"

	"github.com/zkconsumer/kafka/deadletter"
	"github.com/zkconsumer/kafka/internal/dispatch"
	"github.com/zkconsumer/kafka/internal/fetch/record"
)

// disposal is what a member does about failed messages. Handlers' goroutines call it.
type disposal struct {
	member     *member
	lastLogged atomic.Int64 // when a retry was last logged, in Unix nanoseconds

	sending sync.RWMutex // held for reading by each write, and by close for writing
	closed  bool

	mu       sync.Mutex
	client   sarama.Client // made for the first dead letter
	producer sarama.SyncProducer
}

// retrying logs one retry a second at most: an outage fails thousands at once.
func (d *disposal) retrying(failure *dispatch.Failure) {
	m, err := d.member, (*HandlerError)(failure)
	m.consumer.counts.retries.Add(1)
	if last, now := d.lastLogged.Load(), time.Now().UnixNano(); now-last >= int64(time.Second) && d.lastLogged.CompareAndSwap(last, now) {
		m.log.Warn("a message failed and will be tried again", "error", err)
	}
	m.tellError(err)
}

func (d *disposal) skip(_ context.Context, _ *record.Record, failure *dispatch.Failure) error {
	d.member.consumer.counts.skipped.Add(1)
	d.member.report("skipped a message", finalError(failure))
	return nil
}

// finalError copies a failure, which the dispatcher goes on to change.
func finalError(failure *dispatch.Failure) *HandlerError {
	final := HandlerError(*failure)
	final.DisposalErr = nil
	return &final
}

// deadLetter returns nil once the broker has confirmed the letter. A write cannot be
// cancelled, so one that is given up may still arrive, as a duplicate.
func (d *disposal) deadLetter(ctx context.Context, r *record.Record, failure *dispatch.Failure) error {
	m := d.member
	letter := m.letterFor(r, failure)
	sent := make(chan error, 1)
	go func() {
		err := d.send(ctx, letter)
		if errors.Is(err, sarama.ErrMessageSizeTooLarge) {
			letter.Error = ""
			err = d.send(ctx, letter)
		}
		sent <- err
	}()
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case err := <-sent:
		if err != nil {
			return fmt.Errorf("cannot write a dead letter to topic %s: %w", m.cfg.deadLetter, err)
		}
	}
	m.noteDeadLetter(failure)
	return nil
}

func (m *member) letterFor(r *record.Record, failure *dispatch.Failure) deadletter.Letter {
	return deadletter.Letter{
		Key: r.Key, Value: r.Value, Headers: r.Headers, Timestamp: timestamp(r),
		Group: m.cfg.group, Origin: failure.TopicPartition, Offset: r.Offset,
		Attempts: failure.Attempts, Error: failure.Err.Error(),
	}
}

func (m *member) noteDeadLetter(failure *dispatch.Failure) {
	m.consumer.counts.deadLettered.Add(1)
	m.report("dead-lettered a message", finalError(failure))
}

func (d *disposal) send(ctx context.Context, letter deadletter.Letter) error {
	d.sending.RLock()
	defer d.sending.RUnlock()
	if d.closed {
		return ErrNotRunning
	}
	producer, err := d.connect(ctx)
	if err != nil {
		return err
	}
	key, value, headers := letter.Encode(d.member.cluster.Version().IsAtLeast(sarama.V0_11_0_0))
	message := &sarama.ProducerMessage{Topic: d.member.cfg.deadLetter}
	if key != nil {
		message.Key = sarama.ByteEncoder(key)
	}
	if value != nil {
		message.Value = sarama.ByteEncoder(value)
	}
	for _, h := range headers {
		message.Headers = append(message.Headers, sarama.RecordHeader{Key: []byte(h.Key), Value: h.Value})
	}
	_, _, err = producer.SendMessage(message)
	return err
}

func (d *disposal) connect(ctx context.Context) (sarama.SyncProducer, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.producer != nil {
		return d.producer, nil
	}
	client, err := d.member.cluster.NewClient(ctx, func(c *sarama.Config) {
		c.Producer.RequiredAcks, c.Producer.Return.Successes, c.Producer.Return.Errors = sarama.WaitForAll, true, true
		c.Producer.Idempotent, c.Producer.Transaction.ID = false, ""
		c.Producer.Partitioner = sarama.NewHashPartitioner
		c.Producer.Retry.Max = 3 // the dispatcher retries too, and says why
		// Only the broker may find a letter too large, and never because of another in
		// its batch. Compression makes room for what we add.
		c.Producer.MaxMessageBytes = int(sarama.MaxRequestSize) / 2
		c.Producer.Flush.Messages, c.Producer.Flush.MaxMessages = 0, 1
		c.Producer.Compression, c.Producer.CompressionLevel = sarama.CompressionGZIP, sarama.CompressionLevelDefault
	})
	if err != nil {
		return nil, err
	}
	if d.producer, err = sarama.NewSyncProducerFromClient(client); err != nil {
		return nil, errors.Join(err, client.Close())
	}
	d.client = client
	return d.producer, nil
}

func (d *disposal) close() {
	d.sending.Lock()
	defer d.sending.Unlock()
	if d.closed = true; d.producer != nil {
		_ = d.producer.Close() // every write has had its answer
		_ = d.client.Close()
	}
}
