package balancer

import (
	"fmt"
	"strconv"
	"strings"

	"pgregory.net/rapid"

	"github.com/zkconsumer/kafka"
)

// members returns one-stream subscribers of the topics, with the ids in the space-separated list.
func members(ids string, topics ...string) []Member {
	var ms []Member
	for id := range strings.FieldsSeq(ids) {
		m := Member{ID: id, Topics: map[string]int{}}
		for _, t := range topics {
			m.Topics[t] = 1
		}
		ms = append(ms, m)
	}
	return ms
}

// numbered returns "m1 m2 ... mn".
func numbered(n int) string {
	ids := make([]string, n)
	for i := range ids {
		ids[i] = "m" + strconv.Itoa(i+1)
	}
	return strings.Join(ids, " ")
}

func partitions(topic string, n int) []Partition { return hostedOn(topic, make([]int32, n)...) }

// hostedOn returns a topic whose partitions are led by the brokers, which are also their first replicas.
func hostedOn(topic string, brokers ...int32) []Partition {
	ps := make([]Partition, len(brokers))
	for i, b := range brokers {
		ps[i] = Partition{kafka.TopicPartition{Topic: topic, Partition: int32(i)}, b, b}
	}
	return ps
}

// brief renders the members that got anything, as in "a:t0,u1 b:t1".
func brief(g Group, a Assignment) string {
	var shares []string
	for _, m := range newLayout(g).members {
		var names []string
		for _, tp := range a[m.ID] {
			names = append(names, fmt.Sprintf("%.1s%d", tp.Topic, tp.Partition))
		}
		if names != nil {
			shares = append(shares, m.ID+":"+strings.Join(names, ","))
		}
	}
	return strings.Join(shares, " ")
}

// drawGroup draws a group with a previous assignment that may name lost
// members, lost partitions and dropped subscriptions.
func drawGroup(t *rapid.T, maxMembers, maxTopics, maxPartitions int, equal bool) Group {
	g := Group{Previous: Assignment{}}
	topics := strings.Fields("t u v w x y z")[:rapid.IntRange(1, maxTopics).Draw(t, "topics")]
	g.Members = members(numbered(rapid.IntRange(1, maxMembers).Draw(t, "members")), topics...)
	for _, topic := range topics {
		ps := partitions(topic, rapid.IntRange(1, maxPartitions+1).Draw(t, "partitions"))
		for _, p := range ps {
			id := "m" + strconv.Itoa(rapid.IntRange(0, len(g.Members)).Draw(t, "previous"))
			g.Previous[id] = append(g.Previous[id], p.TopicPartition)
		}
		g.Partitions = append(g.Partitions, ps[:len(ps)-1]...)
		for _, m := range g.Members {
			if !equal && rapid.Bool().Draw(t, "unsubscribed") {
				delete(m.Topics, topic)
			}
		}
	}
	return g
}

// moves counts the partitions that a's owners did not have before.
func moves(previous, a Assignment) int {
	was := map[kafka.TopicPartition]string{}
	for id, share := range previous {
		for _, tp := range share {
			was[tp] = id
		}
	}
	n := 0
	for id, share := range a {
		for _, tp := range share {
			if was[tp] != id {
				n++
			}
		}
	}
	return n
}

// spread returns the largest share of the topic (or of all, for "") less the smallest.
func spread(a Assignment, topic string) int {
	least, most := 1<<30, 0
	for _, share := range a {
		n := 0
		for _, tp := range share {
			if topic == "" || tp.Topic == topic {
				n++
			}
		}
		least, most = min(least, n), max(most, n)
	}
	return most - least
}
