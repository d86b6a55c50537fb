package devcluster

import (
	"cmp"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"github.com/xdg-go/scram"
)

// The one account of a SASL listener, valid with PLAIN, SCRAM-SHA-256 and SCRAM-SHA-512.
const (
	User     = "dev"
	Password = "dev-only-password"
)

// Protocol is the security protocol of a listener.
type Protocol string

// Kafka's security protocols. TLS needs Kafka 2.8 or later, which reads PEM
// files, and SASL needs 0.10.2 or later.
const (
	Plaintext     Protocol = "PLAINTEXT"
	TLS           Protocol = "SSL"
	SASLPlaintext Protocol = "SASL_PLAINTEXT"
	SASLTLS       Protocol = "SASL_SSL"
)

// Listener is one port of every broker.
type Listener struct {
	Name       string // in capitals; the protocol's name by default
	Protocol   Protocol
	ClientAuth bool // demand a client certificate
}

func (l Listener) name() string { return cmp.Or(l.Name, string(l.Protocol)) }
func (l Listener) tls() bool    { return l.Protocol == TLS || l.Protocol == SASLTLS }
func (l Listener) sasl() bool   { return l.Protocol == SASLPlaintext || l.Protocol == SASLTLS }

func (c *Cluster) usesSASL() bool { return slices.ContainsFunc(c.config.Listeners, Listener.sasl) }

const jaasFile = "jaas.conf"

const jaasSettings = `KafkaServer {
  org.apache.kafka.common.security.plain.PlainLoginModule required
    username="` + User + `" password="` + Password + `" user_` + User + `="` + Password + `";
  org.apache.kafka.common.security.scram.ScramLoginModule required;
};
`

func (c *Cluster) listenerSettings(id int) map[string]string {
	settings := map[string]string{"inter.broker.listener.name": c.config.Listeners[0].name()}
	var endpoints, protocols []string
	for _, l := range c.config.Listeners {
		endpoints = append(endpoints, l.name()+"://"+c.listeners[l.name()][id])
		protocols = append(protocols, l.name()+":"+string(l.Protocol))
		if l.ClientAuth {
			settings["listener.name."+strings.ToLower(l.name())+".ssl.client.auth"] = "required"
		}
		if l.tls() {
			settings["ssl.keystore.type"], settings["ssl.keystore.location"] = "PEM", c.Certificates.serverFile
			settings["ssl.truststore.type"], settings["ssl.truststore.location"] = "PEM", c.Certificates.CAFile
		}
		if l.sasl() {
			settings["sasl.enabled.mechanisms"] = "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512"
			settings["sasl.mechanism.inter.broker.protocol"] = "PLAIN"
		}
	}
	settings["listeners"] = strings.Join(endpoints, ",")
	settings["advertised.listeners"] = settings["listeners"]
	settings["listener.security.protocol.map"] = strings.Join(protocols, ",")
	return settings
}

func (certs *Certificates) zookeeperSettings(addr string) map[string]string {
	return map[string]string{
		"serverCnxnFactory":       "org.apache.zookeeper.server.NettyServerCnxnFactory",
		"secureClientPortAddress": loopback,
		"secureClientPort":        portOf(addr),
		"ssl.keyStore.type":       "PEM",
		"ssl.keyStore.location":   certs.serverFile,
		"ssl.trustStore.type":     "PEM",
		"ssl.trustStore.location": certs.CAFile,
	}
}

var scramMechanisms = []struct {
	name string
	hash scram.HashGeneratorFcn
}{{"SCRAM-SHA-256", scram.SHA256}, {"SCRAM-SHA-512", scram.SHA512}}

// scramUser returns the znode from which brokers learn the account.
func scramUser() (string, error) {
	config := map[string]string{}
	for _, mechanism := range scramMechanisms {
		client, err := mechanism.hash.NewClient(User, Password, "")
		if err != nil {
			return "", err
		}
		stored, err := client.GetStoredCredentialsWithError(scram.KeyFactors{Salt: rand.Text(), Iters: 4096})
		if err != nil {
			return "", err
		}
		encode := base64.StdEncoding.EncodeToString
		config[mechanism.name] = fmt.Sprintf("salt=%s,stored_key=%s,server_key=%s,iterations=%d",
			encode([]byte(stored.Salt)), encode(stored.StoredKey), encode(stored.ServerKey), stored.Iters)
	}
	return newConfigNode(config)
}
