//go:build integration

package exactlyonce_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zkconsumer/kafka"
	"github.com/zkconsumer/kafka/internal/cluster"
	"github.com/zkconsumer/kafka/internal/testkit"
	"github.com/zkconsumer/kafka/internal/txn"
	"github.com/zkconsumer/kafka/zkconsumer"
)

func TestMain(m *testing.M) { testkit.Main(m) }

// pipeline is a group that copies one topic to another with as many partitions.
type pipeline struct {
	*testkit.Cluster
	t              *testing.T
	group, in, out string
	partitions     int
}

func newPipeline(t *testing.T, partitions, messages int) *pipeline {
	t.Helper()
	return pipelineOn(t, testkit.Shared(t), partitions, messages)
}

func pipelineOn(t *testing.T, c *testkit.Cluster, partitions, messages int) *pipeline {
	t.Helper()
	p := &pipeline{c, t, testkit.Name(t), c.Topic(t, partitions), c.Topic(t, partitions), partitions}
	if messages > 0 {
		c.Fill(t, p.in, messages)
	}
	return p
}

func (p *pipeline) first() kafka.TopicPartition { return kafka.TopicPartition{Topic: p.in} }

func (p *pipeline) copy(_ context.Context, m zkconsumer.Message) ([]zkconsumer.Record, error) {
	return []zkconsumer.Record{{Topic: p.out, Value: m.Value}}, nil
}

// member is a consumer that runs Transform.
type member struct {
	*zkconsumer.Consumer
	t      *testing.T
	log    *testkit.Buffer
	cancel context.CancelFunc
	done   chan struct{}
	err    error
}

// prepare returns a member that handlers and hooks can refer to before it runs.
func (p *pipeline) prepare(opts ...zkconsumer.Option) *member {
	p.t.Helper()
	logger, log := testkit.Logger(p.t)
	c, err := zkconsumer.New(p.group, []string{p.in}, append([]zkconsumer.Option{
		zkconsumer.WithZookeeper(p.Zookeeper), zkconsumer.WithLogger(logger), zkconsumer.WithSessionTimeout(30 * time.Second),
		zkconsumer.WithCommitInterval(50 * time.Millisecond), zkconsumer.WithGracePeriod(testkit.Patience),
	}, opts...)...)
	require.NoError(p.t, err)
	return &member{Consumer: c, t: p.t, log: log, done: make(chan struct{})}
}

func (m *member) start(transform zkconsumer.Transformer) *member {
	var ctx context.Context
	ctx, m.cancel = context.WithCancel(m.t.Context())
	go func() {
		defer close(m.done)
		m.err = m.Transform(ctx, transform)
	}()
	m.t.Cleanup(func() { <-m.done })
	return m
}

func (m *member) wait() error {
	m.t.Helper()
	testkit.Receive(m.t, m.done)
	return m.err
}

func (m *member) stop() error {
	m.t.Helper()
	m.cancel()
	return m.wait()
}

func (m *member) awaitStall(reason string) {
	m.t.Helper()
	testkit.Await(m.t, func() error {
		stats := m.Stats()
		for _, p := range stats.Partitions {
			if strings.Contains(p.Stalled, reason) {
				return nil
			}
		}
		return fmt.Errorf("no partition is stalled by %q: %+v", reason, stats)
	})
}

// drain runs a member to the end of the input.
func (p *pipeline) drain(transform zkconsumer.Transformer, opts ...zkconsumer.Option) *member {
	p.t.Helper()
	m := p.prepare(append(opts, zkconsumer.WithStopAtEnd())...).start(transform)
	require.NoError(p.t, m.wait())
	return m
}

const endMark = "the end"

