package mongodb

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/rotatord/rotatord/internal/cluster"
	"github.com/rotatord/rotatord/internal/plain"
	"github.com/rotatord/rotatord/internal/slice"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// recorded returns an answer of a primary of 8.3.7. Its members are itself (0), a secondary (1),
// an arbiter (2), and a hidden member without a vote that is delayed by 20 s (7).
func recorded(t *testing.T, command string) string {
	t.Helper()
	text, err := os.ReadFile("testdata/" + command + ".json")
	must(t, err)
	return string(text)
}

const recordedID = "rs/6b364c394c5ae1e2c8916efc"

func parse[Answer any](t *testing.T, text string) (answer Answer) {
	t.Helper()
	must(t, bson.UnmarshalExtJSON([]byte(text), false, &answer))
	return answer
}

func recordedReport(t *testing.T) report {
	t.Helper()
	return report{
		status: parse[status](t, recorded(t, "replSetGetStatus")),
		config: parse[struct{ Config config }](t, recorded(t, "replSetGetConfig")).Config,
	}
}

// trio returns a primary and two secondaries as one of them reports them, made from the recording.
func trio(t *testing.T, self int, changes ...func(*report)) report {
	t.Helper()
	r := recordedReport(t)
	model := r.status.Members[1]
	r.config.Members, r.status.Members = nil, nil
	for id, name := range []string{"a:27017", "b:27017", "c:27017"} {
		model.ID, model.Name, model.Self = id, name, id == self
		r.status.Members = append(r.status.Members, model)
		r.config.Members = append(r.config.Members, member{ID: id, Host: name, Priority: 1, Votes: 1})
	}
	r.status.Members[0].StateStr = primary
	for _, change := range changes {
		change(&r)
	}
	return r
}

func heard(id int, change func(*progress)) func(*report) {
	return func(r *report) { change(&r.status.Members[id]) }
}

func configured(id int, change func(*member)) func(*report) {
	return func(r *report) { change(&r.config.Members[id]) }
}

func in(id int, state string) func(*report) {
	return heard(id, func(p *progress) { p.StateStr = state })
}

func down(id int) func(*report) {
	return heard(id, func(p *progress) { p.Health, p.StateStr = 0, "(not reachable/healthy)" })
}

func behind(id int, secs uint32) func(*report) {
	return heard(id, func(p *progress) { p.Optime.At.T -= secs })
}

func inNextTerm(r *report) {
	r.status.Term++
	for i := range r.status.Members {
		r.status.Members[i].Optime.Term++
	}
}

// sketch gives each node as its id and its standing, then each quorum as "ready/nodes:needs", then any trouble.
func sketch(c cluster.Cluster) string {
	words := slice.Map(c.Nodes, func(n cluster.Node) string {
		return n.ID + []string{"-absent", "-catching", ""}[n.State] + plain.When(n.Leader, "-leader") + plain.When(n.Heir, "-heir")
	})
	for _, q := range c.Quorums {
		words = append(words, fmt.Sprintf("%s/%s:%d", strings.Join(q.Ready, ""), strings.Join(q.Nodes, ""), q.Needs))
	}
	return strings.TrimSpace(strings.Join(append(words, c.Trouble), " "))
}

