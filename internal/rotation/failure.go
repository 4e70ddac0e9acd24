package rotation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/event"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/plain"
	"github.com/rotatord/rotatord/internal/rotation/port"
	"github.com/rotatord/rotatord/internal/tfvars"
)

// faultKind is what a failed step says about the rotation.
type faultKind int

const (
	passing     faultKind = iota // worth another try at once; any error that says no more
	persistent                   // worth another run, later
	refused                      // the guard said no
	needsPerson                  // trying again would not help
	applyFailed                  // Terraform failed, which may be the image's fault
	badImage                     // a new instance is not healthy
)

type fault struct {
	kind faultKind
	err  error
}

func (f *fault) Error() string { return f.err.Error() }
func (f *fault) Unwrap() error { return f.err }

func stuck(err error) error  { return &fault{kind: needsPerson, err: err} }
func unwell(err error) error { return &fault{kind: badImage, err: err} }

// refusal is findings as an error. It may have warnings besides.
type refusal []guard.Finding

func (f refusal) Error() string {
	errs := guard.Errors(f)
	text := strings.TrimSuffix(errs[0].String(), ".")
	if len(errs) > 1 {
		text += fmt.Sprintf(" (and %s)", plain.Count(len(errs)-1, "more finding"))
	}
	return text
}

// findingsOf returns the findings that an error carries.
func findingsOf(err error) []guard.Finding {
	var findings refusal
	var single interface{ Finding() guard.Finding }
	if !errors.As(err, &findings) && errors.As(err, &single) {
		findings = refusal{single.Finding()}
	}
	return findings
}

func kindOf(err error) faultKind {
	if f, ok := errors.AsType[*fault](err); ok {
		return f.kind
	}
	if len(findingsOf(err)) > 0 {
		return refused
	}
	return passing
}

// reaction is what to do about a step that keeps failing.
type reaction struct {
	undo    bool
	outcome journal.Outcome
}

// react decides that. Service comes first: while the originals exist, any
// trouble on the way to their replacement puts them back.
func react(f config.Fleet, r *journal.Rotation, o Observed, step journal.Step, kind faultKind) reaction {
	outcome := journal.Halted
	if kind == passing || kind == persistent {
		outcome = journal.Failed
	}
	b := r.Batch
	if b == nil || b.Undo != "" {
		return reaction{outcome: outcome}
	}
	c := courseOf(b)
	early := !c.reached(step, StepHealth) && step != StepAfterAttach && step != StepFinish && intact(b, o.Fleet)
	// Before an original is gone, a replacing apply has not got as far as the image.
	blamesImage := kind == badImage || kind == applyFailed && (step == StepLaunch || !early)
	switch {
	case blamesImage && !r.Rollback && f.Rollout.OnFailure == config.RollBack:
		return reaction{undo: true, outcome: journal.RolledBack}
	case kind == badImage:
		return reaction{outcome: journal.Halted} // there is an instance to inspect
	}
	if early && r.VainStops > 0 && anyStopped(b) {
		outcome = journal.Halted // or the daemon's retries would restart the member for ever
	}
	return reaction{undo: early, outcome: outcome}
}

func anyStopped(b *journal.Batch) bool {
	return slices.ContainsFunc(b.Moves, func(m journal.Move) bool { return !m.Stopped.IsZero() })
}

const (
	// tries is how often a step is taken before its failure counts.
	tries      = 3
	retryPause = 10 * time.Second
	// staleTries bounds the race against other people's pushes.
	staleTries = 10
)

