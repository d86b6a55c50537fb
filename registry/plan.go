package registry

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/zkconsumer/kafka"
)

// Plan is the assignment that a group of our own members has agreed on: each
// member's sorted partitions, with an entry for idle members too. It only steers;
// the claims are what exclude.
type Plan map[string][]kafka.TopicPartition

const (
	planFormat = 1
	// maxPlanPartitions bounds what a damaged plan can make a member allocate.
	maxPlanPartitions = 1 << 20
	maxPlanBytes      = 1000 << 10
)

// storedPlan lists each member's partitions of each topic as ranges: "0-3,7".
type storedPlan struct {
	Version int                          `json:"version"`
	Members map[string]map[string]string `json:"members"`
}

type parsedPlan struct {
	node znode
	plan Plan
}

// Plan returns the stored plan, which the caller must not change, with a number
// that changes when it does, and watches it. A plan that is absent or unreadable is
// nil. Members and topics read after it are at least as new as what it was made from.
func (g *Group) Plan() (plan Plan, generation int64, err error) {
	z, err := g.session.watch(g.root + planNode)
	if err != nil {
		return nil, 0, err
	}
	if z.stat.Mzxid != g.plan.node.stat.Mzxid {
		g.plan = parsedPlan{z, decodePlan(z.data)}
	}
	return g.plan.plan, z.stat.Mzxid, nil
}

// SavePlan replaces the plan that [Group.Plan] last returned, and reports false if
// another member was quicker.
func (g *Group) SavePlan(plan Plan) (bool, error) {
	data := encodePlan(plan)
	if len(data) > maxPlanBytes {
		return false, fmt.Errorf("the group's assignment takes %d bytes, and a znode holds %d; split the group", len(data), maxPlanBytes)
	}
	_, err := g.asMember(put(g.root+planNode, data, g.plan.node))
	if isConflict(err) {
		return false, nil
	}
	return err == nil, err
}

func encodePlan(plan Plan) []byte {
	stored := storedPlan{Version: planFormat, Members: make(map[string]map[string]string, len(plan))}
	for id, partitions := range plan {
		topics := map[string]string{}
		var text []byte
		for first := 0; first < len(partitions); {
			topic, last := partitions[first].Topic, first
			for last+1 < len(partitions) && partitions[last+1].Topic == topic && partitions[last+1].Partition == partitions[last].Partition+1 {
				last++
			}
			text = strconv.AppendInt(append(text, ','), int64(partitions[first].Partition), 10)
			if last > first {
				text = strconv.AppendInt(append(text, '-'), int64(partitions[last].Partition), 10)
			}
			if first = last + 1; first == len(partitions) || partitions[first].Topic != topic {
				topics[topic], text = string(text[1:]), text[:0]
			}
		}
		stored.Members[id] = topics
	}
	data, _ := json.Marshal(stored)
	return data
}

func decodePlan(data []byte) Plan {
	var stored storedPlan
	if json.Unmarshal(data, &stored) != nil || stored.Version != planFormat {
		return nil
	}
	plan, total := make(Plan, len(stored.Members)), 0
	for id, topics := range stored.Members {
		var partitions []kafka.TopicPartition
		for _, topic := range slices.Sorted(maps.Keys(topics)) {
			partitions = slices.Grow(partitions, strings.Count(topics[topic], ",")+1)
			floor := int32(-1)
			for span := range strings.SplitSeq(topics[topic], ",") {
				from, to, isRange := strings.Cut(span, "-")
				if !isRange {
					to = from
				}
				first, firstOK := parsePartition(topic, from)
				last, lastOK := parsePartition(topic, to)
				count := int(last.Partition) - int(first.Partition) + 1
				if total += count; !firstOK || !lastOK || first.Partition <= floor || count < 1 || total > maxPlanPartitions {
					return nil
				}
				for i := range int32(count) {
					partitions = append(partitions, kafka.TopicPartition{Topic: topic, Partition: first.Partition + i})
				}
				floor = last.Partition
			}
		}
		plan[id] = partitions
	}
	return plan
}
