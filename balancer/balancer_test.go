package balancer

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/zkconsumer/kafka"
)

var (
	// anySubscriptions are the strategies that are valid whatever the members subscribe to.
	anySubscriptions = []Strategy{Sticky(), Range(), RoundRobin(), ScalaRange(), ScalaRoundRobin(), ScalaRoundRobin1x(), KafkaNode()}
	everyStrategy    = slices.Concat(anySubscriptions, []Strategy{LegacyGo(), Ruby()})
)

func TestEveryPartitionHasOneOwnerWhoSubscribes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		equal := rapid.Bool().Draw(t, "equal")
		g := drawGroup(t, 16, 5, 20, equal)
		strategies := anySubscriptions
		if equal {
			strategies = everyStrategy
		}
		for _, s := range strategies {
			a := s.Assign(g)
			require.NoError(t, Validate(g, a), s)
			require.Len(t, a, len(g.Members), s)
			for _, share := range a {
				require.True(t, slices.IsSortedFunc(share, kafka.TopicPartition.Compare), s)
			}
		}
	})
}

func TestInputOrderDoesNotMatterAndInputIsUnchanged(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g := drawGroup(t, 12, 4, 12, false)
		shuffled := Group{
			Members:    rapid.Permutation(g.Members).Draw(t, "members"),
			Partitions: rapid.Permutation(g.Partitions).Draw(t, "partitions"),
			Previous:   Assignment{},
		}
		for _, m := range g.Members {
			shuffled.Previous[m.ID] = rapid.Permutation(g.Previous[m.ID]).Draw(t, "previous")
		}
		before := fmt.Sprint(shuffled)
		for _, s := range append(slices.Clip(anySubscriptions), LegacyGo()) {
			require.Equal(t, s.Assign(g), s.Assign(shuffled), s)
		}
		Ruby().Assign(shuffled)
		require.Equal(t, before, fmt.Sprint(shuffled))
	})
}

func TestSharesAreEven(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g := drawGroup(t, 12, 4, 40, true)
		require.LessOrEqual(t, spread(Sticky().Assign(g), ""), 1)
		require.LessOrEqual(t, spread(RoundRobin().Assign(g), ""), 1)
		ranges := Range().Assign(g)
		for topic := range g.Members[0].Topics {
			require.LessOrEqual(t, spread(ranges, topic), 1)
		}
	})
}

func TestEmptyGroups(t *testing.T) {
	for _, s := range everyStrategy {
		assert.Empty(t, s.Assign(Group{Partitions: partitions("t", 2)}), s)
		assert.Equal(t, Assignment{"a": nil}, s.Assign(Group{Members: members("a", "t")}), s)
		assert.Equal(t, Assignment{"a": nil}, s.Assign(Group{Members: members("a", "u"), Partitions: partitions("t", 2)}), s)
	}
}

func TestValidate(t *testing.T) {
	g := Group{
		Members:    slices.Concat(members("a b", "t"), members("c", "gone")),
		Partitions: slices.Concat(partitions("t", 2), partitions("unwanted", 1)),
	}
	t0, t1, t2 := kafka.TopicPartition{Topic: "t"}, kafka.TopicPartition{Topic: "t", Partition: 1}, kafka.TopicPartition{Topic: "t", Partition: 2}
	require.NoError(t, Validate(g, Assignment{"a": {t1, t0}}))
	for want, a := range map[string]Assignment{
		`t/1 has a subscriber but no owner`:                    {"a": {t0}},
		`t/0 is assigned to both "a" and "b"`:                  {"a": {t0}, "b": {t0, t1}},
		`t/1 is assigned to "x", who is not a member`:          {"a": {t0}, "x": {t1}},
		`t/1 is assigned to "c", who does not subscribe to it`: {"a": {t0}, "c": {t1}},
		`t/2 is assigned to "a" but does not exist`:            {"a": {t0, t1, t2}},
	} {
		assert.EqualError(t, Validate(g, a), "balancer: "+want)
	}
}
