package decide

import (
	"fmt"
	"maps"
	"slices"

	"github.com/rotatord/rotatord/internal/cluster"
	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/plain"
	"github.com/rotatord/rotatord/internal/slice"
)

// The gate's rules about the cluster, and the findings that foresee them.

// hooked reports whether before_stop may be why the leaving instances do not serve.
func (g Going) hooked(s State, o Observed) bool {
	return g.Batch.Hooked && !s.HookSpent && !g.Batch.OutAlready && slices.ContainsFunc(g.Leaving, func(m BatchMember) bool {
		failsACheck := slices.ContainsFunc(g.Problems[m.Key].Fails, func(name string) bool { return !isGroup(g.Batch, name) })
		return failsACheck || o.Clusters.Places[m.Key].Reply == cluster.Refused
	})
}

// Missed returns the leaving members whose servers are not known to have failed by themselves.
func (g Going) Missed(s State, o Observed) []string {
	return slice.Filter(slice.Map(g.Serving(o.Fleet), func(m BatchMember) string { return m.Key }), func(key string) bool {
		_, failed := o.Clusters.Problem(key)
		return !g.Problems[key].Signal.own() && (!failed || g.hooked(s, o))
	})
}

func cannotSpare(f config.Fleet, s State, o Observed, g Going) string {
	if f.Service == nil || s.Request.IgnoreHealth {
		return ""
	}
	members := g.Missed(s, o)
	for _, key := range members {
		problem, failed := o.Clusters.Problem(key)
		if c, _, _ := o.Clusters.Find(key); c.ID == "" && !failed {
			return fmt.Sprintf("%s may not go, as nothing is known of its cluster: %s", key, problem)
		}
	}
	if why := objection(f, o, members, g.hooked(s, o)); why != "" || g.hooked(s, o) || !o.Clusters.Can.HandOver {
		return why
	}
	for _, part := range o.Clusters.Parts(members) {
		// Whoever has accepted that a quorum fails has no use for an heir.
		if leader, heirs, leads := part.Succession(); leads && len(heirs) == 0 && len(part.Short()) == 0 {
			return fmt.Sprintf("%s may not go: %s leads, and no other node is fit to take over", plain.List(part.Members), leader.Name)
		}
	}
	return ""
}

// objection says why some members' clusters cannot spare them. Once a hook has stopped their servers, only quorums count.
func objection(f config.Fleet, o Observed, members []string, hooked bool) string {
	for _, part := range o.Clusters.Parts(members) {
		why := ""
		if !hooked && slices.ContainsFunc(part.Going, func(n cluster.Node) bool { return n.State != cluster.Absent }) {
			why = part.Trouble
		}
		accepted := slice.All(part.Members, func(key string) bool { return neverSpared(f, o.Fleet, key, "").Accepted })
		if short := slice.Filter(part.Short(), func(q cluster.Quorum) bool { return !q.Tight() || !accepted }); len(short) > 0 {
			why = part.Lack(short[0]) + o.Clusters.Unready(part, short[0]) + plain.When(why != "", ", and "+why)
		}
		if why != "" {
			return fmt.Sprintf("%s may not go: %s", plain.List(part.Members), why)
		}
	}
	return ""
}

// fitTogether reports whether the quorums could do without some members at once.
func fitTogether(o Observed, members []inventory.Member) bool {
	unknown := slices.ContainsFunc(members, func(m inventory.Member) bool { return o.Clusters.Places[m.Key].Reply == cluster.Unclear })
	return !unknown && slice.All(o.Clusters.Parts(keysOf(members)), func(p cluster.Part) bool { return len(p.Members) == 1 || len(p.Short()) == 0 })
}

// AsksGates returns the members about which the gates of the settings have a say.
func (g Going) AsksGates(f config.Fleet, s State, o Observed) []Subject {
	if len(f.Health.Gates) == 0 || s.Request.IgnoreHealth || g.hooked(s, o) || g.OutAlready(o.Fleet) {
		return nil
	}
	serving := slice.Index(g.Serving(o.Fleet), func(m BatchMember) string { return m.Key })
	return slice.Filter(g.Subjects(f, s.Record, o.Fleet), func(s Subject) bool { return serving[s.Member].Key != "" })
}

func gateIsShut(_ config.Fleet, _ State, _ Observed, g Going) string {
	return g.Shut + plain.When(g.Shut != "" && g.Batch.Hooked, "; if before_stop is why, add a check that fails once it has stopped the service")
}

func unapproved(f config.Fleet, s State, o Observed, g Going) string {
	leaders := slice.Filter(g.Missed(s, o), o.Clusters.Leads)
	return plain.When(s.Batch() != nil && len(leaders) > 0 && AwaitsApproval(f, s.Record),
		plain.List(leaders)+" has become the leader since its batch began, and the leader's turn needs approval")
}

func stillLeads(f config.Fleet, s State, o Observed, g Going) string {
	if all := Handovers(f, s, o, g.Missed(s, o)); g.Stops && len(all) > 0 {
		return fmt.Sprintf("%s has yet to give up the lead", all[0].Leader.Name)
	}
	return ""
}

