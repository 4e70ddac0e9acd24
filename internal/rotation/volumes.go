package rotation

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/plain"
	"github.com/rotatord/rotatord/internal/slice"
)

const (
	// rotatord never forces a stop. EC2 does, after a few minutes, so this is only for one that hangs.
	powerTimeout  = 15 * time.Minute
	volumeTimeout = 5 * time.Minute
)

// release stops instances and takes their data volumes off them. Doing this
// before any apply makes the detach clean whatever flags the attachment has,
// and leaves Terraform an instance that has nothing to lose.
func (r *run) release(ctx context.Context, from []posting) error {
	if len(from) == 0 {
		return nil
	}
	if err := r.awaitPower(ctx, instanceIDs(slice.Filter(from, func(p posting) bool { return p.instance.Power == inventory.Pending })), inventory.Running); err != nil {
		return err
	}
	for _, p := range from {
		if p.move.Stopped.IsZero() && p.instance.ID == p.move.Original {
			p.move.Stopped = r.Clock.Now()
		}
		p.move.Attached = time.Time{}
	}
	// Also those that look stopped: what EC2 showed may be behind.
	if err := r.Cloud.Stop(ctx, instanceIDs(from)); err != nil {
		return fmt.Errorf("stopping %s: %w", plain.List(instanceIDs(from)), err)
	}
	if err := r.awaitPower(ctx, instanceIDs(from), inventory.Stopped); err != nil {
		return err
	}
	if err := r.snapshot(ctx, from); err != nil {
		return err
	}
	return r.detach(ctx, instanceIDs(from))
}

// detach takes the batch's volumes off some stopped instances.
func (r *run) detach(ctx context.Context, stopped []string) error {
	asked := map[string]bool{}
	return r.await(ctx, volumeTimeout, func() (string, error) {
		volumes, err := r.Cloud.Volumes(ctx, volumesOf(r.rot.Batch))
		if err != nil {
			return "", err
		}
		var pending []string
		var calls []func() error
		for _, v := range volumes {
			for _, holder := range v.Holders {
				if !slices.Contains(stopped, holder.InstanceID) {
					continue
				}
				pending = append(pending, v.ID)
				if holder.Status == inventory.Attached && !asked[v.ID] {
					asked[v.ID] = true
					calls = append(calls, func() error { return r.Cloud.Detach(ctx, v.ID, holder.InstanceID) })
				}
			}
		}
		return waitFor(pending, "to detach"), r.together(callsAtOnce, calls)
	})
}

// attach gives each instance its member's volumes, as soon as they are free.
func (r *run) attach(ctx context.Context, to []posting) error {
	asked := map[string]time.Time{}
	return r.await(ctx, volumeTimeout, func() (string, error) {
		volumes, err := r.Cloud.Volumes(ctx, volumesOf(r.rot.Batch))
		if err != nil {
			return "", err
		}
		byID := slice.Index(volumes, func(v inventory.Volume) string { return v.ID })
		var pending []string
		var calls []func() error
		for _, p := range to {
			before := len(pending)
			for _, a := range p.move.Volumes {
				v, known := byID[a.VolumeID]
				if slices.Contains(v.Holders, inventory.Holder{InstanceID: p.instance.ID, Status: inventory.Attached}) {
					continue
				}
				pending = append(pending, a.VolumeID)
				switch at, wasAsked := asked[v.ID]; {
				case !known || len(v.Holders) > 0:
				case !wasAsked:
					asked[v.ID] = r.Clock.Now()
					calls = append(calls, func() error { return r.Cloud.Attach(ctx, a.VolumeID, p.instance.ID, a.Device) })
				case r.Clock.Now().Sub(at) > 2*propagation: // the call itself may have waited for EC2
					return "", stuck(fmt.Errorf("EC2 took the request to attach %s to %s, and then dropped it; %s", v.ID, p.instance.ID, keyHint))
				}
			}
			if len(pending) == before && p.move.Attached.IsZero() {
				p.move.Attached = r.Clock.Now()
			}
		}
		return waitFor(pending, "to attach"), r.together(callsAtOnce, calls)
	})
}

