package decide

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/plain"
	"github.com/rotatord/rotatord/internal/slice"
)

// Next decides what a run does now. One that has ended goes on only while it Owes.
func Next(f config.Fleet, s State, o Observed) Decision {
	switch {
	case s.Ended != nil:
		return Decision{Step: StepRestore}
	case s.Parting != nil:
		return *s.Parting
	}
	d := next(f, s, o)
	if (d.Step == StepEnd || d.Step == StepQuit) && rescues(s) {
		d = Decision{Step: StepRescue, Then: new(d)}
	}
	// A rollback that only holds or ends has still rejected its image.
	recordsRollback := d.Step == StepEnd && s.Record.Rollback && d.Outcome != journal.Interrupted && d.Outcome != journal.Failed
	if !s.Confirmed && (d.NeedsIntent() || d.Step == StepUndo || d.Step == StepRescue || recordsRollback) {
		return Decision{Step: StepConfirm}
	}
	if d.NeedsIntent() && opensHook(f, s) {
		return Decision{Step: StepBeforeRotation}
	}
	return d
}

func next(f config.Fleet, s State, o Observed) Decision {
	switch {
	case s.Failure != nil:
		return afterFailure(f, s, o)
	case !s.Admitted:
		return Decision{Step: StepAdmit}
	case s.Idle != nil && s.Idle.Outcome == journal.UpToDate && o.HasFleet():
		return Decision{Step: StepIdle}
	case s.Idle != nil:
		return Decision{Step: StepQuit, Ending: *s.Idle} // a run that has not looked claims nothing of the members
	case s.Proposes && !s.Cleared:
		return Decision{Step: StepPreflight}
	case s.Proposes:
		return Decision{Step: StepPropose}
	case !s.Looked:
		return Decision{Step: StepLook}
	case s.Setback != nil && s.Batch() == nil && wanted(f, s.Record, o).Equal(o.Values):
		return Decision{Step: StepEnd, Ending: *s.Setback}
	}
	return onCourse(f, s, o)
}

// onCourse decides for an open rotation that has nothing to recover from.
func onCourse(f config.Fleet, s State, o Observed) Decision {
	if s.Batch() != nil {
		return withinBatch(f, s, o)
	}
	return betweenBatches(f, s, o)
}

// Interruptible reports whether a signal or a pending request would be answered
// if a step that is waiting gave up now.
func Interruptible(f config.Fleet, s State, o Observed, step journal.Step) bool {
	if s.Record == nil || step == StepRescue {
		return false
	}
	s.Woken = step
	d := onCourse(f, s, o)
	return d.Step == StepEnd || d.Step == StepUndo || step == StepGate && d.Step != StepGate
}

// Bakes reports whether a run's batches bake.
func Bakes(f config.Fleet, s State) bool {
	return f.Rollout.Bake > 0 && !s.Record.Rollback && !s.Request.IgnoreHealth
}

// BakeOver reports whether a bake may end with its next pass.
func BakeOver(r *journal.Rotation, o Observed) bool {
	return !o.Now.Before(r.Batch.BakeUntil) || cancelled(r, o.Pending)
}

func end(outcome journal.Outcome, reason string) Decision {
	return Decision{Step: StepEnd, Ending: Ending{Outcome: outcome, Reason: reason}}
}

func betweenBatches(f config.Fleet, s State, o Observed) Decision {
	r := s.Record
	want := wanted(f, r, o)
	batches := Partition(f, s, o)
	last, ends := lastDecision(f, r, o, len(batches) > 0)
	restages := want.New != o.Values.New
	pinned := valuesFor(f, o.Values.New, kept(r, o.Fleet))

	switch {
	case s.Moved && !edited(r, o.Values) && !keepsMembers(f, nil, o) && !pinned.Equal(o.Values):
		// Somebody else has replaced a member during the batch. No run ends on pins that would replace it again.
		return Decision{Step: StepWrite, Values: pinned}
	case o.Stopping:
		return end(journal.Interrupted, "stopped between batches")
	case yields(r, o.Pending):
		return yield(f, o.Pending)
	case last.Outcome == journal.Cancelled && edited(r, o.Values):
		// A person's value of the new variable stands, but no member is left for a plain apply to replace.
		if keepsMembers(f, nil, o) {
			return last
		}
		return Decision{Step: StepWrite, Values: pinned}
	case edited(r, o.Values):
		return end(journal.Halted, editedReason(f, r, o.Values))
	case !s.Cleared && r.Ending == nil && (!ends || restages || !s.Opened && r.Purpose != journal.ToImage || r.Batches == 0 && last.Outcome == journal.Limited):
		return Decision{Step: StepPreflight}
	case restages && (last.Outcome == journal.NeedsApproval || last.Outcome == journal.Paused):
		return last // members added meanwhile must not get an AMI that nobody approved
	case !want.Equal(o.Values):
		return Decision{Step: StepWrite, Values: want}
	case r.Unproven && (last.Outcome != journal.Cancelled || s.Moved) && (ends || r.Batches == 1):
		// After the canary too: a fleet that cannot converge should find out on one member.
		// A cancel skips that only if it comes by itself, as the way out of such a halt.
		return Decision{Step: StepProve}
	case ends:
		return last
	case !s.Gated:
		return Decision{Step: StepGate}
	}
	// A member that has lost its instance or a volume gets no new image before it is back.
	if down := DownFindings(f, s, slice.Filter(batches[0], IsBroken)); len(down) > 0 && !r.Rollback && r.Target != "" {
		return Decision{Step: StepEnd, Ending: Ending{Outcome: journal.Halted, Reason: Refusal(down).Error(), Findings: down}}
	}
	if leaders := slice.Filter(keysOf(batches[0]), func(key string) bool { return turnOf(f, s, o, key) > inTurn }); len(leaders) > 0 && AwaitsApproval(f, r) {
		return end(journal.NeedsApproval, "the leader's turn has come, and needs approval: "+plain.List(leaders))
	}
	return Decision{Step: StepBegin, Members: batches[0]}
}

