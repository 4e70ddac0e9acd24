//go:build live

package opensearch

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rotatord/rotatord/internal/cluster"
	"github.com/rotatord/rotatord/internal/lab/server"
	"github.com/rotatord/rotatord/internal/service/driver"
	"github.com/rotatord/rotatord/internal/service/opensearch/opensearchtest"
)

func TestLiveOpenSearch(t *testing.T) {
	ctx, trio := t.Context(), server.NewTrio(t, opensearchtest.Open)
	d := New(driver.Access{Port: 9200, Timeout: time.Minute})
	peers := func() (up []driver.Peer) {
		for _, address := range trio.At {
			if p, err := d.Identify(ctx, address); err == nil {
				up = append(up, p)
			}
		}
		return up
	}
	await := func(trouble string, want ...string) (c cluster.Cluster) {
		t.Helper()
		must(t, server.Await(ctx, func() (err error) {
			c, err = d.Survey(ctx, peers())
			if err == nil && (!strings.Contains(c.Trouble, trouble) || trouble == "" && c.Trouble != "" || !slices.Equal(problems(c), want)) {
				return fmt.Errorf("got %q, %q; want %q, %q", c.Trouble, problems(c), trouble, want)
			}
			return err
		}))
		return c
	}
	wantSettings := func(want string) {
		t.Helper()
		if got, err := trio.Settings(ctx, trio.At); got != want {
			t.Fatalf("got settings %s, %v; want %s", got, err, want)
		}
	}
	prepare := func() (saved string) {
		t.Helper()
		saved, err := d.Settings(ctx, peers())
		must(t, err)
		must(t, d.Prepare(ctx, peers()))
		return saved
	}

	c := await("")
	key, err := trio.Leader(ctx, trio.At)
	must(t, err)
	at := slices.IndexFunc(c.Nodes, func(n cluster.Node) bool { return n.Leader })
	manager := c.Nodes[at]
	if manager.Name != key || manager.Version == "" || len(c.Quorums) != 2 {
		t.Fatalf("%s is the manager, and the survey is %+v", key, c)
	}

	saved := prepare()
	wantSettings(`{"persistent":{"cluster.routing.allocation.enable":"primaries"},"transient":{}}`)
	await("")

	// A change of settings right after the stop has to wait for an election.
	trio.Servers[key].Stop()
	must(t, server.Await(ctx, func() error { return d.Restore(ctx, peers(), saved) }))
	wantSettings(`{"persistent":{},"transient":{}}`)
	await("yellow", manager.ID+" absent: it has left the cluster")
	must(t, server.Await(ctx, func() error { return trio.Write(ctx, trio.At, 7) }))

	const theirs = `{"persistent":{"cluster.routing.allocation.enable":"none"},"transient":{"cluster.routing.allocation.enable":"all"}}`
	_, err = call[struct{}](ctx, d, http.MethodPut, peers()[0].Address, "/_cluster/settings", []byte(theirs))
	must(t, err)
	saved = prepare()
	wantSettings(strings.Replace(theirs, `"all"`, `"primaries"`, 1))

	// The node serves before the cluster can turn green, which it does only once it is restored.
	trio.Move(key)
	trio.Start(key)
	await("yellow")
	must(t, d.Restore(ctx, peers(), saved))
	wantSettings(theirs)
	if back := await("").Nodes[at]; back.ID != manager.ID || !slices.Equal(back.Hosts, []string{trio.At[key]}) {
		t.Errorf("%+v is back as %+v", manager, back)
	}
	must(t, server.Await(ctx, func() error { return trio.Whole(ctx, trio.At) }))
	if got, err := trio.Read(ctx, trio.At[key]); !slices.Equal(got, []int{7}) {
		t.Errorf("%s holds %v, %v", key, got, err)
	}
}
