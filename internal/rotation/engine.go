// Package rotation decides a fleet's batches and runs their steps.
//
// Everything is one loop: look, decide, save, act, look again. Next is the
// pure decision, and every action is safe to repeat, so a first run, a resume
// after a crash, a rollback and a surge need no code paths of their own. The
// outside world is reached only through the interfaces of package port.
package rotation

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/event"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/image"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/rotation/port"
	"github.com/rotatord/rotatord/internal/tfvars"
)

// Engine rotates one fleet. It keeps nothing between calls.
type Engine struct {
	Fleet     config.Fleet
	Terraform port.Terraform
	Cloud     port.Cloud
	Variables port.Variables
	Reviewer  port.Reviewer // nil unless the fleet is in review mode
	Finder    port.Finder
	Probes    port.Probes
	Inspector port.Inspector
	Journal   port.Journal
	Clock     port.Clock
	Events    event.Sink
	// Serial makes one call at a time, so that a simulation can be repeated.
	Serial bool
}

// run is one process's turn at a rotation.
type run struct {
	*Engine
	req  Request
	rot  *journal.Rotation
	seen Observed

	patterns, allow inventory.Patterns

	state      *inventory.State // nil once Terraform may have changed it
	note       journal.LastSeen
	target     image.Image
	choice     image.Choice
	untouched  *guard.Plan       // a plan of the files as they are, while it is fresh
	staged     tfvars.Values     // the last values whose staging was rehearsed
	saved      *port.SavedPlan   // nil if the batch's plan has nothing to apply
	problems   map[string]string // what was last wrong with each member
	pending    []string          // addresses that have been reported as pending
	findings   []guard.Finding   // those that made the batch turn back
	superseded *journal.Entry    // the open rotation that a rollback ends

	torn   string          // how the journal is damaged
	behind map[string]bool // members that a rejection leaves on the wrong image

	discovered   bool // choice holds what the image block leads to
	lacksMembers bool // the state has lost some
	reporting    bool // the run only reads
	loaded       bool // the store could be read
	resumed      bool // an earlier run opened the rotation
	opened       bool // the rotation is in the journal
	changed      bool // this run may have changed AWS, state or tfvars
	confirmed    bool
	announced    bool
	attempts     int     // at the step that keeps failing
	rejections   int     // of writes, in a row
	synced       bool    // since the last batch
	setback      *result // ends the run once the batch is undone
	waiting      string
}

// result is how a run ends.
type result struct {
	outcome  journal.Outcome
	message  string
	findings []guard.Finding
	// These two stand in for what report would say by itself.
	situation []string
	next      string
}

// Run does what a request asks, and returns the Ended event that it has also
// sent. The caller holds the lock of the fleet's Terraform state.
func (e *Engine) Run(ctx context.Context, req Request) event.Event {
	r := &run{Engine: e, req: req}
	res := r.drive(ctx)
	if res.outcome == journal.Salvaged {
		r.warn(res.message)
		r = &run{Engine: e, req: req, changed: true}
		res = r.drive(ctx)
	}
	return r.report(ctx, res)
}

func (r *run) drive(ctx context.Context) result {
	defer r.dropPlan()
	r.Terraform.OnLock(func(id string) { r.noteLock(ctx, id) })
	r.Terraform.OnWarning(r.warn)

	if res, err := r.admit(ctx); err != nil {
		return r.stumble(ctx, err)
	} else if res != nil {
		return r.standBy(ctx, *res)
	}
	for {
		if err := r.look(ctx); err != nil {
			return r.blinded(ctx, err)
		}
		if r.setback != nil && r.rot.Batch == nil && wanted(r.Fleet, r.rot, r.seen).Equal(r.seen.Values) {
			return r.end(ctx, *r.setback)
		}
		d := Next(r.Fleet, r.rot, r.seen)
		if d.Step == StepEnd {
			return r.end(ctx, result{outcome: d.Outcome, message: d.Reason})
		}
		if err := r.take(ctx, d); err != nil {
			if res := r.recoverFrom(ctx, d.Step, err); res != nil {
				return *res
			}
		}
	}
}

