//go:build integration

package group_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/zkconsumer/kafka/internal/faultproxy"
	"github.com/zkconsumer/kafka/internal/testkit"
	"github.com/zkconsumer/kafka/zkconsumer"
)

func TestStoppingAtAnyMomentLeavesNothingBehind(t *testing.T) {
	f := newFixture(t, 8)
	f.fill(50)
	var members []*member
	var stoppers sync.WaitGroup
	for i := range 12 {
		m := f.join()
		members = append(members, m)
		for range 2 { // twice, at once, somewhere between connecting and consuming
			stoppers.Go(func() {
				<-time.After(time.Duration(i*i) * time.Millisecond)
				m.cancel()
			})
		}
	}
	stoppers.Wait()
	for _, m := range members {
		require.NoError(t, m.wait())
	}
	require.Empty(t, f.owners())
	require.Empty(t, f.znodes.Members(f.group))
	f.join()
	f.requireExactlyOnce(50)
}

func TestConsumerRunsOnceAtATimeAndAgainAfterwards(t *testing.T) {
	f := newFixture(t, 1)
	f.fill(3)
	m := f.join()
	f.awaitHandled(3)
	require.ErrorIs(t, m.Each(t.Context(), f.handled.add), zkconsumer.ErrAlreadyRunning)
	m.stop()
	require.False(t, m.Stats().Running)

	f.fill(3)
	m.done = make(chan struct{})
	m.each(f.handled.add)
	f.requireExactlyOnce(6)
}

func TestShutdownWithZookeeperDownReportsTheLastCommit(t *testing.T) {
	f := newFixture(t, 1)
	proxy, viaProxy := f.proxied()
	f.fill(5)
	m := f.join(viaProxy, zkconsumer.WithCommitInterval(never), zkconsumer.WithShutdownTimeout(time.Second))
	f.awaitHandled(5)
	proxy.Set(faultproxy.Blackhole)
	m.cancel()
	require.ErrorIs(t, m.wait(), zkconsumer.ErrCommitFailed)
	require.NotEmpty(t, f.znodes.Members(f.group), "it did not wait for the session to end")
}

func TestShutdownWithKafkaDownIsClean(t *testing.T) {
	f := newFixture(t, 2)
	proxy, viaProxy := testkit.ProxyKafka(t)
	f.fill(5)
	m := f.join(zkconsumer.WithSaramaConfig(viaProxy), zkconsumer.WithCommitInterval(never), zkconsumer.WithShutdownTimeout(never))
	f.awaitHandled(10)
	proxy.Set(faultproxy.Blackhole)
	m.stop()
	require.Equal(t, f.all(5), f.offsets())
}

func TestShutdownReturnsDespiteAStuckHandlerAndAStuckHook(t *testing.T) {
	f := newFixture(t, 1)
	gate := newGate(t)
	f.fill(10)
	m := f.consumer([]string{f.topic}, zkconsumer.Hooks{Connected: func() { <-gate.opened }},
		zkconsumer.WithCommitInterval(never), zkconsumer.WithGracePeriod(0), zkconsumer.WithShutdownTimeout(8*time.Second)).each(gate.at(4))
	handlerCtx := testkit.Receive(t, gate.reached)
	m.cancel()
	require.ErrorIs(t, m.wait(), zkconsumer.ErrShutdownTimeout)
	require.ErrorIs(t, context.Cause(handlerCtx), zkconsumer.ErrGracePeriodOver)
	require.Equal(t, f.all(4), f.offsets())
	require.Empty(t, f.znodes.Members(f.group))
}

func TestShutdownLetsRunningHandlersFinish(t *testing.T) {
	eachOrdering(t, 1, func(t *testing.T, f *fixture, ordering zkconsumer.Option) {
		gate := newGate(t)
		f.fill(10)
		m := f.prepare(ordering, zkconsumer.WithGracePeriod(never)).each(f.handled.unless(gate.at(4)))
		handlerCtx := testkit.Receive(t, gate.reached)
		m.cancel()
		m.awaitStall(f.tp(0), "stopping")
		require.NoError(t, handlerCtx.Err())
		require.Len(t, f.owners(), 1)
		gate.open()
		require.NoError(t, m.wait())
		require.Equal(t, f.all(5), f.offsets())
		f.requireExactlyOnce(5)
	})
}

func TestNoMessageStartsOnceTheContextHasEnded(t *testing.T) {
	eachOrdering(t, 1, func(t *testing.T, f *fixture, ordering zkconsumer.Option) {
		f.fill(5000)
		m := f.prepare(ordering)
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		require.NoError(t, m.Each(ctx, f.handled.unless(func(_ context.Context, m zkconsumer.Message) error {
			if m.Offset == 1000 {
				cancel()
			}
			return nil
		})))
		require.Equal(t, f.all(1001), f.offsets())
		f.requireExactlyOnce(1001)
	})
}

func TestCancelledWorkIsRedeliveredNotDeadLettered(t *testing.T) {
	f := newFixture(t, 1)
	dead := f.cluster.Topic(t, 1)
	f.fill(3)
	started := make(chan struct{})
	m := f.prepare(zkconsumer.WithDeadLetter(dead), zkconsumer.WithGracePeriod(10*time.Millisecond)).each(func(ctx context.Context, _ zkconsumer.Message) error {
		close(started)
		<-ctx.Done()
		return errFailed
	})
	testkit.Receive(t, started)
	m.stop()
	require.Equal(t, f.all(0), f.cluster.LogEnds(t, dead))
	f.join()
	f.requireExactlyOnce(3)
}

func TestHandlerErrorEndsTheConsumerAndLeavesItsMessage(t *testing.T) {
	eachOrdering(t, 1, func(t *testing.T, f *fixture, ordering zkconsumer.Option) {
		f.fill(10)
		err := f.prepare(ordering).each(f.handled.unless(failAt(6))).wait()
		require.Equal(t, &zkconsumer.HandlerError{TopicPartition: f.tp(0), Offset: 6, Attempts: 1, Err: errFailed}, err)
		require.Equal(t, f.all(6), f.offsets())
		require.Empty(t, f.znodes.Members(f.group))
		f.join(ordering)
		f.requireExactlyOnce(10)
	})
}

func TestAssignedHookThatHoldsUpTheShutdownIsCancelled(t *testing.T) {
	f := newFixture(t, 1)
	called, cause := make(chan struct{}), make(chan error, 1)
	m := f.consumer([]string{f.topic}, zkconsumer.Hooks{Assigned: func(ctx context.Context, _ map[zkconsumer.TopicPartition]int64) {
		close(called)
		<-ctx.Done()
		cause <- context.Cause(ctx)
	}}, zkconsumer.WithGracePeriod(time.Millisecond), zkconsumer.WithShutdownTimeout(never)).each(f.handled.add)
	testkit.Receive(t, called)
	m.stop()
	require.ErrorIs(t, <-cause, zkconsumer.ErrGracePeriodOver)
}
