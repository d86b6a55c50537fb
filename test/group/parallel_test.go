//go:build integration

package group_test

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"

	"github.com/zkconsumer/kafka/deadletter"
	"github.com/zkconsumer/kafka/internal/devcluster"
	"github.com/zkconsumer/kafka/internal/testkit"
	"github.com/zkconsumer/kafka/zkconsumer"
)

var byKey = zkconsumer.WithOrdering(zkconsumer.ByKey)

func twoKeys(i int) string { return strconv.Itoa(i % 2) }

func TestCommitNeverPassesARunningMessage(t *testing.T) {
	f := newFixture(t, 1)
	gate := newGate(t)
	f.produceKeyed(0, 30, 10, strconv.Itoa)
	m := f.prepare(byKey).each(f.handled.unless(gate.at(10)))
	stats := m.awaitPartition(f.tp(0), func(p zkconsumer.PartitionStats) bool { return p.Handled == 29 && p.Unfinished == 1 })
	require.EqualValues(t, 20, stats.Lag)
	require.NoError(t, m.Commit(t.Context()))
	require.Equal(t, f.all(10), f.offsets())

	// The member is thrown out, as in a crash. Its successor runs that one message only.
	var successor journal
	m.Pause()
	m.cancel()
	f.znodes.Delete("/consumers/" + f.group + "/ids/" + m.Stats().MemberID)
	f.znodes.Delete(f.node("owners", 0))
	f.prepare(byKey).each(successor.add)
	f.awaitOffsets(f.all(30))
	require.Equal(t, []int64{10}, successor.of(f.tp(0)))
}

func TestRegainedPartitionWaitsForItsOldWork(t *testing.T) {
	f := newFixture(t, 1)
	gate := newGate(t)
	f.produceKeyed(0, 20, 10, func(int) string { return "k" })
	m := f.prepare(byKey).each(f.handled.unless(gate.at(5)))
	handlerCtx := testkit.Receive(t, gate.reached)
	f.awaitOffsets(f.all(5))

	f.znodes.Delete("/consumers/" + f.group + "/ids/" + m.Stats().MemberID)
	testkit.Receive(t, handlerCtx.Done())
	f.eventually(func() bool { return m.Stats().Rebalances == 2 }, "the partition to be assigned again")
	m.awaitStall(f.tp(0), "waiting for the handler")
	require.Empty(t, gate.reached, "new work must not overlap the old on its key")

	gate.open()
	f.awaitOffsets(f.all(20))
	require.Equal(t, append(span(0, 6), span(5, 20)...), f.handled.of(f.tp(0)))
}

func TestFailingKeyHoldsBackOnlyItselfAcrossARestart(t *testing.T) {
	f := newFixture(t, 2)
	const count = 6000 // twelve times the budget
	f.produceKeyed(0, count, 1000, twoKeys)
	f.produceKeyed(1, 100, 1000, twoKeys)
	var mended atomic.Bool
	handler := f.handled.unless(func(_ context.Context, m zkconsumer.Message) error {
		if m.Partition == 0 && m.Offset == 4 && !mended.Load() {
			return errFailed
		}
		return nil
	})
	opts := []zkconsumer.Option{byKey, attempts(0), zkconsumer.WithMemoryBudget(512 << 10)}
	firstKey := func() []int64 {
		return slices.DeleteFunc(f.handled.of(f.tp(0)), func(offset int64) bool { return offset%2 == 1 })
	}

	for range 2 {
		m := f.prepare(opts...).each(handler)
		m.awaitPartition(f.tp(0), func(p zkconsumer.PartitionStats) bool { return p.Position == count && p.Unfinished == count/2-2 })
		require.Equal(t, 1, m.awaitStall(f.tp(0), errFailed.Error()).Retrying)
		f.awaitOffsets(map[int32]int64{0: 4, 1: 100})
		m.stop()
		require.Equal(t, []int64{0, 2}, firstKey())
		require.Equal(t, count/2+2+100, f.handled.count())
	}

	m := f.prepare(opts...).each(handler)
	m.awaitPartition(f.tp(0), func(p zkconsumer.PartitionStats) bool { return p.Position == count })
	mended.Store(true)
	f.awaitOffsets(map[int32]int64{0: count, 1: 100})
	require.Equal(t, count+100, f.handled.count())
	require.True(t, slices.IsSorted(firstKey()))
}

func TestFinishedRecordIsIgnoredInDoubt(t *testing.T) {
	t.Parallel()
	for name, node := range map[string][2]string{"offset written by someone else": {"offsets", "4"}, "record damaged": {"zkconsumer/finished", "damaged"}} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, 1)
			f.produceKeyed(0, 10, 10, strconv.Itoa)
			m := f.prepare(byKey, attempts(0)).each(failAt(4))
			m.awaitPartition(f.tp(0), func(p zkconsumer.PartitionStats) bool { return p.Handled == 9 })
			m.stop()

			f.znodes.Put(f.node(node[0], 0), node[1])
			f.join(byKey)
			f.awaitOffsets(f.all(10))
			require.ElementsMatch(t, span(4, 10), f.handled.of(f.tp(0)))
		})
	}
}

