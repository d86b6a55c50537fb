package fetch

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zkconsumer/kafka"
	"github.com/zkconsumer/kafka/internal/cluster"
)

const (
	// Version 13 names topics by id, which keeps a recreated topic from being
	// read as the old one.
	firstFetchByID = 13
	newestFetch    = 13
)

// ask is what a request wants for one partition.
type ask struct {
	stream *Stream
	turn   uint64
	offset int64
	size   int32
	leader cluster.Leader
}

// newAsk asks for size bytes at s's next offset. f.mu is held.
func newAsk(s *Stream, size int64) ask {
	return ask{s, s.turn, s.next, int32(size), s.leader}
}

// current reports whether the answer is still of use. f.mu is held.
func (a ask) current() bool { return a.stream != nil && a.turn == a.stream.turn }

// lane is one goroutine's connection to a broker.
type lane struct {
	ctx context.Context
	f   *Fetcher
	b   *broker

	conn   *cluster.Conn
	unhook func() bool // conn from ctx
	polls  bool        // it is not the backlog lane
	proven bool        // conn has had an answer

	asks    map[kafka.TopicPartition]ask // all that the next response may mention
	names   map[cluster.TopicID]string
	request kmsg.FetchRequest
	topicAt map[string]int // index in request.Topics
}

func newLane(ctx context.Context, f *Fetcher, b *broker) *lane {
	return &lane{
		ctx: ctx, f: f, b: b,
		asks:    map[kafka.TopicPartition]ask{},
		names:   map[cluster.TopicID]string{},
		topicAt: map[string]int{},
	}
}

// connect makes sure of a connection whose SASL session will outlast a request.
// If it cannot, the streams that the lane would serve have failed.
func (l *lane) connect(serves func(need) bool) bool {
	if l.conn != nil && !l.conn.Expired() {
		return true
	}
	l.hangUp()
	conn, err := l.f.cluster.Dial(l.ctx, l.b.addr)
	if err != nil {
		l.failStreams(serves, err)
		return false
	}
	l.conn, l.unhook = conn, context.AfterFunc(l.ctx, conn.Close)
	return true
}

func (l *lane) hangUp() {
	if l.conn != nil {
		l.unhook()
		l.conn.Close()
	}
	l.conn, l.proven = nil, false
}

// broke drops the connection after an error. Brokers close idle connections, so
// a hang-up on one that has worked is no fault unless the next fails too.
func (l *lane) broke(serves func(need) bool, err error) {
	routine := l.proven && cluster.HungUp(err)
	l.hangUp()
	if !routine {
		l.failStreams(serves, fmt.Errorf("fetch from broker %s: %w", l.b.addr, err))
	}
}

func (l *lane) failStreams(serves func(need) bool, err error) {
	l.f.mu.Lock()
	defer l.f.mu.Unlock()
	if l.ctx.Err() != nil {
		return
	}
	for s := range l.b.streams {
		if serves(s.need) {
			l.f.fail(s, err)
		}
	}
}

// newRequest starts a request without a session, for the lane's asks to be added to.
func (l *lane) newRequest(wait time.Duration, maxBytes int64) {
	req := &l.request
	topics := req.Topics[:0]
	*req = kmsg.FetchRequest{
		Version:       l.conn.Version(kmsg.Fetch, newestFetch),
		ReplicaID:     -1,
		ReplicaState:  kmsg.FetchRequestReplicaState{ID: -1, Epoch: -1},
		MaxWaitMillis: int32(wait.Milliseconds()),
		MinBytes:      1,
		MaxBytes:      int32(min(maxBytes, 2*BatchBytesLimit)),
		SessionEpoch:  -1,
		Topics:        topics,
	}
	if !l.f.cfg.ReadUncommitted {
		req.IsolationLevel = 1
	}
	clear(l.topicAt)
}

// add puts an ask in the request.
func (l *lane) add(a ask) {
	req, tp := &l.request, a.stream.tp
	l.asks[tp] = a
	i, ok := l.topicAt[tp.Topic]
	if !ok {
		i = len(req.Topics)
		l.topicAt[tp.Topic] = i
		var partitions []kmsg.FetchRequestTopicPartition
		if i < cap(req.Topics) {
			partitions = req.Topics[:i+1][i].Partitions[:0]
		}
		req.Topics = append(req.Topics, kmsg.FetchRequestTopic{Topic: tp.Topic, TopicID: a.leader.TopicID, Partitions: partitions})
		l.names[a.leader.TopicID] = tp.Topic
	}
	if a.leader.TopicID == (cluster.TopicID{}) {
		req.Version = min(req.Version, firstFetchByID-1)
	}
	partition := kmsg.NewFetchRequestTopicPartition()
	partition.Partition, partition.CurrentLeaderEpoch = tp.Partition, a.leader.Epoch
	partition.FetchOffset, partition.PartitionMaxBytes = a.offset, a.size
	req.Topics[i].Partitions = append(req.Topics[i].Partitions, partition)
}

// compatible reports whether s can join the request: it holds each partition
// once, and one topic of each name.
func (l *lane) compatible(s *Stream) bool {
	if _, taken := l.asks[s.tp]; taken {
		return false
	}
	i, ok := l.topicAt[s.tp.Topic]
	return !ok || l.request.Topics[i].TopicID == s.leader.TopicID
}

// exchange sends the request and hands each partition's answer to its stream.
// arriving, unless nil, is called when the response begins.
func (l *lane) exchange(arriving func()) (response, error) {
	if err := l.conn.Send(&l.request); err != nil {
		return response{}, err
	}
	body, size, err := l.conn.Receive()
	if err != nil {
		return response{}, err
	}
	if arriving != nil {
		arriving()
	}
	r := responseReader{wire: wire{in: body, left: size}, version: l.request.Version}
	resp := r.read(l.names, func(tp kafka.TopicPartition, got answer) { l.receive(&r.wire, l.asks[tp], got) })
	if r.err != nil {
		return resp, r.err
	}
	l.proven = true
	return resp, cluster.CodeError(resp.code)
}

var errMalformed = errors.New("malformed Fetch response")
