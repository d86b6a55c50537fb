package fetch

import (
	"slices"
	"time"

	"github.com/zkconsumer/kafka/internal/fetch/record"
)

const (
	minFetchBytes = 16 << 10
	maxFetchBytes = 1 << 20

	minSliceBytes = 512
	maxSliceBytes = 64 << 10

	// chunkOverhead is charged for each chunk, so that many tiny ones are not free.
	chunkOverhead = 128

	// briskDrain is the time within which a chunk must be read for its stream
	// to earn a larger one.
	briskDrain = 100 * time.Millisecond

	// stalledAfter is how long a reader may ignore its chunks while others wait for room.
	stalledAfter = time.Second

	// reviewEvery is the time between looks for chunks to evict.
	reviewEvery = 100 * time.Millisecond

	// patiencePerStream sets how long a stream waits for room before it takes
	// some from readers that are merely slow. It grows with the number of
	// streams, which bounds the rate at which bytes are fetched twice.
	patiencePerStream = 10 * time.Millisecond

	// overdraftPerSecond is how fast the budget gives way when readers that
	// never return hold all of it.
	overdraftPerSecond = 1 << 20
)

// budget is the account of memory. Three quarters of it are a pool that streams
// draw on in the order in which they ask. The rest is divided evenly, for copied
// records and small arrivals.
//
// What a stream has fetched can be evicted and fetched again, except for what
// its reader's records point into: that is pinned. Only half of the pool may be
// pinned in place. Beyond that, readers get copies of a few records, so those
// that never come back cannot use the pool up.
type budget struct {
	total, pool int64

	used   int64 // all that streams hold, have room for, and have pinned
	pinned int64
	// ceiling is the most that may be pinned for fetching to go on. It rises
	// above pool only when single records are too large for their streams' slices.
	ceiling  int64
	released time.Time // when a reader last gave up its records

	ballast ballast

	turnover int64 // bytes read since reviewed
	reviewed time.Time
}

func newBudget(total int64) budget {
	pool := total / 4 * 3
	return budget{total: total, pool: pool, ceiling: pool}
}

func (b *budget) fits(bytes int64) bool { return b.used+bytes <= b.pool }

// request returns what one request may ask for. It is a small part of the pool,
// so that readers work on one response while the next is on its way, and so
// that a silent broker holds little.
func (b *budget) request() int64 { return b.pool / 8 }

func (b *budget) mayPin(bytes int64) bool { return b.pinned+bytes <= b.pool/2 }

// slice returns what each of the streams may hold whatever the others do.
func (b *budget) slice(streams int) int {
	return int(min(max(b.total/8/int64(max(streams, 1)), minSliceBytes), maxSliceBytes))
}

// fairFetch returns the fetch size at which all streams can have two chunks.
func (b *budget) fairFetch(streams int) int64 {
	return min(max(b.pool/2/int64(max(streams, 1)), minFetchBytes), b.largestFetch())
}

func (b *budget) largestFetch() int64 {
	return max(min(maxFetchBytes, b.request()), minSliceBytes)
}

// admits reports whether a stream with nothing to read may have bytes. If
// little else is on its way, it may even when they do not fit.
func (b *budget) admits(bytes int64) bool {
	movable := b.used - b.pinned
	switch {
	case b.fits(bytes):
		return true
	case b.pinned <= b.pool:
		return movable <= b.request()
	default:
		return movable == 0 && b.pinned <= b.ceiling
	}
}

// admitsAhead reports whether a stream that still has something to read may have bytes.
func (b *budget) admitsAhead(bytes int64) bool { return b.fits(bytes + b.request()) }

// shape is what the streams of a topic have learned about its batches. The
// figures are maxima that decay.
type shape struct {
	streams  int
	batch    int64   // the size of a batch
	boost    int64   // the fetch size that a stream last earned; not a maximum
	inflated int64   // what one Read decompresses
	ratio    float64 // that, over the size of its chunk
}

func (h *shape) noteBatch(size int64) {
	h.batch = max(size, h.batch-h.batch/16)
}

func (h *shape) noteInflation(inflated, chunk int64) {
	h.inflated = max(inflated, h.inflated-h.inflated/64)
	h.ratio = max(float64(inflated)/float64(chunk), h.ratio*63/64)
}

// inflation guesses what the decoder will allocate for a chunk.
func (h *shape) inflation(chunk int64) int64 {
	return min(h.inflated, int64(float64(chunk)*h.ratio))
}

// inflation guesses what the decoder needs for the stream's next Read, and says
// what the budget has agreed to for that.
func (s *Stream) inflation() (guess, allowed int64) {
	c := &s.current
	if !s.reading && s.decoder.Done() {
		if len(s.queue) == 0 {
			return 0, 0
		}
		c = &s.queue[0]
	}
	if !c.compressed {
		return 0, 0
	}
	return s.inflationOf(c.cost), c.allowance
}

