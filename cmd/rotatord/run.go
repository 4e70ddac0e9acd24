package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/rotatord/rotatord/internal/app"
	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/daemon/control"
	"github.com/rotatord/rotatord/internal/event"
	"github.com/rotatord/rotatord/internal/eventlog"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/notify"
	"github.com/rotatord/rotatord/internal/rotation"
)

// manner is what a run does with its plan.
type manner int

const (
	quietly manner = iota
	showPlan
	askFirst
)

// slackPatience bounds how long a finished command waits for its last posts.
const slackPatience = 10 * time.Second

// signalledError is why a run's context ends, in words for its summary.
type signalledError struct{}

func (signalledError) Error() string { return "a second signal came" }
func (signalledError) Unwrap() error { return context.Canceled }

// run carries out a request on each fleet in turn, until a signal comes.
func (s *session) run(ctx context.Context, req rotation.Request, m manner) error {
	if err := s.connect(ctx); err != nil {
		return err
	}
	var sinks []event.Sink
	if s.daemon == nil && s.logLevel.set {
		sinks = append(sinks, func(e event.Event) { eventlog.Write(s.log, e) })
	}
	if s.daemon == nil && s.settings.Slack != nil {
		slack := notify.New(*s.settings.Slack, s.log, notify.Remember(s.settings.StateDir))
		sinks = append(sinks, slack.Sink)
		defer func() {
			ctx, cancel := context.WithTimeout(ctx, slackPatience)
			defer cancel()
			if err := slack.Close(ctx); err != nil {
				s.log.Warn("Slack has not heard everything", zap.Error(err))
			}
		}()
	}

	code := exitOK
	for i, f := range s.fleets {
		if i > 0 && !s.json {
			s.out.Gap()
		}
		r := &fleetRun{session: s, fleet: f, req: req, manner: m, others: event.Tee(sinks...), stop: make(chan struct{})}
		code = worst(code, r.run(ctx))
		if r.stopped() && i < len(s.fleets)-1 {
			s.errs.Say("The remaining fleets were not started.")
			return worst(code, exitWaiting)
		}
	}
	return code.err()
}

// fleetRun is one fleet's turn.
type fleetRun struct {
	*session
	fleet  config.Fleet
	req    rotation.Request
	manner manner
	view   view
	others event.Sink    // Slack and the log
	stop   chan struct{} // closed by the first signal
	asking atomic.Bool   // a signal then just means no
}

func (r *fleetRun) run(ctx context.Context) exitCode {
	r.view = r.openView(r.fleet.Name)
	defer r.view.close()

	// Signals are caught only while there is a run to protect: after it, they
	// must be able to end a wait for a stalled reader or for Slack.
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, endSignals()...)
	defer signal.Stop(signals)

	work, cancel := context.WithCancelCause(ctx)
	abort := func() { cancel(signalledError{}) }
	listening := make(chan struct{})
	go func() {
		defer close(listening)
		escalate(work, signals, func() {
			if r.daemon != nil {
				abort()
			} else if !r.asking.Load() {
				r.view.say("Stopping as soon as every member has its instance and its volumes. " +
					"Interrupt again to stop at once, which can leave members down until the next run.")
			}
			close(r.stop)
		}, func() {
			r.view.say("Stopping at once.")
			abort()
		})
	}()
	do := r.alone
	if r.daemon != nil {
		do = r.throughDaemon
	}
	end := do(work)
	abort()
	<-listening

	code := exitForOutcome(end.Outcome)
	if verb := r.req.Verb; end.Outcome == journal.Busy && (verb == rotation.Resume || verb == rotation.Cancel) {
		end, code = r.leaveWish(ctx, end)
	}
	if end.Outcome == journal.UpToDate && r.req.Verb == rotation.Resume {
		end.Message += "; any pause is lifted"
	}
	r.view.event(end)
	return code
}

func (r *fleetRun) stopped() bool {
	select {
	case <-r.stop:
		return true
	default:
		return false
	}
}

// progress holds the Ended event back, since a wish may yet change what it should say.
func (r *fleetRun) progress(e event.Event) {
	r.others(e)
	if e.Kind != event.Ended {
		r.view.event(e)
	}
}

func (r *fleetRun) confirm(p rotation.Preview) bool {
	if r.manner == showPlan {
		r.view.plan(p)
		return true
	}
	r.asking.Store(true)
	defer r.asking.Store(false)
	return r.view.ask(p, func() bool { return readYes(r.stop) })
}

func (r *fleetRun) alone(ctx context.Context) event.Event {
	req := r.req
	req.Stop = r.stop
	if r.manner != quietly {
		req.Confirm = r.confirm
	}
	return r.app.Run(ctx, r.fleet, req, r.progress)
}

// throughDaemon asks here and runs there. The daemon refuses a run that has
// grown beyond the plan that the person saw.
func (r *fleetRun) throughDaemon(ctx context.Context) event.Event {
	name, order := r.fleet.Name, control.OrderOf(r.req)
	if r.manner == askFirst {
		p, err := r.daemon.Preview(ctx, name, order)
		switch {
		case err != nil:
			return r.failure(err)
		case len(guard.Errors(p.Findings)) > 0:
			end := r.ending(journal.Refused, "nothing was changed")
			end.Findings = p.Findings
			return end
		case (len(p.Batches)+len(p.Left) > 0 || p.Rotation != "") && !r.confirm(p):
			return r.ending(journal.Declined, "nothing was changed")
		}
		order.Consent = control.ConsentTo(p)
	}

	end, err := r.daemon.Run(ctx, name, order, r.progress)
	switch {
	case err != nil && ctx.Err() != nil:
		end = r.ending(journal.Interrupted, fmt.Sprintf("only this command has ended: the daemon goes on, and `rotate pause %s` holds it after this batch", name))
		end.Next = "rotatord status " + name
	case err != nil:
		end = r.failure(err)
	}
	return end
}

func (r *fleetRun) leaveWish(ctx context.Context, busy event.Event) (event.Event, exitCode) {
	if err := r.ask(ctx, r.fleet, r.req.Verb); err != nil {
		end := r.failure(err)
		return end, exitForOutcome(end.Outcome)
	}
	if r.req.Verb == rotation.Cancel {
		busy.Message += "\nYour wish is saved: an open rotation will be cancelled before its next batch."
	} else {
		busy.Message += "\nYour wish is saved: a pause is lifted, and a held rotation goes on with its next run."
	}
	return busy, exitOK
}

func (r *fleetRun) ending(outcome journal.Outcome, message string) event.Event {
	return event.Event{Kind: event.Ended, Time: time.Now(), Fleet: r.fleet.Name, By: r.by, Outcome: outcome, Message: message}
}

func (r *fleetRun) failure(err error) event.Event { return app.Unstarted(r.fleet.Name, r.by, err) }
