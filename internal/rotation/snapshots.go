package rotation

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/rotation/port"
	"github.com/rotatord/rotatord/internal/slice"
)

// snapshotPatience is how long to wait for somebody else's snapshot, with every member in service.
const snapshotPatience = time.Hour

// awaitSnapshotRoom waits until EC2 would take a snapshot of each volume. It
// allows five at once, and of an st1 or sc1 volume only one.
func (r *run) awaitSnapshotRoom(ctx context.Context, volumeIDs []string) error {
	if !r.Fleet.Rollout.Snapshot || len(volumeIDs) == 0 {
		return nil
	}
	err := r.await(ctx, snapshotPatience, func() (string, error) {
		pending, err := r.Cloud.SnapshotsInTheWay(ctx, volumeIDs)
		return waitFor(pending, "to complete, as EC2 takes no further snapshot until then"), err
	})
	if kindOf(err) == needsPerson {
		return &fault{kind: persistent, err: err} // it ends by itself
	}
	return err
}

// snapshot captures the volumes of stopped originals. The captured moment is
// that of the call, so nothing waits for the copy.
func (r *run) snapshot(ctx context.Context, stopped []posting) error {
	if !r.Fleet.Rollout.Snapshot || r.rot.Batch.Undo != "" {
		return nil
	}
	// A member that has served again since an undone attempt needs a new set.
	id := r.rot.ID
	if r.rot.Undone > 0 {
		id = fmt.Sprintf("%s-%d", id, r.rot.Undone+1)
	}
	var calls []func() error
	for _, p := range stopped {
		if p.instance.ID != p.move.Original || len(p.move.Volumes) == 0 {
			continue
		}
		calls = append(calls, func() error {
			if err := r.Cloud.Snapshot(ctx, port.SnapshotSet{Fleet: r.Fleet.Name, Member: p.move.Key, Rotation: id}, p.move.Volumes); err != nil {
				return fmt.Errorf("taking snapshots of %s: %w", p.move.Key, err)
			}
			return nil
		})
	}
	return r.together(callsAtOnce, calls)
}

// prune deletes old snapshot sets. It only warns: the rotation has succeeded.
func (r *run) prune(ctx context.Context) {
	if !r.Fleet.Rollout.Snapshot {
		return
	}
	var volumes []string
	for _, m := range r.seen.Fleet.Members {
		volumes = append(volumes, inventory.VolumeIDs(m.Attachments)...)
	}
	snapshots, err := r.Cloud.Snapshots(ctx, r.Fleet.Name, volumes)
	if err != nil {
		r.warn(fmt.Sprintf("old snapshots were kept, as they could not be listed: %v", err))
		return
	}
	for _, id := range expired(snapshots, r.Fleet.Rollout.KeepSnapshots) {
		if err := r.Cloud.DeleteSnapshot(ctx, id); err != nil {
			r.warn(fmt.Sprintf("old snapshot %s was kept: %v", id, err))
		}
	}
}

// expired returns the snapshots older than each member's newest sets. A set
// with a failed snapshot does not count, and neither may a member be left with
// only sets that could still fail.
func expired(snapshots []port.Snapshot, keep int) []string {
	newestFirst := slices.SortedFunc(slices.Values(snapshots), func(a, b port.Snapshot) int {
		return cmp.Or(b.Started.Compare(a.Started), cmp.Compare(b.Set.Rotation, a.Set.Rotation), cmp.Compare(a.ID, b.ID))
	})
	var order []port.SnapshotSet
	sets := map[port.SnapshotSet][]port.Snapshot{}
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
			return slices.ContainsFunc(sets[set], func(s port.Snapshot) bool { return s.State == state })
		}
		switch {
		case kept[set.Member] >= keep && safe[set.Member]:
			ids = append(ids, slice.Map(sets[set], func(s port.Snapshot) string { return s.ID })...)
		case !has("error"):
			kept[set.Member]++
			safe[set.Member] = safe[set.Member] || !has("pending")
		}
	}
	return ids
}
