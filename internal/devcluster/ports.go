package devcluster

import (
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"strconv"
)

const loopback = "127.0.0.1"

// Ports come from below the range that systems use for outgoing connections,
// so that no client takes a server's port while the server is down.
const firstPort, portCount = 20000, 12000

// reserveAddr finds a free TCP port on loopback. Until the returned lock is
// closed or this process ends, no other cluster on the machine gets the same
// one: the lock is the UDP port of the same number.
func reserveAddr() (addr string, lock io.Closer, err error) {
	start := rand.IntN(portCount)
	for i := range portCount {
		addr := net.JoinHostPort(loopback, strconv.Itoa(firstPort+(start+i)%portCount))
		lock, err := net.ListenPacket("udp", addr)
		if err != nil {
			continue
		}
		if probe, err := net.Listen("tcp", addr); err == nil {
			return addr, lock, probe.Close()
		}
		_ = lock.Close()
	}
	return "", nil, errors.New("no free port on " + loopback)
}

func portOf(addr string) string {
	_, port, _ := net.SplitHostPort(addr)
	return port
}
