//go:build integration

package group_test

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/stretchr/testify/require"

	"github.com/zkconsumer/kafka/balancer"
	"github.com/zkconsumer/kafka/internal/devcluster"
	"github.com/zkconsumer/kafka/internal/testkit"
	"github.com/zkconsumer/kafka/registry"
	"github.com/zkconsumer/kafka/zkconsumer"
)

func TestCleanJoinsAndLeavesUnderLoadRepeatNothing(t *testing.T) {
	eachOrdering(t, 12, func(t *testing.T, f *fixture, ordering zkconsumer.Option) {
		const perStep = 100
		slowly := f.handled.unless(func(_ context.Context, m zkconsumer.Message) error {
			if m.Offset%10 == 0 {
				time.Sleep(time.Millisecond) // keeps a backlog through each hand-over
			}
			return nil
		})
		var members []*member
		steps := []int{+1, +1, +1, -1, +1, +1, -1, -1, +1, -1}
		for _, step := range steps {
			f.fill(perStep)
			if step > 0 {
				members = append(members, f.prepare(ordering, zkconsumer.WithCommitInterval(never)).each(slowly))
			} else {
				members[0].stop()
				members = members[1:]
			}
			f.awaitShares(members...)
		}
		f.awaitHandled(12 * perStep * len(steps))
		for _, m := range members {
			m.stop()
		}
		f.requireExactlyOnce(perStep * len(steps))
		require.Equal(t, f.all(int64(perStep*len(steps))), f.offsets())
		require.Empty(t, f.owners())
		require.Empty(t, f.znodes.Members(f.group))
	})
}

func TestPartitionsThatStayAreNotInterrupted(t *testing.T) {
	f := newFixture(t, 12)
	var revoked atomic.Int64
	hooks := zkconsumer.Hooks{Revoked: func(_ context.Context, partitions []zkconsumer.TopicPartition) error {
		revoked.Add(int64(len(partitions)))
		return nil
	}}
	var members []*member
	for _, moved := range []int64{0, 6, 4, 3} {
		revoked.Store(0)
		members = append(members, f.consumer([]string{f.topic}, hooks).each(f.handled.add))
		f.awaitShares(members...)
		f.fill(1)
		f.requireExactlyOnce(len(members))
		require.Equal(t, moved, revoked.Load())
	}
}

func TestLingeringClaimIsWaitedOut(t *testing.T) {
	f := newFixture(t, 2)
	f.znodes.Put(f.node("owners", 0), "killed-member-0")
	f.fill(5)
	m := f.join()
	require.False(t, m.awaitStall(f.tp(0), "killed-member-0").Owned)
	m.awaitLog("killed-member-0")
	f.awaitOffsets(map[int32]int64{1: 5})

	f.znodes.Delete(f.node("owners", 0))
	f.requireExactlyOnce(5)
}

func TestBurstOfJoinsEndsWithOneOwnerEach(t *testing.T) {
	f := newFixture(t, 32)
	f.fill(20)
	var members []*member
	for range 15 {
		members = append(members, f.join())
	}
	f.eventually(func() bool { return len(f.owners()) > 0 }, "the first claims")
	f.awaitShares(append(members, f.join())...)
	f.requireExactlyOnce(20)
}

func TestMembersAgreeWhateverTheirStrategies(t *testing.T) {
	f := newFixture(t, 9)
	backwards := balancer.StrategyFunc(func(g balancer.Group) balancer.Assignment {
		assignment := balancer.Assignment{}
		for i, p := range slices.Backward(g.Partitions) {
			id := g.Members[i%len(g.Members)].ID
			assignment[id] = append(assignment[id], p.TopicPartition)
		}
		return assignment
	})
	var members []*member
	for i, strategy := range []balancer.Strategy{balancer.Range(), backwards, balancer.RoundRobin(), balancer.Sticky()} {
		members = append(members, f.join(zkconsumer.WithStrategy(strategy)))
		f.awaitShares(members...)
		f.fill(5)
		f.requireExactlyOnce(5 * (i + 1))
	}
}

func TestUnusableStrategyIsReported(t *testing.T) {
	f := newFixture(t, 2)
	m := f.join(zkconsumer.WithStrategy(balancer.StrategyFunc(func(balancer.Group) balancer.Assignment { return nil })))
	m.awaitLog("the strategy's assignment is unusable")
	f.eventually(func() bool { return m.Stats().Stalled != "" }, "the stats to say why")
}

func TestSharesDifferByOneAndSparesTakeOver(t *testing.T) {
	t.Parallel()
	for partitions, count := range map[int]int{32: 9, 5: 4, 1: 3} {
		t.Run(fmt.Sprintf("%d among %d", partitions, count), func(t *testing.T) {
			f := newFixture(t, partitions)
			var members []*member
			for range count {
				members = append(members, f.join())
			}
			f.awaitShares(members...)
			busy := slices.IndexFunc(members, func(m *member) bool { return len(m.owned()) > 0 })
			members[busy].stop()
			f.awaitShares(slices.Delete(members, busy, busy+1)...)
			f.fill(3)
			f.requireExactlyOnce(3)
		})
	}
}

func TestEachTopicIsSplitAmongItsOwnSubscribers(t *testing.T) {
	f := newFixture(t, 4)
	other := f.cluster.Topic(t, 2)
	first, second := f.join(), f.consumer([]string{other}, zkconsumer.Hooks{}).each(f.handled.add)
	f.eventually(func() bool { return len(first.owned()) == 4 && len(second.owned()) == 2 }, "the shares")
	require.Equal(t, other, second.owned()[0].Topic)
	require.Equal(t, f.topic, first.owned()[3].Topic)
}

