package rotation

import (
	"fmt"
	"slices"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/plain"
	"github.com/rotatord/rotatord/internal/tfvars"
)

// Observed is everything besides the journal that a decision rests on.
type Observed struct {
	Fleet      inventory.Fleet
	Values     tfvars.Values
	Wish       journal.PendingRequest
	WindowOpen bool
	Stopping   bool // a signal has asked the run to end

	// The rest is what this process has established, and a crash forgets.

	// Cleared: the preflight has passed on the configuration as it is now.
	Cleared bool
	// Gated: the fleet is fit for the next batch. Last and Sick come with that.
	Gated bool
	Last  []string
	Sick  []string
	// Prepared: the batch has its saved plan or, in a surge, its last health check.
	Prepared bool
}

// Decision is the next step, with what that step needs.
type Decision struct {
	Step    journal.Step
	Values  tfvars.Values      // StepWrite
	Members []inventory.Member // StepBegin
	Outcome journal.Outcome    // StepEnd
	Reason  string             // StepEnd and StepUndo
}

// Next decides what an open rotation does now. It does no I/O and changes nothing.
func Next(f config.Fleet, r *journal.Rotation, o Observed) Decision {
	if r.Batch != nil {
		return nextInBatch(f, r, o)
	}
	want := wanted(f, r, o)
	batches := partition(f, r, o)
	end, ends := ending(f, r, o, len(batches) > 0)
	stages := want.New != o.Values.New

	switch {
	case o.Stopping:
		return Decision{Step: StepEnd, Outcome: journal.Interrupted, Reason: "stopped between batches"}
	case edited(r, o.Values) && end.Outcome == journal.Cancelled:
		return end
	case edited(r, o.Values):
		return Decision{Step: StepEnd, Outcome: journal.Halted, Reason: editedReason(f, r, o.Values)}
	case !o.Cleared && r.Ending == nil && (!ends || stages || r.Batches == 0 && end.Outcome == journal.Limited):
		return Decision{Step: StepPreflight}
	case stages && (end.Outcome == journal.NeedsApproval || end.Outcome == journal.Paused):
		return end // members added meanwhile must not get an AMI that nobody approved
	case !want.Equal(o.Values):
		return Decision{Step: StepWrite, Values: want}
	case r.Unproven && end.Outcome != journal.Cancelled && (ends || r.Batches == 1):
		// After the canary too: a fleet that cannot converge should find out on one member.
		return Decision{Step: StepProve}
	case ends:
		return end
	case !o.Gated:
		return Decision{Step: StepGate}
	}
	return Decision{Step: StepBegin, Members: batches[0]}
}

// ending says whether no further batch may start, and why.
func ending(f config.Fleet, r *journal.Rotation, o Observed, batchesLeft bool) (Decision, bool) {
	end := func(outcome journal.Outcome, reason string) (Decision, bool) {
		return Decision{Step: StepEnd, Outcome: outcome, Reason: reason}, true
	}
	left := len(behind(f, r, o.Fleet))
	approval := f.Rollout.Approval
	if r.Approved || r.Rollback {
		approval = config.ApproveNever
	}
	switch {
	case cancelled(r, o.Wish):
		return end(journal.Cancelled, "cancelled by "+o.Wish.By)
	case r.Ending != nil:
		return end(r.Ending.Outcome, r.Ending.Reason)
	case approval == config.ApproveStart && (left > 0 || o.Values.New != r.Target):
		return end(journal.NeedsApproval, "the rotation needs approval before it starts")
	case left == 0 && r.Rollback:
		return end(journal.Reverted, "")
	case left == 0:
		return end(journal.Finished, "")
	case o.Wish.Pause:
		return end(journal.Paused, "paused by "+o.Wish.By)
	case !batchesLeft || r.Until != nil && r.Batches >= *r.Until:
		return end(journal.Limited, fmt.Sprintf("stopped as asked, with %s pinned or behind", plain.Count(left, "member")))
	case approval == config.ApproveCanary && r.Batches > 0:
		return end(journal.NeedsApproval, "the canary is done, and the rest needs approval")
	case !o.WindowOpen && !r.Rollback && !r.Anytime:
		return end(journal.OutsideWindow, "no batch may start now")
	}
	return Decision{}, false
}

func cancelled(r *journal.Rotation, w journal.PendingRequest) bool {
	return w.Cancel && w.Rotation == r.ID
}

