package step

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/plain"
	"github.com/rotatord/rotatord/internal/rotation/decide"
	"github.com/rotatord/rotatord/internal/slice"
)

// noteLaunch saves, before an apply, what it takes to recognise its strays.
func noteLaunch(ctx context.Context, t *turn, plan guard.Plan) error {
	launch := journal.Launch{At: t.Clock.Now(), Specs: decide.LaunchSpecs(plan.Changes)}
	if len(launch.Specs) == 0 {
		return nil
	}
	known, err := matching(ctx, t, launch.Specs)
	if err != nil {
		return err
	}
	launch.Known = slice.Map(known, func(in inventory.Instance) string { return in.ID })
	t.learn(decide.Launches(append(slices.Clip(t.batch().Launches), launch)))
	return save(ctx, t)
}

func matching(ctx context.Context, t *turn, specs []journal.LaunchSpec) ([]inventory.Instance, error) {
	all, err := t.Cloud.InstancesOf(ctx, slice.Distinct(slice.Map(specs, func(s journal.LaunchSpec) string { return s.AMI })))
	if err != nil {
		return nil, fmt.Errorf("looking for stray instances: %w", err)
	}
	return decide.Matching(all, specs), nil
}

// lookalikes lists the instances that match a launch, or hold one of some volumes.
func lookalikes(ctx context.Context, t *turn, specs []journal.LaunchSpec, volumeIDs []string) ([]inventory.Instance, error) {
	found, err := matching(ctx, t, specs)
	if err != nil {
		return nil, err
	}
	volumes, err := t.Cloud.Volumes(ctx, volumeIDs)
	for _, v := range volumes {
		for _, holder := range v.Holders {
			found = with(found, inventory.Instance{ID: holder.InstanceID})
		}
	}
	return found, err
}

func with(instances []inventory.Instance, one inventory.Instance) []inventory.Instance {
	if slices.ContainsFunc(instances, func(in inventory.Instance) bool { return in.ID == one.ID }) {
		return instances
	}
	return append(instances, one)
}

// sweep terminates the strays of the batch's failed applies.
func sweep(ctx context.Context, t *turn) error {
	if len(t.batch().Launches) == 0 {
		return nil
	}
	var candidates []inventory.Instance
	for _, launch := range t.batch().Launches {
		found, err := matching(ctx, t, launch.Specs)
		if err != nil {
			return err
		}
		for _, in := range found {
			if decide.MadeBy(t.Fleet, launch, in) {
				candidates = with(candidates, in)
			}
		}
	}
	// The state is read second, so that it has whatever a colleague's apply had launched by then.
	if err := lookAfresh(ctx, t); err != nil {
		return err
	}
	strays, err := ask(ctx, t, func(o decide.Observed) (decide.Strays, error) { return decide.SortStrays(t.batch(), o, candidates) })
	if err != nil {
		return err
	}
	for _, id := range strays.Doubtful {
		t.warn(id + " may be a stray of an interrupted apply, but it has tags or disks that the plan did not show; terminate it if it is one")
	}
	if strays.TooMany != nil {
		return needsPerson(strays.TooMany)
	} else if len(strays.Doomed) == 0 {
		return nil
	}

	t.warn("terminating " + plain.List(strays.Doomed) + ", which an interrupted apply left outside the state")
	// A remote state is saved only now and then, so a kill can lose an instance that has its volumes already.
	if len(strays.Holding) > 0 {
		err := stop(ctx, t, strays.Holding)
		if _, blocked := errors.AsType[*decide.Blocked](err); blocked {
			return fmt.Errorf("%w; %s has its member's volumes but is not in the state, and no apply gets past it: if the service can spare it, stop it yourself",
				err, plain.List(instanceIDs(strays.Holding)))
		} else if err != nil {
			return err
		}
		if err := detach(ctx, t, instanceIDs(strays.Holding)); err != nil {
			return err
		}
	}
	return terminate(ctx, t, strays.Doomed, inventory.Terminated)
}
