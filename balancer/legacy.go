package balancer

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"unicode/utf16"

	"github.com/zkconsumer/kafka"
)

// MaxStreams is the most streams that the Scala strategies count for one member
// and topic. A larger number counts as this, and one below 1 counts as 1.
const MaxStreams = 4096

// ScalaRange is the default strategy of Kafka's Scala high-level consumer. It
// is [Range] over streams rather than members, in the order of their names,
// "<id>-<stream>".
func ScalaRange() Strategy { return &builtin{"scala-range", assignScalaRange} }

func assignScalaRange(g Group) Assignment {
	l := newLayout(g)
	streams := scalaStreams(l)
	for _, t := range l.topics {
		var takers []int
		for _, s := range streams {
			if s.reads(l, t) {
				takers = append(takers, s.member)
			}
		}
		l.splitRange(t.indexes(), takers)
	}
	return l.assignment()
}

// ScalaRoundRobin is partition.assignment.strategy=roundrobin of the Scala
// consumer from Kafka 0.8.2 to 0.11.
func ScalaRoundRobin() Strategy { return scalaRoundRobin("scala-round-robin", "[%s,%d]") }

// ScalaRoundRobin1x is partition.assignment.strategy=roundrobin of the Scala
// consumer in Kafka 1.0 and 1.1, which orders partitions differently.
func ScalaRoundRobin1x() Strategy { return scalaRoundRobin("scala-round-robin-1x", "%s-%d") }

// scalaRoundRobin deals partitions to streams in the order of the Java hashes
// of the partitions' names, which are spelt by format.
func scalaRoundRobin(name, format string) Strategy {
	return &builtin{name, func(g Group) Assignment {
		l := newLayout(g)
		hashes := make([]int32, len(l.partitions))
		for i, p := range l.partitions {
			hashes[i] = javaHash(fmt.Sprintf(format, p.Topic, p.Partition))
		}
		order := sequence(0, len(l.partitions))
		slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(hashes[a], hashes[b]) })

		streams := scalaStreams(l)
		seatsOf := make(map[string][]int, len(l.topics))
		for _, t := range l.topics {
			for seat, s := range streams {
				if s.reads(l, t) {
					seatsOf[t.name] = append(seatsOf[t.name], seat)
				}
			}
		}
		l.dealInTurn(order, seatsOf, func(seat int) int { return streams[seat].member })
		return l.assignment()
	}}
}

// stream is one thread of a Scala consumer.
type stream struct {
	name           string
	member, number int
}

func (s stream) reads(l *layout, t *topic) bool {
	n, ok := l.members[s.member].Topics[t.name]
	return ok && s.number < max(n, 1)
}

// scalaStreams lists every member's streams, sorted by name as text: "a-10"
// comes before "a-2".
func scalaStreams(l *layout) []stream {
	var streams []stream
	for m, member := range l.members {
		most := 1
		for _, n := range member.Topics {
			most = max(most, n)
		}
		for i := range min(most, MaxStreams) {
			streams = append(streams, stream{member.ID + "-" + strconv.Itoa(i), m, i})
		}
	}
	slices.SortFunc(streams, func(a, b stream) int { return cmp.Compare(a.name, b.name) })
	return streams
}

// javaHash is Java's String.hashCode.
func javaHash(s string) int32 {
	var h int32
	for _, unit := range utf16.Encode([]rune(s)) {
		h = 31*h + int32(unit)
	}
	return h
}

// KafkaNode is the strategy of kafka-node's HighLevelConsumer, which gives the
// same result as [Range].
func KafkaNode() Strategy { return &builtin{"kafka-node", assignRange} }

// LegacyGo is the strategy of wvanbergen/kafka since July 2015. It orders each
// topic by current leader and splits it into runs among all members.
//
// That client assumes equal subscriptions. Where they differ, the run of a
// member that does not subscribe goes to nobody, and the result fails [Validate].
func LegacyGo() Strategy { return &builtin{"go", assignLegacyGo} }

func assignLegacyGo(g Group) Assignment {
	l := newLayout(g)
	for _, t := range l.topics {
		order := t.indexes()
		slices.SortStableFunc(order, func(a, b int) int {
			return cmp.Compare(l.partitions[a].Leader, l.partitions[b].Leader)
		})
		takers := slices.Repeat([]int{nobody}, len(l.members))
		for _, m := range t.subscribers {
			takers[m] = m
		}
		l.splitRange(order, takers)
	}
	return l.assignment()
}

// Ruby is the strategy of the kafka-consumer gem after 0.1.1. Each member orders
// the partitions of its own topics by first replica and takes a run of them.
// Unlike every other strategy, it takes the members in the order given, because
// the gem does not sort them.
//
// The gem assumes equal subscriptions. Where they differ, runs can overlap or
// leave gaps, and the result fails [Validate].
func Ruby() Strategy { return &builtin{"ruby", assignRuby} }

func assignRuby(g Group) Assignment {
	all := newLayout(g).partitions
	slices.SortStableFunc(all, func(a, b Partition) int { return cmp.Compare(a.FirstReplica, b.FirstReplica) })

	a := make(Assignment, len(g.Members))
	var own []kafka.TopicPartition
	for rank, m := range g.Members {
		own = own[:0]
		for _, p := range all {
			if m.subscribes(p.Topic) {
				own = append(own, p.TopicPartition)
			}
		}
		// The gem divides in floating point. Integers give other answers from 14 members up.
		each := float64(len(own)) / float64(len(g.Members))
		var share []kafka.TopicPartition
		for i, tp := range own {
			if int(float64(i)/each) == rank {
				share = append(share, tp)
			}
		}
		slices.SortFunc(share, kafka.TopicPartition.Compare)
		a[m.ID] = share
	}
	return a
}
