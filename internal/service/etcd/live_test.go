//go:build live

package etcd

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/rotatord/rotatord/internal/cluster"
	"github.com/rotatord/rotatord/internal/lab/server"
	"github.com/rotatord/rotatord/internal/service/driver"
	"github.com/rotatord/rotatord/internal/service/etcd/etcdtest"
	"github.com/rotatord/rotatord/internal/slice"
)

func TestLiveEtcd(t *testing.T) {
	trio, ctx := server.NewTrio(t, etcdtest.Open), t.Context()
	access := driver.Access{Port: 2379, Timeout: 20 * time.Second}
	d := New(access)
	identify := func(keys ...string) []driver.Peer {
		return slice.Map(keys, func(key string) driver.Peer {
			peer, err := d.Identify(ctx, trio.At[key])
			must(t, err)
			return peer
		})
	}
	await := func(peers []driver.Peer, ready int, trouble string) (c cluster.Cluster) {
		t.Helper()
		must(t, server.Await(ctx, func() (err error) {
			if c, err = d.Survey(ctx, peers); err == nil && (len(c.Quorums[0].Ready) != ready || c.Trouble != trouble) {
				err = fmt.Errorf("want %d ready and trouble %q: %+v", ready, trouble, c)
			}
			return err
		}))
		return c
	}
	send := func(path, body string) {
		t.Helper()
		_, err := access.Send(ctx, driver.Request{Method: "POST", HostPort: access.HostPort(trio.At["a"]), Path: "/v3/" + path, Body: []byte(body)})
		must(t, err)
	}

	t.Log("under writes all serve, those outside the fleet too")
	writing, stop := context.WithCancel(ctx)
	stopped := make(chan struct{})
	go func(at server.Addresses) {
		defer close(stopped)
		for n := 0; writing.Err() == nil; n++ {
			_ = trio.Write(writing, at, n) // Only the load matters.
		}
	}(maps.Clone(trio.At))
	for _, key := range []string{"a", "b", "c"} {
		await(identify(key), 3, "")
	}
	stop()
	<-stopped

	t.Log("an alarm is trouble")
	peers := identify("a", "b", "c")
	send("maintenance/alarm", `{"action":"ACTIVATE","memberID":"1","alarm":"NOSPACE"}`)
	await(peers, 3, "the cluster has raised the alarm NOSPACE")
	send("maintenance/alarm", `{"action":"DEACTIVATE","memberID":"1","alarm":"NOSPACE"}`)
	c := await(peers, 3, "")

	t.Log("with authentication on, only root will do")
	send("auth/user/add", `{"name":"root","password":"sesame"}`)
	send("auth/user/add", `{"name":"reader","password":"sesame"}`)
	send("auth/role/add", `{"name":"root"}`)
	send("auth/user/grant", `{"user":"root","role":"root"}`)
	send("auth/enable", `{}`)
	for login, want := range map[[2]string]error{{}: errNoLogin, {"root", "wrong"}: errPassword, {"reader", "sesame"}: errRights} {
		access.Username, access.Password = login[0], login[1]
		if _, err := New(access).Survey(ctx, peers); !errors.Is(err, want) {
			t.Errorf("as %q: got %v, want %v", login, err, want)
		}
	}
	access.Username, access.Password = "root", "sesame"
	d = New(access)

	t.Log("the leader hands over")
	leader := c.Nodes[slices.IndexFunc(c.Nodes, func(n cluster.Node) bool { return n.Leader })]
	heirs := slice.Filter(c.Nodes, func(n cluster.Node) bool { return n.Heir })
	for range 2 {
		must(t, d.HandOver(ctx, peers, leader, heirs[0]))
	}
	if now := named(await(peers, 3, ""), heirs[0].Name); !now.Leader {
		t.Fatalf("the heir does not lead: %+v", now)
	}

	t.Log("a dead member is absent")
	trio.Servers[leader.Name].Kill()
	if _, err := d.Identify(ctx, trio.At[leader.Name]); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("got %v, want a refused connection", err)
	}
	peers = identify(heirs[0].Name, heirs[1].Name)
	if dead := named(await(peers, 2, ""), leader.Name); dead.State != cluster.Absent {
		t.Errorf("got %+v", dead)
	}

	t.Log("it comes back at a new address")
	old := trio.Move(leader.Name)
	for range 2 {
		must(t, d.Readdress(ctx, peers, leader, old, trio.At[leader.Name]))
	}
	trio.Start(leader.Name)
	must(t, server.Await(ctx, func() error { _, err := d.Identify(ctx, trio.At[leader.Name]); return err }))
	if back := named(await(identify("a", "b", "c"), 3, ""), leader.Name); back.ID != leader.ID || !slices.Equal(back.Hosts, []string{trio.At[leader.Name]}) {
		t.Errorf("got %+v", back)
	}
}
