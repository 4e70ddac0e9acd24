package mongodb

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rotatord/rotatord/internal/cluster"
	"github.com/rotatord/rotatord/internal/plain"
	"github.com/rotatord/rotatord/internal/slice"
)

const (
	// maxLag is where the server's own flow control begins. An idle set writes as often, so less would flap.
	maxLag = 10 * time.Second
	// closeLag is what an heir can make up while writes wait for it. Lag comes in whole seconds.
	closeLag = 2 * time.Second
	// missedHeartbeats mark a member that hangs, which the set itself calls healthy for 10 s or more.
	missedHeartbeats = 3
)

// reports holds what the members have said, and why others said nothing, by node id.
type reports struct {
	said   []report
	silent map[string]error
}

// best returns the report of the latest primary, or else of whoever hears of one, or else hears most.
func (rs reports) best() report {
	rank := func(r report) []int64 {
		hears := func(whom func(progress) bool) int64 { return int64(len(slice.Filter(r.status.Members, whom))) }
		return []int64{
			min(1, hears(progress.leads)),
			r.status.Term,
			hears(func(p progress) bool { return p.Self && p.leads() }),
			hears(func(p progress) bool { return p.Health > 0 }),
		}
	}
	return slices.MaxFunc(rs.said, func(a, b report) int { return slices.Compare(rank(a), rank(b)) })
}

// sighting is a member as the best report has it, brought up to date by its own.
type sighting struct {
	member
	progress progress
	version  string
	absence  string // why it is absent, if it is
}

func (rs reports) sight(view report, m member) sighting {
	p := first(view.status.Members, func(p progress) bool { return p.ID == m.ID })
	own := first(rs.said, func(r report) bool { return r.self().Self && r.self().ID == m.ID })
	if self := own.self(); self.Self && p.Health > 0 {
		p.StateStr, p.SyncSourceHost = self.StateStr, self.SyncSourceHost
		if self.Optime.At.After(p.Optime.At) {
			p.Optime = self.Optime
		}
	}
	s := sighting{member: m, progress: p, version: own.version}
	quiet := view.status.Date.Sub(p.LastHeartbeat)
	switch {
	case p.Health == 0:
		s.absence = view.self().Name + " cannot reach it" + plain.When(p.LastHeartbeatMessage != "", ": "+p.LastHeartbeatMessage)
	case !p.Self && quiet > missedHeartbeats*time.Duration(view.status.HeartbeatIntervalMillis)*time.Millisecond:
		s.absence = fmt.Sprintf("%s has not heard from it for %s", view.self().Name, quiet.Round(time.Second))
	case rs.silent[m.id()] != nil && (p.leads() || p.StateStr == secondary): // The others may have no users.
		s.absence = rs.silent[m.id()].Error()
	case own.status.Term > view.status.Term:
		s.absence = "it knows of a later election than " + view.self().Name
	case !slices.Contains([]string{primary, secondary, arbiter, recovering, startup2, rollback}, p.StateStr):
		s.absence = "its state is " + p.StateStr
	}
	return s
}

// cluster reads the reports, of which there is at least one.
func (rs reports) cluster() cluster.Cluster {
	view := rs.best()
	seen := slice.Map(view.config.Members, func(m member) sighting { return rs.sight(view, m) })
	// A primary that steps down prefers the highest priority too.
	slices.SortStableFunc(seen, func(a, b sighting) int { return cmp.Compare(b.Priority, a.Priority) })
	var leader *sighting
	for i, s := range seen {
		if s.absence == "" && s.progress.leads() && (leader == nil || s.progress.Self) {
			leader = &seen[i]
		}
	}

	c := cluster.Cluster{ID: view.config.id()}
	voters := cluster.Quorum{One: "voter", Many: "voters", Are: "healthy"}
	writers := cluster.Quorum{One: "voter with current data", Many: "voters with current data", Are: "caught up"}
	electable := cluster.Quorum{One: "electable member", Many: "electable members", Are: "caught up", Needs: 1}
	bearers := 0
	for _, s := range seen {
		n := s.node(leader)
		c.Nodes = append(c.Nodes, n)
		join := func(q *cluster.Quorum, belongs, ready bool) {
			if belongs {
				q.Nodes = append(q.Nodes, n.ID)
			}
			if belongs && ready {
				q.Ready = append(q.Ready, n.ID)
			}
		}
		bearer := s.Votes > 0 && !s.ArbiterOnly
		if bearer {
			bearers++
		}
		// A member that is catching up still votes, and a delayed one acknowledges too late for any client.
		join(&voters, s.Votes > 0, n.State != cluster.Absent)
		join(&writers, bearer && s.delay() == 0, n.State == cluster.Serving)
		join(&electable, s.electable(), n.State == cluster.Serving)
	}
	voters.Needs = cluster.Majority(len(voters.Nodes))
	for i, s := range seen {
		// At an address that the set does not know, a member has no vote.
		c.Nodes[i].Anchor = plain.When(s.Votes > 0 && voters.Tight(), "that takes a primary, and there is none without its vote")
	}
	writers.Needs = min(voters.Needs, bearers)
	c.Quorums = []cluster.Quorum{voters, writers, electable}

	switch {
	case leader == nil:
		c.Trouble = "the replica set has no primary"
	case len(voters.Ready) < voters.Needs:
		c.Trouble = "the primary is not in touch with a majority of the voters"
	case leader.progress.Optime.Term != view.status.Term:
		c.Trouble = "the new primary does not take writes yet"
	}
	return c
}

func (m member) electable() bool { return m.Priority > 0 && !m.ArbiterOnly }

func (s sighting) node(leader *sighting) cluster.Node {
	n := cluster.Node{ID: s.id(), Name: s.Host, Hosts: []string{s.host()}, Role: s.role(), Version: s.version}
	if s.absence != "" {
		n.Problem = s.absence
		return n
	}
	switch p := s.progress; {
	case leader != nil && leader.ID == s.ID:
		n.Leader = true
	case p.leads():
		n.Problem = "it has yet to learn that another member is primary"
	case p.StateStr == startup2:
		n.Problem = "it is starting, or in its initial sync"
	case p.StateStr == recovering:
		n.Problem = "it is recovering; if that lasts, it is in maintenance or has fallen off the oplog"
	case p.StateStr == rollback:
		n.Problem = "it is rolling back writes that the primary lacks"
	case p.StateStr == secondary && leader != nil:
		latest := leader.progress.Optime
		lag := max(0, time.Duration(int64(latest.At.T)-int64(p.Optime.At.T))*time.Second-s.delay())
		n.Lag = lag.String()
		switch {
		case lag > maxLag:
			n.Problem = fmt.Sprintf("it is %s behind the primary%s", lag, plain.When(s.delay() > 0, ", beyond its delay"))
		case lag > closeLag && p.SyncSourceHost == "":
			n.Problem = "it has not found a member to copy from"
		case p.Optime.Term < latest.Term && s.delay() == 0: // It may yet have to roll back.
			n.Problem = "it has copied nothing from the present primary"
		default:
			n.Heir = s.electable() && lag <= closeLag
		}
	}
	if n.State = cluster.Serving; n.Problem != "" {
		n.State = cluster.CatchingUp
	}
	return n
}

func (s sighting) role() string {
	role := strings.ToLower(s.progress.StateStr)
	if s.progress.Health == 0 {
		role = "unreachable"
	}
	return role + plain.When(s.Hidden, ", hidden") + plain.When(s.delay() > 0, ", delayed") + plain.When(s.Votes == 0, ", non-voting")
}
