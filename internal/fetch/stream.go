package fetch

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/zkconsumer/kafka"
	"github.com/zkconsumer/kafka/internal/cluster"
	"github.com/zkconsumer/kafka/internal/fetch/record"
)

// Stream is one partition being read. Read and Position belong to one goroutine,
// the reader; the other methods may be called from any.
type Stream struct {
	f     *Fetcher
	tp    kafka.TopicPartition
	shape *shape
	ready signal

	returned int // the reader's: how many records the last Read returned
	// decoder is the reader's while reading is set, and otherwise under f.mu.
	decoder record.Decoder

	// The rest is under f.mu.

	position int64 // written by the reader alone
	consumed lineage
	closed   bool
	final    error

	// What has been fetched.
	current   chunk   // the one in the decoder
	queue     []chunk // those after it
	queued    int64   // their cost
	next      int64   // the offset after them all
	fetched   lineage
	logEnd    int64
	logEndAt  time.Time
	nextBytes int64 // the size of the batch at next, or a guess, or 0
	stride    int64 // the usual size of a batch, or 0
	unheard   bool  // its present leader has not answered yet
	barren    bool  // the leader has nothing at next, although it is before logEnd

	// What the reader is doing.
	reading bool
	hungry  bool      // its last Read found nothing
	dormant bool      // it lost its chunks, and has not asked for more since
	sharing bool      // its records point into current or the decoder's buffers
	copied  int64     // the size of its records, if they do not
	touched time.Time // when it last read, or was given something to read
	served  bool      // it has had a chunk
	boost   int64     // the fetch size that its speed has earned

	// Its part of the budget.
	reserved  int64
	allowance int64 // the part of reserved that is for decompressing
	inflates  int64 // what its next batch is known to decompress to, or 0
	charged   int64
	pinned    int64

	// Where it is fetched from.
	broker    *broker
	leader    cluster.Leader
	topicID   cluster.TopicID // of the topic that it has read from
	vanished  bool            // a broker has called the partition unknown since the last answer
	checks    checks          // to be made before it is fetched
	need      need
	turn      uint64 // changes whenever a request already sent has become useless
	filedTurn uint64 // the turn for which need was settled
	ticket    uint64 // its place in its broker's line
	waitingAt time.Time

	fault     error
	failures  int
	backoff   time.Duration
	retryAt   time.Time
	badOffset int64 // where a fault in the data is
}

// chunk is the whole batches of one response.
type chunk struct {
	set        []byte
	aborted    []record.Aborted
	cost       int64
	allowance  int64 // what the budget has agreed that it may decompress to
	compressed bool
	arrived    time.Time
}

// Status is a stream's state at one moment.
type Status struct {
	// LogEnd is the high watermark or, under read-committed, the last stable
	// offset; -1 until known. It may be a few seconds old while the reader is stalled.
	LogEnd int64
	// Err says why the stream is not being fetched, if a fault is the reason.
	Err error
}

// Ready is signalled when Read may have something. Signals may be spurious.
func (s *Stream) Ready() <-chan struct{} { return s.ready }

// Position returns the offset below which everything has been returned or holds
// no message. It can move on a Read that returns no record.
func (s *Stream) Position() int64 { return s.position }

// Status returns the stream's state.
func (s *Stream) Status() Status {
	s.f.mu.Lock()
	defer s.f.mu.Unlock()
	if s.final != nil {
		return Status{s.logEnd, s.final}
	}
	return Status{s.logEnd, s.fault}
}

// Close frees the stream's part of the budget. It does not block. After it, Read finds nothing.
func (s *Stream) Close() {
	f := s.f
	f.mu.Lock()
	defer f.mu.Unlock()
	if s.closed {
		return
	}
	s.closed = true
	delete(f.streams, s)
	delete(f.unplaced, s)
	if s.shape.streams--; s.shape.streams == 0 {
		delete(f.shapes, s.tp.Topic)
	}
	s.place(nil)
	if !s.reading {
		s.discard()
	}
	f.update(s)
}

// Read decodes records into dst without waiting for the network. When it returns
// none, wait on Ready. The records count against the budget until the next Read
// or Close; entries of dst that the last Read filled and this one does not are cleared.
//
// An error is final, and comes without records, after all earlier ones. It is an
// [*OutOfRangeError] or a [*TruncatedError]. Other faults are retried, and shown by Status.
func (s *Stream) Read(dst []record.Record) (n int, err error) {
	if len(dst) == 0 {
		return 0, nil
	}
	for more := true; more && n == 0; {
		var plan readPlan
		if plan, more, err = s.beginRead(); more {
			n = s.read(dst, plan)
		}
	}
	if stale := min(s.returned, len(dst)); stale > n {
		clear(dst[n:stale])
	}
	s.returned = n
	return n, err
}

// readPlan says how one Read may use memory.
type readPlan struct {
	share      bool  // return records in place; otherwise copy them out
	slice      int   // how many bytes to copy
	expected   int64 // what the decoder should allocate
	compressed bool
}

// beginRead releases the last records and takes the decoder, if it has work.
func (s *Stream) beginRead() (plan readPlan, ok bool, err error) {
	f := s.f
	f.mu.Lock()
	defer f.mu.Unlock()
	defer f.update(s)

	s.touched = time.Now()
	shared := s.sharing
	if s.returned > 0 {
		f.budget.released = s.touched
	}
	s.sharing, s.copied, s.dormant = false, 0, false
	if s.decoder.Done() {
		shared = false
		s.nextChunk()
	}
	if s.hungry = s.decoder.Done(); s.hungry {
		return plan, false, s.final
	}

	plan.compressed = s.current.compressed
	plan.slice = f.budget.slice(len(f.streams))
	plan.expected, _ = s.inflation()
	cost := s.current.cost + plan.expected
	plan.share = shared || cost <= int64(plan.slice) || f.budget.mayPin(cost-s.pinned)
	s.reading, s.sharing = true, plan.share
	return plan, true, nil
}

