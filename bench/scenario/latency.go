package scenario

import (
	"context"
	"errors"
	"time"

	"github.com/zkconsumer/kafka/bench/contestant"
	"github.com/zkconsumer/kafka/bench/harness"
)

const (
	latencyP99 harness.Metric = "p99 ms"
	latencyP50 harness.Metric = "p50 ms"
	idleCPU    harness.Metric = "Idle, % of a core"

	latencyWindow = 4 * time.Second
	idleWindow    = 2 * time.Second
)

func init() {
	harness.Register(harness.Scenario{
		Name: "latency", Title: "Produce to handler", Section: harness.Group, Columns: []harness.Metric{latencyP99, latencyP50, idleCPU},
		About: "500 messages a second for 4 s, to 64 partitions in turn, timed from before each is sent. Then 2 s without traffic.",
		Targets: []harness.Target{
			{Text: "p99 ÷ franz-go's", Figure: harness.Ratio(contestant.Each, contestant.Franz, latencyP99), Must: harness.AtMost, Limit: 1},
			{Text: string(idleCPU), Figure: harness.MedianOf(contestant.Each, idleCPU), Must: harness.Below, Limit: 1},
		},
		Setup: func(_ context.Context, env *harness.Env) (contestants []harness.Contestant, _ error) {
			for _, client := range []string{contestant.Each, contestant.Franz} {
				contestants = append(contestants, harness.Contestant{Name: client, WarmUp: true, Run: func(ctx context.Context) (harness.Sample, error) {
					return measureLatency(ctx, env, client)
				}})
			}
			return contestants, nil
		},
	})
}

func measureLatency(ctx context.Context, env *harness.Env, client string) (harness.Sample, error) {
	topic, stopFeed, err := feed{tick: 2 * time.Millisecond, partitions: 1, perBatch: env.Scaled(1)}.start(ctx, env)
	if err != nil {
		return nil, err
	}
	member, err := startMember(ctx, newJob(env, client, topic))
	if err != nil {
		return nil, errors.Join(err, stopFeed())
	}
	const catchUp = 200 * time.Millisecond
	from := now() + instant(catchUp)
	time.Sleep(catchUp + latencyWindow)
	err = stopFeed()
	time.Sleep(catchUp / 4)
	idle := -harness.CPUTime(member.PID())
	time.Sleep(idleWindow)
	idle += harness.CPUTime(member.PID())
	deliveries, stopErr := member.Stop()
	if err := errors.Join(err, stopErr); err != nil {
		return nil, err
	}

	var delays []float64
	for _, d := range deliveries {
		if d.Sent >= from {
			delays = append(delays, milliseconds(time.Duration(d.At-d.Sent)))
		}
	}
	if len(delays) == 0 {
		return nil, errors.New("no message of the timed window arrived")
	}
	return harness.Sample{
		latencyP99: harness.Quantile(delays, 0.99), latencyP50: harness.Quantile(delays, 0.5), idleCPU: 100 * float64(idle) / float64(idleWindow),
	}, nil
}
