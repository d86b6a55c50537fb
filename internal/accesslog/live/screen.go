// Package live shows what a running command is doing: on a terminal, in the
// log, and to Prometheus.
package live

import (
	"context"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/zkconsumer/kafka/internal/cli"
)

// Screen keeps a block of status lines at the bottom of a terminal, while other
// output scrolls above it. Where it writes to no terminal it shows no block.
type Screen struct {
	out   io.Writer
	width func() (int, bool)

	mu    sync.Mutex
	block []string
}

// NewScreen returns a screen that writes to out.
func NewScreen(out io.Writer) *Screen {
	return &Screen{out: out, width: func() (int, bool) { return cli.TerminalWidth(out) }}
}

// IsTerminal reports whether the block is shown.
func (s *Screen) IsTerminal() bool {
	_, ok := s.width()
	return ok
}

// Write writes whole lines above the block.
func (s *Screen) Write(lines []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.draw(lines, s.block); err != nil {
		return 0, err
	}
	return len(lines), nil
}

// Show replaces the block; no lines remove it. The text need not be safe.
func (s *Screen) Show(block ...string) {
	width, ok := s.width()
	if !ok {
		return
	}
	fitted := make([]string, len(block))
	for i, line := range block {
		fitted[i] = cli.Shorten(cli.SafeText(line), width-1)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	_ = s.draw(nil, fitted) // a status that cannot be shown is no reason to stop
}

// draw leaves the cursor at the end of the block's last line.
func (s *Screen) draw(above []byte, block []string) error {
	var b []byte
	if n := len(s.block); n > 0 {
		b = fmt.Appendf(b, "\r%s\x1b[J", strings.Repeat("\x1b[A", n-1))
	}
	b = append(append(b, above...), strings.Join(block, "\n")...)
	s.block = block
	_, err := s.out.Write(b)
	return err
}

// Every calls f at each interval from another goroutine, until stop returns.
func Every(interval time.Duration, f func()) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	wg.Go(func() {
		ticker := time.NewTicker(interval)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				f()
			case <-ctx.Done():
				return
			}
		}
	})
	return func() {
		cancel()
		wg.Wait()
	}
}
