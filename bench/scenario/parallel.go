package scenario

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/zkconsumer/kafka/bench/contestant"
	"github.com/zkconsumer/kafka/bench/dataset"
	"github.com/zkconsumer/kafka/bench/harness"
	"github.com/zkconsumer/kafka/bench/jvm"
)

const (
	ofBound  harness.Metric = "% of the bound"
	meanWork harness.Metric = "Measured work, ms"
	messages harness.Metric = "Messages"

	publishedMessages = 10_000
)

func init() {
	emptyHandler := func(count int, clients ...string) setup {
		return drainers(dataset.Spec{Partitions: 1, Messages: count, Keys: 10_000}, contestant.Job{Workers: 16}, clients...)
	}
	columns := []harness.Metric{harness.Rate, harness.CPU, harness.Memory}
	harness.Register(harness.Scenario{
		Name: "by-key-empty", Title: "`ByKey`, empty handler", Section: harness.Ways, Columns: columns,
		About:   "One partition, 1.5 million messages, 10,000 keys, 16 workers.",
		Setup:   emptyHandler(1_500_000, contestant.ByKey),
		Targets: []harness.Target{{Text: "Messages a second", Figure: harness.MedianOf(contestant.ByKey, harness.Rate), Must: harness.AtLeast, Limit: 1e6}},
	}, harness.Scenario{
		Name: "by-key-peer", Title: "`ByKey` beside Parallel Consumer", Section: harness.Ways, Columns: columns,
		About:   "The first 40,000 of those messages, as all would take Parallel Consumer too long.",
		Setup:   emptyHandler(40_000, contestant.ByKey, jvm.Parallel),
		Targets: []harness.Target{{Text: "Rate ÷ Parallel Consumer's", Figure: harness.Ratio(contestant.ByKey, jvm.Parallel, harness.Rate), Must: harness.AtLeast, Limit: 2}},
	})
	// With few keys the published workload would take 20 s a round, and with many
	// workers little more than the first fetch.
	harness.Register(
		sleepers(16, 1, 400), sleepers(16, 10, 4000), sleepers(16, 100, publishedMessages), sleepers(16, 10_000, publishedMessages),
		sleepers(1000, 1, 400), sleepers(1000, 10, 4000), sleepers(1000, 100, 40_000), sleepers(1000, 10_000, 400_000),
	)
}

// sleepers is Parallel Consumer's published workload: one partition, and a handler
// that sleeps for 0 to 4 ms.
func sleepers(workers, keys, count int) harness.Scenario {
	return harness.Scenario{
		Name: fmt.Sprintf("workers-%d-keys-%d", workers, keys), Title: fmt.Sprintf("Workers: %d, keys: %d", workers, keys),
		Section: harness.Parallel, Columns: []harness.Metric{ofBound, harness.Rate, meanWork, messages, harness.Memory},
		Targets: []harness.Target{{Text: string(ofBound), Figure: harness.MedianOf(contestant.ByKey, ofBound), Must: harness.AtLeast, Limit: 90}},
		Setup: func(ctx context.Context, env *harness.Env) ([]harness.Contestant, error) {
			topic, err := env.Data(ctx, dataset.Spec{Partitions: 1, Messages: count, PerBatch: 200, Keys: keys})
			job := sleepJob{contestant.Job{Servers: env.Servers, Client: contestant.ByKey, Topic: topic, Workers: workers}, keys}
			contestants := []harness.Contestant{{Name: job.Client, Run: func(ctx context.Context) (harness.Sample, error) {
				job.Group = env.Unique("sleep")
				out, err := sleepTask.Run(ctx, job)
				return job.sample(out), err
			}}}
			if count == publishedMessages {
				peer := jvm.New(env, jvm.Parallel)
				contestants = append(contestants, harness.Contestant{Name: jvm.Parallel, WarmUp: true, Close: peer.Close, Run: func(ctx context.Context) (harness.Sample, error) {
					out, err := drainJVM(ctx, peer, env.Unique("sleep"), job.Job, keys)
					return job.sample(out), err
				}})
			}
			return contestants, err
		},
	}
}

type sleepJob struct {
	contestant.Job
	Keys int
}

// sample compares the time taken with the least possible: that of the key with the
// most work, or that of all work spread evenly over the workers.
func (j sleepJob) sample(out drained) harness.Sample {
	if len(out.WorkByKey) == 0 {
		return nil
	}
	var total time.Duration
	for _, work := range out.WorkByKey {
		total += work
	}
	bound, count := max(slices.Max(out.WorkByKey), total/time.Duration(j.Workers)), j.Topic.Messages()
	sample := out.Sample(count)
	sample[ofBound], sample[meanWork], sample[messages] = 100*float64(bound)/float64(out.Wall), milliseconds(total)/float64(count), float64(count)
	return sample
}

var sleepTask = harness.NewTask("sleep", func(ctx context.Context, job sleepJob) (out drained, err error) {
	s := &sleeper{tally: newTally(job.Job), work: make([]time.Duration, job.Keys), next: make([]int64, job.Keys)}
	if out.Usage, err = s.drain(ctx, s); err == nil && s.disorder.Load() > 0 {
		err = fmt.Errorf("%d messages overtook another of their key", s.disorder.Load())
	}
	out.WorkByKey = s.work
	return out, err
})

// sleeper sleeps as long as a message's digest says. Its slices are indexed by key.
type sleeper struct {
	*tally
	work     []time.Duration
	next     []int64
	disorder atomic.Int64
}

func (s *sleeper) Take(partition int32, offset int64, key, value []byte, headers int) {
	k, _ := strconv.Atoi(string(key)) // the checksum would show a damaged key
	if offset < s.next[k] {
		s.disorder.Add(1)
	}
	began := time.Now()
	time.Sleep(time.Duration(dataset.Digest(partition, offset, key, value, headers)%5) * time.Millisecond)
	s.work[k], s.next[k] = s.work[k]+time.Since(began), offset+1
	s.tally.Take(partition, offset, key, value, headers)
}
