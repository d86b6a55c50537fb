package report

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"github.com/zkconsumer/kafka/bench/harness"
)

// Archive is the saved results, and the page that is generated from them.
type Archive struct {
	Results string // the folder with a file for each scale
	Page    string // the chart is beside it, with the ending .svg
}

func (a Archive) file(scale float64) string {
	return filepath.Join(a.Results, fmt.Sprintf("%gx.json", scale))
}

// Add saves results. Scenarios that they lack keep their earlier ones, unless those
// are from other hardware or versions.
func (a Archive) Add(results harness.Results) error {
	saved, err := harness.LoadResults(a.file(results.Scale))
	if err != nil {
		return err
	}
	if saved.Machine.Equal(results.Machine) {
		maps.Copy(saved.Scenarios, results.Scenarios)
		results.Scenarios = saved.Scenarios
	}
	return results.Save(a.file(results.Scale))
}

// Publish draws the chart and replaces the generated parts of the page.
func (a Archive) Publish(scenarios []harness.Scenario) error {
	small, smallErr := harness.LoadResults(a.file(1))
	large, largeErr := harness.LoadResults(a.file(10))
	text, err := os.ReadFile(a.Page)
	if err := errors.Join(smallErr, largeErr, err); err != nil {
		return err
	}
	page := string(text)
	for name, part := range map[string]string{
		"hardware": Hardware(small), "targets": Targets(scenarios, small),
		"details": Details(scenarios, small), "scaling": Scaling(scenarios, small, large),
	} {
		if page, err = replacePart(page, name, part); err != nil {
			return fmt.Errorf("%s: %w", a.Page, err)
		}
	}
	chart := strings.TrimSuffix(a.Page, filepath.Ext(a.Page)) + ".svg"
	return errors.Join(os.WriteFile(a.Page, []byte(page), 0o644), os.WriteFile(chart, []byte(Chart(scenarios, small)), 0o644))
}

func replacePart(page, name, part string) (string, error) {
	opening, closing := "<!-- generated: "+name+" -->", "<!-- end: "+name+" -->"
	before, rest, opened := strings.Cut(page, opening)
	_, after, closed := strings.Cut(rest, closing)
	if !opened || !closed {
		return "", fmt.Errorf("it needs %s and then %s", opening, closing)
	}
	return before + opening + "\n\n" + part + "\n" + closing + after, nil
}
