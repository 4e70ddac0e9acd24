package step

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/rotatord/rotatord/internal/cluster"
	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/rotation/decide"
)

// Each preparation is saved before it is made, and forgotten only once it has been taken back.

func savePreparations(ctx context.Context, t *turn, p journal.Preparations) error {
	if err := t.Journal.SetPreparations(ctx, p); err != nil {
		return unsaved("saving what has to be taken back", err)
	}
	t.learn(decide.Prepared(p))
	return nil
}

// prepare readies the clusters for the stop. On a way back a failure only warns, as the cluster may be too sick for it.
func prepare(ctx context.Context, t *turn) error {
	g := t.going()
	if !t.seen.Clusters.Can.Prepare || len(g.Serving(t.seen.Fleet)) == 0 {
		return nil
	}
	if err := surveyService(ctx, t, g.Subjects(t.Fleet, t.s.Record, t.seen.Fleet)...); err != nil {
		return err
	}
	for _, part := range t.seen.Clusters.Parts(g.Missed(t.s, t.seen)) {
		switch err := prepareCluster(ctx, t, part.Cluster); {
		case err == nil:
		case ctx.Err() == nil && t.goesBack():
			t.warnOf("going on without preparing the cluster", err)
		default:
			return err
		}
	}
	return nil
}

// unpreparable finds the clusters that could not be prepared, while no member has been drained for that.
func unpreparable(ctx context.Context, t *turn) (found []guard.Finding) {
	for _, c := range t.seen.Clusters.Clusters {
		if _, saved := t.s.Preparations.Settings[c.ID]; saved || !t.seen.Clusters.Can.Prepare {
			continue
		}
		if _, err := t.Service.Settings(ctx, c); err != nil {
			found = append(found, guard.Finding{
				Name: guard.ClusterUnhealthy, Cause: fmt.Sprintf("cluster %s cannot be prepared for a stop: %v", c.ID, err), Fix: "Put that right in the cluster",
			})
		}
	}
	return found
}

func prepareCluster(ctx context.Context, t *turn, c cluster.Cluster) error {
	// After a crash, the cluster would give the prepared settings for its own.
	if _, saved := t.s.Preparations.Settings[c.ID]; !saved {
		settings, err := t.Service.Settings(ctx, c)
		if err != nil {
			return fmt.Errorf("reading the cluster's settings: %w", err)
		}
		p := journal.Preparations{Settings: map[string]string{}, Hook: t.s.Preparations.Hook}
		maps.Copy(p.Settings, t.s.Preparations.Settings)
		p.Settings[c.ID] = settings
		if err := savePreparations(ctx, t, p); err != nil {
			return err
		}
	}
	return t.Service.Prepare(ctx, c)
}

// restoreSettings gives each prepared cluster its own settings back, going by the last survey.
func restoreSettings(ctx context.Context, t *turn) (all error) {
	for _, id := range slices.Sorted(maps.Keys(t.s.Preparations.Settings)) {
		p := t.s.Preparations
		settings := p.Settings[id]
		var err error
		switch c, found := t.seen.Clusters.Cluster(id); {
		case found:
			err = t.Service.Restore(ctx, c, settings)
		case t.seen.Clusters.Complete() && !t.s.JournalLost(): // or its members may only have left the state
			t.warn(fmt.Sprintf("cluster %s is no longer this fleet's service; if it still exists, give it these settings back by hand: %s", id, settings))
		default:
			err = errors.New("it does not answer")
		}
		if err != nil {
			all = errors.Join(all, fmt.Errorf("cluster %s has not got its settings back (%s): %w", id, settings, err))
			continue
		}
		p.Settings = maps.Clone(p.Settings)
		delete(p.Settings, id)
		all = errors.Join(all, savePreparations(ctx, t, p))
	}
	return all
}

func beforeRotation(ctx context.Context, t *turn) error {
	r, p := t.s.Record, t.s.Preparations
	p.Hook = &journal.OpenHook{Rotation: r.ID, Target: r.Target}
	if err := savePreparations(ctx, t, p); err != nil {
		return err
	}
	switch err := rotationHook(ctx, t, config.BeforeRotation, ""); {
	case err == nil:
	case ctx.Err() == nil && decide.HookMayFail(t.s, t.seen):
		t.warn(err.Error())
	default:
		return persistent(err)
	}
	p.Hook = &journal.OpenHook{Rotation: r.ID, Target: r.Target, Done: true}
	return savePreparations(ctx, t, p)
}

func rotationHook(ctx context.Context, t *turn, point config.HookPoint, outcome journal.Outcome) error {
	open := t.s.Preparations.Hook
	return t.Probes.RotationHook(ctx, point, decide.Occasion{Rotation: open.Rotation, Target: open.Target, Outcome: outcome, Peers: decide.Peers(t.Fleet, t.s, t.seen.Fleet, nil)})
}

// restore is the last step of every run that has preparations left, its own or
// an earlier run's. It never fails: what it cannot take back stays for the next run.
func restore(ctx context.Context, t *turn) error {
	// A run that has not looked at the fleet must not seem to have. For one that has, the last look will do.
	defer func(seen inventory.Fleet) { t.seen.Fleet = seen }(t.seen.Fleet)
	err := lookAtFleet(ctx, t)

	var left decide.Restored
	if len(t.s.Preparations.Settings) > 0 {
		if t.seen.HasFleet() {
			err = surveyService(ctx, t)
		}
		if err == nil {
			err = restoreSettings(ctx, t)
		}
		if err != nil {
			left = append(left, fmt.Sprintf("a cluster may still be prepared for a stop, and every run tries again to take that back: %v", err))
		}
	}
	if err := afterRotation(ctx, t); err != nil {
		left = append(left, fmt.Sprintf("%v; the next run calls after_rotation again", err))
	}
	t.learn(left)
	return nil
}

func afterRotation(ctx context.Context, t *turn) error {
	p := t.s.Preparations
	if p.Hook == nil {
		return nil
	}
	// From here on, no later run can count on what before_rotation has done.
	p.Hook = &journal.OpenHook{Rotation: p.Hook.Rotation, Target: p.Hook.Target}
	_ = savePreparations(ctx, t, p) // a full disk is no reason to leave alarms silenced
	if err := rotationHook(ctx, t, config.AfterRotation, t.s.Ended.Outcome); err != nil {
		return err
	}
	p.Hook = nil
	return savePreparations(ctx, t, p)
}
