package parse

import (
	"bytes"
	"net/netip"
	"time"
)

const (
	maxSizeDigits = 14 // under 100 TB, so that the sum over a range cannot overflow
	maxMethod     = 20
	maxAddress    = 64
	maxLatency    = 365 * 24 * time.Hour
)

func cutByte(b []byte, sep byte) (before, after []byte) {
	if i := bytes.IndexByte(b, sep); i >= 0 {
		return b[:i], b[i+1:]
	}
	return b, nil
}

func isDash(b []byte) bool { return len(b) == 1 && b[0] == '-' }

func isStatus(b []byte) bool {
	return len(b) == 3 && b[0]-'0' <= 9 && b[1]-'0' <= 9 && b[2]-'0' <= 9
}

// parseDigits reads 1 to maxDigits decimal digits, where maxDigits is at most 18.
func parseDigits(b []byte, maxDigits int) (n int64, ok bool) {
	if len(b) == 0 || len(b) > maxDigits {
		return 0, false
	}
	for _, c := range b {
		if c-'0' > 9 {
			return 0, false
		}
		n = n*10 + int64(c-'0')
	}
	return n, true
}

func parseSize(b []byte) (uint64, bool) {
	n, ok := parseDigits(b, maxSizeDigits)
	return uint64(n), ok || isDash(b)
}

// parseLatency reads a decimal number of units. A dash or nothing is NoLatency.
func parseLatency(b []byte, unit time.Duration) (time.Duration, bool) {
	if len(b) == 0 || isDash(b) {
		return NoLatency, true
	}
	whole, fraction := cutByte(b, '.')
	n, ok := parseDigits(whole, 18)
	if !ok || n > int64(maxLatency/unit) {
		return NoLatency, false
	}
	d := time.Duration(n) * unit
	for _, c := range fraction {
		if c-'0' > 9 {
			return NoLatency, false
		}
		unit /= 10
		d += time.Duration(c-'0') * unit
	}
	return d, true
}

// setRequest splits "METHOD target [HTTP/x]". Anything else, such as a TLS
// handshake sent to a plain port, is kept whole as the path.
func (e *Entry) setRequest(request []byte) {
	n := 0
	for n < len(request) && (request[n]-'A' <= 'Z'-'A' || n > 0 && (request[n] == '-' || request[n] == '_')) {
		n++
	}
	if n == 0 || n > maxMethod || n+1 >= len(request) || request[n] != ' ' {
		if len(request) > 0 {
			e.Path = request
		}
		return
	}
	target := request[n+1:]
	if i := bytes.LastIndexByte(target, ' '); i >= 0 && bytes.HasPrefix(target[i:], []byte(" HTTP/")) {
		target = target[:i]
	}
	e.Method = request[:n]
	e.setPath(target)
}

func (e *Entry) setPath(target []byte) {
	if path, _ := cutByte(target, '?'); len(path) > 0 {
		e.Path = path
	}
}

// client returns the first entry of a forwarded list. An address gets its one
// canonical spelling, without brackets or port.
func (p *Parser) client(field []byte) []byte {
	field, _ = cutByte(field, ',')
	if len(field) == 0 {
		return dash
	}
	if len(field) > maxAddress || bytes.IndexByte(field, ':') < 0 {
		return field
	}
	addr, err := netip.ParseAddr(string(bytes.Trim(field, "[]")))
	if err != nil {
		withPort, err := netip.ParseAddrPort(string(field))
		if err != nil {
			return field
		}
		addr = withPort.Addr()
	}
	start := len(p.scratch)
	p.scratch = addr.Unmap().AppendTo(p.scratch)
	return p.scratch[start:]
}
