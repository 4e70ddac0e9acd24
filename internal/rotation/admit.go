package rotation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rotatord/rotatord/internal/event"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/plain"
	"github.com/rotatord/rotatord/internal/slice"
)

// admit finds or makes the rotation that a request is about. It returns a
// result instead if there is nothing for the loop to do.
func (r *run) admit(ctx context.Context) (*result, error) {
	lost, err := r.load(ctx)
	if err != nil {
		return nil, err
	}
	if err := r.grantWish(ctx); err != nil {
		return nil, err
	}
	if res := r.held(); res != nil {
		return res, nil
	}
	if err := r.sync(ctx); err != nil {
		return nil, err
	}
	if r.seen.Values, err = r.Variables.Read(); err != nil {
		return nil, err
	}
	if r.rot == nil && r.req.Verb == Tick && !lost {
		if idle, err := r.nothingNew(ctx); err != nil || idle {
			return r.upToDate(), err
		}
	}
	if err := r.lookAtFleet(ctx); err != nil {
		return nil, err
	}
	if lost {
		if r.rot, err = r.salvage(ctx); err != nil || r.rot != nil {
			return nil, err
		}
		r.note.Settled = true
	}
	res, err := r.open(ctx)
	if res != nil || err != nil || r.opened || r.rot.Rollback || r.salvaging() {
		return res, err
	}
	return r.mayStart(ctx)
}

// load reads the store, and reports whether a journal may have been lost.
func (r *run) load(ctx context.Context) (lost bool, err error) {
	if r.patterns, err = inventory.ParsePatterns(r.Fleet.Terraform.Instances); err != nil {
		return false, err
	}
	if r.allow, err = inventory.ParsePatterns(r.Fleet.Terraform.AllowChanges); err != nil {
		return false, err
	}
	if r.note, err = r.Journal.LastSeen(ctx); err != nil {
		return false, err
	}
	r.rot, err = r.Journal.Load(ctx)
	if errors.Is(err, journal.ErrTorn) {
		r.warn(fmt.Sprintf("%v; going on from what tfvars, the state and EC2 show", err))
		r.rot, r.note.Settled, r.torn = nil, false, err.Error()
	} else if err != nil {
		return false, err
	}
	r.loaded, r.opened, r.resumed = true, r.rot != nil, r.rot != nil
	return r.rot == nil && !r.note.Settled, r.readWish(ctx)
}

// grantWish turns a resume that was left for a busy state into the request
// itself, and lifts a pause when a person asks for the fleet to move.
func (r *run) grantWish(ctx context.Context) error {
	wish := r.seen.Wish
	var kept journal.PendingRequest
	if r.rot != nil && wish.Rotation == r.rot.ID && r.req.Verb != Rollback && r.req.Verb != Cancel {
		switch {
		case wish.Cancel && r.req.Verb == Resume && r.rot.Batch != nil:
			// A rotation ends only between batches, and this is how it gets there.
			kept = journal.PendingRequest{Cancel: true, Rotation: wish.Rotation, By: wish.By}
		case wish.Cancel:
			r.req.Verb, r.req.By = Cancel, wish.By
		case wish.Resume:
			r.req.Verb = Resume
		}
	}
	if r.req.Verb != Resume || wish == kept {
		return nil
	}
	r.seen.Wish = kept
	return r.Journal.SetPending(ctx, kept)
}

// held answers the requests that need neither Terraform nor AWS.
func (r *run) held() *result {
	verb := r.req.Verb
	switch {
	case r.rot == nil && (verb == Continue || verb == Resume || verb == Cancel):
		return &result{outcome: journal.UpToDate, message: "no rotation is open"}
	case verb == Resume || verb == Cancel || verb == Rollback:
		return nil
	case r.rot == nil || r.rot.Hold == nil:
		if r.rot == nil && r.seen.Wish.Pause {
			return &result{outcome: journal.Paused, message: "paused by " + r.seen.Wish.By}
		}
		return nil
	}
	switch hold := r.rot.Hold; {
	case hold.Outcome == journal.Halted:
		return &result{outcome: journal.AwaitsPerson, message: fmt.Sprintf("halted at %s: %s", hold.Since.UTC().Format(time.DateTime+" MST"), hold.Reason)}
	case hold.Outcome == journal.NeedsApproval,
		hold.Outcome == journal.Paused && r.seen.Wish.Pause,
		hold.Outcome == journal.Limited && verb == Continue:
		return &result{outcome: hold.Outcome, message: hold.Reason}
	}
	return nil
}

// sync starts from the remote's head. Members that are out of service do not wait for it.
func (r *run) sync(ctx context.Context) error {
	changed, err := r.Variables.Sync(ctx)
	if r.synced = err == nil; changed {
		r.configChanged()
	}
	if err != nil && r.rot != nil && r.rot.Batch != nil && r.rot.Batch.Touched && ctx.Err() == nil {
		r.warn(fmt.Sprintf("bringing the batch back from the checkout as it is: %v", err))
		return nil
	}
	return err
}

// configChanged forgets what was established about the old files.
func (r *run) configChanged() {
	r.state, r.untouched = nil, nil
	r.seen.Cleared, r.staged.New = false, ""
}

