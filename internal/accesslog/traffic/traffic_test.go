package traffic

import (
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var wellFormed = regexp.MustCompile(`^\S+ - - \[[^]]+\] "[A-Z]+ (\S+) HTTP/1.1" (\d{3}) (\d+) "[^"]+" "[^"]+" \d+\.\d{3}\n$`)

func generate(t *testing.T, c Config) (string, Totals) {
	var out strings.Builder
	g := New(c)
	require.NoError(t, g.WriteLines(&out, 3000))
	return out.String(), g.Totals()
}

func TestTotalsAreThoseOfTheLines(t *testing.T) {
	text, totals := generate(t, Config{Malformed: 0.1, DistinctPaths: true})
	counted, paths := Totals{Status: map[string]uint64{}}, map[string]bool{}
	for line := range strings.Lines(text) {
		m := wellFormed.FindStringSubmatch(line)
		if m == nil {
			counted.Rejected++
			continue
		}
		size, err := strconv.ParseUint(m[3], 10, 64)
		require.NoError(t, err)
		counted.Requests++
		counted.Bytes += size
		counted.Status[m[2]]++
		paths[m[1]] = true
	}
	assert.Equal(t, counted, totals)
	assert.InDelta(t, 300, totals.Rejected, 60)
	assert.Len(t, paths, int(totals.Requests))
}

func TestTheSeedDecidesTheLines(t *testing.T) {
	first, _ := generate(t, Config{Seed: 1})
	again, _ := generate(t, Config{Seed: 1})
	other, _ := generate(t, Config{Seed: 2})
	assert.Equal(t, first, again)
	assert.NotEqual(t, first, other)
}