func TestReadsTheRecordedSet(t *testing.T) {
	c := reports{said: []report{recordedReport(t)}}.cluster()
	// With the arbiter, majority writes need both members that have data.
	if got, want := sketch(c), "0-leader 1-heir 2 7 012/012:2 01/01:2 01/01:1"; got != want || c.ID != recordedID {
		t.Errorf("got %s of %s, want %s", got, c.ID, want)
	}
	got := slice.Map(c.Nodes, func(n cluster.Node) string { return fmt.Sprintf("%s %s (%s)", n.Hosts, n.Role, n.Lag) })
	want := []string{
		"[127.42.255.1] primary ()", "[127.42.255.2] secondary (0s)", "[127.42.255.3] arbiter ()",
		"[127.42.255.4] secondary, hidden, delayed, non-voting (0s)",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestOnlyAMemberThatThePrimaryNeedsIsAnchored(t *testing.T) {
	for want, r := range map[string]report{
		"[false false false]": trio(t, 0),
		"[true true false]":   trio(t, 0, configured(2, func(m *member) { m.Votes, m.Priority = 0, 0 })),
	} {
		if got := fmt.Sprint(slice.Map(reports{said: []report{r}}.cluster().Nodes, func(n cluster.Node) bool { return n.Anchor != "" })); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestReadsOlderConfigurations(t *testing.T) {
	c := parse[config](t, `{"_id": "rs", "members": [{"_id": 3, "host": "[fd00::1]:27018", "priority": 0, "slaveDelay": 60, "votes": 1}], "settings": {}}`)
	if m := c.member("3"); c.id() != "rs" || m.delay() != time.Minute || m.host() != "fd00::1" {
		t.Errorf("got %s, %+v", c.id(), m)
	}
}

func TestJudgesAMember(t *testing.T) {
	const (
		heir     = "0-leader 1-heir 2-heir 012/012:2 012/012:2 012/012:1"
		serving  = "0-leader 1-heir 2 012/012:2 012/012:2 012/012:1"
		catching = "0-leader 1-heir 2-catching 012/012:2 01/012:2 01/012:1"
		absent   = "0-leader 1-heir 2-absent 01/012:2 01/012:2 01/012:1"
	)
	type changes = []func(*report)
	passive := configured(2, func(m *member) { m.Priority = 0 })
	delayed := configured(2, func(m *member) { m.Priority, m.SecondaryDelaySecs = 0, 3600 })
	olderTerm := heard(2, func(p *progress) { p.Optime.Term-- })
	for name, test := range map[string]struct {
		changes       changes
		want, problem string
	}{
		"just behind":     {changes{behind(2, 1)}, heir, ""},
		"ahead":           {changes{behind(0, 1)}, heir, ""},
		"too far to lead": {changes{behind(2, 10)}, serving, ""},
		"lagging":         {changes{behind(2, 11)}, catching, "it is 11s behind the primary"},
		"not copying":     {changes{behind(2, 5), heard(2, func(p *progress) { p.SyncSourceHost = "" })}, catching, "to copy from"},
		"in an old term":  {changes{olderTerm}, catching, "nothing from the present primary"},
		"recovering":      {changes{in(2, recovering)}, catching, "recovering"},
		"initial sync":    {changes{in(2, startup2)}, catching, "initial sync"},
		"rollback":        {changes{in(2, rollback)}, catching, "rolling back"},
		"deposed":         {changes{in(2, primary)}, catching, "another member is primary"},
		"down":            {changes{down(2)}, absent, "a:27017 cannot reach it"},
		"removed":         {changes{in(2, "REMOVED")}, absent, "its state is REMOVED"},
		"hanging":         {changes{func(r *report) { r.status.Members[2].LastHeartbeat = r.status.Date.Add(-7 * time.Second) }}, absent, "not heard from it for 7s"},
		"priority 0":      {changes{passive}, "0-leader 1-heir 2 012/012:2 012/012:2 01/01:1", ""},
		"preferred":       {changes{configured(2, func(m *member) { m.Priority = 5 })}, "2-heir 0-leader 1-heir 201/201:2 201/201:2 201/201:1", ""},
		"no vote":         {changes{passive, configured(2, func(m *member) { m.Votes = 0 })}, "0-leader 1-heir 2 01/01:2 01/01:2 01/01:1", ""},
		"delayed":         {changes{delayed, behind(2, 3605), olderTerm}, "0-leader 1-heir 2 012/012:2 01/01:2 01/01:1", ""},
		"delayed, late":   {changes{delayed, behind(2, 3660)}, "0-leader 1-heir 2-catching 012/012:2 01/01:2 01/01:1", "1m0s behind the primary, beyond its delay"},
	} {
		t.Run(name, func(t *testing.T) {
			c := reports{said: []report{trio(t, 0, test.changes...)}}.cluster()
			problem := c.Nodes[2].Problem
			if got := sketch(c); got != test.want || !strings.Contains(problem, test.problem) || test.problem == "" && problem != "" {
				t.Errorf("got %s (%s), want %s (%s)", got, problem, test.want, test.problem)
			}
		})
	}
}

func TestWeighsReports(t *testing.T) {
	const withoutC = "0-leader 1-heir 2-absent 01/012:2 01/012:2 01/012:1"
	for name, test := range map[string]struct {
		said   []report
		silent string
		want   string
	}{
		"a secondary is cut off": {[]report{trio(t, 2, down(0), down(1)), trio(t, 0, down(2))}, "", withoutC},
		"and has stood for election": {
			[]report{trio(t, 2, down(0), down(1), inNextTerm), trio(t, 0)}, "", withoutC,
		},
		"only the primary misses it": {[]report{trio(t, 1), trio(t, 2), trio(t, 0, down(2))}, "", withoutC},
		"it has died just now":       {[]report{trio(t, 0), trio(t, 1)}, "2", withoutC},
		"it has no users yet": {
			[]report{trio(t, 0, in(2, startup2))}, "2", "0-leader 1-heir 2-catching 012/012:2 01/012:2 01/012:1",
		},
		"its own word is newer": {
			[]report{trio(t, 0, in(2, recovering), behind(2, 60)), trio(t, 2)}, "", "0-leader 1-heir 2-heir 012/012:2 012/012:2 012/012:1",
		},
		"an old primary lingers": {
			[]report{trio(t, 0), trio(t, 1, down(0), in(1, primary), inNextTerm)}, "", "0-absent 1-leader 2-heir 12/012:2 12/012:2 12/012:1",
		},
		"only a minority answers": {
			[]report{trio(t, 0, down(1), down(2))}, "",
			"0-leader 1-absent 2-absent 0/012:2 0/012:2 0/012:1 the primary is not in touch with a majority of the voters",
		},
		"the primary has died just now": {
			[]report{trio(t, 1), trio(t, 2)}, "0", "0-absent 1 2 12/012:2 12/012:2 12/012:1 the replica set has no primary",
		},
		"the primary has stepped down just now": {
			[]report{trio(t, 0, in(0, secondary)), trio(t, 1)}, "", "0 1 2 012/012:2 012/012:2 012/012:1 the replica set has no primary",
		},
		"the primary is catching up": {
			[]report{trio(t, 0, func(r *report) { r.status.Term++ })}, "",
			"0-leader 1-heir 2-heir 012/012:2 012/012:2 012/012:1 the new primary does not take writes yet",
		},
	} {
		t.Run(name, func(t *testing.T) {
			for range 2 {
				slices.Reverse(test.said)
				if got := sketch(reports{test.said, map[string]error{test.silent: errors.New("no answer")}}.cluster()); got != test.want {
					t.Errorf("got  %s\nwant %s", got, test.want)
				}
			}
		})
	}
}
