package faultproxy_test

import (
	"bytes"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/zkconsumer/kafka/internal/faultproxy"
	"github.com/zkconsumer/kafka/internal/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

func listen(t *testing.T) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

// connect returns both ends of a connection through the proxy.
func connect(t *testing.T, p *faultproxy.Proxy, target net.Listener) (client, server net.Conn) {
	t.Helper()
	client, err := p.Dial("tcp", target.Addr().String())
	require.NoError(t, err)
	server, err = target.Accept()
	require.NoError(t, err)
	t.Cleanup(func() { _, _ = client.Close(), server.Close() })
	return client, server
}

func send(t *testing.T, conn net.Conn, text string) {
	t.Helper()
	_, err := io.WriteString(conn, text)
	require.NoError(t, err)
}

func read(conn net.Conn, n int, wait time.Duration) (string, error) {
	if err := conn.SetReadDeadline(time.Now().Add(wait)); err != nil {
		return "", err
	}
	buf := make([]byte, n)
	n, err := io.ReadFull(conn, buf)
	return string(buf[:n]), err
}

func expect(t *testing.T, conn net.Conn, want string) {
	t.Helper()
	got, err := read(conn, len(want), testkit.Patience)
	require.NoError(t, err)
	require.Equal(t, want, got)
}

func expectSilence(t *testing.T, conn net.Conn) {
	t.Helper()
	_, err := read(conn, 1, 100*time.Millisecond)
	require.ErrorIs(t, err, os.ErrDeadlineExceeded)
}

func expectEnd(t *testing.T, conn net.Conn) {
	t.Helper()
	_, err := read(conn, 1, testkit.Patience)
	require.Error(t, err)
	require.NotErrorIs(t, err, os.ErrDeadlineExceeded)
}

func expectRoundTrip(t *testing.T, client, server net.Conn) {
	t.Helper()
	send(t, client, "ping")
	expect(t, server, "ping")
	send(t, server, "pong")
	expect(t, client, "pong")
}

func TestCutEndsOnlyTheNamedTargetsConnections(t *testing.T) {
	p, a, b := testkit.Proxy(t), listen(t), listen(t)
	clientA, serverA := connect(t, p, a)
	clientB, serverB := connect(t, p, b)
	expectRoundTrip(t, clientA, serverA)

	p.Cut(a.Addr().String())
	expectEnd(t, clientA)
	expectEnd(t, serverA)
	expectRoundTrip(t, clientB, serverB)
	require.Equal(t, 1, p.Connections())

	clientA, serverA = connect(t, p, a)
	expectRoundTrip(t, clientA, serverA)
}

func TestRefuseEndsOpenAndNewConnections(t *testing.T) {
	p, target := testkit.Proxy(t), listen(t)
	client, _ := connect(t, p, target)

	p.Set(faultproxy.Refuse)
	expectEnd(t, client)
	// The reset may overtake the end of the dial.
	if late, err := p.Dial("tcp", target.Addr().String()); err == nil {
		defer late.Close()
		expectEnd(t, late)
	}
	require.Zero(t, p.Connections())

	p.Set(faultproxy.Pass)
	client, server := connect(t, p, target)
	expectRoundTrip(t, client, server)
}

func TestBlackholeHoldsBackBytesAndCloses(t *testing.T) {
	p, target := testkit.Proxy(t), listen(t)
	client, server := connect(t, p, target)
	leaver, left := connect(t, p, target)

	p.Set(faultproxy.Blackhole)
	send(t, client, "request")
	send(t, server, "reply")
	require.NoError(t, leaver.Close())
	for _, conn := range []net.Conn{client, server, left} {
		expectSilence(t, conn)
	}

	p.Set(faultproxy.Pass)
	expect(t, server, "request")
	expect(t, client, "reply")
	expectEnd(t, left)
}

func TestSwallowRepliesStillDeliversRequests(t *testing.T) {
	p := testkit.Proxy(t)
	client, server := connect(t, p, listen(t))

	p.Set(faultproxy.SwallowReplies)
	send(t, client, "request")
	expect(t, server, "request")
	send(t, server, "reply")
	require.NoError(t, server.Close())
	expectEnd(t, client)
}

func TestLoseReplySpringsOnceOnTheMatchingRequest(t *testing.T) {
	p, target := testkit.Proxy(t), listen(t)
	client, server := connect(t, p, target)
	lost := p.LoseReply(func(request []byte) bool { return bytes.Contains(request, []byte("commit")) })
	expectRoundTrip(t, client, server)

	send(t, client, "commit")
	expect(t, server, "commit")
	send(t, server, "done")
	testkit.Receive(t, lost)
	expectEnd(t, client)

	client, server = connect(t, p, target)
	send(t, client, "commit")
	expect(t, server, "commit")
	send(t, server, "done")
	expect(t, client, "done")
}

func TestConnectStringMapsEachHostAndKeepsTheChroot(t *testing.T) {
	p, a, b := testkit.Proxy(t), listen(t).Addr().String(), listen(t).Addr().String()
	got, err := p.ConnectString(a + "," + b + "/kafka/one")
	require.NoError(t, err)
	viaA, err := p.Addr(a)
	require.NoError(t, err)
	viaB, err := p.Addr(b)
	require.NoError(t, err)
	require.Equal(t, viaA+","+viaB+"/kafka/one", got)
	require.NotEqual(t, viaA, viaB)
}
