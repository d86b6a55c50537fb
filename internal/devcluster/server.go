package devcluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"
)

// tether runs its arguments, and kills their process group once descriptor 3,
// a pipe from this process, closes. A JVM thus ends with its parent, however
// the parent ends.
const tether = `(read -r _ <&3; kill -9 0) & exec "$@" 3<&-`

// Server is one ZooKeeper node or Kafka broker. It keeps its address and its
// data when it is stopped and started again. Its methods may be called from
// any goroutine.
type Server struct {
	name, addr, dir string
	command         []string
	archive         string                      // where its shared classes are kept
	beforeStart     func(context.Context) error // may be nil
	ready           func(context.Context) error

	mu      sync.Mutex
	process *process // the latest; nil before the first start
}

type process struct {
	*os.Process
	exited chan struct{}
}

// Addr returns the host and port that clients connect to.
func (s *Server) Addr() string { return s.addr }

// Dir returns the folder of the server's settings, its log, and "data".
func (s *Server) Dir() string { return s.dir }

// Running reports whether the server's process exists.
func (s *Server) Running() bool { return s.live() != nil }

// PID returns the id of the server's process, or 0 if it is not running.
func (s *Server) PID() int {
	if p := s.live(); p != nil {
		return p.Pid
	}
	return 0
}

// Start starts a server that was stopped or killed, and waits until it serves.
// A node of an ensemble serves only once there is a quorum.
func (s *Server) Start(ctx context.Context) error {
	if !s.Running() && s.beforeStart != nil {
		if err := s.beforeStart(ctx); err != nil {
			return fmt.Errorf("start %s: %w", s.name, err)
		}
	}
	if err := s.launch(); err != nil {
		return err
	}
	return s.await(ctx)
}

// Stop shuts the server down in good order and waits for it to end. If ctx
// ends first, the server is killed.
func (s *Server) Stop(ctx context.Context) error {
	p := s.live()
	if p == nil {
		return nil
	}
	_ = p.Signal(syscall.SIGTERM) // fails only if it has just ended
	select {
	case <-p.exited:
		return nil
	case <-ctx.Done():
		s.Kill()
		return fmt.Errorf("stop %s: %w", s.name, ctx.Err())
	}
}

// Kill ends the server at once, as a crash would.
func (s *Server) Kill() {
	if p := s.live(); p != nil {
		_ = p.Kill() // fails only if it has just ended
		<-p.exited
	}
}

// Restart is Stop, then Start.
func (s *Server) Restart(ctx context.Context) error {
	if err := s.Stop(ctx); err != nil {
		return err
	}
	return s.Start(ctx)
}

// Freeze suspends the server, with its connections open, until Thaw.
func (s *Server) Freeze() error { return s.signal(syscall.SIGSTOP) }

// Thaw lets a frozen server go on.
func (s *Server) Thaw() error { return s.signal(syscall.SIGCONT) }

// Log returns what the server has logged, over all its runs.
func (s *Server) Log() string {
	text, _ := os.ReadFile(s.logPath()) // a server that never ran has no log
	return string(text)
}

func (s *Server) logPath() string { return filepath.Join(s.dir, "server.log") }

func (s *Server) signal(sig syscall.Signal) error {
	p := s.live()
	if p == nil {
		return errors.New(s.name + " is not running")
	}
	return p.Signal(sig)
}

func (s *Server) live() *process {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.liveLocked()
}

func (s *Server) liveLocked() *process {
	if s.process == nil {
		return nil
	}
	select {
	case <-s.process.exited:
		return nil
	default:
		return s.process
	}
}

// launch starts the process, unless it is running.
func (s *Server) launch() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.liveLocked() != nil {
		return nil
	}
	log, err := os.OpenFile(s.logPath(), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	defer log.Close()
	theirs, ours, err := os.Pipe()
	if err != nil {
		return err
	}
	defer theirs.Close()

	cmd := exec.Command("/bin/sh", append([]string{"-c", tether, s.name}, s.command...)...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = s.dir, log, log
	cmd.ExtraFiles = []*os.File{theirs}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		return errors.Join(fmt.Errorf("start %s: %w", s.name, err), ours.Close())
	}
	p := &process{cmd.Process, make(chan struct{})}
	s.process = p
	go func() {
		defer close(p.exited)
		_ = cmd.Wait() // a server ends by a signal; await reports an early end
		_ = ours.Close()
	}()
	return nil
}

// await waits until the server serves, and fails as soon as it has ended.
func (s *Server) await(ctx context.Context) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	err := poll(ctx, func() error {
		if !s.Running() {
			cancel(errors.New("its process ended"))
		}
		return s.ready(ctx)
	})
	if err != nil {
		lines := strings.Split(strings.TrimSpace(s.Log()), "\n")
		return fmt.Errorf("%s did not start: %w\n%s", s.name, err, strings.Join(lines[max(0, len(lines)-40):], "\n"))
	}
	return nil
}

// patience bounds every wait for a server, which may be on a very busy machine.
const patience = 3 * time.Minute

// poll calls try until it succeeds, ctx ends or patience runs out.
func poll(ctx context.Context, try func() error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
		err := try()
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w (last attempt: %w)", context.Cause(ctx), err)
		case <-time.After(pause):
		}
	}
}
