// Package group tests a consumer group on real ZooKeeper and Kafka, through the
// public API: membership, hand-overs, offsets, shutdown and processing.
package group
