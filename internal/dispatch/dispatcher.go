// Package dispatch delivers the records of owned partitions to a handler: in what
// order, how many at once, in batches or singly, and what follows a failure. It
// knows nothing of ZooKeeper or brokers.
//
// Each partition has a [Lane] with one goroutine that reads its [Source]. Under
// Serial and ByPartition that goroutine also calls the handler, in short turns, for
// each of which it takes one of the dispatcher's slots. Under ByKey and Unordered it
// queues copies of the records for a shared pool of workers.
package dispatch

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zkconsumer/kafka"
	"github.com/zkconsumer/kafka/internal/fetch/record"
	"github.com/zkconsumer/kafka/offsets"
)

// Ordering says which messages must wait for one another.
type Ordering int

// The orderings; package zkconsumer documents them.
const (
	Serial Ordering = iota
	ByPartition
	ByKey
	Unordered
)

// Pooled reports whether messages of one partition may run side by side.
func (o Ordering) Pooled() bool { return o == ByKey || o == Unordered }

// Source is one partition's records. Only its lane's goroutine calls it.
type Source interface {
	// Ready is signalled when Read may have something.
	Ready() <-chan struct{}
	// Read never waits. An error is final.
	Read(dst []record.Record) (int, error)
	// Position is the offset below which everything has been read.
	Position() int64
	// Rewind starts again at an earlier offset.
	Rewind(offset int64)
	// Close is called once the lane has ended.
	Close()
}

// Config is what a [Dispatcher] does. Exactly one of Handle and HandleBatch is set.
type Config struct {
	Ordering         Ordering
	Concurrency      int
	UnorderedNilKeys bool
	// ManualAck leaves a message unfinished until [Lane.Ack].
	ManualAck bool
	Retry     RetryPolicy
	// HoldBytes bounds the records that wait in queues or in unfilled batches.
	HoldBytes int64

	Handle func(ctx context.Context, lane *Lane, r *record.Record, attempt int) error
	// HandleBatch may return a [BatchError]. Attempt is that of the first record.
	HandleBatch func(ctx context.Context, lane *Lane, batch []record.Record, attempt int) error
	BatchSize   int
	BatchWait   time.Duration
	// Output, if set, has Handle called on batches of messages, and is flushed after each.
	Output Output

	// Run, if set, makes each turn of a Serial handler on a goroutine of its choice,
	// where a panic is not recovered. It reports whether the turn ran to its end.
	Run func(turn func()) bool
	// GiveUp, if set, disposes of a message whose attempts have run out, and is
	// repeated until it succeeds. Without it the dispatcher stops.
	GiveUp func(ctx context.Context, r *record.Record, failure *Failure) error
	// OnRetry is told of each failure, of the handler or of GiveUp, that is retried.
	OnRetry func(*Failure)
	// Shutdown ends when the application wants to stop. Lanes ask it before each
	// message, so that a handler which ends it is the last to start.
	Shutdown context.Context
	// Paused says whether a partition is paused; see [Dispatcher.Repause].
	Paused func(kafka.TopicPartition) bool
	// Handled counts the messages whose handler has succeeded.
	Handled *atomic.Uint64
}

// Batched reports whether lanes gather their messages in batches.
func (c *Config) Batched() bool { return c.HandleBatch != nil || c.Output != nil }

// Dispatcher runs the lanes of one consumer, across its sessions.
type Dispatcher struct {
	cfg   Config
	slots chan struct{} // holds a token for each turn in progress; waiters are served in order
	pool  *pool

	held      atomic.Int64 // bytes counted against HoldBytes
	laneCount atomic.Int64
	lent      atomic.Int64 // read buffers on loan
	loans     sync.Pool    // empty ones

	mu      sync.Mutex
	byName  map[kafka.TopicPartition]*Lane
	stopped chan struct{}
	err     error
}