// take saves the intent to take a step, and takes it.
func (r *run) take(ctx context.Context, d Decision) error {
	if d.Step != StepPreflight {
		if err := r.intend(ctx, d); err != nil {
			return err
		}
	}
	quiet := r.idle(d.Step)
	started, b := r.Clock.Now(), r.rot.Batch
	if !quiet {
		r.emit(r.stepEvent(event.StepStarted, d.Step, 0))
	}
	r.waiting = ""
	if err := r.act(ctx, d); err != nil {
		return err
	}
	if !quiet {
		r.emit(r.stepEvent(event.StepDone, d.Step, r.Clock.Now().Sub(started)))
	}
	if b != nil && b.Doing == d.Step {
		b.Done = d.Step
	}
	// Steps are repeated on the way to one that failed, so only passing that one counts.
	if b == nil || courseOf(b).reached(d.Step, courseOf(b).commit) || d.Step == StepLaunch || d.Step == StepFinish {
		r.attempts = 0
	}
	return nil
}

func (r *run) intend(ctx context.Context, d Decision) error {
	if !r.confirmed {
		if err := r.confirm(ctx, r.outline()); err != nil {
			return err
		}
	}
	switch b := r.rot.Batch; d.Step {
	case StepUndo:
		return nil
	case StepWrite:
		r.rot.Writing, r.rot.Unproven = new(journal.Values(d.Values)), true
	case StepGate, StepBegin, StepProve, StepFinish:
	default:
		b.Doing = d.Step
		if d.Step == StepDrain {
			b.Touched = true
		}
	}
	if err := r.save(ctx); err != nil {
		return err
	}
	r.changed = r.changed || d.Step != StepGate && d.Step != StepProve
	r.announce()
	return nil
}

func (r *run) act(ctx context.Context, d Decision) error {
	switch d.Step {
	case StepPreflight:
		return r.preflight(ctx)
	case StepWrite:
		return r.write(ctx, d.Values)
	case StepGate:
		return r.gate(ctx)
	case StepBegin:
		return r.begin(ctx, d.Members)
	case StepUndo:
		r.undo(d.Reason)
		r.attempts = 0
		return r.save(ctx)
	case StepFinish:
		r.finish()
		return nil
	case StepProve:
		return r.prove(ctx)
	case StepPlan:
		return r.plan(ctx)
	case StepRehearse:
		return r.rehearseBatch(ctx)
	case StepPark:
		return r.park(ctx)
	case StepLaunch:
		return r.launch(ctx)
	case StepRecheck:
		return r.recheck(ctx)
	case StepDrain:
		return r.drain(ctx)
	case StepBeforeStop:
		return r.hook(ctx, config.BeforeStop, serving(leaving(r.rot.Batch, r.seen.Fleet)))
	case StepRelease:
		return r.release(ctx, leaving(r.rot.Batch, r.seen.Fleet))
	case StepCutover:
		return r.cutover(ctx)
	case StepApply:
		return r.applySaved(ctx)
	case StepAdopt:
		return r.adopt(ctx)
	case StepJoin:
		return r.join(ctx)
	case StepAfterAttach:
		return r.hook(ctx, config.AfterAttach, restarted(arriving(r.rot.Batch, r.seen.Fleet)))
	case StepHealth:
		return r.health(ctx)
	case StepAfterHealthy:
		return r.hook(ctx, config.AfterHealthy, arriving(r.rot.Batch, r.seen.Fleet))
	case StepBake:
		return r.bake(ctx)
	case StepRetire:
		return r.retire(ctx)
	case StepSweep:
		return r.sweep(ctx)
	case StepReinstate:
		return r.reinstate(ctx)
	case StepUnpark:
		return r.unpark(ctx)
	}
	return fmt.Errorf("unknown step %q", d.Step)
}

var errDeclined = errors.New("declined")

// saveError is a journal that cannot be written. Nothing may be done without it.
type saveError struct{ error }

func (e saveError) Unwrap() error { return e.error }

func (r *run) save(ctx context.Context) error {
	if r.note.Settled {
		// From here on, a missing journal is a lost one.
		r.note.Settled, r.note.Members = false, r.seenMembers(nil)
		if err := r.Journal.SetLastSeen(ctx, r.note); err != nil {
			return saveError{fmt.Errorf("saving the journal: %w", err)}
		}
	}
	if err := r.Journal.Save(ctx, r.rot); err != nil {
		return saveError{fmt.Errorf("saving the journal: %w", err)}
	}
	r.opened = true
	return nil
}

// SystemClock is real time.
type SystemClock struct{}

// Now returns the current time.
func (SystemClock) Now() time.Time { return time.Now() }

// Sleep waits for d, or until the context ends.
func (SystemClock) Sleep(ctx context.Context, d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
