//go:build integration

package main_test

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkconsumer/kafka/internal/devcluster"
	"github.com/zkconsumer/kafka/internal/testkit"
	"github.com/zkconsumer/kafka/zkconsumer"
)

// TestOnKafka11 has the last release with the tools, and a broker that it may stop.
func TestOnKafka11(t *testing.T) {
	t.Parallel()
	c := testkit.Start(t, devcluster.Config{Kafka: devcluster.Kafka11, Chroot: "/kafka"})
	f := setUpOn(t, c, 3, 10)
	runtime, err := devcluster.KafkaRuntime(t.Context(), devcluster.Kafka11)
	require.NoError(t, err)
	kafkaTool := func(class string, args ...string) {
		out, err := runtime.Command(t.Context(), "kafka.tools."+class, append(args, "--zkconnect", c.Zookeeper)...).CombinedOutput()
		require.NoError(t, err, "%s", out)
	}
	lines := func(path string) []string {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		return strings.SplitAfter(string(text), "\n")
	}

	f.store("3", "4", "5")
	theirs, ours := f.file(""), f.file("")
	kafkaTool("ExportZkOffsets", "--group", f.group, "--output-file", theirs)
	f.run("export", "--output-file", ours)
	assert.ElementsMatch(t, lines(theirs), lines(ours))
	f.run("delete", f.group, "--execute")
	f.run("import", "--input-file", theirs, "--execute")
	require.Equal(t, offsets{0: 3, 1: 4, 2: 5}, f.inZookeeper())
	f.run("delete", f.group, "--execute")
	kafkaTool("ImportZkOffsets", "--input-file", ours)
	require.Equal(t, offsets{0: 3, 1: 4, 2: 5}, f.inZookeeper())
	f.expectLag("zookeeper", 18)
	assert.NotContains(t, f.z.Children("/brokers/topics"), "__consumer_offsets", "looking must not create it")

	f.z.Put(f.node("/ids"), "")
	raced := *f // on ZooKeeper 3.4
	raced.beforeRequest(isGuardedWrite, func() { f.join("late", scalaRegistration) })
	raced.fails("live members (late)", "reset", f.group, "--to-earliest", "--execute")
	f.z.Delete(f.node("/ids/late"))

	inKafka := *f
	inKafka.group += "-kafka"
	inKafka.store("1", "1", "1")
	inKafka.run("migrate", inKafka.group, "--execute")
	require.Len(t, inKafka.drain(zkconsumer.WithOffsetStore(zkconsumer.StoreKafka)), 27)
	inKafka.expectLag("kafka", 0)

	require.NoError(t, c.Broker(0).Stop(t.Context()))
	testkit.Eventually(t, func() bool { return len(f.z.Children("/brokers/ids")) == 0 }, "the broker's registration to go")
	d := f.describe()
	assert.Nil(t, d.Lag)
	assert.EqualValues(t, 3, *d.Partitions[0].Offset)
	f.fails("unknown", "describe", f.group, "--max-lag", "100")
	assert.Contains(t, f.run("list"), f.group)
	f.fails("needs the brokers", "reset", f.group, "--to-latest", "--execute")
	assert.Contains(t, f.run("reset", f.group, "--shift-by=-4", "--execute"), "not checked against the log")
	assert.Equal(t, offsets{0: 0, 1: 0, 2: 1}, f.inZookeeper())
	f.run("import", ours, "--execute")
	assert.Equal(t, strings.Join(lines(ours), ""), f.run("export", f.group))
	f.run("delete", f.group, "--execute")
	inKafka.fails("needs the offsets in Kafka", "reset", inKafka.group, "--to-offset", "0", "--execute")
}

// TestOnKafka08 has dead letters without headers, and a ZooKeeper that goes on counting
// members and claims after they have gone.
func TestOnKafka08(t *testing.T) {
	t.Parallel()
	f := setUpOn(t, testkit.Start(t, devcluster.Config{Kafka: devcluster.Kafka08}), 2, 5)
	dead := f.Topic(t, 1)
	require.NoError(t, f.consumer(zkconsumer.WithDeadLetter(dead), zkconsumer.WithStopAtEnd()).Each(t.Context(),
		func(context.Context, zkconsumer.Message) error { return errors.New("refused") }))
	f.run("migrate", f.group, "--execute")
	f.run("reset", f.group, "--shift-by=-2", "--execute")
	f.expectLag("both", 4)
	assert.Equal(t, redriveReport{Letters: 10}, f.redrive(0, dead, "--execute"))
	assert.Equal(t, redriveReport{}, f.redrive(0, dead, "--execute"))
	assert.Equal(t, 14, strings.Count(f.run("consume", f.topic, "--group", f.group, "--exit-at-end"), "\n"))
	f.run("consume", f.topic, "--exit-at-end")
	f.run("delete", f.group, "--execute")
	assert.Equal(t, []string{"zkgroups-redrive-" + dead}, f.z.Children("/consumers"))
}