// lastDecision says whether no further batch may start, and why.
func lastDecision(f config.Fleet, r *journal.Rotation, o Observed, batchesLeft bool) (Decision, bool) {
	left := len(Due(f, r, o.Fleet))
	approval := f.Rollout.Approval
	if r.Approved || r.Rollback {
		approval = config.ApproveNever
	}
	switch {
	case cancelled(r, o.Pending):
		return end(journal.Cancelled, "cancelled by "+o.Pending.By), true
	case r.Ending != nil:
		return end(r.Ending.Outcome, r.Ending.Reason), true
	case approval == config.ApproveStart && (left > 0 || stages(r, o.Values)):
		return end(journal.NeedsApproval, "the rotation needs approval before it starts"), true
	case left == 0 && r.Rollback:
		return end(journal.Reverted, ""), true
	case left == 0:
		return end(journal.Finished, ""), true
	case o.Pending.Pause:
		return pause(o.Pending), true
	case !batchesLeft || r.Until != nil && r.Batches >= *r.Until:
		return end(journal.Limited, fmt.Sprintf("stopped as asked, with %s %s", plain.Count(left, "member"), cmp.Or(plain.When(r.Target != "", "pinned or behind"), "yet to be replaced"))), true
	case approval == config.ApproveCanary && r.Batches > 0:
		return end(journal.NeedsApproval, "the canary is done, and the rest needs approval"), true
	case !f.Calendar.Open(o.Now) && !r.Rollback && !r.Anytime:
		return end(journal.OutsideWindow, "no batch may start now"), true
	}
	return Decision{}, false
}

func withinBatch(f config.Fleet, s State, o Observed) Decision {
	r, b := s.Record, s.Record.Batch
	course := courseOf(b)
	if f.Service == nil {
		course = course.without(b.Done, StepHandOver, StepPrepare)
	}
	step := course.after(b.Done, s.Ready)
	want := wanted(f, r, o)
	// The members have their instances and their volumes, and the run only watches.
	watches := step == StepHealth || step == StepBake
	waits := slices.Contains([]journal.Step{StepRecheck, StepHandOver, StepDrain, StepReconcile, StepHealth, StepBake}, s.Woken) &&
		(watches || !anyDown(b, o.Fleet))

	switch {
	case edited(r, o.Values) && b.Undo != "" && courseOf(b).reached(StepReinstate, step):
		// Putting the originals back does not depend on tfvars.
	case edited(r, o.Values) && (!b.Touched || !r.Written.Equal(want)):
		// With members out of service and nothing to write, the batch goes on:
		// the guard judges the edit like any other change.
		return end(journal.Halted, editedReason(f, r, o.Values))
	case turnsBack(b, step, o.Fleet) && interruption(r, o) != "":
		return Decision{Step: StepUndo, Ending: Ending{Reason: interruption(r, o) + " before the stop"}}
	case o.Stopping && (watches || waits):
		return end(journal.Interrupted, "stopped while "+Describe(cmp.Or(s.Woken, step))+"; every member has its instance and its volumes")
	case yields(r, o.Pending) && (watches || waits):
		return yield(f, o.Pending)
	case o.Pending.Pause && !cancelled(r, o.Pending) && waits && (b.Undo == "" || s.Woken != StepHealth):
		// An undo that only awaits health has nothing left to hold back.
		return pause(o.Pending)
	case step == StepReinstate && !Parks(b):
		// Service first: the pins may have to wait for a remote.
	case !edited(r, o.Values) && !want.Equal(o.Values):
		// Pinning an undone batch again is urgent even if it serves: until then a plain apply replaces it.
		return Decision{Step: StepWrite, Values: want, Urgent: b.Touched || b.Undo != ""}
	}
	return Decision{Step: step}
}

// anyDown reports whether a member of the batch has no instance that runs with its volumes.
func anyDown(b *journal.Batch, fleet inventory.Fleet) bool {
	return slices.ContainsFunc(withAbsent(fleet, b), func(m inventory.Member) bool { return InBatch(b, m.Key) && isDown(m) })
}

// turnsBack reports whether an interrupted batch is quicker to undo than to
// finish, which it is for as long as every original instance runs.
func turnsBack(b *journal.Batch, step journal.Step, fleet inventory.Fleet) bool {
	c := courseOf(b)
	return b.Undo == "" && slices.Contains(c.steps, step) && c.reached(StepBeforeStop, step) &&
		!slices.ContainsFunc(b.Moves, func(m journal.Move) bool { return fleet.Live[m.Original].Power != inventory.Running })
}
