package step

import (
	"context"
	"fmt"
	"slices"

	"github.com/rotatord/rotatord/internal/event"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/rotation/decide"
	"github.com/rotatord/rotatord/internal/slice"
	"github.com/rotatord/rotatord/internal/tfvars"
)

// end saves how a run ends: a rotation is closed, held, or left to be continued.
func end(ctx context.Context, t *turn) error {
	c := decide.Close(t.Fleet, t.s, t.Seen(), t.Ending)
	if c.Publish {
		if err := publish(ctx, t); err != nil {
			t.warn(err.Error())
		}
	}
	var err error
	switch {
	case c.Close:
		if err = closeRotation(ctx, t, c); err == nil {
			c.Ending = decide.Reported(t.Fleet, t.s, t.seen, c.Ending)
		}
	case c.Hold:
		t.learn(decide.Held{Outcome: c.Outcome, Reason: c.Reason, Since: t.Clock.Now()})
		err = save(ctx, t)
	case t.s.Opened:
		err = save(ctx, t)
	}
	if err != nil {
		c.Outcome, c.Reason = journal.Failed, fmt.Sprintf("%s (%s), but that could not be recorded: %v", c.Outcome, c.Reason, err)
	}
	t.learn(decide.Ended(c.Ending))
	return nil
}

// closeRotation moves the rotation from the journal to the history. Each part
// is safe to repeat, and the journal goes last.
func closeRotation(ctx context.Context, t *turn, c decide.Closing) error {
	if c.Outcome == journal.Finished {
		if err := setRejected(ctx, t, t.s.Record.Target, ""); err != nil {
			return err
		}
		prune(ctx, t)
	}
	if c.ProposeRevert {
		proposeRevert(ctx, t)
	}
	if err := t.Journal.Record(ctx, decide.Entry(t.s.Record, c.Ending, t.Clock.Now())); err != nil {
		return err
	}
	if !t.s.Mending() { // which leaves the trail of what it mended
		if err := saveLastSeen(ctx, t, decide.Settled(t.s)); err != nil {
			return err
		}
	}
	if err := t.Journal.Save(ctx, nil); err != nil {
		return err
	}
	t.learn(decide.Closed{})
	return nil
}

// proposeRevert asks the reviewers to take a rejected AMI out of the variable again.
func proposeRevert(ctx context.Context, t *turn) {
	previous := t.s.Record.Previous
	risk := fmt.Sprintf("%s still holds %s, which added members would get", t.Fleet.TFVars.New, t.seen.Values.New)
	if branch, err := t.Reviewer.Propose(ctx, t.run().Edit(tfvars.Values{New: previous})); err != nil {
		t.warnOf(fmt.Sprintf("%s; set it to %s by hand, as no branch could be pushed", risk, previous), err)
	} else {
		t.warn(fmt.Sprintf("%s; merge branch %s", risk, branch))
	}
}

// Report saves what a run that has ended saw, and sends the event that closes it.
func (w *World) Report(ctx context.Context, s decide.State) event.Event {
	t := &turn{World: w, s: s}
	var lines []string
	if ctx.Err() == nil && t.run().EndsBadly() {
		lines = situation(ctx, t)
	}
	if ctx.Err() == nil && s.Loaded {
		if decide.SawEveryone(s, w.seen) {
			// Without the images' ages, what was seen still does its job.
			_ = lookUpImages(ctx, t, slice.Map(w.seen.Fleet.Members, func(m inventory.Member) string { return m.Instance.AMI })...)
		}
		ticks := s.Request.Verb == decide.Tick
		if ticks && w.seen.Notices == nil {
			_ = lookUp(ctx, t, &decide.Need{Topic: decide.NeedNotices}) // it warns
		}
		seen := decide.Seen(s, w.Seen())
		if err := saveLastSeen(ctx, t, seen); err != nil {
			t.warnOf("could not save what this run saw", err)
		}
		for _, n := range slice.Filter(seen.Notices, func(journal.Notice) bool { return ticks }) {
			w.emit(t.run().NoticeEvent(n))
		}
	}
	e := t.run().EndedEvent(lines)
	w.emit(e)
	return e
}

func situation(ctx context.Context, t *turn) []string {
	unread := lookAtFleet(ctx, t)
	volumes, _ := t.Cloud.Volumes(ctx, t.run().VolumeIDs()) // a volume without an answer says so
	lines := t.run().Situation(volumes)
	switch {
	case unread == nil:
		return slices.Concat(lines, t.run().Repairs(t.Terraform.CommandLine))
	case !t.seen.HasFleet():
		return []string{"the fleet could not be read, so nothing is known of its members"}
	}
	// No repair is offered: made from an old look, it could take the volumes off a member that serves.
	return slices.Insert(lines, 0, "this is as last seen, since the fleet could not be read again")
}
