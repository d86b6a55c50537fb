package testkit

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"
)

func (c *Cluster) newClient(t testing.TB, tune []func(*sarama.Config)) sarama.Client {
	t.Helper()
	config := c.SaramaConfig()
	config.Producer.Partitioner = sarama.NewManualPartitioner
	config.Producer.Retry.Max = 200 // outlasts an election
	config.Net.MaxOpenRequests = 1  // keeps the order through retries
	for _, f := range tune {
		f(config)
	}
	client, err := sarama.NewClient(c.Brokers, config)
	require.NoError(t, err)
	return client
}

// Produce writes messages in order, each to the partition that it names, and
// fills in their offsets. Each tune function may change the producer's settings.
func (c *Cluster) Produce(t testing.TB, messages []*sarama.ProducerMessage, tune ...func(*sarama.Config)) {
	t.Helper()
	client := c.newClient(t, tune)
	defer client.Close()
	producer, err := sarama.NewSyncProducerFromClient(client)
	require.NoError(t, err)
	defer producer.Close()
	err = producer.SendMessages(messages)
	if failures, ok := errors.AsType[sarama.ProducerErrors](err); ok {
		require.NoError(t, failures[0], "the first of %d failures", len(failures))
	}
	require.NoError(t, err)
}

// ProduceValues writes one message for each value to one partition.
func (c *Cluster) ProduceValues(t testing.TB, topic string, partition int32, values ...string) {
	t.Helper()
	messages := make([]*sarama.ProducerMessage, len(values))
	for i, value := range values {
		messages[i] = &sarama.ProducerMessage{Topic: topic, Partition: partition, Value: sarama.StringEncoder(value)}
	}
	c.Produce(t, messages)
}

// Fill appends n messages to every partition of a topic. Unless something else
// is producing too, each has the [Value] of its partition and offset.
func (c *Cluster) Fill(t testing.TB, topic string, n int, tune ...func(*sarama.Config)) {
	t.Helper()
	var messages []*sarama.ProducerMessage
	for partition, end := range c.LogEnds(t, topic) {
		for i := range int64(n) {
			messages = append(messages, &sarama.ProducerMessage{
				Topic: topic, Partition: partition, Value: sarama.StringEncoder(Value(partition, end+i)),
			})
		}
	}
	c.Produce(t, messages, tune...)
}

// Value is what Fill writes at an offset of a partition.
func Value(partition int32, offset int64) string { return fmt.Sprintf("%d-%d", partition, offset) }

// LogEnds returns the offset that each partition will give its next message.
func (c *Cluster) LogEnds(t testing.TB, topic string) map[int32]int64 {
	t.Helper()
	client := c.newClient(t, nil)
	defer client.Close()
	partitions, err := client.Partitions(topic)
	require.NoError(t, err)
	ends := map[int32]int64{}
	for _, p := range partitions {
		ends[p], err = client.GetOffset(topic, p, sarama.OffsetNewest)
		require.NoError(t, err)
	}
	return ends
}

// Read waits for the first n committed messages of a partition, and returns
// them as sarama's own consumer sees them.
func (c *Cluster) Read(t testing.TB, topic string, partition int32, n int) []*sarama.ConsumerMessage {
	t.Helper()
	client := c.newClient(t, []func(*sarama.Config){func(config *sarama.Config) {
		config.Consumer.MaxWaitTime = 100 * time.Millisecond
		if config.Version.IsAtLeast(sarama.V0_11_0_0) {
			config.Consumer.IsolationLevel = sarama.ReadCommitted
		}
	}})
	defer client.Close()
	consumer, err := sarama.NewConsumerFromClient(client)
	require.NoError(t, err)
	defer consumer.Close()
	stream, err := consumer.ConsumePartition(topic, partition, sarama.OffsetOldest)
	require.NoError(t, err)
	defer stream.Close()
	messages := make([]*sarama.ConsumerMessage, n)
	for i := range messages {
		messages[i] = Receive(t, stream.Messages())
	}
	return messages
}
