package main

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/zkconsumer/kafka/internal/accesslog/report"
	"github.com/zkconsumer/kafka/internal/accesslog/topic"
	"github.com/zkconsumer/kafka/internal/cli"
	"github.com/zkconsumer/kafka/zkconsumer"
)

const exitIncomplete = 3

var timeFormats = []string{time.RFC3339, "2006-01-02T15:04", "2006-01-02 15:04", time.DateTime, time.DateOnly}

type reportFlags struct {
	connection         cli.Connection
	options            report.Options
	fromTopic          string
	json, html, strict bool
}

func reportCommand() *cobra.Command {
	var f reportFlags
	cmd := &cobra.Command{
		Use:   "report FILE...",
		Short: "Merge the output of any number of instances",
		Long: `Merge the output of any number of instances, counting each message once.
Files may be gzipped, and "-" is standard input. Any gap in the offsets is named.`,
		Example: `  access-log-processor report out-*.jsonl
  access-log-processor report --json --strict out.jsonl | jq .status
  access-log-processor report --html --since 2026-03-01 out.jsonl > report.html
  access-log-processor report --zookeeper localhost:2181 --from-topic totals`,
		RunE: func(cmd *cobra.Command, paths []string) error { return writeReport(cmd, &f, paths) },
	}
	flags := cmd.Flags()
	flags.BoolVar(&f.json, "json", false, "write JSON")
	flags.BoolVar(&f.html, "html", false, "write a self-contained web page")
	flags.BoolVar(&f.strict, "strict", false, "exit with 3 if the report is incomplete")
	flags.IntVar(&f.options.Top, "top", 10, "paths and clients to list")
	flags.TimeVar(&f.options.Since, "since", time.Time{}, timeFormats, "leave out windows that start before this `time` (UTC unless it has a zone)")
	flags.TimeVar(&f.options.Until, "until", time.Time{}, timeFormats, "leave out windows that start at or after this `time`")
	flags.StringVar(&f.options.Topic, "only-topic", "", "count only the lines of this `topic`")
	flags.StringVar(&f.options.Group, "only-group", "", "count only the records of this `group`")
	flags.StringVar(&f.fromTopic, "from-topic", "", "also read the `topic` that run --output-topic wrote; only this needs the flags below")
	f.connection.AddFlags(flags)
	cmd.MarkFlagsMutuallyExclusive("json", "html")
	return cmd
}

func writeReport(cmd *cobra.Command, f *reportFlags, paths []string) error {
	if len(paths) == 0 && f.fromTopic == "" {
		return errors.New(`name the files that "run" wrote, "-" for standard input, or --from-topic`)
	}
	var inputs report.Inputs
	defer inputs.Close()
	for _, path := range paths {
		if err := inputs.AddFile(path, cmd.InOrStdin()); err != nil {
			return err
		}
	}
	if f.fromTopic != "" {
		err := inputs.AddStream(f.fromTopic, func(w io.Writer) error { return copyTopic(cmd.Context(), w, f) })
		if err != nil {
			return err
		}
	}
	r, err := report.Build(cmd.Context(), inputs.List, f.options)
	if err != nil {
		return err
	}
	write := r.WriteText
	if f.json {
		write = r.WriteJSON
	} else if f.html {
		write = r.WriteHTML
	}
	if err := write(cmd.OutOrStdout()); err != nil {
		return err
	}
	if f.json || f.html { // the tables have their warnings in plain sight
		for _, warning := range r.Warnings() {
			cmd.PrintErrln("warning:", warning)
		}
	}
	if f.strict && !r.Complete {
		return &cli.ExitError{Code: exitIncomplete, Err: errors.New("the report is incomplete")}
	}
	return nil
}

func copyTopic(ctx context.Context, w io.Writer, f *reportFlags) error {
	if err := f.connection.Resolve(); err != nil {
		return err
	}
	client, err := zkconsumer.NewClient(ctx, f.connection.Options()...)
	if err != nil {
		return err
	}
	return errors.Join(topic.Copy(ctx, w, client, f.fromTopic), client.Close())
}
