package testkit

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

const module = "github.com/zkconsumer/kafka"

var binaries struct {
	sync.Mutex
	paths map[string]string
}

// Binary builds a main package of this module, such as "cmd/zkgroups", and
// returns the path of the program. It builds each one once for all tests.
func Binary(t testing.TB, pkg string, buildFlags ...string) string {
	t.Helper()
	binaries.Lock()
	defer binaries.Unlock()
	key := fmt.Sprint(pkg, buildFlags)
	if binary, ok := binaries.paths[key]; ok {
		return binary
	}
	dir, err := os.MkdirTemp("", "testkit-")
	require.NoError(t, err)
	afterAllTests(func() error { return os.RemoveAll(dir) })
	binary := filepath.Join(dir, path.Base(pkg))
	args := append([]string{"build", "-buildvcs=false", "-o", binary}, buildFlags...)
	out, err := exec.Command("go", append(args, path.Join(module, pkg))...).CombinedOutput()
	require.NoError(t, err, "%s", out)
	if binaries.paths == nil {
		binaries.paths = map[string]string{}
	}
	binaries.paths[key] = binary
	return binary
}

// Tool returns the path of a program that the test needs. It fails the test,
// and never skips it, if the program is not installed.
func Tool(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	require.NoError(t, err, "this test needs %s, which scripts/need installs", name)
	return path
}

// Buffer collects output that is written while a test reads it.
type Buffer struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (b *Buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.Write(p)
}

func (b *Buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.String()
}

// Logger returns a logger of every level, and what it has written. The log is
// shown if the test fails.
func Logger(t testing.TB) (*slog.Logger, *Buffer) {
	log := new(Buffer)
	showOnFailure(t, "log", log)
	return slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelDebug})), log
}

func showOnFailure(t testing.TB, title string, output *Buffer) {
	t.Cleanup(func() {
		if text := output.String(); t.Failed() && text != "" {
			t.Logf("%s:\n%s", title, strings.TrimSpace(text[max(0, len(text)-16<<10):]))
		}
	})
}

// Process is a program that a test has started.
type Process struct {
	Cmd            *exec.Cmd
	Stdout, Stderr Buffer

	exited chan struct{}
	err    error // of Cmd.Wait; set before exited is closed
}

// Spawn starts cmd, collecting the output that has nowhere else to go. The
// process is killed when the test ends, and its errors are shown on failure.
func Spawn(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{Cmd: cmd, exited: make(chan struct{})}
	if cmd.Stdout == nil {
		cmd.Stdout = &p.Stdout
	}
	if cmd.Stderr == nil {
		cmd.Stderr = &p.Stderr
	}
	require.NoError(t, cmd.Start())
	go func() {
		defer close(p.exited)
		p.err = cmd.Wait()
	}()
	showOnFailure(t, "standard error of "+filepath.Base(cmd.Path), &p.Stderr)
	t.Cleanup(func() {
		_ = cmd.Process.Kill() // fails only if it has ended
		<-p.exited
	})
	return p
}

// Signal sends the process a signal.
func (p *Process) Signal(t testing.TB, signal os.Signal) {
	t.Helper()
	require.NoError(t, p.Cmd.Process.Signal(signal))
}

// Wait waits for the process to end, and returns its exit code: -1 after a signal.
func (p *Process) Wait(t testing.TB) int {
	t.Helper()
	Receive(t, p.exited)
	if _, exited := errors.AsType[*exec.ExitError](p.err); !exited && !errors.Is(p.err, context.Canceled) {
		require.NoError(t, p.err)
	}
	return p.Cmd.ProcessState.ExitCode()
}

// Run runs cmd to its end.
func Run(t testing.TB, cmd *exec.Cmd) (stdout, stderr string, exitCode int) {
	t.Helper()
	p := Spawn(t, cmd)
	exitCode = p.Wait(t)
	return p.Stdout.String(), p.Stderr.String(), exitCode
}
