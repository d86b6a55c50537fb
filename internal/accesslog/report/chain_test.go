package report

import (
	"cmp"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func fullSpan(from, to int64) span {
	return span{from: from, to: to, messages: uint64(to - from), requests: uint64(to - from)}
}

// mostMessages tries every subset.
func mostMessages(spans []span, after int64) (most uint64) {
	for _, sp := range spans {
		if sp.from >= after {
			most = max(most, sp.messages+mostMessages(spans, sp.to))
		}
	}
	return most
}

func TestTheChainIsTheBestAndTheGapsAreExactlyTheRest(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var spans []span
		for range rapid.IntRange(1, 9).Draw(t, "spans") {
			from := rapid.Int64Range(0, 30).Draw(t, "from")
			spans = append(spans, fullSpan(from, from+rapid.Int64Range(1, 12).Draw(t, "length")))
		}
		chain := bestChain(spans)
		slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.from, b.from) })

		const counted = Cause("counted")
		want, got := map[int64]Cause{}, map[int64]Cause{}
		mark := func(m map[int64]Cause, from, to int64, c Cause) {
			for offset := from; offset < to; offset++ {
				m[offset] = c
			}
		}
		for _, sp := range spans {
			mark(want, spans[0].from, sp.to, Missing)
		}
		for _, sp := range spans {
			mark(want, sp.from, sp.to, Overlap)
		}
		var messages uint64
		for _, sp := range chain {
			mark(want, sp.from, sp.to, counted)
			mark(got, sp.from, sp.to, counted)
			messages += sp.messages
		}
		require.Len(t, got, int(messages), "the chain overlaps itself")
		require.Equal(t, mostMessages(spans, 0), messages)
		for _, g := range findGaps(spans, chain) {
			mark(got, g.From, g.To, g.Cause)
		}
		require.Equal(t, want, got)
	})
}

// Runs start at the stored offset, write ranges, store the end of any of them or
// none, and die or linger.
func TestCrashesNeverBreakTheChain(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var (
			spans           []span
			stored, reached int64
		)
		for range rapid.IntRange(1, 10).Draw(t, "runs") {
			next := stored
			for range rapid.IntRange(1, 5).Draw(t, "ranges") {
				sp := fullSpan(next, next+rapid.Int64Range(1, 20).Draw(t, "length"))
				spans, next, reached = append(spans, sp), sp.to, max(reached, sp.to)
				if rapid.Bool().Draw(t, "commits") {
					stored = next
				}
			}
		}
		var next int64
		for _, sp := range bestChain(rapid.Permutation(spans).Draw(t, "order")) {
			require.Equal(t, next, sp.from)
			next = sp.to
		}
		require.Equal(t, reached, next)
	})
}

func TestTallyBoundsHoldThroughTruncationAndPruning(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var merged tally
		truth := map[string]uint64{}
		for range rapid.IntRange(1, 12).Draw(t, "lists") {
			list, floor := map[string]uint64{}, rapid.Uint64Range(0, 3).Draw(t, "floor")
			for key, n := range rapid.MapOf(rapid.IntRange(0, 15), rapid.Uint64Range(1, 9)).Draw(t, "counts") {
				if truth[fmt.Sprint(key)] += n; n > floor {
					list[fmt.Sprint(key)] = n
				}
			}
			if merged.add(list, floor); rapid.Bool().Draw(t, "prune") {
				merged.prune(5, 8)
				require.LessOrEqual(t, len(merged.counts), 5)
			}
		}
		for _, c := range merged.all() {
			require.LessOrEqual(t, c.Requests, truth[c.Name])
			require.GreaterOrEqual(t, c.Requests+c.MaxError, truth[c.Name])
			delete(truth, c.Name)
		}
		for _, n := range truth {
			require.LessOrEqual(t, n, merged.floors)
		}
	})
}

func TestTallyStaysSmallAndKeepsAHeavyKeyExact(t *testing.T) {
	var merged tally
	for i := range 300 {
		list := map[string]uint64{"heavy": 7}
		for j := range 1000 {
			list[fmt.Sprint(i, "/", j)] = 1
		}
		merged.add(list, 1)
		require.LessOrEqual(t, len(merged.counts), maxTallyKeys)
	}
	require.Equal(t, []Count{{Name: "heavy", Requests: 2100}}, merged.top(1))
}
