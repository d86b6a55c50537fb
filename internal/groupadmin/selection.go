package groupadmin

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/zkconsumer/kafka"
	"github.com/zkconsumer/kafka/registry"
)

// Selection is a topic, or some of its partitions.
type Selection struct {
	topic  string
	ranges []partitionRange // none means all
}

type partitionRange struct{ first, last int32 }

// ParseSelection reads "topic" or "topic:0,1,4-7".
func ParseSelection(text string) (Selection, error) {
	topic, list, some := strings.Cut(strings.TrimSpace(text), ":")
	if err := registry.ValidateName(topic); err != nil {
		return Selection{}, err
	}
	s := Selection{topic: topic}
	if !some {
		return s, nil
	}
	for item := range strings.SplitSeq(list, ",") {
		from, to, isRange := strings.Cut(strings.TrimSpace(item), "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.ParseUint(from, 10, 31)
		last, lastErr := strconv.ParseUint(to, 10, 31)
		if firstErr != nil || lastErr != nil || first > last {
			return Selection{}, fmt.Errorf("%.40q is not a partition or a range; write %s:0,1,4-7", item, topic)
		}
		s.ranges = append(s.ranges, partitionRange{int32(first), int32(last)})
	}
	return s, nil
}

// selected returns the sorted partitions that selections name, or all the group's.
func (a *Admin) selected(ctx context.Context, g *group, selections []Selection) ([]kafka.TopicPartition, catalogue, error) {
	if len(selections) == 0 {
		return a.partitions(ctx, g)
	}
	topics := make([]string, len(selections))
	for i, s := range selections {
		topics[i] = s.topic
	}
	known, err := a.catalogue(ctx, topics)
	if err != nil {
		return nil, known, err
	}
	counts := known
	if counts.partitions == nil { // nobody can say, so go by the offsets
		counts.partitions = map[string]int32{}
		for _, tp := range g.stored() {
			if tp.Partition == counts.partitions[tp.Topic] {
				counts.partitions[tp.Topic]++
			}
		}
	}
	var partitions []kafka.TopicPartition
	for _, s := range selections {
		all := counts.partitionsOf(s.topic)
		if len(all) == 0 {
			return nil, known, fmt.Errorf("cannot find topic %s", s.topic)
		}
		if len(s.ranges) == 0 {
			partitions = append(partitions, all...)
		}
		for _, r := range s.ranges {
			if int(r.last) >= len(all) {
				return nil, known, fmt.Errorf("cannot find partition %d of topic %s, whose last is %d", r.last, s.topic, len(all)-1)
			}
			partitions = append(partitions, all[r.first:r.last+1]...)
		}
	}
	slices.SortFunc(partitions, kafka.TopicPartition.Compare)
	return slices.Compact(partitions), known, nil
}
