//go:build integration

package fetch

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkconsumer/kafka"
	"github.com/zkconsumer/kafka/internal/cluster"
	"github.com/zkconsumer/kafka/internal/devcluster"
	"github.com/zkconsumer/kafka/internal/testkit"
)

var releases = flag.String("kafka", devcluster.Kafka08, "comma-separated Kafka releases for TestOtherReleasesNeedNoSetting")

var detectedAs = map[string]sarama.KafkaVersion{
	devcluster.Kafka08: sarama.V0_8_2_0, devcluster.Kafka010: sarama.V0_10_2_0, devcluster.Kafka11: sarama.V1_1_0_0,
	devcluster.Kafka28: sarama.V2_8_0_0, devcluster.Kafka39: sarama.V3_9_0_0, devcluster.Kafka4: sarama.V4_1_0_0,
}

func TestOtherReleasesNeedNoSetting(t *testing.T) {
	t.Parallel()
	for release := range strings.SplitSeq(*releases, ",") {
		t.Run(release, func(t *testing.T) {
			servers := testkit.Start(t, devcluster.Config{Kafka: release, BrokerProperties: map[string]string{"auto.create.topics.enable": "true"}})
			r := newRig(t, servers, Config{Budget: 1 << 20}, through(sarama.NewConfig()))
			assert.Equal(t, detectedAs[release], r.cluster.Version())

			t.Run("a missing topic is awaited and not created", func(t *testing.T) { awaitsMissingTopic(t, servers) })
			t.Run("every codec and size is read", func(t *testing.T) { readsEveryCodecAndSize(t, servers, r) })
			t.Run("offsets are listed and stored", func(t *testing.T) { listsAndStoresOffsets(t, servers, r) })
			t.Run("LZ4 in format 0 is read", func(t *testing.T) {
				if r.cluster.Version().IsAtLeast(sarama.V4_0_0_0) {
					t.Skip("Kafka 4 has only format 2")
				}
				topic, long := servers.Topic(t, 1), strings.Repeat("compressible ", 1000)
				kcatProduce(t, servers, topic, ":"+long+"\n:b\n", "-z", "lz4", "-X", "api.version.request=false", "-X", "broker.version.fallback=0.8.2")
				segment, err := os.ReadFile(filepath.Join(servers.Broker(0).Dir(), "data", topic+"-0", "00000000000000000000.log"))
				require.NoError(t, err)
				require.Contains(t, string(segment), "\x04\x22\x4d\x18", "the log holds an LZ4 frame")
				assert.Equal(t, []string{long, "b"}, values(readTo(t, r.open(topic, 0, 0), 2)))
			})
		})
	}
}

func readsEveryCodecAndSize(t *testing.T, servers *testkit.Cluster, r *rig) {
	topic := servers.Topic(t, 3)
	streams, end := r.openAll(topic, 3), int64(0)
	for _, codec := range []sarama.CompressionCodec{sarama.CompressionNone, sarama.CompressionGZIP, sarama.CompressionSnappy} {
		servers.Fill(t, topic, 50, func(c *sarama.Config) { c.Producer.Compression = codec })
		end += 50
		drainAll(t, streams, end)
		requireFilled(t, r.open(topic, 0, end-7), end) // from inside a batch
	}
	for p := range int32(3) {
		servers.ProduceValues(t, topic, p, testkit.Value(p, end)+strings.Repeat(" ", 500<<10))
	}
	drainAll(t, streams, end+1)

	_, err := readToError(r.open(topic, 0, 1000))
	assert.Equal(t, &OutOfRangeError{Offset: 1000, Start: 0, End: end + 1}, err)
}

func listsAndStoresOffsets(t *testing.T, servers *testkit.Cluster, r *rig) {
	ctx, c, group := t.Context(), r.cluster, testkit.Name(t)
	tp := kafka.TopicPartition{Topic: servers.Topic(t, 2)}
	parts := []kafka.TopicPartition{tp, {Topic: tp.Topic, Partition: 1}}

	client, err := c.NewClient(ctx, func(c *sarama.Config) { c.Producer.Partitioner = sarama.NewManualPartitioner })
	require.NoError(t, err)
	defer client.Close()
	producer, err := sarama.NewSyncProducerFromClient(client)
	require.NoError(t, err)
	defer producer.Close()
	_, _, err = producer.SendMessage(&sarama.ProducerMessage{Topic: tp.Topic, Value: sarama.StringEncoder("one")})
	require.NoError(t, err)

	future := time.Now().Add(time.Hour).UnixMilli()
	for at, want := range map[int64]int64{cluster.Earliest: 0, cluster.Latest: 1, cluster.LatestStable: 1, 1000: 0, future: 1} {
		offsets, err := c.ListOffsets(ctx, parts, at)
		require.NoError(t, err)
		assert.Equal(t, map[kafka.TopicPartition]int64{tp: want, parts[1]: 0}, offsets, "at %d", at)
	}

	require.NoError(t, c.CommitOffsets(ctx, group, map[kafka.TopicPartition]int64{tp: 1}))
	stored, err := c.FetchOffsets(ctx, group, parts)
	require.NoError(t, err)
	assert.Equal(t, map[kafka.TopicPartition]int64{tp: 1}, stored)
}

