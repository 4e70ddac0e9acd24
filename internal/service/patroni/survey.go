package patroni

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/rotatord/rotatord/internal/cluster"
	"github.com/rotatord/rotatord/internal/plain"
	"github.com/rotatord/rotatord/internal/service/driver"
	"github.com/rotatord/rotatord/internal/slice"
)

const (
	defaultMaxLag = 1 << 20
	// servingLag is one WAL segment. A burst of writes puts a sound replica further behind than an heir may be.
	servingLag = 16 << 20
)

// survey is all that a cluster has answered.
type survey struct {
	peers   []driver.Peer
	roster  roster
	config  config
	answers map[string]answer // by member
}

type answer struct {
	status
	err error
}

func (s survey) cluster() cluster.Cluster {
	c := cluster.Cluster{ID: s.peers[0].Cluster}
	members := slices.SortedFunc(slices.Values(s.roster.Members), func(a, b member) int {
		return cmp.Or(cmp.Compare(b.priority(), a.priority()), cmp.Compare(a.Name, b.Name))
	})
	c.Nodes = slice.Map(members, s.node)
	for _, p := range s.peers {
		if !slices.ContainsFunc(c.Nodes, func(n cluster.Node) bool { return n.ID == p.Node }) {
			c.Nodes = append(c.Nodes, cluster.Node{ID: p.Node, Name: p.Node, Hosts: []string{p.Address}, Problem: "it is not registered in the cluster's DCS"})
		}
	}
	c.Quorums, c.Trouble = s.quorums(members, c.Nodes), s.trouble()
	return c
}

func (s survey) node(m member) cluster.Node {
	own := s.answers[m.Name]
	n := cluster.Node{ID: m.Name, Name: m.Name, Hosts: m.hosts(), Role: m.Role, Version: own.postgresVersion(), Leader: m.leads()}
	n.State, n.Problem = s.state(m)
	if lag, known := s.lag(m); known && !n.Leader {
		n.Lag = size(lag)
		n.Heir = n.State == cluster.Serving && m.mayLead() && !own.WatchdogFailed &&
			lag <= s.maxLag() && (m.isSynchronous() || !s.synchronous())
	}
	return n
}

func (s survey) state(m member) (cluster.State, string) {
	switch own := s.answers[m.Name]; {
	case own.err != nil:
		return cluster.Absent, "it does not answer: " + own.err.Error()
	case slices.Contains([]string{"starting", "restarting", "creating replica"}, own.State):
		return cluster.CatchingUp, fmt.Sprintf("its state is %q", own.State)
	case own.State != "running":
		return cluster.Absent, fmt.Sprintf("its state is %q", own.State)
	case own.Unlocked && s.roster.leader().Name != "":
		return cluster.Absent, "it sees no leader in the DCS, and may be cut off from it"
	case m.leads() && !own.isPrimary() && own.Role != "standby_leader":
		return cluster.CatchingUp, "it holds the leader's lock, and is not promoted"
	case m.leads():
		return cluster.Serving, ""
	case own.isPrimary():
		return cluster.Absent, "it runs as a primary without the leader's lock"
	}
	return s.replicaState(m)
}

func (s survey) replicaState(m member) (cluster.State, string) {
	own, leader := s.answers[m.Name], s.answers[s.roster.leader().Name]
	lag, known := s.lag(m)
	switch stream := s.streams()[m.Name]; {
	case !known:
		return cluster.CatchingUp, "it has no running leader to follow"
	case own.ReplicationState == "in archive recovery":
		return cluster.CatchingUp, "it replays the archive, and does not stream yet"
	case stream == "" || own.deniesStreaming():
		return cluster.Absent, "it runs, but does not stream from the leader"
	case own.Timeline != leader.Timeline:
		return cluster.CatchingUp, fmt.Sprintf("it is on timeline %d, and the leader on %d", own.Timeline, leader.Timeline)
	case own.Xlog.Paused:
		return cluster.CatchingUp, "its replay is paused"
	case stream == "catchup" || lag > max(s.maxLag(), servingLag):
		return cluster.CatchingUp, "it is " + size(lag) + " behind the leader"
	}
	return cluster.Serving, ""
}

