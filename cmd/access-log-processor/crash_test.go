//go:build integration

package main

import (
	"bytes"
	"flag"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkconsumer/kafka/internal/accesslog/traffic"
	"github.com/zkconsumer/kafka/internal/testkit"
)

var crashLines = flag.Int("crash-lines", 40_000, "lines for TestTotalsAreExactThroughKillsAndFreezes; there is a fault for every 100,000, and at least 4")

// fleet is three instances, of which the last two share an output file.
type fleet struct {
	*site
	znodes    *testkit.Znodes
	instances [3]*testkit.Process
}

var fleetFiles = [3]string{"a.jsonl", "shared.jsonl", "shared.jsonl"}

const fleetPartitions = 6

func (f *fleet) start(i int) {
	f.instances[i] = testkit.Spawn(f.t, f.command("run", "--output", fleetFiles[i], "--session-timeout=2s", "--flush-interval=200ms"))
}

// awaitOwners waits until n members share all partitions.
func (f *fleet) awaitOwners(n int) {
	testkit.Eventually(f.t, func() bool {
		owners, distinct := f.znodes.Owners(f.group, f.topic), map[string]bool{}
		for _, owner := range owners {
			distinct[owner] = true
		}
		return len(owners) == fleetPartitions && len(distinct) == n && len(f.znodes.Members(f.group)) == n
	}, "%d members to share the partitions", n)
}

func (f *fleet) size(i int) int64 {
	info, err := os.Stat(f.path(fleetFiles[i]))
	require.NoError(f.t, err)
	return info.Size()
}

// tear leaves half a record at the end of a file, as a kill during a write would.
func (f *fleet) tear(i int) {
	file, err := os.OpenFile(f.path(fleetFiles[i]), os.O_WRONLY|os.O_APPEND, 0)
	require.NoError(f.t, err)
	_, err = file.WriteString(`{"format":"access-log-range","version":1,"gro`)
	require.NoError(f.t, err)
	require.NoError(f.t, file.Close())
}

func TestTotalsAreExactThroughKillsAndFreezes(t *testing.T) {
	s := newSite(t, fleetPartitions)
	s.traffic = traffic.New(traffic.Config{Disorder: time.Hour, Malformed: 0.001})
	f := &fleet{site: s, znodes: s.Znodes(t)}
	for i := range f.instances {
		f.start(i)
	}
	produce := s.command("produce")
	input, err := produce.StdinPipe()
	require.NoError(t, err)
	producer := testkit.Spawn(t, produce)

	faults, perMinute := max(4, *crashLines/100_000), map[string]uint64{}
	feed := func() {
		var lines bytes.Buffer
		require.NoError(t, s.traffic.WriteLines(&lines, *crashLines/faults/2))
		countByMinute(t, perMinute, lines.String())
		_, err := lines.WriteTo(input)
		require.NoError(t, err)
	}
	for fault := range faults {
		f.awaitOwners(3)
		victim, before := fault%3, f.size(fault%3)
		feed()
		// Fresh output is likely not to be committed yet.
		testkit.Eventually(t, func() bool { return f.size(victim) > before }, "output from instance %d", victim)
		signal := []syscall.Signal{syscall.SIGKILL, syscall.SIGSTOP}[fault%2]
		f.instances[victim].Signal(t, signal)
		feed()
		f.awaitOwners(2)
		if signal == syscall.SIGSTOP {
			f.instances[victim].Signal(t, syscall.SIGCONT)
			continue
		}
		f.instances[victim].Wait(t)
		f.tear(victim)
		f.start(victim)
	}
	require.NoError(t, input.Close())
	require.Zero(t, producer.Wait(t))
	f.znodes.AwaitOffsets(s.group, s.topic, s.LogEnds(t, s.topic))

	r := s.requireExact(slices.Compact(slices.Clone(fleetFiles[:]))...)
	reported := map[string]uint64{}
	for _, w := range r.Windows {
		reported[w.Start] = w.Requests
	}
	assert.Equal(t, perMinute, reported)
	assert.Positive(t, r.Records.Damaged)
	t.Logf("%d requests, %d rejected, %d faults, records: %+v", r.Requests, r.Rejected, faults, r.Records)
}

// countByMinute counts requests without the processor's parser.
func countByMinute(t *testing.T, counts map[string]uint64, lines string) {
	for line := range strings.Lines(lines) {
		if fields := strings.Fields(line); len(fields) > 5 {
			at, err := time.Parse("[02/Jan/2006:15:04:05", fields[3])
			require.NoError(t, err)
			counts[at.Truncate(time.Minute).Format(time.RFC3339)]++
		}
	}
}
