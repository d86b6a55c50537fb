package scenario

import (
	"math"
	"slices"

	"github.com/IBM/sarama"

	"github.com/zkconsumer/kafka/bench/contestant"
	"github.com/zkconsumer/kafka/bench/dataset"
	"github.com/zkconsumer/kafka/bench/harness"
	"github.com/zkconsumer/kafka/bench/jvm"
)

var (
	plainLines  = dataset.Spec{Partitions: 64, Messages: 3_000_000, Shared: true}
	snappyLines = dataset.Spec{Partitions: 64, Messages: 3_000_000, Codec: sarama.CompressionSnappy, Shared: true}
	widePlain   = dataset.Spec{Partitions: 2000, Messages: 2_000_000, Shared: true}

	drainColumns = []harness.Metric{harness.CPU, harness.Rate, harness.Memory, harness.Allocations, harness.BrokerCPU, harness.Cores, harness.BrokerCores}

	// closePeers take part in every variant. The others are several times behind.
	closePeers = []string{contestant.Franz, contestant.FranzPooled, contestant.Sarama}
)

func init() {
	harness.Register(
		mainScenario("plain", "Log lines, plain", plainLines),
		mainScenario("snappy", "Log lines, snappy", snappyLines),

		variant("gzip", "gzip", dataset.Spec{Partitions: 64, Messages: 700_000, Codec: sarama.CompressionGZIP}),
		variant("lz4", "lz4", dataset.Spec{Partitions: 64, Messages: 1_000_000, Codec: sarama.CompressionLZ4}),
		variant("zstd", "zstd", dataset.Spec{Partitions: 64, Messages: 1_000_000, Codec: sarama.CompressionZSTD}),
		variant("small", "20-byte values", dataset.Spec{Partitions: 64, Messages: 2_000_000, ValueSize: 20}),
		variant("large", "100 KB values", dataset.Spec{Partitions: 64, Messages: 6400, ValueSize: 100_000, PerBatch: 1}),
		variant("unbatched", "One message per batch", dataset.Spec{Partitions: 64, Messages: 400_000, PerBatch: 1}),
		variant("headers", "Three headers", dataset.Spec{Partitions: 64, Messages: 800_000, Headers: 3}),
		variant("format0", "Format 0, plain", dataset.Spec{Partitions: 64, Messages: 800_000, Format: dataset.Format0}, jvm.Scala),
		variant("format1", "Format 1, snappy", dataset.Spec{Partitions: 64, Messages: 800_000, Format: dataset.Format1, Codec: sarama.CompressionSnappy}, jvm.Scala),
		variantOf("tls", "TLS", dataset.Spec{Partitions: 64, Messages: 1_000_000}, contestant.Job{TLS: true}),
		variant("partitions-1", "1 partition", dataset.Spec{Partitions: 1, Messages: 1_200_000}),
		variant("partitions-2000", "2,000 partitions", widePlain),
	)
}

func mainScenario(name, title string, spec dataset.Spec) harness.Scenario {
	return harness.Scenario{
		Name: name, Title: title, Section: harness.Throughput, Columns: drainColumns,
		Setup: drainers(spec, contestant.Job{},
			contestant.Socket, contestant.Each, contestant.Franz, contestant.FranzPooled, contestant.Sarama, contestant.KafkaGo, jvm.Scala),
		Targets: []harness.Target{
			{Text: "CPU ÷ franz-go's", Figure: harness.Ratio(contestant.Each, contestant.Franz, harness.CPU), Must: harness.AtMost, Limit: 0.5},
			{Text: "Rate ÷ franz-go's", Figure: harness.Ratio(contestant.Each, contestant.Franz, harness.Rate), Must: harness.AtLeast, Limit: 2, Waived: brokerLimitsBoth},
			{Text: "Allocations per message", Figure: harness.MedianOf(contestant.Each, harness.Allocations), Must: harness.Below, Limit: 0.05},
		},
	}
}

func brokerLimitsBoth(r harness.Result) string {
	if r.BrokerBound(contestant.Each) && r.BrokerBound(contestant.Franz) {
		return "the broker limits both"
	}
	return ""
}

func variant(name, title string, spec dataset.Spec, morePeers ...string) harness.Scenario {
	return variantOf(name, title, spec, contestant.Job{}, morePeers...)
}

func variantOf(name, title string, spec dataset.Spec, job contestant.Job, morePeers ...string) harness.Scenario {
	return harness.Scenario{
		Name: name, Title: title, Section: harness.Variants, Columns: drainColumns,
		Setup:   drainers(spec, job, slices.Concat([]string{contestant.Socket, contestant.Each}, closePeers, morePeers)...),
		Targets: []harness.Target{{Text: "CPU ÷ the best peer's", Figure: againstBestPeer, Must: harness.Below, Limit: 1}},
	}
}

func againstBestPeer(r harness.Result) float64 {
	best := math.NaN()
	for _, entry := range r.Entries {
		if cpu := r.Median(entry.Name, harness.CPU); !harness.IsOurs(entry.Name) && entry.Name != contestant.Socket && (cpu < best || math.IsNaN(best)) {
			best = cpu
		}
	}
	return r.Median(contestant.Each, harness.CPU) / best
}
