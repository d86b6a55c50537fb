package groupadmin

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/zkconsumer/kafka"
	"github.com/zkconsumer/kafka/internal/cli"
	"github.com/zkconsumer/kafka/registry"
)

// The limits of [ReadOffsetFile].
const (
	MaxFileBytes = 128 << 20
	MaxOffsets   = 1_000_000
	MaxLineBytes = 4096
)

// OffsetFile holds the offsets of any number of groups. As text it is what Kafka's
// ExportZkOffsets writes, one line for each:
//
//	/consumers/<group>/offsets/<topic>/<partition>:<offset>
type OffsetFile map[string]map[kafka.TopicPartition]int64

func (f OffsetFile) set(group string, tp kafka.TopicPartition, offset int64) {
	if f[group] == nil {
		f[group] = offsetMap{}
	}
	f[group][tp] = offset
}

// WriteText writes the lines, sorted by group, topic and partition.
func (f OffsetFile) WriteText(w io.Writer) error {
	var text []byte
	escape := isTerminal(w)
	for _, group := range slices.Sorted(maps.Keys(f)) {
		for _, tp := range sortedPartitions(f[group]) {
			node := "/consumers/" + group + "/offsets/" + tp.String()
			if escape {
				node = cli.SafeText(node)
			}
			text = fmt.Appendf(text, "%s:%d\n", node, f[group][tp])
		}
	}
	_, err := w.Write(text)
	return err
}

// ReadOffsetFile takes any line ending, a byte-order mark, blank lines, spaces around
// the fields, and comments that start with #. An error names the line.
func ReadOffsetFile(r io.Reader) (OffsetFile, error) {
	limited := &io.LimitedReader{R: r, N: MaxFileBytes + 1}
	lines := bufio.NewScanner(transform.NewReader(limited, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(nil, MaxLineBytes+len("\r\n"))
	lines.Split(scanAnyLines)
	file, number, count := OffsetFile{}, 0, 0
	for lines.Scan() && limited.N > 0 {
		number++
		// Files that were joined have a mark in the middle.
		text := strings.TrimSpace(strings.TrimPrefix(lines.Text(), "\uFEFF"))
		if text == "" || text[0] == '#' {
			continue
		}
		group, tp, offset, err := parseOffsetLine(text)
		if earlier, repeated := file[group][tp]; repeated && earlier != offset {
			err = fmt.Errorf("an earlier line gives %v the offset %d, not %d", tp, earlier, offset)
		}
		if count++; count > MaxOffsets {
			err = fmt.Errorf("the limit is %s", cli.Plural(MaxOffsets, "offset"))
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", number, err)
		}
		file.set(group, tp, offset)
	}
	switch err := lines.Err(); {
	case limited.N == 0:
		return nil, fmt.Errorf("it is over the limit of %d MiB", MaxFileBytes>>20)
	case errors.Is(err, bufio.ErrTooLong):
		return nil, fmt.Errorf("line %d: %w", number+1, errLongLine)
	case err != nil:
		return nil, err
	case count == 0:
		return nil, errors.New("it holds no offset")
	}
	return file, nil
}

var errLongLine = fmt.Errorf("it is over the limit of %d bytes", MaxLineBytes)

// scanAnyLines ends a line at LF, CRLF or CR, as Kafka's tool does.
func scanAnyLines(data []byte, atEOF bool) (advance int, line []byte, err error) {
	if i := bytes.IndexAny(data, "\r\n"); i >= 0 && i+1 < len(data) && data[i] == '\r' && data[i+1] != '\n' {
		return i + 1, data[:i], nil
	}
	return bufio.ScanLines(data, atEOF)
}

func parseOffsetLine(text string) (group string, tp kafka.TopicPartition, offset int64, err error) {
	if len(text) > MaxLineBytes {
		return "", tp, 0, errLongLine
	}
	parts := strings.Split(text, "/")
	if len(parts) != 6 || parts[0] != "" || parts[1] != "consumers" || parts[3] != "offsets" || !strings.Contains(parts[5], ":") {
		return "", tp, 0, fmt.Errorf("%.100q is not /consumers/<group>/offsets/<topic>/<partition>:<offset>", text)
	}
	if err := registry.ValidateExistingGroup(parts[2]); err != nil {
		return "", tp, 0, err
	}
	if err := registry.ValidateName(parts[4]); err != nil {
		return "", tp, 0, fmt.Errorf("topic: %w", err)
	}
	partitionText, offsetText, _ := strings.Cut(parts[5], ":")
	partition, err := strconv.ParseUint(strings.TrimSpace(partitionText), 10, 31)
	if err != nil {
		return "", tp, 0, fmt.Errorf("%.40q is not a partition's number", partitionText)
	}
	value, err := strconv.ParseUint(strings.TrimSpace(offsetText), 10, 63)
	if err != nil {
		return "", tp, 0, fmt.Errorf("%.40q is not an offset, which is a whole number from 0 up; mend or remove the line", offsetText)
	}
	return parts[2], kafka.TopicPartition{Topic: parts[4], Partition: int32(partition)}, int64(value), nil
}
