package zkconsumer

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/zkconsumer/kafka/offsets"
	"github.com/zkconsumer/kafka/registry"
)

// commitAll stores the progress of every owned partition that has made any.
func (m *member) commitAll() error {
	if m.session == nil {
		return fmt.Errorf("%w: %w", ErrCommitFailed, m.absence)
	}
	var owned []*holding
	for _, h := range m.holdings {
		if !h.lost {
			owned = append(owned, h)
		}
	}
	return m.commit(sorted(owned))
}

func (m *member) commit(holdings []*holding) error {
	var (
		changed []*holding
		updates []registry.Update
	)
	for _, h := range holdings {
		if progress := h.progress(); !progress.Equal(h.stored) || m.renewalDue(h) {
			changed, updates = append(changed, h), append(updates, h.update(progress))
		}
	}
	if len(changed) == 0 {
		return nil
	}
	errs := m.committer.Commit(m.session.ctx, m.session.group, updates)
	for i, h := range changed {
		if errs[i] == nil {
			h.written = time.Now()
		}
		if errors.Is(errs[i], registry.ErrNotOwner) {
			m.loseClaim(h)
		} else if h.trouble = errs[i]; errs[i] != nil && h.phase == located {
			h.retryAt = m.later()
			if m.committer.Store != offsets.Zookeeper {
				h.phase, h.start = claimed, h.stored // Kafka's offset is not fenced, and may move meanwhile
			}
		}
	}
	return m.noteCommit(changed, updates, errs)
}

// renewalDue reports whether to store an offset that has not changed, because Kafka
// drops those that are not written for a day or a week.
func (m *member) renewalDue(h *holding) bool {
	const intervals = 720 // an hour, by default
	return m.committer.Store != offsets.Zookeeper && h.phase > located &&
		time.Since(h.written) > min(intervals*m.cfg.commitInterval, time.Hour)
}

func (h *holding) update(progress offsets.Progress) registry.Update {
	return registry.Update{Claim: h.claim, Offset: progress.Offset, Finished: progress.Finished}
}

// noteCommit records and reports what came of the updates that changed something.
func (m *member) noteCommit(holdings []*holding, updates []registry.Update, errs []error) error {
	stored := make(map[TopicPartition]int64, len(holdings))
	var (
		failed []TopicPartition
		cause  error
	)
	for i, h := range holdings {
		switch progress := (offsets.Progress{Offset: updates[i].Offset, Finished: updates[i].Finished}); {
		case progress.Equal(h.stored):
		case errs[i] == nil:
			h.stored, stored[h.claim.TopicPartition] = progress, progress.Offset
		default:
			failed, cause = append(failed, h.claim.TopicPartition), cmp.Or(cause, errs[i])
		}
	}
	if len(stored) > 0 {
		m.consumer.counts.commits.Add(1)
		if hook := m.cfg.hooks.Committed; hook != nil {
			m.observer.tell(func() { hook(stored) })
		}
	}
	if cause == nil {
		return nil
	}
	err := fmt.Errorf("%w for %s: %w", ErrCommitFailed, listPartitions(failed), cause)
	m.consumer.counts.commitErrors.Add(1)
	m.report("cannot commit", err)
	return err
}

// release makes the last commit of the partitions that the application is done with,
// and gives up their claims.
func (m *member) release() {
	for _, h := range m.holdings {
		if h.lost && h.phase == flushed {
			m.drop(h)
		}
	}
	holdings := m.inPhase(flushed, (*holding).going)
	if len(holdings) == 0 {
		return
	}
	updates := make([]registry.Update, len(holdings))
	for i, h := range holdings {
		updates[i] = h.update(h.progress())
	}
	commitErrs, releaseErrs := m.committer.Release(m.session.ctx, m.session.group, updates)
	leaving := m.leaving()
	if err := m.noteCommit(holdings, updates, commitErrs); err != nil && leaving {
		m.lastCommit = err
	}
	for i, h := range holdings {
		// At shutdown, closing the session removes whatever claim is left.
		if err := releaseErrs[i]; err == nil || leaving || errors.Is(err, registry.ErrNotOwner) {
			m.drop(h)
		} else {
			m.reportChange("cannot release a partition; trying again", h.trouble, err)
			h.trouble, h.retryAt = err, m.later()
		}
	}
	m.log.LogAttrs(m.alive, slog.LevelDebug, "released", slog.Int("count", len(holdings)))
}
