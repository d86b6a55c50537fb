package registry

import (
	"strings"
	"sync"

	"github.com/go-zookeeper/zk"
)

// watches keeps at most one pending watch per znode and kind, and what was read
// with it. ZooKeeper sends a watch's event before any reply that shows a later
// state, so the cache is never older than the last uncached read.
type watches struct {
	changed chan struct{}

	mu      sync.Mutex
	pending map[watchKey]*watch
	nodes   map[string]struct{} // the znodes whose watches fired since the last take
	epoch   int                 // counts reconnections
}

type watchKey struct {
	node     string
	children bool
}

type watch struct {
	found znode
	epoch int // found is valid only in this epoch, which is never zero
}

func newWatches() *watches {
	return &watches{changed: make(chan struct{}, 1), pending: map[watchKey]*watch{}, nodes: map[string]struct{}{}, epoch: 1}
}

func (w *watches) fired(event zk.Event, chroot string) {
	node := strings.TrimPrefix(event.Path, chroot)
	w.mu.Lock()
	defer w.mu.Unlock()
	if event.Type != zk.EventNodeChildrenChanged {
		delete(w.pending, watchKey{node, false})
	}
	if event.Type == zk.EventNodeChildrenChanged || event.Type == zk.EventNodeDeleted {
		delete(w.pending, watchKey{node, true})
	}
	w.nodes[node] = struct{}{}
	signal(w.changed)
}

// distrust empties the cache. After a reconnection the client sets its watches
// again, but their events may arrive later than other replies.
func (w *watches) distrust() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.epoch++
}

func (w *watches) take() map[string]struct{} {
	w.mu.Lock()
	defer w.mu.Unlock()
	nodes := w.nodes
	w.nodes = map[string]struct{}{}
	return nodes
}

// read answers from the cache, or reads with plain if a watch is pending, or with
// arm, which says whether it has set one. No two calls for one key may overlap.
func (w *watches) read(key watchKey, plain func(string) (znode, error), arm func() (znode, bool, error)) (znode, error) {
	w.mu.Lock()
	entry, armed := w.pending[key]
	if !armed {
		entry = &watch{}
		w.pending[key] = entry
	}
	cached, epoch := *entry, w.epoch
	w.mu.Unlock()
	if cached.epoch == epoch {
		return cached.found, nil
	}

	var (
		found znode
		err   error
	)
	if armed {
		found, err = plain(key.node)
	} else {
		found, armed, err = arm()
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if !armed {
		delete(w.pending, key)
	} else if err == nil {
		entry.found, entry.epoch = found, epoch // of no effect if the watch has fired meanwhile
	}
	return found, err
}

func (s *Session) getAndArm(node string) (znode, bool, error) {
	z, err := s.read(node, func(fullPath string, z *znode) (stat *zk.Stat, err error) {
		z.data, stat, _, err = s.conn.GetW(fullPath)
		return stat, err
	})
	return z, z.exists, err
}

// watchExisting reads a znode and, if it exists, watches it.
func (s *Session) watchExisting(node string) (znode, error) {
	return s.watches.read(watchKey{node: node}, s.get, func() (znode, bool, error) { return s.getAndArm(node) })
}

// watch reads a znode and watches it, or watches for its creation.
func (s *Session) watch(node string) (znode, error) {
	return s.watches.read(watchKey{node: node}, s.get, func() (znode, bool, error) {
		if z, armed, err := s.getAndArm(node); armed || err != nil {
			return z, armed, err
		}
		var exists bool
		err := s.call(node, func(fullPath string) (err error) {
			exists, _, _, err = s.conn.ExistsW(fullPath)
			return err
		})
		if !exists || err != nil {
			return znode{}, err == nil, err
		}
		z, err := s.get(node)
		return z, true, err
	})
}

// watchChildren lists a znode and watches its children, or watches for its creation.
func (s *Session) watchChildren(node string) (znode, error) {
	for {
		z, err := s.watches.read(watchKey{node: node, children: true}, s.list, func() (znode, bool, error) {
			z, err := s.read(node, func(fullPath string, z *znode) (stat *zk.Stat, err error) {
				z.children, stat, _, err = s.conn.ChildrenW(fullPath)
				return stat, err
			})
			return z, z.exists, err
		})
		if z.exists || err != nil {
			return z, err
		}
		if z, err = s.watch(node); !z.exists || err != nil {
			return znode{}, err
		}
	}
}
