package txn

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/IBM/sarama"

	"github.com/zkconsumer/kafka"
	"github.com/zkconsumer/kafka/registry"
)

// maxRecordBytes keeps a request below the 100 MiB at which brokers hang up by default.
const maxRecordBytes = 64 << 20

// ErrUnavailable wraps a failure to look up a topic, which says nothing of the record.
var ErrUnavailable = errors.New("cannot write to topic")

// Record is one message to write; package zkconsumer documents the fields.
type Record struct {
	Topic      string
	Key, Value []byte
	Headers    []kafka.Header
	Timestamp  time.Time
}

// outbox is the records of the next transaction. It is made anew for each, so that
// an idle producer holds no memory.
type outbox struct {
	topics  map[string]*topic
	entries []entry
	chunk   []byte // the latest bodies, and room for more
	size    int
}

type topic struct {
	name        string
	partitions  int32
	partitioner sarama.Partitioner
	probe       sarama.ProducerMessage // reused to ask the partitioner
	key, value  sarama.ByteEncoder     // the probe's
}

type entry struct {
	topic     *topic
	partition int32
	input     int64  // the offset of the message that it came of
	timestamp int64  // in Unix milliseconds, or now
	body      []byte // key, value and headers, as a record batch has them
}

// now stands for the time at which a record is sent.
const now = -1

// Add copies the output of the message at an input offset into the next transaction:
// all of the records or, with an error, none.
func (p *Producer) Add(ctx context.Context, input int64, records ...Record) error {
	o := &p.outbox
	count, size := len(o.entries), o.size
	for i := range records {
		if err := p.add(ctx, input, &records[i]); err != nil {
			o.entries, o.size = o.entries[:count], size
			return err
		}
	}
	return nil
}

// Gathered returns about how many bytes the next transaction holds.
func (p *Producer) Gathered() int { return p.outbox.size }

func (p *Producer) add(ctx context.Context, input int64, r *Record) error {
	const entrySize = 56
	t, err := p.topic(ctx, r.Topic)
	if err != nil {
		return err
	}
	e := entry{topic: t, input: input, timestamp: now, partition: p.input.Partition % t.partitions}
	if !r.Timestamp.IsZero() {
		if e.timestamp = r.Timestamp.UnixMilli(); e.timestamp < 0 {
			return fmt.Errorf("a record for topic %s has the timestamp %v, and Kafka has none before 1970", r.Topic, r.Timestamp)
		}
	}
	if r.Key != nil {
		if e.partition, err = t.place(r); err != nil {
			return err
		}
	}
	size := maxBodySize(r)
	if size > maxRecordBytes {
		return fmt.Errorf("a record for topic %s has about %d bytes, and the limit is %d", r.Topic, size, maxRecordBytes)
	}
	o := &p.outbox
	if cap(o.chunk)-len(o.chunk) < size {
		o.chunk = make([]byte, 0, max(size, min(max(o.size, 1<<10), 64<<10)))
	}
	start := len(o.chunk)
	o.chunk = appendBody(o.chunk, r)
	e.body = o.chunk[start:]
	o.entries, o.size = append(o.entries, e), o.size+len(e.body)+entrySize
	return nil
}

func (p *Producer) topic(ctx context.Context, name string) (*topic, error) {
	o := &p.outbox
	if n := len(o.entries); n > 0 && o.entries[n-1].topic.name == name {
		return o.entries[n-1].topic, nil
	}
	if t := o.topics[name]; t != nil {
		return t, nil
	}
	if err := registry.ValidateName(name); err != nil {
		return nil, fmt.Errorf("a record's topic: %w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	t := &topic{name: name, partitioner: p.client.cfg.Partitioner(name)}
	found, err := p.client.cluster.Locate(ctx, []kafka.TopicPartition{{Topic: name}}, p.trust)
	if err == nil {
		t.partitions, err = found[name].Partitions()
	}
	if err != nil {
		return nil, fmt.Errorf("%w %s: %w", ErrUnavailable, name, err)
	}
	if o.topics == nil {
		o.topics = map[string]*topic{}
	}
	o.topics[name] = t
	return t, nil
}

func (t *topic) place(r *Record) (int32, error) {
	t.key, t.value = r.Key, r.Value
	t.probe.Topic, t.probe.Key, t.probe.Value = t.name, &t.key, &t.value
	partition, err := t.partitioner.Partition(&t.probe, t.partitions)
	if err == nil && (partition < 0 || partition >= t.partitions) {
		err = fmt.Errorf("it chose partition %d of %d", partition, t.partitions)
	}
	if err != nil {
		return 0, fmt.Errorf("the partitioner of topic %s: %w", t.name, err)
	}
	return partition, nil
}

func maxBodySize(r *Record) int {
	size := 3*binary.MaxVarintLen32 + len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		size += 2*binary.MaxVarintLen32 + len(h.Key) + len(h.Value)
	}
	return size
}

func appendBody(dst []byte, r *Record) []byte {
	dst = binary.AppendVarint(appendNullable(appendNullable(dst, r.Key), r.Value), int64(len(r.Headers)))
	for _, h := range r.Headers {
		dst = appendNullable(append(binary.AppendVarint(dst, int64(len(h.Key))), h.Key...), h.Value)
	}
	return dst
}

func appendNullable(dst, b []byte) []byte {
	if b == nil {
		return binary.AppendVarint(dst, -1)
	}
	return append(binary.AppendVarint(dst, int64(len(b))), b...)
}

// queue is the records that one partition has still to take, in order.
type queue struct {
	kafka.TopicPartition
	entries []*entry
	limit   int // the most records in a batch; halved when one is refused
	sent    int // how many of them the request in flight holds
}

// queues sorts the records by partition, and gives them their time.
func (o *outbox) queues() []*queue {
	type place struct {
		topic     *topic
		partition int32
	}
	byPlace, millis := map[place]*queue{}, time.Now().UnixMilli()
	for i := range o.entries {
		e := &o.entries[i]
		q := byPlace[place{e.topic, e.partition}]
		if q == nil {
			q = &queue{TopicPartition: kafka.TopicPartition{Topic: e.topic.name, Partition: e.partition}, limit: len(o.entries)}
			byPlace[place{e.topic, e.partition}] = q
		}
		if e.timestamp == now {
			e.timestamp = millis
		}
		q.entries = append(q.entries, e)
	}
	return slices.SortedFunc(maps.Values(byPlace), func(a, b *queue) int { return a.Compare(b.TopicPartition) })
}
