package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// SafeText returns s with everything that a terminal would act on or hide
// written as a Go escape: controls, line breaks, direction marks and bytes that
// are not UTF-8. Use it for all text that came from a log or a server.
func SafeText(s string) string {
	var out strings.Builder
	for len(s) > 0 {
		r, n := utf8.DecodeRuneInString(s)
		if strconv.IsGraphic(r) && (r != utf8.RuneError || n > 1) {
			out.WriteString(s[:n])
		} else {
			quoted := strconv.Quote(s[:n])
			out.WriteString(quoted[1 : len(quoted)-1])
		}
		s = s[n:]
	}
	return out.String()
}

// WriteJSON writes v as indented JSON, with escapes for all that [SafeText] would escape.
func WriteJSON(w io.Writer, v any) error {
	text, err := json.MarshalIndent(v, "", "  ")
	if err != nil {
		return err
	}
	for {
		i := bytes.IndexFunc(text, func(r rune) bool { return r > '~' && !strconv.IsGraphic(r) })
		if i < 0 {
			_, err = w.Write(append(text, '\n'))
			return err
		}
		r, n := utf8.DecodeRune(text[i:])
		safe := text[:i:i]
		for _, unit := range utf16.AppendRune(nil, r) {
			safe = fmt.Appendf(safe, `\u%04x`, unit)
		}
		if _, err := w.Write(safe); err != nil {
			return err
		}
		text = text[i+n:]
	}
}

// Shorten returns s cut to at most n characters, the last of them "…" if it was cut.
func Shorten(s string, n int) string {
	if utf8.RuneCountInString(s) <= n {
		return s
	}
	return string([]rune(s)[:max(0, n-1)]) + "…"
}

// Count returns n with commas between its thousands.
func Count[T int | int64 | uint64](n T) string {
	var s string
	if n < 0 {
		s = strconv.FormatInt(int64(n), 10)
	} else {
		s = strconv.FormatUint(uint64(n), 10)
	}
	for i := len(s) - 3; i > 0 && s[i-1] != '-'; i -= 3 {
		s = s[:i] + "," + s[i:]
	}
	return s
}

// Plural returns "1 line" or "1,200 lines".
func Plural[T int | int64 | uint64](n T, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return Count(n) + " " + noun
}

// Size returns a number of bytes in the nearest decimal unit, as in "1.7 GB".
func Size(bytes uint64) string {
	if bytes < 1000 {
		return strconv.FormatUint(bytes, 10) + " B"
	}
	n, unit := float64(bytes)/1000, 0
	for ; n >= 999.95; unit++ {
		n /= 1000
	}
	return strconv.FormatFloat(n, 'f', 1, 64) + " " + "kMGTPE"[unit:unit+1] + "B"
}
