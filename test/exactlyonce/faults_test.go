//go:build integration

package exactlyonce_test

import (
	"context"
	"errors"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zkconsumer/kafka/internal/devcluster"
	"github.com/zkconsumer/kafka/internal/faultproxy"
	"github.com/zkconsumer/kafka/internal/testkit"
	"github.com/zkconsumer/kafka/internal/txn"
	"github.com/zkconsumer/kafka/zkconsumer"
)

func TestLostReplyAtEachStepRepeatsNothing(t *testing.T) {
	t.Parallel()
	for _, key := range []kmsg.Key{kmsg.InitProducerID, kmsg.AddPartitionsToTxn, kmsg.Produce, kmsg.AddOffsetsToTxn, kmsg.TxnOffsetCommit, kmsg.EndTxn} {
		t.Run(key.Name(), func(t *testing.T) {
			t.Parallel()
			p := newPipeline(t, 1, 20)
			proxy, settings := testkit.ProxyKafka(t)
			lost, dead := proxy.LoseReply(request(key)), p.Topic(t, 1)
			m := p.drain(p.failing(func(m zkconsumer.Message) bool { return m.Offset == 3 }),
				zkconsumer.WithSaramaConfig(settings), zkconsumer.WithBatch(8, time.Millisecond), zkconsumer.WithDeadLetter(dead))
			testkit.Receive(t, lost)
			assert.Contains(t, m.log.String(), key.Name())
			p.requireOutput(span(0, 3, 4, 20)...)
			assert.Len(t, p.deadLetters(dead), 1)
		})
	}
}

func TestOwnerFencedByALateZombieStartsAgain(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, 1, 5)
	assigned := 0
	m := p.prepare(zkconsumer.WithHooks(zkconsumer.Hooks{
		Assigned: func(context.Context, map[zkconsumer.TopicPartition]int64) { assigned++ },
	})).start(p.copy)
	p.awaitOffsets(5)

	// The zombie even handles two messages before the owner notices.
	m.Pause()
	p.Fill(t, p.in, 5)
	zombie := p.producer(nil)
	require.EqualValues(t, 5, zombie.Offset())
	for _, offset := range span(5, 7) {
		require.NoError(t, zombie.Add(t.Context(), offset, txn.Record{Topic: p.out, Value: []byte(testkit.Value(0, offset))}))
	}
	require.NoError(t, zombie.Commit(t.Context(), 7))
	m.Resume()
	p.awaitOffsets(10)
	assert.Contains(t, m.log.String(), "fenced by another member's producer")
	assert.Positive(t, m.Stats().CommitErrors)

	require.NoError(t, zombie.Add(t.Context(), 7, txn.Record{Topic: p.out, Value: []byte("late")}))
	require.ErrorIs(t, zombie.Commit(t.Context(), 8), sarama.ErrProducerFenced)
	require.NoError(t, m.stop())
	p.requireOutput(span(0, 10)...)
	assert.Equal(t, 1, assigned)
}

// Two members that ZooKeeper has told different things both believe that they own the partition.
func TestTwoOwnersAtOnceRepeatNothing(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, 1, 0)
	var members []*member
	for range 2 {
		chroot := "/" + testkit.Name(t)
		p.Znodes(t).Put(chroot, "")
		members = append(members, p.prepare(zkconsumer.WithZookeeper(p.Zookeeper+chroot), zkconsumer.WithBrokers(p.Brokers...),
			zkconsumer.WithBatch(10, 0)).start(p.copy))
	}
	testkit.Eventually(t, func() bool {
		p.Fill(t, p.in, 20)
		return members[0].Stats().CommitErrors > 0 && members[1].Stats().CommitErrors > 0
	}, "they have not fenced each other")
	for _, m := range members {
		if err := m.stop(); err != nil {
			require.ErrorIs(t, err, zkconsumer.ErrCommitFailed)
		}
	}
	p.drain(p.copy)
	p.requireOutput(span(0, p.LogEnds(t, p.in)[0])...)
}

// dying is a network that fails for good in place of sending EndTxn.
type dying struct{ net.Conn }

func (dying) Dial(network, addr string) (net.Conn, error) {
	conn, err := net.Dial(network, addr)
	return dying{conn}, err
}

func (d dying) Write(b []byte) (int, error) {
	if request(kmsg.EndTxn)(b) {
		return 0, net.ErrClosed
	}
	return d.Conn.Write(b)
}

// leaveOpen leaves a transaction as an owner does that is killed just before its end.
func (p *pipeline) leaveOpen() {
	p.t.Helper()
	settings := sarama.NewConfig()
	settings.Net.Proxy.Enable, settings.Net.Proxy.Dialer = true, dying{}
	producer := p.producer(settings)
	require.NoError(p.t, producer.Add(p.t.Context(), 0, txn.Record{Topic: p.out, Value: []byte("never committed")}))
	require.ErrorIs(p.t, producer.Commit(p.t.Context(), 3), net.ErrClosed)
}

