package step

import (
	"context"
	"fmt"
	"time"

	"github.com/rotatord/rotatord/internal/event"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/rotation/decide"
	"github.com/rotatord/rotatord/internal/slice"
)

func begin(ctx context.Context, t *turn) error {
	targets, err := t.Cloud.Targets(ctx, slice.Map(t.Members, func(m inventory.Member) inventory.Instance { return m.Instance }))
	if err != nil {
		return fmt.Errorf("listing target groups: %w", err)
	}
	t.learn(decide.Began(decide.NewBatch(t.Fleet, t.s, t.Seen(), t.Members, targets)))
	return nil
}

func finish(_ context.Context, t *turn) error {
	b := t.batch()
	done := t.run().StepEvent(event.BatchDone, "", t.Clock.Now().Sub(b.Started))
	if t.learn(decide.Finished(done.Members)); b.Undo == "" || b.Mends && !t.s.Mending() {
		done.Done = len(t.s.Record.Rotated)
		t.emit(done)
	}
	return nil
}

func undo(ctx context.Context, t *turn) error {
	if b := t.batch(); t.s.Announced {
		e := t.run().StepEvent(event.BatchFailed, b.Doing, t.Clock.Now().Sub(b.Started))
		e.Message = t.Reason
		t.emit(e)
	}
	t.learn(decide.Turn(t.batch(), t.Seen(), t.Ending))
	return save(ctx, t)
}

const retryPause = 10 * time.Second

func retry(ctx context.Context, t *turn) error {
	t.warnOf(decide.Describe(t.s.Failure.Step)+" failed, trying again", t.s.Failure.Err)
	return t.Clock.Sleep(ctx, retryPause)
}

func overtake(_ context.Context, t *turn) error {
	filesChanged(t)
	t.warn("somebody else changed the files first; going on from their change")
	return nil
}
