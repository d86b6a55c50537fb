//go:build integration

package group_test

import (
	"context"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"

	"github.com/zkconsumer/kafka/internal/devcluster"
	"github.com/zkconsumer/kafka/internal/testkit"
	"github.com/zkconsumer/kafka/zkconsumer"
)

func TestOffsetIsStoredOnDemandAndAtShutdown(t *testing.T) {
	f := newFixture(t, 2)
	committed := make(chan map[zkconsumer.TopicPartition]int64, 10)
	f.fill(7)
	m := f.consumer([]string{f.topic}, zkconsumer.Hooks{Committed: func(offsets map[zkconsumer.TopicPartition]int64) { committed <- offsets }},
		zkconsumer.WithCommitInterval(never)).each(f.handled.add)
	for p := range int32(2) {
		m.awaitPartition(f.tp(p), func(p zkconsumer.PartitionStats) bool { return p.Position == 7 })
	}
	require.Equal(t, map[zkconsumer.TopicPartition]int64{f.tp(0): 0, f.tp(1): 0}, testkit.Receive(t, committed))
	require.NoError(t, m.Commit(t.Context()))
	require.Equal(t, map[zkconsumer.TopicPartition]int64{f.tp(0): 7, f.tp(1): 7}, testkit.Receive(t, committed))

	f.fill(3)
	f.awaitHandled(20)
	m.stop()
	stored, _ := f.znodes.Get(f.node("offsets", 1))
	require.Equal(t, "10", stored)
}

func TestAcknowledgementAfterTheHandOverChangesNothing(t *testing.T) {
	f := newFixture(t, 2)
	f.fill(5)
	unacknowledged := make(chan zkconsumer.Message, 100)
	hoard := func(_ context.Context, m zkconsumer.Message) error { unacknowledged <- m; return nil }
	first := f.prepare(zkconsumer.WithManualAck()).each(hoard)
	var old []zkconsumer.Message
	for range 10 {
		old = append(old, testkit.Receive(t, unacknowledged))
	}
	second := f.prepare(zkconsumer.WithManualAck()).each(hoard)
	f.awaitShares(first, second)
	moved := second.owned()[0]
	second.stop()
	f.awaitShares(first)

	for _, m := range old {
		m.Ack()
	}
	first.stop()
	require.Equal(t, map[int32]int64{moved.Partition: 0, 1 - moved.Partition: 5}, f.offsets())
}

func TestWorkLeftRunningKeepsItsContextUntilTheRelease(t *testing.T) {
	eachOrdering(t, 1, func(t *testing.T, f *fixture, ordering zkconsumer.Option) {
		f.fill(1)
		contexts, flush := make(chan context.Context, 1), make(chan func() error, 1)
		hooks := zkconsumer.Hooks{Revoked: func(context.Context, []zkconsumer.TopicPartition) error { return (<-flush)() }}
		m := f.consumer([]string{f.topic}, hooks, ordering, zkconsumer.WithManualAck(), zkconsumer.WithGracePeriod(never))
		m.each(func(ctx context.Context, message zkconsumer.Message) error {
			flush <- func() error { message.Ack(); return ctx.Err() }
			contexts <- ctx
			return nil
		})
		handlerCtx := testkit.Receive(t, contexts)
		m.stop()
		require.Equal(t, f.all(1), f.offsets())
		require.Error(t, handlerCtx.Err())
	})
}

func TestWorkLeftRunningIsCancelledAfterTheGracePeriod(t *testing.T) {
	f := newFixture(t, 1)
	f.fill(1)
	contexts, left := make(chan context.Context, 1), make(chan context.Context, 1)
	hooks := zkconsumer.Hooks{Revoked: func(context.Context, []zkconsumer.TopicPartition) error { <-(<-left).Done(); return nil }}
	m := f.consumer([]string{f.topic}, hooks, zkconsumer.WithManualAck(), zkconsumer.WithGracePeriod(100*time.Millisecond), zkconsumer.WithShutdownTimeout(time.Minute))
	m.each(func(ctx context.Context, _ zkconsumer.Message) error { left <- ctx; contexts <- ctx; return nil })
	handlerCtx := testkit.Receive(t, contexts)
	m.stop()
	require.ErrorIs(t, context.Cause(handlerCtx), zkconsumer.ErrGracePeriodOver)
}

func (f *fixture) deleteRecordsBelow(offset int64) {
	f.t.Helper()
	admin, err := sarama.NewClusterAdminFromClient(f.cluster.Client(f.t))
	require.NoError(f.t, err)
	require.NoError(f.t, admin.DeleteRecords(f.topic, f.all(offset)))
}

func TestOffsetThatRetentionHasPassedFollowsThePolicy(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		policy  zkconsumer.OutOfRangePolicy
		handled []int64
	}{"earliest": {zkconsumer.ResumeAtEarliest, span(12, 20)}, "latest": {zkconsumer.ResumeAtLatest, nil}, "stop": {zkconsumer.StopOnOutOfRange, nil}} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, 1)
			f.fill(20)
			f.znodes.Put(f.node("offsets", 0), "5")
			f.deleteRecordsBelow(12)
			m := f.join(zkconsumer.WithOutOfRange(c.policy))
			if c.policy == zkconsumer.StopOnOutOfRange {
				require.ErrorContains(t, m.wait(), "7 offsets from 5 on were deleted")
				require.Equal(t, f.all(5), f.offsets())
			} else {
				f.awaitOffsets(f.all(20))
			}
			gap := m.awaitGap()
			require.Equal(t, zkconsumer.GapExpired, gap.Kind)
			require.EqualValues(t, 7, gap.Size)
			require.Equal(t, c.handled, f.handled.of(f.tp(0)))
		})
	}
}

