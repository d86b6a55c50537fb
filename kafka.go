// Package kafka holds the few types that every package of this module shares.
// The consumer itself is in [github.com/zkconsumer/kafka/zkconsumer].
package kafka

import (
	"cmp"
	"strconv"
)

// TopicPartition names one partition of a topic.
type TopicPartition struct {
	Topic     string
	Partition int32
}

// String returns the name as "topic/partition".
func (tp TopicPartition) String() string {
	return tp.Topic + "/" + strconv.Itoa(int(tp.Partition))
}

// Compare orders by topic, then by partition number. It suits [slices.SortFunc].
func (tp TopicPartition) Compare(other TopicPartition) int {
	return cmp.Or(cmp.Compare(tp.Topic, other.Topic), cmp.Compare(tp.Partition, other.Partition))
}

// Header is one header of a message. Kafka has headers from 0.11 on.
type Header struct {
	Key   string
	Value []byte
}
