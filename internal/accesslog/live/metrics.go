package live

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/zkconsumer/kafka/internal/accesslog/processor"
	"github.com/zkconsumer/kafka/metrics"
)

var (
	requestsDesc = prometheus.NewDesc("access_log_requests_total", "Requests handled by this process, by status class.", []string{"class"}, nil)
	bytesDesc    = prometheus.NewDesc("access_log_response_bytes_total", "Response bytes of the requests handled by this process.", nil, nil)
	rejectedDesc = prometheus.NewDesc("access_log_rejected_lines_total", "Lines that this process could not read, by reason.", []string{"reason"}, nil)
)

// totalsCollector exports a processor's totals. No label holds text from the log.
type totalsCollector func() processor.Totals

func (totalsCollector) Describe(ch chan<- *prometheus.Desc) {
	ch <- requestsDesc
	ch <- bytesDesc
	ch <- rejectedDesc
}

func (c totalsCollector) Collect(ch chan<- prometheus.Metric) {
	totals := c()
	for class, n := range totals.Classes {
		if n > 0 || class >= 2 && class <= 5 {
			ch <- prometheus.MustNewConstMetric(requestsDesc, prometheus.CounterValue, float64(n), fmt.Sprintf("%dxx", class))
		}
	}
	ch <- prometheus.MustNewConstMetric(bytesDesc, prometheus.CounterValue, float64(totals.Bytes))
	for why, n := range totals.Rejected {
		ch <- prometheus.MustNewConstMetric(rejectedDesc, prometheus.CounterValue, float64(n), string(why))
	}
}

// Serve serves /metrics and /healthz for p on addr, until stop is called.
func Serve(addr string, p *processor.Processor, log *slog.Logger) (stop func(), err error) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(metrics.NewCollector(p.Consumer()), totalsCollector(p.Totals),
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.Handle("GET /healthz", metrics.NewHealth(p.Consumer(), 0))

	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return nil, fmt.Errorf("serve metrics: %w", err)
	}
	log.Info("serving /metrics and /healthz", "addr", listener.Addr().String())
	server := &http.Server{Handler: mux, ReadTimeout: 10 * time.Second, WriteTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute}
	var wg sync.WaitGroup
	wg.Go(func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			log.Error("no longer serving metrics", "error", err)
		}
	})
	return func() {
		_ = server.Close() // its only error is the listener's
		wg.Wait()
	}, nil
}
