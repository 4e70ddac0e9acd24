package rotation

import (
	"context"
	"errors"

	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/rotation/decide"
	"github.com/rotatord/rotatord/internal/rotation/port"
)

// Pause asks that no further member goes until the fleet is resumed. Like Ask
// it needs no lock, so it reaches a rotation that another process is running.
func Pause(ctx context.Context, j port.Journal, by string) error {
	return j.UpdatePending(ctx, func(was journal.PendingRequest) journal.PendingRequest { return decide.Pause(was, by) })
}

// ErrNothingToYield means that whoever holds the state is about something else, such as another fleet.
var ErrNothingToYield = errors.New("no rotation of this fleet is open")

// Ask leaves a Resume or a Cancel for whoever runs the fleet's rotation next. A
// Rollback has that run end as soon as it safely can, so that the asker's can start.
func Ask(ctx context.Context, j port.Journal, verb Verb, by string) error {
	open, err := j.Load(ctx)
	if err != nil {
		return err
	}
	if verb == Rollback && open == nil {
		return ErrNothingToYield
	}
	return j.UpdatePending(ctx, func(was journal.PendingRequest) journal.PendingRequest { return decide.Ask(was, open, verb, by) })
}