func TestRetentionOvertakingARunningMemberIsReported(t *testing.T) {
	eachOrdering(t, 1, func(t *testing.T, f *fixture, ordering zkconsumer.Option) {
		gate := newGate(t)
		for range 20 {
			f.produceKeyed(0, 5, 20_000, func(int) string { return "k" })
		}
		m := f.prepare(ordering, zkconsumer.WithMemoryBudget(128<<10)).each(f.handled.unless(gate.at(0)))
		testkit.Receive(t, gate.reached)
		f.deleteRecordsBelow(90)
		gate.open()
		gap := m.awaitGap()
		f.awaitOffsets(f.all(100))
		require.Equal(t, append(span(0, gap.Offset), span(90, 100)...), f.handled.of(f.tp(0)))
		require.Equal(t, 90-gap.Offset, gap.Size)
	})
}

func TestOffsetPastTheEndIsReportedAndLowered(t *testing.T) {
	eachOrdering(t, 1, func(t *testing.T, f *fixture, ordering zkconsumer.Option) {
		f.fill(10)
		f.znodes.Put(f.node("offsets", 0), "500")
		m := f.join(ordering)
		require.Equal(t, zkconsumer.GapError{TopicPartition: f.tp(0), Kind: zkconsumer.GapBeyondEnd, Offset: 500, Size: 490}, m.awaitGap())
		f.awaitOffsets(f.all(10))
		f.requireExactlyOnce(10)
	})
}

func TestRecreatedTopicIsReadFromItsStart(t *testing.T) {
	f := newFixture(t, 1)
	f.fill(10)
	f.join()
	f.awaitOffsets(f.all(10))
	require.NoError(t, f.cluster.DeleteTopic(t.Context(), f.topic))
	f.cluster.TopicWith(t, devcluster.Topic{Name: f.topic, Partitions: 1})
	f.fill(3)
	f.awaitOffsets(f.all(3))
	require.Equal(t, append(span(0, 10), span(0, 3)...), f.handled.of(f.tp(0)))
}

func TestStartAtLatestIsStoredBeforeAnyMessage(t *testing.T) {
	f := newFixture(t, 3)
	f.fill(4)
	m := f.join(zkconsumer.WithInitialOffset(zkconsumer.Latest), zkconsumer.WithCommitInterval(never))
	f.awaitOffsets(f.all(4))
	m.stop()

	f.fill(2)
	f.join(zkconsumer.WithInitialOffset(zkconsumer.Latest))
	f.awaitOffsets(f.all(6))
	require.Equal(t, span(4, 6), f.handled.of(f.tp(2)))
}

func TestDamagedOffsetStallsOnlyItsPartition(t *testing.T) {
	f := newFixture(t, 3)
	f.fill(4)
	f.znodes.Put(f.node("offsets", 0), "twelve")
	f.znodes.Put(f.node("offsets", 1), "")
	f.znodes.Put(f.node("offsets", 2), "3\r\n")
	m := f.join()
	m.awaitStall(f.tp(0), `"twelve" is not an offset`)
	f.awaitHandled(4 + 1)

	f.znodes.Put(f.node("offsets", 0), "2")
	f.awaitHandled(4 + 1 + 2)
	m.stop()
	require.Equal(t, f.all(4), f.offsets())
	require.Equal(t, 4+1+2, f.handled.count())
}

func TestOwnerOverrulesAStaleClientsWrite(t *testing.T) {
	f := newFixture(t, 1)
	f.fill(10)
	f.join()
	f.awaitOffsets(f.all(10))
	f.znodes.Put(f.node("offsets", 0), "2")
	f.fill(1)
	f.awaitOffsets(f.all(11))
	f.requireExactlyOnce(11)
}

func TestStopAtEndWaitsForTheWholeGroup(t *testing.T) {
	f := newFixture(t, 4)
	f.fill(10)
	gate := newGate(t)
	slow := f.prepare(zkconsumer.WithStopAtEnd())
	slow.Pause()
	slow.each(f.handled.unless(gate.at(5)))
	f.awaitShares(slow)
	quick := f.join(zkconsumer.WithStopAtEnd(), zkconsumer.WithCommitInterval(never))
	f.awaitShares(slow, quick)
	slow.Resume()
	testkit.Receive(t, gate.reached)
	f.eventually(func() bool { return f.offsets()[quick.owned()[1].Partition] == 10 }, "the quick member's commit")

	gate.open()
	require.NoError(t, quick.wait())
	require.NoError(t, slow.wait())
	f.requireExactlyOnce(10)
	require.Equal(t, f.all(10), f.offsets())

	missing := f.consumer([]string{"absent"}, zkconsumer.Hooks{}, zkconsumer.WithStopAtEnd()).each(f.handled.add)
	require.ErrorIs(t, missing.wait(), zkconsumer.ErrUnknownTopic)
}

func TestStopAtEndDoesNotWaitForADeletedTopic(t *testing.T) {
	f := newFixture(t, 2)
	f.fill(5)
	f.znodes.Put(f.node("owners", 1), "peer-0")
	m := f.join(zkconsumer.WithStopAtEnd())
	f.awaitOffsets(map[int32]int64{0: 5})
	require.NoError(t, f.cluster.DeleteTopic(t.Context(), f.topic))
	if err := m.wait(); err != nil { // it went before the ends were known
		require.ErrorIs(t, err, zkconsumer.ErrUnknownTopic)
	}
}