// AccessFindings says why a survey does not show where every member stands. None of that is about an image.
func AccessFindings(f config.Fleet, s State, o Observed) (found []guard.Finding) {
	v := o.Clusters
	keys := slice.Filter(slices.Sorted(maps.Keys(v.Places)), func(key string) bool { return v.Places[key].Up && !Skipped(f, key) })
	// With --member, a server that is down may be the very reason for the run.
	nobody := len(v.Clusters) == 0 && len(s.Record.Only) == 0 && s.Record.Restore == nil
	for _, key := range keys {
		m, _ := o.Fleet.Member(key)
		switch p := v.Places[key]; {
		case p.Reply == cluster.Stranger:
			found = append(found, guard.Finding{
				Name: guard.NotInCluster, Address: m.Address,
				Cause: fmt.Sprintf("member %s matches no member of a cluster of %s, so nothing shows whether it can be spared: %s", key, f.Service.Kind, p.Cause),
				Fix:   "Have it join its cluster, or leave it out with rollout.skip or terraform.instances",
			})
		case p.Reply == cluster.Unclear, p.Reply == cluster.Refused && nobody:
			found = append(found, guard.Finding{
				Name: guard.ServiceUnreachable, Address: m.Address,
				Cause: fmt.Sprintf("%s cannot be asked on port %d of member %s: %s", f.Service.Kind, f.Service.Port, key, p.Cause),
				Fix:   "See that the server runs and lets this host in, and that port, tls and the credentials in the service block are right",
			})
			if nobody {
				return found // the rest would only say the same
			}
		}
	}
	return found
}

// QuorumFindings names the members that their cluster can never spare or would
// not find again, or else what would stop the first batch now.
func QuorumFindings(f config.Fleet, s State, o Observed, moving []inventory.Member, whole guard.Plan) (found []guard.Finding) {
	for _, m := range moving {
		if _, n, _ := o.Clusters.Find(m.Key); n.Anchor != "" && slices.Contains(n.Hosts, m.Instance.PrivateIP) {
			found = append(found, addressChanges(m, whole, n.Anchor)...)
		}
		for _, part := range o.Clusters.Parts([]string{m.Key}) {
			if tight := slice.Filter(part.Short(), cluster.Quorum.Tight); len(tight) > 0 {
				found = append(found, neverSpared(f, o.Fleet, m.Key, part.Lack(tight[0])))
			}
		}
	}
	first := slice.Filter(keysOf(moving[:1]), func(key string) bool { return o.Problems[key].Text == "" })
	if why := objection(f, o, first, false); why != "" && len(guard.Errors(found)) == 0 && (len(Chosen(s.Record)) == 0 || len(s.Record.Only) == 0 && !anyProblem(o)) {
		found = append(found, guard.Finding{Name: guard.ClusterUnhealthy, Cause: why, Fix: "Let the cluster recover, or repair it; it may have members outside this fleet"})
	}
	return found
}

func addressChanges(m inventory.Member, whole guard.Plan, why string) []guard.Finding {
	if c, planned := whole.Find(m.Address); !planned || c.After.PrivateIP == m.Instance.PrivateIP || len(c.After.Interfaces) > 0 {
		return nil
	}
	return []guard.Finding{{
		Name: guard.AddressChanges, Address: m.Address,
		Cause: fmt.Sprintf("its cluster knows member %s as %s, and could not be told of the new instance's address: %s", m.Key, m.Instance.PrivateIP, why),
		Fix:   "Have the cluster know it by a name that follows it, or give the instance its present address as private_ip",
	}}
}

// AddressWarnings is for a run that ignores health, and so may move members while their cluster can record nothing.
func AddressWarnings(s State, o Observed, moving []inventory.Member, whole guard.Plan) (found []guard.Finding) {
	for _, m := range moving {
		c, _, _ := o.Clusters.Find(m.Key)
		broken := c.ID == "" || slices.ContainsFunc(c.Quorums, func(q cluster.Quorum) bool { return len(q.Ready) < q.Needs })
		if s.Request.IgnoreHealth && broken && o.Clusters.Can.Readdress && slices.Contains(o.Clusters.Places[m.Key].Addresses, m.Instance.PrivateIP) {
			found = append(found, addressChanges(m, whole, "it has no quorum or cannot be asked, and may not find its members again")...)
		}
	}
	return slice.Map(found, func(f guard.Finding) guard.Finding { f.Warning = true; return f })
}

func neverSpared(f config.Fleet, fleet inventory.Fleet, key, lack string) guard.Finding {
	m, _ := fleet.Member(key)
	return f.Accept.Mark([]guard.Finding{{
		Name: guard.CannotSpare, Address: m.Address,
		Cause:   fmt.Sprintf("its cluster can never spare member %s: %s, so clients would be without it until the member is back", key, lack),
		Fix:     "Add members or replicas. If that outage is acceptable, say so in the fleet's block",
		Snippet: f.Accept.Line(guard.Acceptance{Name: guard.CannotSpare}),
	}})[0]
}

// anyProblem reports whether the last round found a member sick, which then goes first.
func anyProblem(o Observed) bool { return o.Problems.have(Unknown, Failing, Down, Crashed) }
