package step

import (
	"context"
	"fmt"
	"slices"

	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/rotation/decide"
	"github.com/rotatord/rotatord/internal/slice"
)

func swapsOf(t *turn) []journal.Swap { return slices.Clone(t.batch().Moves[0].Swaps) }

// findMade learns of the volumes that a run has made and could not save. They have their label from the start.
func findMade(ctx context.Context, t *turn) error {
	if slice.All(swapsOf(t), func(swap journal.Swap) bool { return swap.Restored != "" }) {
		return nil
	}
	kept, err := t.Cloud.KeptVolumes(ctx, decide.KeptLabel(t.Fleet, t.s.Record))
	if err == nil {
		t.learn(decide.WithMade(swapsOf(t), kept))
	}
	return err
}

// copyVolumes makes a restore's volumes, while its member serves.
func copyVolumes(ctx context.Context, t *turn) error {
	if err := findMade(ctx, t); err != nil {
		return err
	}
	for i, swap := range swapsOf(t) {
		if swap.Restored != "" {
			continue
		}
		swaps := swapsOf(t)
		var err error
		if swaps[i].Restored, err = t.Cloud.MakeVolume(ctx, swap.Snapshot, swap.Original, decide.KeptLabel(t.Fleet, t.s.Record)); err != nil {
			return err
		}
		t.learn(decide.Made(swaps))
	}
	ids := slice.Map(swapsOf(t), func(swap journal.Swap) string { return swap.Restored })
	return await(ctx, t, volumeTimeout, func() (string, error) {
		volumes, err := t.Cloud.Volumes(ctx, ids)
		byID := slice.Index(volumes, func(v inventory.Volume) string { return v.ID })
		pending := slice.Filter(ids, func(id string) bool { return byID[id].State != "available" && byID[id].State != "in-use" })
		if i := slices.IndexFunc(pending, func(id string) bool { return byID[id].State == "error" }); i >= 0 {
			return "", needsPerson(fmt.Errorf("EC2 could not make %s, so cancel the restore and begin another; %s", pending[i], keyHint))
		}
		return waitFor(pending, "to be made"), err
	})
}

// swap has the state follow a restore, forward or back. A volume is labelled before
// it leaves the state and until it is in it, so that none is ever a stray.
func swap(ctx context.Context, t *turn) error {
	if err := findMade(ctx, t); err != nil {
		return err
	}
	if err := lookAfresh(ctx, t); err != nil {
		return err
	}
	recorded := slice.Index(t.seen.Fleet.State.Volumes, func(v inventory.StateVolume) string { return v.Address })
	for _, x := range decide.Swaps(t.batch()) {
		switch id := recorded[x.Address].ID; id {
		case x.Out:
			if err := t.Cloud.Keep(ctx, x.Out, decide.KeptLabel(t.Fleet, t.s.Record)); err != nil {
				return err
			}
			if err := changeState(ctx, t, func() error { return t.Terraform.Forget(ctx, []string{x.Address}) }); err != nil {
				return err
			}
			fallthrough
		case "":
			if err := changeState(ctx, t, func() error { return t.Terraform.Import(ctx, x.Address, x.In) }); err != nil {
				return fmt.Errorf("the state has no volume at %s, so a plain apply would make an empty one; `%s` failed: %w",
					x.Address, t.Terraform.CommandLine("import", x.Address, x.In), err)
			}
		case x.In:
		default:
			return needsPerson(fmt.Errorf("somebody else has put %s at %s, which was to have %s; if it holds nothing, take it out with `%s`",
				id, x.Address, x.In, t.Terraform.CommandLine("state", "rm", x.Address)))
		}
		if err := t.Cloud.Keep(ctx, x.In, ""); err != nil {
			return err
		}
	}
	return nil
}
