package devcluster

import (
	"net"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestVersionsMatchByWholeParts(t *testing.T) {
	for given, want := range map[string]string{"0.8": Kafka08, "0.10.2": Kafka010, "1.1.1": Kafka11, "3.9": Kafka39, "4": Kafka4} {
		r, err := findRelease("kafka", given)
		require.NoError(t, err)
		require.Equal(t, want, r.version)
	}
	_, err := findRelease("kafka", "0.1")
	require.ErrorContains(t, err, "choose one of "+Kafka08)
}

func TestEveryReleaseHasItsPom(t *testing.T) {
	for _, r := range releases {
		pom, err := poms.ReadFile("poms/" + r.String() + ".xml")
		require.NoError(t, err)
		require.Contains(t, string(pom), "<version>"+r.version+"</version>")
	}
}

func TestBadConfigIsRefusedBeforeAnythingStarts(t *testing.T) {
	for want, config := range map[string]Config{
		`unknown kafka version "9"`: {Kafka: "9"},
		"-1 brokers":                {Brokers: -1},
		"choose 1 or 3":             {ZookeeperNodes: 2},
		"must start with a slash":   {Chroot: "kafka"},
		`topic name "a/b"`:          {Topics: []Topic{{Name: "a/b", Partitions: 1}}},
		"at least one partition":    {Topics: []Topic{{Name: "a"}}},
		"2 replicas on 1 brokers":   {Topics: []Topic{{Name: "a", Partitions: 1, Replicas: 2}}},
	} {
		_, err := Start(t.Context(), config)
		require.ErrorContains(t, err, want)
	}
}

func TestAReservedPortIsFreeToServeOnButCannotBeReservedAgain(t *testing.T) {
	addr, lock, err := reserveAddr()
	require.NoError(t, err)
	defer lock.Close()

	listener, err := net.Listen("tcp", addr)
	require.NoError(t, err)
	require.NoError(t, listener.Close())
	_, err = net.ListenPacket("udp", addr)
	require.Error(t, err)
}
