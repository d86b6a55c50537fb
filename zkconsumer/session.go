package zkconsumer

import (
	"context"
	"fmt"
	"time"

	"github.com/zkconsumer/kafka/internal/backoff"
	"github.com/zkconsumer/kafka/internal/discover"
	"github.com/zkconsumer/kafka/internal/dispatch"
	"github.com/zkconsumer/kafka/registry"
)

// session is all that a member knows under one ZooKeeper session. It is discarded
// whole when that ends.
type session struct {
	zk     *registry.Session
	group  *registry.Group
	topics *registry.Topics
	lease  *dispatch.Lease
	ctx    context.Context // ends with ErrPartitionLost when the session does
	id     string

	assignment
	legacy legacyState
	// unclaimed says why wanted partitions could not be claimed.
	unclaimed  map[TopicPartition]error
	claimAgain time.Time // when to try those that no watch will bring up
}

// dial opens a session that has not joined the group yet.
func (m *member) dial(ctx context.Context) (*session, error) {
	s := &session{lease: new(dispatch.Lease), unclaimed: map[TopicPartition]error{}}
	cfg := m.cfg.servers.Zookeeper
	connected := false
	cfg.OnLease = func(until time.Time) {
		s.lease.Set(until)
		if connected == until.IsZero() {
			connected = !connected
			m.noteContact(connected)
		}
	}
	var err error
	if s.zk, err = registry.Dial(ctx, cfg); err != nil {
		return nil, err
	}
	s.group, s.topics = s.zk.Group(m.cfg.group), s.zk.Topics()
	m.zk.Store(s.zk)

	var lose context.CancelCauseFunc
	s.ctx, lose = context.WithCancelCause(m.alive)
	detach := context.AfterFunc(m.alive, s.zk.Abandon)
	context.AfterFunc(s.zk.Context(), func() {
		detach()
		lose(fmt.Errorf("%w: %w", ErrPartitionLost, s.zk.Err()))
	})
	return s, nil
}

func (m *member) noteContact(connected bool) {
	if connected {
		m.log.Debug("connected to ZooKeeper")
		m.observer.tell(m.cfg.hooks.Connected)
		return
	}
	if m.consumer.member.Load() == m {
		m.log.Warn("disconnected from ZooKeeper; no new message starts until contact is back")
	}
	m.observer.tell(m.cfg.hooks.Disconnected)
}

// register joins the group, unless we cannot share it with its legacy members.
func (m *member) register(ctx context.Context, s *session) error {
	defer context.AfterFunc(ctx, s.zk.Close)()
	membership, err := s.group.Members()
	if err != nil {
		return err
	}
	if err := checkAdmission(m.cfg.subscription, membership, s.topics); err != nil {
		return err
	}
	if s.id, err = s.group.Register(m.cfg.subscription); err != nil {
		return err
	}
	if m.transactions != nil {
		return s.group.NoteStore(registry.NoteKafka)
	}
	return s.group.NoteStore(m.cfg.store.Note())
}

// enter makes a registered session the member's.
func (m *member) enter(s *session) {
	s.outdated = true
	m.session, m.absence = s, nil
	m.consumer.counts.sessions.Add(1)
	m.log.Info("joined the group", "member", s.id, "kafka", m.cluster.Version().String())
}

// loseSession gives up all that the ended session held, and starts on a new one.
func (m *member) loseSession() {
	m.absence = m.session.zk.Err()
	for _, h := range m.holdings {
		m.lose(h, m.absence)
	}
	m.report("lost the session, and with it all partitions", m.absence)
	m.session = nil
	if !m.leaving() {
		m.tasks.Go(m.rejoin)
	}
}

// rejoin tries until the loop has a new session or has ended.
func (m *member) rejoin() {
	for failures := 1; ; failures++ {
		s, err := m.join()
		if err == nil {
			select {
			case m.joined <- s:
			case <-m.working.Done():
				s.zk.Close()
			}
			return
		}
		m.post(func() {
			m.reportChange("cannot join the group; trying again", m.absence, err)
			m.absence = err
		})
		if !(backoff.Policy{Initial: 100 * time.Millisecond, Max: 5 * time.Second}).Wait(m.working, failures) {
			return
		}
	}
}

func (m *member) join() (*session, error) {
	ctx, cancel := context.WithTimeout(m.working, discover.StartTimeout)
	defer cancel()
	s, err := m.dial(ctx)
	if err != nil {
		return nil, err
	}
	if err := m.register(ctx, s); err != nil {
		s.zk.Close()
		return nil, err
	}
	return s, nil
}

// noteChanges takes in what the session's watches have reported.
func (m *member) noteChanges() {
	s := m.session
	claims, other := s.group.Changes()
	if other {
		s.outdated, s.assignAgain = true, time.Time{}
	}
	for _, tp := range claims {
		delete(s.unclaimed, tp)
		if h := m.holdings[tp]; h != nil {
			h.watched = false
		}
	}
}
