package opensearch

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"

	"github.com/rotatord/rotatord/internal/cluster"
	"github.com/rotatord/rotatord/internal/service/driver"
)

// view is all that one survey has learned.
type view struct {
	state
	source    witness
	witnesses []witness
	voters    []string
	// reached has the nodes that have just answered the source, and apart the other peers, in their own words.
	reached, apart map[string]nodeInfo
	explained      map[shardID]explanation
}

type state struct {
	Manager string `json:"master_node"`
	Blocks  struct {
		Global map[string]struct{ Description string }
	}
	Nodes map[string]struct {
		Name    string
		Address string `json:"transport_address"`
	}
	Routing struct {
		Indices map[string]struct{ Shards map[int][]shardCopy }
	} `json:"routing_table"`
}

// roll has the nodes that have answered a call.
type roll struct {
	Cluster string `json:"cluster_name"`
	Nodes   map[string]nodeInfo
}

type nodeInfo struct {
	Name, Host, Version string
	Roles               []string
}

const (
	statePath = "/_cluster/state/master_node,nodes,blocks,routing_table?filter_path=master_node,blocks.global,nodes.*.name,nodes.*.transport_address," +
		everyCopy + "state," + everyCopy + "primary," + everyCopy + "searchOnly," + everyCopy + "node," + everyCopy + "unassigned_info"
	everyCopy = "routing_table.indices.*.shards.*."
	// A pattern that matches no index spares the server from going through all mappings.
	votersPath = "/_cluster/state/metadata/rotatord-no-index*?filter_path=metadata.cluster_coordination.last_committed_config"
)

// rollPath names one small metric, since no metric means all of them.
func rollPath(nodes string) string {
	return "/_nodes/" + nodes + "/os?filter_path=cluster_name,nodes.*.name,nodes.*.host,nodes.*.version,nodes.*.roles"
}

// Survey describes the cluster as its manager sees it, and counts only on the nodes that answer now.
func (d *Driver) Survey(ctx context.Context, peers []driver.Peer) (cluster.Cluster, error) {
	all := d.witnesses(ctx, peers)
	v, err := consult(all, func(source witness) (view, error) { return d.look(ctx, source, all) })
	if err != nil {
		return cluster.Cluster{}, err
	}
	return v.cluster(), nil
}

func (d *Driver) look(ctx context.Context, source witness, all []witness) (v view, err error) {
	v = view{source: source, witnesses: all, apart: map[string]nodeInfo{}, explained: map[shardID]explanation{}}
	address := source.peer.Address
	// Without a manager, only a local request is answered.
	local := fmt.Sprintf("&local=%t", source.Manager == "")
	if v.state, err = get[state](ctx, d, address, statePath+local); err != nil {
		return v, err
	}
	votes, err := get[struct {
		Metadata struct {
			Coordination struct {
				Voters []string `json:"last_committed_config"`
			} `json:"cluster_coordination"`
		}
	}](ctx, d, address, votersPath+local)
	if err != nil {
		return v, err
	}
	if v.voters = votes.Metadata.Coordination.Voters; len(v.voters) == 0 && v.Manager != "" {
		return v, fmt.Errorf("%s names no voting configuration; Elasticsearch has one from version 7 on", address)
	}
	// The state lists a node that hangs for half a minute more, and a manager that is cut off believes in it as long.
	reached, err := get[roll](ctx, d, address, fmt.Sprintf("%s&timeout=%dms", rollPath("_all"), d.access.Timeout.Milliseconds()/2))
	if err != nil {
		return v, err
	}
	v.reached = reached.Nodes
	for _, w := range all {
		if _, known := v.reached[w.peer.Node]; known || w.err != nil {
			continue
		}
		// A node that cannot join has opened its data all the same, so its version matters.
		if self, err := get[roll](ctx, d, w.peer.Address, rollPath("_local")); err == nil {
			maps.Copy(v.apart, self.Nodes)
		}
	}
	return v, d.explain(ctx, v)
}

// explain asks why replicas are unassigned, for as long as mixed versions may be the only cause.
func (d *Driver) explain(ctx context.Context, v view) error {
	if v.Manager == "" || !v.mixed() {
		return nil
	}
	for _, s := range v.shards() {
		if s.mayAwaitUpgrade() {
			question, err := json.Marshal(struct {
				shardID
				Primary bool `json:"primary"`
			}{shardID: s.shardID})
			if err != nil {
				return err
			}
			v.explained[s.shardID], err = call[explanation](ctx, d, http.MethodPost, v.source.peer.Address, "/_cluster/allocation/explain", question)
			if err != nil {
				return err
			}
		}
		if v.lacks(s) {
			break
		}
	}
	return nil
}
