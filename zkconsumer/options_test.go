package zkconsumer_test

import (
	"context"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"

	"github.com/zkconsumer/kafka/zkconsumer"
)

func TestBadNameFailsInNewNamingTheField(t *testing.T) {
	for _, name := range []string{"", "a/b", "a:b", "..", "grüppe", strings.Repeat("x", 250)} {
		_, err := zkconsumer.New(name, []string{"t"}, zookeeper)
		require.ErrorIs(t, err, zkconsumer.ErrInvalidOption)
		require.ErrorContains(t, err, "group:")
		_, err = zkconsumer.New("g", []string{"t", name}, zookeeper)
		require.ErrorContains(t, err, "topics:")
	}
	_, err := zkconsumer.New("g", nil, zookeeper)
	require.ErrorContains(t, err, "topics:")
	_, err = zkconsumer.New("g", []string{"t"})
	require.ErrorContains(t, err, "WithZookeeper:")
}

func TestBadOptionFailsInNewNamingTheField(t *testing.T) {
	badClient := sarama.NewConfig()
	badClient.ClientID = "my client"
	for field, options := range map[string][]zkconsumer.Option{
		"opts":                       {nil},
		"WithZookeeper":              {zkconsumer.WithZookeeper("zk://me:hunter2@host")},
		"WithBrokers":                {zkconsumer.WithBrokers("me:hunter2@host")},
		"WithSaramaConfig: ClientID": {zkconsumer.WithSaramaConfig(badClient)},
		"WithSessionTimeout":         {zkconsumer.WithSessionTimeout(30)},
		"WithCommitInterval":         {zkconsumer.WithCommitInterval(0)},
		"WithLogger":                 {zkconsumer.WithLogger(nil)},
		"WithSASL":                   {zkconsumer.WithSASL("hunter2", "me", "PLAIN")},
		"WithZookeeperAuth":          {zkconsumer.WithZookeeperAuth("me:hunter2", "x")},
		"WithInitialOffset":          {zkconsumer.WithInitialOffset(7)},
		"WithOrdering":               {zkconsumer.WithOrdering(9)},
		"WithConcurrency":            {zkconsumer.WithConcurrency(0)},
		"WithRetry: MaxAttempts":     {zkconsumer.WithRetry(zkconsumer.RetryPolicy{MaxAttempts: -1})},
		"WithRetry: InitialBackoff":  {zkconsumer.WithRetry(zkconsumer.RetryPolicy{InitialBackoff: time.Hour, MaxBackoff: time.Second})},
		"WithBatch: size":            {zkconsumer.WithBatch(0, 0)},
		"WithMemoryBudget":           {zkconsumer.WithMemoryBudget(64)},
		"WithTopicPattern":           {zkconsumer.WithTopicPattern("a{1,2}")},
		"WithDeadLetter":             {zkconsumer.WithTopicPattern("t.*"), zkconsumer.WithDeadLetter("t.dead")},
		"WithSkipFailed":             {zkconsumer.WithSkipFailed(), zkconsumer.WithDeadLetter("dead")},
	} {
		_, err := zkconsumer.New("g", []string{"t"}, append([]zkconsumer.Option{zookeeper}, options...)...)
		require.ErrorIs(t, err, zkconsumer.ErrInvalidOption, field)
		require.ErrorContains(t, err, field+":")
		require.NotContains(t, err.Error(), "hunter2")
	}
}

func TestWayToConsumeMustGoWithTheOrdering(t *testing.T) {
	c, err := zkconsumer.New("g", []string{"t"}, zookeeper, zkconsumer.WithOrdering(zkconsumer.ByKey))
	require.NoError(t, err)
	require.ErrorIs(t, c.EachBatch(t.Context(), func(context.Context, []zkconsumer.Message) error { return nil }), zkconsumer.ErrInvalidOption)
	var errs []error
	for _, err := range c.Messages(t.Context()) {
		errs = append(errs, err)
	}
	require.Len(t, errs, 1)
	require.ErrorIs(t, errs[0], zkconsumer.ErrInvalidOption)
	require.ErrorIs(t, c.Commit(t.Context()), zkconsumer.ErrNotRunning)
}

func TestRouterFindsEachTopicsHandlerInsideItsMiddleware(t *testing.T) {
	var calls []string
	note := func(name string) zkconsumer.Handler {
		return func(context.Context, zkconsumer.Message) error { calls = append(calls, name); return nil }
	}
	wrap := func(name string) zkconsumer.Middleware {
		return func(next zkconsumer.Handler) zkconsumer.Handler {
			return func(ctx context.Context, m zkconsumer.Message) error {
				calls = append(calls, name)
				return next(ctx, m)
			}
		}
	}
	router := zkconsumer.NewRouter()
	router.Use(wrap("outer"))
	for i := range 20 {
		router.Handle(strconv.Itoa(i), note(strconv.Itoa(i)))
	}
	router.Use(wrap("inner"))
	for _, topic := range router.Topics() {
		calls = nil
		require.NoError(t, router.Dispatch(t.Context(), zkconsumer.Message{Topic: topic}))
		require.Equal(t, []string{"outer", "inner", topic}, calls)
	}
	require.ErrorContains(t, router.Dispatch(t.Context(), zkconsumer.Message{Topic: "other"}), `"other"`)

	router.Handle(zkconsumer.AnyTopic, note("any"))
	calls = nil
	require.NoError(t, router.Dispatch(t.Context(), zkconsumer.Message{Topic: "other"}))
	require.Equal(t, []string{"outer", "inner", "any"}, calls)
	require.Len(t, router.Topics(), 20)
	require.Panics(t, func() { router.Handle("0", note("again")) })
}
