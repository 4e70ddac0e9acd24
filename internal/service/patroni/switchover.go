package patroni

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"syscall"
	"time"

	"github.com/rotatord/rotatord/internal/cluster"
	"github.com/rotatord/rotatord/internal/service/driver"
)

// switchoverTimeout allows for the checkpoint that a leader makes before it stops.
const switchoverTimeout = 5 * time.Minute

// HandOver implements driver.Abdicator. It never uses /failover, which promotes a member whatever that has missed.
func (d *Driver) HandOver(ctx context.Context, peers []driver.Peer, leader, heir cluster.Node) error {
	ctx, cancel := context.WithTimeout(ctx, switchoverTimeout)
	defer cancel()
	via, found := peerNamed(peers, leader.ID)
	if !found {
		via = peers[0]
	}
	outcome := switchOver(ctx, d.access.Patient(switchoverTimeout), via.Address, map[string]string{"leader": leader.Name, "candidate": heir.Name})
	for {
		r, _, err := d.roster(ctx, peers)
		switch now := r.leader().Name; {
		case now != "" && now != leader.Name:
			return nil
		case now != "" && isFinal(outcome):
			return fmt.Errorf("%s still leads: %w", leader.Name, outcome)
		}
		select {
		case <-ctx.Done():
			cause := cmp.Or(outcome, err, errors.New("the switchover was accepted"))
			return fmt.Errorf("no member is seen to have taken over from %s (%w): %w", leader.Name, ctx.Err(), cause)
		case <-time.After(500 * time.Millisecond):
		}
	}
}

// isFinal reports whether an error rules out that the switchover is still going.
// Patroni answers 503 both when it has given one up and when it is tired of waiting for it.
func isFinal(err error) bool {
	if refusal, ok := errors.AsType[*driver.StatusError](err); ok {
		return refusal.Status < http.StatusInternalServerError || string(refusal.Body) == "Switchover failed"
	}
	return errors.Is(err, syscall.ECONNREFUSED)
}

// proveRights asks for a switchover of nobody, since Patroni lets anybody read. It checks the
// allowlist, the certificate and the password, and then drops the empty request without logging it.
func (d *Driver) proveRights(ctx context.Context, address string) error {
	err := switchOver(ctx, d.access, address, map[string]string{})
	if refusal, ok := errors.AsType[*driver.StatusError](err); err == nil || ok && refusal.Status == http.StatusBadRequest {
		return nil
	}
	return fmt.Errorf("it would not accept a switchover: %w", err)
}

func switchOver(ctx context.Context, access driver.Access, address string, request map[string]string) error {
	body, err := json.Marshal(request)
	if err == nil {
		_, err = access.Send(ctx, driver.Request{Method: http.MethodPost, HostPort: access.HostPort(address), Path: "/switchover", Body: body})
	}
	return err
}