func (s *Stream) inflationOf(chunk int64) int64 {
	return max(s.inflates, s.shape.inflation(chunk))
}

// recharge brings the budget up to date with what s holds. f.mu is held.
func (f *Fetcher) recharge(s *Stream) {
	var charged, pinned int64
	if !s.closed {
		allocated, allowed := s.inflation()
		if !s.reading {
			// A guess that has risen since the chunk was admitted takes no room yet: the
			// chunk is given back if that is lacking when it is read.
			allocated = max(min(allocated, allowed), int64(s.decoder.Allocated()))
		}
		charged = s.reserved + s.queued + s.current.cost + allocated + s.copied
		pinned = s.copied
		if s.sharing {
			pinned += s.current.cost + allocated
		}
	}
	b := &f.budget
	freed := charged < s.charged
	b.used += charged - s.charged
	b.pinned += pinned - s.pinned
	b.ceiling = max(b.pool, min(b.ceiling, b.pinned))
	s.charged, s.pinned = charged, pinned
	if !freed {
		b.shedBallast()
		return
	}
	// A lane is woken only when there is room for a whole request.
	for _, broker := range f.brokers {
		if broker.blocked && (b.admitsAhead(b.request()) || broker.now.first() != nil && b.admits(b.request())) {
			broker.backlogWake.raise()
		}
	}
}

func (f *Fetcher) wakeBlocked() {
	for _, b := range f.brokers {
		if b.blocked {
			b.backlogWake.raise()
		}
	}
}

// pace adapts the stream's fetch size to how long its last chunk took to read.
func (s *Stream) pace(took time.Duration) {
	f := s.f
	if took > briskDrain || !f.budget.fits(f.budget.request()) {
		s.boost /= 2
	} else {
		s.boost = min(2*max(s.boost, s.current.cost), f.budget.largestFetch())
	}
	s.shape.boost = s.boost
}

// quantum returns how much s should get from one fetch.
func (s *Stream) quantum() int64 {
	return max(s.f.budget.fairFetch(len(s.f.streams)), s.boost)
}

// fetchSize returns the size to ask for. Brokers cut the last batch short at
// that size, and the stump is waste, so large batches are asked for one at a
// time, with just enough of the next to learn its size.
func (s *Stream) fetchSize() int64 {
	quantum := s.quantum()
	if s.stride == 0 && s.nextBytes == 0 {
		// It knows nothing yet, and goes by the others of its topic.
		like := max(s.shape.batch+s.shape.batch/16, s.shape.boost)
		return max(quantum, min(like, s.f.budget.largestFetch()/4))
	}
	if s.nextBytes > 0 && s.stride > quantum/4 {
		batches := max(0, quantum-s.nextBytes) / s.stride
		return s.nextBytes + batches*(s.stride+s.stride/32) + record.FrameBytes
	}
	return max(quantum, s.nextBytes+record.FrameBytes)
}

// makeRoom is called, again and again, while first cannot have the bytes that
// it needs. f.mu is held.
func (f *Fetcher) makeRoom(first *Stream, bytes int64, now time.Time) {
	b := &f.budget
	if now.Sub(b.reviewed) < reviewEvery {
		return
	}
	// While readers get through the pool quickly, waiting is faster than evicting.
	slow := b.turnover < b.pool/16*int64(now.Sub(b.reviewed)/reviewEvery)
	b.turnover, b.reviewed = 0, now

	waited, patience := now.Sub(first.waitingAt), reviewEvery
	if first.served {
		patience = max(stalledAfter, time.Duration(len(f.streams))*patiencePerStream)
	}
	starving := waited >= patience && (slow || waited >= 4*max(patience, stalledAfter))

	var victims []*Stream
	for s := range f.streams {
		idle := now.Sub(s.touched)
		hadItsTurn := !s.hungry || idle >= reviewEvery
		if s.evictable() && (idle >= stalledAfter || starving && hadItsTurn) {
			victims = append(victims, s)
		}
	}
	slices.SortFunc(victims, func(x, y *Stream) int { return x.touched.Compare(y.touched) })
	for _, s := range victims {
		if b.fits(max(bytes, b.pool/2)) {
			break
		}
		s.evict()
		f.update(s)
	}

	overdraftAfter := min(time.Duration(bytes)*time.Second/overdraftPerSecond, stalledAfter)
	if b.pinned > b.ceiling && now.Sub(b.released) >= overdraftAfter {
		b.ceiling, b.released = b.pinned, now
	}
}

func (s *Stream) evictable() bool {
	return !s.reading && (len(s.queue) > 0 || !s.sharing && s.current.set != nil)
}
