package checker

import (
	"cmp"
	"maps"
	"slices"
)

// checkNoSkip wants a success, recorded before the write, for all that a write covers.
func (c *check) checkNoSkip() {
	checked := map[int32]int64{}
	for _, w := range c.Writes {
		if w.Kind != Stored {
			continue
		}
		covered := slices.Clone(w.Finished)
		for ; checked[w.Partition] < w.Offset; checked[w.Partition]++ {
			covered = append(covered, checked[w.Partition])
		}
		for _, offset := range covered {
			if at, handled := c.firstSuccess[Message{w.Partition, offset}]; !handled || at > w.by() {
				c.violate(NoSkip, w.At, "offset %d of partition %d was stored as finished before any handler had succeeded on it", offset, w.Partition)
				break
			}
		}
	}
}

// lease is for how long a member may start messages after its last contact with ZooKeeper.
const lease = SessionTimeout * 2 / 3

// checkLeases looks at the times in which a member cannot have been sure of its
// session: after that had ended, and a lease's length into a cut.
func (c *check) checkLeases() {
	bySession, byProcess := map[int64][]*tenure{}, map[string][]*tenure{}
	for _, t := range c.tenures {
		bySession[t.session] = append(bySession[t.session], t)
		byProcess[t.process] = append(byProcess[t.process], t)
	}
	for _, session := range slices.Sorted(maps.Keys(bySession)) {
		c.checkIdle(bySession[session], c.sessionEnd(session), never, "its session had ended")
	}
	for _, e := range c.Events {
		if e.Kind == Isolated {
			c.checkIdle(byProcess[e.Process], e.At.Add(lease), e.Until, "its lease had run out in a cut")
		}
	}
}

// checkIdle wants no message started between two times. A member can be frozen for
// any time between its look at the clock and the handler's first line, so a call that
// is recorded late proves nothing. But a call that was allowed before from and ended
// after it held one of the member's places for handlers at from, and those are counted.
func (c *check) checkIdle(tenures []*tenure, from, until Time, why string) {
	calls := 0
	for _, t := range tenures {
		for _, a := range t.attempts {
			if from < until && a.ended > from && a.began < until {
				calls++
			}
		}
	}
	if places := c.Mode.Concurrency(); calls > places {
		c.violate(Leased, from, "%s made %d calls after %s, and only %d can have been under way", tenures[0].process, calls, why, places)
	}
}

func (c *check) checkHandOvers() {
	for _, t := range c.tenures {
		c.checkStart(t)
		p := c.process(t.process)
		if t.released != never {
			c.checkRelease(t, p)
		}
		// A stop that returns no error vouches for its last commit. A transaction that
		// fails takes back what its handlers did.
		stoppedWell := p.endedWell && p.leaving < t.revoked && t.revoked != never && !t.deleted
		if (t.released != never || stoppedWell) && c.Mode != Transform {
			c.checkAllStored(t)
		}
	}
}

// checkStart wants an owner to go on from what was stored, and to do nothing twice.
// Under Transform, the offset in ZooKeeper only follows the one in Kafka.
func (c *check) checkStart(t *tenure) {
	if t.start < t.found.offset || t.start > t.found.offset && c.Mode != Transform {
		c.violate(HandOver, t.from, "%s started partition %d at %d, and %d was stored", t.process, t.partition, t.start, t.found.offset)
	}
	done := map[int64]bool{}
	for _, a := range t.attempts {
		switch {
		case t.found.covers(a.offset):
			c.violate(Repeats, a.began, "%s repeated offset %d of partition %d, which was stored as finished", t.process, a.offset, t.partition)
			return
		case done[a.offset] && c.Mode != Transform:
			c.violate(Repeats, a.began, "%s repeated offset %d of partition %d under one claim", t.process, a.offset, t.partition)
			return
		}
		done[a.offset] = a.succeeded
	}
}

func (c *check) checkRelease(t *tenure, p *process) {
	if i := slices.IndexFunc(t.attempts, func(a *attempt) bool { return a.ended > t.released }); i >= 0 {
		c.violate(HandOver, t.released, "%s released partition %d before it was done with offset %d", t.process, t.partition, t.attempts[i].offset)
	}
	if !t.moved && t.released < p.dismissed {
		c.violate(HandOver, t.released, "%s released partition %d, which no plan had moved", t.process, t.partition)
	}
}

func (c *check) checkAllStored(t *tenure) {
	if i := slices.IndexFunc(t.attempts, func(a *attempt) bool { return a.succeeded && !t.left.covers(a.offset) }); i >= 0 {
		c.violate(HandOver, t.revoked, "%s handed over partition %d without storing offset %d as finished", t.process, t.partition, t.attempts[i].offset)
	}
}

// checkOrder wants each message to wait for the one before it: in its partition, or
// under ByKey in its key. That one is either stored, or finished under the same claim.
func (c *check) checkOrder() {
	before := c.predecessors()
	for _, t := range c.tenures {
		done := map[int64]Time{}
		for _, a := range t.attempts {
			previous, waits := before[Message{t.partition, a.offset}]
			if at, finished := done[previous]; waits && !t.found.covers(previous) && (!finished || at > a.began) {
				c.violate(Ordered, a.began, "%s began offset %d of partition %d before %d had succeeded", t.process, a.offset, t.partition, previous)
				break
			}
			if a.succeeded {
				done[a.offset] = a.ended
			}
		}
	}
}

func (c *check) predecessors() map[Message]int64 {
	type chain struct {
		partition int32
		key       string
	}
	before, last := make(map[Message]int64, len(c.keys)), map[chain]int64{}
	for _, m := range slices.SortedFunc(maps.Keys(c.keys), func(a, b Message) int { return cmp.Compare(a.Offset, b.Offset) }) {
		link := chain{partition: m.Partition}
		if c.Mode == ByKey {
			link.key = c.keys[m]
		}
		if previous, ok := last[link]; ok {
			before[m] = previous
		}
		last[link] = m.Offset
	}
	return before
}

// checkOutputs reports, for each partition, the first output that is missing and
// the first that is there twice.
func (c *check) checkOutputs() {
	for _, partition := range slices.Sorted(maps.Keys(c.LogEnds)) {
		var missing, repeated bool
		for offset := range c.LogEnds[partition] {
			m := Message{partition, offset}
			if seen := c.Outputs[m]; seen == 0 && !missing {
				missing = true
				c.violate(AtLeastOnce, c.firstSuccess[m], "the output of offset %d of partition %d was not seen", offset, partition)
			} else if seen > 1 && !repeated {
				repeated = true
				c.violate(AtMostOnce, c.firstSuccess[m], "the output of offset %d of partition %d was seen %d times", offset, partition, seen)
			}
		}
	}
}
