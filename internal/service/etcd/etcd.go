// Package etcd knows etcd 3.4 to 3.6, through its JSON gateway.
package etcd

import (
	"context"
	"fmt"
	"slices"

	"github.com/rotatord/rotatord/internal/cluster"
	"github.com/rotatord/rotatord/internal/service/driver"
	"github.com/rotatord/rotatord/internal/slice"
)

// Driver is a driver.Driver, a driver.Abdicator and a driver.Readdresser.
type Driver struct{ access driver.Access }

// New returns a driver for members whose client port is in access.
func New(access driver.Access) *Driver { return &Driver{access} }

// Identify implements driver.Driver.
func (d *Driver) Identify(ctx context.Context, address string) (driver.Peer, error) {
	answer, err := newSession(d.access).status(ctx, address)
	if err != nil {
		return driver.Peer{}, err
	}
	if answer.Header.Cluster == 0 || answer.Header.Member == 0 {
		return driver.Peer{}, driver.ErrStranger
	}
	return driver.Peer{Address: address, Cluster: answer.Header.Cluster.String(), Node: answer.Header.Member.String()}, nil
}

// Survey implements driver.Driver.
func (d *Driver) Survey(ctx context.Context, peers []driver.Peer) (cluster.Cluster, error) {
	s := newSession(d.access)
	v, err := s.view(ctx, peers)
	if err != nil {
		return cluster.Cluster{}, err
	}
	reports := slice.MapAtOnce(v.members, func(m member) report { return s.follow(ctx, peers, v, m) })
	return describe(v, reports), ctx.Err()
}

// HandOver implements driver.Abdicator.
func (d *Driver) HandOver(ctx context.Context, peers []driver.Peer, leader, heir cluster.Node) error {
	s := newSession(d.access)
	v, err := s.view(ctx, peers)
	switch {
	case err != nil:
		return err
	case v.stuck != nil:
		return v.stuck
	case v.status.Leader.String() != leader.ID:
		return nil
	}
	target, err := v.member(heir)
	if err != nil {
		return err
	}
	address, inFleet := addressOf(peers, v.status.Leader)
	if !inFleet {
		return fmt.Errorf("only the leader can hand over, and %s does not answer at an address of the fleet", leader.Name)
	}
	if err = s.at(address).change(ctx, "maintenance/transfer-leadership", request{Target: target.ID}); err != nil {
		// etcd waits for the heir, even if a third member has won.
		if now, _ := s.status(ctx, address); now.Leader != 0 && now.Leader != v.status.Leader {
			return nil
		}
	}
	return err
}

// Readdress implements driver.Readdresser.
func (d *Driver) Readdress(ctx context.Context, peers []driver.Peer, node cluster.Node, from, to string) error {
	s := newSession(d.access)
	v, err := s.view(ctx, peers)
	if err != nil {
		return err
	}
	m, err := v.member(node)
	if err != nil {
		return err
	}
	urls := moved(m.PeerURLs, from, to)
	switch {
	case v.stuck != nil:
		return v.stuck
	case slices.Equal(urls, m.PeerURLs):
		return nil
	case m.IsLearner:
		// https://github.com/etcd-io/etcd/issues/21694
		return fmt.Errorf("%s is a learner, which most versions of etcd list as a voter once its peer URLs change: promote it, or remove it and add it at %s", node.Name, to)
	}
	return s.at(v.witness).change(ctx, "cluster/member/update", request{ID: m.ID, PeerURLs: urls})
}
