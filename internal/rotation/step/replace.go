package step

import (
	"context"

	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/rotation/decide"
	"github.com/rotatord/rotatord/internal/slice"
)

// plan makes and guards the plan that replaces the batch.
func plan(ctx context.Context, t *turn) error {
	// A stray may hold a volume, or the address that the next launch needs.
	if err := sweep(ctx, t); err != nil {
		return err
	}
	if err := lookAfresh(ctx, t); err != nil {
		return err
	}
	saved, err := planBatch(ctx, t)
	if b := t.batch(); err != nil {
		if b.Undo == "" || len(decide.FindingsOf(err)) == 0 || !decide.AllArrived(b, t.seen.Fleet) {
			return err
		}
		// The originals are back, and their hooks matter more than their
		// dependents. The proof of convergence will name what is left.
		t.warnOf("could not bring the dependents up to date", err)
	}
	t.saved = saved
	t.learn(decide.Ready{})
	return nil
}

// planBatch returns nil if the batch has nothing to apply.
func planBatch(ctx context.Context, t *turn) (*guard.Approved, error) {
	saved, err := savePlan(ctx, t, decide.BatchOrder(t.Fleet, t.s.Record, t.seen))
	if err != nil {
		return nil, err
	}
	if t.s.Mends() {
		err = learnDependents(ctx, t, saved)
	}
	order := decide.BatchOrder(t.Fleet, t.s.Record, t.seen)
	v := guard.Batch(order.Scope, saved)
	if err == nil && len(v.Findings) == 0 && len(v.Others()) == 0 && len(v.Own) > 0 {
		return approve(t, order.Scope, saved)
	}
	t.Terraform.Discard(saved)
	if err != nil {
		return nil, err
	} else if len(v.Findings) > 0 || len(v.Own) == 0 {
		return nil, refuse(v.Findings)
	}
	reportPending(t, v.Pending)
	return planTargeted(ctx, t, order.Narrowed(v))
}

func learnDependents(ctx context.Context, t *turn, plan guard.Plan) error {
	order := decide.BatchOrder(t.Fleet, t.s.Record, t.seen)
	order.Replace = slice.Map(t.seen.Fleet.Members, func(m inventory.Member) string { return m.Address })
	all, err := rehearsePlan(ctx, t, order)
	if err == nil {
		t.learn(decide.Dependents(plan, all), decide.OutdatedIn(t.s.Record, t.seen, plan))
	}
	return err
}

func applySaved(ctx context.Context, t *turn) error {
	saved := t.saved
	t.saved = nil
	return apply(ctx, t, saved)
}

// prove shows with a full plan that the rotation has left Terraform nothing to do.
func prove(ctx context.Context, t *turn) error {
	if err := publish(ctx, t); err != nil {
		return err
	}
	saved, err := savePlan(ctx, t, decide.Order{})
	if err != nil {
		return err
	}
	defer t.Terraform.Discard(saved)
	scope := decide.Scope(t.s.Record, t.seen)
	v := guard.Convergence(scope, saved)
	if findings := decide.Unconverged(t.Fleet, t.s, t.seen, saved, v.Findings); len(findings) > 0 {
		return needsPerson(decide.Refusal(findings))
	}
	reportPending(t, v.Pending)
	// Staging and targeted applies can leave outputs behind, and nothing else.
	if len(saved.Changes) == 0 && len(saved.Outputs) > 0 && !t.s.Record.StaleOutputs {
		approved, err := approve(t, scope, saved)
		if err != nil {
			return err
		}
		t.learn(decide.Changing{})
		if err := changeState(ctx, t, func() error { return t.Terraform.Apply(ctx, *approved) }); err != nil {
			return err
		}
	}
	t.learn(decide.Proven{})
	return nil
}
