package parse

import "time"

// role is what a variable of a format string, or a key of a JSON line, tells
// about the request.
type role uint8

const (
	ignored role = iota
	roleForwardedFor
	roleClient
	roleRequest
	roleMethod
	roleRewrittenPath
	rolePath
	roleTime
	roleStatus
	roleWireBytes
	roleBodyBytes
	roleSeconds
	roleMillis
	roleMicros
	roleCount
)

// nginxRoles covers nginx's variables, which are also the usual JSON keys.
var nginxRoles = map[string]role{
	"remote_addr": roleClient, "http_x_forwarded_for": roleForwardedFor, "proxy_add_x_forwarded_for": roleForwardedFor,
	"http_x_real_ip": roleForwardedFor, "proxy_protocol_addr": roleForwardedFor,
	"request": roleRequest, "request_method": roleMethod,
	"request_uri": rolePath, "uri": roleRewrittenPath, "document_uri": roleRewrittenPath,
	"time_local": roleTime, "time_iso8601": roleTime, "msec": roleTime,
	"status":          roleStatus,
	"body_bytes_sent": roleBodyBytes, "bytes_sent": roleWireBytes,
	"request_time": roleSeconds,
}

// values holds the text of one line by role; nil where the line has none.
type values [roleCount][]byte

// fill sets everything in e but the time.
func (p *Parser) fill(v *values, e *Entry) error {
	if e.Status = v[roleStatus]; !isStatus(e.Status) {
		return ErrStatus
	}
	var ok bool
	if size := v.best(roleBodyBytes, roleWireBytes); size != nil {
		if e.Bytes, ok = parseSize(size); !ok {
			return ErrSize
		}
	}
	for i, unit := range [...]time.Duration{time.Second, time.Millisecond, time.Microsecond} {
		if text := v[roleSeconds+role(i)]; text != nil {
			if e.Latency, ok = parseLatency(text, unit); !ok {
				return ErrLatency
			}
		}
	}
	e.Client = p.client(v.best(roleClient, roleForwardedFor))
	if request := v.best(roleRequest); request != nil {
		e.setRequest(request)
		if !isDash(e.Method) {
			return nil
		}
		if request[0] == '/' { // some JSON formats call the target "request"
			e.setPath(request)
		}
	}
	if method := v.best(roleMethod); method != nil && len(method) <= maxMethod {
		e.Method = method
	}
	e.setPath(v.best(rolePath, roleRewrittenPath))
	return nil
}

// best returns the first of roles that has a value.
func (v *values) best(roles ...role) []byte {
	for _, r := range roles {
		if len(v[r]) > 0 && !isDash(v[r]) {
			return v[r]
		}
	}
	return nil
}
