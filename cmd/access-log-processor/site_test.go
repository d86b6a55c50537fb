//go:build integration

package main

import (
	"encoding/json"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/zkconsumer/kafka/internal/accesslog/report"
	"github.com/zkconsumer/kafka/internal/accesslog/traffic"
	"github.com/zkconsumer/kafka/internal/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

// site is one test's topic, group, traffic and folder.
type site struct {
	*testkit.Cluster
	t            *testing.T
	topic, group string
	dir          string
	traffic      *traffic.Generator
}

func newSite(t *testing.T, partitions int) *site {
	t.Parallel()
	c := testkit.Shared(t)
	return &site{Cluster: c, t: t, topic: c.Topic(t, partitions), group: testkit.Name(t), dir: t.TempDir(), traffic: traffic.New(traffic.Config{})}
}

func (s *site) path(name string) string { return filepath.Join(s.dir, name) }

// command prepares a subcommand that runs in the site's folder.
func (s *site) command(name string, args ...string) *exec.Cmd {
	fixed := []string{name, "--zookeeper", s.Zookeeper}
	switch name {
	case "produce":
		fixed = append(fixed, "--topic", s.topic)
	case "run":
		fixed = append(fixed, "--topic", s.topic, "--group", s.group)
	}
	cmd := exec.Command(testkit.Binary(s.t, "cmd/access-log-processor"), append(fixed, args...)...)
	cmd.Dir = s.dir
	return cmd
}

func (s *site) succeed(cmd *exec.Cmd) (stdout, stderr string) {
	s.t.Helper()
	stdout, stderr, code := testkit.Run(s.t, cmd)
	require.Zero(s.t, code, stderr)
	return stdout, stderr
}

// produce sends the next n lines of the site's traffic.
func (s *site) produce(n int) {
	s.t.Helper()
	var lines strings.Builder
	require.NoError(s.t, s.traffic.WriteLines(&lines, n))
	cmd := s.command("produce")
	cmd.Stdin = strings.NewReader(lines.String())
	s.succeed(cmd)
}

// drain runs one instance to the end of the topic.
func (s *site) drain(args ...string) (stdout, stderr string) {
	s.t.Helper()
	return s.succeed(s.command("run", append(args, "--exit-at-end")...))
}

// result is the JSON report.
type result struct {
	traffic.Totals
	Complete   bool
	TopPaths   []report.Count `json:"top_paths"`
	Partitions []report.Partition
	Gaps       []report.Gap
	Records    report.Records
	Windows    []struct {
		Start    string
		Requests uint64
	}
}

func (s *site) report(args ...string) (r result) {
	s.t.Helper()
	stdout, _ := s.succeed(s.command("report", append(args, "--json")...))
	require.NoError(s.t, json.Unmarshal([]byte(stdout), &r))
	return r
}

// requireExact checks that a report holds all the site's traffic, once.
func (s *site) requireExact(args ...string) result {
	s.t.Helper()
	r := s.report(args...)
	require.Equal(s.t, s.traffic.Totals(), r.Totals)
	require.True(s.t, r.Complete)
	return r
}
