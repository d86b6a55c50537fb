package main

import (
	"context"
	"encoding/json"
	"io"
	"log"
	"log/slog"
	"sync"
	"time"

	"github.com/zkconsumer/kafka/test/chaos/checker"
	"github.com/zkconsumer/kafka/zkconsumer"
)

// journal writes each event before it returns, so that kill -9 loses none.
type journal struct {
	process string

	mu  sync.Mutex
	out *json.Encoder
}

func newJournal(out io.Writer, process string) *journal {
	return &journal{process: process, out: json.NewEncoder(out)}
}

func (j *journal) record(e checker.Event) {
	j.mu.Lock()
	e.At, e.Process = checker.Now(), j.process
	err := j.out.Encode(e)
	j.mu.Unlock()
	if err != nil {
		log.Fatal(err)
	}
}

func (j *journal) hooks() zkconsumer.Hooks {
	each := func(kind checker.EventKind, partitions []zkconsumer.TopicPartition) {
		for _, tp := range partitions {
			j.record(checker.Event{Kind: kind, Partition: tp.Partition})
		}
	}
	return zkconsumer.Hooks{
		Assigned: func(_ context.Context, starts map[zkconsumer.TopicPartition]int64) {
			for tp, start := range starts {
				j.record(checker.Event{Kind: checker.Assigned, Partition: tp.Partition, Offset: start})
			}
		},
		Revoked: func(_ context.Context, partitions []zkconsumer.TopicPartition) error {
			each(checker.Revoked, partitions)
			return nil
		},
		Lost: func(partitions []zkconsumer.TopicPartition) { each(checker.Lost, partitions) },
	}
}

// sample records the consumer's stats for as long as the process lives.
func (j *journal) sample(consumer *zkconsumer.Consumer) {
	for {
		time.Sleep(checker.SampleInterval)
		stats := consumer.Stats()
		e := checker.Event{Kind: checker.Sampled, Member: stats.MemberID, Text: stats.Stalled}
		for _, p := range stats.Partitions {
			if p.Stalled != "" {
				e.Stalled = append(e.Stalled, p.Partition)
			}
		}
		j.record(e)
	}
}

// warnings notes in the journal that a warning was logged.
type warnings struct {
	slog.Handler
	journal *journal
}

func (w warnings) Handle(ctx context.Context, r slog.Record) error {
	if r.Level >= slog.LevelWarn {
		w.journal.record(checker.Event{Kind: checker.Warned, Text: r.Message})
	}
	return w.Handler.Handle(ctx, r)
}

func (w warnings) WithAttrs(attrs []slog.Attr) slog.Handler {
	return warnings{w.Handler.WithAttrs(attrs), w.journal}
}
