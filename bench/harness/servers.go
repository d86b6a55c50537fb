package harness

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"github.com/zkconsumer/kafka/internal/devcluster"
)

// Servers is how any process finds the benchmark's cluster.
type Servers struct {
	Zookeeper  string   `json:"zookeeper"`
	Brokers    []string `json:"brokers"`
	TLSBrokers []string `json:"tls_brokers"`
	CAFile     string   `json:"ca_file"`
	BrokerPID  int      `json:"broker_pid"`
}

// StartCluster starts one ZooKeeper node and one broker. The caller closes the cluster.
func StartCluster(ctx context.Context) (*devcluster.Cluster, Servers, error) {
	if CPUTime(os.Getpid()) == 0 {
		return nil, Servers{}, errors.New("the benchmark needs Linux, to read other processes' CPU time")
	}
	cluster, err := devcluster.Start(ctx, devcluster.Config{
		Benchmark: true,
		Listeners: []devcluster.Listener{{Protocol: devcluster.Plaintext}, {Protocol: devcluster.TLS}},
		BrokerProperties: map[string]string{
			// From 3.0 on, a topic can no longer be stored in message format 0 or 1.
			"inter.broker.protocol.version": "2.8",
			// Kafka's defaults, which devcluster shortens at a cost in background work.
			"log.retention.check.interval.ms": "300000",
			"log.cleaner.backoff.ms":          "15000",
		},
		ZookeeperProperties: map[string]string{"forceSync": "yes", "preAllocSize": "65536"},
	})
	if err != nil {
		return nil, Servers{}, err
	}
	return cluster, Servers{
		Zookeeper: cluster.Zookeeper, Brokers: cluster.Brokers, TLSBrokers: cluster.Listener(string(devcluster.TLS)),
		CAFile: cluster.Certificates.CAFile, BrokerPID: cluster.Broker(0).PID(),
	}, nil
}

// Attach returns the running cluster whose [Servers] are in a JSON file.
func Attach(path string) (*devcluster.Cluster, Servers, error) {
	var servers Servers
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, servers, err
	}
	if err := json.Unmarshal(text, &servers); err != nil {
		return nil, servers, fmt.Errorf("%s: %w", path, err)
	}
	if servers.BrokerPID == 0 || CPUTime(servers.BrokerPID) == 0 {
		return nil, servers, fmt.Errorf("%s does not name a running broker: write it with \"bench cluster\"", path)
	}
	cluster, err := devcluster.Attach(string(text))
	return cluster, servers, err
}

// TLS returns client settings for TLSBrokers.
func (s Servers) TLS() (*tls.Config, error) {
	pem, err := os.ReadFile(s.CAFile)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(pem)
	return &tls.Config{RootCAs: roots}, nil
}
