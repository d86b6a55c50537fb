package balancer

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// unevenness is least for the most even assignments: the sum of the squared shares.
func unevenness(a Assignment) (sum int) {
	for _, share := range a {
		sum += len(share) * len(share)
	}
	return sum
}

// bestByTrial tries every assignment, and returns the least unevenness and the
// fewest moves that reach it.
func bestByTrial(g Group) (leastUneven, fewestMoves int) {
	l := newLayout(g)
	leastUneven = math.MaxInt
	load := make([]int, len(l.members))
	var try func(p, uneven, moved int)
	try = func(p, uneven, moved int) {
		if uneven > leastUneven || uneven == leastUneven && moved >= fewestMoves {
			return
		}
		if p == len(l.partitions) {
			leastUneven, fewestMoves = uneven, moved
			return
		}
		tp := l.partitions[p].TopicPartition
		for m, member := range l.members {
			if !member.subscribes(tp.Topic) {
				continue
			}
			cost := 1
			if slices.Contains(g.Previous[member.ID], tp) {
				cost = 0
			}
			load[m]++
			try(p+1, uneven+2*load[m]-1, moved+cost)
			load[m]--
		}
	}
	try(0, 0, 0)
	return leastUneven, fewestMoves
}

func TestStickyMatchesExhaustiveSearch(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g := drawGroup(t, 4, 4, 3, false)
		a := Sticky().Assign(g)
		require.NoError(t, Validate(g, a))
		leastUneven, fewestMoves := bestByTrial(g)
		require.Equal(t, leastUneven, unevenness(a))
		require.Equal(t, fewestMoves, moves(g.Previous, a))
	})
}

func TestStickyLeavesItsOwnResultAlone(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g := drawGroup(t, 20, 7, 50, false)
		g.Previous = Sticky().Assign(g)
		require.Equal(t, g.Previous, Sticky().Assign(g))
	})
}

func TestStickyMovesOnlyTheShareOfWhoJoinsOrLeaves(t *testing.T) {
	g := Group{Members: members(numbered(9), "t", "u"), Partitions: slices.Concat(partitions("t", 32), partitions("u", 68))}
	g.Previous = Sticky().Assign(g)

	g.Members = members(numbered(10), "t", "u")
	joined := Sticky().Assign(g)
	assert.Len(t, joined["m10"], 10)
	assert.Equal(t, 10, moves(g.Previous, joined))

	g.Members, g.Previous = g.Members[1:], joined
	assert.Equal(t, 10, moves(joined, Sticky().Assign(g)))
}

func TestStickySpreadsEachTopic(t *testing.T) {
	g := Group{Members: members("a b c", "t", "u"), Partitions: slices.Concat(partitions("t", 12), partitions("u", 12))}
	g.Previous = Sticky().Assign(g)
	assert.Zero(t, spread(g.Previous, "t"))

	g.Members = members("a b c d", "t", "u")
	assert.Zero(t, spread(Sticky().Assign(g), "t"))
}

func TestStickyPassesPartitionsAlongAChain(t *testing.T) {
	// Only a can take t, and only through b can a's surplus reach c.
	g := Group{
		Members:    slices.Concat(members("a", "t", "u"), members("b", "u", "v"), members("c", "v")),
		Partitions: slices.Concat(partitions("t", 2), partitions("u", 2), partitions("v", 2)),
	}
	g.Previous = Sticky().Assign(Group{Members: g.Members[:2], Partitions: g.Partitions})
	assert.Equal(t, "a:t0,t1 b:u0,u1 c:v0,v1", brief(g, Sticky().Assign(g)))
}

func TestStickySettlesAPartitionThatTwoMembersHad(t *testing.T) {
	g := Group{Members: members("a b", "t"), Partitions: partitions("t", 3)[1:]}
	both := Range().Assign(Group{Members: g.Members[:1], Partitions: g.Partitions})["a"]
	g.Previous = Assignment{"a": both[1:], "b": both}
	assert.Equal(t, "a:t2 b:t1", brief(g, Sticky().Assign(g)))
}

// BenchmarkStickyJoin times the assignment after one member has joined.
func BenchmarkStickyJoin(b *testing.B) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, shape := range []struct {
		name       string
		subscribes func(member, members, topic int) bool
	}{
		{"equal", func(_, _, _ int) bool { return true }},
		{"random", func(_, _, _ int) bool { return random.IntN(2) == 0 }},
		{"nested", func(m, n, t int) bool { return t*n <= m*100 }},
		{"chain", func(m, n, t int) bool { return t == m*100/n || t == m*100/n+1 }},
	} {
		for _, size := range [][2]int{{100, 1_000}, {100, 10_000}, {100, 100_000}, {1_000, 100_000}} {
			g := Group{Members: members(numbered(size[0]))}
			for t := range 100 {
				topic := fmt.Sprintf("topic-%d", t)
				g.Partitions = append(g.Partitions, partitions(topic, size[1]/100)...)
				for m, member := range g.Members {
					if shape.subscribes(m, size[0], t) {
						member.Topics[topic] = 1
					}
				}
			}
			g.Previous = Sticky().Assign(Group{Members: g.Members[:size[0]-1], Partitions: g.Partitions})
			b.Run(fmt.Sprintf("%s/members=%d/partitions=%d", shape.name, size[0], size[1]), func(b *testing.B) {
				for b.Loop() {
					Sticky().Assign(g)
				}
			})
		}
	}
}
