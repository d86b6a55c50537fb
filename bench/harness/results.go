package harness

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
)

// resultsVersion is the version of the stored format.
const resultsVersion = 1

// Results is what a results file holds.
type Results struct {
	Version   int               `json:"version"`
	Scale     float64           `json:"scale"`
	Machine   Machine           `json:"machine"`
	Scenarios map[string]Result `json:"scenarios"`
}

// Result is one run of one scenario.
type Result struct {
	Date    string  `json:"date"`
	Seconds float64 `json:"seconds"` // with its set-up
	Entries []Entry `json:"contestants"`
}

// Entry is one contestant's rounds. One that failed has none.
type Entry struct {
	Name   string   `json:"name"`
	Rounds []Sample `json:"rounds,omitempty"`
	Error  string   `json:"error,omitempty"`
}

// Values returns a figure of each of a contestant's rounds.
func (r Result) Values(contestant string, m Metric) []float64 {
	var values []float64
	for _, entry := range r.Entries {
		for _, round := range entry.Rounds {
			if value, ok := round[m]; ok && entry.Name == contestant {
				values = append(values, value)
			}
		}
	}
	return values
}

// Median returns the median of a contestant's rounds, or NaN if there is none.
func (r Result) Median(contestant string, m Metric) float64 {
	return Quantile(r.Values(contestant, m), 0.5)
}

// Quantile interpolates between the two nearest values. It is NaN for none.
func Quantile(values []float64, q float64) float64 {
	if len(values) == 0 {
		return math.NaN()
	}
	sorted := slices.Sorted(slices.Values(values))
	whole, part := math.Modf(q * float64(len(sorted)-1))
	low, high := sorted[int(whole)], sorted[min(int(whole)+1, len(sorted)-1)]
	return low + part*(high-low)
}

// LoadResults reads a results file. One that does not exist holds no scenario.
func LoadResults(path string) (Results, error) {
	results := Results{Version: resultsVersion, Scenarios: map[string]Result{}}
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return results, nil
	} else if err != nil {
		return results, err
	}
	if err := json.Unmarshal(text, &results); err != nil {
		return results, fmt.Errorf("%s: %w", path, err)
	}
	if results.Version != resultsVersion {
		return results, fmt.Errorf("%s has version %d, not %d", path, results.Version, resultsVersion)
	}
	return results, nil
}

// Save writes a results file.
func (r Results) Save(path string) error {
	text, err := json.MarshalIndent(r, "", " ")
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, append(text, '\n'), 0o644)
}
