package report

import (
	"fmt"
	"io"
	"strings"

	"github.com/zkconsumer/kafka/internal/cli"
)

const (
	sparklineWidth = 68
	nameWidth      = 90
)

// WriteText writes r as tables for a terminal.
func (r *Report) WriteText(w io.Writer) error {
	var out strings.Builder
	fmt.Fprintf(&out, "Requests  %s\n", cli.Count(r.Requests))
	fmt.Fprintf(&out, "Bytes     %s (%s)\n", cli.Count(r.Bytes), cli.Size(r.Bytes))
	fmt.Fprintf(&out, "Rejected  %s\n", cli.Count(r.Rejected))
	if l := r.Latency; l != nil {
		fmt.Fprintf(&out, "Latency   p50 %s, p90 %s, p95 %s, p99 %s\n", latencyText(l.P50), latencyText(l.P90), latencyText(l.P95), latencyText(l.P99))
	}
	if len(r.Windows) > 0 {
		buckets, step := r.series(sparklineWidth)
		line, peak := sparkline(buckets)
		fmt.Fprintf(&out, "Period    %s\n", r.period())
		fmt.Fprintf(&out, "Traffic   %s\n          requests per %s, peak %s\n", line, stepText(step), cli.Count(peak))
	}
	for _, t := range r.tables() {
		width := 9
		for _, row := range t.Rows {
			width = max(width, len(row.Count))
		}
		fmt.Fprintf(&out, "\n%s\n", t.Title)
		for _, row := range t.Rows {
			fmt.Fprintf(&out, "  %*s  %6s  %s\n", width, row.Count, row.Share, cli.Shorten(row.Name, nameWidth))
		}
	}
	fmt.Fprintf(&out, "\n%s\n", strings.Join(r.notes(), "\n"))
	for _, warning := range r.Warnings() {
		fmt.Fprintf(&out, "Warning: %s\n", warning)
	}
	_, err := io.WriteString(w, out.String())
	return err
}

// sparkline draws one character for each bucket, a space where it is empty.
func sparkline(buckets []Window) (line string, peak uint64) {
	bars := []rune(" ▁▂▃▄▅▆▇█")
	for _, b := range buckets {
		peak = max(peak, b.Requests)
	}
	for _, b := range buckets {
		line += string(bars[(b.Requests*8+peak-1)/peak])
	}
	return line, peak
}
