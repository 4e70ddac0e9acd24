package step

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/plain"
	"github.com/rotatord/rotatord/internal/rotation/decide"
	"github.com/rotatord/rotatord/internal/slice"
)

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
	if err := orderMembers(ctx, t); err != nil {
		return err
	}
	// The leader goes last, and a batch is no larger than its clusters can spare.
	if err := surveyService(ctx, t); err != nil {
		return err
	}
	if next := decide.Partition(t.Fleet, t.s, t.seen); len(next) > 0 {
		b := decide.NewBatch(t.Fleet, t.s, t.Seen(), next[0], nil)
		if _, err := awaitSpare(ctx, t, decide.Going{Batch: &b, Leaving: decide.Leaving(&b, t.seen.Fleet)}, t.Fleet.Health.Passes); err != nil {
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

// orderMembers lets sick members go first in a rollback, or if they were chosen, which is how they get well.
func orderMembers(ctx context.Context, t *turn) error {
	if t.learn(decide.Sick(nil)); !t.s.Record.Rollback && len(decide.Chosen(t.s.Record)) == 0 {
		return nil
	}
	problems, err := lastingProblems(ctx, t, decide.Subjects(t.Fleet, t.s, t.seen.Fleet))
	t.learn(decide.SickFirst(t.Fleet, t.s, t.seen, problems))
	return err
}

func findLast(ctx context.Context, t *turn) error {
	if len(t.Fleet.Rollout.LastCommand) == 0 {
		return nil
	}
	last, err := t.Probes.Last(ctx)
	if t.learn(decide.Last(last)); err == nil {
		for _, key := range last {
			if !decide.IsMember(t.s, t.seen.Fleet, key) {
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

// recheck comes just before members are taken out: planning or launching has
// taken a while since the last batch. A surge's new instances must be up, too.
func recheck(ctx context.Context, t *turn) error {
	b := t.batch()
	// Once a member is stopped, the snapshot in the way may be its own.
	if b.Undo == "" && !decide.AnyStopped(b) && len(decide.Running(t.leaving())) == len(b.Moves) {
		if err := awaitSnapshotRoom(ctx, t, decide.VolumesOf(b)); err != nil {
			return err
		}
	}
	if b.Undo == "" && decide.Parks(b) {
		launched := slice.Map(t.arriving(), func(m decide.BatchMember) decide.Subject {
			return decide.Subject{Member: m.Key, Instance: m.Instance, Idle: true}
		})
		if sick, err := awaitBatch(ctx, t, launched, 1); sick != "" {
			return unhealthy(fmt.Errorf("the new instances did not come up within %s: %s", t.Fleet.Health.Timeout, sick))
		} else if err != nil {
			return err
		}
	}
	out, err := awaitSpare(ctx, t, t.going(), 1)
	if err == nil {
		t.learn(decide.OutAlready(out), decide.HookIsSpent(b, t.seen), decide.Ready{})
	}
	return err
}

// giveWay has a leader hand over while it still takes traffic, and gives its cluster time to settle.
func giveWay(ctx context.Context, t *turn) error {
	if !t.run().Worthwhile(t.Decision) {
		return nil
	}
	g := t.going()
	g.Stops = true
	_, err := awaitSpare(ctx, t, g, 1)
	return err
}

// awaitSpare waits for the gate while every member is in service. It reports
// whether the gate opened because the leaving instances are out already.
func awaitSpare(ctx context.Context, t *turn, g decide.Going, passes int) (out bool, err error) {
	timeout := t.Fleet.Health.Timeout
	out, blocked, err := askGate(ctx, t, g, passes, timeout)
	switch {
	case blocked == nil:
	case blocked.Rule == decide.OthersAreOut:
		err = needsPerson(fmt.Errorf("no member may be taken out while others are unhealthy, and these still are after %s: %w", timeout, blocked))
	default:
		err = needsPerson(fmt.Errorf("after %s of waiting, %w", timeout, blocked))
	}
	return out, err
}

// lastLook asks the gate once more, after a drain or a hook that can take an hour.
// It does not wait for the others, since the batch takes no traffic meanwhile.
func lastLook(ctx context.Context, t *turn, leaving []decide.BatchMember) error {
	patience := time.Duration(rounds(t)-1) * t.Fleet.Health.Interval
	_, blocked, err := askGate(ctx, t, decide.Going{Batch: t.batch(), Leaving: leaving, Stops: true}, 1, patience)
	if blocked != nil {
		return persistent(fmt.Errorf("the batch was not stopped, as %s%w", plain.When(blocked.Rule == decide.OthersAreOut, "others have become unhealthy: "), blocked))
	}
	return err
}

// mostHandovers bounds the stalls that a leader costs which keeps taking the lead back.
const mostHandovers = 2

// askGate returns what the gate has against the fleet's health once time has run out. If all
// that it has is a leader, that hands over. Whatever else it has is an error at once.
func askGate(ctx context.Context, t *turn, g decide.Going, passes int, timeout time.Duration) (out bool, blocked *decide.Blocked, err error) {
	if len(g.Leaving) == 0 {
		return false, nil, nil
	}
	needed, handovers := passes, 0
	_, err = awaitPasses(ctx, t, timeout, func(streak int) bool { return streak >= needed }, func(bool) (_ string, err error) {
		if blocked = nil; len(g.Serving(t.seen.Fleet)) > 0 || t.batch() == nil {
			if g.Problems, err = examine(ctx, t, g.Subjects(t.Fleet, t.s.Record, t.seen.Fleet), true); err != nil {
				return "", err
			}
			// A neighbour that was brought back by hand may lack nothing else. If this fails, its problem says so.
			_ = readdress(ctx, t, decide.BatchKeys(g.Batch)...)
		}
		g.Shut = shutGate(ctx, t, g)
		if amis := g.Launches(); len(amis) > 0 {
			err = lookUpImages(ctx, t, amis...)
		} else if g.Batch.Undo == "" {
			err = lookAtFleet(ctx, t) // for the new instances
		}
		if err != nil {
			return "", err
		}
		out, needed = g.OutAlready(t.seen.Fleet), passes
		if g.RestsOnACheck(t.seen.Fleet) {
			needed = rounds(t)
		}
		switch blocked = decide.Spare(t.Fleet, t.s, t.seen, g); {
		case blocked == nil:
			return "", nil
		case blocked.Rule == decide.Unapproved:
			return "", persistent(blocked) // the next run waits for it
		case blocked.Rule == decide.StillLeads && t.s.Request.IgnoreHealth:
			if err := handOver(ctx, t, g.Missed(t.s, t.seen)); err != nil {
				t.warnOf("--ignore-health: "+blocked.Reason, err)
			}
			blocked = nil
			return "", nil
		case blocked.Rule == decide.StillLeads && handovers < mostHandovers:
			handovers++
			if err := handOver(ctx, t, g.Missed(t.s, t.seen)); err != nil {
				override := plain.When(t.goesBack(), "; a rollback with --ignore-health would stop it regardless")
				return "", fault{decide.Passing, fmt.Errorf("%w: %w%s", blocked, err, override)}
			}
			return "the cluster to settle under its new leader", nil
		case !blocked.Rule.AboutHealth():
			return "", needsPerson(fmt.Errorf("the batch was not stopped, as %w", blocked))
		case blocked.Rule == decide.OthersAreOut: // its reason is a list of members
			return blocked.Reason, nil
		}
		return "the gate to open: " + blocked.Reason, nil
	})
	if err != nil {
		return false, nil, err
	}
	return out, blocked, nil
}

// shutGate says why a gate of the settings does not let a batch go, or "".
func shutGate(ctx context.Context, t *turn, g decide.Going) string {
	subjects := g.AsksGates(t.Fleet, t.s, t.seen)
	for _, s := range subjects {
		s.Peers = decide.Peers(t.Fleet, t.s, t.seen.Fleet, subjects)
		if err := t.Probes.Gate(ctx, s, decide.BatchKeys(g.Batch)); err != nil {
			return fmt.Sprintf("%s may not go: %v", s.Member, err)
		}
	}
	return ""
}
