package registry

import (
	"bytes"
	"encoding/json"
	"regexp"
)

// Family is the client that a member runs, as far as its registration tells.
type Family string

// The families.
const (
	Ours      Family = "zkconsumer"
	Scala     Family = "scala"
	KafkaNode Family = "kafka-node"
	LegacyGo  Family = "go"
	Ruby      Family = "ruby"
	// Pykafka names its claims differently, so it and we cannot exclude each other.
	Pykafka Family = "pykafka"
)

// Member is one live member of a group.
type Member struct {
	ID           string
	Family       Family
	Subscription Subscription
}

var (
	// kafka-node writes its JSON by hand, with a space before each count and nowhere else.
	kafkaNodeHabit = []byte(`": 1},"pattern":"white_list","timestamp":"`)
	patternLeads   = regexp.MustCompile(`^\s*\{\s*"pattern"`)
	stringLiteral  = []byte(`"`)
)

// parseMember recognises a family by the habits of its JSON encoder.
func parseMember(id string, data []byte) Member {
	if len(data) == 0 {
		return Member{ID: id, Family: KafkaNode}
	}
	var raw registration
	if err := json.Unmarshal(data, &raw); err != nil {
		return Member{ID: id, Family: Pykafka, Subscription: Subscription{Streams: map[string]int{string(data): 1}}}
	}
	member := Member{ID: id, Subscription: Subscription{Pattern: raw.Pattern, Streams: raw.Subscription}}
	textTimestamp := bytes.HasPrefix(raw.Timestamp, stringLiteral)
	switch {
	case raw.Ours > 0:
		member.Family = Ours
	case bytes.Contains(data, kafkaNodeHabit):
		member.Family = KafkaNode
		member.Subscription.Pattern = Static // it says white_list, but lists plain names
	case textTimestamp || raw.Timestamp == nil:
		member.Family = Scala
	case patternLeads.Match(data):
		member.Family = LegacyGo
	default:
		member.Family = Ruby
		if member.Subscription.ByPattern() {
			member.Subscription.Streams = matchAnywhere(raw.Subscription)
		}
	}
	return member
}

// matchAnywhere rewrites Ruby's expressions, which may match any part of a name, so
// that they match the whole of it.
func matchAnywhere(streams map[string]int) map[string]int {
	widened := make(map[string]int, len(streams))
	for expression, count := range streams {
		widened[".*(?:"+expression+").*"] = count
	}
	return widened
}

// OwnerName is what a member writes into its claims so that the tools of the
// group's family can tell whose they are. Kafka's expect a stream number.
func (f Family) OwnerName(id string) string {
	if f == Ours || f == Scala {
		return id + "-0"
	}
	return id
}
