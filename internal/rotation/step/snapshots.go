package step

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/rotation/decide"
)

// snapshotPatience is how long to wait for somebody else's snapshot, with every member in service.
const snapshotPatience = time.Hour

// awaitSnapshotRoom waits until EC2 would take a snapshot of each volume. It
// allows five at once, and of an st1 or sc1 volume only one.
func awaitSnapshotRoom(ctx context.Context, t *turn, volumeIDs []string) error {
	if !decide.TakesSnapshots(t.Fleet, t.s.Record) || len(volumeIDs) == 0 {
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

// snapshot captures volumes before a new instance gets them. The captured moment is
// that of the call, so nothing waits for the copy.
func snapshot(ctx context.Context, t *turn, stopped []decide.BatchMember) error {
	if !decide.TakesSnapshots(t.Fleet, t.s.Record) || t.batch().Undo != "" {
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
	if !decide.TakesSnapshots(t.Fleet, t.s.Record) {
		return
	}
	sets, err := listSets(ctx, t)
	if err != nil {
		t.warn(fmt.Sprintf("old snapshots were kept, as they could not be listed: %v", err))
		return
	}
	for _, id := range decide.Expired(sets, t.Fleet.Rollout.KeepSnapshots) {
		if err := t.Cloud.DeleteSnapshot(ctx, id); err != nil {
			t.warn(fmt.Sprintf("old snapshot %s was kept: %v", id, err))
		}
	}
}

func listSets(ctx context.Context, t *turn) ([]decide.Set, error) {
	return ask(ctx, t, func(o decide.Observed) ([]decide.Set, error) { return decide.Sets(t.s, o) })
}
