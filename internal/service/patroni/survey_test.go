package patroni

import (
	"fmt"
	"net/http"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rotatord/rotatord/internal/cluster"
	"github.com/rotatord/rotatord/internal/plain"
	"github.com/rotatord/rotatord/internal/slice"
)

// sketch marks the leader with *, an heir with +, a node that is catching up with ~, and an absent one with !.
func sketch(c cluster.Cluster) string {
	return strings.Join(slice.Map(c.Nodes, func(n cluster.Node) string {
		return n.Name + plain.When(n.Leader, "*") + plain.When(n.Heir, "+") +
			plain.When(n.State == cluster.CatchingUp, "~") + plain.When(n.State == cluster.Absent, "!")
	}), " ")
}

func TestSurveyOfAHealthyCluster(t *testing.T) {
	f := newFake(t, behind("a", 20<<10))
	got := f.survey()
	want := []cluster.Node{
		{ID: "a", Name: "a", Hosts: []string{f.at["a"]}, Role: "replica", Lag: "20 kB", Version: "15.18", State: cluster.Serving},
		{ID: "b", Name: "b", Hosts: []string{f.at["b"]}, Role: "leader", Version: "15.18", Leader: true, State: cluster.Serving},
		{ID: "c", Name: "c", Hosts: []string{f.at["c"]}, Role: "sync_standby", Lag: "0 B", Version: "15.18", Heir: true, State: cluster.Serving},
	}
	if got.ID != recordedID || got.Trouble != "" || !reflect.DeepEqual(got.Nodes, want) {
		t.Errorf("got %+v, want the nodes %+v", got, want)
	}
}

