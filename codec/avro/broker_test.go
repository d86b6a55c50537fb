//go:build integration

package avro_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkconsumer/kafka/codec"
	"github.com/zkconsumer/kafka/codec/avro"
	"github.com/zkconsumer/kafka/deadletter"
	"github.com/zkconsumer/kafka/internal/testkit"
	"github.com/zkconsumer/kafka/zkconsumer"
)

func TestMain(m *testing.M) { testkit.Main(m) }

func TestJSONOnABroker(t *testing.T) {
	t.Parallel()
	consumeOrders(t, codec.JSON[order](), func(*zkconsumer.Consumer) {},
		`{"item":"tea","quantity":2}`, `{"item":`, `{"item":"tea","quantity":0}`, `{"item":"tea","quantity":3}`)
}

func TestAvroOnABrokerOutlastsARegistryOutage(t *testing.T) {
	t.Parallel()
	r := newRegistry(t)
	r.failWith(http.StatusServiceUnavailable, "starting")
	outage := func(c *zkconsumer.Consumer) {
		testkit.Eventually(t, func() bool { return r.requests.Load() > 2*maxAttempts }, "more tries than the policy allows")
		assert.Zero(t, c.Stats().DeadLettered)
		r.answer.Store(nil)
	}
	value := func(payload string) string { return string(framed(2, payload).Value) }
	consumeOrders(t, avro.Decoder[order](r.client), outage, value(twoTeas), value("\x06te"), value("\x06tea\x00"), value("\x06tea\x06"))
}

const maxAttempts = 3

// consumeOrders takes four values: an order of two, one that cannot be decoded,
// an order of none, which the handler refuses, and an order of three.
func consumeOrders(t *testing.T, decode codec.Decoder[order], meanwhile func(*zkconsumer.Consumer), values ...string) {
	t.Helper()
	cluster := testkit.Shared(t)
	group, topic, dead := testkit.Name(t), cluster.Topic(t, 1), cluster.Topic(t, 1)
	cluster.ProduceValues(t, topic, 0, values...)
	logger, _ := testkit.Logger(t)
	consumer, err := zkconsumer.New(group, []string{topic},
		zkconsumer.WithZookeeper(cluster.Zookeeper), zkconsumer.WithLogger(logger), zkconsumer.WithSessionTimeout(time.Minute),
		zkconsumer.WithRetry(zkconsumer.RetryPolicy{MaxAttempts: maxAttempts, InitialBackoff: time.Millisecond, MaxBackoff: 5 * time.Millisecond}),
		zkconsumer.WithDeadLetter(dead), zkconsumer.WithCommitInterval(50*time.Millisecond))
	require.NoError(t, err)

	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var quantities []int64
	done := make(chan error, 1)
	go func() {
		done <- consumer.Each(ctx, codec.Handle(decode, func(_ context.Context, _ zkconsumer.Message, o order) error {
			if quantities = append(quantities, o.Quantity); o.Quantity == 0 {
				return errors.New("an order of nothing")
			}
			return nil
		}))
	}()
	meanwhile(consumer)
	cluster.Znodes(t).AwaitOffsets(group, topic, map[int32]int64{0: 4})
	stop()
	require.NoError(t, testkit.Receive(t, done))
	assert.Equal(t, []int64{2, 0, 0, 0, 3}, quantities)

	var failures []string
	for _, m := range cluster.Read(t, dead, 0, 2) {
		var headers []zkconsumer.Header
		for _, h := range m.Headers {
			headers = append(headers, zkconsumer.Header{Key: string(h.Key), Value: h.Value})
		}
		letter, err := deadletter.Decode(m.Key, m.Value, headers)
		require.NoError(t, err)
		assert.Equal(t, values[letter.Offset], string(letter.Value))
		failures = append(failures, fmt.Sprintf("offset %d after %d", letter.Offset, letter.Attempts))
	}
	assert.Equal(t, []string{"offset 1 after 1", "offset 2 after 3"}, failures)
}
