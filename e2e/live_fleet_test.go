//go:build live

package e2e

import (
	"testing"

	"github.com/rotatord/rotatord/internal/lab/boot"
	"github.com/rotatord/rotatord/internal/lab/live"
	"github.com/rotatord/rotatord/internal/lab/server"
)

// liveFleet is a fleet whose instances boot.
type liveFleet struct {
	fleet
	liveService
	servers    *live.Fleet
	sinceStops int // the stops of earlier cases
}

func newLiveFleet(t *testing.T, s liveService, strategy string) *liveFleet {
	t.Helper()
	f := newCloud(t, spec{})
	servers := must(live.Create(t.Context(), theLab, f.Cloud, s.open, strategy))(t)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(servers.Logs())
		}
		noError(t, servers.Close())
	})
	f.dir, f.created, f.since = servers.Dir, servers.Created, len(f.Proxy.Calls())
	return &liveFleet{fleet: *f, liveService: s, servers: servers}
}

// runCase runs a subtest to which the fleet as it is now is the original.
func (f *liveFleet) runCase(name string, test func(*liveFleet)) bool {
	return f.t.Run(name, func(t *testing.T) {
		sub := *f
		sub.t, sub.since, sub.sinceStops = t, len(f.Proxy.Calls()), len(f.servers.Stops())
		sub.created = sub.instances()
		test(&sub)
	})
}

// underWrites asserts that after some work the cluster is whole, with the settings
// that it had, and that every member has every write that was acknowledged.
func (f *liveFleet) underWrites(work func()) {
	f.t.Helper()
	settings := f.settings()
	tally := must(f.servers.UnderWrites(f.t.Context(), func() error {
		work()
		equal(f.t, "what the cluster's settings say", f.settings(), settings)
		return f.servers.AwaitWhole(f.t.Context())
	}))(f.t)
	f.t.Log(tally)
	equal(f.t, "the number of writes lost", tally.Lost, 0)
}

func (f *liveFleet) stops() []boot.Stop { return f.servers.Stops()[f.sinceStops:] }

func (f *liveFleet) leader() (key string) {
	f.t.Helper()
	noError(f.t, server.Await(f.t.Context(), func() (err error) {
		key, err = f.servers.Cluster.Leader(f.t.Context(), f.servers.At())
		return err
	}))
	return key
}

func (f *liveFleet) settings() (settings string) {
	f.t.Helper()
	noError(f.t, server.Await(f.t.Context(), func() (err error) {
		settings, err = f.servers.Cluster.Settings(f.t.Context(), f.servers.At())
		return err
	}))
	return settings
}

// underOneLeader repeats a look until one member has led both before and after it, and returns that member.
func (f *liveFleet) underOneLeader(look func()) string {
	f.t.Helper()
	for range 5 {
		leader := f.leader()
		if look(); f.leader() == leader {
			return leader
		}
	}
	f.t.Fatal("the lead keeps moving")
	return ""
}
