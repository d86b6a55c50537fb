package scenario

import (
	"github.com/zkconsumer/kafka/bench/contestant"
	"github.com/zkconsumer/kafka/bench/harness"
)

func init() {
	ways := []string{contestant.Iterator, contestant.Batches, contestant.Router, contestant.Metrics}
	var targets []harness.Target
	for _, way := range ways {
		targets = append(targets,
			harness.Target{Text: way + ": CPU ÷ that of `Each`", Figure: harness.Ratio(way, contestant.Each, harness.CPU), Must: harness.AtMost, Limit: 1.2},
			harness.Target{Text: way + ": rate ÷ that of `Each`", Figure: harness.Ratio(way, contestant.Each, harness.Rate), Must: harness.AtLeast, Limit: 0.8})
	}
	harness.Register(harness.Scenario{
		Name: "ways", Title: "Ways to consume", Section: harness.Ways, Targets: targets,
		About:   "The plain log lines. The router has three routes. Metrics are scraped ten times a second.",
		Columns: []harness.Metric{harness.CPU, harness.Rate, harness.Memory, harness.Allocations},
		Setup:   drainers(plainLines, contestant.Job{}, append([]string{contestant.Each}, ways...)...),
	})
}
