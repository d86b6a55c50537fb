//go:build integration

package group_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"

	"github.com/zkconsumer/kafka/internal/testkit"
	"github.com/zkconsumer/kafka/zkconsumer"
)

func TestMain(m *testing.M) { testkit.Main(m) }

var errFailed = errors.New("the handler failed")

// never is a commit interval or a grace period that no test outlasts.
const never = time.Hour

// fixture is a new group with a new topic.
type fixture struct {
	t            *testing.T
	cluster      *testkit.Cluster
	znodes       *testkit.Znodes
	group, topic string
	partitions   int
	handled      journal
}

func newFixture(t *testing.T, partitions int) *fixture {
	t.Helper()
	t.Parallel()
	return fixtureOn(t, testkit.Shared(t), partitions)
}

func fixtureOn(t *testing.T, cluster *testkit.Cluster, partitions int) *fixture {
	t.Helper()
	return &fixture{t: t, cluster: cluster, znodes: cluster.Znodes(t), group: testkit.Name(t), topic: cluster.Topic(t, partitions), partitions: partitions}
}

func (f *fixture) fill(n int) { f.t.Helper(); f.cluster.Fill(f.t, f.topic, n) }

// produceKeyed writes n messages of the given size to a partition.
func (f *fixture) produceKeyed(partition int32, n, size int, keyOf func(i int) string) {
	f.t.Helper()
	messages := make([]*sarama.ProducerMessage, n)
	for i := range messages {
		messages[i] = &sarama.ProducerMessage{Topic: f.topic, Partition: partition, Key: sarama.StringEncoder(keyOf(i)), Value: make(sarama.ByteEncoder, size)}
	}
	f.cluster.Produce(f.t, messages)
}

func (f *fixture) tp(partition int32) zkconsumer.TopicPartition {
	return zkconsumer.TopicPartition{Topic: f.topic, Partition: partition}
}

func (f *fixture) node(kind string, partition int32) string {
	return fmt.Sprintf("/consumers/%s/%s/%v", f.group, kind, f.tp(partition))
}

func (f *fixture) offsets() map[int32]int64 { return f.znodes.Offsets(f.group, f.topic) }
func (f *fixture) owners() map[int32]string { return f.znodes.Owners(f.group, f.topic) }

func (f *fixture) all(offset int64) map[int32]int64 {
	offsets := map[int32]int64{}
	for p := range int32(f.partitions) {
		offsets[p] = offset
	}
	return offsets
}

func (f *fixture) awaitOffsets(want map[int32]int64) {
	f.t.Helper()
	f.znodes.AwaitOffsets(f.group, f.topic, want)
}

func (f *fixture) eventually(condition func() bool, what string) {
	f.t.Helper()
	testkit.Eventually(f.t, condition, "%s", what)
}

func (f *fixture) awaitHandled(n int) {
	f.t.Helper()
	testkit.Await(f.t, func() error {
		if got := f.handled.count(); got < n {
			return fmt.Errorf("%d of %d messages are handled", got, n)
		}
		return nil
	})
}

// requireExactlyOnce waits for the first n messages of each partition, and checks
// that each was handled once, in order.
func (f *fixture) requireExactlyOnce(n int) {
	f.t.Helper()
	f.awaitHandled(n * f.partitions)
	for p := range int32(f.partitions) {
		require.Equal(f.t, span(0, int64(n)), f.handled.of(f.tp(p)), "partition %d", p)
	}
}

// awaitShares waits until the members own the topic in shares that differ by one at most.
func (f *fixture) awaitShares(members ...*member) {
	f.t.Helper()
	testkit.Await(f.t, func() error {
		owners, total := f.owners(), 0
		for _, m := range members {
			stats := m.Stats()
			share := m.owned()
			for _, tp := range share {
				if owners[tp.Partition] != stats.MemberID+"-0" {
					return fmt.Errorf("%v is claimed by %q", tp, owners[tp.Partition])
				}
			}
			if least := f.partitions / len(members); stats.Members != len(members) || len(share) < least || len(share) > least+1 {
				return fmt.Errorf("a member sees %d members and owns %v", stats.Members, share)
			}
			total += len(share)
		}
		if total != f.partitions {
			return fmt.Errorf("%d partitions are owned", total)
		}
		return nil
	})
}

// journal is the offsets of each partition, in the order in which they were added.
type journal struct {
	mu      sync.Mutex
	offsets map[zkconsumer.TopicPartition][]int64
	total   int
}

func (j *journal) add(_ context.Context, m zkconsumer.Message) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.offsets == nil {
		j.offsets = map[zkconsumer.TopicPartition][]int64{}
	}
	j.offsets[m.TopicPartition()] = append(j.offsets[m.TopicPartition()], m.Offset)
	j.total++
	return nil
}

// unless is a handler that adds the messages for which check returns nil.
func (j *journal) unless(check zkconsumer.Handler) zkconsumer.Handler {
	return func(ctx context.Context, m zkconsumer.Message) error {
		if err := check(ctx, m); err != nil {
			return err
		}
		return j.add(ctx, m)
	}
}

func (j *journal) of(tp zkconsumer.TopicPartition) []int64 {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.offsets[tp])
}

func (j *journal) count() int {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.total
}

func span(from, to int64) []int64 {
	var all []int64
	for ; from < to; from++ {
		all = append(all, from)
	}
	return all
}

func failAt(offset int64) zkconsumer.Handler {
	return func(_ context.Context, m zkconsumer.Message) error {
		if m.Offset == offset {
			return errFailed
		}
		return nil
	}
}

// gate holds the handlers that come to it, deaf to their context, until it is opened.
type gate struct {
	reached chan context.Context
	opened  chan struct{}
	open    func()
}

