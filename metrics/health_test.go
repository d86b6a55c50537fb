package metrics_test

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/zkconsumer/kafka/metrics"
	"github.com/zkconsumer/kafka/zkconsumer"
)

func idleMember() *fixed {
	return &fixed{zkconsumer.Stats{Running: true, Connected: true, Partitions: []zkconsumer.PartitionStats{
		{TopicPartition: logPartition(0), Owned: true},
		{TopicPartition: logPartition(1), Owned: true},
	}}}
}

func TestHealthOverTime(t *testing.T) {
	const (
		idle, consuming, waiting, stuck = metrics.Idle, metrics.Consuming, metrics.Waiting, metrics.Stuck
	)
	type (
		member    = *zkconsumer.Stats
		partition = *zkconsumer.PartitionStats
	)
	for name, c := range map[string]struct {
		change func(s member, p partition, step int) // before each check; they are 40 s apart
		want   [4]metrics.Status
		reason string // of the last check
	}{
		"a silent topic": {func(member, partition, int) {}, [...]metrics.Status{idle, idle, idle, idle}, ""},
		"a spare member": {func(s member, _ partition, _ int) { s.Partitions = nil }, [...]metrics.Status{idle, idle, idle, idle}, ""},
		"paused with lag": {
			func(_ member, p partition, _ int) { p.Lag, p.Paused, p.Stalled = 5, true, "paused" },
			[...]metrics.Status{idle, idle, idle, idle}, "",
		},
		"working off a backlog": {
			func(_ member, p partition, _ int) { p.Lag = 1000; p.Handled++ },
			[...]metrics.Status{consuming, consuming, consuming, consuming}, "",
		},
		"work arrives after a long silence": {
			func(_ member, p partition, step int) { p.Lag = int64(step / 3) },
			[...]metrics.Status{idle, idle, idle, consuming}, "",
		},
		"one partition hangs while another flows": {
			func(s member, p partition, _ int) { p.Lag, p.Unfinished = 5, 1; s.Partitions[1].Handled++ },
			[...]metrics.Status{consuming, consuming, stuck, stuck}, "log/0: no progress for 2m0s, with a lag of 5 and 1 unfinished",
		},
		"a hung handler returns": {
			func(_ member, p partition, step int) { p.Lag, p.Position = 5, int64(step/3) },
			[...]metrics.Status{consuming, consuming, stuck, consuming}, "",
		},
		"one key fails while others flow": {
			func(_ member, p partition, _ int) { p.Stalled = "retrying offset 7"; p.Handled++ },
			[...]metrics.Status{waiting, waiting, stuck, stuck}, "log/0: retrying offset 7",
		},
		"some message is always being retried": {
			func(_ member, p partition, _ int) { p.Stalled = "retrying"; p.Committed++ },
			[...]metrics.Status{waiting, waiting, waiting, waiting}, "log/0: retrying",
		},
		"a claim never comes": {
			func(_ member, p partition, _ int) { p.Owned = false },
			[...]metrics.Status{waiting, waiting, stuck, stuck}, "log/0: not claimed yet",
		},
		"ZooKeeper is gone": {
			func(s member, _ partition, _ int) { s.Connected = false },
			[...]metrics.Status{waiting, waiting, stuck, stuck}, "not connected to ZooKeeper",
		},
		"a topic is missing": {
			func(s member, _ partition, _ int) { s.MissingTopics = []string{"lgo"} },
			[...]metrics.Status{waiting, waiting, waiting, waiting}, "topic lgo does not exist",
		},
		"two short outages": {
			func(s member, _ partition, step int) { s.Connected = step == 1 },
			[...]metrics.Status{waiting, idle, waiting, waiting}, "not connected to ZooKeeper",
		},
		"a restart begins afresh": {
			func(s member, _ partition, step int) { s.Stalled, s.Running = "joining", step != 2 },
			[...]metrics.Status{waiting, waiting, metrics.Stopped, waiting}, "joining",
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				source := idleMember()
				first := &source.stats.Partitions[0]
				health := metrics.NewHealth(source, 0)
				var report metrics.Report
				for step, want := range c.want {
					c.change(&source.stats, first, step)
					report = health.Check()
					assert.Equal(t, want, report.Status, "check %d", step)
					time.Sleep(40 * time.Second)
				}
				if c.reason == "" {
					assert.Empty(t, report.Reasons)
				} else {
					assert.Equal(t, []string{c.reason}, report.Reasons)
				}
			})
		})
	}
}

func TestHealthOverHTTP(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := idleMember()
		health := metrics.NewHealth(source, time.Second)
		expect := func(code int, body string) {
			t.Helper()
			response := httptest.NewRecorder()
			health.ServeHTTP(response, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil))
			assert.Equal(t, code, response.Code)
			assert.Equal(t, "application/json", response.Header().Get("Content-Type"))
			assert.Equal(t, body+"\n", response.Body.String())
		}

		expect(http.StatusOK, `{"status":"idle"}`)
		source.stats.Stalled = "<b>"
		expect(http.StatusOK, `{"status":"waiting","reasons":["\u003cb\u003e"]}`)
		time.Sleep(time.Second)
		expect(http.StatusServiceUnavailable, `{"status":"stuck","reasons":["\u003cb\u003e"]}`)
		source.stats.Running = false
		expect(http.StatusServiceUnavailable, `{"status":"stopped"}`)
	})
}