func TestNilKeysKeepTheirOrderUnlessUnordered(t *testing.T) {
	f := newFixture(t, 1)
	f.fill(1000)
	m := f.join(byKey)
	f.requireExactlyOnce(1000)
	m.stop()

	f.fill(2000)
	var together sync.WaitGroup // opens only when all run at once
	together.Add(2000)
	f.prepare(byKey, zkconsumer.WithUnorderedNilKeys(), zkconsumer.WithConcurrency(2000)).each(func(context.Context, zkconsumer.Message) error {
		together.Done()
		together.Wait()
		return nil
	})
	f.awaitOffsets(f.all(3000))
}

func (f *fixture) readLetter(topic string) deadletter.Letter {
	f.t.Helper()
	written := f.cluster.Read(f.t, topic, 0, 1)[0]
	var headers []zkconsumer.Header
	for _, h := range written.Headers {
		headers = append(headers, zkconsumer.Header{Key: string(h.Key), Value: h.Value})
	}
	letter, err := deadletter.Decode(written.Key, written.Value, headers)
	require.NoError(f.t, err)
	return letter
}

func TestPanickingMessageIsRetriedThenDeadLettered(t *testing.T) {
	eachOrdering(t, 1, func(t *testing.T, f *fixture, ordering zkconsumer.Option) {
		dead := f.cluster.Topic(t, 1)
		var messages []*sarama.ProducerMessage
		for _, value := range []string{"good", "poison", "good"} {
			messages = append(messages, &sarama.ProducerMessage{
				Topic: f.topic, Key: sarama.StringEncoder("k"), Value: sarama.StringEncoder(value),
				Headers: []sarama.RecordHeader{{Key: []byte("trace"), Value: []byte("1")}},
			})
		}
		f.cluster.Produce(t, messages)
		m := f.prepare(ordering, attempts(3), zkconsumer.WithDeadLetter(dead)).each(f.handled.unless(func(_ context.Context, m zkconsumer.Message) error {
			if string(m.Value) == "poison" {
				panic("attempt " + strconv.Itoa(m.Attempt))
			}
			return nil
		}))
		f.awaitOffsets(f.all(3))
		require.Equal(t, []int64{0, 2}, f.handled.of(f.tp(0)))

		letter := f.readLetter(dead)
		require.Contains(t, letter.Error, "panic: attempt 3")
		require.Contains(t, letter.Error, "parallel_test.go")
		require.Equal(t, deadletter.Letter{
			Key: []byte("k"), Value: []byte("poison"), Headers: []zkconsumer.Header{{Key: "trace", Value: []byte("1")}},
			Group: f.group, Origin: f.tp(0), Offset: 1, Attempts: 3, Error: letter.Error, Timestamp: letter.Timestamp,
		}, letter)
		require.EqualValues(t, 2, m.Stats().Retries)
		require.EqualValues(t, 1, m.Stats().DeadLettered)
	})
}

func TestFailingMessageIsSkippedOnlyIfAsked(t *testing.T) {
	f := newFixture(t, 1)
	f.fill(3)
	require.ErrorContains(t, f.prepare(attempts(2)).each(failAt(1)).wait(), "offset 1, attempt 2")
	m := f.prepare(attempts(2), zkconsumer.WithSkipFailed()).each(f.handled.unless(failAt(1)))
	f.awaitOffsets(f.all(3))
	require.Equal(t, []int64{2}, f.handled.of(f.tp(0)))
	require.EqualValues(t, 1, m.Stats().Skipped)
}

func TestOffsetWaitsUntilTheDeadLetterIsConfirmed(t *testing.T) {
	f := newFixture(t, 1)
	dead := f.cluster.TopicWith(t, devcluster.Topic{Partitions: 1, Config: map[string]string{"max.message.bytes": "100"}})
	f.fill(3)
	m := f.prepare(attempts(1), zkconsumer.WithDeadLetter(dead)).each(func(_ context.Context, m zkconsumer.Message) error {
		if m.Offset == 1 {
			return errors.New(strings.Repeat("a long story ", 1<<17))
		}
		return nil
	})
	m.awaitStall(f.tp(0), "cannot write a dead letter")
	require.NoError(t, m.Commit(t.Context()))
	require.Equal(t, f.all(1), f.offsets())

	admin, err := sarama.NewClusterAdminFromClient(f.cluster.Client(t))
	require.NoError(t, err)
	require.NoError(t, admin.IncrementalAlterConfig(sarama.TopicResource, dead, map[string]sarama.IncrementalAlterConfigsEntry{
		"max.message.bytes": {Operation: sarama.IncrementalAlterConfigsOperationDelete},
	}, false))
	f.awaitOffsets(f.all(3))
	letter := f.readLetter(dead)
	require.Equal(t, testkit.Value(0, 1), string(letter.Value))
	require.Less(t, len(letter.Error), 64<<10)
}
