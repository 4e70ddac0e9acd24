package rotation_test

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/tfvars"
)

// store is port.Journal. The rotation goes through JSON, so that a field
// that is not saved is not remembered.
type store struct {
	saved    []byte
	journal  *journal.Rotation // the same, for the checks
	torn     bool
	history  []journal.Entry
	rejected []journal.Rejection
	request  journal.PendingRequest
	note     journal.LastSeen
	owed     journal.Preparations
}

func (w *world) persist(ctx context.Context, what string, change func()) error {
	return w.effect(ctx, "save "+what, func() error {
		if w.chance("long full disk", w.faults.longFullDisk) {
			w.fullUntil = w.now.Add(30 * time.Minute)
		}
		if w.now.Before(w.fullUntil) || w.chance("full disk", w.faults.fullDisk) {
			return errors.New("no space left on device")
		}
		change()
		return nil
	})
}

func (w *world) Load(context.Context) (r *journal.Rotation, err error) {
	if w.torn {
		return nil, journal.ErrTorn
	}
	if w.journal != nil {
		err = json.Unmarshal(w.saved, &r)
	}
	return r, err
}

func (w *world) Save(ctx context.Context, r *journal.Rotation) error {
	text, err := json.Marshal(r)
	what := "journal"
	if r != nil && r.Batch != nil {
		what += " at " + string(r.Batch.Doing)
	}
	return errors.Join(err, w.persist(ctx, what, func() { w.saved, w.journal, w.torn = text, r, false }))
}

func (w *world) History(context.Context) ([]journal.Entry, error) {
	return slices.Clone(w.history), nil
}

func (w *world) Record(ctx context.Context, e journal.Entry) error {
	return w.persist(ctx, "history", func() {
		w.history = append(slices.DeleteFunc(w.history, func(old journal.Entry) bool { return old.ID == e.ID }), e)
	})
}

func (w *world) Rejected(context.Context) ([]journal.Rejection, error) { return w.rejected, nil }

func (w *world) SetRejected(ctx context.Context, all []journal.Rejection) error {
	return w.persist(ctx, "rejected", func() { w.checkRejections(all); w.rejected = all })
}

func (w *world) Pending(context.Context) (journal.PendingRequest, error) { return w.request, nil }

func (w *world) UpdatePending(_ context.Context, change func(journal.PendingRequest) journal.PendingRequest) error {
	w.request = change(w.request)
	return nil
}

func (w *world) LastSeen(context.Context) (journal.LastSeen, error) { return w.note, nil }

func (w *world) SetLastSeen(ctx context.Context, n journal.LastSeen) error {
	return w.persist(ctx, "note", func() { w.note = n })
}

func (w *world) Preparations(context.Context) (journal.Preparations, error) { return w.owed, nil }

func (w *world) SetPreparations(ctx context.Context, p journal.Preparations) error {
	return w.persist(ctx, "preparations", func() { w.owed = p })
}

// What follows is port.Variables.

var errUnreachable = errors.New("the remote is unreachable")

func (w *world) reachable() bool {
	if w.git && w.chance("remote outage", w.faults.remoteOutage) {
		w.unreachable = w.now.Add(10 * time.Minute)
	}
	return !w.now.Before(w.unreachable)
}

func (w *world) Sync(ctx context.Context) (bool, error) {
	if !w.reachable() {
		return false, errUnreachable
	}
	w.remote = w.local
	return false, ctx.Err()
}

func (w *world) Read() (tfvars.Values, error) { return w.local, nil }

func (w *world) Write(ctx context.Context, edit tfvars.Edit) error {
	if !edit.From.Equal(w.local) || w.git && w.chance("rejected push", w.faults.rejectedPush) {
		return tfvars.ErrStale
	}
	reachable := w.reachable()
	if !reachable && !edit.Urgent {
		return errUnreachable
	}
	return w.effect(ctx, "write "+edit.Message[:slices.Index([]byte(edit.Message), '\n')], func() error {
		if !edit.From.Equal(w.local) {
			return tfvars.ErrStale
		}
		w.checkWrite(edit)
		if w.local, w.tampered = edit.To, nil; reachable {
			w.remote = edit.To
		}
		return nil
	})
}