// nextChunk drops the finished chunk and starts the decoder on the next, if any.
func (s *Stream) nextChunk() {
	if s.current.set != nil {
		s.pace(s.touched.Sub(s.current.arrived))
	}
	s.current = chunk{}
	if len(s.queue) > 0 {
		s.current, s.queue[0] = s.queue[0], chunk{}
		s.queued -= s.current.cost
		if len(s.queue) == 1 {
			s.queue = s.queue[:0]
		} else {
			s.queue = s.queue[1:]
		}
	}
	s.decoder.Reset(s.current.set, s.position, s.current.aborted)
}

// read decodes outside the lock, then settles the account.
func (s *Stream) read(dst []record.Record, plan readPlan) int {
	f := s.f
	if plan.compressed {
		// What a batch will take is a guess until it is decompressed, so only
		// a few guesses may be open at once.
		f.inflating <- struct{}{}
		defer func() { <-f.inflating }()
	}
	limit, copied := math.MaxInt, 0
	if !plan.share {
		limit = plan.slice
	}
	n, err := s.decoder.Read(dst, limit)
	if !plan.share {
		copied = record.Detach(dst[:n])
	}

	f.mu.Lock()
	defer f.mu.Unlock()
	defer f.update(s)
	s.reading = false
	if s.closed {
		s.discard()
		return n
	}
	allocated := int64(s.decoder.Allocated())
	if plan.compressed {
		s.shape.noteInflation(allocated, s.current.cost)
	}
	f.budget.turnover += int64(copied)
	if plan.share && s.decoder.Done() {
		f.budget.turnover += s.current.cost + allocated
	}
	s.copied, s.sharing = int64(copied), plan.share && n > 0

	surprising := plan.compressed && allocated > 2*s.current.allowance+record.InflateAhead
	if err == nil && surprising && !f.budget.fits(allocated-plan.expected) {
		s.inflates = allocated
		return s.giveBack(dst[:n], plan)
	}
	s.current.allowance, s.inflates = max(s.current.allowance, allocated), 0
	s.advance(s.decoder.Position())
	if err != nil {
		s.badBatch(err)
	}
	if !s.decoder.Done() || len(s.queue) > 0 || s.final != nil {
		s.ready.raise()
	}
	return n
}

// advance moves the reader to an offset that the decoder has reached.
func (s *Stream) advance(position int64) {
	if position > s.position {
		switch epoch := s.decoder.Epoch(); {
		case epoch == s.fetched.epoch && s.fetched.since < position:
			s.consumed = s.fetched
		case epoch != s.consumed.epoch:
			s.consumed = lineage{epoch, s.position}
		}
		s.position = position
		if s.fault != nil && isDataFault(s.fault) && position > s.badOffset {
			s.heal()
		}
	}
}

// giveBack handles a batch that turned out far larger than there is room for.
// The reader keeps a copy of the first few records, and the rest is fetched
// again once there is room, now that the size is known.
func (s *Stream) giveBack(records []record.Record, plan readPlan) int {
	n := 0
	for size := 0; n < len(records) && size < plan.slice; n++ {
		size += records[n].Size()
	}
	if n == len(records) {
		s.advance(s.decoder.Position())
	} else {
		s.advance(records[n].Offset)
		clear(records[n:])
	}
	if plan.share {
		s.copied, s.sharing = int64(record.Detach(records[:n])), false
	}
	s.evict()
	return n
}

// badBatch handles a batch that cannot be decoded. The first failure may be the
// network's doing, so a batch is skipped only after a second.
func (s *Stream) badBatch(err error) {
	f := s.f
	skip := f.cfg.SkipCorrupt && errors.Is(err, record.ErrCorrupt) &&
		isDataFault(s.fault) && s.badOffset == s.position
	if skip {
		from := s.position
		s.advance(s.decoder.Skip(s.logEnd))
		s.heal()
		f.announce(s, fmt.Errorf("skipped offsets %d to %d: %w", from, s.position-1, err))
	}
	if s.sharing {
		s.copied, s.sharing = s.current.cost+int64(s.decoder.Allocated()), false
	}
	s.rewind()
	if !skip {
		f.fail(s, err)
	}
}

// discard drops all that has been fetched.
func (s *Stream) discard() {
	s.current, s.queue, s.queued = chunk{}, nil, 0
	s.decoder.Reset(nil, s.position, nil)
}

// rewind drops all that the reader's records do not point into, and has
// fetching go on from there.
func (s *Stream) rewind() {
	if s.sharing {
		extent := record.Scan(s.current.set)
		s.queue, s.queued = nil, 0
		s.next, s.fetched = extent.End, s.consumed
		s.fetched.extend(extent, s.position)
	} else {
		s.discard()
		s.next, s.fetched = s.position, s.consumed
	}
	s.nextBytes, s.barren, s.reserved = s.stride, false, 0
	s.turn++
	if s.final != nil {
		// It was found for a later offset, and will be again if it still holds.
		s.final = nil
		s.f.unplace(s)
	}
}

// evict rewinds, and fetches nothing more until the reader comes back.
func (s *Stream) evict() {
	s.rewind()
	s.dormant, s.hungry, s.boost = true, false, 0
	s.ready.raise()
}

// unread returns the cost of the chunks that still hold something to decode.
func (s *Stream) unread() int64 {
	if !s.reading && s.decoder.Done() {
		return s.queued
	}
	return s.queued + s.current.cost
}
