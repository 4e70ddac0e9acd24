package opensearch

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/rotatord/rotatord/internal/service/driver"
)

var _ driver.Preparer = (*Driver)(nil)

const (
	allocationKey = "cluster.routing.allocation.enable"
	// patience outlasts the 30 seconds for which a node waits for a manager, as one may just have been stopped.
	patience = time.Minute
)

// allocation is the value of allocationKey in each layer of settings. Nil is unset. Journals hold it as JSON.
type allocation struct {
	Persistent *string `json:"persistent"`
	Transient  *string `json:"transient"`
	// fallback is the default, or what the node's own configuration file says.
	fallback *string
}

func (a allocation) inEffect() string {
	return strings.ToLower(*cmp.Or(a.Transient, a.Persistent, a.fallback, new("all")))
}

// Settings returns how allocation is set.
func (d *Driver) Settings(ctx context.Context, peers []driver.Peer) (string, error) {
	a, err := d.allocation(ctx, d.witnesses(ctx, peers))
	if err != nil {
		return "", err
	}
	if a.inEffect() != "all" {
		return "", fmt.Errorf("%s is %s, so a node would get no replicas back; set it to all", allocationKey, a.inEffect())
	}
	text, err := json.Marshal(a)
	return string(text), err
}

// Prepare keeps the cluster from copying the shards of a node that will be back, and flushes so that they recover fast.
func (d *Driver) Prepare(ctx context.Context, peers []driver.Peer) error {
	all := d.witnesses(ctx, peers)
	a, err := d.allocation(ctx, all)
	if err != nil {
		return err
	}
	// Every other value is at least as strict.
	if a.inEffect() == "all" {
		if a.Transient != nil {
			a.Transient = new("primaries")
		} else {
			a.Persistent = new("primaries")
		}
		if err := d.allocate(ctx, all, a); err != nil {
			return err
		}
	}
	return d.flush(ctx, all)
}

// Restore sets both layers as they were.
func (d *Driver) Restore(ctx context.Context, peers []driver.Peer, settings string) error {
	var a allocation
	if err := json.Unmarshal([]byte(settings), &a); err != nil {
		return fmt.Errorf("the saved value of %s is damaged: %w", allocationKey, err)
	}
	return d.allocate(ctx, d.witnesses(ctx, peers), a)
}

func (d *Driver) allocation(ctx context.Context, all []witness) (allocation, error) {
	type layer struct {
		Cluster struct {
			Routing struct{ Allocation struct{ Enable *string } }
		}
	}
	enable := func(l layer) *string { return l.Cluster.Routing.Allocation.Enable }
	got, err := await[struct{ Persistent, Transient, Defaults layer }](ctx, d, all,
		http.MethodGet, "/_cluster/settings?include_defaults=true&filter_path=*."+allocationKey, nil)
	return allocation{enable(got.Persistent), enable(got.Transient), enable(got.Defaults)}, err
}

func (d *Driver) allocate(ctx context.Context, all []witness, a allocation) error {
	body, err := json.Marshal(map[string]map[string]*string{
		"persistent": {allocationKey: a.Persistent},
		"transient":  {allocationKey: a.Transient},
	})
	if err != nil {
		return err
	}
	answer, err := await[struct{ Acknowledged bool }](ctx, d, all, http.MethodPut, "/_cluster/settings", body)
	if err == nil && !answer.Acknowledged {
		return fmt.Errorf("not every node has acknowledged the change of %s", allocationKey)
	}
	return err
}

// flush only saves time later. So it may fail on some shards, as it does under writes, or outlast its patience.
func (d *Driver) flush(ctx context.Context, all []witness) error {
	_, err := await[struct{}](ctx, d, all, http.MethodPost, "/_flush", nil)
	if status, ok := errors.AsType[*driver.StatusError](err); ok && !denied(err) && strings.Contains(string(status.Body), `"_shards"`) {
		return nil
	}
	if errors.Is(err, errSlow) {
		return nil
	}
	return err
}

var errSlow = fmt.Errorf("no answer within %s", patience)

// await makes a request that may have to wait for the cluster.
func await[Answer any](ctx context.Context, d *Driver, all []witness, method, path string, body []byte) (Answer, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, patience, errSlow)
	defer cancel()
	patient := New(d.access.Patient(2 * patience)) // so that errSlow comes first
	return consult(all, func(w witness) (Answer, error) { return call[Answer](ctx, patient, method, w.peer.Address, path, body) })
}