func TestNextOwnerAbortsAnOpenTransaction(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, 1, 5)
	p.leaveOpen()
	p.drain(p.copy)
	p.requireOutput(span(0, 5)...)
}

func TestBrokersAbortAnOpenTransactionThatNobodyInherits(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, 1, 5)
	p.leaveOpen()
	p.requireOutput()
}

func TestShutdownKeepsItsDeadlineWithKafkaCutOff(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, 1, 10)
	proxy, settings := testkit.ProxyKafka(t)
	m := p.prepare(zkconsumer.WithSaramaConfig(settings), zkconsumer.WithShutdownTimeout(2*time.Second))
	m.start(p.failing(func(message zkconsumer.Message) bool {
		if message.Offset == 4 {
			proxy.Set(faultproxy.Blackhole)
			m.cancel()
		}
		return false
	}))
	err := m.wait()
	require.ErrorIs(t, err, zkconsumer.ErrCommitFailed)
	require.NotContains(t, err.Error(), txn.Timeout.String(), "it waited for the transaction's own timeout")
	proxy.Set(faultproxy.Pass) // what was sent arrives late
	p.drain(p.copy)
	p.requireOutput(span(0, 10)...)
}

func TestOutageIsExplainedAndOutlasted(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, 1, 10)
	proxy, settings := testkit.ProxyKafka(t)
	var once sync.Once
	m := p.prepare(zkconsumer.WithSaramaConfig(settings)).start(p.failing(func(m zkconsumer.Message) bool {
		if m.Offset == 4 {
			once.Do(func() { proxy.Set(faultproxy.Refuse) })
		}
		return false
	}))
	m.awaitStall("a transaction failed")
	proxy.Set(faultproxy.Pass)
	p.awaitOffsets(10)
	assert.Empty(t, m.Stats().Partitions[0].Stalled)
	require.NoError(t, m.stop())
	p.requireOutput(span(0, 10)...)
}

func TestBrokerBeforeTransactionsIsRefusedAtTheStart(t *testing.T) {
	t.Parallel()
	c := testkit.Start(t, devcluster.Config{Kafka: devcluster.Kafka010})
	p := pipelineOn(t, c, 1, 0)
	err := p.prepare().start(p.copy).wait()
	require.ErrorIs(t, err, errors.ErrUnsupported)
	require.ErrorContains(t, err, "need Kafka 0.11 or later, and a broker runs 0.10.2")
	assert.Empty(t, c.Znodes(t).Members(p.group))
}

func TestOldBrokerWithTransactionsThroughACrash(t *testing.T) {
	t.Parallel()
	c := testkit.Start(t, devcluster.Config{Kafka: devcluster.Kafka11, BrokerProperties: map[string]string{"zookeeper.session.timeout.ms": "6000"}})
	p := pipelineOn(t, c, 2, 200)
	p.leaveOpen()
	m := p.prepare(zkconsumer.WithBatch(10, 0))
	var once sync.Once
	crashed := make(chan struct{})
	m.start(p.failing(func(m zkconsumer.Message) bool {
		if m.Offset == 105 {
			once.Do(func() { c.Broker(0).Kill(); close(crashed) })
		}
		return false
	}))
	testkit.Receive(t, crashed)
	require.NoError(t, c.Broker(0).Start(t.Context()))
	p.awaitOffsets(200)
	require.NoError(t, m.stop())
	p.requireOutput(span(0, 200)...)
}

// Whichever broker has the coordinators, and each partition's leader, moves at least once.
func TestLeadersAndCoordinatorsMoveUnderLoad(t *testing.T) {
	t.Parallel()
	c := testkit.Start(t, devcluster.Config{Brokers: 2})
	replicated := devcluster.Topic{Partitions: 2, Replicas: 2}
	p := &pipeline{c, t, testkit.Name(t), c.TopicWith(t, replicated), c.TopicWith(t, replicated), 2}
	const total = 20_000
	p.Fill(t, p.in, total)
	hurry := make(chan struct{})
	m := p.prepare(zkconsumer.WithBatch(200, 0)).start(func(_ context.Context, m zkconsumer.Message) ([]zkconsumer.Record, error) {
		select {
		case <-hurry:
		case <-time.After(time.Millisecond):
		}
		return []zkconsumer.Record{{Topic: p.out, Key: m.Value}}, nil
	})
	for id := range 2 {
		commits := m.Stats().Commits
		testkit.Eventually(t, func() bool { return m.Stats().Commits > commits+3 || m.Stats().Handled >= 2*total }, "nothing is committed")
		require.NoError(t, c.Broker(id).Restart(t.Context()))
	}
	close(hurry)
	p.awaitOffsets(total)
	require.NoError(t, m.stop())
	keys, count := map[string]bool{}, 0
	for partition := range int32(2) {
		for _, record := range p.committed(p.out, partition) {
			keys[string(record.Key)], count = true, count+1
		}
	}
	assert.Equal(t, []int{2 * total, 2 * total}, []int{len(keys), count})
}