// open sets r.rot to what the request would work on. It saves nothing, so a
// preview can use it too.
func (r *run) open(ctx context.Context) (*result, error) {
	if r.rot == nil {
		if findings := guard.Members(r.seen.Fleet, r.patterns); len(findings) > 0 {
			return nil, refusal(findings)
		}
	}
	switch {
	case r.req.Verb == Rollback && (r.rot == nil || !r.salvaging()): // a salvage ends first, and the request is then taken anew
		return r.openRollback(ctx)
	case r.rot != nil:
		return nil, r.reopen(ctx)
	}
	if err := r.openNew(ctx); err != nil {
		return nil, err
	}
	if mending, err := r.openMend(ctx); mending || err != nil {
		return nil, err
	}
	if r.rot == nil {
		return r.upToDate(), r.checkNames()
	}
	if err := r.limit(); err != nil {
		return nil, err
	}
	if len(behind(r.Fleet, r.rot, r.seen.Fleet)) == 0 && valuesFor(r.Fleet, r.rot.Target, running(r.seen.Fleet)).Equal(r.seen.Values) {
		return r.upToDate(), nil
	}
	return nil, nil
}

// reopen readies a saved rotation for this run.
func (r *run) reopen(ctx context.Context) error {
	rot := r.rot
	if r.req.AMI != "" && (r.req.AMI != rot.Target || rot.Rollback) {
		return refusal{{
			Name:  guard.RotationOpen,
			Cause: fmt.Sprintf("rotation %s is still open, and its target %s is fixed", rot.ID, rot.Target),
			Fix:   fmt.Sprintf("Finish it with `rotate now %[1]s`, or end it with `rotate cancel %[1]s`", r.Fleet.Name),
		}}
	}
	hold := journal.Hold{}
	if rot.Hold != nil {
		hold = *rot.Hold
	}
	var err error
	switch verb := r.req.Verb; {
	case verb == Cancel && hold.Outcome == journal.Halted:
		err = r.abandonBatch()
	case verb == Resume:
		rot.Approved = rot.Approved || hold.Outcome == journal.NeedsApproval
		r.acceptEdit()
		if hold.Outcome == journal.Limited {
			err = r.limit()
		}
	case verb == Now, verb == Tick && hold.Outcome == journal.Limited:
		err = r.limit()
	}
	if err != nil {
		return err
	}
	rot.Hold = nil
	// The name is for messages only, and must not keep a batch from coming back.
	r.target, _ = r.image(ctx, rot.Target)
	return nil
}

// checkNames refuses a request for members that it could not move.
func (r *run) checkNames() error {
	for _, key := range r.req.Members {
		if _, ok := r.seen.Fleet.Member(key); !ok && (r.rot == nil || !inBatch(r.rot.Batch, key)) {
			keys := slice.Map(r.seen.Fleet.Members, func(m inventory.Member) string { return m.Key })
			return &UsageError{fmt.Sprintf("fleet %s has no member %q; it has %s", r.Fleet.Name, key, plain.List(keys))}
		}
		if slices.Contains(r.Fleet.Rollout.Skip, key) {
			return &UsageError{fmt.Sprintf("member %q is listed in rollout.skip; take it out of there first", key)}
		}
	}
	return nil
}

// limit copies the request's limits into the rotation, where they outlive a crash.
func (r *run) limit() error {
	if err := r.checkNames(); err != nil {
		return err
	}
	r.rot.Only, r.rot.Until, r.rot.Anytime = r.req.Members, nil, r.req.Anytime
	if r.req.Batches != nil {
		r.rot.Until = new(r.rot.Batches + *r.req.Batches)
	}
	return nil
}

// acceptEdit lets a person's edit stand once they resume, provided that it
// replaces nobody.
func (r *run) acceptEdit() {
	values := r.seen.Values
	if values.New != r.rot.Written.New {
		return
	}
	for _, m := range r.seen.Fleet.Members {
		if hasPins(r.Fleet) && !inBatch(r.rot.Batch, m.Key) && values.AMI(m.Key) != m.Instance.AMI {
			return
		}
	}
	r.rot.Written = journal.Values(values)
}

// abandonBatch lets go of a halted batch that a person has put right by hand.
func (r *run) abandonBatch() error {
	b := r.rot.Batch
	if b == nil {
		return nil
	}
	for _, p := range arriving(b, r.seen.Fleet) {
		problem := attachmentProblem(p.instance, inventory.VolumeIDs(p.move.Volumes))
		if _, parked := r.parked(*p.move); parked {
			problem = "its old instance is still parked"
		}
		if problem != "" {
			return refusal{{
				Name: guard.RotationOpen, Address: p.move.Address,
				Cause: "a rotation ends only between batches, and this member is in the middle of one: " + problem,
				Fix:   fmt.Sprintf("Finish the batch with `rotate resume %[1]s`, or undo it with `rotate rollback %[1]s`", r.Fleet.Name),
			}}
		}
	}
	for _, p := range arriving(b, r.seen.Fleet) {
		if p.instance.AMI != p.move.FromAMI {
			r.rot.Rotated = append(r.rot.Rotated, rotated(p))
		}
	}
	r.rot.Batch = nil
	return nil
}

// mayStart holds a new rotation back until its window opens and, in review
// mode, until its commit is merged.
func (r *run) mayStart(ctx context.Context) (*result, error) {
	if r.rot.Target != r.seen.Values.New {
		r.emit(r.event(event.NewImage))
		if r.Reviewer != nil {
			return r.propose(ctx)
		}
	}
	stagesOnly := r.rot.Until != nil && *r.rot.Until == 0
	if !stagesOnly && !r.rot.Anytime && !r.Fleet.Calendar.Open(r.Clock.Now()) {
		return &result{outcome: journal.OutsideWindow, message: "no batch may start now"}, nil
	}
	return nil, nil
}

// newRotation returns a rotation that is not saved yet.
func (r *run) newRotation(target, previous string) *journal.Rotation {
	now := r.Clock.Now()
	return &journal.Rotation{
		ID: now.UTC().Format("20060102-150405.000"), Started: now, By: r.req.By,
		Target: target, Previous: previous, Written: journal.Values(r.seen.Values),
	}
}
