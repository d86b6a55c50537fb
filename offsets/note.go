package offsets

import "github.com/zkconsumer/kafka/registry"

// Note returns what a member that uses the store tells the operator's tools.
func (s Store) Note() registry.StoreNote {
	switch s {
	case Zookeeper:
		return registry.NoStoreNote
	case Both:
		return registry.NoteBoth
	default:
		return registry.NoteKafka
	}
}
