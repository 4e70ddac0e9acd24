package etcd

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"

	"github.com/rotatord/rotatord/internal/cluster"
	"github.com/rotatord/rotatord/internal/lab/server"
	"github.com/rotatord/rotatord/internal/service/driver"
	"github.com/rotatord/rotatord/internal/slice"
)

var _ interface {
	driver.Driver
	driver.Abdicator
	driver.Readdresser
} = (*Driver)(nil)

const (
	password = "sesame"
	token    = "XLVjnImzKHeAxVFN.21"
)

// fake is a member that answers in the forms of etcd 3.4.16.
type fake struct {
	name, address, clientURL string
	id, leader               uint64
	term, applied            int
	learner                  bool
	errors                   string
	// auth lists the calls that want a token: later versions want one for more.
	auth string
	// refuses has, by call, the message to fail with.
	refuses map[string]string
	// slow is how many answers still show an entry as not applied.
	slow int

	server *httptest.Server
	heard  []string
}

// fakes is a cluster whose leader is b.
type fakes struct {
	sync.Mutex
	a, b, c *fake
	access  driver.Access
}

func (f *fakes) all() []*fake { return []*fake{f.a, f.b, f.c} }

// newFakes starts the members, once change has had its way with them.
func newFakes(t *testing.T, change func(*fakes)) *fakes {
	within, err := server.NewRange()
	must(t, err)
	t.Cleanup(func() { must(t, within.Close()) })
	const b = 8044535834080385580
	f := &fakes{a: &fake{name: "a", id: 15654638107263255202}, b: &fake{name: "b", id: b}, c: &fake{name: "c", id: 0xc}}
	f.access = driver.Access{Port: 2379, Timeout: time.Minute}
	for i, m := range f.all() {
		m.address, m.leader, m.term, m.applied = within.Address(i+1), b, 2, 14
	}
	f.Lock()
	defer f.Unlock()
	change(f)
	for _, m := range f.all() {
		listener, err := net.Listen("tcp", f.access.HostPort(m.address))
		must(t, err)
		m.server = &httptest.Server{Listener: listener, Config: &http.Server{Handler: f.handler(m)}}
		if f.access.TLS == nil {
			m.server.Start()
		} else {
			m.server.StartTLS()
			f.access.TLS.RootCAs.AddCert(m.server.Certificate())
		}
		m.clientURL = m.server.URL
		t.Cleanup(m.server.Close)
	}
	return f
}

func (f *fakes) handler(m *fake) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		f.Lock()
		defer f.Unlock()
		body, _ := io.ReadAll(r.Body)
		call, given := strings.TrimPrefix(r.URL.Path, "/v3/"), r.Header.Get("Authorization")
		m.heard = append(m.heard, strings.TrimSpace(fmt.Sprintf("%s %s %s", call, body, given)))
		refusal := m.refuses[call]
		switch {
		case refusal != "":
		case call == "auth/authenticate" && m.auth == "":
			refusal = "authentication is not enabled"
		case call == "auth/authenticate" && !strings.Contains(string(body), password):
			refusal = "authentication failed, invalid user ID or password"
		case strings.Contains(m.auth, call) && given == "":
			refusal = "user name is empty"
		case strings.Contains(m.auth, call) && given != token:
			refusal = "invalid auth token"
		case m.learner && call != "maintenance/status":
			refusal = "rpc not supported for learner"
		}
		if refusal != "" {
			http.Error(w, fmt.Sprintf(`{"error":"etcdserver: %s","message":"etcdserver: %[1]s","code":3}`, refusal), http.StatusBadRequest)
			return
		}
		fmt.Fprintf(w, `{"header":{"cluster_id":"16940859618093622878","member_id":"%d","raft_term":"%d"}`, m.id, m.term)
		switch call {
		case "auth/authenticate":
			fmt.Fprintf(w, `,"token":%q`, token)
		case "maintenance/status":
			fmt.Fprintf(w, `,"version":"3.4.16","leader":"%d","raftIndex":"%d","raftTerm":"%d","raftAppliedIndex":"%d","errors":[%s]`,
				m.leader, m.applied, m.term, m.applied-min(m.slow, 1), m.errors)
			m.slow = max(m.slow-1, 0)
		case "cluster/member/list":
			fmt.Fprintf(w, `,"members":[%s]`, strings.Join(slice.Map([]*fake{f.b, f.c, f.a}, func(m *fake) string {
				return fmt.Sprintf(`{"ID":"%d","name":%q,"peerURLs":["https://%s:2380"],"clientURLs":[%q],"isLearner":%t}`, m.id, m.name, m.address, m.clientURL, m.learner)
			}), ","))
		}
		fmt.Fprint(w, "}")
	}
}

func (f *fakes) withAuth(calls string) {
	f.access.Username, f.access.Password = "root", password
	for _, m := range f.all() {
		m.auth = calls
	}
}

