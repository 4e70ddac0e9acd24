// Package mongodb is the driver for MongoDB replica sets.
package mongodb

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/rotatord/rotatord/internal/cluster"
	"github.com/rotatord/rotatord/internal/service/driver"
	"github.com/rotatord/rotatord/internal/slice"
)

const (
	// catchUpSecs is how long a primary that steps down holds writes for an heir, before it gives up and stays.
	catchUpSecs = 5
	// asideSecs is how long it may not be elected again. One of higher priority
	// than its heir then takes over again, so it gets time to be drained and stopped.
	asideSecs, preferredAsideSecs = 60, 300
	// changeTimeout bounds a command that waits for other members.
	changeTimeout = 30 * time.Second
)

// Driver talks to each member directly.
type Driver struct{ access driver.Access }

var _ interface {
	driver.Driver
	driver.Abdicator
	driver.Readdresser
} = (*Driver)(nil)

// New connects to nothing.
func New(access driver.Access) *Driver { return &Driver{access} }

// Identify gives the member's _id in the configuration as the node's id.
func (d *Driver) Identify(ctx context.Context, address string) (driver.Peer, error) {
	hostPort := d.access.HostPort(address)
	// A stranger may have no users, so this goes without credentials. Before 4.4.2 it has only its old name.
	var h hello
	if err := d.runAs(ctx, nil, hostPort, d.access.Timeout, ask("isMaster", &h)); err != nil {
		return driver.Peer{}, err
	}
	switch {
	case h.Msg == "isdbgrid":
		return driver.Peer{}, fmt.Errorf("%w: it is a mongos router, which needs no service block", driver.ErrStranger)
	case h.IsReplicaSet:
		return driver.Peer{}, fmt.Errorf("%w: it has no replica set configuration, or one that lacks its address", driver.ErrStranger)
	case h.SetName == "":
		return driver.Peer{}, fmt.Errorf("%w: it is a standalone mongod, started without a replica set", driver.ErrStranger)
	}
	own, err := d.report(ctx, hostPort)
	if err == nil {
		return driver.Peer{Address: address, Cluster: own.config.id(), Node: own.self().id()}, nil
	}
	if h.IsMaster || h.Secondary {
		return driver.Peer{}, err
	}
	// An arbiter has no users, nor has a member early in its initial sync. The others know who it is.
	for _, other := range slice.Distinct(append([]string{h.Primary}, h.Hosts...)) {
		if other == "" || other == h.Me {
			continue
		}
		r, failed := d.report(ctx, other)
		if m := first(r.config.Members, func(m member) bool { return m.Host == h.Me }); m.Host != "" && r.config.Name == h.SetName {
			return driver.Peer{Address: address, Cluster: r.config.id(), Node: m.id()}, nil
		}
		if failed != nil {
			// Not wrapped: a connection that another member refuses must not count against this one.
			err = errors.New("only other members can say who it is: " + failed.Error())
		}
	}
	return driver.Peer{}, err
}

// Survey describes the set as its primary sees it.
func (d *Driver) Survey(ctx context.Context, peers []driver.Peer) (cluster.Cluster, error) {
	rs, err := d.reports(ctx, peers)
	if err != nil {
		return cluster.Cluster{}, err
	}
	return rs.cluster(), nil
}

// reports asks every peer, and the primary if that is none of them.
func (d *Driver) reports(ctx context.Context, peers []driver.Peer) (reports, error) {
	said, errs := make([]report, len(peers)), make([]error, len(peers))
	var wg sync.WaitGroup
	for i, p := range peers {
		wg.Go(func() { said[i], errs[i] = d.report(ctx, d.access.HostPort(p.Address)) })
	}
	wg.Wait()
	rs := reports{silent: map[string]error{}}
	for i, p := range peers {
		if id := said[i].config.id(); errs[i] == nil && id != p.Cluster {
			errs[i] = fmt.Errorf("%s now belongs to the replica set %s", p.Address, id)
		}
		if rs.silent[p.Node] = errs[i]; errs[i] == nil {
			rs.said = append(rs.said, said[i])
		}
	}
	if len(rs.said) == 0 {
		return rs, cmp.Or(errs...)
	}
	leader := first(rs.best().status.Members, progress.leads)
	if leader.leads() && !slices.ContainsFunc(peers, func(p driver.Peer) bool { return p.Node == leader.id() }) {
		// It may be out of our reach alone, and then a secondary's word has to do.
		if r, err := d.report(ctx, leader.Name); err == nil && r.config.id() == peers[0].Cluster {
			rs.said = append(rs.said, r)
		}
	}
	return rs, nil
}

