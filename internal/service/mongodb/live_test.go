//go:build live

package mongodb

import (
	"errors"
	"fmt"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/rotatord/rotatord/internal/cluster"
	"github.com/rotatord/rotatord/internal/lab/server"
	"github.com/rotatord/rotatord/internal/service/driver"
	"github.com/rotatord/rotatord/internal/service/mongodb/mongodbtest"
)

func TestLiveMongoDB(t *testing.T) {
	ctx, set := t.Context(), server.NewTrio(t, mongodbtest.Open)
	d := New(driver.Access{Port: mongodbtest.Port, Timeout: 20 * time.Second})
	await := func(try func() error) {
		t.Helper()
		must(t, server.Await(ctx, try))
	}
	peers := map[string]driver.Peer{}
	for key, address := range set.At {
		var err error
		peers[key], err = d.Identify(ctx, address)
		must(t, err)
	}
	of := func(keys ...string) (some []driver.Peer) {
		for _, key := range keys {
			some = append(some, peers[key])
		}
		return some
	}
	var c cluster.Cluster
	node := func(key string) cluster.Node {
		return first(c.Nodes, func(n cluster.Node) bool { return n.ID == peers[key].Node })
	}
	// awaitServing waits until these members serve and the others are absent.
	awaitServing := func(keys ...string) {
		t.Helper()
		await(func() (err error) {
			if c, err = d.Survey(ctx, of(keys...)); err != nil {
				return err
			}
			for key, p := range peers {
				want := cluster.Absent
				if slices.Contains(keys, key) {
					want = cluster.Serving
				}
				if c.Trouble != "" || c.ID != p.Cluster || node(key).State != want {
					return fmt.Errorf("want only %v to serve: %+v", keys, c)
				}
			}
			return nil
		})
	}
	awaitServing("a", "b", "c")
	settings, err := set.Settings(ctx, set.At)
	must(t, err)
	old, err := set.Leader(ctx, set.At)
	must(t, err)
	rest := slices.DeleteFunc([]string{"a", "b", "c"}, func(key string) bool { return key == old })
	await(func() error { return set.Write(ctx, set.At, 1) })

	t.Log("a primary outside the fleet is asked too")
	c, err = d.Survey(ctx, of(rest[0]))
	if n := node(old); err != nil || !n.Leader || n.Version == "" {
		t.Fatalf("got %+v, %v", n, err)
	}

	t.Log("the primary hands over")
	await(func() error { return d.HandOver(ctx, of("a", "b", "c"), node(old), node(rest[0])) })
	must(t, d.HandOver(ctx, of("a", "b", "c"), node(old), node(rest[0])))
	if awaitServing("a", "b", "c"); node(old).Leader {
		t.Fatalf("%s still leads", old)
	}

	t.Log("it dies")
	set.Servers[old].Kill()
	if _, err := d.Identify(ctx, set.At[old]); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Fatalf("got %v, want a refused connection", err)
	}
	if awaitServing(rest...); len(c.Quorums[0].Ready) != 2 {
		t.Fatalf("got %+v", c)
	}
	await(func() error { return set.Write(ctx, set.At, 2) })

	t.Log("it gets an address at which nothing starts, and then boots at another")
	from := set.Move(old)
	await(func() error { return d.Readdress(ctx, of(rest...), node(old), from, set.At[old]) })
	from = set.Move(old)
	set.Start(old)
	await(func() error {
		if _, err := d.Identify(ctx, set.At[old]); !errors.Is(err, driver.ErrStranger) {
			return errors.Join(errors.New("want a stranger"), err)
		}
		return nil
	})
	await(func() error { return d.Readdress(ctx, of(rest...), node(old), from, set.At[old]) })
	must(t, d.Readdress(ctx, of(rest...), node(old), from, set.At[old]))
	want := driver.Peer{Address: set.At[old], Cluster: peers[old].Cluster, Node: peers[old].Node}
	await(func() (err error) {
		peers[old], err = d.Identify(ctx, set.At[old])
		return err
	})
	if peers[old] != want {
		t.Fatalf("got %+v, want %+v", peers[old], want)
	}
	awaitServing("a", "b", "c")
	await(func() error { return set.Whole(ctx, set.At) })
	await(func() error {
		if held, err := set.Read(ctx, set.At[old]); !slices.Equal(held, []int{1, 2}) {
			return errors.Join(fmt.Errorf("it holds %v", held), err)
		}
		return nil
	})
	if now, err := set.Settings(ctx, set.At); err != nil || now != settings {
		t.Errorf("the settings were %s\nand are %s, %v", settings, now, err)
	}
}
