package opensearch

import (
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/rotatord/rotatord/internal/cluster"
	"github.com/rotatord/rotatord/internal/slice"
)

type nodes = []http.HandlerFunc

func (r recording) trio() nodes { return nodes{r.as("A"), r.as("B"), r.as("C")} }

func survey(t *testing.T, of nodes) cluster.Cluster {
	t.Helper()
	d, peers := serve(t, of...)
	c, err := d.Survey(t.Context(), peers)
	must(t, err)
	return c
}

// problems describes the nodes that do not serve.
func problems(c cluster.Cluster) (all []string) {
	for _, n := range c.Nodes {
		if n.State != cluster.Serving {
			all = append(all, fmt.Sprintf("%s %s: %s", n.ID, []string{"absent", "catching up"}[n.State], n.Problem))
		}
	}
	slices.Sort(all)
	return all
}

func TestAGreenCluster(t *testing.T) {
	all := []string{"A", "B", "C"}
	voters := []string{"B", "C", "A"}
	want := cluster.Cluster{
		ID: "lab", OneWay: true,
		Nodes: []cluster.Node{
			{ID: "A", Name: "a", Hosts: []string{"127.45.255.4"}, Role: "elected manager, data", Version: "3.5.0", Leader: true, State: cluster.Serving, Lag: "0 shards"},
			{ID: "B", Name: "b", Hosts: []string{"127.45.255.5"}, Role: "manager-eligible, data", Version: "3.5.0", State: cluster.Serving, Lag: "0 shards"},
			{ID: "C", Name: "c", Hosts: []string{"127.45.255.6"}, Role: "manager-eligible, data", Version: "3.5.0", State: cluster.Serving, Lag: "0 shards"},
		},
		Quorums: []cluster.Quorum{
			{One: "voting manager", Many: "voting managers", Are: "in the cluster", Nodes: voters, Ready: voters, Needs: 2},
			{One: "copy of shard 0 of index numbers", Many: "copies of shard 0 of index numbers", Are: "started", Nodes: all, Ready: all, Needs: 1},
		},
	}
	if got := survey(t, recorded(t, "green").trio()); !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestTroubleAndProblems(t *testing.T) {
	const (
		replicaOnC  = `"state":"STARTED","primary":false,"searchOnly":false,"node":"C"`
		yellow      = "the cluster is yellow: a replica of shard 0 of index numbers is unassigned"
		yellowLogs  = "the cluster is yellow: a replica of shard 0 of index logs.new is unassigned"
		noManager   = "the cluster has no elected manager"
		cOutOfTouch = "node c holds a copy of shard 0 of index numbers, but is out of touch with the cluster"
	)
	green, left, unjoined := recorded(t, "green"), recorded(t, "left"), recorded(t, "unjoined")
	hung, cutOff := green, green
	hung.Roll, cutOff.Roll = left.Roll, unjoined.Roll
	deposed := recorded(t, "green", `"master_node":"A"`, `"master_node":"C"`)
	founder := recorded(t, "green", "UUID", "OTHER", `"version":48`, `"version":900`, `"master_node":"A"`, `"master_node":"C"`)
	leaderless := []string{"A absent: it has found no manager", "B absent: it has found no manager", "C absent: it has found no manager"}

	for name, tc := range map[string]struct {
		nodes    nodes
		trouble  string
		problems []string
	}{
		"OpenSearch 2":      {nodes: recorded(t, "green-2.19").trio()},
		"a shard moves":     {nodes: recorded(t, "green", replicaOnC, strings.Replace(replicaOnC, "STARTED", "RELOCATING", 1)).trio()},
		"a peer is refused": {nodes: nodes{nil, green.as("B"), green.as("C")}},
		"the best peer breaks halfway": {
			nodes: nodes{except(green.as("A"), "GET /_nodes", say(500, "")), green.as("B"), green.as("C")},
		},
		"a node has left": {
			nodes{left.as("A"), left.as("B")}, yellow, []string{"C absent: it has left the cluster"},
		},
		"a node that does not vote has left": {
			nodes{recorded(t, "left", `["B","C","A"]`, `["A"]`).as("A")}, yellow, []string{"C absent: it has left the cluster"},
		},
		"a node hangs": {
			nodes{hung.as("A"), hung.as("B")}, cOutOfTouch, []string{"C absent: it does not answer the other nodes"},
		},
		"a node has not joined": {
			nodes{left.as("A"), left.as("B"), unjoined.as("C")}, yellow, []string{"C absent: it answers, but has not joined the cluster"},
		},
		"a node has restarted unseen": {
			nodes{green.as("A"), green.as("B"), unjoined.as("C")}, cOutOfTouch, []string{"C absent: it answers, but has not joined the cluster"},
		},
		"a node has founded its own cluster": {
			nodes{left.as("A"), left.as("B"), founder.as("C")}, yellow,
			[]string{"C absent: it belongs to another cluster of the same name; has it started without its data?"},
		},
		"a deposed manager still sees green": {
			nodes{nil, left.as("B"), deposed.as("C")}, yellow, []string{"C absent: it answers, but has not joined the cluster"},
		},
		"only a manager that is cut off answers": {
			nodes{cutOff.as("A")}, "only 1 of the 3 voting managers can be reached",
			[]string{"B absent: it does not answer the other nodes", "C absent: it does not answer the other nodes"},
		},
		"only a follower that is cut off answers": {
			nodes{recording{deposed.Witness, deposed.State, deposed.Voters, left.Roll, nil}.as("A")},
			"the elected manager does not answer", []string{"C absent: it does not answer the other nodes"},
		},
		"no manager":        {nodes{recorded(t, "alone").as("A")}, noManager, leaderless},
		"nobody has joined": {unjoined.trio(), noManager, leaderless},
		"replicas recover": {
			recorded(t, "green", replicaOnC, strings.Replace(replicaOnC, "STARTED", "INITIALIZING", 1)).trio(),
			"the cluster is yellow: a replica of shard 0 of index numbers is still recovering", []string{"C catching up: it is still recovering 3 shards"},
		},
		"red": {
			nodes:   recorded(t, "mixed", `"logs.new":{"shards":{"0":[{"state":"STARTED","primary":true,"node":"A"`, `"logs.new":{"shards":{"0":[{"state":"UNASSIGNED","primary":true`).trio(),
			trouble: "the cluster is red: shard 0 of index logs.new has no started primary",
		},
		"the state is not recovered": {
			nodes:   recorded(t, "green", `"routing_table"`, `"blocks":{"global":{"1":{"description":"state not recovered / initialized"}}},"none"`).trio(),
			trouble: "the cluster is blocked: state not recovered / initialized",
		},

		"mixed versions":                    {nodes: recorded(t, "mixed").trio()},
		"mixed versions, prepared":          {nodes: recorded(t, "mixed-prepared").trio()},
		"mixed versions of Elasticsearch 8": {nodes: recorded(t, "mixed", `{"decider":"node_version"`, `{"decider":"index_version","decision":"NO"},{"decider":"node_version"`).trio()},
		"mixed versions and a filter":       {nodes: recorded(t, "mixed-filtered").trio(), trouble: yellowLogs},
		"mixed versions and a delay":        {nodes: recorded(t, "mixed", `"delayed":false`, `"delayed":true`).trio(), trouble: yellowLogs},
		"mixed versions and too many replicas": {
			nodes: recorded(t, "mixed", `"logs.new":{"shards":{"0":[`, `"logs.new":{"shards":{"0":[{"state":"UNASSIGNED"},`).trio(), trouble: yellowLogs,
		},
		"mixed versions and a node that will take it": {
			nodes: recorded(t, "mixed-prepared", `"same_shard","decision":"NO"`, `"throttling","decision":"THROTTLE"`).trio(), trouble: yellowLogs,
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := survey(t, tc.nodes)
			if c.Trouble != tc.trouble || !slices.Equal(problems(c), tc.problems) {
				t.Errorf("got  %q, %q\nwant %q, %q", c.Trouble, problems(c), tc.trouble, tc.problems)
			}
		})
	}
}

