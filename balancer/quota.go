package balancer

import "slices"

// quotaSolver sets the quota of every seat.
type quotaSolver struct {
	network network
	node    []int32 // by member: its node in the network, or 0 if it is not in it
	routes  []route
}

// route is an arc of the network whose flow goes to a seat.
type route struct {
	seat *seat
	arc  int32
}

// The nodes that every network has, after source and sink.
const (
	remainder  = sink + 1 + iota // admits the partitions left over by an equal split, one a member
	fixedNodes                   // how many those are
)

// solve shares the pools among the members, within one partition of each other
// if it can. If it cannot, the flow's minimum cut names the crowded members:
// those who have more than their share from pools that nobody else can take. No
// most even assignment gives them anything from another pool, so the two sides
// of the cut are solved apart.
func (q *quotaSolver) solve(pools []*pool, members []int) {
	if len(pools) == 0 {
		return
	}
	n := &q.network
	if total := q.build(pools, members); n.fill() == total {
		for _, r := range q.routes {
			r.seat.quota += n.flow(r.arc)
		}
		return
	}

	var crowdedPools, otherPools []*pool
	var crowded, others []int
	for i, m := range members {
		if n.reached(fixedNodes + int32(i)) {
			crowded = append(crowded, m)
		} else {
			others = append(others, m)
		}
	}
	for i, p := range pools {
		if n.reached(fixedNodes + int32(len(members)+i)) {
			crowdedPools = append(crowdedPools, p)
		} else {
			otherPools = append(otherPools, p)
		}
	}
	q.solve(crowdedPools, crowded)
	q.solve(otherPools, others)
}

// build lays out the network, in which no member can take more than an even
// share, and returns how many partitions are to flow through it.
func (q *quotaSolver) build(pools []*pool, members []int) (total int32) {
	seats := 0
	for _, p := range pools {
		total += int32(len(p.partitions))
		seats += len(p.seats)
	}
	n := &q.network
	n.reset(fixedNodes+len(members)+len(pools), 1+2*len(members)+len(pools)+seats+min(seats, int(total)))
	q.routes = slices.Grow(q.routes[:0], seats+min(seats, int(total)))
	clear(q.node)

	count := int32(len(members))
	n.connect(remainder, sink, total%count, 0)
	for i, m := range members {
		q.node[m] = fixedNodes + int32(i)
		n.connect(q.node[m], remainder, 1, 0)
		n.connect(q.node[m], sink, total/count, 0)
	}
	for i, p := range pools {
		from := fixedNodes + count + int32(i)
		n.connect(source, from, int32(len(p.partitions)), 0)
		for j := range p.seats {
			s := &p.seats[j]
			to := q.node[s.member]
			if to == 0 {
				continue
			}
			// Never full, so that a cut cannot part a pool from its subscribers.
			q.routes = append(q.routes, route{s, n.connect(from, to, total+1, 1)})
			if s.held > 0 {
				q.routes = append(q.routes, route{s, n.connect(from, to, s.held, 0)})
			}
		}
	}
	return total
}
