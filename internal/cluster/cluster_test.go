package cluster

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"
)

// listen serves each connection to a loopback port, until the test ends.
func listen(t *testing.T, serve func(net.Conn)) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	var wg sync.WaitGroup
	wg.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			wg.Go(func() {
				defer conn.Close()
				serve(conn)
			})
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		wg.Wait()
	})
	return listener.Addr().String()
}

// speaking returns a server that reads requests, and writes what reply returns
// for each: nothing if that is nil. It hangs up when reply says so.
func speaking(reply func(key kmsg.Key) (resp kmsg.Response, hangUp bool)) func(net.Conn) {
	return func(conn net.Conn) {
		for {
			var size int32
			if binary.Read(conn, binary.BigEndian, &size) != nil {
				return
			}
			request := make([]byte, size)
			if _, err := io.ReadFull(conn, request); err != nil {
				return
			}
			resp, hangUp := reply(kmsg.Key(binary.BigEndian.Uint16(request)))
			if hangUp {
				return
			}
			if resp != nil {
				body := resp.AppendTo(request[4:8:8])
				_, _ = conn.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...))
			}
		}
	}
}

func at(addrs ...string) Config {
	return Config{Seeds: func(context.Context) (Seeds, error) { return Seeds{Addrs: addrs}, nil }}
}

func TestAgeIsNeverInferredFromSlownessOrOneHangUp(t *testing.T) {
	metadata := &kmsg.MetadataResponse{Brokers: []kmsg.MetadataResponseBroker{{Host: "127.0.0.1", Port: 1}}}
	versions := &kmsg.ApiVersionsResponse{ApiKeys: []kmsg.ApiVersionsResponseApiKey{
		{ApiKey: int16(kmsg.Fetch), MaxVersion: 3}, {ApiKey: int16(kmsg.Metadata)},
	}}
	var hungUp atomic.Bool
	for name, test := range map[string]struct {
		onAPIVersions func() (kmsg.Response, bool)
		want          sarama.KafkaVersion
	}{
		"always hangs up": {func() (kmsg.Response, bool) { return nil, true }, sarama.V0_8_2_0},
		"ignores it":      {func() (kmsg.Response, bool) { return nil, false }, sarama.V0_9_0_0},
		"hangs up once":   {func() (kmsg.Response, bool) { return versions, !hungUp.Swap(true) }, sarama.V0_10_1_0},
		"is slow": {func() (kmsg.Response, bool) {
			time.Sleep(2 * silenceOf09)
			return versions, false
		}, sarama.V0_10_1_0},
	} {
		t.Run(name, func(t *testing.T) {
			c, err := Connect(t.Context(), at(listen(t, speaking(func(key kmsg.Key) (kmsg.Response, bool) {
				if key == kmsg.ApiVersions {
					return test.onAPIVersions()
				}
				return metadata, false
			}))))
			require.NoError(t, err)
			defer c.Close()
			assert.Equal(t, test.want, c.Version())
		})
	}
}

func TestConnectEndsWithItsContextAndLeavesNothingBehind(t *testing.T) {
	before := goleak.IgnoreCurrent()
	t.Cleanup(func() { goleak.VerifyNone(t, before) })
	ctx, cancel := context.WithCancel(t.Context())
	silent := listen(t, func(conn net.Conn) {
		cancel()
		_, _ = io.Copy(io.Discard, conn)
	})
	_, err := Connect(ctx, at(silent))
	require.ErrorIs(t, err, context.Canceled)
	assert.ErrorContains(t, err, silent)
}

func TestConnectNamesWhatWentWrong(t *testing.T) {
	web := listen(t, func(conn net.Conn) {
		_, _ = io.WriteString(conn, "HTTP/1.1 400 Bad Request\r\n\r\n")
		_, _ = io.Copy(io.Discard, conn)
	})
	_, err := Connect(t.Context(), at(web))
	require.ErrorContains(t, err, `not Kafka's: it begins with "HTTP/1.1"`)

	_, err = Connect(t.Context(), at())
	require.ErrorContains(t, err, "there are none")

	lookup := errors.New("ZooKeeper is down")
	_, err = Connect(t.Context(), Config{Seeds: func(context.Context) (Seeds, error) { return Seeds{}, lookup }})
	require.ErrorIs(t, err, lookup)

	_, err = Connect(t.Context(), Config{SASL: &SASL{Mechanism: "CRAM", User: "u", Password: "p"}})
	require.ErrorContains(t, err, `"CRAM"`)
}

func TestMetadataRequestsCannotCreateATopic(t *testing.T) {
	for version := range int16(13) {
		p := protocol{apis: map[kmsg.Key]kmsg.ApiVersionsResponseApiKey{kmsg.Metadata: {MaxVersion: version}}}
		req := metadataRequest(p, []string{"missing"})
		assert.False(t, req.AllowAutoTopicCreation)
		assert.Equal(t, version >= 4, len(req.Topics) > 0, "version %d", version)
	}
}

func TestClientsGetSafeSettingsWhereTheUserChoseNone(t *testing.T) {
	users := sarama.NewConfig()
	base, err := baseConfig(Config{Sarama: users, SASL: &SASL{"scram-sha-512", "user", "secret"}})
	require.NoError(t, err)
	assert.False(t, users.Net.SASL.Enable, "the user's config is not changed")

	for _, version := range []sarama.KafkaVersion{sarama.V0_10_2_0, sarama.V0_11_0_0, sarama.V3_9_0_0} {
		cfg := clientConfig(base, version)
		require.NoError(t, cfg.Validate())
		assert.Equal(t, version, cfg.Version)
		assert.Equal(t, sarama.WaitForAll, cfg.Producer.RequiredAcks)
		assert.Equal(t, 1, cfg.Net.MaxOpenRequests)
		assert.Equal(t, version != sarama.V0_10_2_0, cfg.Producer.Idempotent)
	}

	base.Producer.RequiredAcks, base.Version = sarama.NoResponse, sarama.V1_1_0_0
	cfg := clientConfig(base, sarama.V3_9_0_0)
	require.NoError(t, cfg.Validate())
	assert.Equal(t, sarama.NoResponse, cfg.Producer.RequiredAcks)
	assert.Equal(t, sarama.V1_1_0_0, cfg.Version)
	assert.Equal(t, sarama.V0_10_2_0, clientConfig(base, sarama.V0_10_2_0).Version, "never newer than the broker")
}
