package zkconsumer

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/zkconsumer/kafka/offsets"
	"github.com/zkconsumer/kafka/registry"
)

// reconcile moves every partition as far towards what the member wants as it can go
// without waiting. Each step is made for many partitions at once. Giving up comes
// before taking, because another member is waiting for it.
func (m *member) reconcile() {
	if m.session != nil && m.session.zk.Err() != nil {
		m.loseSession()
	}
	leaving := m.leaving()
	if m.session != nil && !leaving {
		m.reassign()
		m.tendLegacy()
	}
	finishing := m.revokeUnwanted(leaving)
	m.settle()
	if !finishing || m.due(m.gatherUntil) {
		m.dismiss()
		m.release()
	}
	if m.session == nil || leaving {
		return
	}
	m.claim()
	m.settle()
	m.locate()
	m.announce()
	for _, h := range m.inPhase(idle, (*holding).kept) {
		m.startLane(h)
	}
	m.watchClaims()
	m.checkFinishLine()
}

func (h *holding) kept() bool  { return !h.lost && !h.revoked }
func (h *holding) going() bool { return !h.lost && h.revoked }

// inPhase returns the holdings in a phase that match and are not waiting for
// something, in the order of their partitions.
func (m *member) inPhase(p phase, match func(*holding) bool) []*holding {
	var found []*holding
	for _, h := range m.holdings {
		if h.phase == p && !h.busy && !h.unsettled() && match(h) && m.due(h.retryAt) {
			found = append(found, h)
		}
	}
	return sorted(found)
}

func sorted(holdings []*holding) []*holding {
	slices.SortFunc(holdings, func(a, b *holding) int { return a.claim.Compare(b.claim.TopicPartition) })
	return holdings
}

func partitionsOf(holdings []*holding) []TopicPartition {
	partitions := make([]TopicPartition, len(holdings))
	for i, h := range holdings {
		partitions[i] = h.claim.TopicPartition
	}
	return partitions
}

// revokeUnwanted stops what must go, and reports whether lanes are still finishing.
func (m *member) revokeUnwanted(leaving bool) (finishing bool) {
	for tp, h := range m.holdings {
		if h.kept() && (leaving || !m.session.want[tp]) {
			if h.revoked, h.retryAt = true, (time.Time{}); h.busy {
				h.hurryHook()
			}
		}
		if h.kept() {
			continue
		}
		if h.phase < idle { // the application has not heard of it
			h.phase = flushed
		}
		m.stopLane(h)
		finishing = finishing || h.phase == running
	}
	return finishing
}

// claim takes the wanted partitions that are free. One that is held is tried again
// when its watch fires, for as long as it is wanted.
func (m *member) claim() {
	s := m.session
	if !s.claimAgain.IsZero() && m.due(s.claimAgain) {
		s.claimAgain = time.Time{}
	}
	var wanted []TopicPartition
	for tp := range s.want {
		if err, tried := s.unclaimed[tp]; m.holdings[tp] == nil && (!tried || s.claimAgain.IsZero() && !isHeld(err)) {
			wanted = append(wanted, tp)
		}
	}
	if len(wanted) == 0 {
		return
	}
	slices.SortFunc(wanted, TopicPartition.Compare)
	claims, failed := s.group.Claim(wanted, s.ownerName())
	for _, claim := range claims {
		delete(s.unclaimed, claim.TopicPartition)
		m.holdings[claim.TopicPartition] = m.newHolding(claim)
	}
	for _, tp := range wanted {
		if err := failed[tp]; err != nil && !isHeld(err) {
			m.reportChange("cannot claim a partition; trying again", s.unclaimed[tp], err)
			s.claimAgain = m.later()
		}
	}
	maps.Copy(s.unclaimed, failed)
}

func isHeld(err error) bool {
	_, held := errors.AsType[*registry.HeldError](err)
	return held
}

func (m *member) newHolding(claim *registry.Claim) *holding {
	none := offsets.Progress{Offset: registry.NoOffset}
	txn := m.newTransaction(claim.TopicPartition)
	if txn != nil || m.cfg.store != offsets.Zookeeper || claim.Offset == registry.NoOffset {
		return &holding{claim: claim, phase: claimed, start: none, stored: none, txn: txn}
	}
	stored := m.committer.StoredIn(claim).Progress
	return &holding{claim: claim, phase: located, start: stored, stored: stored}
}

// watchClaims makes sure that new claims are watched, and that those whose watch has
// fired are still ours.
func (m *member) watchClaims() {
	var claims []*registry.Claim
	for _, h := range m.holdings {
		if !h.watched && !h.lost {
			claims = append(claims, h.claim)
		}
	}
	lost, err := m.session.group.Verify(claims)
	if err != nil {
		m.reportChange("cannot watch the member's claims; trying again", nil, err)
		m.later()
		return
	}
	for _, claim := range claims {
		m.holdings[claim.TopicPartition].watched = true
	}
	for _, claim := range lost {
		m.loseClaim(m.holdings[claim.TopicPartition])
	}
}

func (m *member) loseClaim(h *holding) {
	m.report("somebody deleted a claim", fmt.Errorf("%w: %v: %w", ErrPartitionLost, h.claim.TopicPartition, registry.ErrNotOwner))
	m.lose(h, registry.ErrNotOwner)
	m.alarm = time.Now()
}
