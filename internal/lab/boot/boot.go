// Package boot makes emulated instances boot: a member's server runs while an
// instance runs and holds the member's volume, which is a folder.
package boot

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rotatord/rotatord/internal/lab"
	"github.com/rotatord/rotatord/internal/lab/proxy"
	"github.com/rotatord/rotatord/internal/lab/server"
	"github.com/rotatord/rotatord/internal/slice"
)

// Machines is the instances of one cloud that run a cluster's servers.
type Machines struct {
	cloud   *lab.Cloud
	cluster server.Cluster
	within  netip.Prefix
	// at is replaced and never changed, so that a client need not wait for a shutdown.
	at atomic.Pointer[server.Addresses]

	mu     sync.Mutex
	up     map[string]machine // by key
	sick   map[string]bool    // by AMI
	stops  []Stop
	err    error
	closed bool
}

type machine struct {
	instance lab.Instance
	server   server.Server
}

// Stop is the shutdown of a member's server, and who led just before it.
type Stop struct {
	Key    string
	Leader string // empty if the cluster could not say
}

// Follow boots the instances that hold a volume now, and from then on follows the cloud's calls.
// An instance's Name tag ends in its member's key.
func Follow(ctx context.Context, cloud *lab.Cloud, cluster server.Cluster, within server.Range) (*Machines, error) {
	m := &Machines{
		cloud: cloud, cluster: cluster, within: netip.MustParsePrefix(within.CIDR()),
		up: map[string]machine{}, sick: map[string]bool{},
	}
	m.at.Store(&server.Addresses{})
	if err := m.follow(ctx); err != nil {
		return nil, errors.Join(err, m.Close())
	}
	cloud.Proxy.After(proxy.Action("AttachVolume", "DetachVolume", "StartInstances", "StopInstances", "TerminateInstances"), func(c proxy.Call) {
		m.mu.Lock()
		defer m.mu.Unlock()
		if m.closed || ctx.Err() != nil {
			return
		}
		if err := m.follow(ctx); err != nil {
			m.err = errors.Join(m.err, fmt.Errorf("after %s: %w", c, err))
		}
	})
	// No program sees an instance stopped while its server still shuts down.
	cloud.Proxy.Before(proxy.By(proxy.Rotatord, proxy.Terraform), func(proxy.Call) {
		m.mu.Lock()
		defer m.mu.Unlock()
	})
	return m, nil
}

// follow makes the servers agree with EC2.
func (m *Machines) follow(ctx context.Context) error {
	instances, err := m.cloud.Instances(ctx)
	if err != nil {
		return err
	}
	serving := slice.Index(slice.Filter(instances, func(i lab.Instance) bool {
		return (i.State == "running" || i.State == "pending") && len(i.Volumes) > 0 && !m.sick[i.AMI]
	}), Key)

	for key, was := range m.up {
		if serving[key].ID != was.instance.ID {
			m.stops = append(m.stops, Stop{key, m.leader(ctx)})
			was.server.Stop()
			delete(m.up, key)
		}
	}

	// All addresses come first, since the members of a new cluster have to know each other.
	at := maps.Clone(m.At())
	for key, i := range serving {
		if address, err := netip.ParseAddr(i.PrivateIP); err != nil || !m.within.Contains(address) {
			return fmt.Errorf("%s has the address %q, outside %s", i.ID, i.PrivateIP, m.within)
		}
		at[key] = i.PrivateIP
	}
	m.at.Store(&at)
	for key, i := range serving {
		if _, up := m.up[key]; !up {
			err = errors.Join(err, m.boot(i))
		}
	}
	return err
}

func (m *Machines) boot(i lab.Instance) error {
	if err := os.MkdirAll(m.Volume(i), 0o700); err != nil {
		return err
	}
	s, err := m.cluster.Boot(server.Machine{Key: Key(i), Address: i.PrivateIP, Volume: m.Volume(i), Peers: maps.Clone(m.At())})
	if err != nil {
		return fmt.Errorf("booting %s: %w", i.Name, err)
	}
	m.up[Key(i)] = machine{i, s}
	return nil
}

// leader allows a starved machine some time to answer, but less than a call to EC2 may take.
func (m *Machines) leader(ctx context.Context) (key string) {
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	_ = server.Await(ctx, func() (err error) { // Without an answer, the key is empty.
		key, err = m.cluster.Leader(ctx, m.At())
		return err
	})
	return key
}

// Key returns the key of an instance's member.
func Key(i lab.Instance) string { return i.Name[strings.LastIndex(i.Name, "-")+1:] }

// Volume returns the folder of an instance's data volume.
func (m *Machines) Volume(i lab.Instance) string { return filepath.Join(m.cloud.Dir, i.Volumes[0]) }

// At returns the address at which each member was last booted.
func (m *Machines) At() server.Addresses { return *m.at.Load() }

// Stops returns every shutdown so far.
func (m *Machines) Stops() []Stop {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.stops)
}

// Sicken makes the instances of a new AMI start no server. EC2 sees nothing wrong with them.
func (m *Machines) Sicken(ami string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.sick[ami] = true
}

// Kill ends the server of a member that is up, and leaves its instance running.
func (m *Machines) Kill(key string) (restart func() error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	dead := m.up[key]
	dead.server.Kill()
	return func() error {
		m.mu.Lock()
		defer m.mu.Unlock()
		if m.up[key].instance.ID != dead.instance.ID {
			return fmt.Errorf("%s was stopped while its server was dead", dead.instance.Name)
		}
		return m.boot(dead.instance)
	}
}

// Close kills the servers, and reports whatever went wrong in following a call.
func (m *Machines) Close() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.closed = true
	for _, up := range m.up {
		up.server.Kill()
	}
	return m.err
}
