package dataset

import (
	"context"
	"errors"
	"fmt"
	"syscall"

	"github.com/IBM/sarama"

	"github.com/zkconsumer/kafka/internal/devcluster"
)

// Ensure returns the topic of a spec, and produces whatever part of it the cluster
// does not hold yet. The cluster has one broker.
func Ensure(ctx context.Context, cluster *devcluster.Cluster, spec Spec) (Topic, error) {
	c := generate(spec)
	topic := c.topic()
	if err := create(ctx, cluster, topic, spec.Format); err != nil {
		return topic, err
	}
	broker := sarama.NewBroker(cluster.Brokers[0])
	if err := broker.Open(cluster.SaramaConfig()); err != nil {
		return topic, err
	}
	defer broker.Close()
	if err := c.fill(ctx, broker, topic.Name); err != nil {
		return topic, fmt.Errorf("produce to %s: %w", topic.Name, err)
	}
	return topic, nil
}

func create(ctx context.Context, cluster *devcluster.Cluster, topic Topic, format Format) error {
	if _, err := cluster.Partitions(topic.Name); !errors.Is(err, sarama.ErrUnknownTopicOrPartition) {
		return err
	}
	config := map[string]string{}
	if format != "" {
		config["message.format.version"] = string(format)
	}
	return cluster.CreateTopic(ctx, devcluster.Topic{Name: topic.Name, Partitions: topic.Partitions, Config: config})
}

// partitionsPerRequest keeps a request far below the broker's limit.
const partitionsPerRequest = 64

func (c content) fill(ctx context.Context, broker *sarama.Broker, topic string) error {
	ends, err := c.ends(broker, topic)
	if err != nil {
		return err
	}
	wrote := false
	for round := range c.rounds {
		for first := 0; first < c.Partitions; first += partitionsPerRequest {
			request, due := &sarama.ProduceRequest{Version: 7, RequiredAcks: sarama.WaitForLocal, Timeout: 60_000}, false
			for p := first; p < min(first+partitionsPerRequest, c.Partitions); p++ {
				if ends[p] <= int64(round*c.PerBatch) {
					request.AddBatch(topic, int32(p), c.batch(p, round))
					due = true
				}
			}
			if !due {
				continue
			}
			if err := errors.Join(ctx.Err(), send(broker, request, int64(round*c.PerBatch))); err != nil {
				return err
			}
			wrote = true
		}
	}
	if wrote {
		syscall.Sync() // or the kernel would write it out during somebody's round
	}
	return nil
}

func send(broker *sarama.Broker, request *sarama.ProduceRequest, offset int64) error {
	response, err := broker.Produce(request)
	if err != nil {
		return err
	}
	for _, blocks := range response.Blocks {
		for p, block := range blocks {
			if block.Err != sarama.ErrNoError {
				return fmt.Errorf("partition %d: %w", p, block.Err)
			}
			if block.Offset != offset {
				return fmt.Errorf("partition %d is at offset %d, not %d: somebody else writes to it", p, block.Offset, offset)
			}
		}
	}
	return nil
}

func (c content) ends(broker *sarama.Broker, topic string) ([]int64, error) {
	request := &sarama.OffsetRequest{Version: 1}
	for p := range c.Partitions {
		request.AddBlock(topic, int32(p), sarama.OffsetNewest, 1)
	}
	response, err := broker.GetAvailableOffsets(request)
	if err != nil {
		return nil, err
	}
	ends := make([]int64, c.Partitions)
	for p, block := range response.Blocks[topic] {
		if block.Err != sarama.ErrNoError {
			return nil, fmt.Errorf("partition %d: %w", p, block.Err)
		}
		ends[p] = block.Offset
	}
	return ends, nil
}