// committed returns all that a read-committed reader finds in a partition. It writes
// a mark to know the end by, which the reader reaches only if no transaction stays open.
func (p *pipeline) committed(topic string, partition int32) []*sarama.ConsumerMessage {
	p.t.Helper()
	mark := &sarama.ProducerMessage{Topic: topic, Partition: partition, Key: sarama.StringEncoder(endMark)}
	p.Produce(p.t, []*sarama.ProducerMessage{mark})
	consumer, err := sarama.NewConsumerFromClient(p.Client(p.t, func(c *sarama.Config) {
		c.Consumer.IsolationLevel, c.Consumer.MaxWaitTime = sarama.ReadCommitted, 100*time.Millisecond
	}))
	require.NoError(p.t, err)
	stream, err := consumer.ConsumePartition(topic, partition, sarama.OffsetOldest)
	require.NoError(p.t, err)
	defer stream.Close()
	var found []*sarama.ConsumerMessage
	for {
		switch m := testkit.Receive(p.t, stream.Messages()); {
		case m.Offset == mark.Offset:
			return found
		case string(m.Key) != endMark:
			found = append(found, m)
		}
	}
}

// requireOutput checks that each partition holds the copies of these input offsets, in order.
func (p *pipeline) requireOutput(offsets ...int64) {
	p.t.Helper()
	for partition := range int32(p.partitions) {
		var want, got []string
		for _, offset := range offsets {
			want = append(want, testkit.Value(partition, offset))
		}
		for _, m := range p.committed(p.out, partition) {
			got = append(got, string(m.Value))
		}
		require.Equal(p.t, want, got)
	}
}

// span returns the offsets of ranges, each given by its start and its end.
func span(bounds ...int64) (offsets []int64) {
	for ; len(bounds) > 0; bounds = bounds[2:] {
		for offset := bounds[0]; offset < bounds[1]; offset++ {
			offsets = append(offsets, offset)
		}
	}
	return offsets
}

func (p *pipeline) connect(settings *sarama.Config) *cluster.Cluster {
	p.t.Helper()
	c, err := cluster.Connect(p.t.Context(), cluster.Config{
		Sarama: settings,
		Seeds:  func(context.Context) (cluster.Seeds, error) { return cluster.Seeds{Addrs: p.Brokers}, nil },
	})
	require.NoError(p.t, err)
	p.t.Cleanup(c.Close)
	return c
}

// requireOffset checks both stores, for the first partition.
func (p *pipeline) requireOffset(want int64) {
	p.t.Helper()
	stored, err := p.connect(nil).FetchOffsets(p.t.Context(), p.group, []kafka.TopicPartition{p.first()})
	require.NoError(p.t, err)
	require.Equal(p.t, map[kafka.TopicPartition]int64{p.first(): want}, stored, "in Kafka")
	require.Equal(p.t, want, p.Znodes(p.t).Offsets(p.group, p.in)[0], "in ZooKeeper")
}

func (p *pipeline) putZookeeperOffset(offset int64) {
	p.t.Helper()
	p.Znodes(p.t).Put("/consumers/"+p.group+"/offsets/"+p.in+"/0", fmt.Sprint(offset))
}

func (p *pipeline) awaitOffsets(offset int64) {
	p.t.Helper()
	want := map[int32]int64{}
	for partition := range int32(p.partitions) {
		want[partition] = offset
	}
	p.Znodes(p.t).AwaitOffsets(p.group, p.in, want)
}

// producer returns an initialised producer of the first partition, as another member has.
func (p *pipeline) producer(settings *sarama.Config) *txn.Producer {
	p.t.Helper()
	client, err := txn.NewClient(p.connect(settings), txn.Config{
		Group: p.group, Partitioner: sarama.NewHashPartitioner,
		Compression: func(string) sarama.CompressionCodec { return sarama.CompressionNone },
	})
	require.NoError(p.t, err)
	producer := client.Producer(p.first())
	testkit.Await(p.t, func() error { return producer.Init(p.t.Context()) })
	return producer
}

// request matches one kind of a transactional producer's requests.
func request(key kmsg.Key) func([]byte) bool {
	return func(b []byte) bool {
		return len(b) > 6 && binary.BigEndian.Uint16(b[4:]) == uint16(key) && bytes.Contains(b, []byte("zkconsumer/1/"))
	}
}
