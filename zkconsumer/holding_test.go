package zkconsumer

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/zkconsumer/kafka/offsets"
)

func TestGoingBackAfterAGapPassesNoUnfinishedMessage(t *testing.T) {
	c, err := New("g", []string{"t"}, WithZookeeper("127.0.0.1:2181"))
	require.NoError(t, err)
	for lowestUnfinished, want := range map[int64]int64{30: 30, 70: 50} {
		h := &holding{phase: running, start: offsets.Progress{Offset: lowestUnfinished}}
		m := newMember(context.Background(), c)
		m.laneEnded(h, &GapError{Kind: GapTruncated, Offset: 100, Size: 50, ResumeAt: 50})
		m.kill()
		require.Equal(t, want, h.progress().Offset)
	}
}
