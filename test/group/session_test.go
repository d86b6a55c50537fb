//go:build integration

package group_test

import (
	"bytes"
	"context"
	"fmt"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/zkconsumer/kafka/internal/devcluster"
	"github.com/zkconsumer/kafka/internal/faultproxy"
	"github.com/zkconsumer/kafka/internal/testkit"
	"github.com/zkconsumer/kafka/zkconsumer"
)

// shortSession is for tests that wait for an expiry, and tolerate one more.
var shortSession = zkconsumer.WithSessionTimeout(3 * time.Second)

func (f *fixture) proxied() (*faultproxy.Proxy, zkconsumer.Option) {
	proxy, connect := f.cluster.ProxyZookeeper(f.t)
	return proxy, zkconsumer.WithZookeeper(connect)
}

func TestMemberJoinsAgainAfterItsSessionExpired(t *testing.T) {
	f := newFixture(t, 3)
	proxy, viaProxy := f.proxied()
	var lost, connected, disconnected atomic.Int64
	m := f.consumer([]string{f.topic}, zkconsumer.Hooks{
		Lost:         func(partitions []zkconsumer.TopicPartition) { lost.Add(int64(len(partitions))) },
		Connected:    func() { connected.Add(1) },
		Disconnected: func() { disconnected.Add(1) },
	}, viaProxy, shortSession).each(f.handled.add)
	f.fill(10)
	f.awaitOffsets(f.all(10))
	first := m.Stats().MemberID

	proxy.Set(faultproxy.Blackhole)
	f.eventually(func() bool { return len(f.znodes.Members(f.group)) == 0 && lost.Load() >= 3 }, "the session to expire")
	require.NotEmpty(t, m.Stats().Stalled)
	f.fill(10)
	proxy.Set(faultproxy.Pass)
	f.requireExactlyOnce(20)
	require.NotEqual(t, first, m.Stats().MemberID)
	f.eventually(func() bool { return connected.Load() >= 2 && disconnected.Load() >= 1 }, "the hooks")

	f.awaitShares(m, f.join()) // the new session watches the members
}

func TestMemberCutOffFromZookeeperStopsAndCannotOverwrite(t *testing.T) {
	f := newFixture(t, 1)
	proxy, viaProxy := f.proxied()
	f.fill(5)
	var stale journal
	gate := newGate(t)
	cut := f.prepare(viaProxy, shortSession).each(stale.unless(gate.at(2)))
	handlerCtx := testkit.Receive(t, gate.reached)
	f.awaitOffsets(f.all(2))
	proxy.Set(faultproxy.Blackhole)

	f.join()
	f.fill(95)
	f.awaitOffsets(f.all(100))
	testkit.Receive(t, handlerCtx.Done())
	require.ErrorIs(t, context.Cause(handlerCtx), zkconsumer.ErrPartitionLost)

	gate.open()
	proxy.Set(faultproxy.Pass)
	f.eventually(func() bool { return cut.Stats().Sessions >= 2 }, "the member to join again")
	cut.stop()
	require.Equal(t, span(0, 3), stale.of(f.tp(0)), "only the running handler finished")
	require.Equal(t, f.all(100), f.offsets())
}

func TestShortOutageKeepsSessionAndClaims(t *testing.T) {
	t.Parallel()
	f := fixtureOn(t, testkit.Start(t, devcluster.Config{Chroot: "/kafka/prod"}), 4)
	proxy, viaProxy := f.proxied()
	m := f.join(viaProxy, zkconsumer.WithCommitInterval(never))
	f.fill(10)
	f.requireExactlyOnce(10)
	owners := f.owners()

	proxy.Set(faultproxy.Refuse)
	f.eventually(func() bool { return !m.Stats().Connected }, "the member to notice")
	f.fill(10)
	require.Equal(t, 40, f.handled.count(), "nothing starts while the session is in doubt")
	proxy.Set(faultproxy.Pass)
	f.requireExactlyOnce(20)

	require.NoError(t, f.cluster.ZookeeperNode(0).Restart(t.Context()))
	f.fill(10)
	f.requireExactlyOnce(30)
	require.NoError(t, m.Commit(t.Context()))
	f.znodes = f.cluster.Znodes(t)
	require.Equal(t, f.all(30), f.offsets())
	require.Equal(t, owners, f.owners())
	require.EqualValues(t, 1, m.Stats().Sessions)
	require.EqualValues(t, 1, m.Stats().Rebalances)
}

