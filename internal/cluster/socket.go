package cluster

import (
	"errors"
	"math/bits"
	"net"
	"os"
	"time"
)

const (
	minLowWater = 64 << 10
	maxLowWater = 1 << 20

	// lowWaterWait is how long bytes that have arrived may wait for more.
	lowWaterWait = 100 * time.Millisecond
)

// socket is the TCP connection under a Conn. A read fails after a silence,
// however long the whole response takes.
//
// While much of a response is still to come, the kernel is asked to wake the
// reader only when a good part of it is there. Waking for every few packets
// costs more than decoding them.
type socket struct {
	net.Conn
	silence time.Duration

	received int // since the last request
	expected int // at least this much follows the last request
	lowWater int // 0 is the kernel's default
}

func (s *socket) Read(b []byte) (int, error) {
	if due := min(s.expected-s.received, maxLowWater); due >= minLowWater && s.setLowWater(1<<(bits.Len(uint(due))-1)) {
		if n, err := s.readWithin(b, lowWaterWait); !errors.Is(err, os.ErrDeadlineExceeded) {
			return n, err
		}
	}
	s.setLowWater(0)
	return s.readWithin(b, s.silence)
}

func (s *socket) readWithin(b []byte, wait time.Duration) (int, error) {
	if err := s.SetReadDeadline(time.Now().Add(wait)); err != nil {
		return 0, err
	}
	n, err := s.Conn.Read(b)
	s.received += n
	return n, err
}

// setLowWater reports whether the mark is now at bytes.
func (s *socket) setLowWater(bytes int) bool {
	if bytes != s.lowWater && setReceiveLowWater(s.Conn, max(bytes, 1)) {
		s.lowWater = bytes
	}
	return bytes == s.lowWater
}
