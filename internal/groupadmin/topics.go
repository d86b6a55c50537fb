package groupadmin

import (
	"context"
	"maps"
	"slices"

	"github.com/zkconsumer/kafka"
	"github.com/zkconsumer/kafka/internal/cluster"
	"github.com/zkconsumer/kafka/registry"
)

// offsetMap holds one offset for each of some partitions.
type offsetMap = map[kafka.TopicPartition]int64

func offsetIn(offsets offsetMap, tp kafka.TopicPartition) Number {
	if offset, ok := offsets[tp]; ok {
		return Number(offset)
	}
	return Unknown
}

func sortedPartitions[V any](byPartition map[kafka.TopicPartition]V) []kafka.TopicPartition {
	return slices.SortedFunc(maps.Keys(byPartition), kafka.TopicPartition.Compare)
}

// catalogue is what is known of some of the cluster's topics.
type catalogue struct {
	// partitions has the count for each topic that exists. It is nil if nobody can say,
	// which happens when brokers given by address are down.
	partitions map[string]int32
}

// lacks reports whether a partition is known not to exist.
func (c catalogue) lacks(tp kafka.TopicPartition) bool {
	return c.partitions != nil && tp.Partition >= c.partitions[tp.Topic]
}

func (c catalogue) partitionsOf(topic string) []kafka.TopicPartition {
	partitions := make([]kafka.TopicPartition, c.partitions[topic])
	for i := range partitions {
		partitions[i] = kafka.TopicPartition{Topic: topic, Partition: int32(i)}
	}
	return partitions
}

// catalogue looks up the named topics, and those that the members subscribe to.
func (a *Admin) catalogue(ctx context.Context, topics []string, members ...registry.Member) (catalogue, error) {
	counts := map[string]int32{}
	if !a.discovers() {
		all, err := a.brokersTopics(ctx)
		if err != nil {
			return catalogue{}, context.Cause(ctx) // the callers report brokers that are down
		}
		for _, topic := range withSubscribed(topics, members, slices.Collect(maps.Keys(all))) {
			if len(all[topic]) > 0 {
				counts[topic] = int32(len(all[topic]))
			}
		}
		return catalogue{counts}, nil
	}

	session, err := a.session(ctx)
	if err != nil {
		return catalogue{}, err
	}
	var all []string
	if slices.ContainsFunc(members, func(m registry.Member) bool { return m.Subscription.ByPattern() }) {
		if all, err = session.Topics().Names(); err != nil {
			return catalogue{}, err
		}
	}
	partitions, err := session.Topics().Partitions(withSubscribed(topics, members, all))
	for _, p := range partitions {
		counts[p.Topic]++
	}
	return catalogue{counts}, err
}

func (a *Admin) brokersTopics(ctx context.Context) (map[string][]int32, error) {
	brokers, err := a.brokers(ctx)
	if err != nil {
		return nil, err
	}
	ctx, cancel := a.step(ctx)
	defer cancel()
	return brokers.Topics(ctx)
}

// withSubscribed returns the legal names among topics and the members' subscriptions,
// sorted and without repeats.
func withSubscribed(topics []string, members []registry.Member, all []string) []string {
	names := slices.Clone(topics)
	for _, member := range members {
		streams, _ := member.Subscription.Expand(all) // a pattern that only Java can read adds nothing
		names = slices.AppendSeq(names, maps.Keys(streams))
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return registry.ValidateName(name) != nil })
}

func topicsOf(partitions []kafka.TopicPartition) []string {
	topics := make([]string, len(partitions))
	for i, tp := range partitions {
		topics[i] = tp.Topic
	}
	return slices.Compact(topics)
}

// listOffsets returns what it got, and an error for the rest.
func (a *Admin) listOffsets(ctx context.Context, partitions []kafka.TopicPartition, at int64) (offsetMap, error) {
	if len(partitions) == 0 {
		return offsetMap{}, nil
	}
	brokers, err := a.brokers(ctx)
	if err != nil {
		return nil, err
	}
	ctx, cancel := a.step(ctx)
	defer cancel()
	return brokers.ListOffsets(ctx, partitions, at)
}

// logRanges holds the first offset and the end of the logs that answered.
type logRanges struct {
	starts, ends offsetMap
	err          error // why the others did not
}

// logRanges asks about those of the partitions that may exist.
func (a *Admin) logRanges(ctx context.Context, known catalogue, partitions []kafka.TopicPartition, end int64) logRanges {
	partitions = slices.DeleteFunc(slices.Clone(partitions), known.lacks)
	var r logRanges
	r.starts, r.err = a.listOffsets(ctx, partitions, cluster.Earliest)
	var err error
	if r.ends, err = a.listOffsets(ctx, sortedPartitions(r.starts), end); r.err == nil {
		r.err = err
	}
	return r
}

func (r logRanges) of(tp kafka.TopicPartition) (start, end Number, known bool) {
	start, end = offsetIn(r.starts, tp), offsetIn(r.ends, tp)
	return start, end, end != Unknown
}