func TestSurvey(t *testing.T) {
	cascade := all(unstreamed("a"), says("c", `"replication": [{"application_name": "a", "state": "streaming"}]`))
	for name, tc := range map[string]struct {
		edit                    edit
		nodes, problem, trouble string
	}{
		"asynchronous":   {edit: async, nodes: "a+ b* c+"},
		"version 2.1":    {edit: swap("a", "3.0.2", "2.1.7"), nodes: "a b* c+"},
		"version 4":      {edit: version4, nodes: "a b* c+"},
		"an unknown lag": {edit: swap("cluster", `"lag": 0`, `"lag": "unknown"`), nodes: "a b* c+"},
		"quorum commit": {
			edit:  all(version4, answers("config", `{"synchronous_mode": "quorum"}`), listedAs("c", "sync_standby", "quorum_standby")),
			nodes: "a b* c+",
		},
		"synchronous mode off in words": {edit: all(async, answers("config", `{"synchronous_mode": "off"}`)), nodes: "a+ b* c+"},
		"no synchronous standby yet":    {edit: listedAs("c", "sync_standby", "replica"), nodes: "a b* c"},
		"a standby cluster": {
			edit: all(listedAs("b", "leader", "standby_leader"), listedAs("c", "sync_standby", "replica"),
				swap("b", `"master"`, `"standby_leader"`), swap("b", `"location"`, `"replayed_location"`)),
			nodes: "a+ b* c+",
		},

		"nofailover":                 {edit: all(async, tagged("a", `"nofailover": true`)), nodes: "a b* c+"},
		"priority 0":                 {edit: all(async, tagged("a", `"failover_priority": 0`)), nodes: "b* c+ a"},
		"a higher priority":          {edit: all(async, tagged("c", `"failover_priority": "2"`)), nodes: "c+ a+ b*"},
		"a tag overrules a priority": {edit: all(async, tagged("c", `"failover_priority": 0, "nofailover": false`)), nodes: "a+ b* c+"},
		"a failed watchdog":          {edit: says("c", `"watchdog_failed": true`), nodes: "a b* c"},

		"too far behind to lead": {edit: behind("c", 2<<20), nodes: "a b* c"},
		"a wider lag":            {edit: all(behind("c", 20<<20), swap("config", `"loop_wait": 2`, `"maximum_lag_on_failover": 33554432`)), nodes: "a b* c+"},
		"too far behind to serve": {
			edit: behind("c", 20<<20), nodes: "a b* c~", problem: "it is 20 MB behind the leader",
		},
		"ahead of what the leader said": {edit: behind("c", -20<<20), nodes: "a b* c+"},
		"a delayed replica":             {edit: all(behind("a", 20<<20), tagged("a", `"nofailover": true, "noloadbalance": true`)), nodes: "a b* c+"},
		"an old timeline":               {edit: swap("c", `"timeline": 1`, `"timeline": 0`), nodes: "a b* c~", problem: "it is on timeline 0, and the leader on 1"},
		"paused replay":                 {edit: swap("c", `"paused": false`, `"paused": true`), nodes: "a b* c~", problem: "its replay is paused"},
		"streams that catch up":         {edit: swap("b", `"streaming"`, `"catchup"`), nodes: "a~ b* c~", problem: "behind the leader"},

		"streaming from nobody":  {edit: unstreamed("c"), nodes: "a b* c!", problem: "does not stream"},
		"a backup is no stream":  {edit: swap("b", `"streaming"`, `"backup"`), nodes: "a! b* c!", problem: "does not stream"},
		"a sender that lingers":  {edit: swap("c", "3.0.2", "3.0.4"), nodes: "a b* c!", problem: "does not stream"},
		"archive recovery":       {edit: all(unstreamed("c"), says("c", `"replication_state": "in archive recovery"`)), nodes: "a b* c~", problem: "archive"},
		"a cascade":              {edit: cascade, nodes: "a b* c+"},
		"a cascade that is dry":  {edit: all(cascade, unstreamed("c")), nodes: "a! b* c!", problem: "does not stream"},
		"killed, and yet listed": {edit: killed("c"), nodes: "a b* c!", problem: "connection refused"},
		"stopped, and unlisted":  {edit: all(killed("a"), aUnlisted), nodes: "b* c+"},
		"up, and unlisted":       {edit: aUnlisted, nodes: "b* c+ a!", problem: "not registered"},
		"starting":               {edit: answers("a", `{"state": "starting", "role": "replica"}`), nodes: "a~ b* c+", problem: `"starting"`},
		"cloning":                {edit: answers("a", `{"state": "creating replica", "role": "uninitialized"}`), nodes: "a~ b* c+", problem: `"creating replica"`},
		"failed":                 {edit: answers("a", `{"state": "start failed", "role": "replica"}`), nodes: "a! b* c+", problem: `"start failed"`},
		"cut off from the DCS":   {edit: all(answers("c/cluster", ""), says("c", `"cluster_unlocked": true`)), nodes: "a b* c!", problem: "cut off"},
		"another cluster's node": {edit: swap("a", "7725445658033164310", "1"), nodes: "a! b* c+", problem: "another server"},
		"another member":         {edit: swap("a", `"3.0.2"`, `"3.0.2", "name": "d"`), nodes: "a! b* c+", problem: "another server"},
		"a stale view": {
			edit: answers("a/cluster", `{"members": [{"name": "a", "role": "leader", "timeline": 0}]}`), nodes: "a b* c+",
		},
		"the leader's view before another's": {
			edit: answers("a/cluster", `{"members": [{"name": "b", "role": "leader", "timeline": 1}]}`), nodes: "a b* c+",
		},

		"paused": {edit: swap("cluster", `{"members"`, `{"pause": true, "members"`), nodes: "a b* c+", trouble: "the cluster is paused"},
		"a scheduled switchover": {
			edit:  swap("cluster", `{"members"`, `{"scheduled_switchover": {"at": "2027-01-01T03:00:00+00:00", "from": "b"}, "members"`),
			nodes: "a b* c+", trouble: "a switchover is scheduled for 2027-01-01T03:00:00+00:00",
		},
		"no leader": {
			edit:  all(listedAs("b", "leader", "replica"), answers("b", `{"state": "stopped", "role": "demoted"}`)),
			nodes: "a~ b! c~", problem: "no running leader", trouble: "the cluster has no leader",
		},
		"a killed leader": {edit: killed("b"), nodes: "a~ b*! c~", problem: "no running leader", trouble: "the leader b does not serve: it does not answer"},
		"a leader that is not promoted": {
			edit:  answers("b", `{"state": "running", "role": "replica"}`),
			nodes: "a~ b*~ c~", problem: "not promoted", trouble: "the leader b does not serve",
		},
		"two primaries": {
			edit:  swap("a", `"replica"`, `"master"`),
			nodes: "a! b* c+", problem: "without the leader's lock", trouble: "more than one member runs as a primary: a, b",
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := newFake(t, tc.edit).survey()
			problems := strings.Join(slice.Map(c.Nodes, func(n cluster.Node) string { return n.Problem }), "")
			matches := func(got, want string) bool { return strings.Contains(got, want) && (got == "") == (want == "") }
			if sketch(c) != tc.nodes || !matches(problems, tc.problem) || !matches(c.Trouble, tc.trouble) {
				t.Errorf("got %q, %q, %q\nwant %q, %q, %q", sketch(c), problems, c.Trouble, tc.nodes, tc.problem, tc.trouble)
			}
		})
	}
}

