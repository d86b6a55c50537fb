// Package faultproxy puts a faulty network between a client and its servers.
//
// One Proxy stands for one client's link. It listens on loopback, on one port
// per server. Give a ZooKeeper client the result of [Proxy.ConnectString].
// Kafka brokers advertise their own addresses, so give sarama the Proxy itself
// as Net.Proxy.Dialer.
package faultproxy

import (
	"net"
	"slices"
	"strings"
	"sync"
)

// Mode is what the network does with traffic.
type Mode int

const (
	// Pass forwards everything.
	Pass Mode = iota
	// Refuse resets the open connections, and each new one at once.
	Refuse
	// Blackhole lets nothing through in either direction, not even the news that
	// one side has closed. As with TCP across a partition, what was sent arrives
	// late if the mode changes before the connection is cut.
	Blackhole
	// SwallowReplies delivers requests and discards replies. A connection that
	// has lost a reply is cut when the mode changes.
	SwallowReplies
)

// Proxy forwards TCP connections. Its methods may be called from any goroutine.
type Proxy struct {
	goroutines sync.WaitGroup

	mu        sync.Mutex
	changed   *sync.Cond // a mode has changed or a link was cut
	closed    bool
	mode      Mode            // of every target that is not in modes
	modes     map[string]Mode // by target
	listeners map[string]net.Listener
	links     map[*link]struct{}
	traps     []*trap
}

// New returns a proxy in mode Pass. The caller must call Close.
func New() *Proxy {
	p := &Proxy{modes: map[string]Mode{}, listeners: map[string]net.Listener{}, links: map[*link]struct{}{}}
	p.changed = sync.NewCond(&p.mu)
	return p
}

// Addr returns the address that leads to target, the same one each time.
func (p *Proxy) Addr(target string) (string, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return "", net.ErrClosed
	}
	listener, ok := p.listeners[target]
	if !ok {
		var err error
		if listener, err = net.Listen("tcp", "127.0.0.1:0"); err != nil {
			return "", err
		}
		p.listeners[target] = listener
		p.goroutines.Go(func() { p.accept(listener, target) })
	}
	return listener.Addr().String(), nil
}

// ConnectString rewrites a ZooKeeper connect string to lead through the proxy.
func (p *Proxy) ConnectString(connect string) (string, error) {
	list, _, _ := strings.Cut(connect, "/")
	hosts := strings.Split(list, ",")
	for i, host := range hosts {
		var err error
		if hosts[i], err = p.Addr(host); err != nil {
			return "", err
		}
	}
	return strings.Join(hosts, ",") + connect[len(list):], nil
}

// Dial connects to target through the proxy.
func (p *Proxy) Dial(network, target string) (net.Conn, error) {
	addr, err := p.Addr(target)
	if err != nil {
		return nil, err
	}
	return net.Dial(network, addr)
}

// Set changes the mode for the given targets, or for all present and future
// targets if none is given.
func (p *Proxy) Set(mode Mode, targets ...string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(targets) == 0 {
		p.mode = mode
		clear(p.modes)
	}
	for _, target := range targets {
		p.modes[target] = mode
	}
	for l := range p.links {
		if mode := p.modeOf(l.target); mode == Refuse || l.lostReply && mode != SwallowReplies {
			p.cut(l)
		}
	}
	p.changed.Broadcast()
}

// Cut resets the open connections to the given targets, or to all if none is
// given. It leaves the mode as it is.
func (p *Proxy) Cut(targets ...string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for l := range p.links {
		if len(targets) == 0 || slices.Contains(targets, l.target) {
			p.cut(l)
		}
	}
}

// LoseReply waits for the next request for which match is true, delivers it,
// and cuts its connection in place of the server's next bytes. It closes the
// returned channel then. A request is what one read from the client returns,
// and the next bytes answer it unless the client has other requests in flight.
// Match must not call the proxy.
func (p *Proxy) LoseReply(match func(request []byte) bool) <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	t := &trap{match, make(chan struct{})}
	p.traps = append(p.traps, t)
	return t.sprung
}

// Connections returns the number of open connections.
func (p *Proxy) Connections() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.links)
}

// Close cuts everything, and waits for the proxy's goroutines.
func (p *Proxy) Close() {
	p.mu.Lock()
	p.closed = true
	for _, listener := range p.listeners {
		_ = listener.Close() // fails only if it is closed already
	}
	p.mu.Unlock()
	p.Cut()
	p.goroutines.Wait()
}

func (p *Proxy) modeOf(target string) Mode {
	if mode, ok := p.modes[target]; ok {
		return mode
	}
	return p.mode
}