const (
	auth34 = "auth/user/list cluster/member/update"
	auth36 = auth34 + " maintenance/status maintenance/transfer-leadership cluster/member/list"
)

func (f *fakes) heard(m *fake, text string) []string {
	f.Lock()
	defer f.Unlock()
	return slice.Filter(m.heard, func(call string) bool { return strings.Contains(call, text) })
}

func peersOf(members ...*fake) []driver.Peer {
	return slice.Map(members, func(m *fake) driver.Peer {
		return driver.Peer{Address: m.address, Cluster: "eb1a0610ee3ae65e", Node: id(m.id).String()}
	})
}

func (m *fake) node() cluster.Node { return cluster.Node{ID: id(m.id).String(), Name: m.name} }

func named(c cluster.Cluster, name string) cluster.Node {
	return c.Nodes[slices.IndexFunc(c.Nodes, func(n cluster.Node) bool { return n.Name == name })]
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if (err == nil) != (text == "") || !strings.Contains(fmt.Sprint(err), text) {
		t.Fatalf("got the error %v, want %q", err, text)
	}
}

func TestSurveyOfAHealthyCluster(t *testing.T) {
	f := newFakes(t, func(*fakes) {})
	got, err := New(f.access).Survey(t.Context(), peersOf(f.all()...))
	must(t, err)
	ids := []string{fmt.Sprintf("%x", f.a.id), fmt.Sprintf("%x", f.b.id), "c"}
	want := cluster.Cluster{
		ID: "eb1a0610ee3ae65e",
		Nodes: []cluster.Node{
			{ID: ids[0], Name: "a", Hosts: []string{f.a.address}, Role: "follower", Lag: "0 entries", Version: "3.4.16", Heir: true, State: cluster.Serving},
			{ID: ids[1], Name: "b", Hosts: []string{f.b.address}, Role: "leader", Version: "3.4.16", Leader: true, State: cluster.Serving},
			{ID: ids[2], Name: "c", Hosts: []string{f.c.address}, Role: "follower", Lag: "0 entries", Version: "3.4.16", Heir: true, State: cluster.Serving},
		},
		Quorums: []cluster.Quorum{{One: "voter", Many: "voters", Are: "healthy", Nodes: ids, Ready: ids, Needs: 2}},
	}
	if diff := gocmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

// summary has the trouble, the quorum, and each node that is not simply a follower that could take over.
func summary(c cluster.Cluster) string {
	q := c.Quorums[0]
	parts := []string{fmt.Sprintf("%d of %d, needs %d", len(q.Ready), len(q.Nodes), q.Needs)}
	for _, n := range c.Nodes {
		if !n.Heir {
			state := [...]string{cluster.Absent: "absent", cluster.CatchingUp: "catching up", cluster.Serving: "serving"}[n.State]
			parts = append(parts, strings.TrimSuffix(fmt.Sprintf("%s %s %s: %s", n.Role, n.Name, state, n.Problem), ": "))
		}
	}
	return strings.TrimSuffix(strings.Join(append(parts, c.Trouble), "; "), "; ")
}

func TestSurvey(t *testing.T) {
	const healthy = "3 of 3, needs 2; leader b serving"
	timesOut := map[string]string{"auth/user/list": "request timed out"}
	for name, test := range map[string]struct {
		change func(*fakes)
		want   string
	}{
		"a follower applies a moment later": {func(f *fakes) { f.c.slow = 2 }, healthy},
		"a follower is behind": {
			func(f *fakes) { f.c.applied = 4 },
			"2 of 3, needs 2; leader b serving; follower c catching up: it is 10 entries behind the leader",
		},
		"a follower is cut off, and campaigns": {
			func(f *fakes) { f.a.leader, f.a.term = 0, 90 },
			"2 of 3, needs 2; follower a absent: it knows no leader; leader b serving",
		},
		"a deposed leader does not know yet": {
			func(f *fakes) { f.a.leader, f.a.term, f.a.refuses = f.a.id, 1, timesOut },
			"2 of 3, needs 2; follower a absent: it is still in term 1, and the leader in term 2; leader b serving",
		},
		"all agree on a leader that commits nothing": {
			func(f *fakes) { f.a.refuses, f.b.refuses, f.c.refuses = timesOut, timesOut, timesOut },
			"0 of 3, needs 2; follower a absent: it reaches no quorum; follower b absent: it reaches no quorum; follower c absent: it reaches no quorum; " +
				"the cluster commits nothing: etcdserver: request timed out",
		},
		"no leader": {
			func(f *fakes) { f.a.leader, f.b.leader, f.c.leader = 0, 0, 0 },
			"0 of 3, needs 2; follower a absent: it knows no leader; follower b absent: it knows no leader; follower c absent: it knows no leader; the cluster has no leader",
		},
		"the leader lists no members": {func(f *fakes) { f.b.refuses = map[string]string{"cluster/member/list": "server stopped"} }, healthy},
		"a learner":                   {func(f *fakes) { f.a.learner = true }, "2 of 2, needs 2; learner a serving; leader b serving"},
		"alarms": {
			func(f *fakes) { f.b.errors = `"memberID:5 alarm:NOSPACE ","memberID:6 alarm:NOSPACE ","alarm:CORRUPT"` },
			healthy + "; the cluster has raised the alarm CORRUPT, NOSPACE",
		},
		"a login on 3.4":              {func(f *fakes) { f.withAuth(auth34) }, healthy},
		"a login on 3.6":              {func(f *fakes) { f.withAuth(auth36) }, healthy},
		"a login that is not needed":  {func(f *fakes) { f.withAuth("") }, healthy},
		"a token in place of a login": {func(f *fakes) { f.withAuth(auth36); f.access.Username, f.access.Token = "", token }, healthy},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFakes(t, test.change)
			c, err := New(f.access).Survey(t.Context(), peersOf(f.all()...))
			must(t, err)
			if got := summary(c); got != test.want {
				t.Errorf("got  %s\nwant %s", got, test.want)
			}
		})
	}
}

