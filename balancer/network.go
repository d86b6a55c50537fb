package balancer

import (
	"math"
	"slices"
)

// The first two nodes of every network.
const (
	source = iota
	sink
)

// network finds a maximum flow of minimum cost. It alternates between pricing
// the cheapest paths that still have room and filling all of them at once
// (Dinic's method). Costs are 0 or 1, so there are only a few rounds.
type network struct {
	arcs  []arc // arc i^1 is the reverse of arc i
	nodes []node
	queue []int32
}

type arc struct {
	to, room, cost int32
	next           int32 // the next arc out of the same node
}

type node struct {
	first, untried int32 // arcs out: the first, and the first that push has not exhausted
	price          int32 // the cost of the cheapest path from the source
	depth          int32 // the fewest arcs on such a path
	queued         bool
}

const (
	noArc     = -1
	unreached = math.MaxInt32
)

// reset empties the network, and makes room for that many nodes and connections.
func (n *network) reset(nodes, connections int) {
	n.arcs = slices.Grow(n.arcs[:0], 2*connections)
	n.nodes = slices.Repeat([]node{{first: noArc}}, nodes)
}

// connect adds an arc and returns its number.
func (n *network) connect(from, to, capacity, cost int32) int32 {
	a := int32(len(n.arcs))
	n.arcs = append(n.arcs, arc{to, capacity, cost, n.nodes[from].first}, arc{from, 0, -cost, n.nodes[to].first})
	n.nodes[from].first, n.nodes[to].first = a, a+1
	return a
}

func (n *network) flow(a int32) int32 { return n.arcs[a^1].room }

// reached tells, after fill, whether v is on the source's side of the minimum cut.
func (n *network) reached(v int32) bool { return n.nodes[v].price != unreached }

// fill sends as much as it can from source to sink, as cheaply as it can.
func (n *network) fill() (total int32) {
	for n.findPrices() {
		for n.findDepths() {
			total += n.push(source, math.MaxInt32)
		}
	}
	return total
}

// findPrices is Bellman-Ford with a queue. It tells whether the sink can be reached.
func (n *network) findPrices() bool {
	for v := range n.nodes {
		n.nodes[v].price = unreached
	}
	n.nodes[source].price = 0
	n.queue = append(n.queue[:0], source)
	for i := 0; i < len(n.queue); i++ {
		from := &n.nodes[n.queue[i]]
		from.queued = false
		for a := from.first; a != noArc; a = n.arcs[a].next {
			out := &n.arcs[a]
			if to := &n.nodes[out.to]; out.room > 0 && from.price+out.cost < to.price {
				to.price = from.price + out.cost
				if !to.queued {
					to.queued = true
					n.queue = append(n.queue, out.to)
				}
			}
		}
	}
	return n.reached(sink)
}

// open tells whether the arc has room and lies on a cheapest path.
func (n *network) open(from *node, out *arc) bool {
	return out.room > 0 && from.price+out.cost == n.nodes[out.to].price
}

// findDepths searches the open arcs breadth first. It tells whether they lead to the sink.
func (n *network) findDepths() bool {
	for v := range n.nodes {
		n.nodes[v].depth, n.nodes[v].untried = unreached, n.nodes[v].first
	}
	n.nodes[source].depth = 0
	n.queue = append(n.queue[:0], source)
	for i := 0; i < len(n.queue) && n.nodes[sink].depth == unreached; i++ {
		from := &n.nodes[n.queue[i]]
		for a := from.first; a != noArc; a = n.arcs[a].next {
			if out := &n.arcs[a]; n.nodes[out.to].depth == unreached && n.open(from, out) {
				n.nodes[out.to].depth = from.depth + 1
				n.queue = append(n.queue, out.to)
			}
		}
	}
	return n.nodes[sink].depth != unreached
}

// push sends up to limit from v to the sink along open arcs of rising depth.
func (n *network) push(v, limit int32) (sent int32) {
	if v == sink {
		return limit
	}
	from := &n.nodes[v]
	if from.depth >= n.nodes[sink].depth {
		return 0
	}
	for ; from.untried != noArc; from.untried = n.arcs[from.untried].next {
		out := &n.arcs[from.untried]
		if n.nodes[out.to].depth != from.depth+1 || !n.open(from, out) {
			continue
		}
		more := n.push(out.to, min(limit-sent, out.room))
		out.room -= more
		n.arcs[from.untried^1].room += more
		if sent += more; sent == limit {
			break
		}
	}
	return sent
}
