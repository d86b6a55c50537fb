package fetch

import (
	"context"
	"slices"
	"time"
)

// need is what a stream wants of its broker.
type need uint8

const (
	needNothing need = iota
	needCheck        // its offset must be checked against the leader's log
	needNow          // the leader has more, and the reader is waiting
	needAhead        // the leader has more, and the reader will want it
	needPoll         // it is at the end of the log
	needAnswer       // the backlog lane is fetching for it
)

// broker holds the streams that one address leads. Kafka answers a connection's
// requests in order, so three lanes keep any stream from waiting behind a poll:
//
//   - the backlog lane fetches for streams that are behind, and never waits;
//   - the long lane polls for streams that are at the end;
//   - the short lane polls for streams that reach the end while a long poll is
//     out, until the next one takes them along.
//
// Each lane connects when it first has work. All fields are under f.mu.
type broker struct {
	addr    string
	stop    context.CancelFunc
	streams map[*Stream]struct{}

	backlogWake signal
	now, ahead  line
	unchecked   map[*Stream]struct{}
	blocked     bool // the backlog lane is waiting for room in the budget

	longWake, shortWake signal
	changed             map[*Stream]struct{} // what the long poll has for these is out of date
	polling             bool                 // a long poll is out
}

// broker returns the broker at addr, starting its lanes if it is new. f.mu is
// held, and f is not closed.
func (f *Fetcher) broker(addr string) *broker {
	if b := f.brokers[addr]; b != nil {
		return b
	}
	ctx, stop := context.WithCancel(f.ctx)
	b := &broker{
		addr:        addr,
		stop:        stop,
		streams:     map[*Stream]struct{}{},
		unchecked:   map[*Stream]struct{}{},
		changed:     map[*Stream]struct{}{},
		backlogWake: newSignal(),
		longWake:    newSignal(),
		shortWake:   newSignal(),
	}
	f.brokers[addr] = b
	for _, run := range []func(*lane){(*lane).runBacklog, (*lane).runLongPoll, (*lane).runShortPoll} {
		f.workers.Go(func() {
			l := newLane(ctx, f, b)
			defer l.hangUp()
			run(l)
		})
	}
	return b
}

func (b *broker) leave(s *Stream) {
	delete(b.streams, s)
	delete(b.unchecked, s)
	if s.need == needPoll {
		b.changed[s] = struct{}{}
		b.longWake.raise()
	}
	s.ticket = 0
}

// update must follow every change to s. It charges the budget, and puts s where
// the right lane will find it. f.mu is held.
func (f *Fetcher) update(s *Stream) {
	f.recharge(s)
	b := s.broker
	if b == nil {
		return
	}
	was, is := s.need, s.needs()
	if is == was && s.turn == s.filedTurn {
		return
	}
	s.need, s.filedTurn = is, s.turn
	if was == needPoll || is == needPoll {
		b.changed[s] = struct{}{}
		if !b.polling {
			b.longWake.raise()
		} else if is == needPoll {
			b.shortWake.raise()
		}
	}
	if is == was {
		return
	}
	s.ticket = 0
	switch is {
	case needCheck:
		b.unchecked[s] = struct{}{}
		b.backlogWake.raise()
	case needNow:
		s.waitingAt = time.Now()
		f.enqueue(s, &b.now)
	case needAhead:
		f.enqueue(s, &b.ahead)
	case needNothing, needPoll, needAnswer:
	}
}

func (s *Stream) needs() need {
	switch {
	case s.reserved > 0:
		return needAnswer
	case s.final != nil:
		return needNothing
	case s.checks != 0:
		return needCheck
	}
	unread, window := s.unread(), s.quantum()
	if s.boost > 0 {
		window *= 2
	}
	switch {
	case s.dormant || unread >= window:
		return needNothing
	case !s.unheard && (s.next >= s.logEnd || s.barren):
		return needPoll
	case s.hungry && unread == 0:
		return needNow
	default:
		return needAhead
	}
}

// line is a queue of streams. An entry lapses when its stream's ticket changes.
type line struct {
	entries []lineEntry
}

type lineEntry struct {
	stream *Stream
	ticket uint64
}

func (f *Fetcher) enqueue(s *Stream, l *line) {
	f.tickets++
	s.ticket = f.tickets
	b := s.broker
	if len(l.entries) > 2*len(b.streams)+16 {
		l.compact()
	}
	l.entries = append(l.entries, lineEntry{s, s.ticket})
	if !b.blocked || l == &b.now && l.first() == s {
		b.backlogWake.raise()
	}
}

// first returns the stream that has waited longest, or nil.
func (l *line) first() *Stream {
	for len(l.entries) > 0 {
		if e := l.entries[0]; e.stream.ticket == e.ticket {
			return e.stream
		}
		l.entries[0] = lineEntry{}
		l.entries = l.entries[1:]
	}
	return nil
}

func (l *line) compact() {
	l.entries = slices.DeleteFunc(l.entries, func(e lineEntry) bool { return e.stream.ticket != e.ticket })
}
