package zkconsumer

import (
	"errors"
	"log/slog"
	"sync/atomic"

	"github.com/zkconsumer/kafka/internal/fetch"
	"github.com/zkconsumer/kafka/internal/fetch/record"
)

// source is a partition's stream for its lane, with the out-of-range policy applied.
type source struct {
	member *member
	tp     TopicPartition
	stream atomic.Pointer[fetch.Stream]
	// logEnd is the end as last asked for. A stream that is not read learns no new one.
	logEnd atomic.Int64
}

func (m *member) openSource(tp TopicPartition, offset int64) *source {
	s := &source{member: m, tp: tp}
	s.logEnd.Store(-1)
	s.stream.Store(m.fetcher.Open(tp, offset))
	return s
}

func (s *source) Ready() <-chan struct{} { return s.stream.Load().Ready() }
func (s *source) Position() int64        { return s.stream.Load().Position() }
func (s *source) Close()                 { s.stream.Load().Close() }

func (s *source) Rewind(offset int64) {
	s.Close()
	s.stream.Store(s.member.fetcher.Open(s.tp, offset))
}

// Read passes over a gap ahead, so that messages still in memory are not dropped.
// Going back takes a new lane, so that gap is the lane's final error.
func (s *source) Read(dst []record.Record) (int, error) {
	n, err := s.stream.Load().Read(dst)
	if err == nil {
		return n, nil
	}
	gap := s.gapOf(err)
	if gap == nil {
		return n, err
	}
	if s.member.cfg.outOfRange == StopOnOutOfRange {
		s.member.report("the position is outside the log", gap)
		return n, gap
	}
	s.member.report("the position is outside the log", gap, slog.Int64("resume_at", gap.ResumeAt))
	if gap.Kind != GapExpired {
		return n, gap
	}
	s.Rewind(gap.ResumeAt)
	return n, nil
}

func (s *source) gapOf(err error) *GapError {
	if e, ok := errors.AsType[*fetch.TruncatedError](err); ok {
		return &GapError{TopicPartition: s.tp, Kind: GapTruncated, Offset: e.Offset, Size: e.Offset - e.DivergedAt, ResumeAt: e.DivergedAt}
	}
	e, ok := errors.AsType[*fetch.OutOfRangeError](err)
	if !ok {
		return nil
	}
	gap := &GapError{TopicPartition: s.tp, Kind: GapExpired, Offset: e.Offset, Size: e.Start - e.Offset, ResumeAt: e.Start}
	if e.Offset >= e.Start {
		gap.Kind, gap.Size = GapBeyondEnd, e.Offset-e.End
	}
	if s.member.cfg.outOfRange == ResumeAtLatest {
		gap.ResumeAt = e.End
	}
	return gap
}
