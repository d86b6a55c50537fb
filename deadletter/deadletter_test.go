package deadletter

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkconsumer/kafka"
)

func sample() Letter {
	return Letter{
		Key: []byte("k"), Value: []byte("two\nlines"), Timestamp: time.UnixMilli(1700000000123),
		Headers: []kafka.Header{{Key: "trace", Value: []byte{0, 255}}},
		Group:   "g", Origin: kafka.TopicPartition{Topic: "t", Partition: 3}, Offset: 1 << 60, Attempts: 4, Error: "no\n\"way\"",
	}
}

func inBothForms(t *testing.T, test func(t *testing.T, headers bool)) {
	t.Helper()
	t.Run("headers", func(t *testing.T) { test(t, true) })
	t.Run("envelope", func(t *testing.T) { test(t, false) })
}

func roundTrip(t *testing.T, l Letter, headers bool) Letter {
	t.Helper()
	got, err := Decode(l.Encode(headers))
	require.NoError(t, err)
	return got
}

func TestRoundTrip(t *testing.T) {
	inBothForms(t, func(t *testing.T, headers bool) {
		for name, change := range map[string]func(*Letter){
			"as it is":      func(*Letter) {},
			"zero":          func(l *Letter) { *l = Letter{} },
			"null":          func(l *Letter) { l.Key, l.Value = nil, nil },
			"empty":         func(l *Letter) { l.Key, l.Value = []byte{}, []byte{} },
			"the epoch":     func(l *Letter) { l.Timestamp = time.UnixMilli(0) },
			"odd headers":   func(l *Letter) { l.Headers = []kafka.Header{{Key: "\xff"}, {Value: []byte{}}, {Key: "\xff"}} },
			"a look-alike":  func(l *Letter) { l.Value = []byte(envelopeStart + "1\nnonsense") },
			"our own names": func(l *Letter) { l.Headers = []kafka.Header{{Key: versionName}, {Key: prefix + "topic"}} },
		} {
			l := sample()
			change(&l)
			assert.Equal(t, l, roundTrip(t, l, headers), name)
		}
	})
}

func TestStoredForms(t *testing.T) {
	key, value, h := sample().Encode(true)
	assert.Equal(t, `k "two\nlines"`, fmt.Sprintf("%s %q", key, value))
	var text []string
	for _, header := range h {
		text = append(text, header.Key+"="+string(header.Value))
	}
	assert.Equal(t, []string{
		"trace=\x00\xff",
		"zkconsumer.dead-letter.version=1",
		"zkconsumer.dead-letter.group=g",
		"zkconsumer.dead-letter.topic=t",
		"zkconsumer.dead-letter.partition=3",
		"zkconsumer.dead-letter.offset=1152921504606846976",
		"zkconsumer.dead-letter.timestamp=1700000000123",
		"zkconsumer.dead-letter.attempts=4",
		"zkconsumer.dead-letter.error=no\n\"way\"",
	}, text)

	key, value, h = sample().Encode(false)
	assert.Equal(t, "k", string(key))
	assert.Nil(t, h)
	assert.Equal(t, []string{
		"zkconsumer.dead-letter.version 1",
		`{"group":"g","topic":"t","partition":3,"offset":1152921504606846976,"timestamp":1700000000123,` +
			`"attempts":4,"error":"no\n\"way\"","headers":[{"key":"dHJhY2U=","value":"AP8="}]}`,
		"two", "lines",
	}, strings.Split(string(value), "\n"))
}

func TestEncodeLeavesTheOriginalHeadersAlone(t *testing.T) {
	shared := []kafka.Header{{Key: "mine"}, {Key: "the next message's"}}
	roomy := slices.Grow(shared, 20)
	Letter{Headers: roomy[:1]}.Encode(true)
	assert.Equal(t, shared, roomy)
}

func TestErrorTextIsBounded(t *testing.T) {
	inBothForms(t, func(t *testing.T, headers bool) {
		exact := strings.Repeat("x", MaxErrorBytes)
		assert.Equal(t, exact, roundTrip(t, Letter{Error: exact}, headers).Error)
		for _, long := range []string{exact + "x", strings.Repeat("世", 1<<16), strings.Repeat("a\xff", MaxErrorBytes)} {
			got := roundTrip(t, Letter{Error: long}, headers).Error
			assert.InDelta(t, MaxErrorBytes-2, len(got), 2)
			assert.True(t, utf8.ValidString(got))
			assert.True(t, strings.HasSuffix(got, "…"))
		}
	})
}

