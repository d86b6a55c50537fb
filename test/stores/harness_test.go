//go:build integration

package stores_test

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkconsumer/kafka/internal/testkit"
	"github.com/zkconsumer/kafka/zkconsumer"
)

func TestMain(m *testing.M) { testkit.Main(m) }

const (
	zookeeper = zkconsumer.StoreZookeeper
	both      = zkconsumer.StoreBoth
	kafkaOnly = zkconsumer.StoreKafka
)

var storeNames = map[zkconsumer.OffsetStore]string{zookeeper: "zookeeper", both: "both", kafkaOnly: "kafka"}

// group counts how often its members, of whatever kind, have handled each message.
type group struct {
	*testkit.Cluster
	t           *testing.T
	name, topic string
	client      sarama.Client
	znodes      *testkit.Znodes

	mu      sync.Mutex
	handled map[string]int
}

func newGroup(t *testing.T, partitions int) *group {
	t.Helper()
	return groupOn(t, testkit.Shared(t), partitions)
}

func groupOn(t *testing.T, c *testkit.Cluster, partitions int) *group {
	t.Helper()
	return &group{Cluster: c, t: t, name: testkit.Name(t), topic: c.Topic(t, partitions), client: c.Client(t), znodes: c.Znodes(t), handled: map[string]int{}}
}

func (g *group) note(partition int32, offset int64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.handled[testkit.Value(partition, offset)]++
}

func (g *group) handle(_ context.Context, m zkconsumer.Message) error {
	g.note(m.Partition, m.Offset)
	return nil
}

// take returns the counts so far, and starts them anew.
func (g *group) take() map[string]int {
	g.mu.Lock()
	defer g.mu.Unlock()
	defer clear(g.handled)
	return maps.Clone(g.handled)
}

// requireOnce checks that just the messages from an offset on were handled, each once.
func (g *group) requireOnce(from int64) {
	g.t.Helper()
	got := g.take()
	for partition, end := range g.LogEnds(g.t, g.topic) {
		for offset := from; offset < end; offset++ {
			require.Equal(g.t, 1, got[testkit.Value(partition, offset)], "times that %d/%d was handled", partition, offset)
			delete(got, testkit.Value(partition, offset))
		}
	}
	require.Empty(g.t, got)
}

// process is a member of either kind.
type process struct {
	t        *testing.T
	consumer *zkconsumer.Consumer // nil for a native member
	handled  atomic.Int64
	log      *testkit.Buffer
	cancel   context.CancelFunc
	done     chan struct{}
	err      error
}

func (p *process) run(work func(context.Context) error) *process {
	var ctx context.Context
	ctx, p.cancel = context.WithCancel(p.t.Context())
	p.done = make(chan struct{})
	go func() {
		defer close(p.done)
		p.err = work(ctx)
	}()
	p.t.Cleanup(func() { <-p.done })
	return p
}

func (p *process) wait() {
	p.t.Helper()
	testkit.Receive(p.t, p.done)
	require.NoError(p.t, p.err)
}

func (p *process) stop() {
	p.t.Helper()
	p.cancel()
	p.wait()
}

func (p *process) awaitHandled(count int64) *process {
	p.t.Helper()
	testkit.Eventually(p.t, func() bool { return p.handled.Load() >= count }, "fewer than %d messages are handled", count)
	return p
}

func (p *process) awaitStall(reason string) {
	p.t.Helper()
	testkit.Await(p.t, func() error {
		stats := p.consumer.Stats()
		if len(stats.Partitions) == 0 || !strings.Contains(stats.Partitions[0].Stalled, reason) || !strings.Contains(p.log.String(), reason) {
			return fmt.Errorf("the log and the stats do not both say %q: %+v", reason, stats)
		}
		return nil
	})
}

func (g *group) start(store zkconsumer.OffsetStore, handle zkconsumer.Handler, opts ...zkconsumer.Option) *process {
	g.t.Helper()
	logger, log := testkit.Logger(g.t)
	c, err := zkconsumer.New(g.name, []string{g.topic}, append([]zkconsumer.Option{
		zkconsumer.WithZookeeper(g.Zookeeper), zkconsumer.WithLogger(logger), zkconsumer.WithOffsetStore(store),
		zkconsumer.WithSessionTimeout(30 * time.Second), zkconsumer.WithShutdownTimeout(testkit.Patience),
	}, opts...)...)
	require.NoError(g.t, err)
	p := &process{t: g.t, consumer: c, log: log}
	return p.run(func(ctx context.Context) error {
		return c.Each(ctx, func(ctx context.Context, m zkconsumer.Message) error {
			defer p.handled.Add(1)
			return handle(ctx, m)
		})
	})
}

