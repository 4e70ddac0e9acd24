// Package step takes the steps that package decide names. A step gets a copy of
// the run's state, acts through the ports, and returns facts.
package step

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/event"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/rotation/decide"
	"github.com/rotatord/rotatord/internal/rotation/port"
	"github.com/rotatord/rotatord/internal/tfvars"
)

var table = map[journal.Step]func(context.Context, *turn) error{
	decide.StepAdmit:    admit,
	decide.StepIdle:     idle,
	decide.StepPropose:  propose,
	decide.StepLook:     look,
	decide.StepAsk:      func(ctx context.Context, t *turn) error { return lookUp(ctx, t, t.Need) },
	decide.StepConfirm:  func(ctx context.Context, t *turn) error { return confirm(ctx, t, t.run().Outline()) },
	decide.StepRetry:    retry,
	decide.StepOvertake: overtake,
	decide.StepReject:   func(ctx context.Context, t *turn) error { return setRejected(ctx, t, t.s.Record.Target, t.Reason) },
	decide.StepUndo:     undo,
	decide.StepRescue:   rescue,
	decide.StepEnd:      end,
	decide.StepQuit:     func(_ context.Context, t *turn) error { t.learn(decide.Ended(t.Ending)); return nil },
	decide.StepRestore:  restore,

	decide.StepPreflight:      preflight,
	decide.StepBeforeRotation: beforeRotation,
	decide.StepWrite:          write,
	decide.StepGate:           gate,
	decide.StepBegin:          begin,
	decide.StepFinish:         finish,
	decide.StepProve:          prove,

	decide.StepCopy:       copyVolumes,
	decide.StepSwap:       swap,
	decide.StepPlan:       plan,
	decide.StepRehearse:   rehearse,
	decide.StepPark:       park,
	decide.StepLaunch:     launch,
	decide.StepRecheck:    recheck,
	decide.StepHandOver:   giveWay,
	decide.StepDrain:      drain,
	decide.StepPrepare:    prepare,
	decide.StepBeforeStop: beforeStop,
	decide.StepRelease:    release,
	decide.StepCutover:    cutover,
	decide.StepApply:      applySaved,
	decide.StepReconcile:  reconcile,
	decide.StepJoin:       join,
	decide.StepAfterAttach: func(ctx context.Context, t *turn) error {
		return hook(ctx, t, config.AfterAttach, decide.Restarted(t.arriving()))
	},
	decide.StepHealth:       health,
	decide.StepAfterHealthy: func(ctx context.Context, t *turn) error { return hook(ctx, t, config.AfterHealthy, t.arriving()) },
	decide.StepBake:         bake,
	decide.StepRetire:       retire,
	decide.StepSweep:        sweep,
	decide.StepReinstate:    reinstate,
	decide.StepUnpark:       unpark,
}

// World is the outside as one run knows it.
type World struct {
	port.Set
	seen     decide.Observed
	state    *inventory.State // nil once Terraform may have changed it
	saved    *guard.Approved  // nil if the batch has nothing to apply
	reported []string         // the addresses of pending changes that have been named
	polled   time.Time        // when the pending request was last read
	heard    int              // the serial of the last one that the run has told of
	readOnly bool
}

// NewWorld returns a world of which nothing has been seen yet.
func NewWorld(ports port.Set) *World { return &World{Set: ports} }

// Seen returns what has been observed so far.
func (w *World) Seen() decide.Observed {
	o := w.seen
	o.Now, o.HasPlan = w.Clock.Now(), w.saved != nil
	return o
}

// Close removes a plan that was never applied.
func (w *World) Close() {
	if w.saved != nil {
		w.Terraform.Discard(w.saved.Plan())
	}
	w.saved = nil
}

// Take saves the intent to take a step, takes it, and returns its facts. The
// last of them says whether it succeeded.
func (w *World) Take(ctx context.Context, s decide.State, d decide.Decision) []decide.Fact {
	t := &turn{World: w, Decision: d, s: s}
	w.Terraform.OnLock(func(id string) { noteLock(ctx, t, id) })
	w.Terraform.OnWarning(t.warn)
	if !s.Ready {
		w.Close()
	}
	if err := take(ctx, t); err != nil {
		if d.Step != decide.StepLook && d.Step != decide.StepAdmit {
			w.state = nil
		}
		return append(t.facts, failure(ctx, d.Step, err))
	}
	return append(t.facts, decide.Done(d.Step))
}

func take(ctx context.Context, t *turn) error {
	do, known := table[t.Step]
	if !known {
		return needsPerson(fmt.Errorf("unknown step %q", t.Step))
	}
	if t.NeedsIntent() {
		t.seen.Health, t.seen.Plain = nil, nil
		if err := intend(ctx, t); err != nil {
			return err
		}
	}
	if !t.run().Worthwhile(t.Decision) {
		return do(ctx, t)
	}
	started := t.Clock.Now()
	t.emit(t.run().StepEvent(event.StepStarted, t.Step, 0))
	if err := do(ctx, t); err != nil {
		return err
	}
	t.emit(t.run().StepEvent(event.StepDone, t.Step, t.Clock.Now().Sub(started)))
	return nil
}

func intend(ctx context.Context, t *turn) error {
	t.learn(decide.Intended(t.Decision))
	if err := save(ctx, t); err != nil {
		return err
	}
	if t.Changes() {
		t.learn(decide.Changing{})
	}
	if !t.s.Announced {
		t.learn(decide.Announced{})
		t.emit(t.run().Announcement())
	}
	return nil
}

// fault is an error that knows what it says about the rotation.
type fault struct {
	kind decide.Kind
	error
}

func (f fault) Unwrap() error { return f.error }

func needsPerson(err error) error { return fault{decide.NeedsPerson, err} }
func persistent(err error) error  { return fault{decide.Persistent, err} }
func unhealthy(err error) error   { return fault{decide.Unhealthy, err} }

func unsaved(doing string, err error) error {
	if err == nil {
		return nil
	}
	return fault{decide.JournalUnsaved, fmt.Errorf("%s: %w", doing, err)}
}

func failure(ctx context.Context, step journal.Step, err error) decide.Failure {
	x := decide.Failure{Step: step, Err: err}
	f, known := errors.AsType[fault](err)
	_, stateUnsaved := errors.AsType[*port.UnsavedStateError](err)
	_, invalid := errors.AsType[*decide.UsageError](err)
	switch {
	case errors.Is(err, tfvars.ErrStale):
		x.Kind = decide.Stale
	case ctx.Err() != nil && f.kind != decide.Woken:
		x.Kind, x.Err = decide.Killed, fmt.Errorf("stopped at once: %w", context.Cause(ctx))
	case stateUnsaved:
		x.Kind = decide.StateUnsaved
	case invalid:
		x.Kind = decide.Invalid
	case known:
		x.Kind = f.kind
	case len(decide.FindingsOf(err)) > 0:
		x.Kind = decide.Refused
	}
	return x
}
