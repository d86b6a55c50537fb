package fetch

import (
	"errors"
	"fmt"
	"time"

	"github.com/IBM/sarama"

	"github.com/zkconsumer/kafka/internal/cluster"
	"github.com/zkconsumer/kafka/internal/fetch/record"
)

// receive gives a partition's records to its stream, or drops them if it has no
// use or no room for them.
func (l *lane) receive(w *wire, asked ask, got answer) {
	if asked.stream == nil || got.topicID != (cluster.TopicID{}) && got.topicID != asked.leader.TopicID {
		w.skip(got.size)
		return
	}
	var firstBatch int64
	if got.size >= record.FrameBytes {
		firstBatch = record.Scan(w.peek(record.FrameBytes)).Cut
	}
	if w.err != nil || !l.admit(asked, got, firstBatch) {
		w.skip(got.size)
		return
	}
	set := record.Buffer(got.size)
	if w.fill(set); w.err != nil {
		set = nil
	}
	l.f.deliver(asked, got, set)
}

// admit takes in all of an answer but its records, whose first batch has the
// given size. If it returns true, room is reserved for them and deliver must follow.
func (l *lane) admit(asked ask, got answer, firstBatch int64) bool {
	f := l.f
	f.mu.Lock()
	defer f.mu.Unlock()
	s := asked.stream
	if !asked.current() {
		return false
	}
	defer f.update(s)
	granted := s.reserved
	if l.polls && s.need != needPoll {
		return false
	}
	s.reserved = 0

	if err := cluster.CodeError(got.code); err != nil {
		f.refused(s, err)
		return false
	}
	f.heard(s, got)

	size := int64(got.size)
	switch {
	case firstBatch > int64(f.cfg.MaxBatchBytes):
		f.fail(s, fmt.Errorf("at offset %d: %w", s.next, record.TooLarge(firstBatch, f.cfg.MaxBatchBytes)))
		return false
	case size < record.FrameBytes:
		l.missed(s, asked, got)
		return false
	}
	s.barren = false
	s.shape.noteBatch(firstBatch)
	if granted == 0 {
		s.allowance = s.inflationOf(size)
	}
	cost := size + chunkOverhead + s.allowance
	hasRoom := size <= int64(asked.size) && granted > 0 || f.budget.fits(cost-granted) ||
		s.charged+cost <= int64(f.budget.slice(len(f.streams)))
	if firstBatch > size || !hasRoom {
		s.nextBytes, s.stride = firstBatch, firstBatch
		s.turn++
		return false
	}
	s.reserved = cost
	return true
}

// refused handles an error code. An offset that is said to be out of range is
// checked with the leader as fresh metadata names it, since a deposed or
// lagging broker says the same. f.mu is held.
func (f *Fetcher) refused(s *Stream, err error) {
	const unknownTopicID = sarama.KError(100)
	switch {
	case errors.Is(err, sarama.ErrOffsetOutOfRange):
		s.checks |= checkRange
	case errors.Is(err, unknownTopicID):
		err = sarama.ErrUnknownTopicOrPartition
	case errors.Is(err, sarama.ErrInvalidMessage):
		err = fmt.Errorf("at offset %d: the broker cannot read its log: %w", s.next, err)
	}
	f.fail(s, err)
}

// heard notes an answer without an error. f.mu is held.
func (f *Fetcher) heard(s *Stream, got answer) {
	s.logEnd, s.logEndAt = got.end, time.Now()
	if !f.cfg.ReadUncommitted && got.stable >= 0 {
		s.logEnd = got.stable
	}
	s.topicID = s.leader.TopicID
	if s.fetched.epoch == cluster.NoEpoch && s.leader.Epoch != cluster.NoEpoch {
		s.fetched = lineage{s.leader.Epoch, s.next}
		if s.position == s.next {
			s.consumed = s.fetched
		}
	}
	s.unheard, s.vanished = false, false
	if !isDataFault(s.fault) {
		s.heal()
	}
}

// missed handles an answer without records. From version 3 on, brokers give
// only the first partition with records a batch that is larger than it asked
// for; the others get nothing, and no hint of the size. f.mu is held.
func (l *lane) missed(s *Stream, asked ask, got answer) {
	f := l.f
	behind := s.next < s.logEnd
	s.barren = behind && got.first
	if behind && !got.first && !l.polls {
		guess := max(2*int64(asked.size), s.shape.batch+s.shape.batch/16)
		s.nextBytes = min(guess, int64(f.cfg.MaxBatchBytes), max(2*s.shape.batch, f.budget.largestFetch()))
	}
}

// deliver queues an admitted set for its reader. set is nil if the connection broke.
func (f *Fetcher) deliver(asked ask, got answer, set []byte) {
	extent := record.Scan(set)

	f.mu.Lock()
	defer f.mu.Unlock()
	s := asked.stream
	if s.turn != asked.turn {
		return
	}
	defer f.update(s)
	s.reserved = 0
	s.turn++
	switch {
	case set == nil:
		return
	case extent.Batches == 0 || extent.End <= s.next:
		f.fail(s, fmt.Errorf("at offset %d: %w: no batch in the broker's answer reaches that offset", s.next, record.ErrCorrupt))
		return
	default:
		s.fetched.extend(extent, s.next)
		s.next = extent.End
		s.stride, s.nextBytes = int64(extent.Bytes/extent.Batches), extent.Cut
		if extent.Cut == 0 || extent.Cut > int64(f.cfg.MaxBatchBytes) {
			s.nextBytes = s.stride
		}
	}

	now := time.Now()
	c := chunk{set[:extent.Bytes], got.aborted, int64(len(set)) + chunkOverhead, s.allowance, extent.Compressed, now}
	if s.hungry && s.unread() == 0 {
		s.touched = now
	}
	s.queue = append(s.queue, c)
	s.queued += c.cost
	s.served = true
	f.budget.noteFetched(c.cost, now)
	s.ready.raise()
}
