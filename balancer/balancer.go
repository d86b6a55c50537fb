// Package balancer decides which member of a consumer group reads which
// partition. Its strategies are pure functions: they do no I/O and keep no
// state, so members that see the same group reach the same answer.
//
// [Sticky], [Range] and [RoundRobin] are for groups of this module's members.
// The others repeat what a legacy client computes, quirks included, so that a
// member can share a live group with it.
package balancer

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/zkconsumer/kafka"
)

// Member is one consumer of a group.
type Member struct {
	// ID is unique within the group.
	ID string
	// Topics maps each subscribed topic to its number of streams. Patterns are
	// expanded by the caller. Only the Scala strategies look at the number.
	Topics map[string]int
}

func (m Member) subscribes(topic string) bool {
	_, ok := m.Topics[topic]
	return ok
}

// Partition is one partition to be assigned. Each appears once in a [Group].
type Partition struct {
	kafka.TopicPartition
	// Leader is the broker that leads it now, or -1. Only [LegacyGo] reads it.
	Leader int32
	// FirstReplica is its preferred broker. Only [Ruby] reads it.
	FirstReplica int32
}

// Group is everything that a strategy may base its answer on.
type Group struct {
	Members    []Member
	Partitions []Partition
	// Previous is the last assignment, or nil. It may name members and
	// partitions that are gone.
	Previous Assignment
}

// Assignment maps a member's id to its partitions. The strategies of this
// package give every member an entry, sorted by topic and partition.
type Assignment map[string][]kafka.TopicPartition

// Strategy assigns a group's partitions to its members.
//
// Any member may call Assign, so it must depend on its argument alone, and must
// not change it. Its result must pass [Validate].
type Strategy interface {
	Assign(Group) Assignment
}

// StrategyFunc makes a function a [Strategy].
type StrategyFunc func(Group) Assignment

// Assign returns f(g).
func (f StrategyFunc) Assign(g Group) Assignment { return f(g) }

// builtin is a strategy of this package, with a name for logs.
type builtin struct {
	name   string
	assign func(Group) Assignment
}

func (b *builtin) Assign(g Group) Assignment { return b.assign(g) }
func (b *builtin) String() string            { return b.name }

// Validate checks that every partition with a subscriber has exactly one owner,
// who is a member and subscribes to it, and that nothing else is assigned.
func Validate(g Group, a Assignment) error {
	l := newLayout(g)
	for _, id := range slices.Sorted(maps.Keys(a)) {
		m, isMember := slices.BinarySearchFunc(l.members, id, func(m Member, id string) int { return strings.Compare(m.ID, id) })
		for _, tp := range a[id] {
			p, wanted := l.find(tp)
			switch {
			case !isMember:
				return fmt.Errorf("balancer: %s is assigned to %q, who is not a member", tp, id)
			case !wanted && !slices.ContainsFunc(g.Partitions, func(p Partition) bool { return p.TopicPartition == tp }):
				return fmt.Errorf("balancer: %s is assigned to %q but does not exist", tp, id)
			case !l.members[m].subscribes(tp.Topic):
				return fmt.Errorf("balancer: %s is assigned to %q, who does not subscribe to it", tp, id)
			case l.owner[p] != nobody:
				return fmt.Errorf("balancer: %s is assigned to both %q and %q", tp, l.members[l.owner[p]].ID, id)
			}
			l.owner[p] = m
		}
	}
	if p := slices.Index(l.owner, nobody); p >= 0 {
		return fmt.Errorf("balancer: %s has a subscriber but no owner", l.partitions[p].TopicPartition)
	}
	return nil
}
