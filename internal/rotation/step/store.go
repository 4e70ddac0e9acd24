package step

import (
	"context"
	"errors"
	"fmt"

	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/rotation/decide"
	"github.com/rotatord/rotatord/internal/slice"
)

// load reads the store, and returns the pending request as it is stored.
func load(ctx context.Context, t *turn) (pending journal.PendingRequest, err error) {
	if t.seen.Patterns, err = inventory.ParsePatterns(t.Fleet.Terraform.Instances); err != nil {
		return pending, err
	}
	if t.seen.Allow, err = inventory.ParsePatterns(t.Fleet.Terraform.AllowChanges); err != nil {
		return pending, err
	}
	var loaded decide.Loaded
	if loaded.LastSeen, err = t.Journal.LastSeen(ctx); err != nil {
		return pending, err
	}
	if loaded.Record, err = t.Journal.Load(ctx); errors.Is(err, journal.ErrTorn) {
		t.warn(fmt.Sprintf("%v; going on from what tfvars, the state and EC2 show", err))
		loaded.Record, loaded.Damage = nil, err.Error()
	} else if err = errors.Join(err, decide.Validate(loaded.Record)); err != nil {
		return pending, err
	}
	t.learn(loaded)
	return readPending(ctx, t)
}

func readPending(ctx context.Context, t *turn) (journal.PendingRequest, error) {
	pending, err := t.Journal.Pending(ctx)
	if err != nil {
		return pending, fmt.Errorf("reading pause and cancel requests: %w", err)
	}
	t.seen.Pending = decide.InForce(t.s, pending)
	return pending, nil
}

// save makes the record durable as the step's facts have left it.
func save(ctx context.Context, t *turn) error {
	if t.s.LastSeen.Settled {
		if err := note(ctx, t, decide.Unsettled(t.s, t.Seen())); err != nil {
			return unsaved("saving the journal", err)
		}
	}
	if err := t.Journal.Save(ctx, t.s.Record); err != nil {
		return unsaved("saving the journal", err)
	}
	t.learn(decide.Saved{})
	return nil
}

func note(ctx context.Context, t *turn, seen journal.LastSeen) error {
	t.learn(decide.Noted(seen))
	return t.Journal.SetLastSeen(ctx, seen)
}

// setRejected adds an AMI to the rejected ones, or with an empty reason takes it out.
func setRejected(ctx context.Context, t *turn, ami, reason string) error {
	was, err := t.Journal.Rejected(ctx)
	if err != nil && !errors.Is(err, journal.ErrTorn) { // a damaged list must not hold up a rollback
		return unsaved("reading the rejected images", err)
	}
	now := slice.Filter(was, func(x journal.Rejection) bool { return x.AMI != ami })
	if reason != "" {
		now = append(now, journal.Rejection{AMI: ami, Reason: reason, At: t.Clock.Now()})
	} else if len(now) == len(was) {
		return nil
	}
	t.seen.Rejections = nil
	return unsaved("saving the rejected images", t.Journal.SetRejected(ctx, now))
}
