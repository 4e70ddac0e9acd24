package opensearch

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"

	"github.com/rotatord/rotatord/internal/cluster"
	"github.com/rotatord/rotatord/internal/plain"
	"github.com/rotatord/rotatord/internal/slice"
)

func (v view) cluster() cluster.Cluster {
	shards := v.shards()
	ids := slices.Concat(slices.Collect(maps.Keys(v.Nodes)), v.voters)
	initializing := map[string]int{}
	for _, s := range shards {
		for _, c := range s.copies {
			if c.initializing() {
				initializing[c.Node]++
			} else if id, left := c.leftBy(); left {
				ids = append(ids, id)
			}
		}
	}
	witnesses := slice.Index(v.witnesses, func(w witness) string { return w.peer.Node })
	ids = slices.AppendSeq(ids, maps.Keys(witnesses))

	c := cluster.Cluster{ID: v.source.peer.Cluster, OneWay: true}
	present := map[string]bool{}
	for _, id := range slice.Distinct(ids) {
		n := v.node(id, witnesses[id], initializing[id])
		c.Nodes, present[id] = append(c.Nodes, n), n.State != cluster.Absent
	}
	slices.SortFunc(c.Nodes, func(a, b cluster.Node) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID)) })

	isPresent := func(id string) bool { return present[id] }
	voters := cluster.Quorum{
		One: "voting manager", Many: "voting managers", Are: "in the cluster",
		Nodes: v.voters, Ready: slice.Filter(v.voters, isPresent), Needs: cluster.Majority(len(v.voters)),
	}
	c.Quorums = append([]cluster.Quorum{voters}, copyQuorums(shards, isPresent)...)
	c.Trouble = v.trouble(shards, voters, isPresent)
	return c
}

// node describes one node. Its witness is zero if it is no peer.
func (v view) node(id string, own witness, initializing int) cluster.Node {
	listed, joined := v.Nodes[id]
	info, reached := v.reached[id]
	if !reached {
		info = v.apart[id]
	}
	host, _, _ := net.SplitHostPort(listed.Address) // A node that has left has none.
	n := cluster.Node{
		ID: id, Name: cmp.Or(listed.Name, info.Name, id), Version: info.Version, Leader: id == v.Manager,
		Hosts: slice.Distinct(slice.Filter([]string{host, info.Host}, func(h string) bool { return h != "" })),
	}
	n.Role = info.role(n.Leader)
	heard := own.UUID != ""
	switch {
	case heard && own.UUID != noUUID && own.UUID != v.source.UUID:
		n.Problem = "it belongs to another cluster of the same name; has it started without its data?"
	case v.Manager == "":
		n.Problem = "it has found no manager"
	case heard && (!joined || own.Manager == ""):
		n.Problem = "it answers, but has not joined the cluster"
	case !joined:
		n.Problem = "it has left the cluster"
	case !reached:
		n.Problem = "it does not answer the other nodes"
	case initializing > 0:
		n.State, n.Lag = cluster.CatchingUp, plain.Count(initializing, "shard")
		n.Problem = "it is still recovering " + n.Lag
	default:
		n.State, n.Lag = cluster.Serving, "0 shards"
	}
	return n
}

func (n nodeInfo) role(elected bool) string {
	var words []string
	if elected {
		words = append(words, "elected manager")
	} else if slices.Contains(n.Roles, "cluster_manager") || slices.Contains(n.Roles, "master") {
		words = append(words, "manager-eligible")
	}
	if slices.ContainsFunc(n.Roles, func(r string) bool { return strings.HasPrefix(r, "data") }) {
		words = append(words, "data")
	}
	if len(words) == 0 && n.Version != "" {
		return "coordinating"
	}
	return strings.Join(words, ", ")
}

func (v view) trouble(shards []shard, voters cluster.Quorum, present func(id string) bool) string {
	switch {
	case v.Manager == "":
		return "the cluster has no elected manager"
	case !present(v.Manager):
		return "the elected manager does not answer"
	case len(voters.Ready) < voters.Needs:
		return fmt.Sprintf("only %d of the %d voting managers can be reached", len(voters.Ready), len(voters.Nodes))
	case len(v.Blocks.Global) > 0: // Until it has recovered its state, a cluster lists no shards at all.
		return "the cluster is blocked: " + v.Blocks.Global[slices.Min(slices.Collect(maps.Keys(v.Blocks.Global)))].Description
	}
	if red := slice.Filter(shards, shard.red); len(red) > 0 {
		return fmt.Sprintf("the cluster is red: %s has no started primary", red[0])
	}
	if i := slices.IndexFunc(shards, v.lacks); i >= 0 {
		how := "unassigned"
		if !slices.ContainsFunc(shards[i].copies, shardCopy.unassigned) {
			how = "still recovering"
		}
		return fmt.Sprintf("the cluster is yellow: a replica of %s is %s", shards[i], how)
	}
	// A copy on a node that hangs counts as started until the manager gives that node up.
	for _, s := range shards {
		for _, c := range s.copies {
			if c.started() && !present(c.Node) {
				return fmt.Sprintf("node %s holds a copy of %s, but is out of touch with the cluster", v.Nodes[c.Node].Name, s)
			}
		}
	}
	return ""
}

func (v view) mixed() bool {
	versions := map[string]bool{}
	for _, n := range v.reached {
		versions[n.Version] = true
	}
	return len(versions) > 1
}
