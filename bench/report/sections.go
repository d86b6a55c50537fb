package report

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/zkconsumer/kafka/bench/contestant"
	"github.com/zkconsumer/kafka/bench/harness"
)

// section is how the scenarios of one part of the report are shown.
type section struct {
	harness.Section
	title, about string
	// compared, if set, gives each of these metrics a table with a row per scenario.
	// Otherwise each scenario has a table with a row per contestant.
	compared []harness.Metric
	// merged puts the rows of the scenarios that have no About of their own into one
	// table. They must have the same columns.
	merged bool
}

var sections = []section{
	{Section: harness.Throughput, title: "Log lines", about: "3 million lines in 64 partitions."},
	{
		Section: harness.Variants, title: "Other data and connections",
		about:    "Each row differs from the plain log lines as it says, and has 0.4 to 2 million messages, or 6,400 of 100 KB.",
		compared: []harness.Metric{harness.CPU, harness.Rate, harness.Memory, harness.BrokerCPU},
	},
	{Section: harness.Ways, title: "Other ways to consume"},
	{
		Section: harness.Parallel, title: "Parallel by key", merged: true,
		about: "Parallel Consumer's published workload: one partition, and a handler that sleeps for 0 to 4 ms. " +
			"The bound is the measured work of the busiest key, or all measured work divided by the workers, whichever is longer. " +
			"The workload's 10,000 messages are fewer here for 1 and 10 keys, which would take up to 20 s a round, " +
			"and more for 1,000 workers, where start-up would dominate. Parallel Consumer runs where the size is the published one.",
	},
	{
		Section: harness.Backlog, title: "A slow handler", merged: true,
		about: "The handler takes 100 µs, for 2.5 s. A partition is starved if none of its messages is handled in that time.",
	},
	{Section: harness.Commands, title: "Commands and transactions"},
	{Section: harness.Group, title: "Groups"},
	{
		Section: harness.LargeGroups, title: "Large groups", merged: true,
		about: "All members but one run in one process, on the real broker. The last joins from its own process, and has settled when it owns its share. " +
			"Requests are counted by ZooKeeper, less those of an equally long quiet time; a `multi` is one request.",
	},
}

// Details returns the tables of all scenarios that have a result.
func Details(scenarios []harness.Scenario, results harness.Results) string {
	var parts []string
	for _, sec := range sections {
		own := slices.DeleteFunc(slices.Clone(scenarios), func(s harness.Scenario) bool {
			return s.Section != sec.Section || len(results.Scenarios[s.Name].Entries) == 0
		})
		if len(own) > 0 {
			parts = append(append(parts, "### "+sec.title, sec.about), sec.tables(own, results)...)
		}
	}
	return paragraphs(parts)
}

func paragraphs(parts []string) string {
	var kept []string
	for _, part := range parts {
		if part != "" {
			kept = append(kept, strings.TrimSpace(part))
		}
	}
	return strings.Join(kept, "\n\n") + "\n"
}

func (sec section) tables(scenarios []harness.Scenario, results harness.Results) (parts []string) {
	var alike []harness.Scenario
	for _, s := range scenarios {
		if s.About == "" && (sec.merged || sec.compared != nil) {
			alike = append(alike, s)
		} else {
			parts = append(parts, strings.TrimSpace("**"+s.Title+".** "+s.About), Figures(s, results.Scenarios[s.Name]))
		}
	}
	if len(alike) == 0 {
		return parts
	}
	if sec.merged {
		return append([]string{merge(alike, results).String()}, parts...)
	}
	for _, m := range sec.compared {
		parts = append(parts, compare(alike, results, m).String())
	}
	return parts
}

func merge(scenarios []harness.Scenario, results harness.Results) table {
	var merged table
	for _, s := range scenarios {
		t := figures(s, results.Scenarios[s.Name])
		if merged == nil {
			merged = table{append([]string{"Work"}, t[0]...)}
		}
		for _, row := range t[1:] {
			merged = append(merged, append([]string{s.Title}, row...))
		}
	}
	return merged
}

func compare(scenarios []harness.Scenario, results harness.Results, m harness.Metric) table {
	var names []string
	for _, s := range scenarios {
		for _, entry := range results.Scenarios[s.Name].Entries {
			if !slices.Contains(names, entry.Name) {
				names = append(names, entry.Name)
			}
		}
	}
	t := table{append([]string{string(m)}, names...)}
	for _, s := range scenarios {
		r, row := results.Scenarios[s.Name], append([]string{s.Title}, slices.Repeat([]string{absent}, len(names))...)
		for _, entry := range r.Entries {
			row[1+slices.Index(names, entry.Name)] = cell(r, entry, m)
		}
		t = append(t, row)
	}
	return t
}

// Scaling sets a figure and the memory of each scenario's first client, which is ours,
// at two scales side by side.
func Scaling(scenarios []harness.Scenario, small, large harness.Results) string {
	t := table{{"Work", "Figure", "At 1×", "At 10×", "franz-go at 10×", "Pooled at 10×", "Peak MB at 1×", "Peak MB at 10×"}}
	for _, s := range scenarios {
		a, b := small.Scenarios[s.Name], large.Scenarios[s.Name]
		if i := slices.IndexFunc(b.Entries, func(e harness.Entry) bool { return e.Name != harness.Socket }); i >= 0 {
			ours, m := b.Entries[i], s.Columns[0]
			t = append(t, []string{
				s.Title, string(m), number(a.Median(ours.Name, m)), cell(b, ours, m),
				number(b.Median(contestant.Franz, m)), number(b.Median(contestant.FranzPooled, m)),
				number(a.Median(ours.Name, harness.Memory)), number(b.Median(ours.Name, harness.Memory)),
			})
		}
	}
	if len(t) == 1 {
		return "There is no saved run at this scale.\n"
	}
	return t.String()
}

// Hardware says where and when the results were measured.
func Hardware(results harness.Results) string {
	if len(results.Scenarios) == 0 {
		return "There is no saved run.\n"
	}
	m := results.Machine
	var versions []string
	for _, name := range slices.Sorted(maps.Keys(m.Versions)) {
		versions = append(versions, name+" "+m.Versions[name])
	}
	date, seconds := "", 0.0
	for _, r := range results.Scenarios {
		date, seconds = max(date, r.Date), seconds+r.Seconds
	}
	return fmt.Sprintf("Measured on %s, in %.0f minutes: %s, %d cores, %d GB, %s. Versions: %s.\n",
		date, seconds/60, m.CPU, m.Cores, m.MemoryGB, m.System, strings.Join(versions, ", "))
}
