package rotation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/rotation/port"
	"github.com/rotatord/rotatord/internal/slice"
)

// plan makes and guards the plan that replaces the batch.
func (r *run) plan(ctx context.Context) error {
	r.dropPlan()
	// A stray may hold a volume, or the address that the next launch needs.
	if err := r.sweep(ctx); err != nil {
		return err
	}
	if err := r.lookAfresh(ctx); err != nil {
		return err
	}
	plan, err := r.planBatch(ctx)
	if b := r.rot.Batch; err != nil {
		if b.Undo == "" || kindOf(err) != refused || slices.ContainsFunc(b.Moves, func(m journal.Move) bool { return !arrived(b, m, r.seen.Fleet) }) {
			return err
		}
		// The originals are back, and their hooks matter more than their
		// dependents. The proof of convergence will name what is left.
		r.warn(fmt.Sprintf("could not bring the dependents up to date: %v", err))
	}
	r.saved, r.seen.Prepared = plan, true
	return nil
}

// planBatch returns nil if the batch has nothing to apply.
func (r *run) planBatch(ctx context.Context) (*port.SavedPlan, error) {
	req := r.batchRequest()
	plan, err := r.planLocked(ctx, req)
	if err != nil {
		return nil, err
	}
	if r.salvaging() {
		err = r.learnDependents(ctx, plan.Plan)
	}
	v := guard.Batch(r.batchScope(), plan.Plan)
	if err == nil && len(v.Findings) == 0 && len(v.Pending) == 0 && len(v.Own) > 0 {
		return &plan, nil
	}
	r.Terraform.Discard(plan)
	switch {
	case err != nil:
		return nil, err
	case len(v.Findings) > 0:
		return nil, refusal(v.Findings)
	case len(v.Own) == 0:
		return nil, nil
	}
	r.reportPending(v.Pending)
	req.Targets = guard.Addresses(v.Own)
	return r.planTargeted(ctx, req, r.batchScope())
}

func (r *run) planTargeted(ctx context.Context, req port.PlanRequest, scope guard.Scope) (*port.SavedPlan, error) {
	plan, err := r.planLocked(ctx, req)
	if err != nil {
		return nil, err
	}
	if findings := guard.Targeted(scope, plan.Plan); len(findings) > 0 {
		r.Terraform.Discard(plan)
		return nil, refusal(findings)
	}
	return &plan, nil
}

// batchRequest names each instance to replace, so that fleets with and without
// ignore_changes take one path.
func (r *run) batchRequest() port.PlanRequest {
	var req port.PlanRequest
	b := r.rot.Batch
	for _, m := range b.Moves {
		if arrived(b, m, r.seen.Fleet) {
			continue
		}
		if current(m, r.seen.Fleet).Alive() {
			req.Replace = append(req.Replace, m.Address)
		}
		if !hasPins(r.Fleet) && aim(b, m) != r.seen.Values.New {
			req.Override = new(valuesFor(r.Fleet, aim(b, m), nil))
		}
	}
	return req
}

func (r *run) batchScope() guard.Scope {
	b, scope := r.rot.Batch, r.scope()
	scope.Loose, scope.Underway = b.Loose, b.Touched
	for _, m := range b.Moves {
		e := guard.Expected{Address: m.Address, Volumes: m.Volumes, Instances: []string{m.Original, current(m, r.seen.Fleet).ID}}
		if !arrived(b, m, r.seen.Fleet) {
			e.AMI = aim(b, m)
		}
		scope.Batch = append(scope.Batch, e)
	}
	return scope
}

func (r *run) dropPlan() {
	if r.saved != nil {
		r.Terraform.Discard(*r.saved)
	}
	r.saved, r.seen.Prepared = nil, false
}

func (r *run) applySaved(ctx context.Context) error {
	plan := r.saved
	r.saved = nil
	return r.apply(ctx, plan)
}

