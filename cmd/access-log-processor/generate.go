package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/zkconsumer/kafka/internal/accesslog/traffic"
)

// linesAtOnce is how many lines are written between looks for an interrupt.
const linesAtOnce = 10_000

func generateCommand() *cobra.Command {
	var (
		config traffic.Config
		lines  int
	)
	cmd := &cobra.Command{
		Use:     "generate",
		Short:   "Write an invented shop's access log, for trying things out",
		Example: `  access-log-processor generate --lines 100000 | access-log-processor produce --zookeeper localhost:2181`,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if lines < 0 || !(config.Rate >= 0.001) || config.Disorder < 0 {
				return errors.New("--lines and --disorder must not be negative, and --rate must be at least 0.001")
			}
			generator := traffic.New(config)
			for ; lines > 0 && cmd.Context().Err() == nil; lines -= linesAtOnce {
				if err := generator.WriteLines(cmd.OutOrStdout(), min(lines, linesAtOnce)); err != nil {
					return err
				}
			}
			return context.Cause(cmd.Context())
		},
	}
	flags := cmd.Flags()
	flags.IntVar(&lines, "lines", 100_000, "lines to write")
	flags.Float64Var(&config.Rate, "rate", 1, "mean requests a second of log time")
	flags.Uint64Var(&config.Seed, "seed", 1, "the same seed gives the same lines")
	flags.DurationVar(&config.Disorder, "disorder", 0, "make each line late by up to this much")
	flags.BoolVar(&config.DistinctPaths, "distinct-paths", false, "never repeat a path")
	flags.Float64Var(&config.Malformed, "malformed", 0, "`share` of lines to cut short, from 0 to 1")
	return cmd
}
