package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"go.uber.org/zap"

	"github.com/rotatord/rotatord/internal/child"
	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/event"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/rotation"
)

// Run carries out a request under the lock of the fleet's Terraform state. The
// sink gets every event, and last the Ended one, which Run also returns.
func (a *App) Run(ctx context.Context, f config.Fleet, req rotation.Request, sink event.Sink) event.Event {
	fail := func(err error) event.Event {
		e := Unstarted(f.Name, req.By, err)
		sink(e)
		return e
	}
	r, err := a.assemble(ctx, f)
	if err != nil {
		return fail(err)
	}
	defer r.close()

	// Until the engine runs, every moment is a safe one to stop at.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	disarm := whenClosed(req.Stop, cancel)
	lease, err := r.lock(ctx, req.By, sink)
	disarm()
	if err != nil {
		return fail(cmp.Or(ctx.Err(), err)) // a git or an init that was cut short only says "killed"
	}
	defer func() {
		if err := lease.Release(); err != nil {
			a.log.Warn("the lease could not be given up, and will run out by itself", zap.String("fleet", f.Name), zap.Error(err))
		}
	}()

	// A shared store is what lets several hosts, and so several state directories, take turns.
	if !r.store.Shared() {
		unlock, free := r.runner.LockCheckout()
		if !free {
			return fail(&journal.BusyError{Holder: "a rotatord with another state_dir, at work in " + f.Terraform.Dir + "; a fleet must have one settings file"})
		}
		defer unlock()
	}

	if former := lease.TakenFrom(); former != "" {
		sink(event.Event{
			Kind: event.Warning, Time: time.Now(), Fleet: f.Name, By: req.By,
			Message: fmt.Sprintf("taking over from %s, which stopped renewing its lease", former),
		})
	}
	r.engine.Events = sink
	return r.engine.Run(child.Until(lease.Context(), lease.Until), req)
}

func (r *wiring) lock(ctx context.Context, by string, sink event.Sink) (*journal.Lease, error) {
	backend, err := r.backend(ctx)
	if err != nil {
		return nil, err
	}
	fleet := r.engine.Fleet.Name
	host, _ := os.Hostname() // only a courtesy to whoever finds the state busy
	holder := fmt.Sprintf("fleet %s for %s (pid %d on %s)", fleet, by, os.Getpid(), host)
	return r.store.Lock(ctx, backend.Key, holder, func(other string, period time.Duration) {
		sink(event.Event{
			Kind: event.Waiting, Time: time.Now(), Fleet: fleet, By: by,
			Message: fmt.Sprintf("waiting up to %s to see whether %s is still at work", period, other),
		})
	})
}

// whenClosed calls do once c is closed, but never after disarm has returned.
func whenClosed(c <-chan struct{}, do func()) (disarm func()) {
	quit, gone := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(gone)
		select {
		case <-c:
			do()
		case <-quit:
		}
	}()
	return func() {
		close(quit)
		<-gone
	}
}

// Unstarted returns the end of a run that an error kept from starting.
func Unstarted(fleet, by string, err error) event.Event {
	e := event.Event{Kind: event.Ended, Time: time.Now(), Fleet: fleet, By: by, Outcome: OutcomeOf(err), Message: err.Error()}
	switch refused, ok := errors.AsType[refusal](err); {
	case ok:
		e.Message, e.Findings = "nothing was changed", []guard.Finding{refused.Finding()}
	case e.Outcome == journal.Busy:
		e.Next = "rotatord status " + fleet
	case e.Outcome == journal.Interrupted:
		e.Message = "nothing was changed"
	}
	return e
}
