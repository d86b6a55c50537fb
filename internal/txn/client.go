// Package txn writes records and one input offset to Kafka in one transaction.
//
// A [Producer] belongs to one group and input partition, and has no goroutine or
// connection of its own, so a member can have thousands. It gathers records in memory
// and opens a transaction only to commit them.
//
// A request that got no answer is never sent again under the same epoch: the first
// copy could still arrive, and end a later transaction half way. Any failure instead
// leaves the producer unusable until [Producer.Init] has raised the epoch.
package txn

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zkconsumer/kafka/internal/backoff"
	"github.com/zkconsumer/kafka/internal/cluster"
)

const (
	// Timeout is how long a transaction may take, and so how long the brokers wait
	// before they abort that of a producer that has died.
	Timeout = 10 * time.Second

	// maxOpen bounds the transactions in progress, and so the connections to each broker.
	maxOpen = 32
	// maxLookups is how many connections the cluster keeps for such questions.
	maxLookups = 2
	// maxIdle is far below the ten minutes after which brokers hang up.
	maxIdle = 30 * time.Second
	// metadataAge is how long leaders and partition counts are trusted while nothing fails.
	metadataAge = time.Minute
)

// Config is what the producers of one member share.
type Config struct {
	Group string
	// Partitioner places records that have a key.
	Partitioner sarama.PartitionerConstructor
	// Compression gives the codec for a topic.
	Compression func(topic string) sarama.CompressionCodec
}

// Client is the connections of one member's producers. Closing the cluster closes them.
type Client struct {
	cfg     Config
	cluster *cluster.Cluster
	open    gate
	lookups gate

	mu   sync.Mutex
	idle map[string][]idleConn // by address, oldest first
}

type idleConn struct {
	*cluster.Conn
	since time.Time
}

// NewClient fails with [errors.ErrUnsupported] if the brokers have no transactions.
func NewClient(c *cluster.Cluster, cfg Config) (*Client, error) {
	if version := c.Version(); !version.IsAtLeast(sarama.V0_11_0_0) {
		return nil, fmt.Errorf("%w: transactions need Kafka 0.11 or later, and a broker runs %v", errors.ErrUnsupported, version)
	}
	return &Client{
		cfg: cfg, cluster: c,
		open: make(gate, maxOpen), lookups: make(gate, maxLookups),
		idle: map[string][]idleConn{},
	}, nil
}

// gate lets as many calls run at once as it has capacity.
type gate chan struct{}

func (g gate) pass(ctx context.Context, call func() error) error {
	select {
	case g <- struct{}{}:
		defer func() { <-g }()
		return call()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

var errTimeout = fmt.Errorf("not done within %v", Timeout)

// bounded runs one transaction's work, whose time starts once it is its turn.
func (c *Client) bounded(ctx context.Context, work func(context.Context) error) error {
	return c.open.pass(ctx, func() error {
		ctx, cancel := context.WithTimeoutCause(ctx, Timeout, errTimeout)
		defer cancel()
		return work(ctx)
	})
}

// unsentError is the failure of a request that no broker has seen.
type unsentError struct{ error }

func (e unsentError) Unwrap() error { return e.error }

// ask sends a request once.
func (c *Client) ask(ctx context.Context, addr string, req kmsg.Request, version int16, resp kmsg.Response) error {
	conn := c.take(addr)
	if conn == nil {
		var err error
		if conn, err = c.cluster.Dial(ctx, addr); err != nil {
			return unsentError{err}
		}
	}
	err := conn.Ask(ctx, req, version, resp)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.idle[addr] = append(c.idle[addr], idleConn{conn, time.Now()})
	if err != nil { // what broke this one has most likely broken the others
		for _, other := range c.idle[addr] {
			other.Close()
		}
		delete(c.idle, addr)
	}
	return err
}

func (c *Client) take(addr string) *cluster.Conn {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.idle[addr]) > 0 {
		conn := c.idle[addr][0]
		c.idle[addr] = c.idle[addr][1:]
		if time.Since(conn.since) < maxIdle && !conn.Expired() {
			return conn.Conn
		}
		conn.Close()
	}
	return nil
}

// coordinator is the broker in charge of a group or of a transactional id.
type coordinator struct {
	client *Client
	kind   cluster.CoordinatorKind
	key    string
	addr   string // empty until found, and after a failure
}

// ask sends a request once. code reads the error code from resp.
func (c *coordinator) ask(ctx context.Context, req kmsg.Request, resp kmsg.Response, code func() int16) error {
	const version = 3 // later ones are for brokers, or for a protocol that bumps epochs itself
	if c.addr == "" {
		err := c.client.lookups.pass(ctx, func() (err error) {
			c.addr, err = c.client.cluster.Coordinator(ctx, c.kind, c.key)
			return err
		})
		if err != nil {
			c.addr = ""
			return unsentError{fmt.Errorf("find the coordinator: %w", err)}
		}
	}
	err := c.client.ask(ctx, c.addr, req, version, resp)
	if err == nil {
		if err = cluster.CodeError(code()); err != nil {
			err = fmt.Errorf("%s: %w", kmsg.NameForKey(req.Key()), err)
		}
	}
	if err != nil && !errors.Is(err, sarama.ErrConcurrentTransactions) {
		c.addr = ""
	}
	return err
}

// The first pause is short because each transaction waits for the markers of the one before.
var pauses = backoff.Policy{Initial: 2 * time.Millisecond, Max: 250 * time.Millisecond}

// insist repeats try while its failure is [repeatable].
func insist(ctx context.Context, try func() error) error {
	var last error
	for failures := 1; ; failures++ {
		err := try()
		if err == nil {
			return nil
		}
		if last == nil || ctx.Err() == nil { // an attempt that was cut short explains less
			last = err
		}
		if !repeatable(err) || !pauses.Wait(ctx, failures) {
			return last
		}
	}
}

// repeatable reports whether no copy of a request is still on its way, and a later
// one may succeed.
func repeatable(err error) bool {
	code, answered := errors.AsType[sarama.KError](err)
	if !answered {
		_, unsent := errors.AsType[unsentError](err)
		return unsent && !errors.Is(err, cluster.ErrAuth) && !errors.Is(err, cluster.ErrClosed)
	}
	switch code {
	case sarama.ErrConcurrentTransactions, sarama.ErrOffsetsLoadInProgress,
		sarama.ErrConsumerCoordinatorNotAvailable, sarama.ErrNotCoordinatorForConsumer,
		sarama.ErrUnknownTopicOrPartition, sarama.ErrLeaderNotAvailable, sarama.ErrNotLeaderForPartition,
		sarama.ErrNotEnoughReplicas, sarama.ErrKafkaStorageError:
		return true
	default:
		return false
	}
}
