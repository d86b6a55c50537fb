//go:build integration

package stores_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkconsumer/kafka/internal/testkit"
	"github.com/zkconsumer/kafka/zkconsumer"
)

func TestTheWayOutAndBackUnderLoad(t *testing.T) {
	t.Parallel()
	const partitions, some = 4, 50
	g := newGroup(t, partitions)
	load := g.load(partitions)
	var members [2]*process
	roll := func(store zkconsumer.OffsetStore) {
		for i, old := range members {
			if old != nil {
				old.stop()
			}
			members[i] = g.start(store, g.handle).awaitHandled(some)
		}
	}
	roll(zookeeper)
	roll(both)
	members[0].stop()
	members[1].stop()
	native := g.startNative().awaitHandled(some)

	// The way back: ours may start first, and wait.
	members = [2]*process{g.start(both, g.handle), g.start(both, g.handle)}
	members[0].awaitStall("members that Kafka coordinates")
	native.awaitHandled(native.handled.Load() + some)
	assert.Zero(t, members[0].handled.Load()+members[1].handled.Load())
	native.stop()
	members[0].awaitHandled(some)
	members[1].awaitHandled(some)
	for _, store := range []zkconsumer.OffsetStore{kafkaOnly, both, zookeeper} {
		roll(store)
	}

	load.stop()
	members[0].stop()
	members[1].stop()
	g.drain(zookeeper)
	g.requireOnce(0)
}

func TestMemberSaysSoWhenNativeMembersJoinBesideIt(t *testing.T) {
	t.Parallel()
	g := newGroup(t, 1)
	g.Fill(t, g.topic, 5)
	ours := g.start(both, g.handle, rarely).awaitHandled(5)
	native := g.startNative().awaitHandled(5)
	var err error
	testkit.Eventually(t, func() bool { err = ours.consumer.Commit(t.Context()); return err != nil }, "no commit fails")
	require.ErrorIs(t, err, zkconsumer.ErrCommitFailed)
	ours.awaitStall("members that Kafka coordinates")

	native.stop()
	require.NoError(t, ours.consumer.Commit(t.Context()))
	ours.stop()
	g.assertOffsets(5, 5)
}
