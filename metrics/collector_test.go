package metrics_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkconsumer/kafka/metrics"
	"github.com/zkconsumer/kafka/zkconsumer"
)

// fixed is a source whose stats the test sets.
type fixed struct{ stats zkconsumer.Stats }

func (f *fixed) Stats() zkconsumer.Stats { return f.stats }

func logPartition(n int32) zkconsumer.TopicPartition {
	return zkconsumer.TopicPartition{Topic: "log", Partition: n}
}

func busyMember() *fixed {
	return &fixed{zkconsumer.Stats{
		Group: "g", Running: true, Connected: true, Members: 2, MissingTopics: []string{"gone"},
		Sessions: 3, Rebalances: 4, Commits: 5, CommitErrors: 6, Handled: 7, Retries: 8, DeadLettered: 9, Skipped: 10,
		Partitions: []zkconsumer.PartitionStats{
			{TopicPartition: logPartition(0), Owned: true, Position: 11, Committed: 12, LogEnd: 13, Lag: 14, Unfinished: 15, Retrying: 16, Handled: 17},
			{TopicPartition: logPartition(1), Owned: true, Paused: true, Position: -1, Committed: -1, LogEnd: -1, Lag: -1},
			{TopicPartition: logPartition(2), Stalled: "held by another member", Lag: 99},
		},
	}}
}

// scrape returns the samples that Prometheus would get.
func scrape(t *testing.T, sources ...metrics.Source) []string {
	t.Helper()
	registry := prometheus.NewPedanticRegistry()
	require.NoError(t, registry.Register(metrics.NewCollector(sources...)))
	response := httptest.NewRecorder()
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(response, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil))
	require.Equal(t, http.StatusOK, response.Code, response.Body)
	var samples []string
	for line := range strings.Lines(response.Body.String()) {
		if !strings.HasPrefix(line, "#") {
			samples = append(samples, strings.TrimSpace(line))
		}
	}
	return samples
}

func TestCollectorReportsEachStatAndOmitsUnknownOnes(t *testing.T) {
	short := strings.NewReplacer("zkconsumer_", "", `{consumergroup="g"}`, "", `{consumergroup="g",partition="`, "/", `",topic="log"}`, "")
	assert.ElementsMatch(t, []string{
		"running 1", "connected 1", "stalled 0", "members 2", "missing_topics 1", "sessions_total 3", "rebalances_total 4", "commits_total 5",
		"commit_errors_total 6", "handled_total 7", "retries_total 8", "dead_lettered_total 9", "skipped_total 10",

		"partition_owned/0 1", "partition_paused/0 0", "partition_stalled/0 0",
		"partition_position/0 11", "partition_committed_offset/0 12", "partition_log_end_offset/0 13", "partition_lag/0 14",
		"partition_unfinished/0 15", "partition_retrying/0 16", "partition_handled_total/0 17",

		"partition_owned/1 1", "partition_paused/1 1", "partition_stalled/1 0",
		"partition_unfinished/1 0", "partition_retrying/1 0", "partition_handled_total/1 0",

		"partition_owned/2 0", "partition_paused/2 0", "partition_stalled/2 1",
	}, strings.Split(short.Replace(strings.Join(scrape(t, busyMember()), "\n")), "\n"))
}

func TestCollectorTakesSeveralGroupsAndEscapesTheirNames(t *testing.T) {
	samples := scrape(t, busyMember(), &fixed{zkconsumer.Stats{Group: "a\"} 1\n"}})
	assert.Contains(t, samples, `zkconsumer_running{consumergroup="g"} 1`)
	assert.Contains(t, samples, `zkconsumer_running{consumergroup="a\"} 1\n"} 0`)
}

func TestMetricsFollowPrometheusConventions(t *testing.T) {
	problems, err := testutil.CollectAndLint(metrics.NewCollector(busyMember()))
	require.NoError(t, err)
	assert.Empty(t, problems)
}

func TestEveryMetricIsInTheManual(t *testing.T) {
	manual, err := os.ReadFile("../docs/metrics.md")
	require.NoError(t, err)
	for _, sample := range scrape(t, busyMember()) {
		name, _, _ := strings.Cut(sample, "{")
		assert.Contains(t, string(manual), "`"+name+"`")
	}
}
