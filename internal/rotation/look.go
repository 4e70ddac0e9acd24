package rotation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/rotation/port"
	"github.com/rotatord/rotatord/internal/slice"
)

// propagation is how long EC2 may take to show what has been done.
const propagation = 30 * time.Second

// look refreshes what the run has observed. With a batch in flight it outlasts
// a short outage, since giving up would leave members down.
func (r *run) look(ctx context.Context) error {
	deadline := r.Clock.Now().Add(propagation)
	for {
		err := r.lookOnce(ctx)
		var unsaved *port.UnsavedStateError
		if r.rot.Batch == nil || errors.As(err, &unsaved) || err == nil && !r.lagging() || !r.Clock.Now().Before(deadline) {
			return err
		}
		if err := r.Clock.Sleep(ctx, 2*time.Second); err != nil {
			return err
		}
	}
}

// lagging reports whether the state has a new instance that EC2 does not list yet.
func (r *run) lagging() bool {
	return slices.ContainsFunc(r.rot.Batch.Moves, func(m journal.Move) bool {
		now := current(m, r.seen.Fleet)
		return now.ID != "" && now.ID != m.Original && now.Power == inventory.Unseen
	})
}

func (r *run) lookOnce(ctx context.Context) error {
	if err := r.lookAtFleet(ctx); err != nil {
		return err
	}
	var err error
	if r.seen.Values, err = r.Variables.Read(); err != nil {
		return err
	}
	if r.rot.Writing != nil && r.rot.Writing.Equal(r.seen.Values) {
		r.rot.Written, r.rot.Writing = journal.Values(r.seen.Values), nil
	}
	if r.rot.Published != nil && r.rot.Published.Equal(r.seen.Values) {
		r.rot.Written = journal.Values(r.seen.Values)
	}
	r.seen.Stopping = r.stopping()
	if r.rot.Batch != nil {
		return nil
	}
	r.seen.WindowOpen = r.Fleet.Calendar.Open(r.Clock.Now())
	return r.readWish(ctx)
}

// lookAtFleet asks EC2 anew, and Terraform only if the state may have changed.
func (r *run) lookAtFleet(ctx context.Context) error {
	if r.state == nil {
		state, err := r.Terraform.State(ctx)
		if err != nil {
			return err
		}
		r.state = &state
	}
	var originals []string
	if r.rot != nil && r.rot.Batch != nil {
		originals = slice.Map(r.rot.Batch.Moves, func(m journal.Move) string { return m.Original })
	}
	fleet, err := inventory.Take(ctx, *r.state, r.patterns, r.Cloud, originals...)
	if err == nil {
		r.seen.Fleet = fleet
	}
	return err
}

// lookAfresh is for steps that must not miss a colleague's apply.
func (r *run) lookAfresh(ctx context.Context) error {
	r.state = nil
	return r.look(ctx)
}

func (r *run) readWish(ctx context.Context) error {
	wish, err := r.Journal.Pending(ctx)
	if err != nil {
		return fmt.Errorf("reading pause and cancel requests: %w", err)
	}
	if r.req.Verb == Rollback && !r.confirmed {
		wish = journal.PendingRequest{} // a rollback lifts a pause, once it is confirmed
	}
	if r.req.Verb == Cancel && r.rot != nil {
		wish.Cancel, wish.Rotation, wish.By = true, r.rot.ID, r.req.By
	}
	r.seen.Wish = wish
	return nil
}

func (r *run) stopping() bool {
	select {
	case <-r.req.Stop:
		return true
	default:
		return false
	}
}

// describe returns some instances by id, as they are now.
func (r *run) describe(ctx context.Context, ids []string) (map[string]inventory.Instance, error) {
	instances, err := r.Cloud.Instances(ctx, slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return id == "" }))
	return slice.Index(instances, func(in inventory.Instance) string { return in.ID }), err
}