func (g *group) drain(store zkconsumer.OffsetStore, opts ...zkconsumer.Option) {
	g.t.Helper()
	g.start(store, g.handle, append(opts, zkconsumer.WithStopAtEnd())...).wait()
}

// native is the handler of a member that the brokers coordinate.
type native struct {
	group   *group
	process *process
}

func (native) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (native) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (n native) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for m := range claim.Messages() {
		n.group.note(m.Partition, m.Offset)
		session.MarkMessage(m, "")
		n.process.handled.Add(1)
	}
	return nil
}

func (g *group) startNative() *process {
	g.t.Helper()
	return g.startNativeWith(g.SaramaConfig())
}

func (g *group) startNativeWith(config *sarama.Config) *process {
	g.t.Helper()
	config.Consumer.Offsets.Initial, config.Consumer.MaxWaitTime = sarama.OffsetOldest, 100*time.Millisecond
	config.Consumer.Group.Session.Timeout = time.Minute
	consumer, err := sarama.NewConsumerGroup(g.Brokers, g.name, config)
	require.NoError(g.t, err)
	p := &process{t: g.t}
	return p.run(func(ctx context.Context) error {
		defer consumer.Close()
		for ctx.Err() == nil {
			if err := consumer.Consume(ctx, []string{g.topic}, native{g, p}); err != nil && ctx.Err() == nil {
				return err
			}
		}
		return nil
	})
}

// load produces to every partition in turn until it is stopped.
func (g *group) load(partitions int32) *process {
	g.t.Helper()
	producer, err := sarama.NewSyncProducerFromClient(g.client)
	require.NoError(g.t, err)
	return (&process{t: g.t}).run(func(ctx context.Context) error {
		defer producer.Close()
		pace := time.NewTicker(2 * time.Millisecond)
		defer pace.Stop()
		for i := int32(0); ctx.Err() == nil; i++ {
			<-pace.C
			if _, _, err := producer.SendMessage(&sarama.ProducerMessage{Topic: g.topic, Partition: i % partitions}); err != nil {
				return err
			}
		}
		return nil
	})
}

const none = -1

func (g *group) coordinator() (broker *sarama.Broker) {
	g.t.Helper()
	testkit.Await(g.t, func() (err error) { broker, err = g.client.Coordinator(g.name); return err })
	return broker
}

// inKafka returns the first partition's offset, as sarama reads it.
func (g *group) inKafka() (offset int64) {
	g.t.Helper()
	request := &sarama.OffsetFetchRequest{Version: 1, ConsumerGroup: g.name}
	request.AddPartition(g.topic, 0)
	testkit.Await(g.t, func() error {
		response, err := g.coordinator().FetchOffset(request)
		if err != nil {
			return err
		}
		block := response.GetBlock(g.topic, 0)
		if offset = block.Offset; block.Err == sarama.ErrOffsetsLoadInProgress || block.Err == sarama.ErrNotCoordinatorForConsumer { //nolint:errorlint // a code
			return block.Err
		}
		return nil
	})
	return offset
}

func (g *group) putInKafka(offset int64) {
	g.t.Helper()
	g.inKafka() // waits for the coordinator
	request := &sarama.OffsetCommitRequest{Version: 1, ConsumerGroup: g.name, ConsumerGroupGeneration: -1}
	request.AddBlock(g.topic, 0, offset, sarama.ReceiveTime, "")
	response, err := g.coordinator().CommitOffset(request)
	require.NoError(g.t, err)
	require.Equal(g.t, sarama.ErrNoError, response.Errors[g.topic][0])
}

func (g *group) node(kind string) string {
	return "/consumers/" + g.name + "/" + kind + "/" + g.topic + "/0"
}

func (g *group) assertOffsets(inZookeeper, inKafka int64) {
	g.t.Helper()
	stored, found := g.znodes.Offsets(g.name, g.topic)[0]
	if !found {
		stored = none
	}
	assert.Equal(g.t, inZookeeper, stored, "in ZooKeeper")
	assert.Equal(g.t, inKafka, g.inKafka(), "in Kafka")
}