// apply applies a plan that has passed the guard, and discards it.
func (r *run) apply(ctx context.Context, plan *port.SavedPlan) error {
	if plan == nil {
		return nil
	}
	defer r.Terraform.Discard(*plan)
	var doomed []string
	for _, c := range plan.Changes {
		if c.Type == guard.InstanceType && (c.Action == guard.Replace || c.Action == guard.Delete) {
			doomed = append(doomed, c.Before.ID)
		}
	}
	if err := r.holdNoData(ctx, doomed); err != nil {
		return err
	}
	b := r.rot.Batch
	earlier := len(b.Launches)
	if err := r.noteLaunch(ctx, plan.Plan); err != nil {
		return err
	}

	r.state = nil
	err := r.locking(ctx, func() error { return r.Terraform.Apply(ctx, *plan) })
	var locked *port.LockedError
	switch {
	case err == nil:
		b.Launches = b.Launches[:earlier] // all that it launched is in the state
		return nil
	case errors.Is(err, port.ErrApplyTimeout):
		return stuck(fmt.Errorf("%w of %s; the usual cause is a lack of capacity, which the provider retries in silence", err, r.Fleet.Terraform.ApplyTimeout))
	case errors.As(err, &locked):
		return err
	}
	return &fault{kind: applyFailed, err: err}
}

// holdNoData is the last look before any instance is destroyed. It trusts no
// plan and no flag: EC2 must show that no data volume is attached at all.
func (r *run) holdNoData(ctx context.Context, ids []string) error {
	if len(ids) == 0 {
		return nil
	}
	data, disposable := r.dataVolumes(), slice.Set(r.rot.Disposable)
	originals := slice.Set(slice.Map(r.rot.Batch.Moves, func(m journal.Move) string { return m.Original }))
	// A volume that was just detached can still be listed for a moment.
	return r.await(ctx, propagation, func() (string, error) {
		live, err := r.describe(ctx, ids)
		for _, id := range ids {
			for _, disk := range live[id].Disks {
				// An original's other disks were vetted. Another instance is minutes old, and has what its AMI brought.
				unvetted := originals[id] && !disposable[disk.VolumeID]
				if live[id].Alive() && (data[disk.VolumeID] || unvetted) {
					return fmt.Sprintf("%s to leave %s (%s), which must not be destroyed with it attached", disk.VolumeID, id, disk.Device), nil
				}
			}
		}
		return "", err
	})
}

// dataVolumes returns the ids of every volume that Terraform or the batch knows of.
func (r *run) dataVolumes() map[string]bool {
	state := r.seen.Fleet.State
	return slice.Set(volumesOf(r.rot.Batch), inventory.VolumeIDs(state.Attachments),
		slice.Map(state.Volumes, func(v inventory.StateVolume) string { return v.ID }))
}

func (r *run) planLocked(ctx context.Context, req port.PlanRequest) (plan port.SavedPlan, err error) {
	err = r.locking(ctx, func() error {
		plan, err = r.Terraform.Plan(ctx, req)
		return err
	})
	return plan, err
}

// lockPatience is how long to wait for somebody else's state lock.
const lockPatience = 3 * time.Minute

// locking runs a Terraform command that takes the state lock. A lock whose id
// is in the journal is a dead process's: this run holds rotatord's own lock,
// and none of its commands is running. Any other lock is never touched.
func (r *run) locking(ctx context.Context, command func() error) error {
	deadline := r.Clock.Now().Add(lockPatience)
	for {
		ours := slices.Clip(r.rot.LockIDs)
		err := command()
		var locked *port.LockedError
		if !errors.As(err, &locked) {
			if err == nil {
				r.rot.LockIDs = nil
			}
			return err
		}
		r.rot.LockIDs = ours // this attempt took none
		switch {
		case !r.Clock.Now().Before(deadline):
			return &fault{kind: persistent, err: fmt.Errorf("%w; if that process is dead, run `%s`", err, r.Terraform.CommandLine("force-unlock", locked.ID))}
		case slices.Contains(ours, locked.ID):
			r.warn(fmt.Sprintf("releasing state lock %s, which an interrupted run left behind", locked.ID))
			if err := r.Terraform.Unlock(ctx, locked.ID); err != nil {
				return err
			}
			r.rot.LockIDs = slice.Filter(ours, func(id string) bool { return id != locked.ID })
		default:
			r.waitingFor(fmt.Sprintf("state lock %s, held by %s", locked.ID, locked.Who))
			if err := r.rest(ctx, 10*time.Second); err != nil {
				return err
			}
		}
	}
}

// noteLock journals a lock that Terraform is about to take.
func (r *run) noteLock(ctx context.Context, id string) {
	if r.rot == nil || !r.opened {
		return
	}
	r.rot.LockIDs = append(r.rot.LockIDs, id)
	// Terraform cannot be held back from here. If the id is lost and the lock
	// then left behind, it counts as somebody else's, which is the safe side.
	_ = r.save(ctx)
}
