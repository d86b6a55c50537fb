package fetch

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/zkconsumer/kafka"
	"github.com/zkconsumer/kafka/internal/cluster"
	"github.com/zkconsumer/kafka/internal/fetch/record"
)

// checks are the doubts about a stream's next offset.
type checks uint8

const (
	checkEpoch checks = 1 << iota // the leader may have changed, and lost records
	checkRange                    // a broker called it out of range
)

// check asks the leader about the offsets of the unchecked streams.
func (l *lane) check() error {
	f, b := l.f, l.b
	asks := map[kafka.TopicPartition]ask{}
	epochs := map[kafka.TopicPartition]cluster.EpochQuery{}
	var ranged []kafka.TopicPartition

	f.mu.Lock()
	for s := range b.unchecked {
		if s.need != needCheck {
			delete(b.unchecked, s)
			continue
		}
		if _, taken := asks[s.tp]; taken {
			continue
		}
		asks[s.tp] = newAsk(s, 0)
		if s.checks&checkEpoch != 0 && s.fetched.epoch != cluster.NoEpoch {
			epochs[s.tp] = cluster.EpochQuery{Epoch: s.fetched.epoch, CurrentEpoch: s.leader.Epoch}
		}
		if s.checks&checkRange != 0 {
			ranged = append(ranged, s.tp)
		}
	}
	f.mu.Unlock()

	epochEnds, err := l.conn.EpochEnds(l.ctx, epochs)
	if err != nil {
		return err
	}
	var starts, ends map[kafka.TopicPartition]cluster.Offset
	if len(ranged) > 0 {
		if starts, err = l.conn.ListOffsets(l.ctx, ranged, cluster.Earliest); err != nil {
			return err
		}
		if ends, err = l.conn.ListOffsets(l.ctx, ranged, cluster.Latest); err != nil {
			return err
		}
	}

	f.mu.Lock()
	defer f.mu.Unlock()
	for tp, a := range asks {
		if !a.current() {
			continue
		}
		s := a.stream
		delete(b.unchecked, s)
		epochEnd, askedEpoch := epochEnds[tp]
		start, end := starts[tp], ends[tp]
		if err := cmp.Or(epochEnd.Err, start.Err, end.Err); err != nil {
			f.fail(s, err)
			continue
		}
		doubted := s.checks&checkRange != 0
		s.checks = 0
		switch at := s.fetched.divergence(epochEnd); {
		case askedEpoch && at < s.next:
			if s.perhapsRecreated() {
				at = 0
			}
			f.finish(s, &TruncatedError{Offset: s.next, DivergedAt: at})
		case doubted && (s.next < start.Offset || s.next > end.Offset):
			f.finish(s, &OutOfRangeError{Offset: s.next, Start: start.Offset, End: end.Offset})
		default:
			f.update(s)
		}
	}
	return nil
}

// perhapsRecreated reports whether a log that has shrunk may be a new topic's,
// and so wholly unread. A broker also calls a partition unknown when its replica
// has been moved away, so that sign is the last resort.
func (s *Stream) perhapsRecreated() bool {
	switch {
	case s.topicID != cluster.TopicID{}:
		return false
	case s.leader.Epoch != cluster.NoEpoch:
		return s.leader.Epoch <= s.fetched.epoch // an election would have raised it
	default:
		return s.vanished
	}
}

// lineage places an offset in the history of leaders: no record before it was
// written after epoch, and none that was read before since was written in it.
type lineage struct {
	epoch int32
	since int64
}

// extend takes in the batches that were fetched from an offset.
func (l *lineage) extend(batches record.Extent, from int64) {
	if batches.Epoch != l.epoch || batches.EpochFrom > from {
		*l = lineage{batches.Epoch, max(from, batches.EpochFrom)}
	}
}

// divergence returns the offset from which the leader's log may differ from
// what was read, given where the leader says that l's epoch ends.
func (l lineage) divergence(end cluster.Offset) int64 {
	switch {
	case end.Offset < 0:
		return math.MaxInt64
	case end.Epoch != cluster.NoEpoch && end.Epoch < l.epoch:
		return min(end.Offset, l.since) // the leader has nothing of that epoch
	default:
		return end.Offset
	}
}

// upkeep drops the broker if it has no streams. Otherwise it refreshes the log
// ends of the streams that no request has covered lately, so that the lag of a
// stalled reader is seen to grow.
func (l *lane) upkeep() {
	f, b := l.f, l.b
	stale := map[kafka.TopicPartition]*Stream{}
	f.mu.Lock()
	if len(b.streams) == 0 {
		delete(f.brokers, b.addr)
		b.stop()
	}
	began := time.Now()
	for s := range b.streams {
		if s.need != needPoll && s.logEnd >= 0 && began.Sub(s.logEndAt) > upkeepEvery/2 {
			stale[s.tp] = s
		}
	}
	f.mu.Unlock()

	isStale := func(n need) bool { return n != needPoll }
	if len(stale) == 0 || !l.connect(isStale) {
		return
	}
	at := cluster.LatestStable
	if f.cfg.ReadUncommitted {
		at = cluster.Latest
	}
	ends, err := l.conn.ListOffsets(l.ctx, slices.Collect(maps.Keys(stale)), at)
	if err != nil {
		l.broke(isStale, err)
		return
	}

	f.mu.Lock()
	defer f.mu.Unlock()
	for tp, s := range stale {
		switch end := ends[tp]; {
		case s.broker != b || s.final != nil || s.logEndAt.After(began):
		case end.Err != nil:
			f.fail(s, end.Err)
		default:
			s.logEnd = end.Offset
			if !isDataFault(s.fault) {
				s.heal()
			}
			f.update(s)
		}
	}
}