func TestSurveyRefusesCredentialsThatCouldNotChangeTheCluster(t *testing.T) {
	for want, change := range map[error]func(*fakes){
		errNoLogin:  func(f *fakes) { f.access.Username = "" },
		errPassword: func(f *fakes) { f.access.Password = "wrong" },
		errToken:    func(f *fakes) { f.access.Username, f.access.Token = "", "expired" },
		errRights:   func(f *fakes) { f.b.refuses = map[string]string{"auth/user/list": "permission denied"} },
	} {
		for _, calls := range []string{auth34, auth36} {
			f := newFakes(t, func(f *fakes) { f.withAuth(calls); change(f) })
			if _, err := New(f.access).Survey(t.Context(), peersOf(f.all()...)); !errors.Is(err, want) {
				t.Errorf("got %v, want %v", err, want)
			}
		}
	}
}

func TestSurveyAsksOutsideTheFleet(t *testing.T) {
	for name, test := range map[string]struct {
		change  func(*fakes)
		problem string
		tokens  int
	}{
		"it wants no token": {change: func(f *fakes) { f.withAuth(auth34) }},
		"plain text":        {change: func(f *fakes) { f.withAuth(auth36) }, problem: "credentials leave the fleet only over TLS"},
		"TLS": {tokens: 1, change: func(f *fakes) {
			f.withAuth(auth36)
			f.access.TLS = &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "example.com"}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFakes(t, test.change)
			c, err := New(f.access).Survey(t.Context(), peersOf(f.a, f.c))
			must(t, err)
			if b := named(c, "b"); !b.Leader || (b.State == cluster.Serving) != (test.problem == "") || !strings.Contains(b.Problem, test.problem) {
				t.Errorf("got %+v", b)
			}
			if len(f.heard(f.b, password)) > 0 || len(f.heard(f.b, "Basic")) > 0 || len(f.heard(f.b, token)) != test.tokens {
				t.Errorf("it was sent %q", f.heard(f.b, ""))
			}
		})
	}
}

func TestSurveyCountsNoMemberThatIsGone(t *testing.T) {
	f := newFakes(t, func(*fakes) {})
	f.c.server.Close()
	for _, test := range []struct{ clientURL, want string }{
		{f.c.clientURL, "connection refused"},
		{f.a.clientURL, "answers in its place"},
		{"unix://localhost:2379", "neither http nor https"},
	} {
		f.Lock()
		f.c.clientURL = test.clientURL
		f.Unlock()
		c, err := New(f.access).Survey(t.Context(), peersOf(f.a, f.b))
		must(t, err)
		if n := named(c, "c"); n.State != cluster.Absent || !strings.Contains(n.Problem, test.want) {
			t.Errorf("got %+v, want %q", n, test.want)
		}
	}
	if _, err := New(f.access).Survey(t.Context(), peersOf(f.c)); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("with no peer that answers: got %v", err)
	}
}

func TestAnElectionDuringASurveyIsTroubleAndBlamesNoMember(t *testing.T) {
	v := view{status: status{Leader: 1, Term: 2}, members: []member{{ID: 1, Name: "a"}}}
	got := summary(describe(v, []report{{status: status{Leader: 2, Term: 3}}}))
	if want := "0 of 1, needs 1; leader a catching up: it has only just got a new leader; the leader has only just changed"; got != want {
		t.Errorf("got %s", got)
	}
}

