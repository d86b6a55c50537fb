// Package report turns results into Markdown tables and a chart.
package report

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/zkconsumer/kafka/bench/harness"
)

// table is rows of cells. The first row is the heading.
type table [][]string

// String pads the cells, so that the Markdown also reads well in a terminal.
func (t table) String() string {
	widths := make([]int, len(t[0]))
	for _, row := range t {
		for i, cell := range row {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell))
		}
	}
	var text strings.Builder
	for n, row := range t {
		for i, cell := range row {
			fmt.Fprintf(&text, "| %-*s ", widths[i], cell)
		}
		text.WriteString("|\n")
		if n == 0 {
			for _, width := range widths {
				text.WriteString("|" + strings.Repeat("-", width+2))
			}
			text.WriteString("|\n")
		}
	}
	return text.String()
}

const absent = "–"

// number gives three significant digits, and at most three decimals.
func number(v float64) string {
	switch {
	case math.IsNaN(v):
		return absent
	case v >= 999_500:
		return number(v/1e6) + " M"
	case v >= 999.5:
		whole := int(roundTo3(v))
		return fmt.Sprintf("%d,%03d", whole/1000, whole%1000)
	}
	return strconv.FormatFloat(math.Round(roundTo3(v)*1000)/1000, 'f', -1, 64)
}

func roundTo3(v float64) float64 {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(v, 'g', 3, 64), 64) // parses what was just printed
	return rounded
}

// cell is a contestant's median. A rate that the broker limits is marked.
func cell(r harness.Result, entry harness.Entry, m harness.Metric) string {
	if entry.Error != "" {
		return "failed"
	}
	text := number(r.Median(entry.Name, m))
	if m == harness.Rate && entry.Name != harness.Socket && r.BrokerBound(entry.Name) {
		text += " †"
	}
	return text
}

// Figures returns a scenario's medians, with the range of the first column's rounds.
func Figures(s harness.Scenario, r harness.Result) string { return figures(s, r).String() }

func figures(s harness.Scenario, r harness.Result) table {
	t := table{{"Contestant"}}
	for _, m := range s.Columns {
		t[0] = append(t[0], string(m))
	}
	for _, entry := range r.Entries {
		row := []string{entry.Name}
		for i, m := range s.Columns {
			text := cell(r, entry, m)
			if values := r.Values(entry.Name, m); i == 0 && len(values) > 1 {
				text += fmt.Sprintf(" (%s to %s)", number(harness.Quantile(values, 0)), number(harness.Quantile(values, 1)))
			}
			row = append(row, text)
		}
		t = append(t, row)
	}
	return t
}

// Targets returns every target of the scenarios with its verdict, and a count.
func Targets(scenarios []harness.Scenario, results harness.Results) string {
	t := table{{"Work", "Figure", "Target", "Measured", "Verdict"}}
	counts := map[harness.Verdict]int{}
	for _, s := range scenarios {
		for _, target := range s.Targets {
			figure, verdict := target.Judge(results.Scenarios[s.Name])
			counts[verdict]++
			if verdict == harness.Missed {
				verdict = "**" + verdict + "**"
			}
			t = append(t, []string{s.Title, target.Text, string(target.Must) + " " + number(target.Limit), number(figure), string(verdict)})
		}
	}
	return fmt.Sprintf("Targets: %d. Met: %d. Missed: %d.\n\n%s", len(t)-1, counts[harness.Met], counts[harness.Missed], t)
}
