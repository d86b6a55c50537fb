package balancer

import (
	"encoding/binary"
	"slices"
)

// Sticky shares the partitions of all topics together as evenly as the
// subscriptions allow: with equal subscriptions, shares differ by at most one.
// Among all assignments that are so even, it returns one that moves the fewest
// partitions away from their owners in [Group.Previous].
func Sticky() Strategy { return &builtin{"sticky", assignSticky} }

// Partitions whose topics have the same subscribers are interchangeable, so
// they are pooled, and the question becomes how many of each pool each member
// gets. That is a minimum-cost flow from pools to members, in which keeping a
// partition is free and receiving one costs 1. With equal subscriptions there
// is a single pool, however many partitions and topics there are.
func assignSticky(g Group) Assignment {
	l := newLayout(g)
	for m, member := range l.members {
		for _, tp := range g.Previous[member.ID] {
			if p, ok := l.find(tp); ok && l.owner[p] == nobody && member.subscribes(tp.Topic) {
				l.owner[p] = m
			}
		}
	}
	pools := newPools(l)
	solver := quotaSolver{node: make([]int32, len(l.members))}
	solver.solve(pools, sequence(0, len(l.members)))
	seatOf := make([]*seat, len(l.members))
	for _, p := range pools {
		p.apply(l, seatOf)
	}
	return l.assignment()
}

// pool is the partitions of all topics that have the same subscribers.
type pool struct {
	partitions []int
	seats      []seat // one for each subscriber
}

// seat is one member's part in one pool.
type seat struct {
	member      int
	held, quota int32 // how many partitions it had, and is to have
	credit      int32 // used by apply
}

func newPools(l *layout) []*pool {
	var pools []*pool
	var key []byte
	bySubscribers := make(map[string]*pool)
	for _, t := range l.topics {
		key = key[:0]
		for _, m := range t.subscribers {
			key = binary.AppendUvarint(key, uint64(m))
		}
		p := bySubscribers[string(key)]
		if p == nil {
			p = &pool{seats: make([]seat, len(t.subscribers))}
			for i, m := range t.subscribers {
				p.seats[i].member = m
			}
			bySubscribers[string(key)] = p
			pools = append(pools, p)
		}
		p.partitions = append(p.partitions, t.indexes()...)
	}
	seatOf := make([]*seat, len(l.members))
	for _, p := range pools {
		p.index(seatOf)
		for _, i := range p.partitions {
			if m := l.owner[i]; m != nobody {
				seatOf[m].held++
			}
		}
	}
	return pools
}

// index points seatOf, by member, at the pool's seats.
func (p *pool) index(seatOf []*seat) {
	for i := range p.seats {
		seatOf[p.seats[i].member] = &p.seats[i]
	}
}

// apply moves partitions until every seat has its quota. A member over its
// quota gives up evenly spaced partitions, and those are dealt out in turn, so
// that each topic is spread over the members as well as the total.
func (p *pool) apply(l *layout, seatOf []*seat) {
	p.index(seatOf)
	var free []int
	for _, i := range p.partitions {
		if m := l.owner[i]; m == nobody || !seatOf[m].keepsNext() {
			free = append(free, i)
		}
	}
	var short []*seat
	for i := range p.seats {
		if s := &p.seats[i]; s.held < s.quota {
			short = append(short, s)
		}
	}
	for len(short) > 0 {
		for i, s := range short {
			l.owner[free[i]] = s.member
			s.held++
		}
		free = free[len(short):]
		short = slices.DeleteFunc(short, func(s *seat) bool { return s.held == s.quota })
	}
}

// keepsNext is called once for each partition held, and is true min(held, quota) times.
func (s *seat) keepsNext() bool {
	s.credit += min(s.held, s.quota)
	if s.credit < s.held {
		return false
	}
	s.credit -= s.held
	return true
}
