package aggregate

import (
	"bytes"
	"encoding/json"
	"errors"
)

// recordStart begins every record as written, and can occur nowhere inside
// one: quotes in text are escaped, and counts are never strings.
const recordStart = `{"format":"` + formatName + `"`

// DecodeLine returns the records on one line of an output file, and an error
// if some of the line is not a record. A line holds several pieces when a
// writer died in the middle of one and another appended after it.
func DecodeLine(line []byte) (records []*Record, damage error) {
	for len(line) > 0 {
		end := len(line)
		if i := bytes.Index(line[1:], []byte(recordStart)); i >= 0 {
			end = 1 + i
		}
		if r, err := Decode(line[:end]); err == nil {
			records = append(records, r)
		} else if len(bytes.TrimSpace(line[:end])) > 0 && !errors.Is(damage, ErrVersion) && !errors.Is(damage, ErrAltered) {
			damage = err
		}
		line = line[end:]
	}
	return records, damage
}

// LooksTorn reports whether line is what a crash can leave of a record, as
// opposed to a line of some other kind of file.
func LooksTorn(line []byte) bool {
	line = bytes.TrimRight(line, "\x00")
	n := min(len(line), len(recordStart))
	return string(line[:n]) == recordStart[:n]
}

// PeekSource reads only the Source of a record as the processor wrote it,
// which is far quicker than [Decode] and checks nothing else.
func PeekSource(line []byte) (s Source, ok bool) {
	head, _, found := bytes.Cut(line, []byte(`,"window_seconds"`))
	if !found || !bytes.HasPrefix(head, []byte(recordStart)) {
		return s, false
	}
	return s, json.Unmarshal(append(bytes.Clone(head), '}'), &s) == nil
}
