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
	members := make(map[string]Member, len(g.Members))
	wanted := make(map[string]bool)
	for _, m := range g.Members {
		members[m.ID] = m
		for topic := range m.Topics {
			wanted[topic] = true
		}
	}
	exists := make(map[kafka.TopicPartition]bool, len(g.Partitions))
	for _, p := range g.Partitions {
		exists[p.TopicPartition] = true
	}

	owners := make(map[kafka.TopicPartition]string, len(g.Partitions))
	for _, id := range slices.Sorted(maps.Keys(a)) {
		member, isMember := members[id]
		for _, tp := range a[id] {
			other, taken := owners[tp]
			switch {
			case !isMember:
				return fmt.Errorf("balancer: %s is assigned to %q, who is not a member", tp, id)
			case !exists[tp]:
				return fmt.Errorf("balancer: %s is assigned to %q but does not exist", tp, id)
			case !member.subscribes(tp.Topic):
				return fmt.Errorf("balancer: %s is assigned to %q, who does not subscribe to it", tp, id)
			case taken:
				return fmt.Errorf("balancer: %s is assigned to both %q and %q", tp, other, id)
			}
			owners[tp] = id
		}
	}
	for _, p := range g.Partitions {
		if _, owned := owners[p.TopicPartition]; !owned && wanted[p.Topic] {
			return fmt.Errorf("balancer: %s has a subscriber but no owner", p.TopicPartition)
		}
	}
	return nil
}
