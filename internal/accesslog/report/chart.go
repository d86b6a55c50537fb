package report

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/zkconsumer/kafka/internal/cli"
)

// Charts are drawn in a box of 100 by 100 that the page stretches.
const (
	chartBuckets = 150
	gridLines    = 4
	timeLabels   = 7
)

// chart is everything the page needs to draw figures over time.
type chart struct {
	Title  string
	Wide   bool
	Series []series
	Scale  []string // from the top down to zero
	Times  []tick
	Tips   []tick // one for each bucket
	Step   float64
}

type series struct {
	Name, Class, Path string
}

type tick struct {
	X    float64
	Text string
}

// measure is one figure of a bucket; NaN where it has none.
type measure struct {
	name, class string
	of          func(Window) float64
}

func (r *Report) charts() []chart {
	if len(r.Windows) == 0 {
		return nil
	}
	buckets, step := r.series(chartBuckets)
	count := func(v float64) string { return cli.Count(uint64(v)) }
	size := func(v float64) string { return cli.Size(uint64(v)) }

	requests := barChart("Requests per "+stepText(step), buckets, step, count, []measure{
		statusMeasure("2xx", "2"), statusMeasure("3xx", "3"), statusMeasure("4xx", "4"), statusMeasure("5xx", "5"),
		statusMeasure("other", "016789"),
	})
	requests.Wide = true
	bytes := barChart("Bytes per "+stepText(step), buckets, step, size, []measure{
		{"sent", "bytes", func(w Window) float64 { return float64(w.Bytes) }},
	})
	if r.Latency == nil {
		bytes.Wide = true
		return []chart{requests, bytes}
	}
	return []chart{requests, bytes, lineChart("Latency", buckets, step, latencyText, []measure{
		latencyMeasure("p50", .5), latencyMeasure("p95", .95), latencyMeasure("p99", .99),
	})}
}

func statusMeasure(name, firstDigits string) measure {
	return measure{name, "s" + name, func(w Window) (n float64) {
		for _, c := range w.Status {
			if strings.IndexByte(firstDigits, c.code[0]) >= 0 {
				n += float64(c.n)
			}
		}
		return n
	}}
}

func latencyMeasure(name string, q float64) measure {
	return measure{name, "line " + name, func(w Window) float64 {
		if w.Latency == nil {
			return math.NaN()
		}
		return w.sketch.Seconds(q)
	}}
}

// barChart stacks the measures, leaving out those that are always zero.
func barChart(title string, buckets []Window, step int64, format func(float64) string, measures []measure) chart {
	measures = slices.DeleteFunc(measures, func(m measure) bool {
		return !slices.ContainsFunc(buckets, func(w Window) bool { return m.of(w) > 0 })
	})
	heights := make([]float64, len(buckets))
	for i, b := range buckets {
		for _, m := range measures {
			heights[i] += m.of(b)
		}
	}
	c, top := newChart(title, buckets, step, format, measures, max(gridLines, slices.Max(heights)))
	clear(heights)
	for _, m := range measures {
		var path strings.Builder
		for i, b := range buckets {
			if h := 100 * m.of(b) / top; h > 0 {
				fmt.Fprintf(&path, "M%.2f %.2fv%.2fh%.2fv%.2fz", (float64(i)+.08)*c.Step, 100-heights[i], -h, .84*c.Step, h)
				heights[i] += h
			}
		}
		c.Series = append(c.Series, series{m.name, m.class, path.String()})
	}
	return c
}

// lineChart draws a line for each measure, of which the last is the highest.
func lineChart(title string, buckets []Window, step int64, format func(float64) string, measures []measure) chart {
	peak := 0.001
	for _, b := range buckets {
		if v := measures[len(measures)-1].of(b); v > peak {
			peak = v
		}
	}
	c, top := newChart(title, buckets, step, format, measures, peak)
	for _, m := range measures {
		var path strings.Builder
		pen := "M"
		for i, b := range buckets {
			if v := m.of(b); math.IsNaN(v) {
				pen = "M"
			} else { // h0 makes a dot of a point that has no neighbour
				fmt.Fprintf(&path, "%s%.2f %.2fh0", pen, (float64(i)+.5)*c.Step, 100-100*v/top)
				pen = "L"
			}
		}
		c.Series = append(c.Series, series{m.name, m.class, path.String()})
	}
	return c
}

// newChart lays out the axes and tips, and returns the value at the top of the box.
func newChart(title string, buckets []Window, step int64, format func(float64) string, measures []measure, peak float64) (chart, float64) {
	c := chart{Title: title, Step: 100 / float64(len(buckets))}
	unit := roundUp(peak / gridLines)
	for i := gridLines; i >= 0; i-- {
		c.Scale = append(c.Scale, format(unit*float64(i)))
	}
	tipLayout, labelLayout := minuteLayout, "15:04"
	every := roundStep(buckets[0].Start.Unix(), buckets[len(buckets)-1].Start.Unix(), step, timeLabels)
	switch {
	case step%60 != 0:
		tipLayout, labelLayout = minuteLayout+":05", "15:04:05"
	case every%86400 == 0:
		labelLayout = "2006-01-02"
	case step*int64(len(buckets)) > 86400:
		labelLayout = "2 Jan 15:04"
	}
	for i, b := range buckets {
		x := float64(i) * c.Step
		if b.Start.Unix()%every == 0 && x < 90 {
			c.Times = append(c.Times, tick{x, b.Start.Format(labelLayout)})
		}
		tip := b.Start.Format(tipLayout) + " UTC"
		for _, m := range measures {
			if v := m.of(b); !math.IsNaN(v) {
				tip += "\n" + m.name + ": " + format(v)
			}
		}
		c.Tips = append(c.Tips, tick{x, tip})
	}
	return c, unit * gridLines
}

// roundUp returns the next number from v on that suits an axis.
func roundUp(v float64) float64 {
	power := math.Pow(10, math.Floor(math.Log10(v)))
	for _, digits := range []float64{1, 1.5, 2, 2.5, 3, 4, 5, 6, 8} {
		if n := digits * power; n >= v && (power != 1 || n == math.Trunc(n)) {
			return n
		}
	}
	return 10 * power
}
