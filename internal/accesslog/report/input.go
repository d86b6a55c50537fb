package report

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/zkconsumer/kafka/internal/accesslog/aggregate"
	"github.com/zkconsumer/kafka/internal/accesslog/lines"
)

// Input is the output of one or more processors.
type Input struct {
	Name string
	// Open is called up to twice. The second reader must begin with what the
	// first one gave.
	Open func() (io.ReadCloser, error)
}

// Inputs collects inputs, and the temporary copies that some of them need.
type Inputs struct {
	List   []Input
	copies []*os.File
}

// AddFile adds the file at path; "-" is stdin.
func (in *Inputs) AddFile(path string, stdin io.Reader) error {
	if path == "-" {
		return in.addReader("standard input", stdin)
	}
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return err
	case info.IsDir():
		return fmt.Errorf("%s is a directory: name the output files in it", path)
	case info.Mode().IsRegular():
		in.List = append(in.List, Input{Name: path, Open: func() (io.ReadCloser, error) { return os.Open(path) }})
		return nil
	}
	pipe, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(in.addReader(path, pipe), pipe.Close())
}

func (in *Inputs) addReader(name string, r io.Reader) error {
	return in.AddStream(name, func(w io.Writer) error {
		_, err := io.Copy(w, r)
		return err
	})
}

// AddStream adds what write writes, by way of a temporary file.
func (in *Inputs) AddStream(name string, write func(io.Writer) error) error {
	file, err := os.CreateTemp("", "access-log-report-")
	if err != nil {
		return err
	}
	_ = os.Remove(file.Name()) // where the system allows it, so that not even a kill leaves it behind
	in.copies = append(in.copies, file)
	in.List = append(in.List, Input{Name: name, Open: func() (io.ReadCloser, error) {
		_, err := file.Seek(0, io.SeekStart)
		return io.NopCloser(file), err
	}})
	if err := write(file); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

// Close removes the temporary copies.
func (in *Inputs) Close() {
	for _, file := range in.copies {
		_ = file.Close()
		_ = os.Remove(file.Name())
	}
}

// scan calls record with each record of in, and damaged with each line that
// holds anything else. It fails if in is some other kind of file.
func (in Input) scan(ctx context.Context, record func(*aggregate.Record) error, damaged func(error)) error {
	r, err := in.Open()
	if err != nil {
		return err
	}
	defer func() { _ = r.Close() }()
	var ours, foreign bool
	err = lines.Each(r, func(line lines.Line) error {
		records, damage := aggregate.DecodeLine(line.Text)
		if errors.Is(damage, aggregate.ErrVersion) {
			return fmt.Errorf("line %d: %w", line.Number, damage)
		}
		if damage = errors.Join(line.Err, damage); damage != nil {
			foreign = foreign || !aggregate.LooksTorn(line.Text)
			damaged(fmt.Errorf("%s line %d: %w", in.Name, line.Number, damage))
		}
		for _, r := range records {
			ours = true
			if err := record(r); err != nil {
				return err
			}
		}
		return context.Cause(ctx)
	})
	if err == nil && foreign && !ours {
		err = errors.New(`it holds no record: report reads what "run" writes, not the access log itself`)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", in.Name, err)
	}
	return nil
}
