package balancer

// Range splits each topic on its own into consecutive runs, one for each of its
// subscribers in order of id. Topics with the same size and subscribers are
// split alike, which suits joining them by key. Shares of one topic differ by
// at most one, but the odd partitions of every topic go to the same members.
func Range() Strategy { return &builtin{"range", assignRange} }

func assignRange(g Group) Assignment {
	l := newLayout(g)
	for _, t := range l.topics {
		l.splitRange(t.indexes(), t.subscribers)
	}
	return l.assignment()
}

// RoundRobin deals the partitions of all topics to the members in turn, passing
// over those that do not subscribe. With equal subscriptions, shares differ by
// at most one.
func RoundRobin() Strategy { return &builtin{"round-robin", assignRoundRobin} }

func assignRoundRobin(g Group) Assignment {
	l := newLayout(g)
	seatsOf := make(map[string][]int, len(l.topics))
	for _, t := range l.topics {
		seatsOf[t.name] = t.subscribers
	}
	l.dealInTurn(sequence(0, len(l.partitions)), seatsOf, func(seat int) int { return seat })
	return l.assignment()
}