func TestALetterThatFailsAgainKeepsItsFirstAndLatestFailure(t *testing.T) {
	inBothForms(t, func(t *testing.T, firstForm bool) {
		inBothForms(t, func(t *testing.T, laterForm bool) {
			key, value, h := sample().Encode(firstForm)
			for round := range 5 {
				again := Letter{Key: key, Value: value, Headers: h, Group: "repair", Attempts: round}
				key, value, h = again.Encode(laterForm)

				latest, err := Decode(key, value, h)
				require.NoError(t, err)
				assert.Equal(t, round, latest.Attempts)
				first, err := Decode(latest.Key, latest.Value, latest.Headers)
				require.NoError(t, err)
				assert.Equal(t, sample(), first)
			}
		})
	})
}

func TestHeadersAddedOnTheWayAreKept(t *testing.T) {
	inBothForms(t, func(t *testing.T, headers bool) {
		added := kafka.Header{Key: "mirrored"}
		key, value, h := sample().Encode(headers)
		got, err := Decode(key, value, append(h, added))
		require.NoError(t, err)
		assert.Equal(t, append(sample().Headers, added), got.Headers)
	})
}

func TestDecodeNamesTheFault(t *testing.T) {
	_, err := Decode(nil, []byte("ordinary"), sample().Headers)
	require.ErrorIs(t, err, ErrNotDeadLetter)

	for value, want := range map[string]string{
		"2\n{}\n":                        `version "2" is not supported`,
		"1\n{}":                          "ends before its value",
		"1\n{\"offset\":\"x\"}\n":        "reading the envelope",
		"1\n{\"null_value\":true}\nmore": "calls its value null",
	} {
		_, err := Decode(nil, []byte(envelopeStart+value), nil)
		assert.ErrorContains(t, err, want)
	}

	_, _, good := Letter{}.Encode(true)
	with := func(i int, value string) []kafka.Header {
		h := slices.Clone(good)
		h[i].Value = []byte(value)
		return h
	}
	for want, h := range map[string][]kafka.Header{
		`version "2" is not supported`:                    with(0, "2"),
		`partition is "4294967296", not a 32-bit integer`: with(3, "4294967296"),
		"error is missing":                                good[:len(good)-1],
	} {
		_, err := Decode(nil, nil, h)
		assert.ErrorContains(t, err, want)
	}
}

// FuzzDecode checks that any message survives being dead-lettered, and that
// whatever decodes can be stored again.
func FuzzDecode(f *testing.F) {
	_, enveloped, _ := sample().Encode(false)
	f.Add(enveloped, "trace", []byte("1"), uint8(0))
	f.Add([]byte(envelopeStart+"1\nnull\n"), versionName, []byte("1"), uint8(8))
	f.Add([]byte("plain"), prefix+"offset", []byte("-5"), uint8(4))
	f.Fuzz(func(t *testing.T, value []byte, name string, text []byte, position uint8) {
		_, _, h := Letter{}.Encode(true)
		h = append(h, kafka.Header{})
		h[int(position)%len(h)] = kafka.Header{Key: name, Value: text}

		message := Letter{Value: value, Headers: h, Error: boundText(string(text))}
		if l, err := Decode(nil, value, h); err == nil {
			message, message.Error = l, boundText(l.Error)
			message.Group, message.Origin.Topic = strings.ToValidUTF8(l.Group, ""), strings.ToValidUTF8(l.Origin.Topic, "")
		}
		for _, headers := range []bool{true, false} {
			got := roundTrip(t, message, headers)
			require.Equal(t, innermost(message), innermost(got))
			got.Value, got.Headers = message.Value, message.Headers
			require.Equal(t, message, got)
		}
	})
}

// innermost returns the original message, however often it was dead-lettered.
func innermost(l Letter) Letter {
	if inner, err := Decode(l.Key, l.Value, l.Headers); err == nil {
		return innermost(inner)
	}
	return Letter{Key: l.Key, Value: l.Value, Headers: l.Headers}
}
