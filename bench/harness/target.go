package harness

import "math"

// Comparison is how a figure must stand to its limit.
type Comparison string

// The comparisons.
const (
	Below   Comparison = "<"
	AtMost  Comparison = "≤"
	AtLeast Comparison = "≥"
)

// Target is a limit on a figure that is computed from a scenario's result.
type Target struct {
	Text   string               // names the figure, with its unit
	Figure func(Result) float64 // NaN if something it needs was not run
	Must   Comparison
	Limit  float64
	// Waived, if set, returns why the target does not apply to a result, or "".
	Waived func(Result) string
}

// Verdict is what came of a target.
type Verdict string

// The verdicts.
const (
	Met    Verdict = "met"
	Missed Verdict = "missed"
	NotRun Verdict = "not run"
)

// Judge returns the figure, and whether it meets the target.
func (t Target) Judge(r Result) (float64, Verdict) {
	figure := t.Figure(r)
	switch {
	case math.IsNaN(figure):
		return figure, NotRun
	case figure < t.Limit && t.Must != AtLeast, figure == t.Limit && t.Must != Below, figure > t.Limit && t.Must == AtLeast:
		return figure, Met
	case t.Waived != nil && t.Waived(r) != "":
		return figure, Verdict("waived: " + t.Waived(r))
	}
	return figure, Missed
}

// MedianOf is the figure that a contestant's rounds have in the median.
func MedianOf(contestant string, m Metric) func(Result) float64 {
	return func(r Result) float64 { return r.Median(contestant, m) }
}

// WorstOf is the highest figure of a contestant's rounds.
func WorstOf(contestant string, m Metric) func(Result) float64 {
	return func(r Result) float64 { return Quantile(r.Values(contestant, m), 1) }
}

// Ratio is one contestant's median divided by another's.
func Ratio(contestant, other string, m Metric) func(Result) float64 {
	return func(r Result) float64 { return r.Median(contestant, m) / r.Median(other, m) }
}

// Socket is the contestant that only reads the broker's answers.
const Socket = "socket"

// BrokerBound reports whether the broker is a contestant's bottleneck: it comes
// within a fifth of the rate of the socket alone, or the broker keeps a core busy.
func (r Result) BrokerBound(contestant string) bool {
	return Ratio(contestant, Socket, Rate)(r) >= 0.8 || r.Median(contestant, BrokerCores) >= 0.9
}