func newGate(t *testing.T) *gate {
	g := &gate{reached: make(chan context.Context, 100), opened: make(chan struct{})}
	g.open = sync.OnceFunc(func() { close(g.opened) })
	context.AfterFunc(t.Context(), g.open) // before the cleanups stop the members
	return g
}

func (g *gate) at(offset int64) zkconsumer.Handler {
	return func(ctx context.Context, m zkconsumer.Message) error {
		if m.Offset == offset {
			g.reached <- ctx
			<-g.opened
		}
		return nil
	}
}

// member is a consumer that a test runs.
type member struct {
	*zkconsumer.Consumer
	t      *testing.T
	log    *testkit.Buffer
	cancel context.CancelFunc
	done   chan struct{}
	err    error

	mu       sync.Mutex
	reported []error
}

// consumer makes a member that has not started. Its session is long, so that only a
// test that asks for an expiry sees one.
func (f *fixture) consumer(topics []string, hooks zkconsumer.Hooks, opts ...zkconsumer.Option) *member {
	f.t.Helper()
	logger, log := testkit.Logger(f.t)
	m := &member{t: f.t, log: log, done: make(chan struct{})}
	hooks.Error = func(err error) {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.reported = append(m.reported, err)
	}
	var err error
	m.Consumer, err = zkconsumer.New(f.group, topics, append([]zkconsumer.Option{
		zkconsumer.WithZookeeper(f.cluster.Zookeeper), zkconsumer.WithLogger(logger), zkconsumer.WithHooks(hooks),
		zkconsumer.WithSessionTimeout(time.Minute), zkconsumer.WithCommitInterval(50 * time.Millisecond),
	}, opts...)...)
	require.NoError(f.t, err)
	return m
}

func (f *fixture) prepare(opts ...zkconsumer.Option) *member {
	f.t.Helper()
	return f.consumer([]string{f.topic}, zkconsumer.Hooks{}, opts...)
}

// join starts a member that notes its messages in the fixture's journal.
func (f *fixture) join(opts ...zkconsumer.Option) *member {
	f.t.Helper()
	return f.prepare(opts...).each(f.handled.add)
}

func (m *member) each(handler zkconsumer.Handler) *member {
	return m.run(func(ctx context.Context) error { return m.Each(ctx, handler) })
}

func (m *member) run(consume func(context.Context) error) *member {
	var ctx context.Context
	ctx, m.cancel = context.WithCancel(context.Background())
	go func() {
		defer close(m.done)
		m.err = consume(ctx)
	}()
	m.t.Cleanup(func() {
		m.cancel()
		_ = m.wait()
	})
	return m
}

func (m *member) wait() error {
	m.t.Helper()
	testkit.Receive(m.t, m.done)
	return m.err
}

func (m *member) stop() {
	m.t.Helper()
	m.cancel()
	require.NoError(m.t, m.wait())
}

func (m *member) owned() []zkconsumer.TopicPartition {
	var owned []zkconsumer.TopicPartition
	for _, p := range m.Stats().Partitions {
		if p.Owned {
			owned = append(owned, p.TopicPartition)
		}
	}
	return owned
}

// awaitPartition waits until the stats of a partition match, and returns them.
func (m *member) awaitPartition(tp zkconsumer.TopicPartition, match func(zkconsumer.PartitionStats) bool) (found zkconsumer.PartitionStats) {
	m.t.Helper()
	testkit.Await(m.t, func() error {
		stats := m.Stats()
		for _, found = range stats.Partitions {
			if found.TopicPartition == tp && match(found) {
				return nil
			}
		}
		return fmt.Errorf("the stats are %+v", stats)
	})
	return found
}

func (m *member) awaitStall(tp zkconsumer.TopicPartition, reason string) zkconsumer.PartitionStats {
	m.t.Helper()
	return m.awaitPartition(tp, func(p zkconsumer.PartitionStats) bool { return strings.Contains(p.Stalled, reason) })
}

func (m *member) awaitLog(text string) {
	m.t.Helper()
	testkit.Eventually(m.t, func() bool { return strings.Contains(m.log.String(), text) }, "the log to say %q", text)
}

// awaitReport waits for the first error given to the hook that matches.
func (m *member) awaitReport(match func(error) bool) (found error) {
	m.t.Helper()
	testkit.Eventually(m.t, func() bool {
		m.mu.Lock()
		defer m.mu.Unlock()
		i := slices.IndexFunc(m.reported, match)
		if i >= 0 {
			found = m.reported[i]
		}
		return i >= 0
	}, "an error to be reported")
	return found
}

func is(target error) func(error) bool {
	return func(err error) bool { return errors.Is(err, target) }
}

func (m *member) awaitGap() zkconsumer.GapError {
	m.t.Helper()
	var gap *zkconsumer.GapError
	_ = m.awaitReport(func(err error) bool { return errors.As(err, &gap) })
	return *gap
}

// eachOrdering runs a test with a fixture of its own for each ordering.
func eachOrdering(t *testing.T, partitions int, test func(*testing.T, *fixture, zkconsumer.Option)) {
	t.Helper()
	t.Parallel()
	orderings := map[string]zkconsumer.Ordering{"Serial": zkconsumer.Serial, "ByPartition": zkconsumer.ByPartition, "ByKey": zkconsumer.ByKey}
	for _, name := range slices.Sorted(maps.Keys(orderings)) {
		t.Run(name, func(t *testing.T) { test(t, newFixture(t, partitions), zkconsumer.WithOrdering(orderings[name])) })
	}
}

var quickRetries = zkconsumer.RetryPolicy{InitialBackoff: time.Millisecond, MaxBackoff: 50 * time.Millisecond}

func attempts(n int) zkconsumer.Option {
	policy := quickRetries
	policy.MaxAttempts = n
	return zkconsumer.WithRetry(policy)
}
