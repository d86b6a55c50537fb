package topic

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"

	"github.com/IBM/sarama"

	"github.com/zkconsumer/kafka/internal/accesslog/lines"
)

const (
	maxPendingLines = 16 << 10
	maxPendingBytes = 4 << 20
)

var errTooLarge = errors.New("the line is larger than the topic's max.message.bytes, even compressed")

// Producer writes each line of some files to a topic as one message.
type Producer struct {
	Writer *Writer
	Stdin  io.Reader // the file called "-"
	// OnSkip is told of each line that is too long to be written.
	OnSkip func(error)

	// Progress, which any goroutine may read. BytesRead counts input before
	// decompression, to compare with the result of [TotalSize].
	Written, Skipped, BytesRead atomic.Int64
}

// TotalSize checks that paths can be read, and returns their total size, or 0
// if one of them is a stream.
func TotalSize(paths []string) (total int64, err error) {
	stream := false
	for _, path := range paths {
		if path == "-" {
			stream = true
			continue
		}
		info, err := os.Stat(path)
		switch {
		case err != nil:
			return 0, err
		case info.IsDir():
			return 0, fmt.Errorf("%s is a directory: name the log files in it", path)
		case !info.Mode().IsRegular():
			stream = true
			continue
		}
		file, err := os.Open(path)
		if err != nil {
			return 0, err
		}
		_ = file.Close() // nothing was read
		total += info.Size()
	}
	if stream {
		return 0, nil
	}
	return total, nil
}

// place is where a message came from.
type place struct {
	path string
	line int
}

func (p place) wrap(err error) error { return fmt.Errorf("%s line %d: %w", p.path, p.line, err) }

// Run writes the files in order, until ctx ends. Lines go out as soon as the
// ones before them are stored, so it also suits a pipe from tail -F.
func (p *Producer) Run(ctx context.Context, paths []string) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	queue := newQueue()
	done := make(chan error, 1)
	// A read of standard input cannot be interrupted, so this goroutine may outlive Run.
	go func() {
		var err error
		for i := 0; i < len(paths) && err == nil; i++ {
			err = p.read(ctx, paths[i], queue)
		}
		done <- err
	}()
	for {
		select {
		case <-queue.filled:
			if err := p.send(queue.take()); err != nil {
				return err
			}
		case err := <-done:
			return errors.Join(p.send(queue.take()), err)
		case <-ctx.Done():
			return errors.Join(p.send(queue.take()), context.Cause(ctx))
		}
	}
}

func (p *Producer) read(ctx context.Context, path string, q *queue) error {
	r := p.Stdin
	if path == "-" {
		path = "standard input"
	} else {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer func() { _ = file.Close() }()
		r = file
	}
	err := lines.Each(countingReader{r, &p.BytesRead}, func(line lines.Line) error {
		at := place{path, line.Number}
		if line.Err == nil {
			return q.put(ctx, &sarama.ProducerMessage{Value: sarama.ByteEncoder(bytes.Clone(line.Text)), Metadata: at})
		}
		p.skip(at.wrap(line.Err))
		return nil
	})
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

func (p *Producer) send(batch []*sarama.ProducerMessage) error {
	tooLarge, err := p.Writer.Send(batch)
	if err != nil {
		return err
	}
	p.Written.Add(int64(len(batch) - len(tooLarge)))
	for _, m := range tooLarge {
		at, _ := m.Metadata.(place)
		p.skip(at.wrap(errTooLarge))
	}
	return nil
}

func (p *Producer) skip(err error) {
	p.Skipped.Add(1)
	p.OnSkip(err)
}

type countingReader struct {
	io.Reader
	count *atomic.Int64
}

func (r countingReader) Read(b []byte) (int, error) {
	n, err := r.Reader.Read(b)
	r.count.Add(int64(n))
	return n, err
}

// queue holds the lines that were read while the last batch was being written.
type queue struct {
	filled, emptied chan struct{}

	mu       sync.Mutex
	messages []*sarama.ProducerMessage
	bytes    int
}

func newQueue() *queue {
	return &queue{filled: make(chan struct{}, 1), emptied: make(chan struct{}, 1)}
}

// put adds m, then waits for room if the queue is full.
func (q *queue) put(ctx context.Context, m *sarama.ProducerMessage) error {
	q.mu.Lock()
	q.messages = append(q.messages, m)
	q.bytes += m.Value.Length()
	full := len(q.messages) >= maxPendingLines || q.bytes >= maxPendingBytes
	q.mu.Unlock()
	notify(q.filled)
	if full {
		select {
		case <-q.emptied:
		case <-ctx.Done():
		}
	}
	return context.Cause(ctx)
}

func (q *queue) take() []*sarama.ProducerMessage {
	q.mu.Lock()
	defer q.mu.Unlock()
	messages := q.messages
	q.messages, q.bytes = nil, 0
	notify(q.emptied)
	return messages
}

func notify(ch chan<- struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}
