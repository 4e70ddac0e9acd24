package rotation

import (
	"context"
	"fmt"
	"slices"

	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/image"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/plain"
	"github.com/rotatord/rotatord/internal/slice"
)

// openRollback makes the rotation that takes members off the open or the last
// target. An open rotation hands it its batch in flight, to be undone.
func (r *run) openRollback(ctx context.Context) (*result, error) {
	open := r.rot
	if open != nil && open.Rollback {
		r.req.Verb = Resume
		return nil, r.reopen(ctx)
	}
	history, err := r.Journal.History(ctx)
	if err != nil {
		return nil, err
	}
	if open != nil {
		r.superseded = new(r.entry(result{outcome: journal.Cancelled, message: "rolled back by " + r.req.By}))
		history = append(history, *r.superseded)
	}
	last, origins := lastMove(history)
	if last.ID == "" {
		return &result{outcome: journal.UpToDate, message: "the history has no rotation to roll back"}, nil
	}
	back := r.newRotation(last.Target, last.Previous)
	back.Rollback, back.From = true, origins
	r.rot, r.opened, r.resumed = back, false, false
	if open != nil {
		r.inherit(open)
	}

	members := behind(r.Fleet, back, r.seen.Fleet)
	if open == nil && len(members) == 0 && r.seen.Values.New != last.Target {
		r.rot = nil
		return &result{outcome: journal.UpToDate, message: "no member that was rotated to " + last.Target + " still runs it"}, nil
	}
	needed := map[string]string{}
	for _, m := range members {
		needed[m.Key] = back.From[m.Key]
	}
	for key, ami := range r.relaunched() {
		needed[key] = ami
	}
	if err := r.launchable(ctx, needed); err != nil {
		return nil, err
	}
	r.target, err = r.image(ctx, last.Target)
	return nil, err
}

// lastMove returns the last rotation, and the AMI that each member came to its target from.
func lastMove(history []journal.Entry) (last journal.Entry, origins map[string]string) {
	origins = map[string]string{}
	// One move to a target can take several rotations, if some were cancelled.
	for _, e := range slices.Backward(history) {
		switch {
		case e.Outcome == journal.Salvaged:
			continue
		case last.ID == "":
			last = e
		case e.Target != last.Target:
			return last, origins
		}
		for _, m := range e.Rotated {
			if m.ToAMI == last.Target && origins[m.Key] == "" {
				origins[m.Key] = m.FromAMI
			}
		}
	}
	return last, origins
}

// inherit takes over what the new rotation needs to finish an open one's batch.
func (r *run) inherit(open *journal.Rotation) {
	back := r.rot
	back.Baseline, back.Rehearsed, back.StaleOutputs = open.Baseline, open.Rehearsed, open.StaleOutputs
	back.Written, back.Writing, back.Published, back.Unproven = open.Written, open.Writing, open.Published, open.Unproven
	back.Batch, back.Disposable, back.LockIDs = open.Batch, open.Disposable, open.LockIDs
	r.acceptEdit()

	switch b := back.Batch; {
	case b == nil || b.Undo != "":
	case courseOf(b).reached(b.Done, StepBake):
		// The originals may be gone already. The batch ends, and is rolled back like the rest.
		for _, m := range b.Moves {
			back.From[m.Key] = m.FromAMI
		}
	default:
		r.undo("rolled back by " + r.req.By)
	}
}

// startRollback records what a confirmed rollback decides, before its first step.
func (r *run) startRollback(ctx context.Context) error {
	if r.superseded != nil {
		if err := r.Journal.Record(ctx, *r.superseded); err != nil {
			return saveError{fmt.Errorf("saving the history: %w", err)}
		}
	}
	if err := r.Journal.SetPending(ctx, journal.PendingRequest{}); err != nil {
		return saveError{fmt.Errorf("lifting the pause: %w", err)}
	}
	return r.setRejected(ctx, r.rot.Target, "rolled back by "+r.req.By)
}

// relaunched returns the old AMI of each member of the batch that has lost its original instance.
func (r *run) relaunched() map[string]string {
	amis := map[string]string{}
	if b := r.rot.Batch; b != nil {
		for _, m := range b.Moves {
			if !r.seen.Fleet.Live[m.Original].Alive() {
				amis[m.Key] = m.FromAMI
			}
		}
	}
	return amis
}

// launchable refuses a rollback to images that are gone. Terraform would find
// that out only after it has destroyed the member.
func (r *run) launchable(ctx context.Context, amis map[string]string) error {
	keys := sortedKeys(amis)
	images, err := r.images(ctx, slice.Map(keys, func(key string) string { return amis[key] }))
	if err != nil {
		return err
	}
	keys = slices.DeleteFunc(keys, func(key string) bool { return images[amis[key]].State == image.Available })
	if len(keys) == 0 {
		return nil
	}
	fix := "Move to another image instead, with its id for ID: `rotate now %[1]s --ami ID`"
	switch {
	case len(r.relaunched()) > 0 && slices.ContainsFunc(arriving(r.rot.Batch, r.seen.Fleet), func(p posting) bool { return !p.instance.Alive() }):
		fix = "Go forward with `rotate resume %[1]s`. If the target cannot be launched either, give the absent member another AMI in tfvars, " +
			"apply a saved plan that makes only that member, and run `rotate cancel %[1]s`"
	case r.opened || r.superseded != nil:
		fix = "End the rotation with `rotate cancel %[1]s`, and move to another image, with its id for ID: `rotate now %[1]s --ami ID`; name each member that is sick with --member"
	}
	return refusal{{
		Name:  guard.RollbackImpossible,
		Cause: fmt.Sprintf("%s ran %s, which can no longer be launched", plain.List(keys), plain.List(slice.Distinct(slice.Map(keys, func(key string) string { return amis[key] })))),
		Fix:   fmt.Sprintf(fix, r.Fleet.Name),
	}}
}