func TestQuorums(t *testing.T) {
	strict := swap("config", `"loop_wait": 2`, `"synchronous_mode_strict": true`)
	aAway := all(killed("a"), aUnlisted)
	for name, tc := range map[string]struct {
		edit edit
		want string
	}{
		"asynchronous":           {async, "1 of [a b c], ready [a b c]"},
		"asynchronous, one away": {all(async, aAway), "1 of [b c], ready [b c]"},
		"nofailover":             {all(async, tagged("a", `"nofailover": true`)), "1 of [b c], ready [b c]"},
		"synchronous":            {all(), "1 of [a b c], ready [b c]; 2 of [a b c], ready [a b c]"},
		"one killed":             {killed("c"), "1 of [a b c], ready [b]; 2 of [a b c], ready [a b]"},
		"one away":               {aAway, "1 of [b c], ready [b c]; 1 of [b c], ready [b c]"},
		"strict, one away":       {all(strict, aAway), "1 of [b c], ready [b c]; 2 of [b c], ready [b c]"},
		"strict, nosync":         {all(strict, tagged("a", `"nosync": true`)), "1 of [b c], ready [b c]; 2 of [b c], ready [b c]"},
		"strict, a cascade":      {all(strict, tagged("a", `"replicatefrom": "c"`)), "1 of [a b c], ready [b c]; 2 of [b c], ready [b c]"},
		"two standbys of three": {
			all(swap("config", `"loop_wait": 2`, `"synchronous_node_count": 2`), swap("cluster", `"members": [`, `"members": [{"name": "d"}, `)),
			"1 of [a b c d], ready [b c]; 3 of [a b c d], ready [a b c]",
		},
	} {
		t.Run(name, func(t *testing.T) {
			got := strings.Join(slice.Map(newFake(t, tc.edit).survey().Quorums, func(q cluster.Quorum) string {
				return fmt.Sprintf("%d of %v, ready %v", q.Needs, q.Nodes, q.Ready)
			}), "; ")
			if got != tc.want {
				t.Errorf("got %q, want %q", got, tc.want)
			}
		})
	}
}

func TestMembersOutsideTheFleetAreAskedWithoutThePassword(t *testing.T) {
	f := newFake(t, intercept(func(name string, _ http.ResponseWriter, r *http.Request) bool {
		if _, _, shown := r.BasicAuth(); shown != (name == "a") {
			t.Errorf("%s was shown the password: %t", name, shown)
		}
		return false
	}))
	f.access.Username, f.access.Password = "admin", "secret"
	c, err := f.Survey(t.Context(), f.peers("a"))
	if err != nil || sketch(c) != "a b* c+" {
		t.Errorf("got %q, %v", sketch(c), err)
	}
}

func TestAHungPeerIsAbsent(t *testing.T) {
	f := newFake(t, intercept(func(name string, _ http.ResponseWriter, r *http.Request) bool {
		if name == "a" {
			<-r.Context().Done()
		}
		return name == "a"
	}))
	// On a starved machine the others may need longer too.
	for f.access.Timeout = 100 * time.Millisecond; ; f.access.Timeout *= 2 {
		c, err := f.Survey(t.Context(), f.peers(names...))
		if sketch(c) == "a! b* c+" {
			return
		}
		if f.access.Timeout > 10*time.Second {
			t.Fatalf("got %q, %v", sketch(c), err)
		}
	}
}

func TestTwoInstancesOfOneNameAreTrouble(t *testing.T) {
	f := newFake(t)
	peers := f.peers(names...)
	peers[0].Node = "c"
	c, err := f.Survey(t.Context(), peers)
	if want := fmt.Sprintf("the instances at %s and %s are both named c", f.at["a"], f.at["c"]); err != nil || c.Trouble != want {
		t.Errorf("got %q, %v, want %q", c.Trouble, err, want)
	}
}

func TestNothingIsKnownWithoutTheDCS(t *testing.T) {
	for file, want := range map[string]string{"cluster": "cannot read the members from Patroni's DCS", "config": "/config"} {
		f := newFake(t, answers(file, ""))
		_, err := f.Survey(t.Context(), f.peers(names...))
		wantError(t, err, want)
	}
}

func TestWritesDuringASurveyAreNoLag(t *testing.T) {
	f := newFake(t)
	var once sync.Once
	intercept(func(name string, _ http.ResponseWriter, r *http.Request) bool {
		if name != "b" && r.URL.Path == "/patroni" {
			once.Do(func() { swap("b", "67210232", "967210232")(f) })
		}
		return false
	})(f)
	if got := sketch(f.survey()); got != "a b* c+" {
		t.Errorf("got %q", got)
	}
}
