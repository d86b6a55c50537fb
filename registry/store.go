package registry

import "encoding/json"

const (
	storeNode   = "/zkconsumer/store"
	storeFormat = 1
)

// StoreNote is what our members say of where they keep the group's offsets. It is
// for tools: from the offsets alone, a stale one looks like one that was rewound.
type StoreNote string

// The notes.
const (
	// NoStoreNote is what members that use only ZooKeeper, and all legacy clients, leave.
	NoStoreNote StoreNote = ""
	// NoteBoth means that members resume from the higher of the two offsets.
	NoteBoth StoreNote = "both"
	// NoteKafka means that members resume from Kafka's offset, where there is one.
	NoteKafka StoreNote = "kafka"
)

type storedNote struct {
	Version int       `json:"version"`
	Store   StoreNote `json:"store"`
}

// NoteStore records where this member keeps offsets. The last member to join wins.
func (g *Group) NoteStore(note StoreNote) error {
	z, err := g.session.get(g.root + storeNode)
	if err != nil || decodeStoreNote(z.data) == note {
		return err
	}
	data, _ := json.Marshal(storedNote{storeFormat, note})
	if _, err = g.asMember(put(g.root+storeNode, data, z)); isConflict(err) {
		return nil // another member has just joined
	}
	return err
}

func decodeStoreNote(data []byte) StoreNote {
	var stored storedNote
	if json.Unmarshal(data, &stored) != nil || stored.Version != storeFormat || stored.Store != NoteBoth && stored.Store != NoteKafka {
		return NoStoreNote
	}
	return stored.Store
}
