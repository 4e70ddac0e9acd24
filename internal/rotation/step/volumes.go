package step

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/rotation/decide"
	"github.com/rotatord/rotatord/internal/slice"
)

const (
	// rotatord never forces a stop. EC2 does, after a few minutes, so this is only for one that hangs.
	powerTimeout  = 15 * time.Minute
	volumeTimeout = 5 * time.Minute
)

// release stops the leaving instances and takes their data volumes off them.
// Doing this before any apply makes the detach clean whatever flags the
// attachment has, and leaves Terraform an instance that has nothing to lose.
func release(ctx context.Context, t *turn) error {
	from := t.leaving()
	if len(from) == 0 {
		return nil
	}
	starting := slice.Filter(from, func(m decide.BatchMember) bool { return m.Instance.Power == inventory.Pending })
	if err := awaitPower(ctx, t, instanceIDs(starting), inventory.Running); err != nil {
		return err
	}
	if err := stop(ctx, t, from); err != nil {
		return err
	}
	if err := snapshot(ctx, t, from); err != nil {
		return err
	}
	return detach(ctx, t, instanceIDs(from))
}

// detach takes the batch's volumes off some stopped instances.
func detach(ctx context.Context, t *turn, stopped []string) error {
	asked := map[string]bool{}
	return await(ctx, t, volumeTimeout, func() (string, error) {
		volumes, err := t.Cloud.Volumes(ctx, decide.VolumesOf(t.batch()))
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
					calls = append(calls, func() error { return t.Cloud.Detach(ctx, v.ID, holder.InstanceID) })
				}
			}
		}
		return waitFor(pending, "to detach"), t.together(callsAtOnce, calls)
	})
}

// attach gives each instance its member's volumes, as soon as they are free.
func attach(ctx context.Context, t *turn, to []decide.BatchMember) error {
	asked := map[string]time.Time{}
	return await(ctx, t, volumeTimeout, func() (string, error) {
		volumes, err := t.Cloud.Volumes(ctx, decide.VolumesOf(t.batch()))
		if err != nil {
			return "", err
		}
		byID := slice.Index(volumes, func(v inventory.Volume) string { return v.ID })
		var pending []string
		var calls []func() error
		for _, m := range to {
			before := len(pending)
			for _, a := range m.Volumes {
				v, known := byID[a.VolumeID]
				if slices.Contains(v.Holders, inventory.Holder{InstanceID: m.Instance.ID, Status: inventory.Attached}) {
					continue
				}
				pending = append(pending, a.VolumeID)
				switch at, wasAsked := asked[v.ID]; {
				case !known || len(v.Holders) > 0:
				case !wasAsked:
					asked[v.ID] = t.Clock.Now()
					calls = append(calls, func() error { return t.Cloud.Attach(ctx, a.VolumeID, m.Instance.ID, a.Device) })
				case t.Clock.Now().Sub(at) > 2*propagation: // the call itself may have waited for EC2
					return "", needsPerson(fmt.Errorf("EC2 took the request to attach %s to %s, and then dropped it; %s", v.ID, m.Instance.ID, keyHint))
				}
			}
			if len(pending) == before {
				t.learn(decide.Attached{Member: m, At: t.Clock.Now()})
			}
		}
		return waitFor(pending, "to attach"), t.together(callsAtOnce, calls)
	})
}
