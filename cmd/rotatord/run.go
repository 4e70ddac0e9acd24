package main

import (
	"context"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"

	"github.com/rotatord/rotatord/internal/client"
	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/rotation"
)

// manner is what a run does with its plan.
type manner int

const (
	quietly manner = iota
	showPlan
	askFirst
)

// signalledError is why a run's context ends, in words for its summary.
type signalledError struct{}

func (signalledError) Error() string { return "a second signal came" }
func (signalledError) Unwrap() error { return context.Canceled }

// run carries out a request on each fleet in turn, until a signal comes.
func (s *session) run(ctx context.Context, req rotation.Request, m manner) error {
	if err := s.connect(ctx); err != nil {
		return err
	}
	defer s.Close(ctx)
	code := exitOK
	for i, f := range s.fleets {
		if i > 0 && !s.json {
			s.out.Gap()
		}
		result, signalled := s.runFleet(ctx, f, req, m)
		if code = worst(code, result); signalled && i < len(s.fleets)-1 {
			s.errs.Say("The remaining fleets were not started.")
			return worst(code, exitWaiting)
		}
	}
	return code.err()
}

func (s *session) runFleet(ctx context.Context, f config.Fleet, req rotation.Request, m manner) (code exitCode, signalled bool) {
	view := s.openView(f.Name)
	defer view.close()

	stop := make(chan struct{})
	var asking atomic.Bool // a signal then just means no
	person := client.Person{Events: view.event, Log: s.logLevel.set}
	switch req.Stop = stop; m {
	case showPlan:
		person.Show = view.plan
	case askFirst:
		person.Ask = func(p rotation.Preview) bool {
			asking.Store(true)
			defer asking.Store(false)
			return view.ask(p, func() bool { return readYes(stop) })
		}
	}

	// Signals are caught only while there is a run to protect: after it, they
	// must be able to end a wait for a stalled reader or for Slack.
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, endSignals()...)
	defer signal.Stop(signals)

	work, cancel := context.WithCancelCause(ctx)
	abort := func() { cancel(signalledError{}) }
	var listener sync.WaitGroup
	listener.Go(func() {
		escalate(work, signals, func() {
			if signalled = true; s.HasDaemon() {
				abort()
			} else if !asking.Load() {
				view.say("Stopping as soon as every member has its instance and its volumes. " +
					"Interrupt again to stop at once, which can leave members down until the next run.")
			}
			close(stop)
		}, func() {
			view.say("Stopping at once.")
			abort()
		})
	})
	end, left := s.Run(work, f, req, person)
	abort()
	listener.Wait()

	if view.event(end); left {
		return exitOK, signalled
	}
	return exitForOutcome(end.Outcome), signalled
}