// The codes of ZooKeeper's requests, which follow the length and the request's number.
const opMulti = 14

func isMultiOn(text string) func([]byte) bool {
	return func(request []byte) bool {
		return len(request) > 12 && request[11] == opMulti && bytes.Contains(request, []byte(text))
	}
}

func TestWriteWhoseReplyIsLostIsRecognised(t *testing.T) {
	t.Parallel()
	for name, text := range map[string]string{"registration": `"subscription"`, "plan": "/zkconsumer/plan", "claim": "/owners/", "commit": "/offsets/"} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, 3)
			for _, parent := range []string{"owners/" + f.topic, "offsets/" + f.topic, "zkconsumer"} {
				f.znodes.Put("/consumers/"+f.group+"/"+parent, "") // so that the first try succeeds
			}
			proxy, viaProxy := f.proxied()
			lost := proxy.LoseReply(isMultiOn(text))
			f.fill(10)
			m := f.join(viaProxy)
			testkit.Receive(t, lost)
			f.awaitOffsets(f.all(10))
			f.fill(10)
			f.awaitOffsets(f.all(20))
			f.requireExactlyOnce(20)
			require.Equal(t, []string{m.Stats().MemberID}, f.znodes.Members(f.group))
			require.EqualValues(t, 1, m.Stats().Sessions)
			require.Zero(t, m.Stats().CommitErrors)
		})
	}
}

func TestOneGoodZookeeperHostIsEnough(t *testing.T) {
	f := newFixture(t, 1)
	gone, viaGone := f.cluster.ProxyZookeeper(t)
	other, viaOther := f.cluster.ProxyZookeeper(t)
	other.Set(faultproxy.Refuse)
	// The first name is malformed, so it fails to resolve without a look-up.
	hosts := "no..such..host:2181," + strings.Replace(viaOther, "127.0.0.1", "localhost", 1) + "," + viaGone
	m := f.join(zkconsumer.WithZookeeper(hosts))
	f.fill(5)
	f.awaitOffsets(f.all(5))

	gone.Set(faultproxy.Refuse)
	other.Set(faultproxy.Pass)
	f.fill(5)
	f.awaitOffsets(f.all(10))
	require.EqualValues(t, 1, m.Stats().Sessions)
}

func TestMemberWhoseRegistrationIsDeletedJoinsAgain(t *testing.T) {
	f := newFixture(t, 2)
	m := f.join()
	f.awaitShares(m)
	f.znodes.Delete("/consumers/" + f.group + "/ids/" + m.Stats().MemberID)
	f.eventually(func() bool { return m.Stats().Sessions == 2 }, "a new session")
	f.fill(5)
	f.requireExactlyOnce(5)
}

// It counts goroutines, so it does not run beside other tests.
func TestGoroutinesStayFlatThroughRebalances(t *testing.T) {
	f := fixtureOn(t, testkit.Shared(t), 8)
	m := f.join()
	cycle := func(times int) {
		for range times {
			peer := f.join()
			f.awaitShares(m, peer)
			peer.stop()
			f.awaitShares(m)
		}
	}
	cycle(3)
	before := runtime.NumGoroutine()
	cycle(30)
	testkit.Await(t, func() error {
		if now := runtime.NumGoroutine(); now > before+3 {
			return fmt.Errorf("%d goroutines have become %d", before, now)
		}
		return nil
	})
}

func TestStartFailsNamingWhatWasTried(t *testing.T) {
	t.Parallel()
	t.Run("unreachable", func(t *testing.T) {
		f := newFixture(t, 1)
		proxy, connect := f.cluster.ProxyZookeeper(t)
		proxy.Set(faultproxy.Blackhole)
		require.ErrorContains(t, f.join(zkconsumer.WithZookeeper(connect)).wait(), "cannot reach ZooKeeper at "+connect)
	})
	t.Run("no Kafka", func(t *testing.T) {
		f := newFixture(t, 1)
		err := f.join(zkconsumer.WithZookeeper(f.cluster.Zookeeper + "/elsewhere")).wait()
		require.ErrorContains(t, err, "no Kafka broker is registered under /elsewhere/brokers/ids")
		require.NotContains(t, f.znodes.Children("/"), "elsewhere")
	})
}
