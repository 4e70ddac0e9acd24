package step

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/rotation/decide"
	"github.com/rotatord/rotatord/internal/slice"
)

// snapshotPatience is how long to wait for somebody else's snapshot, with every member in service.
const snapshotPatience = time.Hour

// awaitSnapshotRoom waits until EC2 would take a snapshot of each volume. It
// allows five at once, and of an st1 or sc1 volume only one.
func awaitSnapshotRoom(ctx context.Context, t *turn, volumeIDs []string) error {
	if !t.Fleet.Rollout.Snapshot || len(volumeIDs) == 0 {
		return nil
	}
	err := await(ctx, t, snapshotPatience, func() (string, error) {
		pending, err := t.Cloud.SnapshotsInTheWay(ctx, volumeIDs)
		return waitFor(pending, "to complete, as EC2 takes no further snapshot until then"), err
	})
	if f, ok := errors.AsType[fault](err); ok && f.kind == decide.NeedsPerson {
		return persistent(err) // it ends by itself
	}
	return err
}

// snapshot captures volumes before the new AMI gets them. The captured moment is
// that of the call, so nothing waits for the copy.
func snapshot(ctx context.Context, t *turn, stopped []decide.BatchMember) error {
	if !t.Fleet.Rollout.Snapshot || t.batch().Undo != "" {
		return nil
	}
	var calls []func() error
	for _, m := range stopped {
		// Somebody may have given the member another instance on its old AMI.
		if m.Instance.ID != m.Original && m.Instance.AMI == m.ToAMI || len(m.Volumes) == 0 {
			continue
		}
		calls = append(calls, func() error {
			if err := t.Cloud.Snapshot(ctx, inventory.SnapshotSet{Fleet: t.Fleet.Name, Member: m.Key, Rotation: decide.SnapshotSet(t.s.Record, m.Instance)}, m.Volumes); err != nil {
				return fmt.Errorf("taking snapshots of %s: %w", m.Key, err)
			}
			return nil
		})
	}
	return t.together(callsAtOnce, calls)
}

// prune deletes old snapshot sets. It only warns: the rotation has succeeded.
func prune(ctx context.Context, t *turn) {
	if !t.Fleet.Rollout.Snapshot {
		return
	}
	var volumes []string
	for _, m := range t.seen.Fleet.Members {
		volumes = append(volumes, inventory.VolumeIDs(m.Attachments)...)
	}
	snapshots, err := t.Cloud.Snapshots(ctx, t.Fleet.Name, volumes)
	if err != nil {
		t.warn(fmt.Sprintf("old snapshots were kept, as they could not be listed: %v", err))
		return
	}
	for _, id := range expired(snapshots, t.Fleet.Rollout.KeepSnapshots) {
		if err := t.Cloud.DeleteSnapshot(ctx, id); err != nil {
			t.warn(fmt.Sprintf("old snapshot %s was kept: %v", id, err))
		}
	}
}

// expired returns the snapshots older than each member's newest sets. A set
// with a failed snapshot does not count, and neither may a member be left with
// only sets that could still fail.
func expired(snapshots []inventory.Snapshot, keep int) []string {
	newestFirst := slices.SortedFunc(slices.Values(snapshots), func(a, b inventory.Snapshot) int {
		return cmp.Or(b.Started.Compare(a.Started), cmp.Compare(b.Set.Rotation, a.Set.Rotation), cmp.Compare(a.ID, b.ID))
	})
	var order []inventory.SnapshotSet
	sets := map[inventory.SnapshotSet][]inventory.Snapshot{}
	for _, s := range newestFirst {
		if sets[s.Set] == nil {
			order = append(order, s.Set)
		}
		sets[s.Set] = append(sets[s.Set], s)
	}

	var ids []string
	kept, safe := map[string]int{}, map[string]bool{}
	for _, set := range order {
		has := func(state string) bool {
			return slices.ContainsFunc(sets[set], func(s inventory.Snapshot) bool { return s.State == state })
		}
		switch {
		case kept[set.Member] >= keep && safe[set.Member]:
			ids = append(ids, slice.Map(sets[set], func(s inventory.Snapshot) string { return s.ID })...)
		case !has("error"):
			kept[set.Member]++
			safe[set.Member] = safe[set.Member] || !has("pending")
		}
	}
	return ids
}
