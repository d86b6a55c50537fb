package harness

import (
	"context"
	"errors"
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var pidTask = NewTask("pid", func(ctx context.Context, fail bool) (int, error) {
	if fail {
		return 0, errors.New("asked to fail")
	}
	Ready()
	<-ctx.Done()
	return os.Getpid(), nil
})

func TestMain(m *testing.M) {
	if served, err := ServeTask(); err != nil {
		os.Exit(1)
	} else if !served {
		m.Run()
	}
}

func TestTaskRunsInItsOwnProcess(t *testing.T) {
	p, err := pidTask.Start(t.Context(), false)
	require.NoError(t, err)
	require.NoError(t, p.AwaitReady())
	pid, err := p.Stop()
	require.NoError(t, err)
	assert.Equal(t, p.PID(), pid)

	_, err = pidTask.Run(t.Context(), true)
	assert.ErrorContains(t, err, "exit status 1")
}

func TestRoundsInterleave(t *testing.T) {
	var order string
	contestant := func(name string, warmUp bool, failAt int) Contestant {
		calls := 0
		return Contestant{Name: name, WarmUp: warmUp, Run: func(context.Context) (Sample, error) {
			order += name
			if calls++; calls == failAt {
				return nil, errors.New("wrong checksum")
			}
			return Sample{CPU: float64(calls)}, nil
		}}
	}
	entries, err := Plan{Rounds: 3}.interleave(t.Context(), "s", []Contestant{contestant("a", true, 0), contestant("b", false, 0), contestant("c", false, 2)})

	require.EqualError(t, err, "c: wrong checksum")
	assert.Equal(t, "a"+"bca"+"cab"+"ab", order)
	r := Result{Entries: entries}
	assert.Equal(t, []float64{2, 3, 4}, r.Values("a", CPU), "the warm-up is not counted")
	assert.Equal(t, []float64{1, 2, 3}, r.Values("b", CPU))
	assert.Empty(t, r.Values("c", CPU), "a contestant that failed keeps no round")
}

func TestSelect(t *testing.T) {
	all := []Scenario{{Name: "plain"}, {Name: "members-10", Fixed: true}}
	for _, c := range []struct {
		plan Plan
		want []Scenario
	}{
		{Plan{Rounds: 1, Scale: 1}, all},
		{Plan{Rounds: 1, Scale: 10}, all[:1]},
		{Plan{Rounds: 1, Scale: 10, Scenarios: []string{"members-*"}}, all[1:]},
		{Plan{Rounds: 1, Scale: 1, Scenarios: []string{"plain", "plane"}}, nil},
		{Plan{Rounds: 0, Scale: 1}, nil},
		{Plan{Rounds: 1, Scale: math.NaN()}, nil},
	} {
		got, err := c.plan.Select(all)
		assert.Equal(t, c.want, got, c.plan)
		assert.Equal(t, c.want == nil, err != nil, c.plan)
	}
}

func TestJudge(t *testing.T) {
	for must, want := range map[Comparison][]Verdict{
		Below: {Met, Missed, Missed, NotRun}, AtMost: {Met, Met, Missed, NotRun}, AtLeast: {Missed, Met, Met, NotRun},
	} {
		for i, figure := range []float64{1, 2, 3, math.NaN()} {
			_, got := Target{Figure: func(Result) float64 { return figure }, Must: must, Limit: 2}.Judge(Result{})
			assert.Equal(t, want[i], got, "%v %s 2", figure, must)
		}
	}
}

func TestQuantile(t *testing.T) {
	assert.Equal(t, 3.0, Quantile([]float64{9, 1, 3}, 0.5))
	assert.Equal(t, 2.5, Quantile([]float64{4, 1, 3, 2}, 0.5))
	assert.Equal(t, 9.0, Quantile([]float64{9, 1, 3}, 1))
	assert.True(t, math.IsNaN(Quantile(nil, 0.5)))
}

func TestResultsOfAnotherVersionAreRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "1x.json")
	require.NoError(t, Results{Version: resultsVersion + 1}.Save(path))
	_, err := LoadResults(path)
	assert.ErrorContains(t, err, "has version 2")
}