func TestIdentify(t *testing.T) {
	noQuorum := func(f *fakes) {
		f.a.leader, f.a.refuses = 0, map[string]string{"auth/authenticate": "request timed out"}
	}
	for name, test := range map[string]struct {
		change func(*fakes)
		want   string
	}{
		"a member":                  {func(*fakes) {}, ""},
		"3.6 with a login":          {func(f *fakes) { f.withAuth(auth36) }, ""},
		"3.4 with a login, cut off": {func(f *fakes) { f.withAuth(auth34); noQuorum(f) }, ""},
		"3.6 with a login, cut off": {func(f *fakes) { f.withAuth(auth36); noQuorum(f) }, "takes a voter with a quorum"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFakes(t, test.change)
			got, err := New(f.access).Identify(t.Context(), f.a.address)
			if wantError(t, err, test.want); err == nil && got != peersOf(f.a)[0] {
				t.Errorf("got %+v", got)
			}
		})
	}
}

func TestIdentifyWhereNoMemberAnswers(t *testing.T) {
	for _, test := range []struct {
		status     int
		body, want string
	}{
		{200, `{"ok":true}`, driver.ErrStranger.Error()},
		{200, `<html>`, "is the port right?"},
		{404, `404 page not found`, "enable-grpc-gateway"},
		{400, `CommonName of client sending a request against gateway will be ignored and not used as expected`, "use one without"},
	} {
		s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { http.Error(w, test.body, test.status) }))
		d := New(driver.Access{Port: s.Listener.Addr().(*net.TCPAddr).Port, Timeout: time.Minute})
		_, err := d.Identify(t.Context(), "127.0.0.1")
		s.Close()
		wantError(t, err, test.want)
	}
	f := newFakes(t, func(*fakes) {})
	f.a.server.Close()
	if _, err := New(f.access).Identify(t.Context(), f.a.address); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("got %v, want a refused connection", err)
	}
}

func TestHandOver(t *testing.T) {
	f := newFakes(t, func(f *fakes) { f.withAuth(auth36) })
	d := New(f.access)
	must(t, d.HandOver(t.Context(), peersOf(f.all()...), f.a.node(), f.c.node())) // It leads no longer.
	wantError(t, d.HandOver(t.Context(), peersOf(f.a, f.c), f.b.node(), f.c.node()), "only the leader can hand over")
	must(t, d.HandOver(t.Context(), peersOf(f.all()...), f.b.node(), f.c.node()))
	want := []string{`maintenance/transfer-leadership {"targetID":"12"} ` + token}
	if got := f.heard(f.b, "transfer"); !slices.Equal(got, want) || len(f.heard(f.a, "transfer")) > 0 {
		t.Errorf("the leader was sent %q", got)
	}

	f = newFakes(t, func(f *fakes) {
		f.b.refuses = map[string]string{"maintenance/transfer-leadership": "bad leader transferee"}
	})
	wantError(t, New(f.access).HandOver(t.Context(), peersOf(f.all()...), f.b.node(), f.c.node()), "bad leader transferee")
}

func TestReaddress(t *testing.T) {
	f := newFakes(t, func(f *fakes) { f.a.learner = true })
	d, peers := New(f.access), peersOf(f.a, f.b)
	must(t, d.Readdress(t.Context(), peers, f.c.node(), "127.0.0.8", f.c.address)) // It has been done.
	wantError(t, d.Readdress(t.Context(), peers, f.a.node(), f.a.address, "127.0.0.9"), "a is a learner")
	wantError(t, d.Readdress(t.Context(), peers, cluster.Node{ID: "d", Name: "d"}, f.a.address, "127.0.0.9"), "d is no longer a member")
	must(t, d.Readdress(t.Context(), peers, f.c.node(), f.c.address, "127.0.0.9"))
	if got := f.heard(f.b, "update"); !slices.Equal(got, []string{`cluster/member/update {"ID":"12","peerURLs":["https://127.0.0.9:2380"]}`}) {
		t.Errorf("the leader was sent %q", got)
	}
}

func TestMoved(t *testing.T) {
	for _, test := range []struct{ urls, from, to, want string }{
		{"https://10.0.0.1:7001 http://10.0.0.11:2380 http://a.db:2380", "10.0.0.1", "10.0.0.2", "https://10.0.0.2:7001 http://10.0.0.11:2380 http://a.db:2380"},
		{"http://10.0.0.1:2380 http://10.0.0.2:2380", "10.0.0.1", "10.0.0.2", "http://10.0.0.2:2380"},
		{"http://[fd00::1]:2380", "fd00::1", "fd00::2", "http://[fd00::2]:2380"},
		{urls: "http://a.db:2380", from: "a.db", to: "10.0.0.2"},
	} {
		if got := strings.Join(moved(strings.Fields(test.urls), test.from, test.to), " "); got != cmp.Or(test.want, test.urls) {
			t.Errorf("%+v: got %s", test, got)
		}
	}
}
