package zkconsumer

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	monitorInterval = 2 * time.Second
	// A stall is logged once it has lasted a round, and then every so many rounds.
	roundsBetweenLogs = 15
	maxStallsLogged   = 5
)

// monitor says in the log why the member is not consuming, and keeps the lag of
// partitions that are not being read up to date. It runs beside the loop, so that it
// also speaks while that waits for ZooKeeper.
func (m *member) monitor() {
	m.tasks.Go(func() {
		for m.sleep(monitorInterval) {
			m.refreshLogEnds()
		}
	})
	var rounds map[TopicPartition]int // for how long each has been stalled; the zero key is the member
	for m.sleep(monitorInterval) {
		stats := m.consumer.Stats()
		last := rounds
		rounds = map[TopicPartition]int{}
		isDue := func(tp TopicPartition, reason string) bool {
			if reason == "" {
				return false
			}
			rounds[tp] = last[tp] + 1
			return rounds[tp]%roundsBetweenLogs == 2
		}
		if isDue(TopicPartition{}, stats.Stalled) {
			m.log.Warn("the member is stalled", "reason", stats.Stalled)
		}
		due := slices.DeleteFunc(stats.Partitions, func(p PartitionStats) bool { return !isDue(p.TopicPartition, p.Stalled) })
		for _, p := range due[:min(len(due), maxStallsLogged)] {
			m.log.Warn("a partition is stalled", "partition", p.String(), "reason", p.Stalled, "stalled", len(due))
		}
	}
}

// refreshLogEnds asks about the partitions that are behind. One that has caught up
// is being fetched, and learns the end from that.
func (m *member) refreshLogEnds() {
	sources := map[TopicPartition]*source{}
	var behind []TopicPartition
	for _, p := range m.view.Load().partitions {
		if p.lane != nil && p.lane.Status().Position != p.source.stream.Load().Status().LogEnd {
			sources[p.tp], behind = p.source, append(behind, p.tp)
		}
	}
	if len(behind) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(m.working, brokerTimeout)
	defer cancel()
	ends, _ := m.cluster.ListOffsets(ctx, behind, m.logEnd()) // fetching reports a broker that is down
	for tp, end := range ends {
		sources[tp].logEnd.Store(end)
	}
}

// listPartitions names a few partitions, for a log line or an error.
func listPartitions(partitions []TopicPartition) string {
	const most = 8
	var names []string
	for _, tp := range slices.SortedFunc(slices.Values(partitions), TopicPartition.Compare)[:min(len(partitions), most)] {
		names = append(names, tp.String())
	}
	if len(partitions) > most {
		names = append(names, fmt.Sprintf("and %d more", len(partitions)-most))
	}
	return strings.Join(names, ", ")
}
