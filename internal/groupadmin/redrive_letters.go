package groupadmin

import (
	"context"
	"errors"
	"fmt"

	"github.com/IBM/sarama"

	"github.com/zkconsumer/kafka"
	"github.com/zkconsumer/kafka/deadletter"
	"github.com/zkconsumer/kafka/internal/fetch/record"
	"github.com/zkconsumer/kafka/offsets"
)

// maxParcel is how many letters are sent between two commits, and so the most that
// the next run repeats after a crash.
const maxParcel = 500

// handle sends the letters among records, and marks those that are done with.
func (r *redrive) handle(ctx context.Context, tp kafka.TopicPartition, records []record.Record, tracker *offsets.Tracker) error {
	fail := func(offset int64, err error) {
		r.report.fail(tp, offset, err)
		if r.SkipFailed {
			tracker.Finish(offset)
		}
	}
	var parcel []*posted
	for _, rec := range records {
		if !tracker.Begin(rec.Offset) {
			continue
		}
		letter, err := deadletter.Decode(rec.Key, rec.Value, rec.Headers)
		switch {
		case errors.Is(err, deadletter.ErrNotDeadLetter):
			r.report.NotLetters++
			tracker.Finish(rec.Offset)
		case err != nil:
			fail(rec.Offset, err)
		case r.FromGroup != "" && letter.Group != r.FromGroup, r.ToTopic != "" && letter.Origin.Topic != r.ToTopic:
			r.report.Filtered++
		default:
			parcel = append(parcel, &posted{Letter: letter, at: rec.Offset})
		}
	}
	if err := r.courier.address(ctx, parcel); err != nil {
		return err
	}
	if r.Execute {
		if err := r.courier.send(ctx, parcel); err != nil {
			return err
		}
	}
	var outage error
	for _, p := range parcel {
		switch {
		case p.err == nil:
			r.report.count(p.Letter)
			tracker.Finish(p.at)
		case isLettersFault(p.err):
			fail(p.at, fmt.Errorf("topic %s: %w", p.Origin.Topic, p.err))
		case outage == nil:
			outage = fmt.Errorf("sending offset %d to topic %s: %w", p.at, p.Origin.Topic, p.err)
		}
	}
	return outage
}

var errNoTopic = errors.New("it does not exist")

// isLettersFault reports whether other letters may go through where one failed so.
func isLettersFault(err error) bool {
	_, unfit := errors.AsType[sarama.ConfigurationError](err) // too large, or headers for an old broker
	return unfit || errors.Is(err, errNoTopic) || errors.Is(err, sarama.ErrTopicAuthorizationFailed) || refusesBatch(err)
}

// refusesBatch reports whether a broker has refused a batch for something that may
// be true of only one message in it.
func refusesBatch(err error) bool {
	for _, refusal := range []error{
		sarama.ErrMessageSizeTooLarge, sarama.ErrMessageSetSizeTooLarge,
		sarama.ErrInvalidRecord, sarama.ErrInvalidMessage, sarama.ErrInvalidTimestamp,
	} {
		if errors.Is(err, refusal) {
			return true
		}
	}
	return false
}
