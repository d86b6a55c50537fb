package live

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkconsumer/kafka/internal/accesslog/parse"
	"github.com/zkconsumer/kafka/internal/accesslog/processor"
	"github.com/zkconsumer/kafka/zkconsumer"
)

func TestOutputScrollsAboveTheBlock(t *testing.T) {
	var out strings.Builder
	s := &Screen{out: &out, width: func() (int, bool) { return 8, true }}
	s.Show("\x1b[2J", "much too long")
	_, err := fmt.Fprintln(s, "log")
	require.NoError(t, err)
	s.Show()
	const block, erase = "\\x1b[2J\nmuch t…", "\r\x1b[A\x1b[J"
	assert.Equal(t, block+erase+"log\n"+block+erase, out.String())
}

func TestNoBlockWithoutATerminal(t *testing.T) {
	var out strings.Builder
	NewScreen(&out).Show("status")
	assert.Empty(t, out.String())
}

func TestSummary(t *testing.T) {
	s := summary{
		stats:  zkconsumer.Stats{Group: "g", Connected: true, Members: 2},
		totals: processor.Totals{Requests: 2000, Bytes: 5e6, Classes: [10]uint64{2: 1990, 5: 10}, Rejected: map[parse.Reason]uint64{parse.ErrTime: 3}},
		rate:   1500,
	}
	for id, lag := range []int64{-1, 400, 600, 9999, 50} {
		s.stats.Partitions = append(s.stats.Partitions, zkconsumer.PartitionStats{
			TopicPartition: zkconsumer.TopicPartition{Topic: "t", Partition: int32(id)}, Owned: id != 3, Lag: lag,
		})
	}
	assert.Equal(t, []string{
		"── g: one of 2 members ──",
		"Rate        1,500 lines/s   lag 1,050",
		"Handled     2,000 requests   5.0 MB   3 rejected",
		"Status      2xx 99.5%   5xx 0.5%",
		"Partitions  0-2, 4",
	}, s.lines())
}
