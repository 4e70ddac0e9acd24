// Package opensearch is the driver for OpenSearch, and for Elasticsearch 7 to 9.
package opensearch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/rotatord/rotatord/internal/service/driver"
	"github.com/rotatord/rotatord/internal/slice"
)

// Driver is a driver.Driver and a driver.Preparer.
type Driver struct{ access driver.Access }

// New returns a driver. A token is a bearer token, unless it starts with "ApiKey ".
func New(access driver.Access) *Driver { return &Driver{access} }

// Identify knows a cluster by its name, since a node that has not joined yet cannot tell its UUID.
func (d *Driver) Identify(ctx context.Context, address string) (driver.Peer, error) {
	self, err := get[roll](ctx, d, address, rollPath("_local"))
	if err != nil {
		return driver.Peer{}, err
	}
	if self.Cluster == "" {
		return driver.Peer{}, fmt.Errorf("%s is neither OpenSearch nor Elasticsearch: %w", d.access.HostPort(address), driver.ErrStranger)
	}
	for id := range self.Nodes {
		return driver.Peer{Address: address, Cluster: self.Cluster, Node: id}, nil
	}
	return driver.Peer{}, fmt.Errorf("%s does not say which node it is", d.access.HostPort(address))
}

// witness is a peer, with what it knows of its cluster without asking any other node.
type witness struct {
	peer    driver.Peer
	err     error
	UUID    string `json:"cluster_uuid"`
	Version int64  `json:"version"` // of the cluster state
	Manager string `json:"master_node"`
}

// noUUID is the cluster of a node that has not joined one since it started.
const noUUID = "_na_"

func (d *Driver) witnesses(ctx context.Context, peers []driver.Peer) []witness {
	all := make([]witness, len(peers))
	var wg sync.WaitGroup
	for i, p := range peers {
		wg.Go(func() {
			w, err := get[witness](ctx, d, p.Address, "/_cluster/state/version,master_node?local=true")
			w.peer, w.err = p, err
			all[i] = w
		})
	}
	wg.Wait()
	return all
}

// trusted returns the witnesses that speak for the cluster, the best first. It leaves out a node
// that has founded a cluster of the same name, and one that still follows a deposed manager.
func trusted(all []witness) ([]witness, error) {
	heard := slice.Filter(all, func(w witness) bool { return w.err == nil })
	if len(heard) == 0 {
		return nil, all[0].err
	}
	size := map[string]int{}
	for _, w := range heard {
		size[w.UUID]++
	}
	delete(size, noUUID)
	slices.SortStableFunc(heard, func(a, b witness) int {
		return cmp.Or(cmp.Compare(size[b.UUID], size[a.UUID]), cmp.Compare(b.Version, a.Version), cmp.Compare(b.rank(), a.rank()))
	})
	best := heard[0]
	for _, w := range heard {
		if w.UUID != best.UUID && size[w.UUID] == size[best.UUID] {
			return nil, fmt.Errorf("%s and %s belong to different clusters that are both named %s", best.peer.Address, w.peer.Address, w.peer.Cluster)
		}
	}
	return slice.Filter(heard, func(w witness) bool { return w.UUID == best.UUID && w.Manager == best.Manager }), nil
}

func (w witness) rank() int {
	switch w.Manager {
	case w.peer.Node:
		return 2
	case "":
		return 0
	}
	return 1
}

// consult tries the trusted witnesses until one gives an answer, and otherwise returns the error of the best.
func consult[Answer any](all []witness, ask func(witness) (Answer, error)) (none Answer, first error) {
	witnesses, first := trusted(all)
	for _, w := range witnesses {
		answer, err := ask(w)
		if err == nil {
			return answer, nil
		}
		if first = cmp.Or(first, err); denied(err) {
			break
		}
	}
	return none, first
}

func denied(err error) bool {
	status, ok := errors.AsType[*driver.StatusError](err)
	return ok && (status.Status == http.StatusUnauthorized || status.Status == http.StatusForbidden)
}

func get[Answer any](ctx context.Context, d *Driver, address, path string) (Answer, error) {
	return call[Answer](ctx, d, http.MethodGet, address, path, nil)
}

func call[Answer any](ctx context.Context, d *Driver, method, address, path string, body []byte) (Answer, error) {
	r := driver.Request{Method: method, HostPort: d.access.HostPort(address), Path: path, Body: body}
	if strings.HasPrefix(d.access.Token, "ApiKey ") {
		r.Authorization = d.access.Token
	}
	return driver.Fetch[Answer](ctx, d.access, r)
}
