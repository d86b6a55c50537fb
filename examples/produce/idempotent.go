package main

import (
	"context"
	"fmt"

	"github.com/IBM/sarama"

	"github.com/zkconsumer/kafka/zkconsumer"
)

// idempotent insists that the broker drop the copy when the producer has to send a
// batch again. That is the default from Kafka 0.11 on; asking for it makes an older
// cluster an error. Calling SendMessage again after an error can still write twice.
func idempotent(ctx context.Context, zookeeper, topic string) error {
	config := sarama.NewConfig()
	config.Producer.Idempotent = true
	config.Producer.RequiredAcks, config.Net.MaxOpenRequests = sarama.WaitForAll, 1 // sarama's conditions for it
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

	const total = 10
	for number := range total {
		if _, _, err := producer.SendMessage(&sarama.ProducerMessage{Topic: topic, Value: sarama.StringEncoder(order(number))}); err != nil {
			return err
		}
	}
	fmt.Printf("delivered %d messages, each once\n", total)
	return nil
}
