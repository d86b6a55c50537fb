package report

import (
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkconsumer/kafka/bench/harness"
)

func TestNumber(t *testing.T) {
	for value, want := range map[float64]string{
		0: "0", 0.00349: "0.003", 0.4567: "0.457", 12.34: "12.3", 999.4: "999", 999.6: "1,000", 12_345: "12,300", 999_600: "1 M", 7_654_321: "7.65 M",
	} {
		assert.Equal(t, want, number(value))
	}
	assert.Equal(t, absent, number(math.NaN()))
}

func TestPublishKeepsTheProseAndJudgesTheSavedRounds(t *testing.T) {
	dir := t.TempDir()
	archive := Archive{Results: dir, Page: filepath.Join(dir, "page.md")}
	page := "prose\n"
	for _, part := range []string{"hardware", "targets", "details", "scaling"} {
		page += "<!-- generated: " + part + " -->stale<!-- end: " + part + " -->\n"
	}
	require.NoError(t, os.WriteFile(archive.Page, []byte(page), 0o600))

	var scenarios []harness.Scenario
	for name, cpu := range map[string]float64{"quick": 90, "slow": 110} {
		scenarios = append(scenarios, harness.Scenario{Name: name, Title: name, Columns: []harness.Metric{harness.CPU}, Targets: []harness.Target{
			{Text: "CPU", Figure: harness.MedianOf(harness.Ours, harness.CPU), Must: harness.AtMost, Limit: 100},
		}})
		results := harness.Plan{Scale: 1}.NewResults()
		results.Scenarios[name] = harness.Result{Entries: []harness.Entry{{Name: harness.Ours, Rounds: []harness.Sample{{harness.CPU: cpu}}}}}
		require.NoError(t, archive.Add(results))
	}
	require.NoError(t, archive.Publish(scenarios))

	text, err := os.ReadFile(archive.Page)
	require.NoError(t, err)
	assert.Regexp(t, `^prose\n`, string(text))
	assert.NotContains(t, string(text), "stale")
	assert.Regexp(t, `quick +\| CPU +\| ≤ 100 +\| 90 +\| met`, string(text))
	assert.Regexp(t, `slow +\| CPU +\| ≤ 100 +\| 110 +\| \*\*missed`, string(text))
	assert.FileExists(t, filepath.Join(dir, "page.svg"))
}

func TestScenarioWithItsOwnMethodGetsItsOwnTable(t *testing.T) {
	result := harness.Result{Entries: []harness.Entry{{Name: harness.Ours, Rounds: []harness.Sample{{harness.CPU: 7, harness.Seconds: 9}}}}}
	text := Details([]harness.Scenario{
		{Name: "a", Title: "A", Section: harness.LargeGroups, Columns: []harness.Metric{harness.Seconds}, About: "Its own."},
		{Name: "b", Title: "B", Section: harness.LargeGroups, Columns: []harness.Metric{harness.CPU}},
	}, harness.Results{Scenarios: map[string]harness.Result{"a": result, "b": result}})
	assert.Regexp(t, `(?s)CPU ns/message.*\| B +\| zkconsumer \| 7 .*Its own.*Seconds.*zkconsumer \| 9 `, text)
}
