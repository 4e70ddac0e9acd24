package step

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/plain"
	"github.com/rotatord/rotatord/internal/rotation/decide"
	"github.com/rotatord/rotatord/internal/slice"
)

// stop is the only way in which a run stops an instance. It looks last, and then stops.
func stop(ctx context.Context, t *turn, members []decide.BatchMember) error {
	if err := lastLook(ctx, t, members); err != nil {
		return err
	}
	t.learn(decide.Stopping{Members: members, At: t.Clock.Now()})
	// Also those that look stopped: what EC2 showed may be behind.
	ids := instanceIDs(members)
	if err := t.Cloud.Stop(ctx, ids); err != nil {
		return fmt.Errorf("stopping %s: %w", plain.List(ids), err)
	}
	return awaitPower(ctx, t, ids, inventory.Stopped)
}

// terminate ends instances that hold no data, and waits until they have reached at least a state.
func terminate(ctx context.Context, t *turn, ids []string, until inventory.Power) error {
	if err := holdNoData(ctx, t, ids); err != nil {
		return err
	}
	live, err := describe(ctx, t, ids)
	if err != nil {
		return err
	}
	if alive := slice.Filter(ids, func(id string) bool { return live[id].Alive() }); len(alive) > 0 {
		if err := t.Cloud.Terminate(ctx, alive); err != nil {
			return fmt.Errorf("terminating %s: %w", plain.List(alive), err)
		}
	}
	return awaitPower(ctx, t, ids, until, inventory.Terminated, inventory.Unseen)
}

// awaitPower waits until each instance is in one of some states.
func awaitPower(ctx context.Context, t *turn, ids []string, states ...inventory.Power) error {
	if len(ids) == 0 {
		return nil
	}
	asked, starting := t.Clock.Now(), map[string]bool{}
	return await(ctx, t, powerTimeout, func() (string, error) {
		live, err := describe(ctx, t, ids)
		if err != nil {
			return "", err
		}
		pending := slice.Filter(ids, func(id string) bool { return !slices.Contains(states, live[id].Power) })
		for _, id := range pending {
			switch in := live[id]; {
			case in.Power == inventory.Terminated:
				return "", fmt.Errorf("%s was terminated: %s", id, cmp.Or(in.Reason, "somebody else asked for that"))
			case in.Power == inventory.Pending:
				starting[id] = true
			// For a moment after a start, EC2 may still show how the instance last stopped.
			case in.Power == inventory.Stopped && states[0] == inventory.Running && (starting[id] && in.Reason != "" || t.Clock.Now().Sub(asked) > propagation):
				return "", needsPerson(fmt.Errorf("%s did not start: %s; %s", id, cmp.Or(in.Reason, "EC2 gives no reason"), keyHint))
			}
		}
		return waitFor(pending, "to be "+string(states[0])), nil
	})
}

const keyHint = "with an encrypted volume, the usual cause is a KMS key that is disabled, or on which rotatord lacks kms:CreateGrant"
