package kafka

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rotatord/rotatord/internal/cluster"
	"github.com/rotatord/rotatord/internal/plain"
	"github.com/rotatord/rotatord/internal/slice"
)

// view is all that a survey has heard.
type view struct {
	id       string
	metadata *kmsg.MetadataResponse
	minISR   map[string]int // by topic; one that has just been deleted has none
	quorum   *quorum        // nil without KRaft, and when stale
	peers    []string       // the ids of the fleet's brokers that answer
	dead     []int32        // those that are listed, and refuse connections
	// stale says why the metadata may be out of date.
	stale error
}

func name(id int32) string { return strconv.Itoa(int(id)) }

// facts is what a view says of one node.
type facts struct {
	broker, voter, listed, dead bool
	hosts                       []string
	// behind has the partitions whose ISR it is missing from, and offline those that are on a failed disk.
	behind, offline tally
}

func (f *facts) up() bool { return f.listed && !f.dead }

// tally counts partitions, and remembers the first.
type tally struct {
	count int
	first partition
}

func (t *tally) add(p partition) {
	if t.count++; t.count == 1 {
		t.first = p
	}
}

func (t tally) String() string {
	return t.first.String() + plain.When(t.count > 1, " and "+plain.Count(t.count-1, "other partition"))
}

type partition struct {
	topic string
	*kmsg.MetadataResponseTopicPartition
}

func (p partition) String() string { return fmt.Sprintf("%s-%d", p.topic, p.Partition) }

// awaitsElection reports whether its preferred replica could lead, and does not.
func (p partition) awaitsElection() bool {
	return len(p.Replicas) > 0 && p.Leader != p.Replicas[0] && slices.Contains(p.ISR, p.Replicas[0])
}

// partitionsOf puts them in order, so that each survey names the same examples.
func partitionsOf(topics []kmsg.MetadataResponseTopic) (all []partition) {
	for _, t := range topics {
		for i := range t.Partitions {
			all = append(all, partition{*t.Topic, &t.Partitions[i]})
		}
	}
	slices.SortFunc(all, func(a, b partition) int {
		return cmp.Or(cmp.Compare(a.topic, b.topic), cmp.Compare(a.Partition, b.Partition))
	})
	return all
}

// roster has every node that a view names anywhere: metadata lists only the brokers that are up.
type roster map[int32]*facts

func (r roster) of(id int32) *facts {
	if r[id] == nil {
		r[id] = &facts{}
	}
	return r[id]
}

func (v view) roster(partitions []partition) roster {
	r := roster{}
	for _, b := range v.metadata.Brokers {
		r[b.NodeID] = &facts{broker: true, listed: true, dead: slices.Contains(v.dead, b.NodeID), hosts: []string{b.Host}}
	}
	for _, peer := range v.peers {
		if id, err := strconv.ParseInt(peer, 10, 32); err == nil {
			r.of(int32(id)).broker = true
		}
	}
	for _, p := range partitions {
		for _, id := range p.Replicas {
			f := r.of(id)
			f.broker = true
			if slices.Contains(p.OfflineReplicas, id) {
				f.offline.add(p)
			}
			if !slices.Contains(p.ISR, id) {
				f.behind.add(p)
			}
		}
	}
	if v.quorum != nil {
		for _, voter := range v.quorum.CurrentVoters {
			r.of(voter.ReplicaID).voter = true
		}
		for _, n := range v.quorum.nodes {
			for _, l := range n.Listeners {
				r.of(n.NodeID).hosts = append(r.of(n.NodeID).hosts, l.Host)
			}
		}
	}
	return r
}

func describe(v view) cluster.Cluster {
	c := cluster.Cluster{ID: v.id}
	if v.stale != nil {
		c.Trouble = v.stale.Error()
	}
	partitions := partitionsOf(slice.Filter(v.metadata.Topics, func(t kmsg.MetadataResponseTopic) bool { return v.minISR[*t.Topic] > 0 }))
	r := v.roster(partitions)
	// A lone broker has no partition that counts, and still cannot be spared.
	brokers := cluster.Quorum{One: "broker", Many: "brokers", Are: "up", Needs: 1}
	controllers := cluster.Quorum{One: "controller", Many: "controllers", Are: "caught up"}
	for _, id := range slices.Sorted(maps.Keys(r)) {
		f := r[id]
		c.Nodes = append(c.Nodes, v.node(id, f))
		if f.broker {
			join(&brokers, id, f.up())
		}
		if f.voter {
			join(&controllers, id, !f.dead && v.quorum.caughtUp(name(id)))
		}
	}
	c.Quorums = append(v.inSyncReplicas(partitions, r), brokers)
	if v.quorum != nil {
		controllers.Needs = cluster.Majority(len(controllers.Nodes))
		c.Quorums = append(c.Quorums, controllers)
	}
	return c
}

func join(q *cluster.Quorum, id int32, ready bool) {
	if q.Nodes = append(q.Nodes, name(id)); ready {
		q.Ready = append(q.Ready, name(id))
	}
}

// inSyncReplicas has one quorum for all partitions that stand alike. It leaves out those that could never spare a replica.
func (v view) inSyncReplicas(partitions []partition, r roster) (quorums []cluster.Quorum) {
	seen := map[string]bool{}
	for _, p := range partitions {
		q := cluster.Quorum{Are: "in sync", Needs: v.minISR[p.topic]}
		if len(p.Replicas) <= q.Needs {
			continue
		}
		for _, id := range slices.Sorted(slices.Values(p.Replicas)) {
			join(&q, id, r[id].up() && slices.Contains(p.ISR, id) && !slices.Contains(p.OfflineReplicas, id))
		}
		if key := fmt.Sprint(q.Nodes, q.Ready, q.Needs); !seen[key] {
			seen[key], q.One, q.Many = true, "replica of "+p.String(), "replicas of "+p.String()
			quorums = append(quorums, q)
		}
	}
	return quorums
}

func (v view) node(id int32, f *facts) cluster.Node {
	n := cluster.Node{ID: name(id), Name: name(id), Hosts: slice.Distinct(f.hosts)}
	if v.quorum != nil {
		n.Leader = id == v.quorum.LeaderID
	} else {
		n.Leader = id == v.metadata.ControllerID && v.stale == nil
	}
	controls := f.voter || n.Leader
	n.Role = plain.When(f.broker, "broker") + plain.When(f.broker && controls, ", ") + plain.When(n.Leader, "active ") + plain.When(controls, "controller")
	if f.up() {
		n.Lag = plain.Count(f.behind.count, "partition")
	}
	n.State, n.Problem = v.state(n.ID, f)
	return n
}

func (v view) state(id string, f *facts) (cluster.State, string) {
	fetches := v.quorum != nil && v.quorum.fetches(id)
	switch {
	case f.dead:
		return cluster.Absent, "it refuses connections"
	case f.broker && !f.listed && fetches:
		return cluster.CatchingUp, "it runs, and is still fenced: it may be recovering its logs"
	case f.broker && !f.listed:
		return cluster.Absent, "the cluster does not list it as alive"
	case f.offline.count > 0:
		return cluster.Absent, "it has lost the log directory of " + f.offline.String()
	case f.voter && !fetches:
		return cluster.Absent, "it does not fetch from the active controller"
	case f.behind.count > 0:
		return cluster.CatchingUp, "it is not in sync for " + f.behind.String()
	case f.voter && !v.quorum.caughtUp(id):
		return cluster.CatchingUp, "it is behind the active controller"
	}
	return cluster.Serving, ""
}
