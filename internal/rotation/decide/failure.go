package decide

import (
	"errors"
	"fmt"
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

	// How far the answer to it has come.
	glanced, rejected bool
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
	ApplyFailed             // Terraform failed, which may be the image's fault
	BadImage                // a new instance is not healthy
	Invalid                 // the request names something that does not exist
	Stale                   // somebody else changed the files first
	Woken                   // a wait was cut short, so that Next can answer a signal

	// These forbid every further action, undoing included.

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
	case x.unanswerable, x.Kind.final(), !s.Admitted, s.Idle != nil, s.Proposes:
		return Fail(s, x)
	case x.Step == StepLook:
		return failUnobserved(s, o)
	case x.Kind == Stale && s.StaleWrites < staleTries:
		return Decision{Step: StepOvertake}
	case retries(x, b) && s.Retries+1 < tries:
		return Decision{Step: StepRetry}
	case b == nil && x.Kind != NeedsPerson:
		return Fail(s, x)
	case !s.Looked:
		return Decision{Step: StepLook}
	}

	undo, outcome := react(f, s.Record, o, x)
	e := Ending{Outcome: outcome, Reason: x.Err.Error(), Findings: FindingsOf(x.Err)}
	if outcome == journal.RolledBack {
		err := launchable(f, s, o, Relaunched(b, o.Fleet))
		if need, ok := errors.AsType[*Need](err); ok {
			return Decision{Step: StepAsk, Need: need}
		} else if err != nil {
			e.Outcome, e.Findings, undo = journal.Halted, FindingsOf(err), false
		} else if !x.rejected {
			return Decision{Step: StepReject, Ending: e}
		}
	}
	if undo {
		return Decision{Step: StepUndo, Ending: e}
	}
	if b != nil && b.Undo != "" {
		e.Reason = fmt.Sprintf("undoing the batch (%s) failed: %s", b.Undo, e.Reason)
	}
	return Decision{Step: StepEnd, Ending: e}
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

// react decides about a step that keeps failing. Service comes first: while the
// originals exist, any trouble on the way to their replacement puts them back.
func react(f config.Fleet, r *journal.Rotation, o Observed, x Failure) (undo bool, outcome journal.Outcome) {
	outcome = journal.Halted
	if x.Kind == Passing || x.Kind == Stale || x.Kind == Persistent {
		outcome = journal.Failed
	}
	b := r.Batch
	if b == nil || b.Undo != "" {
		return false, outcome
	}
	early := !courseOf(b).reached(x.Step, StepHealth) && x.Step != StepAfterAttach && x.Step != StepFinish && intact(b, o.Fleet)
	// Before an original is gone, a replacing apply has not got as far as the image.
	blamesImage := x.Kind == BadImage || x.Kind == ApplyFailed && (x.Step == StepLaunch || !early)
	switch {
	case blamesImage && !r.Rollback && f.Rollout.OnFailure == config.RollBack:
		return true, journal.RolledBack
	case x.Kind == BadImage:
		return false, journal.Halted // there is an instance to inspect
	}
	if early && r.VainStops > 0 && AnyStopped(b) {
		outcome = journal.Halted // or the daemon's retries would restart the member for ever
	}
	return early, outcome
}

// failUnobserved ends a run that can no longer see the fleet. If only the backend
// is down, originals need not wait for it: putting them back takes nothing but EC2.
// A surge moves its volumes without the backend, so it is never stranded by one.
func failUnobserved(s State, o Observed) Decision {
	x, b := *s.Failure, s.Batch()
	switch {
	case b == nil || !b.Touched || Parks(b):
	case !x.glanced:
		return Decision{Step: StepGlance}
	case !intact(b, o.Fleet):
	case b.Undo == "":
		return Decision{Step: StepUndo, Ending: Ending{Reason: x.Err.Error()}}
	case b.Done == "":
		return Decision{Step: StepReinstate}
	}
	return Fail(s, x)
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
