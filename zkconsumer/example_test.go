package zkconsumer_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"time"

	"github.com/zkconsumer/kafka/zkconsumer"
)

var zookeeper = zkconsumer.WithZookeeper("127.0.0.1:2181")

// store stands for the application's work.
func store(_ context.Context, values ...[]byte) error {
	_, err := fmt.Printf("%s\n", values)
	return err
}

func Example() {
	c, err := zkconsumer.New("printer", []string{"access_log"},
		zkconsumer.WithZookeeper("zk1:2181,zk2:2181,zk3:2181/kafka"))
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	err = c.Each(ctx, func(_ context.Context, m zkconsumer.Message) error {
		_, err := fmt.Printf("%s/%d@%d %s\n", m.Topic, m.Partition, m.Offset, m.Value)
		return err
	})
	if err != nil {
		log.Print(err)
	}
}

func ExampleNew() {
	_, err := zkconsumer.New("my group", []string{"access_log"}, zookeeper)
	fmt.Println(err)
	// Output: zkconsumer: invalid setting: group: "my group" may hold only ASCII letters, digits, '.', '_' and '-'
}

func ExampleConsumer_Messages() {
	c, err := zkconsumer.New("printer", []string{"access_log"}, zookeeper)
	if err != nil {
		log.Fatal(err)
	}
	for m, err := range c.Messages(context.Background()) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%s\n", m.Value)
		if string(m.Value) == "last" {
			m.Ack() // or the next owner gets it again
			break
		}
	}
}

// Up to 1,000 keys run at once, however few partitions the topic has.
func ExampleWithOrdering() {
	c, err := zkconsumer.New("billing", []string{"orders"}, zookeeper,
		zkconsumer.WithOrdering(zkconsumer.ByKey), zkconsumer.WithConcurrency(1000))
	if err != nil {
		log.Fatal(err)
	}
	log.Print(c.Each(context.Background(), func(ctx context.Context, m zkconsumer.Message) error {
		return store(ctx, m.Value)
	}))
}

func ExampleWithRetry() {
	c, err := zkconsumer.New("billing", []string{"orders"}, zookeeper,
		zkconsumer.WithRetry(zkconsumer.RetryPolicy{MaxAttempts: 5, InitialBackoff: time.Second}),
		zkconsumer.WithDeadLetter("orders.dead"))
	if err != nil {
		log.Fatal(err)
	}
	log.Print(c.Each(context.Background(), func(ctx context.Context, m zkconsumer.Message) error {
		if len(m.Value) == 0 {
			return zkconsumer.Permanent(errors.New("empty order")) // dead-lettered at once
		}
		err := store(ctx, m.Value)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			return zkconsumer.Transient(err) // not the order's fault: retried until it works
		}
		return err // five attempts, then dead-lettered
	}))
}

func ExampleConsumer_EachBatch() {
	c, err := zkconsumer.New("archiver", []string{"access_log"}, zookeeper, zkconsumer.WithBatch(1000, time.Second))
	if err != nil {
		log.Fatal(err)
	}
	log.Print(c.EachBatch(context.Background(), func(ctx context.Context, batch []zkconsumer.Message) error {
		for i, m := range batch {
			if err := store(ctx, m.Value); err != nil {
				return zkconsumer.FailedAt(i, err)
			}
		}
		return nil
	}))
}

// Under Serial, the handler and these hooks never overlap, so the buffer needs no lock.
func ExampleWithManualAck() {
	buffers := map[zkconsumer.TopicPartition][]zkconsumer.Message{}
	flush := func(ctx context.Context, partitions ...zkconsumer.TopicPartition) error {
		for _, tp := range partitions {
			for _, m := range buffers[tp] {
				if err := store(ctx, m.Value); err != nil {
					return err
				}
				m.Ack()
			}
			delete(buffers, tp)
		}
		return nil
	}
	c, err := zkconsumer.New("archiver", []string{"access_log"}, zookeeper,
		zkconsumer.WithManualAck(),
		zkconsumer.WithHooks(zkconsumer.Hooks{
			Revoked: func(ctx context.Context, partitions []zkconsumer.TopicPartition) error {
				return flush(ctx, partitions...)
			},
			Lost: func(partitions []zkconsumer.TopicPartition) {
				for _, tp := range partitions {
					delete(buffers, tp)
				}
			},
		}))
	if err != nil {
		log.Fatal(err)
	}
	log.Print(c.Each(context.Background(), func(ctx context.Context, m zkconsumer.Message) error {
		tp := m.TopicPartition()
		if buffers[tp] = append(buffers[tp], m); len(buffers[tp]) < 1000 {
			return nil
		}
		return flush(ctx, tp)
	}))
}

func ExampleRouter() {
	router := zkconsumer.NewRouter()
	router.Use(func(next zkconsumer.Handler) zkconsumer.Handler {
		return func(ctx context.Context, m zkconsumer.Message) error {
			fmt.Print(m.Topic, ": ")
			return next(ctx, m)
		}
	})
	router.Handle("orders", func(ctx context.Context, m zkconsumer.Message) error { return store(ctx, m.Value) })

	// A program would call New with router.Topics(), and Each with router.Dispatch.
	fmt.Println(router.Topics())
	fmt.Println(router.Dispatch(context.Background(), zkconsumer.Message{Topic: "orders", Value: []byte("42")}))
	// Output:
	// [orders]
	// orders: [42]
	// <nil>
}

// A partition rests for a minute when the service behind it asks for that.
func ExampleConsumer_Pause() {
	c, err := zkconsumer.New("mailer", []string{"mail"}, zookeeper)
	if err != nil {
		log.Fatal(err)
	}
	log.Print(c.Each(context.Background(), func(ctx context.Context, m zkconsumer.Message) error {
		err := store(ctx, m.Value)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			c.Pause(m.TopicPartition())
			time.AfterFunc(time.Minute, func() { c.Resume(m.TopicPartition()) })
			return zkconsumer.Transient(err)
		}
		return err
	}))
}

// A cache warms up from the last hour of each partition that it is given.
func ExampleConsumer_SeekTime() {
	var c *zkconsumer.Consumer
	c, err := zkconsumer.New("cache", []string{"prices"}, zookeeper, zkconsumer.WithHooks(zkconsumer.Hooks{
		Assigned: func(ctx context.Context, starts map[zkconsumer.TopicPartition]int64) {
			for tp := range starts {
				if err := c.SeekTime(ctx, tp, time.Now().Add(-time.Hour)); err != nil {
					log.Print(err)
				}
			}
		},
	}))
	if err != nil {
		log.Fatal(err)
	}
	log.Print(c.Each(context.Background(), func(ctx context.Context, m zkconsumer.Message) error {
		return store(ctx, m.Value)
	}))
}

func ExampleConsumer_Stats() {
	c, err := zkconsumer.New("printer", []string{"access_log"}, zookeeper)
	if err != nil {
		log.Fatal(err)
	}
	go func() {
		for range time.Tick(10 * time.Second) {
			for _, p := range c.Stats().Partitions {
				log.Println(p.TopicPartition, "lag", p.Lag, p.Stalled)
			}
		}
	}()
	log.Print(c.Each(context.Background(), func(ctx context.Context, m zkconsumer.Message) error {
		return store(ctx, m.Value)
	}))
}