// New returns a dispatcher with no lanes.
func New(cfg Config) *Dispatcher {
	if cfg.Ordering == Serial {
		cfg.Concurrency = 1
	}
	d := &Dispatcher{
		cfg:     cfg,
		slots:   make(chan struct{}, cfg.Concurrency),
		byName:  map[kafka.TopicPartition]*Lane{},
		stopped: make(chan struct{}),
	}
	if cfg.Ordering.Pooled() {
		d.pool = newPool(cfg.Concurrency)
	}
	return d
}

// Start begins to deliver a partition that has no other lane, from a source that
// stands at from.Offset. Handlers get a context derived from ctx, which outlasts the
// lane until [Lane.Cancel]. Once the lane has ended and none of its handlers runs,
// done is called with the source's error, if that was the reason.
func (d *Dispatcher) Start(ctx context.Context, tp kafka.TopicPartition, from offsets.Progress, source Source, lease *Lease, done func(error)) *Lane {
	lane := newLane(ctx, d, tp, from, source, lease)
	d.mu.Lock()
	d.byName[tp] = lane
	d.laneCount.Add(1)
	lane.setPaused(d.cfg.Paused(tp))
	if d.isStopped() {
		lane.Stop()
	}
	d.mu.Unlock()

	go func() {
		var err error
		defer func() { // deferred, because a handler may end its goroutine
			source.Close()
			lane.forgetLoan()
			d.mu.Lock()
			delete(d.byName, tp)
			d.laneCount.Add(-1)
			d.mu.Unlock()
			done(err)
		}()
		switch {
		case lane.queue != nil:
			err = lane.queue.feed()
		case d.cfg.Batched():
			err = lane.runBatches()
			lane.flush()
			err = cmp.Or(lane.flushing.err, err)
		default:
			err = lane.runSingly()
		}
	}()
	return lane
}

// Repause asks Config.Paused again about the given partitions, or about all.
func (d *Dispatcher) Repause(partitions []kafka.TopicPartition) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(partitions) == 0 {
		for tp, lane := range d.byName {
			lane.setPaused(d.cfg.Paused(tp))
		}
	}
	for _, tp := range partitions {
		if lane := d.byName[tp]; lane != nil {
			lane.setPaused(d.cfg.Paused(tp))
		}
	}
}

// Stop starts no further message on any lane, present or future. The first reason
// that is not nil becomes [Dispatcher.Err].
func (d *Dispatcher) Stop(reason error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.err == nil {
		d.err = reason
	}
	if d.isStopped() {
		return
	}
	for _, lane := range d.byName {
		lane.Stop()
	}
	close(d.stopped)
	if d.pool != nil {
		d.pool.close()
	}
}

// Stopped is closed by the first [Dispatcher.Stop], which a failure can cause.
func (d *Dispatcher) Stopped() <-chan struct{} { return d.stopped }

func (d *Dispatcher) isStopped() bool {
	select {
	case <-d.stopped:
		return true
	default:
		return false
	}
}

// Err returns the failure that stopped the dispatcher, if one did.
func (d *Dispatcher) Err() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.err
}

// Exclusive calls f, under Serial while no handler runs.
func (d *Dispatcher) Exclusive(f func()) {
	if d.cfg.Ordering == Serial {
		d.slots <- struct{}{}
		defer func() { <-d.slots }()
	}
	f()
}

// hasRoom reports whether a lane that holds the given bytes may take more. Half of
// the budget goes to whoever asks first, and half is reserved in equal shares, so
// that stuck lanes cannot starve the others.
func (d *Dispatcher) hasRoom(laneHeld int64) bool {
	return d.room(laneHeld) > 0
}

func (d *Dispatcher) room(laneHeld int64) int64 {
	half := d.cfg.HoldBytes / 2
	return max(half-d.held.Load(), half/max(d.laneCount.Load(), 1)+1-laneHeld)
}

// signal wakes the one reader of a channel that has room for one token.
func signal(ch chan<- struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}
