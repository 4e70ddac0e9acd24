package patroni

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rotatord/rotatord/internal/cluster"
	"github.com/rotatord/rotatord/internal/lab/server"
	"github.com/rotatord/rotatord/internal/service/driver"
)

const (
	recordedRange = "127.42.255."
	recordedID    = "lab/7725445658033164310"
)

var names = []string{"a", "b", "c"}

// fake replays what Patroni 3.0.2 answered while b led, and c was its synchronous standby.
type fake struct {
	*Driver
	t       *testing.T
	at      map[string]string
	servers map[string]*httptest.Server

	mu sync.Mutex
	// answers is by file in testdata. A key such as "a/cluster" gives one member a view of its own.
	answers map[string]string
	// before sees each request first, and reports whether it has dealt with it.
	before func(name string, w http.ResponseWriter, r *http.Request) bool
}

func newFake(t *testing.T, edits ...edit) *fake {
	t.Helper()
	within, err := server.NewRange()
	must(t, err)
	t.Cleanup(func() { must(t, within.Close()) })
	f := &fake{
		Driver: New(driver.Access{Port: 8008, Timeout: time.Minute}),
		t:      t, at: map[string]string{}, servers: map[string]*httptest.Server{}, answers: map[string]string{},
	}
	f.resolve = func(_ context.Context, host string) ([]string, error) {
		if name, named := strings.CutSuffix(host, ".test"); named {
			host = f.at[name]
		}
		return []string{host}, nil
	}
	for _, file := range append([]string{"cluster", "config"}, names...) {
		recorded, err := os.ReadFile("testdata/" + file + ".json")
		must(t, err)
		f.answers[file] = string(recorded)
	}
	for i, name := range names {
		f.at[name] = within.Address(i + 1)
		listener, err := net.Listen("tcp", f.at[name]+":8008")
		must(t, err)
		f.servers[name] = &httptest.Server{Listener: listener, Config: &http.Server{Handler: f.handler(name, strings.TrimSuffix(within.Address(0), "0"))}}
		f.servers[name].Start()
		t.Cleanup(f.servers[name].Close)
	}
	all(edits...)(f)
	return f
}

func (f *fake) handler(name, ownRange string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		f.mu.Lock()
		before := f.before
		f.mu.Unlock()
		if before != nil && before(name, w, r) {
			return
		}
		f.mu.Lock()
		defer f.mu.Unlock()
		answer, own := f.answers[name+r.URL.Path]
		if !own {
			answer = f.answers[strings.Replace(r.URL.Path[1:], "patroni", name, 1)]
		}
		if answer == "" {
			w.WriteHeader(http.StatusBadRequest)
		}
		_, _ = io.WriteString(w, strings.ReplaceAll(answer, recordedRange, ownRange))
	}
}

func (f *fake) peers(names ...string) (peers []driver.Peer) {
	for _, name := range names {
		peers = append(peers, driver.Peer{Address: f.at[name], Cluster: recordedID, Node: name})
	}
	return peers
}

// survey takes for peers the members that are up.
func (f *fake) survey() cluster.Cluster {
	f.t.Helper()
	c, err := f.Survey(f.t.Context(), f.peers(slices.Sorted(maps.Keys(f.servers))...))
	must(f.t, err)
	return c
}

// edit changes the recorded cluster.
type edit func(*fake)

func all(edits ...edit) edit {
	return func(f *fake) {
		for _, e := range edits {
			e(f)
		}
	}
}

func swap(file, from, to string) edit {
	return func(f *fake) {
		f.mu.Lock()
		defer f.mu.Unlock()
		if !strings.Contains(f.answers[file], from) {
			f.t.Errorf("%s has no %s", file, from)
		}
		f.answers[file] = strings.ReplaceAll(f.answers[file], from, to)
	}
}

func answers(file, answer string) edit {
	return func(f *fake) {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.answers[file] = answer
	}
}

func intercept(before func(name string, w http.ResponseWriter, r *http.Request) bool) edit {
	return func(f *fake) {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.before = before
	}
}

// says adds fields to a member's status.
func says(name, fields string) edit {
	return swap(name, `"dcs_last_seen"`, fields+`, "dcs_last_seen"`)
}

func tagged(name, tags string) edit {
	return swap("cluster", fmt.Sprintf(`"name": %q`, name), fmt.Sprintf(`"name": %q, "tags": {%s}`, name, tags))
}

func listedAs(name, from, to string) edit {
	const listing = `"name": %q, "role": %q`
	return swap("cluster", fmt.Sprintf(listing, name, from), fmt.Sprintf(listing, name, to))
}

func behind(name string, bytes int) edit {
	return swap(name, `"replayed_location": 67210232`, fmt.Sprintf(`"replayed_location": %d`, 67210232-bytes))
}

func unstreamed(name string) edit {
	return swap("b", fmt.Sprintf(`"application_name": %q`, name), `"application_name": "pg_receivewal"`)
}

func killed(name string) edit {
	return func(f *fake) {
		f.servers[name].Close()
		delete(f.servers, name)
	}
}

var (
	async     = all(answers("config", `{"ttl": 30}`), listedAs("c", "sync_standby", "replica"))
	aUnlisted = swap("cluster", `{"name": "a", "role": "replica", "state": "running", "api_url": "http://127.42.255.1:8008/patroni", `+
		`"host": "127.42.255.1", "port": 5432, "timeline": 1, "lag": 0}, `, "")
	version4 = all(
		swap("a", `"3.0.2"`, `"4.0.4", "name": "a"`), says("a", `"replication_state": "streaming"`),
		swap("b", `"3.0.2"`, `"4.0.4", "name": "b"`), swap("b", `"master"`, `"primary"`),
		swap("c", `"3.0.2"`, `"4.0.4", "name": "c"`), says("c", `"replication_state": "streaming"`),
		swap("cluster", `"replica", "state": "running"`, `"replica", "state": "streaming"`),
	)
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if want == "" {
		must(t, err)
	} else if err == nil || !strings.Contains(err.Error(), want) {
		t.Fatalf("got error %v, want one with %q", err, want)
	}
}