func TestNewTopicsAndPartitionsAreTakenUpLive(t *testing.T) {
	t.Parallel()
	for _, source := range []string{"zookeeper", "brokers"} {
		t.Run(source, func(t *testing.T) {
			f := newFixture(t, 1)
			named, matched := testkit.Name(t), f.topic+".new"
			opts := []zkconsumer.Option{zkconsumer.WithTopicPattern(regexp.QuoteMeta(f.topic) + ".*")}
			if source == "brokers" {
				opts = append(opts, zkconsumer.WithBrokers(f.cluster.Brokers...))
			}
			m := f.consumer([]string{named}, zkconsumer.Hooks{}, opts...).each(f.handled.add)
			f.consumer([]string{named}, zkconsumer.Hooks{}, opts...).each(f.handled.add)
			require.ErrorContains(t, m.awaitReport(is(zkconsumer.ErrUnknownTopic)), named)
			f.fill(5)
			f.requireExactlyOnce(5)
			require.NotContains(t, f.znodes.Children("/brokers/topics"), named, "asking did not create it")

			for _, topic := range []string{named, matched} {
				f.cluster.TopicWith(t, devcluster.Topic{Name: topic, Partitions: 1})
				require.NoError(t, f.cluster.AddPartitions(t.Context(), topic, 3))
				f.cluster.Fill(t, topic, 2)
				f.znodes.AwaitOffsets(f.group, topic, map[int32]int64{0: 2, 1: 2, 2: 2})
			}
			require.Equal(t, 5+12, f.handled.count())
			f.eventually(func() bool { return len(m.Stats().MissingTopics) == 0 }, "no topic to be missing")
		})
	}
}

func TestHandOverNeedsNeitherTrafficNorReading(t *testing.T) {
	f := newFixture(t, 4)
	f.fill(5)
	paused := f.prepare(zkconsumer.WithGracePeriod(never))
	paused.Pause()
	paused.each(f.handled.add)
	f.awaitShares(paused)
	reading := f.join(zkconsumer.WithGracePeriod(never))
	f.awaitShares(paused, reading)
	f.awaitHandled(10)
	paused.stop()
	f.requireExactlyOnce(5)
	f.awaitShares(reading, f.join())
}

func TestHandlerThatOutlastsARevocationKeepsItsPartition(t *testing.T) {
	f := newFixture(t, 2)
	gate := newGate(t)
	f.fill(3)
	slow := f.prepare(zkconsumer.WithOrdering(zkconsumer.ByPartition), zkconsumer.WithGracePeriod(100*time.Millisecond)).each(f.handled.unless(gate.at(1)))
	first, second := testkit.Receive(t, gate.reached), testkit.Receive(t, gate.reached)
	owners := f.owners()

	next := f.join()
	f.eventually(func() bool { return first.Err() != nil || second.Err() != nil }, "a handler's context to end")
	require.ElementsMatch(t, []error{nil, zkconsumer.ErrGracePeriodOver}, []error{context.Cause(first), context.Cause(second)})
	slow.awaitLog("a handler holds up its partition")
	next.awaitLog(slow.Stats().MemberID)
	require.Equal(t, owners, f.owners())

	gate.open()
	f.awaitShares(slow, next)
	f.requireExactlyOnce(3)
}

func TestFailedReleaseIsReportedAndRetried(t *testing.T) {
	f := newFixture(t, 2)
	first := f.join()
	f.awaitShares(first)
	raw, parent := f.znodes.Raw, "/consumers/"+f.group+"/owners/"+f.topic
	_, err := raw.Conn.SetACL(raw.Path(parent), zk.WorldACL(zk.PermAll&^zk.PermDelete), -1)
	require.NoError(t, err)

	second := f.join()
	require.ErrorContains(t, first.awaitReport(is(registry.ErrDenied)), parent)
	_, err = raw.Conn.SetACL(raw.Path(parent), zk.WorldACL(zk.PermAll), -1)
	require.NoError(t, err)
	f.awaitShares(first, second)
}

func TestClaimTakenByAPeerIsLeftAlone(t *testing.T) {
	f := newFixture(t, 1)
	gate := newGate(t)
	f.fill(10)
	m := f.prepare(zkconsumer.WithCommitInterval(never)).each(f.handled.unless(gate.at(5)))
	handlerCtx := testkit.Receive(t, gate.reached)

	raw := f.znodes.Raw
	_, err := raw.Conn.Multi(
		&zk.DeleteRequest{Path: raw.Path(f.node("owners", 0)), Version: -1},
		&zk.CreateRequest{Path: raw.Path(f.node("owners", 0)), Data: []byte("peer-0"), Acl: zk.WorldACL(zk.PermAll), Flags: zk.FlagEphemeral})
	require.NoError(t, err)
	testkit.Receive(t, handlerCtx.Done())
	gate.open()
	m.awaitStall(f.tp(0), "peer-0")
	m.stop()
	require.Equal(t, []string{"peer-0"}, slices.Collect(maps.Values(f.owners())))
	require.Equal(t, f.all(0), f.offsets())
	require.Equal(t, span(0, 6), f.handled.of(f.tp(0)))
}
