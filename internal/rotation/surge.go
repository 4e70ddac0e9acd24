package rotation

import (
	"context"
	"fmt"
	"slices"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/slice"
)

// rehearseBatch guards a surge as the replacement that it amounts to. Once the
// originals are parked, a plan no longer shows prevent_destroy or replace_triggered_by.
func (r *run) rehearseBatch(ctx context.Context) error {
	b := r.rot.Batch
	amis, newAMI := running(r.seen.Fleet), r.seen.Values.New
	for _, m := range b.Moves {
		amis[m.Key] = m.ToAMI
		if !hasPins(r.Fleet) {
			newAMI = m.ToAMI
		}
	}
	req := r.batchRequest()
	req.Rehearsal, req.Override = true, new(valuesFor(r.Fleet, newAMI, amis))
	plan, err := r.Terraform.Plan(ctx, req)
	if err != nil {
		return err
	}
	v := guard.Batch(r.batchScope(), plan.Plan)
	if len(v.Findings) > 0 {
		return refusal(v.Findings)
	}
	r.reportPending(v.Pending)
	b.Changes = slice.Filter(v.Own, func(c guard.Change) bool { return c.Type != guard.InstanceType })
	return nil
}

// parked returns the instance in a member's parking place.
func (r *run) parked(m journal.Move) (inventory.StateInstance, bool) {
	return r.seen.Fleet.State.At(inventory.ParkedAddress(r.Fleet.Name, m.Key))
}

// park frees each member's address, so that Terraform creates and does not replace.
func (r *run) park(ctx context.Context) error {
	if err := r.lookAfresh(ctx); err != nil {
		return err
	}
	for _, m := range r.rot.Batch.Moves {
		if parked, ok := r.parked(m); ok && parked.ID == m.Original {
			continue
		}
		if now := current(m, r.seen.Fleet); now.ID != m.Original {
			return stuck(fmt.Errorf("somebody else replaced %s while its batch was starting", m.Address))
		}
		if err := r.moveInState(ctx, m.Address, inventory.ParkedAddress(r.Fleet.Name, m.Key)); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) moveInState(ctx context.Context, from, to string) error {
	r.state = nil
	return r.locking(ctx, func() error { return r.Terraform.Move(ctx, from, to) })
}

// launch has Terraform create the whole batch's new instances, and nothing else.
func (r *run) launch(ctx context.Context) error {
	if err := r.sweep(ctx); err != nil {
		return err
	}
	req, scope := r.batchRequest(), r.batchScope()
	req.Targets = slice.Map(r.rot.Batch.Moves, func(m journal.Move) string { return m.Address })
	scope.LaunchOnly = true
	plan, err := r.planTargeted(ctx, req, scope)
	if err != nil {
		return err
	}
	return r.apply(ctx, plan)
}

// cutover is the whole of a member's downtime, so it is one step: no look at
// the fleet and no write to the journal comes between stop and attach.
func (r *run) cutover(ctx context.Context) error {
	b := r.rot.Batch
	if err := r.release(ctx, leaving(b, r.seen.Fleet)); err != nil {
		return err
	}
	return r.attach(ctx, arriving(b, r.seen.Fleet))
}

// adopt has Terraform record the attachments that exist already, and update the dependents.
func (r *run) adopt(ctx context.Context) error {
	b := r.rot.Batch
	if len(b.Changes) == 0 {
		return nil
	}
	req := r.batchRequest()
	req.Targets = guard.Addresses(b.Changes)
	// The member was created, not replaced, so its triggers have not fired.
	req.Replace = guard.Addresses(slice.Filter(b.Changes, func(c guard.Change) bool { return c.Triggered }))
	scope := r.batchScope()
	for i := range scope.Batch {
		scope.Batch[i].AMI = "" // it has the volumes now, and must not change
	}
	plan, err := r.planTargeted(ctx, req, scope)
	if err != nil {
		return err
	}
	return r.apply(ctx, plan)
}

// retire ends the parked instances.
func (r *run) retire(ctx context.Context) error {
	var parked []inventory.StateInstance
	for _, m := range r.rot.Batch.Moves {
		if in, ok := r.parked(m); ok {
			parked = append(parked, in)
		}
	}
	return r.destroy(ctx, parked)
}

// destroy terminates instances and then takes them out of the state, so that
// none is ever alive and unrecorded. Terraform could do it only at an address
// without prevent_destroy, where a colleague's apply could do it too.
func (r *run) destroy(ctx context.Context, instances []inventory.StateInstance) error {
	if len(instances) == 0 {
		return nil
	}
	if err := r.terminate(ctx, slice.Map(instances, func(in inventory.StateInstance) string { return in.ID }), inventory.ShuttingDown); err != nil {
		return err
	}
	r.state = nil
	return r.locking(ctx, func() error {
		return r.Terraform.Forget(ctx, slice.Map(instances, func(in inventory.StateInstance) string { return in.Address }))
	})
}

// unpark gives each original its address back, in place of its twin. If an
// original is gone, the twin stays, to be replaced toward the old AMI.
func (r *run) unpark(ctx context.Context) error {
	if err := r.lookAfresh(ctx); err != nil {
		return err
	}
	b := r.rot.Batch
	var unwanted []inventory.StateInstance
	var returning []journal.Move
	for _, m := range b.Moves {
		parked, ok := r.parked(m)
		if !ok {
			continue
		}
		if !r.seen.Fleet.Live[parked.ID].Alive() {
			unwanted, b.Touched = append(unwanted, parked), true
			continue
		}
		returning = append(returning, m)
		if twin, ok := r.seen.Fleet.State.At(m.Address); ok {
			unwanted = append(unwanted, twin)
		}
	}
	if err := r.destroy(ctx, unwanted); err != nil {
		return err
	}
	for _, m := range returning {
		if err := r.moveInState(ctx, inventory.ParkedAddress(r.Fleet.Name, m.Key), m.Address); err != nil {
			return fmt.Errorf("moving %s back: %w", m.Original, err)
		}
	}
	b.Strategy, b.Doing, b.Done = string(config.Replace), "", ""
	return nil
}

// anyParked reports whether the state has a parked instance, of any fleet.
func anyParked(state inventory.State) bool {
	return slices.ContainsFunc(state.Instances, func(in inventory.StateInstance) bool {
		return inventory.Resource(in.Address) == inventory.ParkedResource
	})
}
