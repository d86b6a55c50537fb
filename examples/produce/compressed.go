package main

import (
	"context"
	"fmt"

	"github.com/IBM/sarama"

	"github.com/zkconsumer/kafka/zkconsumer"
)

// compressed hands over many messages at once, since it is batches that are compressed.
func compressed(ctx context.Context, zookeeper, topic string) error {
	config := sarama.NewConfig()
	config.Producer.Compression = sarama.CompressionSnappy // LZ4 needs Kafka 0.10, and zstd 2.1
	client, err := zkconsumer.NewClient(ctx, zkconsumer.WithZookeeper(zookeeper), zkconsumer.WithSaramaConfig(config))
	if err != nil {
		return err
	}
	defer client.Close()
	producer, err := sarama.NewSyncProducerFromClient(client)
	if err != nil {
		return err
	}
	defer producer.Close()

	messages := make([]*sarama.ProducerMessage, 1000)
	for number := range messages {
		messages[number] = &sarama.ProducerMessage{Topic: topic, Value: sarama.StringEncoder(order(number))}
	}
	if err := producer.SendMessages(messages); err != nil {
		return err
	}
	fmt.Printf("delivered %d messages with %v\n", len(messages), config.Producer.Compression)
	return nil
}
