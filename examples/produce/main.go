// Produce shows five ways to write to Kafka through [zkconsumer.NewClient], one to a file.
//
//	go run ./examples/produce keyed|batched|compressed|idempotent|delivery ZOOKEEPER TOPIC
package main

import (
	"context"
	"fmt"
	"os"
)

var examples = map[string]func(ctx context.Context, zookeeper, topic string) error{
	"keyed":      keyed,
	"batched":    batched,
	"compressed": compressed,
	"idempotent": idempotent,
	"delivery":   delivery,
}

func main() {
	if len(os.Args) != 4 || examples[os.Args[1]] == nil {
		fmt.Fprintln(os.Stderr, "usage: produce keyed|batched|compressed|idempotent|delivery ZOOKEEPER TOPIC")
		os.Exit(2)
	}
	if err := examples[os.Args[1]](context.Background(), os.Args[2], os.Args[3]); err != nil {
		fmt.Fprintln(os.Stderr, "produce:", err)
		os.Exit(1)
	}
}

func order(number int) string { return fmt.Sprintf(`{"order":%d,"status":"paid"}`, number) }
