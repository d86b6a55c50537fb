// Command access-log-processor aggregates a web server's access log from a
// Kafka topic, with totals that stay exact through crashes. It is also the
// worked example of zkconsumer: see internal/accesslog/processor for the handler
// and the hooks, and docs/processor.md for the manual.
package main

import (
	"github.com/spf13/cobra"

	"github.com/zkconsumer/kafka/internal/cli"
)

const (
	defaultTopic = "access_log"
	envPrefix    = "ACCESS_LOG"
)

func main() { cli.Main(rootCommand(), envPrefix) }

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "access-log-processor",
		Short: "Aggregate web access logs from Kafka, with exact totals through crashes",
		Example: `  access-log-processor produce --zookeeper localhost:2181 /var/log/nginx/access.log
  access-log-processor run --zookeeper localhost:2181 --output out.jsonl --exit-at-end
  access-log-processor report out.jsonl`,
	}
	for _, cmd := range []*cobra.Command{produceCommand(), runCommand(), reportCommand(), generateCommand()} {
		cmd.Flags().SortFlags = false
		root.AddCommand(cmd)
	}
	return root
}
