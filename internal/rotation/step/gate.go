package step

import (
	"context"
	"fmt"
	"slices"

	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/rotation/decide"
	"github.com/rotatord/rotatord/internal/slice"
)

// awaitFleet waits until every member outside the batch is healthy.
func awaitFleet(ctx context.Context, t *turn, passes int) error {
	subjects := decide.Others(t.Fleet, t.batch(), t.seen.Fleet)
	sick, err := awaitHealthy(ctx, t, passes, func() (map[string]string, error) { return examine(ctx, t, subjects) })
	if sick != "" {
		return needsPerson(fmt.Errorf("no member may be taken out while others are unhealthy, and these still are after %s: %s", t.Fleet.Health.Timeout, sick))
	}
	return err
}

// gate decides whether the fleet can spare another batch.
func gate(ctx context.Context, t *turn) error {
	// No push, no batch.
	if err := publish(ctx, t); err != nil {
		return err
	}
	// Only once, or a busy repository would keep the rotation rehearsing for ever.
	if !t.s.Synced {
		if err := sync(ctx, t); err != nil || !t.s.Cleared {
			return err
		}
	}
	// Before the look at the fleet, as this can take an hour.
	if next := decide.Partition(t.Fleet, t.s, t.seen); len(next) > 0 {
		volumes := slices.Concat(slice.Map(next[0], func(m inventory.Member) []inventory.Attachment { return m.Attachments })...)
		if err := awaitSnapshotRoom(ctx, t, inventory.VolumeIDs(volumes)); err != nil {
			return err
		}
	}
	if err := lookAfresh(ctx, t); err != nil {
		return err
	}
	t.learn(decide.Sick(nil))
	if t.s.Record.Rollback || len(t.s.Record.Only) > 0 {
		// A rollback, or --member, is how sick members get well, and taking them out costs nothing.
		problems, err := lastingProblems(ctx, t, decide.Others(t.Fleet, t.batch(), t.seen.Fleet))
		if err != nil {
			return err
		}
		for _, m := range slices.Concat(decide.Partition(t.Fleet, t.s, t.seen)...) {
			if problems[m.Key] != "" {
				t.learn(decide.Sick(append(t.s.Sick, m.Key)))
			}
		}
	}
	if len(t.s.Sick) == 0 {
		if err := awaitFleet(ctx, t, t.Fleet.Health.Passes); err != nil {
			return err
		}
	}
	// Asked before every batch, since the last one may have changed the leader.
	if err := findLast(ctx, t); err != nil {
		return err
	}
	t.learn(decide.Gated{})
	return nil
}

func findLast(ctx context.Context, t *turn) error {
	if len(t.Fleet.Rollout.LastCommand) == 0 {
		return nil
	}
	last, err := t.Probes.Last(ctx)
	if t.learn(decide.Last(last)); err == nil {
		for _, key := range last {
			if _, ok := t.seen.Fleet.Member(key); !ok {
				err = fmt.Errorf("last_command printed %q, which is not the key of a member", key)
			}
		}
	}
	if err != nil && t.s.Record.Rollback && ctx.Err() == nil {
		t.warn(fmt.Sprintf("rolling back without last_command: %v", err))
		return nil
	}
	return err
}

// recheck is the last look before members are taken out: planning or launching
// has taken a while since the gate. A surge's new instances must be up, too.
func recheck(ctx context.Context, t *turn) error {
	b := t.batch()
	// Once a member is stopped, the snapshot in the way may be its own.
	if !decide.AnyStopped(b) && len(decide.Running(t.leaving())) == len(b.Moves) {
		if err := awaitSnapshotRoom(ctx, t, decide.VolumesOf(b)); err != nil {
			return err
		}
	}
	if decide.Parks(b) {
		launched := t.arriving()
		sick, err := awaitHealthy(ctx, t, 1, func() (map[string]string, error) {
			impaired, err := t.Cloud.Impaired(ctx, instanceIDs(launched))
			problems := map[string]string{}
			for _, m := range launched {
				if problem := impaired[m.Instance.ID]; problem != "" {
					problems[m.Key] = m.Instance.ID + ": " + problem
				}
			}
			return problems, err
		})
		if sick != "" {
			return badImage(fmt.Errorf("the new instances did not come up within %s: %s", t.Fleet.Health.Timeout, sick))
		} else if err != nil {
			return err
		}
	}
	if decide.CostsService(t.batch(), t.seen.Fleet) {
		if err := awaitFleet(ctx, t, 1); err != nil {
			return err
		}
	}
	t.learn(decide.Prepared{})
	return nil
}

// stillSpared looks at the others once more after a drain, which can take an
// hour. It does not wait for them, since the batch takes no traffic meanwhile.
func stillSpared(ctx context.Context, t *turn) error {
	if !decide.CostsService(t.batch(), t.seen.Fleet) {
		return nil
	}
	problems, err := lastingProblems(ctx, t, decide.Others(t.Fleet, t.batch(), t.seen.Fleet))
	if err != nil || len(problems) == 0 {
		return err
	}
	return persistent(fmt.Errorf("the batch was not stopped, as others became unhealthy while it drained: %s", decide.DescribeProblems(problems)))
}
