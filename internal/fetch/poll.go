package fetch

import (
	"errors"
	"math"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	longPoll  = 500 * time.Millisecond
	shortPoll = 10 * time.Millisecond
	// shortPollPerStream lengthens the short poll, which has no session, in step
	// with what it costs to send again.
	shortPollPerStream = 100 * time.Microsecond
)

func onPollLane(n need) bool { return n == needPoll }

// pollSize is the most that a poll asks of one partition. It does not vary, so
// that a session need not be told; a stream that has more goes to the backlog lane.
func (f *Fetcher) pollSize() int64 { return f.budget.largestFetch() / 4 }

// session is the broker's memory of a lane's asks, from Kafka 1.1 on. With it,
// a poll mentions only what has changed, however many partitions are idle.
type session struct {
	id      int32
	epoch   int32 // of the next request; 0 starts afresh
	version int16
}

// runLongPoll polls for all streams that are at the end of their logs.
func (l *lane) runLongPoll() {
	f, b := l.f, l.b
	l.polls = true
	var current session
	returned := func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		b.polling = false
	}
	for l.ctx.Err() == nil {
		f.mu.Lock()
		b.polling = false
		busy := len(l.asks) > 0 || len(b.changed) > 0
		f.mu.Unlock()
		if !busy {
			b.longWake.wait(l.ctx, 0)
			continue
		}
		if !l.connect(onPollLane) {
			f.mu.Lock()
			clear(b.changed) // all have failed, or never wanted a poll
			l.requeuePolls()
			f.mu.Unlock()
			current.epoch = 0
			continue
		}

		f.mu.Lock()
		l.planLongPoll(&current)
		b.polling = len(l.asks) > 0
		if len(b.changed) > 0 {
			b.shortWake.raise()
		}
		f.mu.Unlock()
		if len(l.asks) == 0 {
			current.epoch = 0
			continue
		}

		resp, err := l.exchange(returned)
		switch {
		case err == nil && resp.session != 0:
			current = session{resp.session, current.epoch%math.MaxInt32 + 1, l.request.Version}
		case err == nil && current.epoch == 0, sessionLost(err):
			current = session{}
		case err == nil:
			current.epoch = 0 // throttled: it is not clear what the broker has noted
		default:
			l.broke(onPollLane, err)
			current.epoch = 0
		}
		if resp.bytes == 0 && resp.throttle > 0 {
			signal(nil).wait(l.ctx, min(resp.throttle, maxBackoff))
		}
	}
}

func sessionLost(err error) bool {
	const sessionTopicIDError = sarama.KError(106)
	return errors.Is(err, sarama.ErrFetchSessionIDNotFound) || errors.Is(err, sarama.ErrInvalidFetchSessionEpoch) ||
		errors.Is(err, sessionTopicIDError)
}

// requeuePolls empties the lane, and marks all that want a poll as changed. f.mu is held.
func (l *lane) requeuePolls() {
	clear(l.asks)
	clear(l.names)
	for s := range l.b.streams {
		if s.need == needPoll {
			l.b.changed[s] = struct{}{}
		}
	}
}

// planLongPoll brings the asks up to date, and builds a request that tells the
// broker what it does not know. f.mu is held.
func (l *lane) planLongPoll(current *session) {
	f, b := l.f, l.b
	l.newRequest(longPoll, f.budget.request())
	req := &l.request
	if current.epoch == 0 {
		l.requeuePolls()
	} else {
		req.Version = current.version
	}

	dropped := map[string]*kmsg.FetchRequestForgottenTopic{}
	var gone []ask
	for s := range b.changed {
		if a := l.asks[s.tp]; a.stream == s {
			delete(l.asks, s.tp)
			gone = append(gone, a)
		}
	}
	for s := range b.changed {
		switch {
		case s.broker != b || s.need != needPoll:
		case l.compatible(s):
			l.add(newAsk(s, f.pollSize()))
		default:
			continue // left to the short lane
		}
		delete(b.changed, s)
	}
	for _, a := range gone {
		tp := a.stream.tp
		if now, ok := l.asks[tp]; ok && now.leader.TopicID == a.leader.TopicID {
			continue
		}
		if dropped[tp.Topic] == nil {
			dropped[tp.Topic] = &kmsg.FetchRequestForgottenTopic{Topic: tp.Topic, TopicID: a.leader.TopicID}
		}
		dropped[tp.Topic].Partitions = append(dropped[tp.Topic].Partitions, tp.Partition)
	}
	for _, topic := range dropped {
		req.ForgottenTopics = append(req.ForgottenTopics, *topic)
	}
	req.SessionID, req.SessionEpoch = current.id, current.epoch
}

// runShortPoll polls for the streams that the long poll now out does not cover.
func (l *lane) runShortPoll() {
	f, b := l.f, l.b
	l.polls = true
	uncovered := func(s *Stream) bool { return b.polling && s.broker == b && s.need == needPoll }
	for b.shortWake.wait(l.ctx, 0) {
		for l.ctx.Err() == nil && l.connect(onPollLane) {
			f.mu.Lock()
			l.newRequest(min(shortPoll+time.Duration(len(b.changed))*shortPollPerStream, longPoll), f.budget.request())
			for s := range b.changed {
				if uncovered(s) && l.compatible(s) {
					l.add(newAsk(s, f.pollSize()))
				}
			}
			f.mu.Unlock()
			if len(l.asks) == 0 {
				break
			}
			if _, err := l.exchange(nil); err != nil {
				l.broke(onPollLane, err)
			}
			clear(l.asks)
			clear(l.names)
		}
	}
}
