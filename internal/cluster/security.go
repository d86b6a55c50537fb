package cluster

import (
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/xdg-go/scram"
)

// authenticate has sarama run the SASL exchange on c's socket, so that every
// mechanism it has works. sarama offers no call for that alone: it is given a
// dialer that returns the socket, and a Close that leaves the socket open.
func (c *Conn) authenticate(base *sarama.Config) error {
	lent := &lentConn{Conn: c.stream}
	cfg := *base
	cfg.Net.TLS.Enable, cfg.Net.TLS.Config = false, nil
	cfg.Net.Proxy.Enable, cfg.Net.Proxy.Dialer = true, lent
	cfg.ApiVersionsRequest = false
	fresh := sarama.NewConfig()
	cfg.Producer, cfg.Consumer, cfg.MetricRegistry = fresh.Producer, fresh.Consumer, fresh.MetricRegistry
	cfg.Net.SASL.Version = min(cfg.Net.SASL.Version, max(0, c.Version(kmsg.SASLHandshake, 1)))

	// Version 1 of SaslAuthenticate ends with the session's lifetime.
	hasLifetime := cfg.Net.SASL.Version == sarama.SASLHandshakeV1 && c.Version(kmsg.SASLAuthenticate, 1) == 1
	cfg.Version = sarama.V1_0_0_0
	if hasLifetime {
		cfg.Version = sarama.V2_2_0_0
	}

	began := time.Now()
	broker := sarama.NewBroker(c.addr)
	if err := broker.Open(&cfg); err != nil {
		return err
	}
	connected, err := broker.Connected()
	_ = broker.Close() // stops its goroutine
	if !connected {
		return saslError(&cfg, lent, err)
	}
	if ms := int64(binary.BigEndian.Uint64(lent.tail[:])); hasLifetime && ms > 0 && ms < 1<<40 {
		c.expires = began.Add(time.Duration(ms) * time.Millisecond / 4 * 3)
	}
	return nil
}

// saslError tells a refusal from a failure of the network.
func saslError(cfg *sarama.Config, lent *lentConn, err error) error {
	sasl := cfg.Net.SASL
	if err == nil {
		err = sarama.ErrNotConnected
	}
	// Before Kafka 1.0 a broker refuses by hanging up.
	refusedByHangUp := sasl.Version == sarama.SASLHandshakeV0 && HungUp(lent.failure)
	if lent.failure != nil && !refusedByHangUp {
		return fmt.Errorf("SASL %s: %w", sasl.Mechanism, lent.failure)
	}
	if errors.Is(err, sarama.ErrIllegalSASLState) {
		return fmt.Errorf("%w: the listener does not use SASL: %w", ErrAuth, err)
	}
	return fmt.Errorf("%w: SASL %s as user %q: %w", ErrAuth, sasl.Mechanism, sasl.User, err)
}

// lentConn is a socket on loan to sarama, and the dialer that returns it.
type lentConn struct {
	net.Conn
	tail    [8]byte // the last bytes read
	failure error   // of the last read or write that failed
}

func (l *lentConn) Dial(_, _ string) (net.Conn, error) { return l, nil }

func (*lentConn) Close() error { return nil }

func (l *lentConn) Read(b []byte) (int, error) {
	n, err := l.Conn.Read(b)
	fresh := min(n, len(l.tail))
	kept := copy(l.tail[:], l.tail[fresh:])
	copy(l.tail[kept:], b[n-fresh:n])
	if err != nil {
		l.failure = err
	}
	return n, err
}

func (l *lentConn) Write(b []byte) (int, error) {
	n, err := l.Conn.Write(b)
	if err != nil {
		l.failure = err
	}
	return n, err
}

func (s *SASL) apply(cfg *sarama.Config) error {
	sasl := &cfg.Net.SASL
	sasl.Enable, sasl.Handshake = true, true
	sasl.User, sasl.Password = s.User, s.Password
	sasl.Mechanism = sarama.SASLMechanism(strings.ToUpper(s.Mechanism))
	switch sasl.Mechanism {
	case sarama.SASLTypePlaintext, sarama.SASLTypeSCRAMSHA256, sarama.SASLTypeSCRAMSHA512:
		sasl.SCRAMClientGeneratorFunc = nil
		return nil
	default:
		return fmt.Errorf("SASL mechanism %q is not PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512", s.Mechanism)
	}
}

// scramClient adapts the SCRAM library to sarama.
type scramClient struct {
	*scram.ClientConversation
	hash scram.HashGeneratorFcn
}

func scramGenerator(mechanism sarama.SASLMechanism) func() sarama.SCRAMClient {
	hash := scram.SHA256
	if mechanism == sarama.SASLTypeSCRAMSHA512 {
		hash = scram.SHA512
	}
	return func() sarama.SCRAMClient { return &scramClient{hash: hash} }
}

// Begin skips SASLprep, as Kafka does. Its errors would also quote the password.
func (s *scramClient) Begin(user, password, authzID string) error {
	client, err := s.hash.NewClientUnprepped(user, password, authzID)
	if err != nil {
		return err
	}
	s.ClientConversation = client.NewConversation()
	return nil
}

// tlsConfigFor makes cfg, which may be nil, verify the host of addr unless it names another.
func tlsConfigFor(cfg *tls.Config, addr string) *tls.Config {
	if cfg == nil {
		cfg = &tls.Config{MinVersion: tls.VersionTLS12}
	}
	if host, _, err := net.SplitHostPort(addr); err == nil && cfg.ServerName == "" {
		cfg = cfg.Clone()
		cfg.ServerName = host
	}
	return cfg
}

// markRejectedCertificate wraps ErrAuth around a failure of TLS that trying
// again cannot cure. Under TLS 1.3 the broker's refusal comes after the
// handshake, as the answer to the first request.
func markRejectedCertificate(err error) error {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	op, ok := errors.AsType[*net.OpError](err)
	refused := ok && op.Op == "remote error" && !strings.Contains(op.Err.Error(), "user canceled")
	if untrusted || refused {
		return fmt.Errorf("%w: %w", ErrAuth, err)
	}
	return err
}
