// Package testkit holds what integration tests have in common: real servers,
// unique names, producing, waiting, and running the project's commands.
//
// A package that uses it runs its tests through [Main]:
//
//	func TestMain(m *testing.M) { testkit.Main(m) }
//
// Functions that take a testing.TB fail the test on error, and undo what they
// did when it ends. Call them from the test's own goroutine.
package testkit

import (
	"crypto/rand"
	"fmt"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
)

// Patience is how long a test waits for something that should happen. It is
// generous because the machine may be very busy.
const Patience = 90 * time.Second

// atExit holds what Main undoes after the last test.
var atExit struct {
	sync.Mutex
	funcs []func() error
}

func afterAllTests(f func() error) {
	atExit.Lock()
	defer atExit.Unlock()
	atExit.funcs = append(atExit.funcs, f)
}

// Main runs the tests, stops the servers that they shared, fails if a
// goroutine is left, and exits.
func Main(m *testing.M, options ...goleak.Option) {
	code := m.Run()
	for _, f := range atExit.funcs {
		if err := f(); err != nil {
			fmt.Fprintln(os.Stderr, "cleaning up:", err)
			code = 1
		}
	}
	if code == 0 {
		if err := findLeaks(append(options, LeakOptions()...)); err != nil {
			fmt.Fprintln(os.Stderr, err)
			code = 1
		}
	}
	os.Exit(code)
}

// LeakOptions excuse the one goroutine that sarama's metrics start for good.
func LeakOptions() []goleak.Option {
	return []goleak.Option{goleak.IgnoreAnyFunction("github.com/rcrowley/go-metrics.(*meterArbiter).tick")}
}

// findLeaks allows time for the goroutines that zk and sarama do not wait for
// when they are closed.
func findLeaks(options []goleak.Option) error {
	for deadline := time.Now().Add(10 * time.Second); ; {
		if err := goleak.Find(options...); err == nil || time.Now().After(deadline) {
			return err
		}
	}
}

var unsafeInName = regexp.MustCompile(`[^a-z0-9]+`)

// Name returns a new name, fit for a topic or a group, that recalls the test's.
func Name(t testing.TB) string {
	name := unsafeInName.ReplaceAllString(strings.ToLower(strings.TrimPrefix(t.Name(), "Test")), "-")
	return name[:min(len(name), 40)] + "-" + strings.ToLower(rand.Text()[:8])
}

// Eventually waits until condition is true. The message says what is awaited.
func Eventually(t testing.TB, condition func() bool, format string, args ...any) {
	t.Helper()
	Await(t, func() error {
		if condition() {
			return nil
		}
		return fmt.Errorf(format, args...)
	})
}

// Await waits until check returns nil, and otherwise reports its last error.
// It calls check in the caller's goroutine.
func Await(t testing.TB, check func() error) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for pause := time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("still waiting after %v: %v", Patience, err)
		}
		time.Sleep(pause)
	}
}

// Receive waits for a value from ch, or for ch to be closed.
func Receive[T any](t testing.TB, ch <-chan T) T {
	t.Helper()
	select {
	case value := <-ch:
		return value
	case <-time.After(Patience):
		t.Fatalf("received nothing in %v", Patience)
		panic("unreachable")
	}
}
