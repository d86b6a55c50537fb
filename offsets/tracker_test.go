package offsets

import (
	"encoding/hex"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// The tracker is checked against a plain set, through gaps, hand-overs and any
// order of finishing.
func TestTrackerAgreesWithASet(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		start := rapid.Int64Range(0, 1<<50).Draw(t, "start")
		tracker, next := NewTracker(Progress{Offset: start}), start
		var log []int64
		unfinished := map[int64]bool{}
		t.Repeat(map[string]func(*rapid.T){
			"read": func(t *rapid.T) {
				next += rapid.SampledFrom([]int64{0, 0, 1, 63, 64, 1 << 33}).Draw(t, "gap")
				for range rapid.IntRange(1, 200).Draw(t, "count") {
					require.True(t, tracker.Begin(next))
					log, unfinished[next] = append(log, next), true
					next++
				}
			},
			"finish some": func(t *rapid.T) {
				random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
				share := rapid.Float64Range(0, 1).Draw(t, "share")
				for _, offset := range log {
					if random.Float64() <= share {
						tracker.Finish(offset)
						delete(unfinished, offset)
					}
				}
			},
			"finish all below": func(t *rapid.T) {
				limit := rapid.SampledFrom(append(log, start)).Draw(t, "limit")
				tracker.FinishBelow(limit)
				maps.DeleteFunc(unfinished, func(offset int64, _ bool) bool { return offset < limit })
			},
			"hand over": func(t *rapid.T) {
				stored := tracker.Progress()
				tracker = NewTracker(stored)
				for _, offset := range log {
					if offset >= stored.Offset && tracker.Begin(offset) != unfinished[offset] {
						t.Fatalf("after the hand-over, offset %d should be unfinished: %v", offset, unfinished[offset])
					}
				}
			},
			"": func(t *rapid.T) {
				require.Equal(t, slices.Min(append(slices.Collect(maps.Keys(unfinished)), next)), tracker.Offset())
				require.Equal(t, len(unfinished), tracker.Unfinished())
			},
		})
	})
}

func TestOffsetDoesNotWaitForAMessageThatHasLeftTheLog(t *testing.T) {
	tracker := NewTracker(progressWith(10, 20, 10, 12, 15))
	require.True(t, tracker.Begin(12), "10 was compacted away")
	require.EqualValues(t, 12, tracker.Offset())
	tracker.Finish(12)
	tracker.Pass(25)
	require.Equal(t, Progress{Offset: 25}, tracker.Progress())
}

// progressWith returns the progress of a log from start to end with all but the
// given offsets finished.
func progressWith(start, end int64, unfinished ...int64) Progress {
	tracker := NewTracker(Progress{Offset: start})
	for offset := start; offset < end; offset++ {
		if tracker.Begin(offset); !slices.Contains(unfinished, offset) {
			tracker.Finish(offset)
		}
	}
	return tracker.Progress()
}

func TestOneStuckMessageCostsLittleHoweverMuchFinishesBehindIt(t *testing.T) {
	stored := progressWith(5, 3_000_000, 5)
	require.EqualValues(t, 5, stored.Offset)
	require.Less(t, len(stored.Finished), 32)
}

func TestRecordStaysBoundedThroughBackPressure(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	tracker, offset := NewTracker(Progress{}), int64(0)
	for ; !tracker.Full(); offset++ {
		if tracker.Begin(offset); offset > 0 && random.IntN(2) == 0 {
			tracker.Finish(offset)
		}
	}
	require.Greater(t, offset, int64(1_000_000))
	require.Less(t, len(tracker.Progress().Finished), 200_000)

	resumed := NewTracker(tracker.Progress())
	require.False(t, resumed.Full(), "a new owner must be able to read what is unfinished")
}

func TestDoubtfulRecordIsIgnored(t *testing.T) {
	good := progressWith(100, 300, 100, 250)
	for name, stored := range map[string]Progress{
		"another offset": {99, good.Finished},
		"newer format":   {100, append([]byte{2}, good.Finished[1:]...)},
		"cut short":      {100, good.Finished[:len(good.Finished)-1]},
		"damaged":        {100, append(slices.Clone(good.Finished[:len(good.Finished)-1]), 0xff)},
		"text":           {100, []byte("finished")},
	} {
		t.Run(name, func(t *testing.T) {
			tracker := NewTracker(stored)
			require.Equal(t, Progress{Offset: stored.Offset}, tracker.Progress())
			require.True(t, tracker.Begin(101))
		})
	}
}

// Stored records outlive releases, so these bytes must always be readable.
func TestReadsFormat1(t *testing.T) {
	record, err := hex.DecodeString("01733810ce155064c801000000000010000000020000000000000004")
	require.NoError(t, err)
	tracker := NewTracker(Progress{Offset: 100, Finished: record})
	var unfinished []int64
	for offset := int64(100); offset < 302; offset++ {
		if tracker.Begin(offset) {
			unfinished = append(unfinished, offset)
		}
	}
	require.Equal(t, []int64{100, 250, 300, 301}, unfinished)
}

// The target is the parser behind the checksum, which a fuzzer would not get past.
func FuzzFinishedRecord(f *testing.F) {
	f.Add([]byte{100, 100, 0, 0, 0, 0, 0, 16, 0, 0, 0}, int64(100))
	f.Add(progressWith(7, 900, 7, 64, 500).Finished, int64(7))
	f.Fuzz(func(t *testing.T, data []byte, offset int64) {
		decodeFinished(data, offset)
		words, top, ok := parseFinished(data, offset)
		if !ok {
			return
		}
		tracker := NewTracker(Progress{Offset: offset, Finished: encodeFinished(words, offset, top)})
		require.Equal(t, words, tracker.words)
		require.Equal(t, offset, tracker.Offset())
		require.Equal(t, top, tracker.Top())
	})
}
