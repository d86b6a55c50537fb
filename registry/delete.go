package registry

import (
	"context"
	"maps"
	"path"
	"slices"

	"github.com/zkconsumer/kafka"
)

// Delete removes the group and all under it, on the same conditions as
// [Snapshot.Rewrite]. The offsets go first, in ascending order, and are what the
// progress counts.
func (s *Snapshot) Delete(ctx context.Context) (Progress, error) {
	g := s.group
	rest, err := s.besidesOffsets()
	if err != nil || !s.Exists {
		return Progress{}, err
	}
	remove := func(node string, version int32) op { return op{kind: opDelete, node: node, version: version} }
	var items [][]op
	for _, tp := range slices.SortedFunc(maps.Keys(s.Offsets), kafka.TopicPartition.Compare) {
		items = append(items, []op{remove(g.partitionNode(offsetsNode, tp), s.Offsets[tp].version)})
	}
	for _, node := range slices.Backward(rest) {
		items = append(items, []op{remove(node, anyVersion)})
	}
	items = append(items, []op{remove(g.root+idsNode, anyVersion), remove(g.root, anyVersion)})

	progress, err := g.writeWhileIdle(ctx, items)
	progress.Done = min(progress.Done, len(s.Offsets))
	progress.Unconfirmed = min(progress.Unconfirmed, len(s.Offsets)-progress.Done)
	return progress, err
}

// besidesOffsets lists the group's znodes other than ids and the offsets, parents
// first. An offset made since the snapshot is left out, so that it stops the deletion.
func (s *Snapshot) besidesOffsets() ([]string, error) {
	g := s.group
	var all []string
	for level := []string{g.root}; len(level) > 0; {
		listed, err := getAll(level, g.session.list)
		if err != nil {
			return nil, err
		}
		var next []string
		for i, z := range listed {
			next = append(next, under(level[i], z.children)...)
		}
		level = slices.DeleteFunc(next, func(node string) bool {
			return node == g.root+idsNode || path.Dir(path.Dir(node)) == g.root+offsetsNode && !s.found[node]
		})
		all = append(all, level...)
	}
	return all, nil
}