func (d *Driver) report(ctx context.Context, hostPort string) (report, error) {
	var (
		s     status
		set   struct{ Config config }
		build struct{ Version string }
	)
	err := d.run(ctx, hostPort, d.access.Timeout, ask("replSetGetStatus", &s), ask("replSetGetConfig", &set), ask("buildInfo", &build))
	return report{hostPort, s, set.Config, build.Version}, err
}

// HandOver has the primary step down. It picks its heir itself: the electable member of highest priority that has all its writes.
func (d *Driver) HandOver(ctx context.Context, peers []driver.Peer, leader, heir cluster.Node) error {
	peer := first(peers, func(p driver.Peer) bool { return p.Node == leader.ID })
	if peer.Address == "" {
		return fmt.Errorf("the primary %s does not answer", leader.Name)
	}
	r, err := d.report(ctx, d.access.HostPort(peer.Address))
	if err != nil {
		return err
	}
	aside := asideSecs
	if r.config.member(leader.ID).Priority > r.config.member(heir.ID).Priority {
		aside = preferredAsideSecs
	}
	err = d.run(ctx, r.hostPort, changeTimeout, call{command: bson.D{
		{Key: "replSetStepDown", Value: aside}, {Key: "secondaryCatchUpPeriodSecs", Value: catchUpSecs},
	}})
	if hasCode(err, notWritablePrimary) {
		return nil
	}
	return err
}

// Readdress changes the host of one member, and keeps its port.
func (d *Driver) Readdress(ctx context.Context, peers []driver.Peer, node cluster.Node, from, to string) error {
	rs, err := d.reports(ctx, peers)
	if err != nil {
		return err
	}
	r := rs.best()
	if !r.self().leads() {
		return errors.New("no primary answers, and only a primary can change a member's address safely")
	}
	var set struct{ Config bson.Raw }
	if err := d.run(ctx, r.hostPort, d.access.Timeout, ask("replSetGetConfig", &set)); err != nil {
		return err
	}
	next, err := readdressed(set.Config, node.ID, from, to)
	if err != nil || next == nil {
		return err
	}
	return d.run(ctx, r.hostPort, changeTimeout, call{command: bson.D{{Key: "replSetReconfig", Value: next}}})
}

// readdressed returns the next configuration, or nil if the member is there already.
// Its version is one higher, so the server refuses it if somebody else has made a change meanwhile.
func readdressed(present bson.Raw, id, from, to string) (bson.D, error) {
	var (
		known config
		whole bson.D
		parts struct {
			Version int32
			Members []bson.D
		}
	)
	if err := cmp.Or(bson.Unmarshal(present, &known), bson.Unmarshal(present, &whole), bson.Unmarshal(present, &parts)); err != nil {
		return nil, fmt.Errorf("reading the replica set's configuration: %w", err)
	}
	i := slices.IndexFunc(known.Members, func(m member) bool { return m.id() == id })
	if i < 0 {
		return nil, fmt.Errorf("the replica set no longer has a member with _id %s", id)
	}
	switch host, port, _ := net.SplitHostPort(known.Members[i].Host); host {
	case to:
		return nil, nil
	case from:
		put(parts.Members[i], "host", net.JoinHostPort(to, port))
	default:
		return nil, fmt.Errorf("the member with _id %s is at %s, not at %s; somebody else has moved it", id, host, from)
	}
	put(whole, "members", parts.Members)
	put(whole, "version", parts.Version+1)
	return whole, nil
}

func put[Value any](doc bson.D, key string, value Value) {
	for i := range doc {
		if doc[i].Key == key {
			doc[i].Value = value
		}
	}
}
