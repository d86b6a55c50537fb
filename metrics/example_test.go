package metrics_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/zkconsumer/kafka/metrics"
	"github.com/zkconsumer/kafka/zkconsumer"
)

// Metrics and health on one server. The consumer has not been started, and the
// health check says so.
func Example() {
	consumer, err := zkconsumer.New("billing", []string{"orders"}, zkconsumer.WithZookeeper("127.0.0.1:2181"))
	if err != nil {
		log.Fatal(err)
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(metrics.NewCollector(consumer))

	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.Handle("GET /healthz", metrics.NewHealth(consumer, 2*time.Minute))

	response := httptest.NewRecorder()
	mux.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/healthz", nil))
	fmt.Println(response.Code, response.Body)
	// Output: 503 {"status":"stopped"}
}
