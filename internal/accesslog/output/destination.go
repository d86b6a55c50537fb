package output

import (
	"context"
	"errors"
	"io"
	"slices"

	"github.com/IBM/sarama"

	"github.com/zkconsumer/kafka/internal/accesslog/processor"
	"github.com/zkconsumer/kafka/internal/accesslog/topic"
	"github.com/zkconsumer/kafka/zkconsumer"
)

// Destination names where a processor writes. With neither File nor Topic,
// records go to standard output.
type Destination struct {
	File, Topic string
	DeadLetter  string // a topic, or "" to only count rejected lines
}

// Opened is an open Destination.
type Opened struct {
	Records     processor.Output
	DeadLetters processor.DeadLetters // nil if there is no such topic

	client  sarama.Client
	closers []io.Closer
}

// Open opens d, connecting with opts if it names a topic.
func (d Destination) Open(ctx context.Context, stdout io.Writer, opts []zkconsumer.Option) (*Opened, error) {
	switch {
	case d.File != "" && d.Topic != "":
		return nil, errors.New("the output can be a file or a topic, but not both")
	case d.Topic != "" && d.Topic == d.DeadLetter:
		return nil, errors.New("records and dead letters need different topics")
	}
	o := new(Opened)
	if err := o.open(ctx, d, stdout, opts); err != nil {
		return nil, errors.Join(err, o.Close())
	}
	return o, nil
}

func (o *Opened) open(ctx context.Context, d Destination, out io.Writer, opts []zkconsumer.Option) error {
	if d.DeadLetter != "" {
		w, err := o.writer(ctx, d.DeadLetter, opts)
		if err != nil {
			return err
		}
		o.DeadLetters = &deadLetters{buffer{writer: w}}
	}
	if d.Topic != "" {
		w, err := o.writer(ctx, d.Topic, opts)
		o.Records = &topicOutput{buffer: buffer{writer: w}}
		return err
	}
	if d.File != "" && d.File != "-" {
		file, err := openFile(d.File)
		if err != nil {
			return err
		}
		out, o.closers = file, append(o.closers, file)
	}
	s := newStream(out)
	o.Records, o.closers = s, append(o.closers, s)
	return nil
}

func (o *Opened) writer(ctx context.Context, name string, opts []zkconsumer.Option) (*topic.Writer, error) {
	if o.client == nil {
		client, err := zkconsumer.NewClient(ctx, opts...)
		if err != nil {
			return nil, err
		}
		o.client, o.closers = client, append(o.closers, client)
	}
	w, err := topic.NewWriter(o.client, name)
	if err == nil {
		o.closers = append(o.closers, w)
	}
	return w, err
}

// Close closes all that Open opened.
func (o *Opened) Close() (err error) {
	for _, c := range slices.Backward(o.closers) {
		err = errors.Join(err, c.Close())
	}
	return err
}
