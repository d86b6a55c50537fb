package live

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"time"

	"github.com/zkconsumer/kafka/internal/accesslog/processor"
	"github.com/zkconsumer/kafka/internal/accesslog/topic"
	"github.com/zkconsumer/kafka/internal/cli"
	"github.com/zkconsumer/kafka/zkconsumer"
)

const (
	redrawInterval = 500 * time.Millisecond
	logInterval    = 10 * time.Second
)

// summary is a processor at one moment.
type summary struct {
	stats    zkconsumer.Stats
	totals   processor.Totals
	rate     uint64 // lines a second since the previous summary
	stopping bool
}

// Watch shows p's progress until stop is called: live on a terminal, and
// otherwise as a log line whenever lines have been handled. The end of ctx
// means that p is stopping.
func Watch(ctx context.Context, screen *Screen, log *slog.Logger, p *processor.Processor) (stop func()) {
	interval := logInterval
	if screen.IsTerminal() {
		interval = redrawInterval
	}
	started := time.Now()
	lastTime, lastLines := started, uint64(0)
	stopTicks := Every(interval, func() {
		s := summary{stats: p.Consumer().Stats(), totals: p.Totals(), stopping: ctx.Err() != nil}
		fresh := s.totals.Lines() - lastLines
		s.rate = uint64(float64(fresh) / time.Since(lastTime).Seconds())
		lastTime, lastLines = time.Now(), s.totals.Lines()
		if screen.IsTerminal() {
			screen.Show(s.lines()...)
		} else if fresh > 0 {
			owned, lag := s.owned()
			log.Info("progress", "lines", lastLines, "per_second", s.rate, "rejected", lastLines-s.totals.Requests, "lag", lag, "partitions", len(owned))
		}
	})
	return func() {
		stopTicks()
		screen.Show()
		t := p.Totals()
		log.Info("stopped", "requests", t.Requests, "rejected", t.Lines()-t.Requests, "after", time.Since(started).Round(time.Millisecond))
	}
}

// owned returns the owned partitions in order, and their lag where it is known.
func (s summary) owned() (ids []int32, lag int64) {
	for _, p := range s.stats.Partitions {
		if p.Owned {
			ids = append(ids, p.Partition)
			lag += max(0, p.Lag)
		}
	}
	return ids, lag
}

func (s summary) lines() []string {
	owned, lag := s.owned()
	mix := "none yet"
	if s.totals.Requests > 0 {
		mix = ""
	}
	for class, n := range s.totals.Classes {
		if n > 0 {
			mix += fmt.Sprintf("%dxx %.1f%%   ", class, 100*float64(n)/float64(s.totals.Requests))
		}
	}
	return []string{
		fmt.Sprintf("── %s: %s ──", s.stats.Group, s.state()),
		fmt.Sprintf("Rate        %s lines/s   lag %s", cli.Count(s.rate), cli.Count(lag)),
		fmt.Sprintf("Handled     %s requests   %s   %s rejected", cli.Count(s.totals.Requests), cli.Size(s.totals.Bytes), cli.Count(s.totals.Lines()-s.totals.Requests)),
		"Status      " + strings.TrimSpace(mix),
		fmt.Sprintf("Partitions  %s", cmp.Or(runs(owned), "none")),
	}
}

func (s summary) state() string {
	switch {
	case s.stopping:
		return "stopping; interrupt again to stop at once"
	case s.stats.Stalled != "":
		return s.stats.Stalled
	case !s.stats.Connected:
		return "connecting"
	}
	for _, p := range s.stats.Partitions {
		if p.Stalled != "" {
			return fmt.Sprintf("%v: %s", p.TopicPartition, p.Stalled)
		}
	}
	if s.stats.Members == 1 {
		return "the only member"
	}
	return fmt.Sprintf("one of %d members", s.stats.Members)
}

// runs writes sorted numbers as "0-3, 7".
func runs(ids []int32) string {
	var parts []string
	for start, end := 0, 1; start < len(ids); start, end = end, end+1 {
		for end < len(ids) && ids[end] == ids[end-1]+1 {
			end++
		}
		part := strconv.Itoa(int(ids[start]))
		if end-start > 1 {
			part += "-" + strconv.Itoa(int(ids[end-1]))
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, ", ")
}

// WatchProducer shows p's progress on a terminal until stop is called. size is
// that of its input, or 0 if unknown.
func WatchProducer(screen *Screen, p *topic.Producer, size int64) (stop func()) {
	started := time.Now()
	stopTicks := Every(redrawInterval/2, func() {
		written, read := p.Written.Load(), p.BytesRead.Load()
		screen.Show(fmt.Sprintf("%s%s lines   %s read   %s lines/s", progressBar(read, size),
			cli.Count(written), cli.Size(uint64(read)), cli.Count(int64(float64(written)/time.Since(started).Seconds()))))
	})
	return func() {
		stopTicks()
		screen.Show()
	}
}

func progressBar(done, total int64) string {
	const width = 20
	if total == 0 {
		return ""
	}
	done = min(done, total)
	filled := int(done * width / total)
	return fmt.Sprintf("%s%s %3d%%   ", strings.Repeat("█", filled), strings.Repeat("░", width-filled), done*100/total)
}
