package scenario

import (
	"context"
	"time"

	"github.com/zkconsumer/kafka/bench/contestant"
	"github.com/zkconsumer/kafka/bench/dataset"
	"github.com/zkconsumer/kafka/bench/harness"
)

const (
	starved     harness.Metric = "Partitions starved"
	longestWait harness.Metric = "Longest wait, ms"

	backlogWork   = 100 * time.Microsecond
	backlogWindow = 2500 * time.Millisecond
)

func init() {
	harness.Register(backlog("backlog-64", "Backlog on 64 partitions", plainLines), backlog("backlog-2000", "Backlog on 2,000 partitions", widePlain))
}

func backlog(name, title string, spec dataset.Spec) harness.Scenario {
	return harness.Scenario{
		Name: name, Title: title, Section: harness.Backlog, Columns: []harness.Metric{harness.Memory, starved, longestWait},
		Targets: []harness.Target{
			{Text: "Peak MB, worst round", Figure: harness.WorstOf(contestant.Each, harness.Memory), Must: harness.Below, Limit: 200},
			{Text: "Partitions starved, worst round", Figure: harness.WorstOf(contestant.Each, starved), Must: harness.AtMost, Limit: 0},
		},
		Setup: onData(spec, backlogTask, contestant.Each, contestant.Franz),
	}
}

var backlogTask = harness.NewTask("backlog", func(ctx context.Context, job contestant.Job) (harness.Sample, error) {
	s := &slowHandler{served: make([]time.Duration, job.Topic.Partitions), done: make(chan struct{})}
	if err := consumeUntil(ctx, job, s, s.done); err != nil {
		return nil, err
	}
	sample := harness.Sample{harness.Memory: harness.OwnPeakMB(), starved: 0}
	for _, last := range s.served {
		if s.longest = max(s.longest, backlogWindow-last); last == 0 {
			sample[starved]++
		}
	}
	sample[longestWait] = milliseconds(s.longest)
	return sample, nil
})

// slowHandler notes how long each partition waits for its turn, within the window.
type slowHandler struct {
	began   time.Time
	served  []time.Duration // when each partition last was; 0 for never
	longest time.Duration
	over    bool
	done    chan struct{}
}

func (s *slowHandler) Fetching() {}

func (s *slowHandler) Take(partition int32, _ int64, _, _ []byte, _ int) {
	if s.over {
		return
	}
	if s.began.IsZero() {
		s.began = time.Now()
	}
	spin(backlogWork)
	if now := time.Since(s.began); now < backlogWindow {
		s.longest, s.served[partition] = max(s.longest, now-s.served[partition]), now
	} else {
		s.over = true
		close(s.done)
	}
}