func TestSecuredConnections(t *testing.T) {
	t.Parallel()
	const session = 2 * time.Second
	servers := testkit.Start(t, devcluster.Config{
		Listeners: []devcluster.Listener{
			{Protocol: devcluster.Plaintext}, {Protocol: devcluster.TLS, ClientAuth: true},
			{Protocol: devcluster.SASLTLS}, {Protocol: devcluster.SASLPlaintext},
		},
		BrokerProperties: map[string]string{"connections.max.reauth.ms": "2000"},
	})
	trusted, anonymous, distrustful := servers.Certificates.ClientTLS(), servers.Certificates.ClientTLS(), servers.Certificates.ClientTLS()
	anonymous.Certificates, distrustful.RootCAs = nil, nil
	account := func(mechanism, password string) *cluster.SASL {
		return &cluster.SASL{Mechanism: mechanism, User: devcluster.User, Password: password}
	}
	on := func(protocol devcluster.Protocol, how cluster.Config) cluster.Config {
		how.Seeds = seeds(servers.Listener(string(protocol))...)
		return how
	}

	t.Run("streams outlive their SASL sessions", func(t *testing.T) {
		topic := servers.Topic(t, 1)
		var streams []*Stream
		for _, how := range []cluster.Config{
			on(devcluster.TLS, cluster.Config{TLS: trusted}),
			on(devcluster.SASLTLS, cluster.Config{TLS: anonymous, SASL: account("SCRAM-SHA-512", devcluster.Password)}),
			on(devcluster.SASLPlaintext, cluster.Config{SASL: account("SCRAM-SHA-256", devcluster.Password)}),
			on(devcluster.SASLPlaintext, cluster.Config{SASL: account("PLAIN", devcluster.Password)}),
		} {
			streams = append(streams, newRig(t, servers, Config{}, func(c *cluster.Config) { *c = how }).open(topic, 0, 0))
		}
		for end, until := int64(5), time.Now().Add(2*session); time.Now().Before(until); end += 5 {
			servers.Fill(t, topic, 5)
			drainAll(t, streams, end)
		}
	})

	t.Run("a connection knows when its SASL session lapses", func(t *testing.T) {
		how := on(devcluster.SASLPlaintext, cluster.Config{SASL: account("PLAIN", devcluster.Password)})
		c := newRig(t, servers, Config{}, func(c *cluster.Config) { *c = how }).cluster
		began := time.Now()
		conn, err := c.Dial(t.Context(), servers.Listener(string(devcluster.SASLPlaintext))[0])
		require.NoError(t, err)
		defer conn.Close()
		testkit.Eventually(t, conn.Expired, "the connection does not expire")
		assert.Greater(t, time.Since(began), session/2)
	})

	const wrong = "not-the-password"
	for name, how := range map[string]cluster.Config{
		"a wrong PLAIN password":   on(devcluster.SASLPlaintext, cluster.Config{SASL: account("PLAIN", wrong)}),
		"a wrong SCRAM password":   on(devcluster.SASLTLS, cluster.Config{TLS: trusted, SASL: account("SCRAM-SHA-256", wrong)}),
		"SASL where there is none": on(devcluster.Plaintext, cluster.Config{SASL: account("PLAIN", wrong)}),
		"an untrusted broker":      on(devcluster.TLS, cluster.Config{TLS: distrustful}),
		"no client certificate":    on(devcluster.TLS, cluster.Config{TLS: anonymous}),
		"no TLS":                   on(devcluster.TLS, cluster.Config{}),
	} {
		t.Run(name+" is an authentication error", func(t *testing.T) {
			_, err := cluster.Connect(t.Context(), how)
			require.ErrorIs(t, err, cluster.ErrAuth)
			assert.NotContains(t, err.Error(), wrong)
			t.Log(err)
		})
	}
	t.Run("missing SASL and needless TLS are named", func(t *testing.T) {
		_, err := cluster.Connect(t.Context(), on(devcluster.SASLPlaintext, cluster.Config{}))
		require.ErrorContains(t, err, "need SASL")
		_, err = cluster.Connect(t.Context(), on(devcluster.Plaintext, cluster.Config{TLS: trusted}))
		require.ErrorContains(t, err, "use TLS")
	})
}
