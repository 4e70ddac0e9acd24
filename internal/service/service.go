// Package service surveys a fleet's clusters and acts on them, through the driver of its kind.
package service

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/rotatord/rotatord/internal/cluster"
	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/plain"
	"github.com/rotatord/rotatord/internal/rotation/port"
	"github.com/rotatord/rotatord/internal/service/driver"
)

// Client is one fleet's service.
type Client struct {
	settings config.Service
	open     func(driver.Access) driver.Driver
}

var _ port.Service = (*Client)(nil)

// New returns the client for some settings. It reads no file yet.
func New(settings config.Service) *Client { return &Client{settings, drivers[settings.Kind]} }

// driver reads the secrets anew, since a rotation can outlast them.
func (c *Client) driver() (_ driver.Driver, err error) {
	s := c.settings
	access := driver.Access{Port: s.Port, Username: s.Username, Timeout: s.Timeout}
	if access.TLS, err = s.TLS.Load(); err != nil {
		return nil, err
	}
	if s.PasswordFile != "" {
		if access.Password, err = config.ReadSecret(s.PasswordFile); err != nil {
			return nil, fmt.Errorf("password_file: %w", err)
		}
	}
	if s.TokenFile != "" {
		if access.Token, err = config.ReadSecret(s.TokenFile); err != nil {
			return nil, fmt.Errorf("token_file: %w", err)
		}
	}
	return c.open(access), nil
}

// askedAtOnce keeps a fleet that does not answer from taking a timeout for each member.
const askedAtOnce = 64

// Survey asks each instance who it is, and then each cluster how it is.
func (c *Client) Survey(ctx context.Context, instances []cluster.Instance) cluster.Survey {
	d, unready := c.driver()
	places := make([]cluster.Place, len(instances))
	var g errgroup.Group
	g.SetLimit(askedAtOnce)
	for i, in := range instances {
		switch places[i].Instance = in; {
		case !in.Up:
		case unready != nil:
			places[i].Reply, places[i].Cause = cluster.Unclear, unready.Error()
		default:
			g.Go(func() error { places[i] = identify(ctx, d, in); return nil })
		}
	}
	_ = g.Wait() // each place has its own error

	peers := map[string][]cluster.Peer{}
	for _, p := range places {
		if p.Reply == cluster.Named {
			peers[p.Seat.Cluster] = append(peers[p.Seat.Cluster], cluster.Peer{Address: p.Address, Cluster: p.Seat.Cluster, Node: p.Seat.Node})
		}
	}
	var clusters []cluster.Cluster
	for _, id := range slices.Sorted(maps.Keys(peers)) {
		found, err := d.Survey(ctx, peers[id])
		if found.ID, found.Peers = id, peers[id]; err == nil {
			clusters = append(clusters, found)
			continue
		}
		for i, p := range places {
			if p.Reply == cluster.Named && p.Seat.Cluster == id {
				places[i].Reply, places[i].Cause = cluster.Unclear, plain.Line(err.Error())
			}
		}
	}
	return cluster.NewSurvey(places, clusters, cluster.Abilities{
		HandOver: is[driver.Abdicator](d), Readdress: is[driver.Readdresser](d), Prepare: is[driver.Preparer](d), Rebalance: is[driver.Rebalancer](d),
	})
}

func identify(ctx context.Context, d driver.Driver, in cluster.Instance) cluster.Place {
	p := cluster.Place{Instance: in, Reply: cluster.Unclear}
	if in.Address == "" { // which would be dialled as this host
		p.Cause = "its instance has no private address"
		return p
	}
	switch peer, err := d.Identify(ctx, in.Address); {
	case errors.Is(err, syscall.ECONNREFUSED):
		p.Reply, p.Cause = cluster.Refused, "no server listens at "+in.Address
	case errors.Is(err, driver.ErrStranger):
		p.Reply, p.Cause = cluster.Stranger, plain.Line(err.Error())
	case errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET): // all that most servers say to the wrong protocol
		p.Cause = plain.Line(err.Error()) + "; the server hung up, as it does if only one side uses TLS"
	case err != nil:
		p.Cause = plain.Line(err.Error())
	case in.Seat.Cluster != "" && peer.Cluster != in.Seat.Cluster:
		p.Reply, p.Cause = cluster.Stranger, fmt.Sprintf("it answers for cluster %s and not for %s; has it started without its data?", peer.Cluster, in.Seat.Cluster)
	default:
		p.Reply, p.Seat = cluster.Named, cluster.Seat{Cluster: peer.Cluster, Node: peer.Node}
	}
	return p
}

func is[Able any](d driver.Driver) bool {
	_, ok := d.(Able)
	return ok
}

// with calls a driver that has an ability.
func with[Able any](c *Client, do func(Able) error) error {
	d, err := c.driver()
	if err != nil {
		return err
	}
	able, ok := d.(Able)
	if !ok {
		return fmt.Errorf("%s: %w", c.settings.Kind, errors.ErrUnsupported)
	}
	return do(able)
}

// HandOver has a leader give way.
func (c *Client) HandOver(ctx context.Context, in cluster.Cluster, leader, heir cluster.Node) error {
	return with(c, func(d driver.Abdicator) error { return d.HandOver(ctx, in.Peers, leader, heir) })
}

// Readdress tells a cluster where a node is now.
func (c *Client) Readdress(ctx context.Context, in cluster.Cluster, node cluster.Node, from, to string) error {
	return with(c, func(d driver.Readdresser) error { return d.Readdress(ctx, in.Peers, node, from, to) })
}

// Settings returns what Prepare would change.
func (c *Client) Settings(ctx context.Context, of cluster.Cluster) (settings string, err error) {
	err = with(c, func(d driver.Preparer) (err error) {
		settings, err = d.Settings(ctx, of.Peers)
		return err
	})
	return settings, err
}

// Prepare readies a cluster for a stop.
func (c *Client) Prepare(ctx context.Context, in cluster.Cluster) error {
	return with(c, func(d driver.Preparer) error { return d.Prepare(ctx, in.Peers) })
}

// Restore puts back what Settings returned.
func (c *Client) Restore(ctx context.Context, in cluster.Cluster, settings string) error {
	return with(c, func(d driver.Preparer) error { return d.Restore(ctx, in.Peers, settings) })
}

// Rebalance gives nodes that are back their share of the work.
func (c *Client) Rebalance(ctx context.Context, in cluster.Cluster) error {
	return with(c, func(d driver.Rebalancer) error { return d.Rebalance(ctx, in.Peers) })
}
