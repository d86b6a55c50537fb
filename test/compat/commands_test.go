//go:build compat

package compat_test

import (
	"encoding/json"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/zkconsumer/kafka/internal/testkit"
)

func (s site) testCommands(t *testing.T) {
	topic := s.Topic(t, 3)
	connection := []string{"--zookeeper", s.Zookeeper}
	if s.kraft() {
		connection = append(connection, "--brokers", s.Brokers[0])
	}
	run := func(program, input string, args ...string) string {
		cmd := exec.CommandContext(patient(t), testkit.Binary(t, "cmd/"+program), args...)
		cmd.Stdin = strings.NewReader(input)
		stdout, stderr, code := testkit.Run(t, cmd)
		require.Zero(t, code, stderr)
		return stdout
	}
	online := func(program, input string, args ...string) string {
		return run(program, input, append(args, connection...)...)
	}

	var totals struct{ Requests, Lag int }
	online("access-log-processor", run("access-log-processor", "", "generate", "--lines", "3000"), "produce", "--topic", topic)
	output := online("access-log-processor", "", "run", "--topic", topic, "--group", topic, "--exit-at-end")
	require.NoError(t, json.Unmarshal([]byte(run("access-log-processor", output, "report", "--json", "-")), &totals))
	require.Equal(t, 3000, totals.Requests)

	online("zkgroups", "", "reset", topic, "--to-earliest", "--execute")
	require.NoError(t, json.Unmarshal([]byte(online("zkgroups", "", "describe", topic, "--json")), &totals))
	require.Equal(t, 3000, totals.Lag)
	online("zkgroups", "", "delete", topic, "--execute")
	require.NotContains(t, s.Znodes(t).Children("/consumers"), topic)
}
