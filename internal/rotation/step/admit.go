package step

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/event"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/rotation/decide"
)

func admit(ctx context.Context, t *turn) error {
	if err := load(ctx, t); err != nil {
		return err
	}
	req, left := decide.Grant(t.s)
	if t.learn(decide.Granted(req)); left != t.s.Found {
		t.seen.Pending = left
		if err := answerPending(ctx, t, left); err != nil {
			return err
		}
	}
	return open(ctx, t, decide.Admit)
}

// open learns what a request opens.
func open(ctx context.Context, t *turn, admit func(config.Fleet, decide.State, decide.Observed) (decide.Admission, error)) error {
	a, err := ask(ctx, t, func(o decide.Observed) (decide.Admission, error) { return admit(t.Fleet, t.s, o) })
	if a.Recovered && !t.readOnly {
		if err := closeLost(ctx, t, a.Lost); err != nil {
			return err
		}
	}
	t.learn(a.Facts...)
	for _, warning := range a.Warnings {
		t.warn(warning)
	}
	reportPending(t, a.Unexplained)
	if a.NewImage {
		t.emit(t.run().Event(event.NewImage))
	}
	if err == nil && t.s.Idle == nil {
		nameTarget(ctx, t)
	}
	return err
}

// closeLost moves what is known of a lost rotation to the history, and replaces a damaged journal.
func closeLost(ctx context.Context, t *turn, lost *journal.Entry) error {
	if lost != nil {
		if err := t.Journal.Record(ctx, *lost); err != nil {
			return unsaved("saving the history", err)
		}
	}
	t.seen.History = nil
	return unsaved("saving the journal", cmp.Or(t.Journal.Save(ctx, nil), saveLastSeen(ctx, t, decide.Settled(t.s))))
}

// nameTarget is for messages only, and so must not keep a batch from coming back.
func nameTarget(ctx context.Context, t *turn) {
	if r := t.s.Record; r != nil && r.Target != "" && t.s.Target.ID != r.Target {
		_ = lookUpImages(ctx, t, r.Target)
		named := t.seen.Images[r.Target]
		named.ID = r.Target
		t.learn(decide.Named(named))
	}
}

// confirm asks once, and records what the yes decides.
func confirm(ctx context.Context, t *turn, p decide.Preview) error {
	req := t.s.Request
	if t.s.Confirmed {
		return nil
	}
	out, err := whoIsOut(ctx, t)
	if err != nil {
		return err
	}
	if p.Out = out.Out(); req.Confirm != nil && !req.Confirm(p) {
		return fault{decide.Declined, errors.New("declined")}
	}
	if req.Confirm == nil && !t.s.Opened { // nobody is shown the preview
		for _, caution := range p.Cautions {
			t.warn(caution)
		}
	}
	if t.learn(decide.Confirmed{}); len(out) > 0 {
		t.warn("--ignore-health: members are stopped although these are out of service: " + out.String())
	}
	switch {
	case t.s.Record.Rollback:
		return startRollback(ctx, t)
	case req.AMI != "":
		return setRejected(ctx, t, req.AMI, "")
	}
	return nil
}

// whoIsOut is for the preview of a run that would ignore them.
func whoIsOut(ctx context.Context, t *turn) (decide.Problems, error) {
	if !t.s.Request.IgnoreHealth {
		return nil, nil
	}
	return lastingProblems(ctx, t, decide.Subjects(t.Fleet, t.s, t.seen.Fleet))
}

// startRollback records what a confirmed rollback decides, before its first step.
func startRollback(ctx context.Context, t *turn) error {
	if t.s.Superseded != nil {
		if err := t.Journal.Record(ctx, *t.s.Superseded); err != nil {
			return unsaved("saving the history", err)
		}
	}
	// The journal comes first, or after a crash the rotation that it replaces would go on.
	if err := save(ctx, t); err != nil {
		return err
	}
	if err := setRejected(ctx, t, t.s.Record.Target, "rolled back by "+t.s.Record.By); err != nil || t.s.Request.Verb != decide.Rollback {
		return err
	}
	return unsaved("lifting the pause", answerPending(ctx, t, journal.PendingRequest{}))
}

// idle ends a run that has looked at the fleet, and has no member to move.
func idle(ctx context.Context, t *turn) error {
	if ami := t.s.Request.AMI; ami != "" {
		if err := setRejected(ctx, t, ami, ""); err != nil {
			return err
		}
	}
	v, err := survey(ctx, t)
	if err != nil {
		return err
	}
	e, sound := decide.Idle(t.Fleet, t.s, t.Seen(), v)
	if sound {
		status := t.run().Status(v)
		e.Situation, e.Next = status.Problems, status.Next
	}
	t.learn(decide.Ended(e))
	return nil
}

func survey(ctx context.Context, t *turn) (decide.Survey, error) {
	if err := surveyService(ctx, t); err != nil {
		return decide.Survey{}, err
	}
	v, err := ask(ctx, t, func(o decide.Observed) (decide.Survey, error) { return decide.TakeSurvey(t.Fleet, t.s, o) })
	t.learn(decide.Lacking(len(v.Everyone) > len(t.seen.Fleet.Members)))
	return v, err
}

// propose offers the staging edit for review. The rotation starts once that is merged.
func propose(ctx context.Context, t *turn) error {
	target := t.s.Record.Target
	branch, err := t.Reviewer.Propose(ctx, t.run().Edit(t.s.Staged))
	if err != nil {
		return fmt.Errorf("proposing %s: %w", target, err)
	}
	t.learn(decide.Ended{Outcome: journal.InReview, Reason: fmt.Sprintf("the rotation to %s starts once branch %s is merged", target, branch)})
	return nil
}
