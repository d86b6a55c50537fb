package groupadmin

import (
	"context"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/zkconsumer/kafka/registry"
)

// Listing is all the groups in ZooKeeper, ordered by name.
type Listing []Summary

// Summary is one group of a [Listing].
type Summary struct {
	Group   string   `json:"group"`
	Members int      `json:"members"`
	Clients []string `json:"clients"`
	Topics  []string `json:"topics"`
}

// List needs only ZooKeeper.
func (a *Admin) List(ctx context.Context) (Listing, error) {
	session, err := a.session(ctx)
	if err != nil {
		return nil, err
	}
	groups, err := session.Groups()
	if err != nil {
		return nil, err
	}
	listing := make(Listing, len(groups))
	for i, g := range groups {
		listing[i] = Summary{g.Name, len(g.Members), clientsOf(g.Members), orEmpty(withSubscribed(g.Topics, g.Members, nil))}
	}
	return listing, nil
}

func clientsOf(members []registry.Member) []string {
	clients := make([]string, len(members))
	for i, member := range members {
		clients[i] = string(member.Family)
	}
	slices.Sort(clients)
	return slices.Compact(clients)
}

// WriteText writes a table.
func (l Listing) WriteText(w io.Writer) error {
	t := newTable("GROUP", "MEMBERS", "CLIENTS", "TOPICS")
	for _, g := range l {
		t.add(g.Group, strconv.Itoa(g.Members), strings.Join(g.Clients, ","), strings.Join(g.Topics, ","))
	}
	_, err := io.WriteString(w, t.String())
	return err
}

// GroupNames returns the groups in ZooKeeper, sorted.
func (a *Admin) GroupNames(ctx context.Context) ([]string, error) {
	session, err := a.session(ctx)
	if err != nil {
		return nil, err
	}
	return session.GroupNames()
}

// TopicNames returns the cluster's topics, in no order.
func (a *Admin) TopicNames(ctx context.Context) ([]string, error) {
	if !a.discovers() {
		topics, err := a.brokersTopics(ctx)
		return slices.Collect(maps.Keys(topics)), err
	}
	session, err := a.session(ctx)
	if err != nil {
		return nil, err
	}
	return session.Topics().Names()
}
