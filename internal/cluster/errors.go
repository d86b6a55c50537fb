package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"syscall"
	"time"

	"github.com/IBM/sarama"

	"github.com/zkconsumer/kafka/internal/backoff"
)

// HungUp reports whether err says that the broker closed the connection.
func HungUp(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) ||
		errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}

// CodeError turns one of Kafka's error codes into a [sarama.KError], and 0 into nil.
func CodeError(code int16) error {
	if code == 0 {
		return nil
	}
	return sarama.KError(code)
}

// joinErrors wraps the first few errors in a message of one line.
func joinErrors(errs []error) error {
	const shown = 4
	var all error
	for i, err := range errs {
		switch i {
		case 0:
			all = err
		case shown:
			return fmt.Errorf("%w; and %d more", all, len(errs)-shown)
		default:
			all = fmt.Errorf("%w; %w", all, err)
		}
	}
	return all
}

// passing reports whether err is of a kind that an election, a restart or the
// end of a transaction clears.
func passing(err error) bool {
	code, ok := errors.AsType[sarama.KError](err)
	if !ok {
		return !errors.Is(err, ErrAuth) && !errors.Is(err, ErrClosed) && !errors.Is(err, errors.ErrUnsupported)
	}
	switch code {
	case sarama.ErrUnknownTopicOrPartition, sarama.ErrLeaderNotAvailable, sarama.ErrNotLeaderForPartition,
		sarama.ErrRequestTimedOut, sarama.ErrReplicaNotAvailable, sarama.ErrKafkaStorageError,
		sarama.ErrFencedLeaderEpoch, sarama.ErrUnknownLeaderEpoch, sarama.ErrOffsetNotAvailable,
		sarama.ErrOffsetsLoadInProgress, sarama.ErrConsumerCoordinatorNotAvailable,
		sarama.ErrNotCoordinatorForConsumer, sarama.ErrUnstableOffsetCommit:
		return true
	default:
		return false
	}
}

// retry repeats try while it fails with a passing error, for about patience.
func (c *Cluster) retry(ctx context.Context, patience time.Duration, try func() error) error {
	giveUp := time.Now().Add(patience)
	pauses := backoff.Policy{Initial: 10 * time.Millisecond, Max: 500 * time.Millisecond}
	for failures := 1; ; failures++ {
		err := try()
		if err == nil || !passing(err) || time.Now().After(giveUp) {
			return err
		}
		select {
		case <-time.After(pauses.Delay(failures)):
		case <-c.life.Done():
			return ErrClosed
		case <-ctx.Done():
			if errors.Is(err, context.Cause(ctx)) {
				return err
			}
			return fmt.Errorf("%w: %w", context.Cause(ctx), err)
		}
	}
}