func TestQuorums(t *testing.T) {
	for name, tc := range map[string]struct {
		answers recording
		want    []string
	}{
		"a node has left": {recorded(t, "left"), []string{
			"voting managers: 2 of [B C A], ready [B A]",
			"copies of shard 0 of index numbers: 1 of [A B unassigned], ready [A B]",
		}},
		"the only copy is on the upgraded node": {recorded(t, "mixed"), []string{
			"voting managers: 2 of [B C A], ready [B C A]",
			"copies of shard 0 of index logs.new: 1 of [A unassigned unassigned], ready [A]",
			"copies of shard 0 of index numbers: 1 of [A B C], ready [A B C]",
		}},
		"one voter, no replica and a search replica": {recorded(t, "green", `["B","C","A"]`, `["A"]`, `"indices":{`,
			`"indices":{"lone":{"shards":{"0":[{"state":"STARTED","primary":true,"node":"B"},{"state":"STARTED","searchOnly":true,"node":"C"}]}},`), []string{
			"voting managers: 1 of [A], ready [A]",
			"copies of shard 0 of index lone: 1 of [B], ready [B]",
			"copies of shard 0 of index numbers: 1 of [A B C], ready [A B C]",
		}},
	} {
		t.Run(name, func(t *testing.T) {
			got := slice.Map(survey(t, nodes{tc.answers.as("A")}).Quorums, func(q cluster.Quorum) string {
				return fmt.Sprintf("%s: %d of %v, ready %v", q.Many, q.Needs, q.Nodes, q.Ready)
			})
			if !slices.Equal(got, tc.want) {
				t.Errorf("got  %q\nwant %q", got, tc.want)
			}
		})
	}
}

func TestANodeThatCannotJoinHasAVersion(t *testing.T) {
	left := recorded(t, "left")
	if n := survey(t, nodes{left.as("A"), left.as("B"), recorded(t, "unjoined").as("C")}).Nodes[2]; n.Name != "c" || n.Version != "3.6.0" {
		t.Errorf("got %+v", n)
	}
}

func TestRoles(t *testing.T) {
	for roles, want := range map[string]string{
		"master":                   "manager-eligible",
		"cluster_manager data":     "manager-eligible, data",
		"data_hot data_content ml": "data",
		"":                         "coordinating",
	} {
		if got := (nodeInfo{Version: "8.17.0", Roles: strings.Fields(roles)}).role(false); got != want {
			t.Errorf("%q: got %q, want %q", roles, got, want)
		}
	}
}

func TestNothingIsKnown(t *testing.T) {
	green := recorded(t, "green")
	for says, of := range map[string]nodes{
		"connection refused":                        {nil, nil},
		"no permissions for [cluster:monitor/state": {say(403, "no permissions for [cluster:monitor/state]")},
		"clusters that are both named lab":          {green.as("A"), recorded(t, "green", "UUID", "OTHER").as("B")},
		"names no voting configuration":             {recorded(t, "green", "cluster_coordination", "of_version_6").as("A")},
		"allocation/explain: 403":                   {except(recorded(t, "mixed").as("A"), "POST", say(403, ""))},
	} {
		t.Run(says, func(t *testing.T) {
			d, peers := serve(t, of...)
			_, err := d.Survey(t.Context(), peers)
			wantError(t, err, says)
		})
	}
}
