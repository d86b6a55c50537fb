package scenario

import (
	"context"
	"time"

	"github.com/zkconsumer/kafka/bench/contestant"
	"github.com/zkconsumer/kafka/bench/dataset"
	"github.com/zkconsumer/kafka/bench/harness"
	"github.com/zkconsumer/kafka/internal/devcluster"
)

type setup = func(context.Context, *harness.Env) ([]harness.Contestant, error)

// onData returns a set-up in which each client runs a task on the messages of a spec,
// in a new group every round.
func onData(spec dataset.Spec, task harness.Task[contestant.Job, harness.Sample], clients ...string) setup {
	return func(ctx context.Context, env *harness.Env) (contestants []harness.Contestant, err error) {
		topic, err := env.Data(ctx, spec)
		for _, client := range clients {
			contestants = append(contestants, harness.Contestant{Name: client, Run: func(ctx context.Context) (harness.Sample, error) {
				return task.Run(ctx, newJob(env, client, topic))
			}})
		}
		return contestants, err
	}
}

func newJob(env *harness.Env, client string, topic dataset.Topic) contestant.Job {
	return contestant.Job{Servers: env.Servers, Client: client, Group: env.Unique("bench"), Topic: topic}
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

// spin is work that keeps a core busy. Sleeping is not exact enough below a millisecond.
func spin(d time.Duration) {
	for began := time.Now(); time.Since(began) < d; {
		continue
	}
}

// awaitOwners waits until every partition of the job's topic is claimed in ZooKeeper.
func awaitOwners(ctx context.Context, z *devcluster.Znodes, job contestant.Job) error {
	for ctx.Err() == nil {
		_, stat, err := z.Conn.Exists(z.Path("/consumers/" + job.Group + "/owners/" + job.Topic.Name))
		if err != nil || int(stat.NumChildren) == job.Topic.Partitions {
			return err
		}
		time.Sleep(5 * time.Millisecond)
	}
	return ctx.Err()
}
