package balancer_test

import (
	"fmt"

	"github.com/zkconsumer/kafka"
	"github.com/zkconsumer/kafka/balancer"
)

func logPartitions(n int32) []balancer.Partition {
	var partitions []balancer.Partition
	for i := range n {
		partitions = append(partitions, balancer.Partition{TopicPartition: kafka.TopicPartition{Topic: "log", Partition: i}})
	}
	return partitions
}

// When a third member joins, the other two give up one partition each.
func ExampleSticky() {
	log := map[string]int{"log": 1}
	group := balancer.Group{
		Members:    []balancer.Member{{ID: "a", Topics: log}, {ID: "b", Topics: log}},
		Partitions: logPartitions(6),
	}
	group.Previous = balancer.Sticky().Assign(group)
	fmt.Println(group.Previous)

	group.Members = append(group.Members, balancer.Member{ID: "c", Topics: log})
	fmt.Println(balancer.Sticky().Assign(group))
	// Output:
	// map[a:[log/0 log/2 log/4] b:[log/1 log/3 log/5]]
	// map[a:[log/2 log/4] b:[log/3 log/5] c:[log/0 log/1]]
}

// A strategy of one's own: the subscriber with the lowest id reads a whole
// topic, and the others stand by.
func ExampleStrategyFunc() {
	standby := balancer.StrategyFunc(func(g balancer.Group) balancer.Assignment {
		assignment := balancer.Assignment{}
		for _, p := range g.Partitions {
			active := ""
			for _, m := range g.Members {
				if m.Topics[p.Topic] > 0 && (active == "" || m.ID < active) {
					active = m.ID
				}
			}
			if active != "" {
				assignment[active] = append(assignment[active], p.TopicPartition)
			}
		}
		return assignment
	})

	log := map[string]int{"log": 1}
	group := balancer.Group{
		Members:    []balancer.Member{{ID: "b", Topics: log}, {ID: "a", Topics: log}},
		Partitions: logPartitions(2),
	}
	assignment := standby.Assign(group)
	fmt.Println(assignment, balancer.Validate(group, assignment))
	// Output: map[a:[log/0 log/1]] <nil>
}
