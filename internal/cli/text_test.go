package cli

import (
	"encoding/json"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSafeText(t *testing.T) {
	for text, want := range map[string]string{
		`café "日本" \x �`:    `café "日本" \x �`,
		"\x1b[2J\r\n\t\x7f": `\x1b[2J\r\n\t\x7f`,
		"\u009b\u202e\xff":  `\u009b\u202e\xff`,
	} {
		assert.Equal(t, want, SafeText(text))
	}
}

func TestWriteJSONEscapesWithoutChangingTheValue(t *testing.T) {
	const text = "é\x1b\x7f\u009b\U000E0001."
	var out strings.Builder
	require.NoError(t, WriteJSON(&out, text))
	assert.Equal(t, `"é\u001b\u007f\u009b\udb40\udc01."`+"\n", out.String())
	var back string
	require.NoError(t, json.Unmarshal([]byte(out.String()), &back))
	assert.Equal(t, text, back)
}

func TestFormatting(t *testing.T) {
	assert.Equal(t, []string{"0", "999", "1,000", "-100", "-100,000", "18,446,744,073,709,551,615"},
		[]string{Count(0), Count(999), Count(1000), Count(-100), Count(-100000), Count(uint64(math.MaxUint64))})
	assert.Equal(t, []string{"999 B", "1.0 kB", "1.0 MB", "18.4 EB"}, []string{Size(999), Size(1000), Size(999_960), Size(math.MaxUint64)})
	assert.Equal(t, []string{"1 line", "1,200 lines"}, []string{Plural(1, "line"), Plural(1200, "line")})
	assert.Equal(t, []string{"日本語", "日…"}, []string{Shorten("日本語", 3), Shorten("日本語", 2)})
}
