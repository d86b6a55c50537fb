package balancer

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
)

func streams(id string, topics map[string]int) []Member { return []Member{{id, topics}} }

func TestScalaRangeAndKafkaNode(t *testing.T) {
	for _, c := range []struct {
		members     []Member
		partitions  []Partition
		scala, node string
	}{
		{members("a b c", "t"), partitions("t", 7), "a:t0,t1,t2 b:t3,t4 c:t5,t6", "a:t0,t1,t2 b:t3,t4 c:t5,t6"},
		{members(numbered(11), "t"), partitions("t", 4), "m1:t0 m10:t1 m11:t2 m2:t3", "m1:t0 m10:t1 m11:t2 m2:t3"},
		{slices.Concat(streams("a", map[string]int{"t": 11}), members("b", "t")), partitions("t", 4), "a:t0,t1,t2,t3", "a:t0,t1 b:t2,t3"},
		{
			slices.Concat(streams("a", map[string]int{"t": 2, "u": 1}), members("b", "t"), members("c", "u")),
			slices.Concat(partitions("t", 5), partitions("u", 3)),
			"a:t0,t1,t2,t3,u0,u1 b:t4 c:u2", "a:t0,t1,t2,u0,u1 b:t3,t4 c:u2",
		},
		// Whole stream names sort, so "a+-0" precedes "a-0" although "a" precedes "a+".
		{members("a a+", "t"), partitions("t", 3), "a:t2 a+:t0,t1", "a:t0,t1 a+:t2"},
		// Counts that no Scala consumer could run with are brought within bounds.
		{slices.Concat(streams("a", map[string]int{"t": 0}), streams("b", map[string]int{"t": math.MaxInt32})), partitions("t", 3), "a:t0 b:t1,t2", "a:t0,t1 b:t2"},
	} {
		g := Group{Members: c.members, Partitions: c.partitions}
		assert.Equal(t, c.scala, brief(g, ScalaRange().Assign(g)))
		assert.Equal(t, c.node, brief(g, KafkaNode().Assign(g)))
	}
}

func TestScalaStreamsSortAsText(t *testing.T) {
	var names []string
	for _, s := range scalaStreams(newLayout(Group{Members: streams("a", map[string]int{"t": 11})}))[:4] {
		names = append(names, s.name)
	}
	assert.Equal(t, []string{"a-0", "a-1", "a-10", "a-2"}, names)
}

func TestScalaRoundRobin(t *testing.T) {
	assert.EqualValues(t, 87540032, javaHash("[t,0]"))
	assert.EqualValues(t, 112919, javaHash("t-0"))

	for _, c := range []struct {
		members    []Member
		partitions []Partition
		old, v1    string
	}{
		{members("a b c", "t"), partitions("t", 2), "a:t0 b:t1", "a:t0 b:t1"},
		{
			members("a b c", "t"), partitions("t", 12),
			"a:t1,t4,t7,t10 b:t2,t5,t8,t11 c:t0,t3,t6,t9", "a:t0,t3,t6,t9 b:t1,t4,t7,t10 c:t2,t5,t8,t11",
		},
		{
			slices.Concat(streams("a", map[string]int{"orders": 2, "logs": 2}), members("b", "orders", "logs")),
			slices.Concat(partitions("orders", 3), partitions("logs", 2)),
			"a:l0,l1,o0,o1 b:o2", "a:l0,l1,o1,o2 b:o0",
		},
		{
			slices.Concat(members("a", "t"), members("b c", "t", "u")),
			slices.Concat(partitions("t", 3), partitions("u", 3)),
			"a:t0 b:t1,u0,u2 c:t2,u1", "a:t0 b:t1,u0,u2 c:t2,u1",
		},
	} {
		g := Group{Members: c.members, Partitions: c.partitions}
		assert.Equal(t, c.old, brief(g, ScalaRoundRobin().Assign(g)))
		assert.Equal(t, c.v1, brief(g, ScalaRoundRobin1x().Assign(g)))
	}
}

func TestLegacyGo(t *testing.T) {
	for want, g := range map[string]Group{
		"a:t0,t3,t6 b:t1,t4 c:t2,t5": {Members: members("a b c", "t"), Partitions: hostedOn("t", 1, 2, 3, 1, 2, 3, 1)},
		"a:t0,t1,t3 b:t2,t4 c:t5,t6": {Members: members("a b c", "t"), Partitions: hostedOn("t", 1, 2, 3, -1, 2, 3, 3)},
		"a:t0,t2 b:t1,t3":            {Members: members("a b", "t"), Partitions: hostedOn("t", 2, 10, 2, 10)},
		"m1:t1 m10:t3 m11:t0 m2:t2":  {Members: members(numbered(11), "t"), Partitions: hostedOn("t", 2, 1, 2, 1)},
		// A member counts even for a topic that it does not read.
		"b:t2,t3": {Members: slices.Concat(members("a", "u"), members("b", "t")), Partitions: partitions("t", 4)},
	} {
		assert.Equal(t, want, brief(g, LegacyGo().Assign(g)))
	}
}

func TestRuby(t *testing.T) {
	for want, g := range map[string]Group{
		"a:t0,t1 b:t2 c:t3,t4 d:t5": {Members: members("a b c d", "t"), Partitions: partitions("t", 6)},
		"a:t5 b:t3,t4 c:t2 d:t0,t1": {Members: members("d c b a", "t"), Partitions: partitions("t", 6)},
		"a:t0 b:t1 d:t2":            {Members: members("a b c d e", "t"), Partitions: partitions("t", 3)},
		"a:t0,t1,u0 b:t2,u1":        {Members: members("a b", "t", "u"), Partitions: slices.Concat(hostedOn("t", 2, 1, 2), hostedOn("u", 1, 2))},
	} {
		assert.Equal(t, want, brief(g, Ruby().Assign(g)))
	}
}

func TestRubyDividesInFloatingPoint(t *testing.T) {
	g := Group{Members: members(numbered(14), "t"), Partitions: partitions("t", 18)}
	assert.Contains(t, Ruby().Assign(g)[g.Members[6].ID], g.Partitions[9].TopicPartition)
}
