package main

import (
	"context"
	"fmt"

	"github.com/IBM/sarama"

	"github.com/zkconsumer/kafka/zkconsumer"
)

// delivery waits until all in-sync replicas have a message, and learns where it is.
func delivery(ctx context.Context, zookeeper, topic string) error {
	client, err := zkconsumer.NewClient(ctx, zkconsumer.WithZookeeper(zookeeper))
	if err != nil {
		return err
	}
	defer client.Close()
	producer, err := sarama.NewSyncProducerFromClient(client)
	if err != nil {
		return err
	}
	defer producer.Close()

	partition, offset, err := producer.SendMessage(&sarama.ProducerMessage{Topic: topic, Value: sarama.StringEncoder(order(0))})
	if err != nil {
		return fmt.Errorf("writing to %s: %w", topic, err)
	}
	fmt.Printf("delivered to partition %d at offset %d\n", partition, offset)
	return nil
}
