//go:build integration

package examples_test

import (
	"fmt"
	"os"
	"os/exec"
	"testing"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkconsumer/kafka/internal/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

// produce runs an example on a new topic, and returns what it printed and each
// partition's batches as the broker holds them.
func produce(t *testing.T, example string, partitions int) (string, map[int32][]*sarama.RecordBatch) {
	t.Helper()
	c := testkit.Shared(t)
	topic := c.Topic(t, partitions)
	stdout, stderr, code := testkit.Run(t, exec.CommandContext(t.Context(), testkit.Binary(t, "examples/produce"), example, c.Zookeeper, topic))
	require.Zero(t, code, stderr)

	client, batches := c.Client(t), map[int32][]*sarama.RecordBatch{}
	for partition := range int32(partitions) {
		leader, err := client.Leader(topic, partition)
		require.NoError(t, err)
		request := &sarama.FetchRequest{Version: 4, MaxBytes: 10 << 20}
		request.AddBlock(topic, partition, 0, 10<<20, -1)
		response, err := leader.Fetch(request)
		require.NoError(t, err)
		for _, set := range response.GetBlock(topic, partition).RecordsSet {
			batches[partition] = append(batches[partition], set.RecordBatch)
		}
	}
	return stdout, batches
}

// requireOrders checks that the batches hold the orders from 0 to total, in order.
func requireOrders(t *testing.T, total int, batches []*sarama.RecordBatch) {
	t.Helper()
	number := 0
	for _, batch := range batches {
		for _, r := range batch.Records {
			require.Equal(t, fmt.Sprintf(`{"order":%d,"status":"paid"}`, number), string(r.Value))
			number++
		}
	}
	require.Equal(t, total, number)
}

func TestDelivery(t *testing.T) {
	t.Parallel()
	stdout, batches := produce(t, "delivery", 1)
	assert.Equal(t, "delivered to partition 0 at offset 0\n", stdout)
	requireOrders(t, 1, batches[0])
}

func TestKeyed(t *testing.T) {
	t.Parallel()
	stdout, batches := produce(t, "keyed", 3)
	counts := map[string]int{}
	for partition := range batches {
		for _, batch := range batches[partition] {
			counts[fmt.Sprintf("%s: partition %d\n", batch.Records[0].Key, partition)] += len(batch.Records)
		}
	}
	assert.Len(t, counts, 4, "each of the four keys has one partition")
	assert.Greater(t, len(batches), 1)
	for line, count := range counts {
		assert.Equal(t, 3, count)
		assert.Contains(t, stdout, line)
	}
}

func TestBatched(t *testing.T) {
	t.Parallel()
	_, batches := produce(t, "batched", 1)
	requireOrders(t, 10_000, batches[0])
	assert.Less(t, len(batches[0]), 1000)
}

func TestCompressed(t *testing.T) {
	t.Parallel()
	_, batches := produce(t, "compressed", 1)
	requireOrders(t, 1000, batches[0])
	for _, batch := range batches[0] {
		assert.Equal(t, sarama.CompressionSnappy, batch.Codec)
	}
}

func TestIdempotent(t *testing.T) {
	t.Parallel()
	_, batches := produce(t, "idempotent", 1)
	requireOrders(t, 10, batches[0])
	for i, batch := range batches[0] {
		assert.GreaterOrEqual(t, batch.ProducerID, int64(0))
		assert.EqualValues(t, i, batch.FirstSequence)
	}
}

func TestProduceToAMissingTopicSaysSo(t *testing.T) {
	t.Parallel()
	topic := testkit.Name(t)
	_, stderr, code := testkit.Run(t, exec.CommandContext(t.Context(), testkit.Binary(t, "examples/produce"), "delivery", testkit.Shared(t).Zookeeper, topic))
	assert.Equal(t, 1, code)
	assert.Contains(t, stderr, topic)
	assert.Contains(t, stderr, "does not exist")
}

func TestTransform(t *testing.T) {
	t.Parallel()
	c := testkit.Shared(t)
	lines, words := c.Topic(t, 1), c.Topic(t, 1)
	var got []string
	for _, run := range []struct {
		line  string
		words int
	}{{"To be, or", 3}, {"not to  be", 6}} {
		c.ProduceValues(t, lines, 0, run.line, "")
		p := testkit.Spawn(t, exec.CommandContext(t.Context(), testkit.Binary(t, "examples/transform"), c.Zookeeper, lines, words))
		got = nil
		for _, m := range c.Read(t, words, 0, run.words) {
			got = append(got, string(m.Key)+"="+string(m.Value))
		}
		p.Signal(t, os.Interrupt)
		require.Zero(t, p.Wait(t))
	}
	assert.Equal(t, []string{"to=To", "be,=be,", "or=or", "not=not", "to=to", "be=be"}, got)
}
