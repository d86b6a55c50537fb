package zkconsumer

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/zkconsumer/kafka/balancer"
	"github.com/zkconsumer/kafka/registry"
)

// legacyState is how a member follows the legacy members of its group. It is zero
// while there are none, and starts afresh whenever those would rebalance.
type legacyState struct {
	family     registry.Family
	inputs     legacyInputs
	assignment balancer.Assignment

	// share is what the member takes once settleAt has come.
	share    []TopicPartition
	settleAt time.Time

	// Of our own members that read a topic, the one at index partition % len adopts.
	adopters map[string][]string
	adopted  map[TopicPartition]bool
	unowned  map[TopicPartition]time.Time // since when
	lookAt   time.Time
}

// legacyInputs is what legacy members rebalance on.
type legacyInputs struct {
	generation             int64
	subscribed, partitions int
}

// rubySettleTime lets Ruby members, whose shares cannot be predicted, claim first.
const rubySettleTime = 3 * time.Second

// legacyFamily returns the family of the legacy member with the lowest id, so that
// all our members choose alike, or Ours if there is none.
func legacyFamily(membership registry.Membership) registry.Family {
	first := registry.Member{Family: registry.Ours}
	for _, peer := range membership.Members {
		if peer.Family != registry.Ours && (first.Family == registry.Ours || peer.ID < first.ID) {
			first = peer
		}
	}
	return first.Family
}

func strategyOf(family registry.Family) balancer.Strategy {
	switch family {
	case registry.KafkaNode:
		return balancer.KafkaNode()
	case registry.LegacyGo:
		return balancer.LegacyGo()
	case registry.Ruby:
		return balancer.Ruby()
	default:
		return balancer.ScalaRange()
	}
}

// followLegacy computes what the legacy members compute, when they do.
func (m *member) followLegacy(family registry.Family, membership registry.Membership, group balancer.Group) error {
	s := m.session
	if err := checkExclusion(membership); err != nil {
		return err // one that joined after us: keep what we have, and say so
	}
	inputs := legacyInputs{generation: membership.Generation}
	if family != registry.LegacyGo && family != registry.Ruby { // those two watch nothing but the members
		inputs.partitions = len(group.Partitions)
		for _, peer := range group.Members {
			inputs.subscribed += len(peer.Topics)
		}
	}
	if s.legacy.family == family && s.legacy.inputs == inputs {
		return nil
	}
	if family == registry.LegacyGo {
		if err := s.addLeaders(group.Partitions); err != nil {
			return err
		}
	}
	if s.legacy.family != family {
		m.log.Info("following the group's legacy members", "family", string(family))
	}

	assignment := cmp.Or(m.cfg.legacyStrategy, strategyOf(family)).Assign(group)
	s.legacy = legacyState{
		family:     family,
		inputs:     inputs,
		assignment: assignment,
		share: slices.DeleteFunc(slices.Clone(assignment[s.id]), func(tp TopicPartition) bool {
			_, subscribed := slices.BinarySearchFunc(s.subscribed, tp, TopicPartition.Compare)
			return !subscribed
		}),
		adopters: adopters(membership, group),
		adopted:  map[TopicPartition]bool{},
		lookAt:   time.Now(),
	}
	if family == registry.Ruby {
		s.legacy.settleAt = time.Now().Add(rubySettleTime)
		m.setWanted(nil)
	} else {
		m.setWanted(s.legacy.share)
	}
	return nil
}

func (s *session) addLeaders(partitions []balancer.Partition) error {
	names := make([]TopicPartition, len(partitions))
	for i, p := range partitions {
		names[i] = p.TopicPartition
	}
	leaders, err := s.topics.Leaders(names)
	for i, leader := range leaders {
		partitions[i].Leader = leader
	}
	return err
}

// adopters lists our own members by topic. group has the same members, in the same order.
func adopters(membership registry.Membership, group balancer.Group) map[string][]string {
	byTopic := map[string][]string{}
	for i, peer := range membership.Members {
		if peer.Family == registry.Ours {
			for topic := range group.Members[i].Topics {
				byTopic[topic] = append(byTopic[topic], peer.ID)
			}
		}
	}
	for _, ids := range byTopic {
		slices.Sort(ids)
	}
	return byTopic
}

// tendLegacy does what is due: taking the share after a wait, and adopting the
// partitions that nobody claims because members disagree or have given up.
func (m *member) tendLegacy() {
	s := m.session
	l := &s.legacy
	if l.family == "" || !m.due(l.settleAt) {
		return
	}
	changed := !l.settleAt.IsZero()
	l.settleAt = time.Time{}
	for tp := range l.adopted {
		if isHeld(s.unclaimed[tp]) {
			delete(l.adopted, tp) // somebody came for it after all
			changed = true
		}
	}
	if m.due(l.lookAt) {
		adopted, err := m.adoptUnowned()
		if err != nil {
			m.reportChange("cannot look for unowned partitions", nil, err)
		}
		changed = changed || adopted
		l.lookAt = time.Now().Add(m.cfg.adoptAfter / 4)
		m.due(l.lookAt)
	}
	if changed {
		m.setWanted(slices.AppendSeq(slices.Clone(l.share), maps.Keys(l.adopted)))
	}
}

func (m *member) adoptUnowned() (adopted bool, err error) {
	s := m.session
	l := &s.legacy
	unowned := map[TopicPartition]time.Time{}
	var claimed map[TopicPartition]bool
	for i, tp := range s.subscribed {
		if i == 0 || tp.Topic != s.subscribed[i-1].Topic {
			if claimed, err = s.group.Claimed(tp.Topic); err != nil {
				return adopted, err
			}
		}
		ids := l.adopters[tp.Topic]
		if claimed[tp] || s.want[tp] || len(ids) > 0 && ids[int(tp.Partition)%len(ids)] != s.id {
			continue
		}
		if unowned[tp] = cmp.Or(l.unowned[tp], time.Now()); time.Since(unowned[tp]) >= m.cfg.adoptAfter {
			m.log.Warn("adopting a partition that no member has claimed", "partition", tp.String(), "unowned_for", m.cfg.adoptAfter)
			l.adopted[tp], adopted = true, true
		}
	}
	l.unowned = unowned
	return adopted, nil
}

// ownerName is what the member writes into its claims.
func (s *session) ownerName() string {
	return cmp.Or(s.legacy.family, registry.Ours).OwnerName(s.id)
}
