package journal

import (
	"context"
	"errors"
	"slices"
)

// The history loses its oldest entries beyond either bound.
const (
	maxEntries = 200
	maxRotated = 20_000 // members, over all entries
)

// Fleet is one fleet's documents. A write whose context derives from a Lease's
// fails with ErrLeaseLost once another host has taken that lease.
type Fleet struct {
	backend Backend
	folder  string
	// former is where the documents were before the store was shared, or nil.
	former *dir
}

func (f *Fleet) rotation() document[*Rotation] {
	// The first release would take a rotation without a target for one to an empty AMI.
	targetless := func(r *Rotation) bool { return r != nil && r.Purpose != ToImage }
	return document[*Rotation]{backend: f.backend, name: f.folder + "/rotation.json", beyondFirst: targetless}
}

func (f *Fleet) history() document[[]Entry] {
	return document[[]Entry]{backend: f.backend, name: f.folder + "/history.json"}
}

func (f *Fleet) rejected() document[[]Rejection] {
	return document[[]Rejection]{backend: f.backend, name: f.folder + "/rejected.json"}
}

func (f *Fleet) pending() document[PendingRequest] {
	return document[PendingRequest]{backend: f.backend, name: f.folder + "/wish.json"}
}

func (f *Fleet) lastSeen() document[LastSeen] {
	return document[LastSeen]{backend: f.backend, name: f.folder + "/note.json"}
}

// Load returns the open rotation, or nil. A damaged one gives ErrTorn.
func (f *Fleet) Load(ctx context.Context) (*Rotation, error) {
	if f.former != nil && leaseIn(ctx) != nil {
		if err := f.carryOver(ctx); err != nil {
			return nil, err
		}
	}
	return lookUp(ctx, f.rotation(), f.former)
}

// Save is durable when it returns. Nil closes the rotation.
func (f *Fleet) Save(ctx context.Context, r *Rotation) error { return f.rotation().set(ctx, r) }

// History returns the rotations that have ended, oldest first. A damaged
// history gives ErrTorn, until Record starts a new one.
func (f *Fleet) History(ctx context.Context) ([]Entry, error) {
	return lookUp(ctx, f.history(), f.former)
}

// Record adds an entry to the history, or replaces the one with the same id.
func (f *Fleet) Record(ctx context.Context, e Entry) error {
	return f.history().update(ctx, func(all []Entry) []Entry {
		if i := indexOf(all, e.ID); i >= 0 {
			all[i] = e
		} else {
			all = append(all, e)
		}
		return bounded(all)
	})
}

// Rejected returns the AMIs that discovery passes over. A damaged list gives
// ErrTorn: to read it as empty would roll a bad image out again.
func (f *Fleet) Rejected(ctx context.Context) ([]Rejection, error) {
	return lookUp(ctx, f.rejected(), f.former)
}

// SetRejected replaces the list of rejected AMIs.
func (f *Fleet) SetRejected(ctx context.Context, all []Rejection) error {
	return f.rejected().set(ctx, all)
}

// Pending returns what was last asked for. A damaged request reads as none.
func (f *Fleet) Pending(ctx context.Context) (PendingRequest, error) {
	w, err := lookUp(ctx, f.pending(), f.former)
	return w, unlessTorn(err)
}

// UpdatePending changes the pending request. It needs no lock: if another write
// comes first, change is called again with what that left.
func (f *Fleet) UpdatePending(ctx context.Context, change func(PendingRequest) PendingRequest) error {
	return f.pending().update(ctx, change)
}

// LastSeen returns what was last seen of the fleet. A damaged document reads as empty.
func (f *Fleet) LastSeen(ctx context.Context) (LastSeen, error) {
	n, err := lookUp(ctx, f.lastSeen(), f.former)
	return n, unlessTorn(err)
}

// SetLastSeen replaces what was last seen.
func (f *Fleet) SetLastSeen(ctx context.Context, n LastSeen) error { return f.lastSeen().set(ctx, n) }

// lookUp reads a document, or its predecessor that awaits being carried over.
func lookUp[T any](ctx context.Context, d document[T], former *dir) (T, error) {
	found, err := d.read(ctx)
	if err == nil && found.version == "" && former != nil {
		found, err = document[T]{backend: former, name: d.name}.read(ctx)
	}
	return found.value, err
}

func unlessTorn(err error) error {
	if errors.Is(err, ErrTorn) {
		return nil
	}
	return err
}

func indexOf(history []Entry, id string) int {
	return slices.IndexFunc(history, func(e Entry) bool { return e.ID == id })
}

// bounded always keeps the newest entry, which a rollback needs.
func bounded(history []Entry) []Entry {
	rotated := 0
	for i, e := range slices.Backward(history) {
		rotated += len(e.Rotated)
		if kept := len(history) - i; kept > maxEntries || kept > 1 && rotated > maxRotated {
			return history[i+1:]
		}
	}
	return history
}
