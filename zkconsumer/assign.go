package zkconsumer

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/zkconsumer/kafka/balancer"
	"github.com/zkconsumer/kafka/internal/dispatch"
	"github.com/zkconsumer/kafka/registry"
)

// assignment is which partitions a member should own.
type assignment struct {
	want    map[TopicPartition]bool
	members int
	// subscribed is all partitions of the member's topics; nil until they are known.
	subscribed []TopicPartition
	missing    []string // named topics that do not exist

	outdated    bool
	assignErr   error
	assignAgain time.Time

	planGeneration int64
	planSeen       time.Time
	// planOverdue is when to stop waiting for others to plan for a changed membership.
	planOverdue time.Time
}

// reassign works out what the member wants, if anything that decides it has changed.
func (m *member) reassign() {
	s := m.session
	if !s.outdated || !m.due(s.assignAgain) {
		return
	}
	err := m.assign()
	if errors.Is(err, errNotOurTurn) {
		s.assignAgain = s.planOverdue
		return
	}
	s.planOverdue = time.Time{}
	if err != nil {
		m.reportChange("cannot work out the assignment; trying again", s.assignErr, err)
		s.assignAgain = m.later()
	}
	s.outdated, s.assignErr = err != nil, err
}

// assign follows legacy members if there are any, and else the group's plan. There
// is no leader: whoever finds the plan outdated computes the next, and of those who
// then try to store theirs, one succeeds.
func (m *member) assign() error {
	s := m.session
	for {
		plan, generation, err := s.group.Plan()
		if err != nil {
			return err
		}
		if generation != s.planGeneration {
			s.planGeneration, s.planSeen = generation, time.Now()
		}
		membership, err := s.group.Members()
		if err != nil {
			return err
		}
		s.members = len(membership.Members)
		family := legacyFamily(membership)
		if delay := planDelay(plan, membership, s.id); family == registry.Ours && delay > 0 {
			if s.planOverdue.IsZero() {
				s.planOverdue = time.Now().Add(delay)
			}
			if !m.due(s.planOverdue) {
				return errNotOurTurn
			}
		}
		group, err := m.survey(membership, plan)
		if err != nil {
			return err
		}
		if family != registry.Ours {
			return m.followLegacy(family, membership, group)
		}

		group.Previous = balancer.Assignment(plan)
		if !fits(group) {
			if s.legacy.assignment != nil {
				group.Previous = s.legacy.assignment
			}
			if plan, err = m.nextPlan(group); err != nil {
				return err
			}
			if saved, err := s.group.SavePlan(plan); err != nil {
				return err
			} else if !saved {
				continue
			}
		}
		s.legacy = legacyState{}
		m.setWanted(plan[s.id])
		return nil
	}
}

var errNotOurTurn = errors.New("another member is expected to store the next plan")

const (
	planTurn         = 20 * time.Millisecond
	longestPlanDelay = 25 * planTurn
)

// planDelay is how long a member leaves it to others to plan for a change of members,
// so that a large group does not compute one plan a hundred times. A newcomer and the
// member with the lowest id start at once. The rest follow in turn, in case those fail.
func planDelay(plan registry.Plan, membership registry.Membership, self string) time.Duration {
	changed, ahead := len(plan) != len(membership.Members), 0
	for _, peer := range membership.Members {
		if _, listed := plan[peer.ID]; !listed {
			changed = true
		}
		if peer.ID < self {
			ahead++
		}
	}
	if _, listed := plan[self]; !listed || !changed {
		return 0
	}
	return min(time.Duration(ahead)*planTurn, longestPlanDelay)
}

// fits reports whether the previous assignment was made for this very group.
func fits(group balancer.Group) bool {
	for _, member := range group.Members {
		if _, listed := group.Previous[member.ID]; !listed {
			return false
		}
	}
	return len(group.Previous) == len(group.Members) && balancer.Validate(group, group.Previous) == nil
}

func (m *member) nextPlan(group balancer.Group) (registry.Plan, error) {
	var next balancer.Assignment
	err := dispatch.Protect(func() error {
		next = m.cfg.strategy.Assign(group)
		return balancer.Validate(group, next)
	})
	if err != nil {
		return nil, fmt.Errorf("the strategy's assignment is unusable: %w", err)
	}
	plan := make(registry.Plan, len(group.Members))
	for _, member := range group.Members {
		plan[member.ID] = slices.SortedFunc(slices.Values(next[member.ID]), TopicPartition.Compare)
	}
	return plan, nil
}

func (m *member) setWanted(partitions []TopicPartition) {
	s := m.session
	want := make(map[TopicPartition]bool, len(partitions))
	for _, tp := range partitions {
		want[tp] = true
	}
	if s.want != nil && maps.Equal(want, s.want) {
		return
	}
	s.want = want
	maps.DeleteFunc(s.unclaimed, func(tp TopicPartition, _ error) bool { return !want[tp] })
	m.consumer.counts.rebalances.Add(1)
	m.log.Info("assigned", "members", s.members, "count", len(partitions), "partitions", listPartitions(partitions))
}
