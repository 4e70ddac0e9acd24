package step

import (
	"context"
	"fmt"

	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/rotation/decide"
)

// write brings tfvars to the wanted values.
func write(ctx context.Context, t *turn) error {
	if t.Values.New != t.seen.Values.New && !t.Values.Equal(t.s.Staged) {
		if err := rehearseStaging(ctx, t); err != nil {
			return err
		}
	}
	edit := t.run().Edit(t.Values)
	edit.Urgent = t.Urgent
	if edit.Urgent && t.Fleet.Git != nil && t.s.Record.Published == nil {
		t.learn(decide.Unpublished(edit.From))
		if err := save(ctx, t); err != nil {
			return err
		}
	}
	if err := t.Variables.Write(ctx, edit); err != nil {
		return fmt.Errorf("writing %s: %w", t.Fleet.TFVars.File, err)
	}
	t.learn(decide.Wrote(edit))
	return nil
}

// rehearseStaging shows that a change of the new variable adds nothing to the plan.
func rehearseStaging(ctx context.Context, t *turn) error {
	after, err := rehearsePlan(ctx, t, decide.Order{Override: &t.Values})
	if err != nil || len(guard.NewSet(t.s.Record.Baseline).Added(after)) == 0 {
		return err
	}
	// The baseline may just be out of date.
	before, err := rehearsePlan(ctx, t, decide.Order{})
	if err != nil {
		return err
	}
	return refuse(guard.Staging(t.seen.Patterns, before, after))
}

// sync starts from the remote's head. Members that are out of service do not wait for it.
func sync(ctx context.Context, t *turn) error {
	err := fetch(ctx, t)
	t.learn(decide.Synced(err == nil))
	if b := t.batch(); err != nil && b != nil && b.Touched && ctx.Err() == nil {
		t.warnOf("bringing the batch back from the checkout as it is", err)
		return nil
	}
	return err
}

// publish pushes what an urgent write may have left local.
func publish(ctx context.Context, t *turn) error {
	if t.s.Record.Published == nil {
		return nil
	}
	if err := fetch(ctx, t); err != nil {
		return fmt.Errorf("the last change of %s may not be pushed, and a plan from another checkout could then replace a member: %w", t.Fleet.TFVars.File, err)
	}
	t.learn(decide.Published{})
	return nil
}

func fetch(ctx context.Context, t *turn) error {
	changed, err := t.Variables.Sync(ctx)
	if changed {
		filesChanged(t)
	}
	return err
}

func filesChanged(t *turn) {
	t.state, t.seen.Plain = nil, nil
	t.learn(decide.FilesChanged{})
}

func refuse(findings []guard.Finding) error {
	if len(findings) == 0 {
		return nil
	}
	return decide.Refusal(findings)
}
