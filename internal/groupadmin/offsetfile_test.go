package groupadmin

import (
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

const cleanFile = "/consumers/a:b/offsets/t/2:7\n/consumers/a:b/offsets/t/10:9223372036854775807\n/consumers/g/offsets/u/0:0\n"

func rewritten(t *testing.T, file OffsetFile) string {
	t.Helper()
	var out strings.Builder
	require.NoError(t, file.WriteText(&out))
	return out.String()
}

func TestOffsetFilesAsUsersSaveThem(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(cleanFile)
	require.NoError(t, err)
	for name, text := range map[string]string{
		"clean":            cleanFile,
		"CRLF":             strings.ReplaceAll(cleanFile, "\n", "\r\n"),
		"CR":               strings.ReplaceAll(cleanFile, "\n", "\r"),
		"byte-order mark":  "\uFEFF" + cleanFile,
		"PowerShell":       utf16,
		"no final newline": strings.TrimSpace(cleanFile),
		"blank lines":      "\n" + strings.ReplaceAll(cleanFile, "\n", " \t\n\n  "),
		"comments":         "# before the upgrade\n" + cleanFile,
		"spaces":           strings.ReplaceAll(cleanFile, "2:7", "2 : 7"),
		"appended twice":   cleanFile + cleanFile,
		"two marked files": "\uFEFF" + cleanFile + "\uFEFF" + cleanFile,
	} {
		file, err := ReadOffsetFile(strings.NewReader(text))
		require.NoError(t, err, name)
		assert.Equal(t, cleanFile, rewritten(t, file), name)
	}
}

func TestABadLineIsNamed(t *testing.T) {
	for bad, want := range map[string]string{
		"/consumers/g/offsets/t/0":                     "is not /consumers/",
		"/kafka/consumers/g/offsets/t/0:1":             "is not /consumers/",
		"/consumers/g/owners/t/0:1":                    "is not /consumers/",
		"/consumers/../offsets/t/0:1":                  "cannot be the name of a group",
		"/consumers//offsets/t/0:1":                    "name is empty",
		"/consumers/g/offsets/../0:1":                  "not a legal name",
		"/consumers/g/offsets/t/-1:1":                  "not a partition",
		"/consumers/g/offsets/t/2147483648:1":          "not a partition",
		"/consumers/g/offsets/t/0:":                    "not an offset",
		"/consumers/g/offsets/t/0:-1":                  "not an offset",
		"/consumers/g/offsets/t/0:1,000":               "not an offset",
		"/consumers/g/offsets/t/0:9223372036854775808": "not an offset",
		"/consumers/g/offsets/u/0:1":                   "an earlier line gives u/0 the offset 0",
		strings.Repeat("x", MaxLineBytes+1):            "over the limit",
	} {
		_, err := ReadOffsetFile(strings.NewReader(cleanFile + "\r\n" + bad))
		require.ErrorContains(t, err, "line 5: ", bad)
		require.ErrorContains(t, err, want)
	}
	_, err := ReadOffsetFile(strings.NewReader("\n# nothing\n"))
	require.ErrorContains(t, err, "no offset")
}

// endless repeats its text for ever.
type endless string

func (e endless) Read(p []byte) (n int, _ error) {
	for n+len(e) <= len(p) {
		n += copy(p[n:], e)
	}
	return max(n, copy(p, e)), nil
}

func TestEndlessInputIsRefused(t *testing.T) {
	for _, r := range []io.Reader{endless("x"), endless("\x00")} {
		_, err := ReadOffsetFile(r)
		require.ErrorContains(t, err, "line 1: it is over the limit")
	}
}

func FuzzReadOffsetFile(f *testing.F) {
	f.Add([]byte(cleanFile))
	f.Add([]byte("\xff\xfe/\x00c\x00"))
	f.Add([]byte("\uFEFF# x\r/consumers/ g /offsets/t/007 : 1\r\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		file, err := ReadOffsetFile(strings.NewReader(string(data)))
		if err != nil {
			return
		}
		again, err := ReadOffsetFile(strings.NewReader(rewritten(t, file)))
		require.NoError(t, err)
		require.Equal(t, file, again)
	})
}