// streams returns the state of each stream that starts at the leader, directly or in a cascade, by its receiver.
func (s survey) streams() map[string]string {
	states := map[string]string{}
	var follow func(sender string)
	follow = func(sender string) {
		for _, r := range s.answers[sender].Replication {
			if states[r.Name] == "" && (r.State == "streaming" || r.State == "catchup") {
				states[r.Name] = r.State
				follow(r.Name)
			}
		}
	}
	follow(s.roster.leader().Name)
	return states
}

func (s survey) lag(m member) (bytes int64, known bool) {
	own, leader := s.answers[m.Name].Xlog, s.answers[s.roster.leader().Name].Xlog
	head, reached := max(leader.Location, leader.Replayed), own.Replayed
	// That is how a delayed replica is tagged, which is never meant to replay all that it has.
	if !m.mayLead() && m.Tags.NoLoadBalance.on() {
		reached = own.Received
	}
	return max(0, head-reached), head > 0 && reached > 0
}

func (s survey) maxLag() int64 { return int64(s.config.MaxLag.number(defaultMaxLag)) }

// synchronous is never true of a standby cluster, where the setting has no effect.
func (s survey) synchronous() bool {
	return s.config.Synchronous.on() && s.roster.leader().Role != "standby_leader"
}

// quorums gets each member's node at the same index.
func (s survey) quorums(members []member, nodes []cluster.Node) []cluster.Quorum {
	candidates := cluster.Quorum{One: "candidate for leader", Many: "candidates for leader", Are: "fit to lead", Needs: 1}
	copies := cluster.Quorum{One: "member for synchronous commits", Many: "members for synchronous commits", Are: "healthy"}
	join := func(q *cluster.Quorum, id string, ready bool) {
		if q.Nodes = append(q.Nodes, id); ready {
			q.Ready = append(q.Ready, id)
		}
	}
	streamsFromLeader := func(m member) bool {
		return !slices.ContainsFunc(members, func(from member) bool {
			return from.Name == string(m.Tags.ReplicateFrom) && from.Name != m.Name && !from.leads()
		})
	}
	for i, m := range members {
		serving := nodes[i].State == cluster.Serving
		if m.leads() || m.mayLead() && (m.maySync() || !s.synchronous()) {
			join(&candidates, m.Name, nodes[i].Heir || m.leads() && serving)
		}
		if m.leads() || m.maySync() && streamsFromLeader(m) {
			join(&copies, m.Name, serving)
		}
	}
	if !s.synchronous() {
		return []cluster.Quorum{candidates}
	}
	// Patroni makes do with the standbys that there are, and only strict mode insists on one.
	// To ask for more would pass off a cluster with a member away, which is not listed, as too small for good.
	copies.Needs = min(1+s.config.SyncCount.number(1), len(copies.Nodes)-1)
	if s.config.Strict.on() {
		copies.Needs = max(copies.Needs, 2)
	}
	return []cluster.Quorum{candidates, copies}
}

func (s survey) trouble() string {
	addresses := map[string]string{}
	for _, p := range s.peers {
		if other, taken := addresses[p.Node]; taken {
			return fmt.Sprintf("the instances at %s and %s are both named %s", other, p.Address, p.Node)
		}
		addresses[p.Node] = p.Address
	}
	primaries := slice.Filter(slices.Sorted(maps.Keys(s.answers)), func(name string) bool { return s.answers[name].isPrimary() })
	leader := s.roster.leader()
	switch state, problem := s.state(leader); {
	case len(primaries) > 1:
		return "more than one member runs as a primary: " + plain.List(primaries)
	case s.roster.Pause:
		return "the cluster is paused"
	case leader.Name == "":
		return "the cluster has no leader"
	case state != cluster.Serving:
		return fmt.Sprintf("the leader %s does not serve: %s", leader.Name, problem)
	case s.roster.Scheduled.At != "":
		return "a switchover is scheduled for " + s.roster.Scheduled.At
	}
	return ""
}

func size(bytes int64) string {
	switch {
	case bytes < 10<<10:
		return fmt.Sprintf("%d B", bytes)
	case bytes < 10<<20:
		return fmt.Sprintf("%d kB", bytes>>10)
	}
	return fmt.Sprintf("%d MB", bytes>>20)
}
