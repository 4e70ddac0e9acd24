package cluster

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/rotatord/rotatord/internal/slice"
)

// Seat names a node of a cluster.
type Seat struct{ Cluster, Node string }

// Instance is what a survey is told of a member of the fleet.
type Instance struct {
	Member  string
	Address string
	// Up says that it runs with its volumes. No other is asked: its address may be somebody else's.
	Up bool
	// Seat is the one that the member had before its batch, if that is known.
	Seat Seat
	// Addresses lists those of its instances, past and present, that the cluster may know it by.
	Addresses []string
}

// Reply is how an instance has answered the question who it is.
type Reply int

const (
	// Unasked: it is not up.
	Unasked Reply = iota
	// Named: it has named its seat.
	Named
	// Refused: its host says that no server listens.
	Refused
	// Stranger: a server answers, but not as a node of the member's cluster.
	Stranger
	// Unclear: a timeout, wrong credentials, or anything else that says nothing of the server.
	Unclear
)

// Place is where a survey has found a member.
type Place struct {
	Instance
	Reply Reply
	// Cause says why, unless the reply is Named.
	Cause string
}

// Abilities is what a service does besides being surveyed.
type Abilities struct{ HandOver, Readdress, Prepare, Rebalance bool }

// Survey is all of a fleet's clusters at one moment. The zero value is that of a fleet without a service.
type Survey struct {
	Places   map[string]Place // by member
	Clusters []Cluster
	Can      Abilities
}

// NewSurvey finds a seat for each place that has named none, by its address or a former one.
func NewSurvey(places []Place, clusters []Cluster, can Abilities) Survey {
	s := Survey{Places: map[string]Place{}, Clusters: clusters, Can: can}
	for _, p := range places {
		s.Places[p.Member] = p
		if _, _, seated := s.Find(p.Member); p.Reply == Named && !seated {
			p.Reply, p.Cause = Stranger, fmt.Sprintf("it calls itself %s, and its cluster has no such member", p.Seat.Node)
		}
		p.Seat = cmp.Or(p.Seat,
			s.seat(func(n Node) bool { return slices.Contains(n.Hosts, p.Address) }),
			// A node that works at a former address is somebody else.
			s.seat(func(n Node) bool { return n.State == Absent && len(p.Among(n.Hosts)) > 0 }))
		s.Places[p.Member] = p
	}
	return s
}

func (s Survey) seat(is func(Node) bool) Seat {
	for _, c := range s.Clusters {
		if i := slices.IndexFunc(c.Nodes, is); i >= 0 {
			return Seat{c.ID, c.Nodes[i].ID}
		}
	}
	return Seat{}
}

// Among returns the hosts that are, or have been, the member's address.
func (in Instance) Among(hosts []string) []string {
	return slice.Filter(hosts, func(host string) bool { return host == in.Address || slices.Contains(in.Addresses, host) })
}

// Former returns an address that a member has given up, and of which its cluster has yet to be told.
func (s Survey) Former(member string) string {
	_, n, _ := s.Find(member)
	p := s.Places[member]
	if former := slice.Filter(p.Among(n.Hosts), func(host string) bool { return host != p.Address }); len(former) > 0 && p.Up && s.Can.Readdress {
		return former[0]
	}
	return ""
}

// Complete reports whether every member has named its seat, so that the fleet has no other cluster.
func (s Survey) Complete() bool {
	return !slices.ContainsFunc(slices.Collect(maps.Values(s.Places)), func(p Place) bool { return p.Reply != Named })
}

// Cluster returns the cluster with an id.
func (s Survey) Cluster(id string) (Cluster, bool) {
	if i := slices.IndexFunc(s.Clusters, func(c Cluster) bool { return c.ID == id }); i >= 0 {
		return s.Clusters[i], true
	}
	return Cluster{}, false
}

// Find returns a member's node. Its cluster may be known without it, as some forget a node that is down.
func (s Survey) Find(member string) (c Cluster, n Node, seated bool) {
	seat := s.Places[member].Seat
	c, _ = s.Cluster(seat.Cluster)
	if i := slices.IndexFunc(c.Nodes, func(n Node) bool { return n.ID == seat.Node }); i >= 0 {
		return c, c.Nodes[i], true
	}
	return c, Node{}, false
}

// Leads reports whether a member's node is its cluster's leader.
func (s Survey) Leads(member string) bool {
	_, n, _ := s.Find(member)
	return n.Leader
}

// Problem says why a member is not known to serve, and whether its server is known to have failed.
func (s Survey) Problem(member string) (text string, failed bool) {
	p := s.Places[member]
	switch c, n, seated := s.Find(member); {
	case s.Former(member) != "" && p.Reply != Refused:
		return fmt.Sprintf("its cluster still knows it as %s, and not as %s", s.Former(member), p.Address), false
	case p.Reply == Named && n.State == Serving:
		return "", false
	case p.Reply == Named:
		// In a cluster that is short of others, a sound server is cut off too.
		rest := Part{Cluster: c, Going: []Node{n}}
		return n.Problem, n.State == Absent && slice.All(rest.Short(), Quorum.Tight)
	case p.Reply == Refused && !seated && len(s.Clusters) > 0:
		return p.Cause + ", and the cluster has no member at that address", true
	case p.Reply == Refused && n.State == CatchingUp: // some listen only once they have recovered
		return n.Problem, false
	case p.Reply == Refused:
		return p.Cause, n.State == Absent // if the cluster sees it work, only rotatord is locked out
	}
	return p.Cause, false
}

// Part is some members that share a cluster.
type Part struct {
	Cluster
	Members []string
	// Going has the nodes of those members that the cluster still lists.
	Going []Node
}

// Parts sorts members by cluster, and leaves out those whose cluster is not known.
func (s Survey) Parts(members []string) (parts []Part) {
	for _, c := range s.Clusters {
		part := Part{Cluster: c}
		for _, member := range members {
			if of, n, seated := s.Find(member); of.ID == c.ID {
				if part.Members = append(part.Members, member); seated {
					part.Going = append(part.Going, n)
				}
			}
		}
		if len(part.Members) > 0 {
			parts = append(parts, part)
		}
	}
	return parts
}
