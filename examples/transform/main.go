// Transform splits the lines in one topic into words in another, exactly once, until
// it is interrupted. Start it several times, and kill any of them at will.
//
//	go run ./examples/transform ZOOKEEPER LINES_TOPIC WORDS_TOPIC
package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/zkconsumer/kafka/zkconsumer"
)

func main() {
	if len(os.Args) != 4 {
		fmt.Fprintln(os.Stderr, "usage: transform ZOOKEEPER LINES_TOPIC WORDS_TOPIC")
		os.Exit(2)
	}
	if err := split(os.Args[1], os.Args[2], os.Args[3]); err != nil {
		fmt.Fprintln(os.Stderr, "transform:", err)
		os.Exit(1)
	}
}

func split(zookeeper, lines, words string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	c, err := zkconsumer.New("split-"+lines, []string{lines}, zkconsumer.WithZookeeper(zookeeper))
	if err != nil {
		return err
	}
	return c.Transform(ctx, func(_ context.Context, m zkconsumer.Message) ([]zkconsumer.Record, error) {
		var records []zkconsumer.Record
		for word := range bytes.FieldsSeq(m.Value) {
			records = append(records, zkconsumer.Record{Topic: words, Key: bytes.ToLower(word), Value: word})
		}
		return records, nil
	})
}
