package step

import (
	"context"
	"fmt"

	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/rotation/decide"
	"github.com/rotatord/rotatord/internal/slice"
)

// rehearse guards a surge as the replacement that it amounts to. Once the
// originals are parked, a plan no longer shows prevent_destroy or replace_triggered_by.
func rehearse(ctx context.Context, t *turn) error {
	order := decide.SurgeOrder(t.Fleet, t.s.Record, t.seen)
	plan, err := rehearsePlan(ctx, t, order)
	if err != nil {
		return err
	}
	v := guard.Batch(order.Scope, plan)
	if len(v.Findings) > 0 {
		return decide.Refusal(v.Findings)
	}
	reportPending(t, v.Pending)
	if len(v.Held) > 0 { // only a plan without them shows which dependents are this batch's
		if v.Own, err = rehearseNarrowed(ctx, t, order, v); err != nil {
			return err
		}
	}
	t.learn(decide.Rehearsed(slice.Filter(v.Own, func(c guard.Change) bool { return c.Type != guard.InstanceType })))
	return nil
}

// park frees each member's address, so that Terraform creates and does not replace.
func park(ctx context.Context, t *turn) error {
	if err := lookAfresh(ctx, t); err != nil {
		return err
	}
	for _, m := range t.arriving() {
		if m.Instance.ID == m.Original {
			if err := move(ctx, t, m.Address, inventory.ParkedAddress(t.Fleet.Name, m.Key)); err != nil {
				return err
			}
		}
	}
	// A move waits for the state's lock, and then takes whatever is at the address.
	if err := lookAfresh(ctx, t); err != nil {
		return err
	}
	for _, m := range t.batch().Moves {
		if parked, _ := decide.Parked(t.Fleet, m.Key, t.seen.Fleet); parked.ID != m.Original {
			return needsPerson(fmt.Errorf("somebody else replaced %s while its batch was starting", m.Address))
		}
	}
	return nil
}

func move(ctx context.Context, t *turn, from, to string) error {
	return changeState(ctx, t, func() error { return t.Terraform.Move(ctx, from, to) })
}

// launch has Terraform create the whole batch's new instances, and nothing else.
func launch(ctx context.Context, t *turn) error {
	if err := sweep(ctx, t); err != nil {
		return err
	}
	return applyTargeted(ctx, t, decide.LaunchOrder(t.Fleet, t.s.Record, t.seen))
}

// cutover is the whole of a member's downtime, so it is one step: no look at
// the fleet and no write to the journal comes between stop and attach.
func cutover(ctx context.Context, t *turn) error {
	if err := release(ctx, t); err != nil {
		return err
	}
	return attach(ctx, t, t.arriving())
}

// reconcile has Terraform record the attachments that exist already, and update the dependents.
func reconcile(ctx context.Context, t *turn) error {
	if len(t.batch().Changes) == 0 {
		return nil
	}
	return applyTargeted(ctx, t, decide.ReconcileOrder(t.Fleet, t.s.Record, t.seen))
}

// retire ends the parked instances.
func retire(ctx context.Context, t *turn) error {
	var parked []inventory.StateInstance
	for _, m := range t.batch().Moves {
		if in, ok := decide.Parked(t.Fleet, m.Key, t.seen.Fleet); ok {
			parked = append(parked, in)
		}
	}
	return destroy(ctx, t, parked)
}

// destroy terminates instances and then takes them out of the state, so that
// none is ever alive and unrecorded. Terraform could do it only at an address
// without prevent_destroy, where a colleague's apply could do it too.
func destroy(ctx context.Context, t *turn, instances []inventory.StateInstance) error {
	if len(instances) == 0 {
		return nil
	}
	if err := terminate(ctx, t, slice.Map(instances, func(in inventory.StateInstance) string { return in.ID }), inventory.ShuttingDown); err != nil {
		return err
	}
	return changeState(ctx, t, func() error {
		return t.Terraform.Forget(ctx, slice.Map(instances, func(in inventory.StateInstance) string { return in.Address }))
	})
}

// unpark gives each original its address back, in place of its new instance. If
// an original is gone, the new instance stays, to be replaced toward the old AMI.
func unpark(ctx context.Context, t *turn) error {
	if err := lookAfresh(ctx, t); err != nil {
		return err
	}
	fleet := t.seen.Fleet
	if len(decide.Relaunched(t.batch(), fleet)) > 0 {
		t.learn(decide.OriginalGone{})
	}
	var unwanted []inventory.StateInstance
	var returning []journal.Move
	for _, m := range t.batch().Moves {
		switch parked, ok := decide.Parked(t.Fleet, m.Key, fleet); {
		case !ok:
		case !fleet.Live[parked.ID].Alive():
			unwanted = append(unwanted, parked)
		default:
			returning = append(returning, m)
			if in, ok := fleet.State.At(m.Address); ok {
				unwanted = append(unwanted, in)
			}
		}
	}
	if err := destroy(ctx, t, unwanted); err != nil {
		return err
	}
	for _, m := range returning {
		if err := move(ctx, t, inventory.ParkedAddress(t.Fleet.Name, m.Key), m.Address); err != nil {
			return fmt.Errorf("moving %s back: %w", m.Original, err)
		}
	}
	t.learn(decide.Unparked{})
	return nil
}
