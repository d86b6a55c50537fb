//go:build integration

package devcluster_test

import (
	"net"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/zkconsumer/kafka/internal/devcluster"
	"github.com/zkconsumer/kafka/internal/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

// The oldest version manages topics through znodes, the default by request.
func TestTopicsAndMessagesThroughACrash(t *testing.T) {
	for _, version := range []string{devcluster.Kafka08, devcluster.Kafka39} {
		t.Run(version, func(t *testing.T) {
			c := testkit.Start(t, devcluster.Config{Kafka: version, Chroot: "/a/b"})
			topic := c.Topic(t, 1)
			c.Fill(t, topic, 3)
			require.NoError(t, c.AddPartitions(t.Context(), topic, 2))

			c.Broker(0).Kill()
			require.False(t, c.Broker(0).Running())
			require.NoError(t, c.Broker(0).Start(t.Context()))
			require.NoError(t, c.AwaitLeaders(t.Context(), topic, 2))
			require.Equal(t, map[int32]int64{0: 3, 1: 0}, c.LogEnds(t, topic))

			require.NoError(t, c.DeleteTopic(t.Context(), topic))
			require.NotContains(t, c.Znodes(t).Children("/brokers/topics"), topic)
		})
	}
}

func TestServersEndWithTheCommand(t *testing.T) {
	for signal, exitCode := range map[syscall.Signal]int{syscall.SIGTERM: 0, syscall.SIGKILL: -1} {
		t.Run(signal.String(), func(t *testing.T) {
			cmd := exec.Command(testkit.Binary(t, "cmd/devcluster"), "up", "--topic", "logs:3")
			cmd.Env = append(os.Environ(), "TMPDIR="+t.TempDir())
			up := testkit.Spawn(t, cmd)
			testkit.Eventually(t, func() bool { return strings.HasSuffix(up.Stdout.String(), "\n") }, "the addresses")
			line := up.Stdout.String()
			require.Regexp(t, `^\{"zookeeper":"127\.0\.0\.1:\d+","brokers":\["127\.0\.0\.1:\d+"\]\}\n$`, line)
			c, err := devcluster.Attach(line)
			require.NoError(t, err)
			partitions, err := c.Partitions("logs")
			require.NoError(t, err)
			require.Len(t, partitions, 3)

			up.Signal(t, signal)
			require.Equal(t, exitCode, up.Wait(t))
			for _, addr := range []string{c.Zookeeper, c.Brokers[0]} {
				testkit.Eventually(t, func() bool {
					listener, err := net.Listen("tcp", addr)
					return err == nil && listener.Close() == nil
				}, "the server at %s to end", addr)
			}
		})
	}
}
