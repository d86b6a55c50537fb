package balancer

import (
	"cmp"
	"slices"

	"github.com/zkconsumer/kafka"
)

// layout is a group in canonical order, so that the order of the input cannot
// matter. Strategies work on its indexes, and note their choices in owner.
type layout struct {
	members    []Member    // by id
	topics     []*topic    // those with partitions and subscribers, by name
	partitions []Partition // of those topics, by topic and number
	owner      []int       // for each partition, a member or nobody
	byName     map[string]*topic
}

const nobody = -1

type topic struct {
	name        string
	first, size int   // its run in layout.partitions
	subscribers []int // ascending
}

func newLayout(g Group) *layout {
	l := &layout{members: slices.Clone(g.Members), byName: make(map[string]*topic)}
	slices.SortFunc(l.members, func(a, b Member) int { return cmp.Compare(a.ID, b.ID) })

	// A counting sort by topic: comparing names would cost more than all the rest.
	topicOf := make([]*topic, len(g.Partitions))
	for i, p := range g.Partitions {
		t := l.byName[p.Topic]
		if t == nil {
			t = &topic{name: p.Topic}
			l.byName[p.Topic] = t
			l.topics = append(l.topics, t)
		}
		t.size++
		topicOf[i] = t
	}
	slices.SortFunc(l.topics, func(a, b *topic) int { return cmp.Compare(a.name, b.name) })
	for m, member := range l.members {
		for name := range member.Topics {
			if t := l.byName[name]; t != nil {
				t.subscribers = append(t.subscribers, m)
			}
		}
	}
	l.topics = slices.DeleteFunc(l.topics, func(t *topic) bool { return len(t.subscribers) == 0 })

	total := 0
	for _, t := range l.topics {
		total += t.size
		t.first = total
	}
	l.partitions = make([]Partition, total)
	for i, t := range slices.Backward(topicOf) {
		if len(t.subscribers) > 0 {
			t.first--
			l.partitions[t.first] = g.Partitions[i]
		}
	}
	for _, t := range l.topics {
		slices.SortFunc(l.run(t), func(a, b Partition) int { return cmp.Compare(a.Partition, b.Partition) })
	}
	l.owner = slices.Repeat([]int{nobody}, total)
	return l
}

func (l *layout) run(t *topic) []Partition { return l.partitions[t.first : t.first+t.size] }

// indexes lists the positions of t's partitions in the layout.
func (t *topic) indexes() []int { return sequence(t.first, t.size) }

func sequence(first, n int) []int {
	s := make([]int, n)
	for i := range s {
		s[i] = first + i
	}
	return s
}

// find returns the index of tp, if it exists and has a subscriber.
func (l *layout) find(tp kafka.TopicPartition) (int, bool) {
	t := l.byName[tp.Topic]
	if t == nil || len(t.subscribers) == 0 {
		return 0, false
	}
	run := l.run(t)
	if n := int(tp.Partition); n >= 0 && n < len(run) && run[n].Partition == tp.Partition {
		return t.first + n, true
	}
	i, ok := slices.BinarySearchFunc(run, tp.Partition, func(p Partition, n int32) int { return cmp.Compare(p.Partition, n) })
	return t.first + i, ok
}

// splitRange gives each taker a consecutive run of the partitions. When they do
// not divide evenly, the first takers get one more.
func (l *layout) splitRange(partitions, takers []int) {
	each, extra := len(partitions)/len(takers), len(partitions)%len(takers)
	for i, m := range takers {
		n := each
		if i < extra {
			n++
		}
		for _, p := range partitions[:n] {
			l.owner[p] = m
		}
		partitions = partitions[n:]
	}
}

// dealInTurn hands out the partitions one by one around a circle of seats,
// passing over the seats that do not want a partition's topic. seatsOf lists,
// in ascending order, the seats that do; memberAt tells who sits in each.
func (l *layout) dealInTurn(partitions []int, seatsOf map[string][]int, memberAt func(seat int) int) {
	next := 0
	for _, p := range partitions {
		seats := seatsOf[l.partitions[p].Topic]
		i, _ := slices.BinarySearch(seats, next)
		seat := seats[i%len(seats)]
		l.owner[p] = memberAt(seat)
		next = seat + 1
	}
}

func (l *layout) assignment() Assignment {
	counts := make([]int, len(l.members))
	for _, m := range l.owner {
		if m != nobody {
			counts[m]++
		}
	}
	shares := make([][]kafka.TopicPartition, len(l.members))
	for m := range shares {
		shares[m] = slices.Grow(shares[m], counts[m])
	}
	for p, m := range l.owner {
		if m != nobody {
			shares[m] = append(shares[m], l.partitions[p].TopicPartition)
		}
	}
	a := make(Assignment, len(l.members))
	for m, member := range l.members {
		a[member.ID] = shares[m]
	}
	return a
}
