package decide

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/plain"
	"github.com/rotatord/rotatord/internal/slice"
)

// Admission is what a request opens. Its facts hold beside an error too: they
// say which rotation was refused.
type Admission struct {
	Facts []Fact
	// NewImage says that the rotation's target is not in the variables yet.
	NewImage bool
	// Recovered says that a lost journal has left nothing to put right. Lost is its rotation, if that is known.
	Recovered bool
	Lost      *journal.Entry
	Warnings  []string
	// Unexplained lists changes that may be a lost batch's, though nothing proves that.
	Unexplained []guard.Change
}

// admission is an Admission in the making, with the state that it has led to so far.
type admission struct {
	Admission
	f config.Fleet
	s State
	o Observed
}

func (a *admission) learn(facts ...Fact) {
	a.s, a.Facts = Advance(a.s, facts...), append(a.Facts, facts...)
}

// Admit finds or makes the rotation that a run's request is about, or finds
// that there is none to work on.
func Admit(f config.Fleet, s State, o Observed) (Admission, error) {
	a := admission{f: f, s: s, o: o}
	err := a.admit()
	return a.Admission, err
}

// Open is Admit for a preview, which is given whatever holds the fleet back.
func Open(f config.Fleet, s State, o Observed) (Admission, error) {
	a := admission{f: f, s: s, o: o}
	err := a.open()
	return a.Admission, err
}

func (a *admission) admit() error {
	if e, is := held(a.f, a.s, a.o); is {
		a.learn(idle(e))
		return nil
	}
	if !a.o.HasFiles {
		return &Need{Topic: NeedFiles}
	}
	if a.s.Record == nil && a.s.Request.Verb == Tick && a.s.LastSeen.Settled && !a.o.HasFleet() {
		due, err := retiring(a.f, a.s, a.o, a.s.LastSeen.Members)
		if err != nil {
			return err
		}
		if same, err := nothingNew(a.f, a.s.LastSeen, a.o); err != nil {
			return err
		} else if same && len(due) == 0 {
			a.learn(chose{a.o.Choice.Image, *a.o.Choice})
			a.learn(upToDate(a.s))
			return nil
		}
	}
	if !a.o.HasFleet() {
		return &Need{Topic: NeedFleet}
	}
	if err := a.open(); err != nil || a.s.Idle != nil || a.s.Opened || a.s.Record.Rollback || a.s.Mends() {
		return err
	}
	a.mayStart()
	return nil
}

// held answers the requests that need neither Terraform nor AWS.
func held(f config.Fleet, s State, o Observed) (Ending, bool) {
	r, verb := s.Record, s.Request.Verb
	switch {
	case s.JournalLost() && verb != Now && verb != Rollback:
		return awaitsPerson(f, "the journal of an open rotation is lost or damaged"), true
	case r == nil && (verb == Continue || verb == Resume || verb == Cancel):
		return Ending{Outcome: journal.UpToDate, Reason: "no rotation is open"}, true
	case verb == Resume || verb == Cancel || verb == Rollback:
	case r == nil && o.Pending.Pause:
		return Ending{Outcome: journal.Paused, Reason: "paused by " + o.Pending.By}, true
	case r == nil || r.Hold == nil:
	case verb.purpose() != journal.ToImage && !s.Mending() && (!o.HasFleet() || !covers(f, r, s.Request, o.Fleet)):
		// The advice to resume would pass for an answer to what was asked.
	case r.Hold.Outcome == journal.Halted && s.Request.IgnoreHealth: // a resume cannot say that
	case r.Hold.Outcome == journal.Halted:
		return Ending{Outcome: journal.AwaitsPerson, Reason: fmt.Sprintf("halted at %s: %s", r.Hold.Since.UTC().Format(time.DateTime+" MST"), r.Hold.Reason)}, true
	case r.Hold.Outcome == journal.NeedsApproval,
		r.Hold.Outcome == journal.Paused && (o.Pending.Pause || yields(r, o.Pending)),
		r.Hold.Outcome == journal.Limited && verb == Continue:
		return Ending{Outcome: r.Hold.Outcome, Reason: r.Hold.Reason}, true
	}
	return Ending{}, false
}

func (a *admission) open() error {
	if a.s.Record == nil && !a.s.LastSeen.Settled {
		if err := a.salvage(); err != nil || a.s.Record != nil || a.s.Idle != nil {
			return err
		}
	}
	if a.s.Record == nil {
		if findings := guard.Members(a.o.Fleet, a.o.Patterns); len(findings) > 0 {
			return Refusal(findings)
		}
	}
	switch verb := a.s.Request.Verb; {
	case verb == Rollback && a.s.Record != nil && a.s.Record.Purpose != journal.ToImage:
		return a.turnBack()
	case verb == Rollback && !a.s.Mending(): // a mend ends first, and the request is then taken anew
		return a.openRollback()
	case a.s.Record != nil:
		return a.reopen()
	case verb == Replace:
		return a.openReplacement()
	case verb == Restore:
		return a.openRestore()
	}
	if err := a.openNew(); err != nil {
		return err
	}
	if err := a.openRetirement(); err != nil {
		return err
	}
	if err := a.openMend(); err != nil || a.s.Mending() {
		return err
	}
	if err := checkNames(a.f, a.s, a.o); err != nil {
		return err
	}
	r := a.s.Record
	if r != nil {
		a.learn(limited{})
	}
	if r == nil || len(Due(a.f, r, a.o.Fleet)) == 0 && Staged(a.f, r, a.o.Fleet).Equal(a.o.Values) {
		a.learn(upToDate(a.s))
	}
	return nil
}

