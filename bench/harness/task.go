package harness

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime/pprof"
	"strings"
)

// A task's process is this program again. It gets its input as JSON on standard
// input, and its context ends when that closes. It answers with lines: readyLine,
// if it calls Ready, and then its output as JSON.
const (
	taskVariable    = "BENCH_TASK"
	profileVariable = "BENCH_PROFILE"
	readyLine       = "ready\n"
)

var tasks = map[string]func() error{}

// Task is a function that runs in a process of its own. In and Out travel as JSON.
type Task[In, Out any] struct{ name string }

// NewTask declares a task. Assign it to a package-level variable.
func NewTask[In, Out any](name string, do func(context.Context, In) (Out, error)) Task[In, Out] {
	tasks[name] = func() error {
		var in In
		if err := json.NewDecoder(os.Stdin).Decode(&in); err != nil {
			return err
		}
		ctx, stop := context.WithCancel(context.Background())
		defer stop()
		go func() {
			_, _ = io.Copy(io.Discard, os.Stdin) // however it ends, the parent is done
			stop()
		}()
		out, err := do(ctx, in)
		if err != nil {
			return err
		}
		return json.NewEncoder(os.Stdout).Encode(out)
	}
	return Task[In, Out]{name}
}

// Ready, called once by a task, ends its parent's [Process.AwaitReady].
func Ready() { fmt.Print(readyLine) }

// ServeTask runs the task that this process was started for, if there is one.
func ServeTask() (served bool, err error) {
	serve, ok := tasks[os.Getenv(taskVariable)]
	if !ok {
		return false, nil
	}
	if path := os.Getenv(profileVariable); path != "" {
		file, err := os.Create(path)
		if err != nil {
			return true, err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return true, err
		}
		defer pprof.StopCPUProfile()
	}
	return true, serve()
}

// profileKey is the context key of the file for a round's CPU profile.
type profileKey struct{}

// Process is a running task.
type Process[Out any] struct {
	cmd    *exec.Cmd
	input  io.WriteCloser
	output *bufio.Reader
}

// Run runs the task to its end.
func (t Task[In, Out]) Run(ctx context.Context, in In) (out Out, err error) {
	p, err := t.Start(ctx, in)
	if err != nil {
		return out, err
	}
	return p.Wait()
}

// Start starts the task. Its process is killed when ctx ends.
func (t Task[In, Out]) Start(ctx context.Context, in In) (*Process[Out], error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	profile, _ := ctx.Value(profileKey{}).(string)
	p := &Process[Out]{cmd: exec.CommandContext(ctx, self)}
	p.cmd.Env, p.cmd.Stderr = append(os.Environ(), taskVariable+"="+t.name, profileVariable+"="+profile), os.Stderr
	if p.input, err = p.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	output, err := p.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	p.output = bufio.NewReader(output)
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	return p, json.NewEncoder(p.input).Encode(in)
}

// PID returns the id of the process.
func (p *Process[Out]) PID() int { return p.cmd.Process.Pid }

// AwaitReady waits until the task has called [Ready].
func (p *Process[Out]) AwaitReady() error {
	if line, _ := p.output.ReadString('\n'); line != readyLine {
		return errors.Join(errors.New("the task ended before it was ready"), p.cmd.Wait())
	}
	return nil
}

// Stop ends the task's context, and waits for its output.
func (p *Process[Out]) Stop() (Out, error) {
	_ = p.input.Close() // fails only if the process has been waited for
	return p.Wait()
}

// Wait waits for the task's output.
func (p *Process[Out]) Wait() (out Out, err error) {
	text, err := io.ReadAll(p.output)
	if err := errors.Join(err, p.cmd.Wait()); err != nil {
		return out, fmt.Errorf("the task's process: %w", err)
	}
	err = json.Unmarshal([]byte(strings.TrimPrefix(string(text), readyLine)), &out)
	return out, err
}
