package step

import (
	"context"
	"fmt"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/plain"
	"github.com/rotatord/rotatord/internal/rotation/decide"
)

// join waits until each member runs with its volumes, and only then returns it
// to its target groups, those that Terraform does not manage too.
func join(ctx context.Context, t *turn) error {
	members := t.arriving()
	err := await(ctx, t, volumeTimeout, func() (string, error) {
		live, err := describe(ctx, t, instanceIDs(members))
		if err != nil {
			return "", err
		}
		var pending []string
		for _, m := range members {
			in := live[m.Instance.ID]
			switch problem := decide.AttachmentProblem(in, m.Volumes.IDs()); {
			case problem == "":
				t.learn(decide.Attached{Member: m, At: t.Clock.Now()})
			case !in.Alive(), in.Power == inventory.Stopped && in.ID != m.Original:
				return "", unhealthy(fmt.Errorf("%s: %s", m.Key, problem))
			default:
				pending = append(pending, fmt.Sprintf("%s (%s)", m.Key, problem))
			}
		}
		return plain.List(pending), nil
	})
	if err != nil {
		return err
	}
	introduce(ctx, t, members)
	return register(ctx, t, members)
}

// reinstate puts the originals that still exist back in service.
func reinstate(ctx context.Context, t *turn) error {
	if decide.Parks(t.batch()) {
		if err := release(ctx, t); err != nil {
			return err
		}
	}
	originals := decide.Returning(t.Fleet, t.batch(), t.seen.Fleet)
	if err := bringBack(ctx, t, originals); err != nil {
		return err
	}
	t.learn(decide.Reinstated(originals))
	return nil
}

// rescue is the last thing that a run does when it has to end with members away.
// It goes by EC2 alone if it must, and saves no intent: the journal may be what has failed.
func rescue(ctx context.Context, t *turn) error {
	err := lookAtFleet(ctx, t)
	if err != nil {
		t.state = new(t.seen.Fleet.State)
		err = lookAtFleet(ctx, t)
		t.state = nil
	}
	var members []decide.BatchMember
	if err == nil {
		members = decide.Rescuable(t.Fleet, t.batch(), t.seen.Fleet)
		t.learn(decide.Changing{})
		err = bringBack(ctx, t, members)
	}
	if err != nil {
		members = nil
		t.warnOf(decide.Describe(t.Step)+" failed", err)
	}
	t.learn(decide.Rescued{Members: members, Then: *t.Then})
	return nil
}

// bringBack has instances run with their volumes and take their traffic. It is never gated.
func bringBack(ctx context.Context, t *turn, members []decide.BatchMember) error {
	if len(members) == 0 {
		return nil
	}
	ids := instanceIDs(members)
	// EC2 cannot take back a stop, and may not be showing it yet.
	if err := awaitPower(ctx, t, ids, inventory.Stopped, inventory.Running); err != nil {
		return err
	}
	// The volumes come first, so that the instance boots with them.
	if err := attach(ctx, t, members); err != nil {
		return err
	}
	if err := t.Cloud.Start(ctx, ids); err != nil {
		return fmt.Errorf("starting %s: %w", plain.List(ids), err)
	}
	if err := awaitPower(ctx, t, ids, inventory.Running); err != nil {
		return err
	}
	introduce(ctx, t, members)
	if err := register(ctx, t, members); err != nil {
		return err
	}
	// The hook may be what mounts the data, so it does not wait for Terraform.
	if t.Step != decide.StepRescue || !t.batch().Hooked {
		members = decide.Restarted(members)
	}
	return hook(ctx, t, config.AfterAttach, members)
}