// reinstate puts the originals that still exist back in service.
func (r *run) reinstate(ctx context.Context) error {
	b := r.rot.Batch
	if config.Strategy(b.Strategy) == config.Surge {
		if err := r.release(ctx, leaving(b, r.seen.Fleet)); err != nil {
			return err
		}
	}
	var originals []posting
	for i, m := range b.Moves {
		_, parked := r.parked(m)
		if original := r.seen.Fleet.Live[m.Original]; original.Alive() && (parked || arrived(b, m, r.seen.Fleet) && current(m, r.seen.Fleet).ID == m.Original) {
			originals = append(originals, posting{&b.Moves[i], original})
		}
	}
	if len(originals) == 0 {
		return nil
	}
	// EC2 cannot take back a stop, and may not be showing it yet.
	if err := r.settle(ctx, originals); err != nil {
		return err
	}
	// The volumes come first, so that the instance boots with them.
	if err := r.attach(ctx, originals); err != nil {
		return err
	}
	if err := r.Cloud.Start(ctx, instanceIDs(originals)); err != nil {
		return fmt.Errorf("starting %s: %w", plain.List(instanceIDs(originals)), err)
	}
	if err := r.awaitPower(ctx, instanceIDs(originals), inventory.Running); err != nil {
		return err
	}
	if err := r.register(ctx, originals); err != nil {
		return err
	}
	// The hook may be what mounts the data, so it does not wait for Terraform.
	if err := r.hook(ctx, config.AfterAttach, restarted(originals)); err != nil {
		return err
	}
	for _, p := range originals {
		p.move.Stopped = time.Time{}
	}
	return nil
}

// settle waits until none of the instances is on its way down.
func (r *run) settle(ctx context.Context, postings []posting) error {
	return r.awaitPower(ctx, instanceIDs(postings), inventory.Stopped, inventory.Running)
}

// join waits until each member runs with its volumes, and only then returns it
// to its target groups, those that Terraform does not manage too.
func (r *run) join(ctx context.Context) error {
	postings := arriving(r.rot.Batch, r.seen.Fleet)
	err := r.await(ctx, volumeTimeout, func() (string, error) {
		live, err := r.describe(ctx, instanceIDs(postings))
		if err != nil {
			return "", err
		}
		var pending []string
		for _, p := range postings {
			in := live[p.instance.ID]
			switch problem := attachmentProblem(in, inventory.VolumeIDs(p.move.Volumes)); {
			case problem == "":
				if p.move.Attached.IsZero() {
					p.move.Attached = r.Clock.Now()
				}
			case !in.Alive():
				return "", unwell(fmt.Errorf("%s: %s", p.move.Key, problem))
			default:
				pending = append(pending, fmt.Sprintf("%s (%s)", p.move.Key, problem))
			}
		}
		return plain.List(pending), nil
	})
	if err != nil {
		return err
	}
	return r.register(ctx, postings)
}

// terminate ends instances that hold no data, and waits until they have reached at least a state.
func (r *run) terminate(ctx context.Context, ids []string, until inventory.Power) error {
	if err := r.holdNoData(ctx, ids); err != nil {
		return err
	}
	live, err := r.describe(ctx, ids)
	if err != nil {
		return err
	}
	if alive := slice.Filter(ids, func(id string) bool { return live[id].Alive() }); len(alive) > 0 {
		if err := r.Cloud.Terminate(ctx, alive); err != nil {
			return fmt.Errorf("terminating %s: %w", plain.List(alive), err)
		}
	}
	return r.awaitPower(ctx, ids, until, inventory.Terminated, inventory.Unseen)
}

// awaitPower waits until each instance is in one of some states.
func (r *run) awaitPower(ctx context.Context, ids []string, states ...inventory.Power) error {
	if len(ids) == 0 {
		return nil
	}
	asked, starting := r.Clock.Now(), map[string]bool{}
	return r.await(ctx, powerTimeout, func() (string, error) {
		live, err := r.describe(ctx, ids)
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
			case in.Power == inventory.Stopped && states[0] == inventory.Running && (starting[id] && in.Reason != "" || r.Clock.Now().Sub(asked) > propagation):
				return "", stuck(fmt.Errorf("%s did not start: %s; %s", id, cmp.Or(in.Reason, "EC2 gives no reason"), keyHint))
			}
		}
		return waitFor(pending, "to be "+string(states[0])), nil
	})
}

const keyHint = "with an encrypted volume, the usual cause is a KMS key that is disabled, or on which rotatord lacks kms:CreateGrant"

// waitFor words a wait, and is empty if nothing is pending.
func waitFor(pending []string, what string) string {
	if len(pending) == 0 {
		return ""
	}
	return plain.List(pending) + " " + what
}

// serving keeps the instances that run: there is nothing to drain or to ask on the others.
func serving(postings []posting) []posting {
	return slice.Filter(postings, func(p posting) bool { return p.instance.Power == inventory.Running })
}

// restarted keeps the members that may have been without their volumes.
func restarted(postings []posting) []posting {
	return slice.Filter(postings, func(p posting) bool { return p.instance.ID != p.move.Original || !p.move.Stopped.IsZero() })
}
