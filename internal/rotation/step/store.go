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

func load(ctx context.Context, t *turn) (err error) {
	if t.seen.Patterns, err = inventory.ParsePatterns(t.Fleet.Terraform.Instances); err != nil {
		return err
	}
	if t.seen.Allow, err = inventory.ParsePatterns(t.Fleet.Terraform.AllowChanges); err != nil {
		return err
	}
	var loaded decide.Loaded
	if loaded.LastSeen, err = t.Journal.LastSeen(ctx); err != nil {
		return err
	}
	if loaded.Record, err = t.Journal.Load(ctx); errors.Is(err, journal.ErrTorn) {
		t.warn(fmt.Sprintf("%v; going by what tfvars, the state and EC2 show", err))
		loaded.Record, loaded.Damage = nil, err.Error()
	} else if err = errors.Join(err, decide.Validate(loaded.Record)); err != nil {
		return err
	}
	if loaded.Pending, err = t.Journal.Pending(ctx); err != nil {
		return fmt.Errorf("reading pause and cancel requests: %w", err)
	}
	prepared, err := t.Journal.Preparations(ctx)
	if errors.Is(err, journal.ErrTorn) {
		t.warn(fmt.Sprintf("%v; see by hand that no cluster is still prepared for a stop and no after_rotation is owed, and remove it", err))
	} else if err != nil {
		return err
	}
	t.learn(loaded, decide.Prepared(prepared))
	t.seen.Pending, t.heard = decide.InForce(t.s, loaded.Pending), loaded.Pending.Serial
	return nil
}

func readPending(ctx context.Context, t *turn) error {
	t.polled = t.Clock.Now()
	pending, err := t.Journal.Pending(ctx)
	if err != nil {
		return fmt.Errorf("reading pause and cancel requests: %w", err)
	}
	t.seen.Pending = decide.InForce(t.s, pending)
	return nil
}

// answerPending leaves something in place of the request that the run began with.
func answerPending(ctx context.Context, t *turn, left journal.PendingRequest) error {
	return t.Journal.UpdatePending(ctx, func(now journal.PendingRequest) journal.PendingRequest { return decide.Answered(t.s, now, left) })
}

// save makes the record durable as the step's facts have left it. The trail comes
// second, or a crash in between would look like a lost journal.
func save(ctx context.Context, t *turn) error {
	if err := t.Journal.Save(ctx, t.s.Record); err != nil {
		return unsaved("saving the journal", err)
	}
	t.learn(decide.Saved{})
	if seen, needed := decide.Unsettled(t.s, t.Seen()); needed {
		return unsaved("saving the journal", saveLastSeen(ctx, t, seen))
	}
	return nil
}

func saveLastSeen(ctx context.Context, t *turn, seen journal.LastSeen) error {
	err := t.Journal.SetLastSeen(ctx, seen)
	if err == nil {
		t.learn(decide.Remembered(seen))
	}
	return err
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
