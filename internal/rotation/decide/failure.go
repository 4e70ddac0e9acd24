package decide

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/plain"
)

// Failure is a step that did not succeed.
type Failure struct {
	Step journal.Step
	Kind Kind
	Err  error

	// unanswerable says that a step which answered it has failed too.
	unanswerable bool
}

// Kind is what a failure says about the rotation.
type Kind int

const (
	Passing     Kind = iota // worth another try at once; any error that says no more
	Persistent              // worth another run, later
	Refused                 // the guard said no
	NeedsPerson             // trying again would not help
	ApplyFailed             // Terraform failed
	Unhealthy               // a new instance is not healthy
	HookFailed              // a hook ran on a new instance, and failed
	Invalid                 // the request names something that does not exist
	Stale                   // somebody else changed the files first
	Woken                   // a wait was cut short, so that Next can answer a person

	// These forbid an undo. After the last two, members are still brought back.

	Killed         // the run has lost its right to act
	Declined       // a person said no
	StateUnsaved   // Terraform's only copy of the state is a local file
	JournalUnsaved // no intent can be saved
)

func (k Kind) final() bool { return k >= Killed }

// Refusal is findings as an error. It may have warnings besides.
type Refusal []guard.Finding

func (f Refusal) Error() string {
	errs := guard.Errors(f)
	text := strings.TrimSuffix(errs[0].String(), ".")
	if len(errs) > 1 {
		text += fmt.Sprintf(" (and %s)", plain.Count(len(errs)-1, "more finding"))
	}
	return text
}

// FindingsOf returns the findings that an error carries.
func FindingsOf(err error) []guard.Finding {
	var findings Refusal
	var single interface{ Finding() guard.Finding }
	if !errors.As(err, &findings) && errors.As(err, &single) {
		findings = Refusal{single.Finding()}
	}
	return findings
}

const (
	// tries is how often a step is taken before its failure counts.
	tries = 3
	// staleTries bounds the race against other people's pushes.
	staleTries = 10
)

// afterFailure decides between another try, an undo and the end of the run.
func afterFailure(f config.Fleet, s State, o Observed) Decision {
	x, b := *s.Failure, s.Batch()
	switch {
	case x.unanswerable, x.Kind.final(), x.Step == StepLook, !s.Admitted, s.Idle != nil, s.Proposes:
		return Fail(s, x)
	case x.Kind == Stale && s.StaleWrites < staleTries:
		return Decision{Step: StepOvertake}
	case retries(x, b) && s.Retries+1 < tries:
		return Decision{Step: StepRetry}
	case b == nil && x.Kind != NeedsPerson:
		return Fail(s, x)
	case !s.Looked:
		return Decision{Step: StepLook}
	}

	e := Ending{Outcome: journal.Halted, Reason: x.Err.Error(), Findings: FindingsOf(x.Err)}
	if x.Kind == Passing || x.Kind == Stale || x.Kind == Persistent {
		e.Outcome = journal.Failed // a later run tries again
	}
	if b == nil || b.Undo != "" {
		if b != nil && b.Mends {
			e.Reason = fmt.Sprintf("bringing %s back failed: %s", plain.List(BatchKeys(b)), e.Reason)
		} else if b != nil {
			e.Reason = fmt.Sprintf("undoing the batch (%s) failed: %s", b.Undo, e.Reason)
		}
		return Decision{Step: StepEnd, Ending: e}
	}
	d, err := afterBatchFailure(f, s, o, e)
	if need, ok := errors.AsType[*Need](err); ok {
		return Decision{Step: StepAsk, Need: need}
	}
	return d
}

// afterBatchFailure decides about a batch that cannot go forward: whether its
// image is to blame, whether an undo would help, and whether the gate allows one.
func afterBatchFailure(f config.Fleet, s State, o Observed, e Ending) (Decision, error) {
	x, r, b := *s.Failure, s.Record, s.Batch()
	var problems Problems
	if x.Kind == Unhealthy || x.Kind == HookFailed {
		var err error
		if problems, err = o.health(); err != nil {
			return Decision{}, err
		}
		if !s.Rejected && !r.Rollback && r.Target != "" && blamesImage(b, x.Kind, problems) {
			return Decision{Step: StepReject, Ending: e}, nil
		}
	}
	if !undoHelps(f, r, o, x, problems) {
		return Decision{Step: StepEnd, Ending: e}, nil
	}

	err := mayUndo(f, s, o)
	if blocked, ok := errors.AsType[*Blocked](err); ok {
		e.Reason += "; the batch was not undone, as that would stop what may be serving while others are unhealthy: " + blocked.Reason
		return Decision{Step: StepEnd, Ending: e}, nil
	} else if findings := FindingsOf(err); len(findings) > 0 {
		e.Outcome, e.Findings = journal.Halted, findings
		return Decision{Step: StepEnd, Ending: e}, nil
	}
	switch {
	case s.Rejected:
		e.Outcome = journal.RolledBack
	case r.VainStops > 0 && AnyStopped(b):
		e.Outcome = journal.Halted // or the daemon's retries would restart the member for ever
	}
	return Decision{Step: StepUndo, Ending: e}, err
}

