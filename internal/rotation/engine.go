// Package rotation is the engine's loop and its public face.
//
// Everything is one loop: decide.Next names a step, package step saves the
// intent and takes it, and decide.Advance says where its facts lead. Every step
// is safe to repeat, so a first run, a resume after a crash, a rollback and a
// surge need no code paths of their own.
package rotation

import (
	"context"

	"github.com/rotatord/rotatord/internal/event"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/rotation/decide"
	"github.com/rotatord/rotatord/internal/rotation/port"
	"github.com/rotatord/rotatord/internal/rotation/step"
)

// Engine rotates one fleet. It keeps nothing between calls.
type Engine port.Set

// Run does what a request asks, and returns the Ended event that it has also
// sent. The caller holds the lock of the fleet's Terraform state.
func (e *Engine) Run(ctx context.Context, req Request) event.Event {
	w, s := e.drive(ctx, decide.State{Request: req})
	if s.Ended.Outcome == journal.Salvaged {
		// The members are back, and the request itself is still to be done.
		w.Warn(s, s.Ended.Reason)
		w, s = e.drive(ctx, decide.AfterMend(s, req))
	}
	return w.Report(ctx, s)
}

func (e *Engine) drive(ctx context.Context, s decide.State) (*step.World, decide.State) {
	w := e.world()
	defer w.Close()
	for s.Ended == nil || s.Owes() {
		d := decide.Next(e.Fleet, s, w.Seen())
		s = decide.Advance(s, w.Take(ctx, s, d)...)
	}
	return w, s
}

func (e *Engine) world() *step.World { return step.NewWorld(port.Set(*e)) }

// Preview says what a request would do, from the files as they are. It changes nothing.
func (e *Engine) Preview(ctx context.Context, req Request) (Preview, error) {
	return e.world().Preview(ctx, req)
}

// Check returns every finding about a rotation of the whole fleet, whether or
// not there is an image to move to, the accepted ones too. It changes nothing.
func (e *Engine) Check(ctx context.Context) ([]guard.Finding, error) { return e.world().Check(ctx) }

// Status describes the fleet as it is now. It changes nothing.
func (e *Engine) Status(ctx context.Context) (Status, error) { return e.world().Status(ctx) }

// Snapshots lists the members' snapshot sets, by member and then newest first. It changes nothing.
func (e *Engine) Snapshots(ctx context.Context) ([]Set, error) { return e.world().Snapshots(ctx) }
