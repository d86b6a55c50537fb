package zkconsumer

import (
	"fmt"
	"maps"
	"slices"

	"github.com/zkconsumer/kafka/registry"
)

// checkAdmission refuses to join a group with a subscription that would break one of
// its legacy members, or leave some of their partitions unread.
func checkAdmission(ours registry.Subscription, membership registry.Membership, topics topicSource) error {
	if err := checkExclusion(membership); err != nil {
		return err
	}
	if family := legacyFamily(membership); family == registry.Ours || family == registry.Scala {
		return nil
	}
	existing, err := topics.Names()
	if err != nil {
		return err
	}
	own, err := ours.Expand(existing)
	if err != nil {
		return err
	}

	for _, peer := range membership.Members {
		theirs, _ := peer.Subscription.Expand(existing) // an unreadable one is reported after joining
		theirTopics := slices.Sorted(maps.Keys(theirs))
		switch peer.Family {
		case registry.KafkaNode:
			for _, key := range slices.Sorted(maps.Keys(ours.Streams)) {
				if !slices.Contains(existing, key) {
					return incompatible(peer, "which fails every rebalance while a member lists %q, because no topic has that name. "+
						"Subscribe by name, to topics that exist, until it has left", key)
				}
			}
		case registry.LegacyGo, registry.Ruby:
			for _, topic := range theirTopics {
				if own[topic] == 0 && slices.Contains(existing, topic) {
					return incompatible(peer, "which leaves a share of %q to every member, so part of it would go unread. "+
						"Subscribe to that topic too", topic)
				}
			}
			if peer.Family != registry.Ruby {
				continue
			}
			partitions, err := topics.Partitions(theirTopics)
			if err != nil {
				return err
			}
			if len(partitions) > 0 && len(membership.Members) >= len(partitions) {
				return incompatible(peer, "which crashes if it is left without a partition, and there are %d partitions for %d members "+
					"already. Stop one member before starting this one", len(partitions), len(membership.Members))
			}
		case registry.Ours, registry.Scala, registry.Pykafka:
		}
	}
	return nil
}

// checkExclusion fails if a member's claims and ours do not exclude each other.
func checkExclusion(membership registry.Membership) error {
	for _, peer := range membership.Members {
		if peer.Family == registry.Pykafka {
			return incompatible(peer, "which names its claims differently, so both sides would read every partition. "+
				"Stop all pykafka members, then start this one with its offsets stored in Kafka, as pykafka keeps them")
		}
	}
	return nil
}

func incompatible(peer registry.Member, format string, args ...any) error {
	return fmt.Errorf("%w: member %q is a %s client, %s", ErrIncompatibleGroup, peer.ID, peer.Family, fmt.Sprintf(format, args...))
}