// reopen readies a saved rotation for this run.
func (a *admission) reopen() error {
	r, req := a.s.Record, a.s.Request
	if req.Verb == Rollback {
		req.Verb = Resume // of the rollback that is open
	}
	if err := conflict(a.f, a.s, a.o); err != nil {
		return err
	}
	var hold journal.Outcome
	if r.Hold != nil {
		hold = r.Hold.Outcome
	}
	if req.Verb == Cancel && hold == journal.Halted && r.Batch != nil {
		moved, err := abandon(a.f, r.Batch, a.o)
		if err != nil {
			return err
		}
		if !courseOf(r.Batch).reached(r.Batch.Done, StepApply) {
			a.Warnings = append(a.Warnings, "the batch has not got to the end of its apply, so its dependents may be behind; read `terraform plan`")
		}
		if !courseOf(r.Batch).reached(r.Batch.Done, StepJoin) && slices.ContainsFunc(r.Batch.Moves, func(m journal.Move) bool { return len(m.Targets) > 0 }) {
			a.Warnings = append(a.Warnings, plain.List(BatchKeys(r.Batch))+" may be out of target groups, and a cancel registers nobody")
		}
		a.learn(moved)
	}
	if req.Verb == Resume && hold == journal.NeedsApproval {
		a.learn(approved{})
	}
	if req.Verb == Resume && harmless(a.f, r, a.o) {
		a.learn(accepted(a.o.Values))
	}
	if req.Verb == Now || req.Verb == Replace || hold == journal.Limited && (req.Verb == Tick || req.Verb == Resume) {
		if err := checkNames(a.f, a.s, a.o); err != nil {
			return err
		}
		a.learn(limited{})
	}
	if b := a.s.Batch(); a.s.Mends() && b != nil && !Parks(b) {
		// A mend has no reason to replace an instance that a person has launched since.
		a.learn(homed(slice.Filter(a.o.Fleet.Members, func(m inventory.Member) bool { return InBatch(b, m.Key) && m.Instance.Alive() && !m.Tainted })))
	}
	if done, goesBack := rewind(a.s.Batch(), a.o.Fleet); goesBack {
		a.learn(rewound(done))
	}
	a.learn(unheld{})
	return nil
}

// checkNames refuses a request for members that it could not move.
func checkNames(f config.Fleet, s State, o Observed) error {
	for _, key := range s.Request.Members {
		if _, ok := o.Fleet.Member(key); !ok && !InBatch(s.Batch(), key) && (s.Record == nil || s.Record.Marked[key].Reason == "") {
			return &UsageError{fmt.Sprintf("fleet %s has no member %q; it has %s", f.Name, key, plain.List(keysOf(o.Fleet.Members)))}
		}
		if Skipped(f, key) {
			return &UsageError{fmt.Sprintf("member %q is listed in rollout.skip; take it out of there first", key)}
		}
	}
	return nil
}

// abandon lets go of a halted batch that a person has put right by hand.
func abandon(f config.Fleet, b *journal.Batch, o Observed) (abandoned, error) {
	members := Arriving(b, o.Fleet)
	for _, m := range members {
		problem := cmp.Or(AttachmentProblem(m.Instance, m.Volumes.IDs()), unswapped(m, o.Fleet.State))
		// With a change of code pending, no plain apply could make up for that.
		if now, _ := o.Fleet.Member(m.Key); problem == "" && m.Reason != "" && len(now.Attachments) < len(m.Volumes) {
			problem = "the state does not have its attachments yet"
		}
		if _, parked := Parked(f, m.Key, o.Fleet); parked {
			problem = "its old instance is still parked"
		}
		if problem != "" {
			return nil, Refusal{{
				Name: guard.RotationOpen, Address: m.Address,
				Cause: "a rotation ends only between batches, and this member is in the middle of one: " + problem,
				Fix:   fmt.Sprintf("Finish the batch with `rotate resume %[1]s`, or undo it with `rotate rollback %[1]s`", f.Name),
			}}
		}
	}
	moved := func(m BatchMember) bool {
		return m.Instance.AMI != m.FromAMI || m.Reason != "" && m.Instance.ID != m.Original
	}
	return slice.Map(slice.Filter(members, moved), BatchMember.Rotated), nil
}

// mayStart holds a new rotation back until its window opens and, in review
// mode, until its commit is merged.
func (a *admission) mayStart() {
	r := a.s.Record
	a.NewImage = stages(r, a.o.Values)
	switch stagesOnly := r.Until != nil && *r.Until == 0; {
	case a.NewImage && reviewed(a.f):
		a.learn(proposes{})
	case !stagesOnly && !r.Anytime && !a.f.Calendar.Open(a.o.Now):
		a.learn(idle{Outcome: journal.OutsideWindow, Reason: "no batch may start now"})
	}
}

// draft returns a rotation that is not saved yet.
func draft(s State, o Observed, like journal.Rotation) *journal.Rotation {
	like.ID, like.Started, like.By, like.Written = o.Now.UTC().Format("20060102-150405.000"), o.Now, s.Request.By, journal.Values(o.Values)
	return &like
}

func upToDate(s State) idle {
	reason := "no image qualifies"
	if s.Target.ID != "" {
		reason = "no member has to move to " + s.Target.ID
	}
	if over := s.Choice.PassedOver; len(over) > 0 {
		reason += fmt.Sprintf("; %s was passed over: it %s", over[0].ID, over[0].Reason)
	}
	return idle{Outcome: journal.UpToDate, Reason: reason}
}
