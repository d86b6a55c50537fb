package faultproxy

import (
	"net"
	"slices"
)

// link is one proxied connection. The proxy's mutex guards its changing fields.
type link struct {
	target string
	client net.Conn

	server    net.Conn // nil until it is dialled
	cut       bool
	lostReply bool
	trap      *trap // springs on the server's next bytes
}

type trap struct {
	match  func(request []byte) bool
	sprung chan struct{}
}

func (p *Proxy) accept(listener net.Listener, target string) {
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		l := &link{target: target, client: client}
		p.mu.Lock()
		if p.closed || p.modeOf(target) == Refuse {
			p.cut(l)
		} else {
			p.links[l] = struct{}{}
			p.goroutines.Go(func() { p.serve(l) })
		}
		p.mu.Unlock()
	}
}

func (p *Proxy) serve(l *link) {
	if !p.whenOpen(l, func() bool { return true }) {
		return
	}
	server, err := net.Dial("tcp", l.target)
	p.mu.Lock()
	l.server = server
	if err != nil || l.cut {
		p.cut(l)
		p.mu.Unlock()
		return
	}
	p.mu.Unlock()
	p.goroutines.Go(func() { p.pump(l, l.client, server, p.admitRequest) })
	p.pump(l, server, l.client, p.admitReply)
}

// pump copies what admit lets through, and closes the link when from ends.
func (p *Proxy) pump(l *link, from, to net.Conn, admit func(*link, []byte) bool) {
	buf := make([]byte, 64<<10)
	for {
		n, err := from.Read(buf)
		if n > 0 && p.whenOpen(l, func() bool { return admit(l, buf[:n]) }) {
			_, err = to.Write(buf[:n])
		}
		if err != nil {
			p.whenOpen(l, func() bool { p.drop(l); return true })
			return
		}
	}
}

// whenOpen waits out a black hole, then calls do with the mutex held. It
// returns false, without calling do, if the link has been cut.
func (p *Proxy) whenOpen(l *link, do func() bool) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for !l.cut && p.modeOf(l.target) == Blackhole {
		p.changed.Wait()
	}
	return !l.cut && do()
}

func (p *Proxy) admitRequest(l *link, request []byte) bool {
	if l.trap == nil {
		if i := slices.IndexFunc(p.traps, func(t *trap) bool { return t.match(request) }); i >= 0 {
			l.trap = p.traps[i]
			p.traps = slices.Delete(p.traps, i, i+1)
		}
	}
	return true
}

func (p *Proxy) admitReply(l *link, _ []byte) bool {
	switch {
	case l.trap != nil:
		p.cut(l)
	case p.modeOf(l.target) == SwallowReplies:
		l.lostReply = true
	default:
		return true
	}
	return false
}

// cut resets both sides of a link. The mutex must be held.
func (p *Proxy) cut(l *link) {
	reset(l.client)
	reset(l.server)
	p.drop(l)
}

// drop closes both sides of a link. The mutex must be held.
func (p *Proxy) drop(l *link) {
	for _, conn := range []net.Conn{l.client, l.server} {
		if conn != nil {
			_ = conn.Close() // fails only if it is closed already
		}
	}
	if l.trap != nil {
		close(l.trap.sprung)
		l.trap = nil
	}
	l.cut = true
	delete(p.links, l)
	p.changed.Broadcast()
}

// reset makes closing conn abort it.
func reset(conn net.Conn) {
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0) // fails only if it is closed already
	}
}
