//go:build integration

package group_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"

	"github.com/zkconsumer/kafka/internal/testkit"
	"github.com/zkconsumer/kafka/zkconsumer"
)

// Each way to consume gets failures and rebalances, and must handle everything once.
func TestEveryWayWorksWithRetriesAndRebalances(t *testing.T) {
	t.Parallel()
	flaky := func(_ context.Context, m zkconsumer.Message) error {
		if m.Offset%50 == 7 && m.Attempt == 1 {
			return errFailed
		}
		return nil
	}
	for name, join := range map[string]func(*fixture) *member{
		"batches": func(f *fixture) *member {
			m := f.prepare(attempts(0), zkconsumer.WithBatch(32, time.Millisecond), zkconsumer.WithOrdering(zkconsumer.ByPartition))
			return m.run(func(ctx context.Context) error {
				return m.EachBatch(ctx, func(ctx context.Context, batch []zkconsumer.Message) error {
					for i, message := range batch {
						if err := f.handled.unless(flaky)(ctx, message); err != nil {
							return zkconsumer.FailedAt(i, err)
						}
					}
					return nil
				})
			})
		},
		"manual acknowledgement": func(f *fixture) *member {
			var buffer []zkconsumer.Message // no lock: the hook and the handler never overlap
			flush := func(ctx context.Context, _ []zkconsumer.TopicPartition) error {
				for _, m := range buffer {
					_ = f.handled.add(ctx, m)
					m.Ack()
				}
				buffer = nil
				return nil
			}
			m := f.consumer([]string{f.topic}, zkconsumer.Hooks{Revoked: flush}, attempts(0), zkconsumer.WithManualAck())
			return m.each(func(ctx context.Context, m zkconsumer.Message) error {
				if err := flaky(ctx, m); err != nil {
					return err
				}
				if buffer = append(buffer, m); m.Offset == 599 {
					return flush(ctx, nil)
				}
				return nil
			})
		},
		"router": func(f *fixture) *member {
			router := zkconsumer.NewRouter()
			router.Handle(f.topic, flaky)
			router.Use(f.handled.unless)
			return f.consumer(router.Topics(), zkconsumer.Hooks{}, attempts(0)).each(router.Dispatch)
		},
		"loop": func(f *fixture) *member {
			m := f.prepare()
			return m.run(func(ctx context.Context) error {
				for message, err := range m.Messages(ctx) {
					if err != nil {
						return err
					}
					_ = f.handled.add(ctx, message)
				}
				return nil
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, 6)
			f.fill(200)
			first := join(f)
			f.awaitShares(first)
			f.fill(200)
			second := join(f)
			f.awaitShares(first, second)
			f.fill(200)
			first.stop()
			f.awaitOffsets(f.all(600))
			f.requireExactlyOnce(600)
		})
	}
}

func TestMessageCarriesAllThatWasProduced(t *testing.T) {
	f := newFixture(t, 2)
	at := time.Now().Truncate(time.Millisecond)
	f.cluster.Produce(t, []*sarama.ProducerMessage{{
		Topic: f.topic, Partition: 1, Key: sarama.StringEncoder("k"), Value: sarama.StringEncoder("v"), Timestamp: at,
		Headers: []sarama.RecordHeader{{Key: []byte("h"), Value: []byte("1")}},
	}})
	for m, err := range f.prepare().Messages(t.Context()) {
		require.NoError(t, err)
		require.EqualExportedValues(t, zkconsumer.Message{
			Topic: f.topic, Partition: 1, Key: []byte("k"), Value: []byte("v"), Attempt: 1,
			Headers: []zkconsumer.Header{{Key: "h", Value: []byte("1")}},
		}, m)
		require.True(t, at.Equal(m.Timestamp))
		break
	}
}

func TestLeavingTheLoopStopsCleanly(t *testing.T) {
	f := newFixture(t, 1)
	f.fill(20)
	c := f.prepare()
	until := func(offset int64, leave func(zkconsumer.Message)) {
		for m, err := range c.Messages(t.Context()) {
			require.NoError(t, err)
			if m.Offset == offset {
				leave(m)
				break
			}
		}
	}
	requireLeftAt := func(offset int64) {
		require.Equal(t, f.all(offset), f.offsets())
		require.Empty(t, f.znodes.Members(f.group))
	}
	until(5, func(zkconsumer.Message) {})
	requireLeftAt(5)
	until(9, zkconsumer.Message.Ack)
	requireLeftAt(10)
	require.PanicsWithValue(t, "boom", func() { until(15, func(zkconsumer.Message) { panic("boom") }) })
	requireLeftAt(15)
}

