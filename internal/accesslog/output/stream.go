// Package output holds the places that the processor writes to.
package output

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/zkconsumer/kafka"
	"github.com/zkconsumer/kafka/internal/accesslog/aggregate"
	"github.com/zkconsumer/kafka/internal/accesslog/lines"
)

// tailBytes is how much of the end of a file Ends reads.
const tailBytes = 64 << 20

// stream writes records to a file, a pipe or a terminal.
type stream struct {
	w    io.Writer
	file *os.File // w, if that is a regular file
	// reader is file too, open for reading; nil if that is not possible.
	reader *os.File
}

// newStream returns a stream that writes to w, such as standard output.
func newStream(w io.Writer) *stream {
	s := &stream{w: w}
	if file, ok := w.(*os.File); ok {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			s.file = file
			// Linux reopens /dev/stdout, so this also serves "run >> file" there.
			s.reader, _ = os.Open(file.Name())
		}
	}
	return s
}

// openFile opens path for appending, and creates it if needed. Several
// processes may append to one file on a local disk.
func openFile(path string) (*os.File, error) {
	_, err := os.Stat(path)
	created := errors.Is(err, fs.ErrNotExist)
	// Paths and client addresses are not for every user of the machine.
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o640)
	if err != nil || !created {
		return file, err
	}
	// Makes the new name durable. Not every system can sync a directory.
	if dir, err := os.Open(filepath.Dir(path)); err == nil {
		_, _ = dir.Sync(), dir.Close()
	}
	return file, nil
}

// Write appends a record in one write, on a line of its own even if another
// writer died in the middle of a line.
func (s *stream) Write(record []byte) error {
	if s.endsMidLine() {
		record = append([]byte{'\n'}, record...)
	}
	if _, err := s.w.Write(record); err != nil {
		return fmt.Errorf("output: %w", err)
	}
	return nil
}

// Sync makes what was written durable, if the stream is a file.
func (s *stream) Sync() error {
	if s.file == nil {
		return nil
	}
	if err := s.file.Sync(); err != nil {
		return fmt.Errorf("output: %w", err)
	}
	return nil
}

// Ends returns the highest offset that records near the end of the file have
// reached in each partition. It is empty for a stream that cannot be read back.
func (s *stream) Ends() map[kafka.TopicPartition]int64 {
	ends := map[kafka.TopicPartition]int64{}
	size := s.size()
	if size == 0 {
		return ends
	}
	start := max(0, size-tailBytes)
	// A read error only costs the hint: the report names any gap that results.
	_ = lines.Each(io.NewSectionReader(s.reader, start, size-start), func(line lines.Line) error {
		if source, ok := aggregate.PeekSource(line.Text); ok && bytes.HasSuffix(line.Text, []byte("]}")) {
			tp := source.TopicPartition()
			ends[tp] = max(ends[tp], source.To)
		}
		return nil
	})
	return ends
}

// size returns the length of the file, or 0 if it cannot be read back.
func (s *stream) size() int64 {
	if s.reader == nil {
		return 0
	}
	info, err := s.reader.Stat()
	if err != nil {
		return 0
	}
	return info.Size()
}

func (s *stream) endsMidLine() bool {
	var last [1]byte
	size := s.size()
	if size == 0 {
		return false
	}
	_, err := s.reader.ReadAt(last[:], size-1)
	return err == nil && last[0] != '\n'
}

// Close releases what newStream opened, but not its writer.
func (s *stream) Close() error {
	if s.reader == nil {
		return nil
	}
	return s.reader.Close()
}
