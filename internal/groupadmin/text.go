package groupadmin

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/zkconsumer/kafka"
	"github.com/zkconsumer/kafka/internal/cli"
)

// table lines up cells, which it makes safe for a terminal. An empty cell is "-", so
// that awk counts columns right, unless it ends its row.
type table struct {
	rows   [][]string
	widths []int
}

// maxColumnWidth keeps one long cell from padding every row.
const maxColumnWidth = 100

func newTable(header ...string) *table {
	t := &table{widths: make([]int, len(header))}
	t.add(header...)
	return t
}

func (t *table) add(cells ...string) {
	if cells[len(cells)-1] == "" {
		cells = cells[:len(cells)-1]
	}
	for i := range cells {
		cells[i] = cmp.Or(cli.SafeText(cells[i]), "-")
		t.widths[i] = max(t.widths[i], min(utf8.RuneCountInString(cells[i]), maxColumnWidth))
	}
	t.rows = append(t.rows, cells)
}

func (t *table) String() string {
	var out strings.Builder
	for _, row := range t.rows {
		last := len(row) - 1
		for i, cell := range row[:last] {
			out.WriteString(cell)
			out.WriteString(strings.Repeat(" ", max(0, t.widths[i]-utf8.RuneCountInString(cell))+2))
		}
		out.WriteString(row[last])
		out.WriteByte('\n')
	}
	return out.String()
}

// line formats one line that is safe for a terminal.
func line(format string, args ...any) string {
	return cli.SafeText(fmt.Sprintf(format, args...)) + "\n"
}

// nameRanges names sorted partitions as --topic takes them: "a:0-3,7 b:0".
func nameRanges(partitions []kafka.TopicPartition) string {
	var out strings.Builder
	for first := 0; first < len(partitions); {
		tp, last := partitions[first], first
		for last+1 < len(partitions) && partitions[last+1] == (kafka.TopicPartition{Topic: tp.Topic, Partition: partitions[last].Partition + 1}) {
			last++
		}
		if first > 0 && partitions[first-1].Topic == tp.Topic {
			out.WriteByte(',')
		} else {
			out.WriteString(" " + tp.Topic + ":")
		}
		out.WriteString(strconv.Itoa(int(tp.Partition)))
		if last > first {
			out.WriteString("-" + strconv.Itoa(int(partitions[last].Partition)))
		}
		first = last + 1
	}
	return strings.TrimSpace(out.String())
}

// span writes a number of seconds in its two largest units.
func span(seconds Number) string {
	const minute, hour, day = 60, 60 * 60, 24 * 60 * 60
	switch {
	case seconds < 0:
		return "-"
	case seconds < minute:
		return fmt.Sprintf("%ds", seconds)
	case seconds < hour:
		return fmt.Sprintf("%dm%02ds", seconds/minute, seconds%minute)
	case seconds < day:
		return fmt.Sprintf("%dh%02dm", seconds/hour, seconds%hour/minute)
	default:
		return fmt.Sprintf("%dd%02dh", seconds/day, seconds%day/hour)
	}
}

func secondsBetween(from, to time.Time) Number { return Number(max(0, to.Sub(from)/time.Second)) }

// orEmpty makes a nil slice [] in JSON.
func orEmpty[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}

// appendJSONLine is [cli.WriteJSON] on one line.
func appendJSONLine[T any](out *bytes.Buffer, v T) error {
	var indented bytes.Buffer
	if err := cli.WriteJSON(&indented, v); err != nil {
		return err
	}
	err := json.Compact(out, indented.Bytes())
	out.WriteByte('\n')
	return err
}
