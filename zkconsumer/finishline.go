package zkconsumer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/zkconsumer/kafka/internal/cluster"
	"github.com/zkconsumer/kafka/internal/fetch"
	"github.com/zkconsumer/kafka/internal/fetch/record"
	"github.com/zkconsumer/kafka/offsets"
	"github.com/zkconsumer/kafka/registry"
)

// finishLine is the log ends at which [WithStopAtEnd] stops.
type finishLine struct {
	// ends is nil until the brokers have answered, and then holds the partitions whose
	// stored offsets have not been seen to pass their ends.
	ends    map[TopicPartition]int64
	asking  bool // a background question is out
	checkAt time.Time
	trouble error

	waitLogged time.Time
}

const (
	ownCheckInterval   = 10 * time.Millisecond
	groupCheckInterval = 200 * time.Millisecond
)

func (m *member) checkFinishLine() {
	f, s := &m.finish, m.session
	if !m.cfg.stopAtEnd || f.asking || s.subscribed == nil || !m.due(f.checkAt) {
		return
	}
	if f.ends == nil {
		if len(s.missing) > 0 {
			m.dispatcher.Stop(fmt.Errorf("%w: %s", ErrUnknownTopic, strings.Join(s.missing, ", ")))
			return
		}
		partitions := s.subscribed
		m.askAboutEnds(func(ctx context.Context) (func(), error) {
			ends, err := m.findEnds(ctx, partitions)
			return func() { f.ends = ends }, err
		})
		return
	}

	others := map[TopicPartition]int64{}
	for tp, end := range f.ends {
		_, exists := slices.BinarySearchFunc(s.subscribed, tp, TopicPartition.Compare)
		switch h := m.holdings[tp]; {
		case !exists: // its topic has been deleted
		case h == nil && !s.want[tp]:
			others[tp] = end
		case h == nil || h.phase != running || !h.kept() || h.seekTo != nil || !h.lane.Delivered(end),
			h.txn != nil && h.progress().Offset < end:
			f.checkAt = time.Now().Add(ownCheckInterval)
			m.due(f.checkAt)
			return
		}
	}
	if len(others) == 0 {
		m.log.Info("reached the end of the log")
		m.dispatcher.Stop(nil)
		return
	}
	if time.Since(f.waitLogged) > roundsBetweenLogs*monitorInterval {
		f.waitLogged = time.Now()
		m.log.Info("at the end of the log, and waiting for the other members' offsets", "partitions", listPartitions(slices.Collect(maps.Keys(others))))
	}
	_ = m.commitAll() // the others may be waiting for our offsets; a failure is reported
	f.checkAt = time.Now().Add(groupCheckInterval)
	m.askAboutEnds(func(ctx context.Context) (func(), error) {
		passed, err := m.findPassed(ctx, s.group, others)
		return func() { maps.DeleteFunc(f.ends, func(tp TopicPartition, _ int64) bool { return passed[tp] }) }, err
	})
}

// askAboutEnds runs a question in the background and, unless it fails, its answer on the loop.
func (m *member) askAboutEnds(question func(context.Context) (answer func(), err error)) {
	f := &m.finish
	f.asking = true
	m.tasks.Go(func() {
		ctx, cancel := context.WithTimeout(m.working, brokerTimeout)
		defer cancel()
		answer, err := question(ctx)
		m.post(func() {
			if err == nil {
				answer()
			} else {
				m.reportChange("cannot tell whether the group is at the end; trying again", f.trouble, err)
				f.checkAt = m.later()
			}
			f.asking, f.trouble = false, err
		})
	})
}

// findEnds leaves out the partitions that are empty.
func (m *member) findEnds(ctx context.Context, partitions []TopicPartition) (map[TopicPartition]int64, error) {
	ends, endErr := m.cluster.ListOffsets(ctx, partitions, m.logEnd())
	starts, startErr := m.cluster.ListOffsets(ctx, partitions, cluster.Earliest)
	remaining := make(map[TopicPartition]int64, len(ends))
	for tp, end := range ends {
		if starts[tp] < end {
			remaining[tp] = end
		}
	}
	return remaining, errors.Join(endErr, startErr)
}

// findPassed returns partitions whose stored offsets have come to their ends. It
// stops at the first that has not, since the member must wait for that one anyway.
func (m *member) findPassed(ctx context.Context, group *registry.Group, ends map[TopicPartition]int64) (map[TopicPartition]bool, error) {
	passed := map[TopicPartition]bool{}
	for tp, end := range ends {
		offset, err := group.Offset(tp)
		if err != nil {
			return nil, err
		}
		resume, err := m.committer.Resume(ctx, []offsets.Stored{{TopicPartition: tp, Progress: offsets.Progress{Offset: offset}}})
		if err != nil {
			return nil, err
		}
		if offset = resume[0].Offset; offset < end && (offset == registry.NoOffset || !m.holdsNoMessage(ctx, tp, offset, end)) {
			break
		}
		passed[tp] = true
	}
	return passed, nil
}

// holdsNoMessage reports whether only markers, aborted messages and gaps lie from
// offset up to end. Legacy members and manual acknowledgement stop before those.
func (m *member) holdsNoMessage(ctx context.Context, tp TopicPartition, offset, end int64) bool {
	settings := m.cfg.fetch
	settings.Budget, settings.Logger = 64<<10, m.log
	fetcher := fetch.New(m.cluster, settings)
	defer fetcher.Close()
	stream := fetcher.Open(tp, offset)
	defer stream.Close()
	var first [1]record.Record
	for {
		switch n, err := stream.Read(first[:]); {
		case n > 0:
			return first[0].Offset >= end
		case err != nil:
			return false
		case stream.Position() >= end:
			return true
		}
		select {
		case <-stream.Ready():
		case <-ctx.Done():
			return false
		}
	}
}
