package scenario

import (
	"context"
	"encoding/binary"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/zkconsumer/kafka/bench/contestant"
	"github.com/zkconsumer/kafka/bench/dataset"
	"github.com/zkconsumer/kafka/bench/harness"
	"github.com/zkconsumer/kafka/internal/devcluster"
	"github.com/zkconsumer/kafka/zkconsumer"
)

func init() {
	harness.Register(harness.Scenario{
		Name: "transform", Title: "Exactly once, Kafka to Kafka", Section: harness.Commands, Fixed: true,
		About: "Copies log lines from 64 partitions to 4, by key and uncompressed, timed from the first message to the last commit. " +
			"`Transform` has a transaction for each batch of one partition, by default up to 5,000 messages; franz-go has one for each poll, over all partitions. " +
			"A read-committed reader then checks the output.",
		Columns: []harness.Metric{harness.Rate, harness.CPU, harness.Memory, harness.BrokerCPU},
		Setup: func(ctx context.Context, env *harness.Env) ([]harness.Contestant, error) {
			input, err := env.Data(ctx, dataset.Spec{Partitions: 64, Messages: 400_000})
			contestants := []harness.Contestant{copier(env, harness.Ours, input), copier(env, contestant.Franz, input)}
			contestants[0].WarmUp = true
			return contestants, err
		},
	})
}

type copyJob struct {
	harness.Servers
	Client, Group, Output string
	Input                 dataset.Topic
}

func copier(env *harness.Env, name string, input dataset.Topic) harness.Contestant {
	return harness.Contestant{Name: name, Run: func(ctx context.Context) (harness.Sample, error) {
		job := copyJob{Servers: env.Servers, Client: name, Group: env.Unique("transform"), Output: env.Unique("copies"), Input: input}
		if err := env.Cluster.CreateTopic(ctx, devcluster.Topic{Name: job.Output, Partitions: 4}); err != nil {
			return nil, err
		}
		usage, err := copyTask.Run(ctx, job)
		if err == nil {
			err = job.check(ctx)
		}
		return usage.Sample(job.Input.Messages()), errors.Join(err, env.Cluster.DeleteTopic(ctx, job.Output))
	}}
}

var copyTask = harness.NewTask("transform", func(ctx context.Context, job copyJob) (harness.Usage, error) {
	meter, run := sync.OnceValue(job.StartMeter), job.withTransform
	if job.Client == contestant.Franz {
		run = job.withFranz
	}
	var usage harness.Usage
	err := run(ctx, func() { meter() }, func() { usage = meter().Read() })
	return usage, err
})

// origin is the key of a copy: where its input was.
func origin(partition int32, offset int64) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint32(make([]byte, 0, 12), uint32(partition)), uint64(offset))
}

func (j copyJob) consumer(group, topic string, opts ...zkconsumer.Option) (*zkconsumer.Consumer, error) {
	return zkconsumer.New(group, []string{topic},
		append(opts, zkconsumer.WithZookeeper(j.Zookeeper), zkconsumer.WithLogger(slog.New(slog.DiscardHandler)))...)
}

func (j copyJob) withTransform(ctx context.Context, started, ended func()) error {
	c, err := j.consumer(j.Group, j.Input.Name, zkconsumer.WithStopAtEnd())
	if err != nil {
		return err
	}
	defer ended()
	return c.Transform(ctx, func(_ context.Context, m zkconsumer.Message) ([]zkconsumer.Record, error) {
		started()
		return []zkconsumer.Record{{Topic: j.Output, Key: origin(m.Partition, m.Offset), Value: m.Value}}, nil
	})
}

func (j copyJob) withFranz(ctx context.Context, started, ended func()) error {
	session, err := kgo.NewGroupTransactSession(kgo.SeedBrokers(j.Brokers...), kgo.ConsumerGroup(j.Group), kgo.ConsumeTopics(j.Input.Name),
		kgo.TransactionalID(j.Group), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.ProducerBatchCompression(kgo.NoCompression()))
	if err != nil {
		return err
	}
	defer session.Close()
	for left := j.Input.Messages(); left > 0; {
		fetches := session.PollFetches(ctx)
		started()
		if err := errors.Join(fetches.Err(), session.Begin()); err != nil {
			return err
		}
		first := kgo.AbortingFirstErrPromise(session.Client())
		for r := range fetches.RecordsAll() {
			session.Produce(ctx, &kgo.Record{Topic: j.Output, Key: origin(r.Partition, r.Offset), Value: r.Value}, first.Promise())
		}
		if err := errors.Join(session.Client().Flush(ctx), first.Err()); err != nil {
			return err
		}
		if committed, err := session.End(ctx, kgo.TryCommit); err != nil {
			return err
		} else if committed {
			left -= fetches.NumRecords()
		}
	}
	ended()
	return nil
}

// check reads the output. The last commit's markers may still be on their way, so it
// counts messages instead of asking for the end.
func (j copyJob) check(ctx context.Context) error {
	c, err := j.consumer(j.Group+"-check", j.Output)
	if err != nil {
		return err
	}
	ctx, stop := context.WithTimeout(ctx, time.Minute)
	defer stop()
	var sum uint64
	left := j.Input.Messages()
	err = c.Each(ctx, func(_ context.Context, m zkconsumer.Message) error {
		sum += dataset.Digest(int32(binary.BigEndian.Uint32(m.Key)), int64(binary.BigEndian.Uint64(m.Key[4:])), nil, m.Value, 0)
		if left--; left == 0 {
			stop()
		}
		return nil
	})
	return errors.Join(err, verify(j.Input, sum))
}
