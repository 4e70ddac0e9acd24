package step

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/rotation/decide"
	"github.com/rotatord/rotatord/internal/rotation/port"
	"github.com/rotatord/rotatord/internal/slice"
)

func request(order decide.Order) port.PlanRequest {
	return port.PlanRequest{Override: order.Override, Replace: order.Replace, Targets: order.Targets}
}

func rehearsePlan(ctx context.Context, t *turn, order decide.Order) (guard.Plan, error) {
	req := request(order)
	req.Rehearsal = true
	return t.Terraform.Plan(ctx, req)
}

// rehearseNarrowed returns what is left of a verdict's own changes in a plan that is targeted at them.
func rehearseNarrowed(ctx context.Context, t *turn, order decide.Order, v guard.Verdict) ([]guard.Change, error) {
	plan, err := rehearsePlan(ctx, t, order.Narrowed(v))
	if err != nil {
		return nil, fmt.Errorf("rehearsing a targeted plan: %w", err)
	}
	return guard.Batch(order.Scope, plan).Own, refuse(guard.Targeted(order.Scope, plan))
}

func savePlan(ctx context.Context, t *turn, order decide.Order) (plan guard.Plan, err error) {
	err = locking(ctx, t, func() error {
		plan, err = t.Terraform.Plan(ctx, request(order))
		return err
	})
	return plan, err
}

// planTargeted makes and guards a plan, all of which would be applied.
func planTargeted(ctx context.Context, t *turn, order decide.Order) (*guard.Approved, error) {
	plan, err := savePlan(ctx, t, order)
	if err != nil {
		return nil, err
	}
	return approve(t, order.Scope, plan)
}

// approve discards a plan that the guard refuses.
func approve(t *turn, scope guard.Scope, plan guard.Plan) (*guard.Approved, error) {
	approved, findings := guard.Approve(scope, plan)
	if len(findings) > 0 {
		t.Terraform.Discard(plan)
		return nil, decide.Refusal(findings)
	}
	return &approved, nil
}

func applyTargeted(ctx context.Context, t *turn, order decide.Order) error {
	plan, err := planTargeted(ctx, t, order)
	if err != nil {
		return err
	}
	return apply(ctx, t, plan)
}

// apply applies a batch's plan, if it has one, and discards it.
func apply(ctx context.Context, t *turn, approved *guard.Approved) error {
	if approved == nil {
		return nil
	}
	plan := approved.Plan()
	defer t.Terraform.Discard(plan)
	var doomed []string
	for _, c := range plan.Changes {
		if c.Type == guard.InstanceType && (c.Action == guard.Replace || c.Action == guard.Delete) {
			doomed = append(doomed, c.Before.ID)
		}
	}
	if err := holdNoData(ctx, t, doomed); err != nil {
		return err
	}
	earlier := t.batch().Launches
	if err := noteLaunch(ctx, t, plan); err != nil {
		return err
	}

	err := changeState(ctx, t, func() error { return t.Terraform.Apply(ctx, *approved) })
	switch _, locked := errors.AsType[*port.LockedError](err); {
	case err == nil:
		t.learn(decide.Launches(earlier)) // all that it launched is in the state
		return nil
	case errors.Is(err, port.ErrApplyTimeout):
		return needsPerson(fmt.Errorf("%w of %s; the usual cause is a lack of capacity, which the provider retries in silence", err, t.Fleet.Terraform.ApplyTimeout))
	case locked:
		return err
	}
	return fault{decide.ApplyFailed, err}
}

// holdNoData is the last look before any instance is destroyed. It trusts no
// plan and no flag: EC2 must show that no data volume is attached at all.
func holdNoData(ctx context.Context, t *turn, ids []string) error {
	if len(ids) == 0 {
		return nil
	}
	// A volume that was just detached can still be listed for a moment.
	return await(ctx, t, propagation, func() (string, error) {
		live, err := describe(ctx, t, ids)
		return decide.DataAboard(t.s.Record, t.seen.Fleet.State, slice.Map(ids, func(id string) inventory.Instance { return live[id] })), err
	})
}

// changeState runs a Terraform command after which the state has to be read again.
func changeState(ctx context.Context, t *turn, command func() error) error {
	t.state = nil
	return locking(ctx, t, command)
}

// lockPatience is how long to wait for somebody else's state lock.
const lockPatience = 3 * time.Minute

// locking runs a Terraform command that takes the state lock. A lock whose id
// is in the journal is a dead process's: this run holds rotatord's own lock,
// and none of its commands is running. Any other lock is never touched.
func locking(ctx context.Context, t *turn, command func() error) error {
	deadline := t.Clock.Now().Add(lockPatience)
	for {
		ours := t.s.Record.LockIDs
		err := command()
		locked, isLocked := errors.AsType[*port.LockedError](err)
		if !isLocked {
			if err == nil {
				t.learn(decide.Locks(nil))
			}
			return err
		}
		t.learn(decide.Locks(ours)) // this attempt took none
		switch {
		case !t.Clock.Now().Before(deadline):
			return persistent(fmt.Errorf("%w; if that process is dead, run `%s`", err, t.Terraform.CommandLine("force-unlock", locked.ID)))
		case slices.Contains(ours, locked.ID):
			t.warn(fmt.Sprintf("releasing state lock %s, which an interrupted run left behind", locked.ID))
			if err := t.Terraform.Unlock(ctx, locked.ID); err != nil {
				return err
			}
			t.learn(decide.Locks(slice.Filter(ours, func(id string) bool { return id != locked.ID })))
		default:
			waitingFor(t, fmt.Sprintf("state lock %s, held by %s", locked.ID, locked.Who))
			if err := rest(ctx, t, 10*time.Second); err != nil {
				return err
			}
		}
	}
}

// noteLock journals a lock that Terraform is about to take.
func noteLock(ctx context.Context, t *turn, id string) {
	if !t.s.Opened {
		return
	}
	t.learn(decide.Locks(append(slices.Clip(t.s.Record.LockIDs), id)))
	// Terraform cannot be held back from here. If the id is lost and the lock
	// then left behind, it counts as somebody else's, which is the safe side.
	_ = save(ctx, t)
}
