package decide

import (
	"fmt"
	"time"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/slice"
)

// Closing is what the end of a run does to its rotation.
type Closing struct {
	Ending
	// Publish says that tfvars is as it should be, and so may be pushed.
	Publish bool
	// Hold keeps the rotation open for a reason, and Close moves it to the
	// history. With neither it is left to be continued.
	Hold, Close bool
	// ProposeRevert says that only a merge can take the target out of the new variable.
	ProposeRevert bool
}

// Close decides what to save of an ending.
func Close(f config.Fleet, s State, o Observed, e Ending) Closing {
	r := s.Record
	if e.Outcome == journal.Limited && r.Batches == 0 && len(r.Only) == 0 && r.Target != "" {
		// No member has moved, so there is no reason to hold the fleet to this target.
		e.Outcome, e.Reason = journal.Staged, fmt.Sprintf("new members get %s, and the others stay as they are", r.Target)
	}
	if r.Ending != nil && r.Ending.Outcome == e.Outcome && r.Batch == nil {
		e.Findings = append(e.Findings, s.Findings...)
	}
	c := Closing{Ending: e, Publish: !edited(r, o.Values) && wanted(f, r, o).Equal(o.Values)}
	switch e.Outcome {
	case journal.Failed, journal.Interrupted:
	case journal.Limited, journal.Paused, journal.NeedsApproval, journal.OutsideWindow, journal.Halted:
		c.Hold = true
	default:
		c.Close, c.ProposeRevert = true, reviewed(f) && GaveUp(r) && o.Values.New != r.Previous
	}
	return c
}

// Reported returns how a run whose rotation has been closed ends. Success says
// that every member is there, unless a person has said to go on without some.
func Reported(f config.Fleet, s State, o Observed, e Ending) Ending {
	if e.Outcome != journal.Finished && e.Outcome != journal.Reverted {
		return e
	}
	down := slice.Filter(o.Fleet.Members, isDown)
	for _, m := range slice.Filter(Others(f, s.Record, nil, o.Fleet), func(m Subject) bool { return m.Instance.ID == "" }) {
		down = append(down, inventory.Member{Key: m.Member})
	}
	if e.Findings = DownFindings(f, s, down); len(e.Findings) == 0 {
		return e
	}
	if e.Next = e.Findings[0].Snippet; !s.Request.IgnoreHealth {
		e.Outcome, e.Reason = journal.AwaitsPerson, "the rotation has ended ("+string(e.Outcome)+"), but not every member is there"
	}
	return e
}

// Entry returns a rotation as the history keeps it.
func Entry(r *journal.Rotation, e Ending, now time.Time) journal.Entry {
	return journal.Entry{
		ID: r.ID, Target: r.Target, Previous: r.Previous, By: r.By, Started: r.Started, Ended: now,
		Outcome: e.Outcome, Reason: e.Reason, Rotated: r.Rotated, Purpose: r.Purpose, Restore: r.Restore,
	}
}
