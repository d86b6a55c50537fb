package parse

import (
	"bytes"
	"net/netip"
	"time"
)

// parseCommon reads the common log format and the formats that extend it:
//
//	[vhost] client ident user [time] "request" status size ["referer" "agent"] [more]
func (p *Parser) parseCommon(line []byte, e *Entry) error {
	open, end := findTime(line)
	if open < 0 {
		return ErrShape
	}
	var ok bool
	if e.Time, ok = p.time(line[open+2 : end]); !ok {
		return ErrTime
	}
	e.Client = p.client(clientField(line[:open]))

	rest := line[end+len(`] "`):]
	end, err := requestEnd(rest)
	if err != nil {
		return err
	}
	e.setRequest(rest[:end])
	e.Status = rest[end+2 : end+5]

	size, rest := cutByte(rest[min(end+6, len(rest)):], ' ')
	if e.Bytes, ok = parseSize(size); !ok {
		return ErrSize
	}
	e.Latency = trailingLatency(rest)
	return nil
}

// findTime returns the indexes of ` [` and `] "` around the time, or -1. The
// client chooses the user name before it, which may hold brackets but no bare quote.
func findTime(line []byte) (open, end int) {
	for from := 0; ; from = end + 1 {
		i := bytes.IndexByte(line[from:], ']')
		if end = from + i; i < 0 || end+2 >= len(line) {
			return -1, -1
		}
		if line[end+1] != ' ' || line[end+2] != '"' {
			continue
		}
		if open = end - len(commonTime) - 2; open > 0 && line[open] == ' ' && line[open+1] == '[' {
			return open, end
		}
		return bytes.LastIndex(line[:end], []byte(" [")), end
	}
}

// clientField picks the client, or the list that starts with it, from what
// stands before the time.
func clientField(head []byte) []byte {
	hosts, ok := bytes.CutSuffix(head, []byte(" - -"))
	if !ok {
		hosts, _, ok = bytes.Cut(head, []byte(" - "))
	}
	if !ok { // identd answered, so only the count of fields tells a virtual host from a client
		first, rest := cutByte(head, ' ')
		if _, err := netip.ParseAddr(string(first)); err == nil || bytes.Count(rest, []byte(" ")) < 2 || bytes.HasSuffix(first, []byte(",")) {
			return first
		}
		hosts, _ = cutByte(rest, ' ')
	}
	hosts, _ = cutByte(hosts, ',')
	if bytes.IndexByte(hosts, ' ') < 0 {
		return hosts
	}
	return hosts[bytes.LastIndexByte(hosts, ' ')+1:]
}

// requestEnd finds the quote that closes the request: the first unescaped one
// that a status follows, since some servers leave quotes in a URL unescaped.
func requestEnd(b []byte) (int, error) {
	var err error = ErrRequest
	for from := 0; ; {
		i := closingQuote(b[from:])
		if i < 0 {
			return 0, err
		}
		from += i + 1
		after := b[from:]
		if len(after) >= 4 && after[0] == ' ' && isStatus(after[1:4]) && (len(after) == 4 || after[4] == ' ') {
			return from - 1, nil
		}
		err = ErrStatus
	}
}

// closingQuote returns the index of the first quote that is not escaped, or -1.
func closingQuote(b []byte) int {
	for from := 0; ; {
		i := bytes.IndexByte(b[from:], '"')
		if i < 0 {
			return -1
		}
		if from += i; !escaped(b, from) {
			return from
		}
		from++
	}
}

// escaped reports whether an odd number of backslashes stands before b[i].
func escaped(b []byte, i int) bool {
	n := 0
	for n < i && b[i-1-n] == '\\' {
		n++
	}
	return n%2 == 1
}

// trailingLatency looks for nginx's $request_time in the fields after the
// size: one labelled as such, or else the first bare number of its form.
func trailingLatency(rest []byte) time.Duration {
	latency := NoLatency
	for n := 0; len(rest) > 0; n++ {
		var field []byte
		if rest[0] == '"' {
			end := closingQuote(rest[1:])
			if end < 0 {
				break
			}
			field, rest = rest[1:1+end], rest[min(end+3, len(rest)):]
			if n < 2 { // the referer and the agent, which the client chooses
				continue
			}
		} else {
			field, rest = cutByte(rest, ' ')
		}
		if name, value := cutByte(field, '='); string(name) == "rt" || string(name) == "request_time" {
			latency, _ = parseLatency(bytes.Trim(value, `"`), time.Second)
			break
		}
		if point := len(field) - 4; latency == NoLatency && point > 0 && point <= 5 && field[point] == '.' {
			latency, _ = parseLatency(field, time.Second)
		}
	}
	return latency
}
