package explain

import (
	"fmt"
	"slices"

	"github.com/rotatord/rotatord/internal/event"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/plain"
	"github.com/rotatord/rotatord/internal/rotation/decide"
	"github.com/rotatord/rotatord/internal/slice"
)

// EndsBadly reports whether the end of a run has to say where every member and volume is.
func (r Run) EndsBadly() bool {
	outcome := r.Ended.Outcome
	return r.Record != nil && (outcome == journal.Halted || outcome == journal.RolledBack ||
		outcome == journal.Failed && r.Opened || (outcome == journal.Interrupted || outcome == journal.Paused && r.Idle == nil) && r.Batch() != nil)
}

// EndedEvent returns the event that closes a run.
func (r Run) EndedEvent(situation []string) event.Event {
	e, end := r.Event(event.Ended), r.Ended
	e.Outcome, e.Message, e.Findings, e.Situation, e.Next = end.Outcome, end.Reason, end.Findings, slices.Concat(end.Situation, situation), end.Next
	switch {
	case end.Outcome == journal.RolledBack || r.Rejected:
		r.tellOfRejection(&e)
	case end.Outcome == journal.Reverted:
		r.tellOfLeftovers(&e)
	}
	req := r.Request
	if r.Record != nil && r.Record.Purpose != journal.ToImage {
		if r.tellOfReplacement(&e); req.Verb == decide.Tick {
			req = asked(r.Record)
		}
	}
	if r.Changed {
		e.Situation = append(e.Situation, r.misaddressed()...)
	}
	if decide.Overridable(r.State, r.Seen) {
		// It is never the next command: pasted blindly, it takes a second member down.
		command := "rotate rollback"
		if r.Record.Purpose != journal.ToImage && !r.turnsBack() {
			command = asked(r.Record).Command(r.Fleet.Name)
		}
		e.Situation = append(e.Situation, "if the service is down anyway, or can lose another member, `"+command+"` goes on regardless when it is given --ignore-health")
	}
	var open *journal.Rotation
	if r.Opened && !r.Closed {
		open = r.Record
	}
	// A fleet that waits with no rotation open has nothing to resume, and no second try mends a set.
	unusable := slices.ContainsFunc(e.Findings, func(f guard.Finding) bool { return f.Name == guard.SnapshotsUnusable })
	if e.Next == "" && !unusable && (end.Outcome != journal.AwaitsPerson || open != nil) {
		e.Next = nextCommand(r.Fleet.Name, end.Outcome, req, open)
	}
	if end.Outcome == journal.OutsideWindow {
		if opens := r.Fleet.Calendar.NextOpen(e.Time); !opens.IsZero() {
			e.Message += "; the next window opens at " + opens.Format(decide.Minutes)
		}
	}
	if r.Record != nil && r.Opened {
		e.Members, e.Took = r.Record.Rotated, e.Time.Sub(r.Record.Started)
	}
	return e
}

func (r Run) misaddressed() []string {
	return slice.Map(decide.Misaddressed(r.Seen.Clusters), func(key string) string {
		p := r.Seen.Clusters.Places[key]
		former := slice.Filter(slice.Distinct(p.Addresses), func(address string) bool { return address != p.Address })
		return fmt.Sprintf("%s is at %s, and its cluster may still know it as %s; unless a resume is to follow, tell the cluster by hand", key, p.Address, plain.List(former))
	})
}

// tellOfRejection says what follows from the image that a batch has failed on.
func (r Run) tellOfRejection(e *event.Event) {
	target := r.Record.Target
	retry := decide.Request{Verb: decide.Now, AMI: target}
	if !r.Closed {
		retry = decide.Request{Verb: decide.Resume}
	}
	e.Situation = append(e.Situation, fmt.Sprintf("%s is rejected: publish a better image, or if it was not at fault, run `%s`", target, retry.Command(r.Fleet.Name)))
	r.tellOfLeftovers(e)
	moved := slices.ContainsFunc(r.Record.Rotated, func(m journal.Rotated) bool { return m.ToAMI == target })
	impossible := slices.ContainsFunc(e.Findings, func(f guard.Finding) bool { return f.Name == guard.RollbackImpossible })
	switch {
	case impossible, slices.ContainsFunc(r.Record.Rotated, func(m journal.Rotated) bool { return m.Raised != "" }):
		e.Next = "rotatord status " + r.Fleet.Name
	case moved && r.Closed, r.Batch() != nil && r.Batch().Undo == "":
		e.Next = decide.Rollback.Command(r.Fleet.Name)
	}
}

func (r Run) tellOfLeftovers(e *event.Event) {
	left := slice.Filter(r.Seen.Fleet.Members, func(m inventory.Member) bool { return m.Instance.AMI == r.Record.Target })
	keys := plain.List(slice.Map(left, func(m inventory.Member) string { return m.Key }))
	switch {
	case len(left) == 0:
	case r.Record.Rollback:
		e.Situation = append(e.Situation, fmt.Sprintf("still on %s, which is rejected, as the rotation did not put them there or rollout.skip keeps them: %s", r.Record.Target, keys))
		e.Next = "rotatord status " + r.Fleet.Name
	default:
		e.Situation = append(e.Situation, "still on that image: "+keys)
	}
}

// nextCommand returns what a person would run after an outcome. Where that is
// to try again, it asks for what was asked and no more: a plain `rotate now`
// would lift a limit, go to another image, or go forward after a rollback.
func nextCommand(fleet string, outcome journal.Outcome, req decide.Request, open *journal.Rotation) string {
	switch {
	case open != nil && open.Purpose != journal.ToImage:
		// Should the daemon finish it first, the command that began it would do it all again.
		return plain.When(outcome != journal.Declined && outcome != journal.Invalid && outcome != journal.Refused, decide.Resume.Command(fleet))
	case req.Verb != decide.Replace && req.Verb != decide.Restore:
	case open != nil && (outcome == journal.Refused || outcome == journal.Invalid):
		return "rotatord status " + fleet
	case open == nil && slices.Contains([]journal.Outcome{journal.Interrupted, journal.Failed, journal.OutsideWindow, journal.Refused}, outcome):
		req.IgnoreHealth = false
		return req.Command(fleet) // it shows its plan first
	}
	if open != nil {
		req.AMI, req.Anytime, req.Batches = "", open.Anytime, nil
		if len(open.Only) > 0 {
			req.Members = open.Only
		}
		if open.Until != nil {
			req.Batches = new(max(*open.Until-open.Batches, 0))
		}
		if open.Rollback && req.Verb != decide.Cancel {
			req.Verb = decide.Rollback
		}
	}
	forward := req.Verb != decide.Rollback && req.Verb != decide.Cancel
	switch outcome {
	case journal.Halted, journal.AwaitsPerson, journal.Paused, journal.NeedsApproval:
		return decide.Resume.Command(fleet)
	case journal.Limited, journal.Staged:
		return decide.Request{Verb: decide.Now, AMI: req.AMI}.Command(fleet)
	case journal.Interrupted, journal.Failed, journal.InReview, journal.OutsideWindow:
		if !forward || req.Verb == decide.Resume {
			return req.Verb.Command(fleet)
		}
		req.Verb = decide.Now
		return req.Command(fleet)
	case journal.Refused:
		if req.Verb, req.Anytime = "plan", false; forward {
			return req.Command(fleet)
		}
		return "rotatord status " + fleet
	case journal.RolledBack:
		return "rotatord status " + fleet
	}
	return ""
}
