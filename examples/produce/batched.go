package main

import (
	"context"
	"fmt"
	"time"

	"github.com/IBM/sarama"

	"github.com/zkconsumer/kafka/zkconsumer"
)

// batched sends without waiting for each message, and reads the results as they come.
func batched(ctx context.Context, zookeeper, topic string) error {
	config := sarama.NewConfig()
	config.Producer.Flush.Messages = 500
	config.Producer.Flush.Frequency = 50 * time.Millisecond // for a batch that does not fill
	client, err := zkconsumer.NewClient(ctx, zkconsumer.WithZookeeper(zookeeper), zkconsumer.WithSaramaConfig(config))
	if err != nil {
		return err
	}
	defer client.Close()
	producer, err := sarama.NewAsyncProducerFromClient(client)
	if err != nil {
		return err
	}
	defer producer.Close()

	// Each message comes back on Successes or on Errors. Left unread, they block Input.
	const total = 10_000
	for sent, delivered := 0, 0; delivered < total; {
		input := producer.Input()
		if sent == total {
			input = nil
		}
		select {
		case input <- &sarama.ProducerMessage{Topic: topic, Value: sarama.StringEncoder(order(sent))}:
			sent++
		case <-producer.Successes():
			delivered++
		case err := <-producer.Errors():
			return err
		}
	}
	fmt.Printf("delivered %d messages\n", total)
	return nil
}
