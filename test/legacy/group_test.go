//go:build integration

package legacy

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkconsumer/kafka"
	"github.com/zkconsumer/kafka/balancer"
	"github.com/zkconsumer/kafka/internal/testkit"
	"github.com/zkconsumer/kafka/zkconsumer"
)

func TestMain(m *testing.M) { testkit.Main(m) }

// group is a consumer group under test, with topics of its own.
type group struct {
	t          *testing.T
	cluster    *testkit.Cluster
	znodes     *testkit.Znodes
	name       string
	topics     []string
	partitions []kafka.TopicPartition
	ledger     *ledger
}

func newGroup(t *testing.T, cluster *testkit.Cluster, topicSizes ...int) *group {
	t.Helper()
	g := &group{t: t, cluster: cluster, znodes: cluster.Znodes(t), name: testkit.Name(t), ledger: newLedger()}
	for _, size := range topicSizes {
		topic := cluster.Topic(t, size)
		g.topics = append(g.topics, topic)
		for p := range int32(size) {
			g.partitions = append(g.partitions, kafka.TopicPartition{Topic: topic, Partition: p})
		}
	}
	return g
}

func (g *group) path(rest string) string { return "/consumers/" + g.name + "/" + rest }

// member is a running consumer, of ours or of theirs.
type member struct {
	id    string
	leave func()
}

// newcomer runs start, and returns the id that then appears in the group.
func (g *group) newcomer(start func()) string {
	g.t.Helper()
	before := g.znodes.Members(g.name)
	start()
	var added []string
	testkit.Eventually(g.t, func() bool {
		added = slices.DeleteFunc(g.znodes.Members(g.name), func(id string) bool { return slices.Contains(before, id) })
		return len(added) > 0
	}, "a new member")
	return added[0]
}

// ourMember is a consumer of this module.
type ourMember struct {
	member
	*zkconsumer.Consumer

	log *testkit.Buffer
}

func (g *group) newConsumer(options ...zkconsumer.Option) (*zkconsumer.Consumer, *testkit.Buffer) {
	g.t.Helper()
	logger, log := testkit.Logger(g.t)
	consumer, err := zkconsumer.New(g.name, g.topics, append([]zkconsumer.Option{
		zkconsumer.WithZookeeper(g.cluster.Zookeeper), zkconsumer.WithLogger(logger),
		zkconsumer.WithSessionTimeout(30 * time.Second), zkconsumer.WithCommitInterval(500 * time.Millisecond),
	}, options...)...)
	require.NoError(g.t, err)
	return consumer, log
}

func (g *group) startOurs(options ...zkconsumer.Option) ourMember {
	g.t.Helper()
	var m ourMember
	m.Consumer, m.log = g.newConsumer(options...)
	ctx, stop := context.WithCancel(context.Background())
	done := make(chan struct{})
	m.leave = func() {
		stop()
		testkit.Receive(g.t, done)
	}
	g.t.Cleanup(m.leave)
	m.id = g.newcomer(func() {
		go func() {
			defer close(done)
			assert.NoError(g.t, m.Each(ctx, func(_ context.Context, msg zkconsumer.Message) error {
				g.ledger.record(kafka.TopicPartition{Topic: msg.Topic, Partition: msg.Partition}, msg.Offset)
				return nil
			}))
		}()
	})
	return m
}

// owners returns the id of the member that claims each partition.
func (g *group) owners() map[kafka.TopicPartition]string {
	g.t.Helper()
	ids := g.znodes.Members(g.name)
	owners := map[kafka.TopicPartition]string{}
	for _, topic := range g.topics {
		for p, owner := range g.znodes.Owners(g.name, topic) {
			if hyphen := strings.LastIndexByte(owner, '-'); hyphen > 0 && !slices.Contains(ids, owner) {
				owner = owner[:hyphen] // a stream's name
			}
			owners[kafka.TopicPartition{Topic: topic, Partition: p}] = owner
		}
	}
	return owners
}

func (g *group) awaitOwners(want map[kafka.TopicPartition]string) {
	g.t.Helper()
	testkit.Await(g.t, func() error {
		if got := g.owners(); !maps.Equal(got, want) {
			return fmt.Errorf("the owners are\n%v, not\n%v", got, want)
		}
		return nil
	})
}

// assign returns the owners that a strategy chooses for the registered members,
// all of whom read all the topics, on a cluster of one broker.
func (g *group) assign(strategy balancer.Strategy) map[kafka.TopicPartition]string {
	g.t.Helper()
	var input balancer.Group
	for _, tp := range g.partitions {
		input.Partitions = append(input.Partitions, balancer.Partition{TopicPartition: tp})
	}
	for _, id := range g.znodes.Members(g.name) {
		var registration struct {
			Subscription map[string]int `json:"subscription"`
		}
		testkit.Await(g.t, func() error { // kafka-node registers first and subscribes afterwards
			text, _ := g.znodes.Get(g.path("ids/" + id))
			return json.Unmarshal([]byte(text), &registration)
		})
		streams := slices.Max(slices.Collect(maps.Values(registration.Subscription)))
		m := balancer.Member{ID: id, Topics: map[string]int{}}
		for _, topic := range g.topics {
			m.Topics[topic] = streams
		}
		input.Members = append(input.Members, m)
	}
	owners := map[kafka.TopicPartition]string{}
	for id, share := range strategy.Assign(input) {
		for _, tp := range share {
			owners[tp] = id
		}
	}
	return owners
}

// offsets holds one offset for each partition.
type offsets map[kafka.TopicPartition]int64

// perTopic gathers the offsets of all the group's topics.
func (g *group) perTopic(read func(topic string) map[int32]int64) offsets {
	all := offsets{}
	for _, topic := range g.topics {
		for p, offset := range read(topic) {
			all[kafka.TopicPartition{Topic: topic, Partition: p}] = offset
		}
	}
	return all
}

func (g *group) logEnds() offsets {
	return g.perTopic(func(topic string) map[int32]int64 { return g.cluster.LogEnds(g.t, topic) })
}

func (g *group) zookeeperOffsets() offsets {
	return g.perTopic(func(topic string) map[int32]int64 { return g.znodes.Offsets(g.name, topic) })
}

// reached returns an error unless every offset is at least that in goal.
func (o offsets) reached(goal offsets, what string) error {
	for tp, want := range goal {
		if o[tp] < want {
			return fmt.Errorf("%s: %s is at %d, short of %d", tp, what, o[tp], want)
		}
	}
	return nil
}
