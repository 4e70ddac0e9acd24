// Package patroni knows PostgreSQL under Patroni 2.1 to 4, through Patroni's REST API.
package patroni

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strconv"

	"github.com/rotatord/rotatord/internal/cluster"
	"github.com/rotatord/rotatord/internal/service/driver"
	"github.com/rotatord/rotatord/internal/slice"
)

// Driver is a driver.Driver and a driver.Abdicator. A node's id is its name.
type Driver struct {
	access  driver.Access
	resolve func(ctx context.Context, host string) ([]string, error)
}

// New returns a driver. Patroni's usual port is 8008.
func New(access driver.Access) *Driver {
	return &Driver{access: access, resolve: net.DefaultResolver.LookupHost}
}

// Identify implements driver.Driver. It fails too if the member would refuse a switchover for want of rights.
func (d *Driver) Identify(ctx context.Context, address string) (driver.Peer, error) {
	own, err := get[status](ctx, d.access, d.access.HostPort(address), "/patroni")
	if err != nil {
		return driver.Peer{}, err
	}
	if own.Patroni.Scope == "" {
		return driver.Peer{}, fmt.Errorf("%s does not answer as Patroni does; is the port right?", d.access.HostPort(address))
	}
	if err := d.proveRights(ctx, address); err != nil {
		return driver.Peer{}, err
	}
	if own.SystemID == "" {
		return driver.Peer{}, fmt.Errorf("it has no database yet, and its state is %q", own.State)
	}
	name := own.Patroni.Name
	if name == "" {
		if name, err = d.findName(ctx, address); err != nil {
			return driver.Peer{}, err
		}
	}
	return driver.Peer{Address: address, Cluster: own.clusterID(), Node: name}, nil
}

// findName is for older versions, whose members do not say their own.
func (d *Driver) findName(ctx context.Context, address string) (string, error) {
	r, err := d.rosterAt(ctx, address)
	if err != nil {
		return "", err
	}
	ctx, cancel := d.access.Bound(ctx)
	defer cancel()
	here := slice.Filter(r.Members, func(m member) bool {
		return slices.ContainsFunc(m.hosts(), func(host string) bool {
			addresses, _ := d.resolve(ctx, host) // Another member's name need not resolve here.
			return slices.Contains(addresses, address)
		})
	})
	if len(here) > 1 {
		here = slice.Filter(here, func(m member) bool { return m.api().Port() == strconv.Itoa(d.access.Port) })
	}
	if len(here) != 1 {
		return "", fmt.Errorf("no single member's connect_address leads to %s: %w", address, driver.ErrStranger)
	}
	return here[0].Name, nil
}

// Survey implements driver.Driver.
func (d *Driver) Survey(ctx context.Context, peers []driver.Peer) (cluster.Cluster, error) {
	r, source, err := d.roster(ctx, peers)
	if err != nil {
		return cluster.Cluster{}, err
	}
	settings, err := get[config](ctx, d.access, d.access.HostPort(source.Address), "/config")
	if err != nil {
		return cluster.Cluster{}, err
	}
	s := survey{peers: peers, roster: r, config: settings, answers: map[string]answer{}}
	// The leader is asked first, so that what is written meanwhile does not count as lag.
	for _, leads := range []bool{true, false} {
		members := slice.Filter(r.Members, func(m member) bool { return m.leads() == leads })
		for i, a := range slice.MapAtOnce(members, func(m member) answer { return d.ask(ctx, peers, m) }) {
			s.answers[members[i].Name] = a
		}
	}
	return s.cluster(), ctx.Err()
}

// roster returns the view with the newest leader, at best that leader's own, and whose it is.
func (d *Driver) roster(ctx context.Context, peers []driver.Peer) (roster, driver.Peer, error) {
	type view struct {
		roster
		peer driver.Peer
		err  error
	}
	views := slice.MapAtOnce(peers, func(p driver.Peer) view {
		r, err := d.rosterAt(ctx, p.Address)
		return view{r, p, err}
	})
	rank := func(v view) []int {
		switch leader := v.leader(); {
		case v.err != nil:
			return nil
		case leader.Name == v.peer.Node:
			return []int{leader.Timeline, 1}
		default:
			return []int{leader.Timeline}
		}
	}
	best := slices.MaxFunc(views, func(a, b view) int { return slices.Compare(rank(a), rank(b)) })
	return best.roster, best.peer, best.err
}

func (d *Driver) rosterAt(ctx context.Context, address string) (roster, error) {
	r, err := get[roster](ctx, d.access, d.access.HostPort(address), "/cluster")
	if err != nil {
		return roster{}, fmt.Errorf("cannot read the members from Patroni's DCS: %w", err)
	}
	return r, nil
}

// ask gets a member's status. One that is no peer is asked where it has registered, and is not shown the password.
func (d *Driver) ask(ctx context.Context, peers []driver.Peer, m member) answer {
	access, at := driver.Access{TLS: d.access.TLS, Timeout: d.access.Timeout}, m.api().Host
	if p, found := peerNamed(peers, m.Name); found {
		access, at = d.access, d.access.HostPort(p.Address)
	}
	if at == "" {
		return answer{err: errors.New("it has registered no api_url")}
	}
	own, err := get[status](ctx, access, at, "/patroni")
	if err != nil {
		return answer{err: err}
	}
	if cmp.Or(own.Patroni.Name, m.Name) != m.Name || own.SystemID != "" && own.clusterID() != peers[0].Cluster {
		return answer{err: fmt.Errorf("another server is at %s", at)}
	}
	return answer{status: own}
}

func peerNamed(peers []driver.Peer, name string) (driver.Peer, bool) {
	p, found := slice.Index(peers, func(p driver.Peer) string { return p.Node })[name]
	return p, found
}

func get[Answer any](ctx context.Context, access driver.Access, hostPort, path string) (Answer, error) {
	return driver.Fetch[Answer](ctx, access, driver.Request{Method: http.MethodGet, HostPort: hostPort, Path: path})
}
