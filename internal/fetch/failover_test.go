//go:build integration

package fetch

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkconsumer/kafka/internal/cluster"
	"github.com/zkconsumer/kafka/internal/devcluster"
	"github.com/zkconsumer/kafka/internal/faultproxy"
	"github.com/zkconsumer/kafka/internal/fetch/record"
	"github.com/zkconsumer/kafka/internal/testkit"
)

// awaitPartition waits until a running broker sees partition 0 with this leader and this many replicas in sync.
func awaitPartition(t *testing.T, servers *testkit.Cluster, topic string, leader int32, inSync int) {
	t.Helper()
	testkit.Await(t, func() error {
		partitions, err := servers.Partitions(topic)
		if err == nil && (partitions[0].Leader != leader || len(partitions[0].Isr) != inSync) {
			err = fmt.Errorf("%s/0 is %+v", topic, partitions[0])
		}
		return err
	})
}

// The steps share two restarts, which are what takes the time.
func TestBrokersStoppingInTurn(t *testing.T) {
	t.Parallel()
	servers := testkit.Start(t, devcluster.Config{Brokers: 2, BrokerProperties: map[string]string{"log.cleaner.enable": "true", "log.cleaner.backoff.ms": "100"}})
	ctx, first, second := t.Context(), servers.Broker(0), servers.Broker(1)
	replicated := servers.TopicWith(t, devcluster.Topic{Partitions: 2, Replicas: 2})
	single := servers.Topic(t, 2)
	unclean := servers.TopicWith(t, devcluster.Topic{Partitions: 1, Replicas: 2, Config: map[string]string{"unclean.leader.election.enable": "true"}})
	for _, topic := range []string{replicated, single, unclean} {
		servers.Fill(t, topic, 10)
	}
	r := newRig(t, servers, Config{})
	moving := r.openAll(replicated, 2)
	drainAll(t, moving, 10)

	t.Run("compaction gaps are passed", func(t *testing.T) { passesCompactionGaps(t, servers) })

	require.NoError(t, second.Stop(ctx))
	leaderless := r.open(single, 1, 4)
	t.Run("streams follow their leaders, and one without a leader waits alone", func(t *testing.T) {
		require.Error(t, awaitFault(t, leaderless))
		servers.Fill(t, replicated, 10)
		drainAll(t, moving, 20)
		requireFilled(t, r.open(single, 0, 0), 10)
	})

	// These reach the first broker alone. The late reader is held back until the
	// new log has grown past its offset, so that only the epochs can tell.
	awaitPartition(t, servers, unclean, 0, 1)
	servers.Fill(t, unclean, 5)
	proxy, config := testkit.ProxyKafka(t)
	var registered atomic.Pointer[string]
	registered.Store(new(first.Addr()))
	lonely := newRig(t, servers, Config{}, through(config), func(how *cluster.Config) {
		how.Seeds = func(ctx context.Context) (cluster.Seeds, error) { return seeds(*registered.Load())(ctx) }
	})
	prompt, late := r.open(unclean, 0, 0), lonely.open(unclean, 0, 0)
	drainAll(t, []*Stream{prompt, late}, 15)
	proxy.Set(faultproxy.Refuse)
	require.NoError(t, first.Stop(ctx))
	require.NoError(t, second.Start(ctx))
	awaitPartition(t, servers, unclean, 1, 1)

	t.Run("a partition resumes where it was once it has a leader", func(t *testing.T) {
		requireFilled(t, leaderless, 10)
		assert.NoError(t, leaderless.Status().Err)
	})
	t.Run("an unclean election is reported as truncation", func(t *testing.T) {
		_, err := readToError(prompt)
		assert.Equal(t, &TruncatedError{Offset: 15, DivergedAt: 10}, err)
	})
	t.Run("brokers are looked up afresh when all known ones are gone, and a regrown log is seen to differ", func(t *testing.T) {
		servers.Fill(t, unclean, 20)
		registered.Store(new(second.Addr()))
		proxy.Set(faultproxy.Pass)
		records, err := readToError(late)
		assert.Empty(t, records)
		assert.Equal(t, &TruncatedError{Offset: 15, DivergedAt: 10}, err)
	})

	require.NoError(t, first.Start(ctx))
	t.Run("clean elections lose and repeat nothing", func(t *testing.T) {
		require.NoError(t, servers.AwaitLeaders(ctx, replicated, 2))
		servers.Fill(t, replicated, 10)
		drainAll(t, moving, 30)
	})
}

func passesCompactionGaps(t *testing.T, servers *testkit.Cluster) {
	topic := servers.TopicWith(t, devcluster.Topic{Partitions: 1, Config: map[string]string{
		"cleanup.policy": "compact", "segment.ms": "1", "min.cleanable.dirty.ratio": "0",
	}})
	var end int64
	produce := func(keys ...string) {
		messages := make([]*sarama.ProducerMessage, len(keys))
		for i, key := range keys {
			messages[i] = &sarama.ProducerMessage{Topic: topic, Key: sarama.StringEncoder(key), Value: sarama.StringEncoder(key)}
		}
		servers.Produce(t, messages)
		end += int64(len(keys))
	}
	produce("x", "first", "x", "x", "second", "x")
	r := newRig(t, servers, Config{})
	var got []record.Record
	testkit.Eventually(t, func() bool {
		produce("x") // rolls the segment
		s := r.open(topic, 0, 2)
		defer s.Close()
		got = readTo(t, s, end)
		return got[0].Offset == 4 && got[1].Offset > 5
	}, "the log is not compacted")
	assert.Equal(t, "second", string(got[0].Value))
}