func nextInBatch(f config.Fleet, r *journal.Rotation, o Observed) Decision {
	b := r.Batch
	step := courseOf(b).after(b.Done, o.Prepared)
	want := wanted(f, r, o)

	switch {
	case edited(r, o.Values) && b.Undo != "" && courseOf(b).reached(StepReinstate, step):
		// Putting the originals back does not depend on tfvars.
	case edited(r, o.Values) && (!b.Touched || !r.Written.Equal(want)):
		// With members out of service and nothing to write, the batch goes on:
		// the guard judges the edit like any other change.
		return Decision{Step: StepEnd, Outcome: journal.Halted, Reason: editedReason(f, r, o.Values)}
	case o.Stopping && (step == StepHealth || step == StepBake):
		return Decision{Step: StepEnd, Outcome: journal.Interrupted, Reason: "stopped while " + Describe(step) + "; every member has its instance and its volumes"}
	case o.Stopping && turnsBack(b, step, o.Fleet):
		return Decision{Step: StepUndo, Reason: "interrupted before the stop"}
	case step == StepReinstate && config.Strategy(b.Strategy) != config.Surge:
		// Service first: the pins may have to wait for a remote.
	case !edited(r, o.Values) && !want.Equal(o.Values):
		return Decision{Step: StepWrite, Values: want}
	}
	return Decision{Step: step}
}

// turnsBack reports whether an interrupted batch is quicker to undo than to
// finish, which it is for as long as every original instance runs.
func turnsBack(b *journal.Batch, step journal.Step, fleet inventory.Fleet) bool {
	c := courseOf(b)
	return b.Undo == "" && slices.Contains(c.steps, step) && c.reached(StepBeforeStop, step) &&
		!slices.ContainsFunc(b.Moves, func(m journal.Move) bool { return fleet.Live[m.Original].Power != inventory.Running })
}

// wanted returns what tfvars should hold now. Every member outside the batch
// gets the AMI that it really runs, which is what keeps a plain plan from
// replacing it, whatever the new variable says.
func wanted(f config.Fleet, r *journal.Rotation, o Observed) tfvars.Values {
	current := o.Values.New
	if edited(r, o.Values) {
		current = r.Written.New
	}
	amis := running(o.Fleet)
	newAMI := r.Target
	switch b := r.Batch; {
	case b != nil:
		newAMI = current
		// A surge unpins only once parked, or a plain apply would replace the original.
		unpinned := b.Undo == "" && (config.Strategy(b.Strategy) != config.Surge || surgeCourse.reached(b.Done, StepPark))
		for _, m := range b.Moves {
			amis[m.Key] = m.FromAMI
			if unpinned {
				amis[m.Key] = m.ToAMI
			}
		}
	case f.Git != nil && f.Git.Review:
		newAMI = current // only a merge changes it
	case rollsBack(r):
		newAMI = r.Previous
	case cancelled(r, o.Wish):
		newAMI = current
	}
	return valuesFor(f, newAMI, amis)
}

// rollsBack reports whether the rotation has given up on its target.
func rollsBack(r *journal.Rotation) bool {
	return r.Rollback || r.Ending != nil && r.Ending.Outcome == journal.RolledBack
}

// valuesFor returns the values that give each member its AMI.
func valuesFor(f config.Fleet, newAMI string, amis map[string]string) tfvars.Values {
	values := tfvars.Values{New: newAMI, Pins: map[string]string{}}
	for key, ami := range amis {
		if hasPins(f) && ami != newAMI {
			values.Pins[key] = ami
		}
	}
	return values
}

func hasPins(f config.Fleet) bool { return f.TFVars.Old != "" }

// running returns the AMI of each member, as EC2 reports it.
func running(fleet inventory.Fleet) map[string]string {
	amis := make(map[string]string, len(fleet.Members))
	for _, m := range fleet.Members {
		amis[m.Key] = m.Instance.AMI
	}
	return amis
}

// edited reports whether somebody else has changed the values.
func edited(r *journal.Rotation, v tfvars.Values) bool {
	return !r.Written.Equal(v) && (r.Writing == nil || !r.Writing.Equal(v))
}

func editedReason(f config.Fleet, r *journal.Rotation, v tfvars.Values) string {
	return fmt.Sprintf("somebody edited %s during the rotation (%s); rotatord does not overwrite that. "+
		"Put the values back, or make them match what the members run, then resume; or cancel the rotation",
		f.TFVars.File, plain.List(differences(f, tfvars.Values(r.Written), v)))
}