// undoHelps reports whether going back is better for the service than holding. An undo is an outage too.
func undoHelps(f config.Fleet, r *journal.Rotation, o Observed, x Failure, problems Problems) bool {
	b := r.Batch
	rollsBack := !r.Rollback && f.Rollout.OnFailure == config.RollBack
	inside, _ := problems.Split(b)
	switch {
	case r.Purpose != journal.ToImage && !hasWayBack(b, o.Fleet):
		return false
	case x.Kind == Unhealthy:
		// Without rollsBack there is an instance to inspect.
		return rollsBack && (!b.Touched || inside.have(Failing, Down, Crashed))
	case x.Kind == HookFailed:
		return rollsBack
	case courseOf(b).reached(b.Done, StepJoin):
		return false // it serves, and what is left is bookkeeping
	case !b.Touched, intact(b, o.Fleet):
		return true // the originals come back with no launch
	}
	return rollsBack && x.Kind == ApplyFailed && slices.ContainsFunc(Arriving(b, o.Fleet), func(m BatchMember) bool {
		return AttachmentProblem(m.Instance, m.Volumes.IDs()) != ""
	})
}

// Turn returns the fact that turns a batch around.
func Turn(b *journal.Batch, o Observed, e Ending) Turned {
	return Turned{e, o.Now, Arriving(b, o.Fleet)}
}

// mayUndo asks the gate about an undo that has not begun.
func mayUndo(f config.Fleet, s State, o Observed) (err error) {
	if err := reversible(f, s, o, nil); err != nil {
		return err
	}
	if err := launchable(f, s, o, Relaunched(s.Batch(), o.Fleet)); err != nil {
		return err
	}
	b := Advance(s, Turn(s.Batch(), o, Ending{Reason: "supposed"})).Batch()
	g := Going{Batch: b, Leaving: Leaving(b, o.Fleet)}
	if !b.Touched || len(g.Serving(o.Fleet)) == 0 {
		return nil
	}
	if g.Problems, err = o.health(); err != nil {
		return err
	}
	if err := o.needImages(g.Launches()...); err != nil {
		return err
	}
	if blocked := Spare(f, s, o, g); blocked != nil {
		return blocked
	}
	return nil
}

func retries(x Failure, b *journal.Batch) bool {
	switch x.Kind {
	case Passing, Stale, ApplyFailed:
		return b != nil || x.Step != StepPreflight
	case Refused:
		// With members down, a refusal may only be EC2 lagging behind the last apply.
		return b != nil && b.Touched
	}
	return false
}

// rescues reports whether a run that is about to end should first put its batch
// back in service. That takes nothing but EC2: no backend, no journal and no gate.
func rescues(s State) bool {
	if b := s.Batch(); b == nil || !b.Away || !s.Admitted || s.Idle != nil {
		return false
	}
	x := s.Failure
	if x == nil || x.Kind == JournalUnsaved {
		return true
	}
	_, blocked := errors.AsType[*Blocked](x.Err)
	triedThat := !blocked && (x.Step == StepReinstate || x.Step == StepJoin || x.Step == StepAfterAttach)
	return x.Kind != Killed && x.Kind != Declined && !triedThat
}

// Fail ends a run on a failure that no step can answer.
func Fail(s State, x Failure) Decision {
	d := Decision{Step: StepQuit, Ending: Ending{Outcome: journal.Failed, Reason: x.Err.Error(), Findings: FindingsOf(x.Err)}}
	open := s.Opened && s.Record != nil
	switch {
	case x.Kind == Killed:
		d.Outcome = journal.Interrupted
	case x.Kind == Declined:
		d.Outcome, d.Reason = journal.Declined, "nothing was changed"
	case x.Kind == Invalid:
		d.Outcome = journal.Invalid
	case len(d.Findings) > 0 && !s.Changed:
		d.Outcome = journal.Refused
	case open && (x.Kind == StateUnsaved || len(d.Findings) > 0):
		d.Step, d.Outcome = StepEnd, journal.Halted
	case open && s.Changed && !x.Kind.final():
		d.Step = StepEnd
	}
	return d
}