// recoverFrom answers a failed step. It returns nil if the loop goes on.
func (r *run) recoverFrom(ctx context.Context, step journal.Step, err error) *result {
	r.dropPlan()
	r.state = nil
	if errors.Is(err, errStopping) {
		return nil
	}
	if errors.Is(err, tfvars.ErrStale) && r.rejections < staleTries {
		r.rejections++
		r.configChanged()
		r.warn("somebody else changed the files first; going on from their change")
		if b := r.rot.Batch; b != nil && b.Undo == "" && b.Done == "" && !b.Touched {
			r.rot.Batch = nil // nothing is under way yet, so the new code can still go through the checks
		}
		return nil
	}
	if r.final(ctx, err) {
		return new(r.stumble(ctx, err))
	}

	kind, b := kindOf(err), r.rot.Batch
	// With members down, a refusal may only be EC2 lagging behind the last apply.
	retry := kind == passing || kind == applyFailed || kind == refused && b != nil && b.Touched
	if r.attempts++; retry && r.attempts < tries && (b != nil || step != StepPreflight) {
		r.warn(fmt.Sprintf("%s failed, trying again: %v", Describe(step), err))
		if err := r.Clock.Sleep(ctx, retryPause); err != nil {
			return new(r.stumble(ctx, err))
		}
		return nil
	}
	r.attempts = 0
	if b == nil && kind != needsPerson {
		return new(r.stumble(ctx, err))
	}
	if lookErr := r.look(ctx); lookErr != nil {
		return new(r.blinded(ctx, errors.Join(err, lookErr)))
	}

	do := react(r.Fleet, r.rot, r.seen, step, kind)
	res := result{outcome: do.outcome, message: err.Error(), findings: findingsOf(err)}
	if do.outcome == journal.RolledBack {
		if impossible := r.launchable(ctx, r.relaunched()); len(findingsOf(impossible)) > 0 {
			res.outcome, res.findings, do.undo = journal.Halted, findingsOf(impossible), false
		} else if impossible != nil {
			return new(r.stumble(ctx, too(err, "looking something up", impossible)))
		} else if unsaved := r.setRejected(ctx, r.rot.Target, res.message); unsaved != nil {
			return new(r.stumble(ctx, too(err, "rejecting the image", unsaved)))
		}
	}
	if !do.undo {
		if b != nil && b.Undo != "" {
			res.message = fmt.Sprintf("undoing the batch (%s) failed: %s", b.Undo, res.message)
		}
		return new(r.end(ctx, res))
	}
	if res.outcome == journal.Failed {
		r.setback = &res // a later run tries again, so this is not for the journal
	} else {
		r.rot.Ending = &journal.Hold{Outcome: res.outcome, Reason: res.message, Since: r.Clock.Now()}
		r.findings = res.findings
	}
	r.undo(res.message)
	if unsaved := r.save(ctx); unsaved != nil {
		return new(r.stumble(ctx, too(err, Describe(StepUndo), unsaved)))
	}
	return nil
}

func too(first error, doing string, second error) error {
	return fmt.Errorf("%w; %s failed too: %w", first, doing, second)
}

// blinded ends a run that can no longer see the fleet. If only the backend is
// down, originals need not wait for it: putting them back takes nothing but EC2.
// A surge moves its volumes without the backend, so it is never stranded by one.
func (r *run) blinded(ctx context.Context, cause error) result {
	b := r.rot.Batch
	if b == nil || !b.Touched || config.Strategy(b.Strategy) == config.Surge || r.final(ctx, cause) {
		return r.stumble(ctx, cause)
	}
	r.state = new(r.seen.Fleet.State)
	if err := r.lookAtFleet(ctx); err != nil {
		cause = too(cause, "looking at EC2 alone", err)
	} else if intact(b, r.seen.Fleet) && (b.Undo == "" || b.Done == "") {
		if b.Undo == "" {
			if err := r.take(ctx, Decision{Step: StepUndo, Reason: cause.Error()}); err != nil {
				r.state = nil
				return r.stumble(ctx, too(cause, Describe(StepUndo), err))
			}
		}
		if err := r.take(ctx, Decision{Step: StepReinstate}); err != nil {
			cause = too(cause, Describe(StepReinstate), err)
		}
	}
	r.state = nil
	return r.stumble(ctx, cause)
}

// final reports whether an error forbids every further action, undoing included.
func (r *run) final(ctx context.Context, err error) bool {
	_, unsaved := errors.AsType[*port.UnsavedStateError](err)
	_, unjournalled := errors.AsType[saveError](err)
	return ctx.Err() != nil || unsaved || unjournalled || errors.Is(err, errDeclined)
}

// stumble ends a run on an error that no step can answer.
func (r *run) stumble(ctx context.Context, err error) result {
	res := result{outcome: journal.Failed, message: err.Error(), findings: findingsOf(err)}
	_, unsaved := errors.AsType[*port.UnsavedStateError](err)
	_, usage := errors.AsType[*UsageError](err)
	switch {
	case ctx.Err() != nil:
		res.outcome, res.message = journal.Interrupted, fmt.Sprintf("stopped at once: %v", context.Cause(ctx))
	case errors.Is(err, errDeclined):
		res.outcome, res.message = journal.Declined, "nothing was changed"
	case usage:
		res.outcome = journal.Invalid
	case len(res.findings) > 0 && !r.changed:
		res.outcome = journal.Refused
	case r.opened && r.rot != nil && (unsaved || len(res.findings) > 0):
		res.outcome = journal.Halted
		return r.end(ctx, res)
	case r.opened && r.changed && !r.final(ctx, err):
		return r.end(ctx, res)
	}
	return res
}

// undo turns the batch around.
func (r *run) undo(reason string) {
	b := r.rot.Batch
	if r.announced {
		e := r.stepEvent(event.BatchFailed, b.Doing, r.Clock.Now().Sub(b.Started))
		e.Message = reason
		r.emit(e)
	}
	// A crash during the stop may have kept its time out of the journal.
	if c := courseOf(b); c.reached(b.Doing, StepBeforeStop) && b.Doing != StepBeforeStop {
		for i, m := range b.Moves {
			if m.Stopped.IsZero() {
				b.Moves[i].Stopped = r.Clock.Now()
			}
		}
	}
	if anyStopped(b) {
		r.rot.VainStops++
	}
	b.Undo, b.Doing, b.Done = reason, "", ""
	r.dropPlan()
}
