package dispatch

import (
	"sync"
	"sync/atomic"
	"time"
)

// epoch is the zero of [now].
var epoch = time.Now()

// now reads the monotonic clock, which runs on while the process is frozen.
func now() time.Duration { return time.Since(epoch) }

// Lease says until when new messages may start. Its zero value allows none.
type Lease struct {
	until atomic.Int64 // on the clock of now
	// open is a cheaper copy of "until lies ahead". A timer clears it, so it can be
	// late, by as long as the process was frozen.
	open atomic.Bool

	mu      sync.Mutex
	timer   *time.Timer
	renewed chan struct{} // closed by the next Set, if anyone waits
}

// Set moves the end of the lease; the zero time ends it now.
func (l *Lease) Set(until time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.timer != nil {
		l.timer.Stop()
	}
	left := time.Until(until)
	if left <= 0 {
		l.until.Store(0)
		l.open.Store(false)
		return
	}
	l.until.Store(int64(until.Sub(epoch)))
	l.open.Store(true)
	l.timer = time.AfterFunc(left, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.open.Store(l.Valid())
	})
	if l.renewed != nil {
		close(l.renewed)
		l.renewed = nil
	}
}

// Valid reports whether a message may start now.
func (l *Lease) Valid() bool { return l.validAt(now()) }

func (l *Lease) validAt(t time.Duration) bool { return int64(t) < l.until.Load() }

// renewal returns a channel that is closed once the lease may be valid again.
func (l *Lease) renewal() <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.Valid() {
		return alreadyClosed
	}
	if l.renewed == nil {
		l.renewed = make(chan struct{})
	}
	return l.renewed
}

var alreadyClosed = func() chan struct{} {
	ch := make(chan struct{})
	close(ch)
	return ch
}()
