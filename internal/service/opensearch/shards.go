package opensearch

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/rotatord/rotatord/internal/cluster"
	"github.com/rotatord/rotatord/internal/slice"
)

type shardID struct {
	Index  string `json:"index"`
	Number int    `json:"shard"`
}

type shard struct {
	shardID
	copies []shardCopy
}

type shardCopy struct {
	State, Node string
	Primary     bool
	SearchOnly  bool // it can never become the primary
	Unassigned  struct {
		Details string
		Delayed bool // it waits for a node that has left
	} `json:"unassigned_info"`
}

// started holds for a copy that is moving too: it serves until its successor has started.
func (c shardCopy) started() bool      { return c.State == "STARTED" || c.State == "RELOCATING" }
func (c shardCopy) initializing() bool { return c.State == "INITIALIZING" }
func (c shardCopy) unassigned() bool   { return c.State == "UNASSIGNED" }

// leftBy returns the node whose leaving has made a copy unassigned.
func (c shardCopy) leftBy() (id string, left bool) {
	id, left = strings.CutPrefix(c.Unassigned.Details, "node_left [")
	return strings.TrimSuffix(id, "]"), left && c.unassigned()
}

func (s state) shards() (all []shard) {
	for name, index := range s.Routing.Indices {
		for number, copies := range index.Shards {
			all = append(all, shard{shardID{name, number}, copies})
		}
	}
	slices.SortFunc(all, func(a, b shard) int { return cmp.Or(cmp.Compare(a.Index, b.Index), cmp.Compare(a.Number, b.Number)) })
	return all
}

func (s shard) red() bool {
	return slices.ContainsFunc(s.copies, func(c shardCopy) bool { return c.Primary && !c.started() })
}

func (s shard) mayAwaitUpgrade() bool {
	return !s.red() && slices.ContainsFunc(s.copies, shardCopy.unassigned) &&
		slice.All(s.copies, func(c shardCopy) bool { return c.started() || c.unassigned() && !c.Unassigned.Delayed })
}

// explanation says what keeps an unassigned replica from each node.
type explanation struct {
	Nodes []struct {
		Deciders []struct{ Decider, Decision string }
	} `json:"node_allocation_decisions"`
}

// awaitsUpgrade reports whether no node would take a replica now, and enough would once they are upgraded.
func (e explanation) awaitsUpgrade(replicas int) bool {
	tooOld := 0
	for _, n := range e.Nodes {
		var old, barred bool
		for _, d := range n.Deciders {
			switch {
			case d.Decision != "NO", d.Decider == "enable": // which is what Prepare sets
			case d.Decider == "node_version", d.Decider == "index_version":
				old = true
			default:
				barred = true
			}
		}
		switch {
		case barred:
		case old:
			tooOld++
		default:
			return false
		}
	}
	return tooOld >= replicas
}

// lacks reports whether a shard is short of a copy, other than one that only going on with an upgrade can bring.
func (v view) lacks(s shard) bool {
	missing := len(slice.Filter(s.copies, func(c shardCopy) bool { return !c.started() }))
	return missing > 0 && !v.explained[s.shardID].awaitsUpgrade(missing)
}

// copyQuorums has one quorum for all the shards whose copies lie alike.
func copyQuorums(shards []shard, present func(id string) bool) (quorums []cluster.Quorum) {
	seen := map[string]bool{}
	for _, s := range shards {
		q := cluster.Quorum{Are: "started", Needs: 1}
		for _, c := range s.copies {
			if c.SearchOnly {
				continue
			}
			// A copy without a node belongs too, or its index would look like one that has no replica.
			q.Nodes = append(q.Nodes, cmp.Or(c.Node, "unassigned"))
			if c.started() && present(c.Node) {
				q.Ready = append(q.Ready, c.Node)
			}
		}
		slices.Sort(q.Nodes)
		slices.Sort(q.Ready)
		if key := fmt.Sprint(q.Nodes, q.Ready); len(q.Nodes) > 0 && !seen[key] {
			seen[key] = true
			q.One, q.Many = "copy of "+s.String(), "copies of "+s.String()
			quorums = append(quorums, q)
		}
	}
	return quorums
}

func (id shardID) String() string { return fmt.Sprintf("shard %d of index %s", id.Number, id.Index) }
