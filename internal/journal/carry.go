package journal

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/rotatord/rotatord/internal/disk"
)

// carryOver moves a fleet's journal from the state directory into the shared
// store. It replaces nothing that is there, and can be repeated after a crash:
// the folder is renamed last.
func (f *Fleet) carryOver(ctx context.Context) error {
	folder := f.former.Path(f.folder)
	if _, err := os.Stat(folder); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err := f.copyFrom(ctx, &Fleet{backend: f.former, folder: f.folder}); err != nil {
		return fmt.Errorf("carrying %s over to the shared store: %w", folder, err)
	}
	// Left in place, it would come back to life if the store block were removed.
	retired := folder + ".carried-over-" + time.Now().UTC().Format("20060102T150405.000Z")
	if err := os.Rename(folder, retired); err != nil {
		return fmt.Errorf("the journal is in the shared store, but its old folder could not be set aside: %w", err)
	}
	return disk.Sync(f.former.Path("fleets"))
}

func (f *Fleet) copyFrom(ctx context.Context, old *Fleet) error {
	if err := f.checkRival(ctx, old); err != nil {
		return err
	}
	return errors.Join(
		carry(ctx, old.rotation(), f.rotation(), nil),
		carry(ctx, old.history(), f.history(), mergeHistories),
		carry(ctx, old.rejected(), f.rejected(), mergeRejections),
		carry(ctx, old.pending(), f.pending(), nil),
		carry(ctx, old.lastSeen(), f.lastSeen(), nil),
		carry(ctx, old.preparations(), f.preparations(), nil),
	)
}

// checkRival refuses an open rotation on this host that the shared store has
// gone on without. Only a person can tell which of the two is true.
func (f *Fleet) checkRival(ctx context.Context, old *Fleet) error {
	ours, err := old.rotation().read(ctx)
	if ours.value == nil {
		return unlessTorn(err)
	}
	theirs, err := f.rotation().read(ctx)
	if unlessTorn(err) != nil {
		return err
	}
	if theirs.version == "" || theirs.value != nil && theirs.value.ID == ours.value.ID {
		return nil
	}
	ended, err := f.history().read(ctx)
	if unlessTorn(err) != nil {
		return err
	}
	if indexOf(ended.value, ours.value.ID) >= 0 {
		return nil
	}
	return fmt.Errorf("rotation %s is open in %s, but another host has since written %s; both are unchanged: remove the one that is out of date",
		ours.value.ID, old.rotation().path(), f.rotation().path())
}

// carry copies a document that the shared store lacks, byte for byte, so that
// damage stays visible. If both have it, merge decides; nil keeps the shared one.
func carry[T any](ctx context.Context, from, to document[T], merge func(shared, old T) T) error {
	old, err := from.read(ctx)
	if old.version == "" || unlessTorn(err) != nil {
		return err
	}
	err = put(ctx, to.backend, to.name, old.content, "")
	switch {
	case !errors.Is(err, ErrConflict):
		return err
	case merge == nil:
		return nil
	}
	return to.update(ctx, func(shared T) T { return merge(shared, old.value) })
}

func mergeHistories(shared, old []Entry) []Entry {
	for _, e := range old {
		if indexOf(shared, e.ID) < 0 {
			shared = append(shared, e)
		}
	}
	slices.SortStableFunc(shared, func(a, b Entry) int { return a.Ended.Compare(b.Ended) })
	return bounded(shared)
}

func mergeRejections(shared, old []Rejection) []Rejection {
	for _, r := range old {
		if !slices.ContainsFunc(shared, func(s Rejection) bool { return s.AMI == r.AMI }) {
			shared = append(shared, r)
		}
	}
	return shared
}
