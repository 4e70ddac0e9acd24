package rotation

import (
	"context"

	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/rotation/port"
)

// Pause asks that no further batch starts until the fleet is resumed. Like Ask
// it needs no lock, so it reaches a rotation that another process is running.
func Pause(ctx context.Context, j port.Journal, by string) error {
	pending, err := j.Pending(ctx)
	if err != nil {
		return err
	}
	pending.Pause, pending.Resume, pending.By = true, false, by
	return j.SetPending(ctx, pending)
}

// Ask leaves a Resume or a Cancel for whoever runs the fleet's rotation next.
func Ask(ctx context.Context, j port.Journal, verb Verb, by string) error {
	pending, err := j.Pending(ctx)
	if err != nil {
		return err
	}
	open, err := j.Load(ctx)
	if err != nil {
		return err
	}
	pending = journal.PendingRequest{Pause: pending.Pause && verb != Resume, By: by}
	if open != nil {
		// A resume is kept only for a hold that exists: it must not lift a later halt.
		pending.Rotation, pending.Cancel, pending.Resume = open.ID, verb == Cancel, verb == Resume && open.Hold != nil
	}
	return j.SetPending(ctx, pending)
}
