package fetch

import (
	"time"
)

const (
	// gatherTime is how long a lane that found no room lets freed room add up,
	// so that it does not send a request for every chunk that is read.
	gatherTime = 10 * time.Millisecond

	// upkeepEvery is the time between refreshes of the log ends of streams that
	// are not being fetched. A broker that has no streams then is dropped.
	upkeepEvery = 5 * time.Second
)

func onBacklogLane(n need) bool { return n != needPoll && n != needNothing }

// runBacklog fetches for streams that are behind, and checks offsets.
func (l *lane) runBacklog() {
	f, b := l.f, l.b
	upkeepAt := time.Now().Add(upkeepEvery)
	for l.ctx.Err() == nil {
		f.mu.Lock()
		unchecked := len(b.unchecked) > 0
		busy := unchecked || b.now.first() != nil || b.ahead.first() != nil
		b.blocked = false
		f.mu.Unlock()

		pause := time.Until(upkeepAt)
		switch {
		case pause <= 0:
			l.upkeep()
			upkeepAt = time.Now().Add(upkeepEvery)
			continue
		case !busy:
		case !l.connect(onBacklogLane):
			continue
		case unchecked:
			if err := l.check(); err != nil {
				l.broke(onBacklogLane, err)
			}
			continue
		default:
			sent, starved := l.fetchBacklog()
			if sent {
				continue
			}
			if starved {
				pause = gatherTime
			}
		}
		b.backlogWake.wait(l.ctx, pause)
	}
}

// fetchBacklog makes one request, if the budget has room. starved says that a
// waiting reader was left out.
func (l *lane) fetchBacklog() (sent, starved bool) {
	f := l.f
	f.mu.Lock()
	starved = l.planBacklog()
	f.mu.Unlock()
	if len(l.asks) == 0 {
		return false, starved
	}

	resp, err := l.exchange(nil)
	if err != nil {
		l.broke(onBacklogLane, err)
	}
	f.mu.Lock()
	for _, a := range l.asks {
		// A throttled response leaves partitions out.
		if s := a.stream; a.current() && s.reserved > 0 {
			s.reserved = 0
			f.update(s)
		}
	}
	f.mu.Unlock()
	clear(l.asks)
	clear(l.names)
	if resp.bytes == 0 && resp.throttle > 0 {
		signal(nil).wait(l.ctx, min(resp.throttle, maxBackoff))
	}
	return true, starved
}

// planBacklog reserves room for the first streams in line and builds their
// request. f.mu is held.
func (l *lane) planBacklog() (starved bool) {
	f, b := l.f, l.b
	left := f.budget.request()
	l.newRequest(0, 0)

	var asked int64
	for left > 0 {
		s, urgent := b.now.first(), true
		if s == nil {
			s, urgent = b.ahead.first(), false
		}
		if s == nil || !l.compatible(s) {
			break
		}
		size := s.fetchSize()
		allowance := s.inflationOf(size)
		cost := size + chunkOverhead + allowance
		if !f.grants(s, cost, urgent) {
			b.blocked, starved = len(l.asks) == 0, urgent
			break
		}
		l.add(newAsk(s, size))
		s.reserved, s.allowance = cost, allowance
		f.update(s)
		asked += size
		left -= cost
	}
	l.request.MaxBytes = int32(min(asked, 2*BatchBytesLimit))
	if len(l.asks) > 0 {
		f.wakeBlocked() // they may have been waiting their turn
	}
	return starved
}

// grants decides whether s, first in its broker's line, may have bytes now.
// Readers that wait come first, in the order in which they began to.
func (f *Fetcher) grants(s *Stream, bytes int64, urgent bool) bool {
	for _, other := range f.brokers {
		if !other.blocked {
			continue
		}
		if first := other.now.first(); first != nil && (!urgent || first.ticket < s.ticket) {
			return false
		}
	}
	if !urgent {
		return f.budget.admitsAhead(bytes)
	}
	if !f.budget.admits(bytes) {
		f.makeRoom(s, bytes, time.Now())
	}
	return f.budget.admits(bytes)
}
