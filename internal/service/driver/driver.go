// Package driver is what a package has to provide so that rotatord knows its
// service. A driver reports and acts, and never decides.
package driver

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strconv"
	"time"

	"github.com/rotatord/rotatord/internal/cluster"
)

// Access is how to reach a fleet's servers. A driver is made anew from it for
// each use, and leaves no connection open after a call.
type Access struct {
	Port                      int
	TLS                       *tls.Config // nil: plain text
	Username, Password, Token string
	// Timeout bounds each request, so that one silent node leaves time for the rest.
	Timeout time.Duration
}

// HostPort returns where the server at an address listens.
func (a Access) HostPort(address string) string {
	return net.JoinHostPort(address, strconv.Itoa(a.Port))
}

// Patient returns the access for a request that may take a while.
func (a Access) Patient(atLeast time.Duration) Access {
	a.Timeout = max(a.Timeout, atLeast)
	return a
}

// Bound returns a context that ends after Timeout, and says so.
func (a Access) Bound(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, a.Timeout, fmt.Errorf("no answer within %s", a.Timeout))
}

// Peer is an instance of the fleet whose server has said who it is.
type Peer = cluster.Peer

// ErrStranger means that a server answers, and is no node of any cluster.
var ErrStranger = errors.New("it is not a member of a cluster")

// Driver knows one service. It is safe for concurrent use.
type Driver interface {
	// Identify asks the server at an address who it is. If nothing listens there,
	// its error wraps syscall.ECONNREFUSED: only that can count against an image.
	Identify(ctx context.Context, address string) (Peer, error)
	// Survey describes the cluster of some peers, of which there is at least one.
	// A cluster that is broken is an answer; an error means that nothing is known.
	Survey(ctx context.Context, peers []Peer) (cluster.Cluster, error)
}

// The rest is optional. Each method is safe to repeat, and gets the peers of one cluster.

// Abdicator is a driver whose leader can hand over.
type Abdicator interface {
	// HandOver returns once the leader no longer leads. A cluster that chooses by itself may pass over the heir.
	HandOver(ctx context.Context, peers []Peer, leader, heir cluster.Node) error
}

// Readdresser is a driver whose cluster has to be told of a new address.
type Readdresser interface {
	// Readdress replaces one of a node's Hosts, and changes nothing else. The node may be down, or not up yet.
	Readdress(ctx context.Context, peers []Peer, node cluster.Node, from, to string) error
}

// Preparer is a driver that changes settings of the cluster for as long as a node is away.
type Preparer interface {
	// Settings returns what Prepare would change. It goes into the journal, and so holds no secret.
	// It fails if no node could come back under the cluster's own settings.
	Settings(ctx context.Context, peers []Peer) (string, error)
	Prepare(ctx context.Context, peers []Peer) error
	// Restore puts back what Settings returned, whether or not Prepare has run.
	Restore(ctx context.Context, peers []Peer, settings string) error
}

// Rebalancer is a driver that gives nodes their share of the work again, once they have caught up.
type Rebalancer interface {
	Rebalance(ctx context.Context, peers []Peer) error
}