func TestPauseHoldsFromTheNextMessageUntilResume(t *testing.T) {
	eachOrdering(t, 2, func(t *testing.T, f *fixture, ordering zkconsumer.Option) {
		f.fill(10)
		m := f.prepare(ordering)
		m.each(f.handled.unless(func(_ context.Context, message zkconsumer.Message) error {
			if message.Partition == 0 && message.Offset == 3 {
				m.Pause(f.tp(0))
			}
			return nil
		}))
		f.awaitOffsets(map[int32]int64{0: 4, 1: 10})
		f.fill(10)
		f.awaitOffsets(map[int32]int64{0: 4, 1: 20})
		stats := m.awaitPartition(f.tp(0), func(p zkconsumer.PartitionStats) bool { return p.Lag == 16 })
		require.True(t, stats.Paused)
		require.Empty(t, stats.Stalled)

		m.Pause()
		m.Resume(f.tp(0))
		f.fill(10)
		f.awaitOffsets(map[int32]int64{0: 30, 1: 20})
		m.Resume()
		f.requireExactlyOnce(30)
	})
}

func TestSeekMovesThePartitionFromTheNextMessage(t *testing.T) {
	eachOrdering(t, 1, func(t *testing.T, f *fixture, ordering zkconsumer.Option) {
		f.fill(20)
		var m *member
		m = f.consumer([]string{f.topic}, zkconsumer.Hooks{Assigned: func(ctx context.Context, _ map[zkconsumer.TopicPartition]int64) {
			if err := m.Seek(ctx, f.tp(0), 2); err != nil {
				panic(err)
			}
		}}, ordering)
		m.each(f.handled.unless(func(ctx context.Context, message zkconsumer.Message) error {
			if message.Offset == 4 {
				return m.Seek(ctx, f.tp(0), 15)
			}
			return nil
		}))
		f.awaitOffsets(f.all(20))
		require.ErrorIs(t, m.Seek(t.Context(), f.tp(1), 0), zkconsumer.ErrNotOwned)

		m.Pause()
		require.NoError(t, m.Seek(t.Context(), f.tp(0), 18))
		f.awaitOffsets(f.all(18))
		m.Resume()
		f.awaitOffsets(f.all(20))
		require.Equal(t, slices.Concat(span(2, 5), span(15, 20), span(18, 20)), f.handled.of(f.tp(0)))
	})
}

func TestSeekTimeFindsTheFirstMessageNotBefore(t *testing.T) {
	f := newFixture(t, 1)
	start := time.Now().Add(-time.Hour)
	var messages []*sarama.ProducerMessage
	for i := range 10 {
		messages = append(messages, &sarama.ProducerMessage{Topic: f.topic, Value: sarama.StringEncoder("v"), Timestamp: start.Add(time.Duration(i) * time.Minute)})
	}
	f.cluster.Produce(t, messages)
	m := f.join()
	f.awaitOffsets(f.all(10))
	m.Pause()
	require.NoError(t, m.SeekTime(t.Context(), f.tp(0), start.Add(390*time.Second)))
	f.awaitOffsets(f.all(7))
	require.NoError(t, m.SeekTime(t.Context(), f.tp(0), time.Now()))
	f.awaitOffsets(f.all(10))
}

func TestFailingRevokedHookEndsTheConsumer(t *testing.T) {
	f := newFixture(t, 2)
	full := errors.New("the disk is full")
	m := f.consumer([]string{f.topic}, zkconsumer.Hooks{Revoked: func(context.Context, []zkconsumer.TopicPartition) error { return full }},
		zkconsumer.WithManualAck()).each(func(context.Context, zkconsumer.Message) error { return nil })
	f.fill(3)
	f.eventually(func() bool { return m.Stats().Handled == 6 }, "the messages")
	f.join()
	require.ErrorIs(t, m.wait(), full)
	f.requireExactlyOnce(3)
}

func TestStatsFollowAPartition(t *testing.T) {
	f := newFixture(t, 1)
	gate := newGate(t)
	f.fill(10)
	m := f.prepare(zkconsumer.WithGracePeriod(time.Millisecond)).each(gate.at(4))
	testkit.Receive(t, gate.reached)
	f.awaitOffsets(f.all(4))
	f.fill(10)
	m.awaitStall(f.tp(0), "on offset 4")
	stats := m.awaitPartition(f.tp(0), func(p zkconsumer.PartitionStats) bool { return p.LogEnd == 20 && p.Committed == 4 })
	stats.Stalled, stats.Handled = "", 0
	require.Equal(t, zkconsumer.PartitionStats{TopicPartition: f.tp(0), Owned: true, Position: 4, Committed: 4, LogEnd: 20, Lag: 16, Unfinished: 1}, stats)

	gate.open()
	idle := zkconsumer.PartitionStats{TopicPartition: f.tp(0), Owned: true, Position: 20, Committed: 20, LogEnd: 20, Handled: 20}
	m.awaitPartition(f.tp(0), func(p zkconsumer.PartitionStats) bool { return p == idle })
}
