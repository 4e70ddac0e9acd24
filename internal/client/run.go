package client

import (
	"context"
	"fmt"
	"time"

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

// Person is whoever follows a run.
type Person struct {
	// Events gets every event but the Ended one, which Run returns.
	Events event.Sink
	// Ask is put before the first change. Without it, Show is told instead, if it is set.
	Ask  func(rotation.Preview) bool
	Show func(rotation.Preview)
	// Log has a run of this process's own written to the log too.
	Log bool
}

// run is one request on one fleet.
type run struct {
	*Client
	fleet   config.Fleet
	req     rotation.Request
	person  Person
	consent *control.Consent // what the person has said yes to
}

// Run carries out a request. Left says that the state was busy, and that the
// request has been saved for whoever holds it.
func (c *Client) Run(ctx context.Context, f config.Fleet, req rotation.Request, person Person) (end event.Event, left bool) {
	req.By = c.by
	if c.daemon == nil && c.slack == nil && c.settings.Slack != nil {
		c.slack = notify.New(*c.settings.Slack, c.log, notify.Remember(c.settings.StateDir))
	}
	r := &run{Client: c, fleet: f, req: req, person: person}
	switch end = r.try(ctx); {
	case end.Outcome == journal.UpToDate && req.Verb == rotation.Resume:
		end.Message += "; any pause is lifted"
	case end.Outcome != journal.Busy:
	case req.Verb == rotation.Rollback:
		end = r.takeOver(ctx, end)
	case req.Verb == rotation.Resume, req.Verb == rotation.Cancel:
		end = r.leave(ctx, end)
		left = end.Outcome == journal.Busy
	}
	return end, left
}

func (r *run) try(ctx context.Context) event.Event {
	if r.daemon != nil {
		return r.throughDaemon(ctx)
	}
	req := r.req
	if r.person.Ask != nil || r.person.Show != nil {
		req.Confirm = r.confirm
	}
	return r.app.Run(ctx, r.fleet, req, r.progress)
}

func (r *run) confirm(p rotation.Preview) bool {
	if r.person.Ask == nil {
		r.person.Show(p)
		return true
	}
	return r.consent != nil && r.consent.Excess(p) == "" || r.person.Ask(p)
}

func (r *run) progress(e event.Event) {
	if r.daemon == nil && r.person.Log {
		eventlog.Write(r.log, e)
	}
	if r.slack != nil {
		r.slack.Sink(e)
	}
	if e.Kind != event.Ended {
		r.person.Events(e)
	}
}

// askAhead asks from a preview, where the run itself cannot. It returns how the run ends, unless that may start.
func (r *run) askAhead(ctx context.Context) *event.Event {
	if r.person.Ask == nil || r.consent != nil {
		return nil
	}
	p, err := r.Preview(ctx, r.fleet, r.req)
	switch {
	case err != nil:
		return new(r.failure(err))
	case len(guard.Errors(p.Findings)) > 0:
		end := r.ending(journal.Refused, "nothing was changed")
		end.Findings = p.Findings
		return &end
	case (len(p.Batches)+len(p.Left) > 0 || p.Rotation != "" || p.Back) && !r.person.Ask(p):
		return new(r.ending(journal.Declined, "nothing was changed"))
	}
	r.consent = control.ConsentTo(p)
	return nil
}

// throughDaemon asks here and runs there. The daemon refuses a run that has
// grown beyond the plan that the person saw.
func (r *run) throughDaemon(ctx context.Context) event.Event {
	if end := r.askAhead(ctx); end != nil {
		return *end
	}
	name, order := r.fleet.Name, control.OrderOf(r.req)
	order.Consent = r.consent
	end, err := r.daemon.Run(ctx, name, order, r.progress)
	switch {
	case err != nil && ctx.Err() != nil:
		end = r.ending(journal.Interrupted, fmt.Sprintf("only this command has ended: the daemon goes on, and `rotate pause %s` holds it", name))
		end.Next = "rotatord status " + name
	case err != nil:
		end = r.failure(err)
	}
	return end
}

// takeOver has the run that holds the state step aside for a rollback. That is a
// matter of seconds if it waits or bakes, and otherwise of its members being back.
func (r *run) takeOver(ctx context.Context, busy event.Event) event.Event {
	if end := r.askAhead(ctx); end != nil {
		return *end
	}
	if err := r.ask(ctx, r.fleet, rotation.Rollback); err != nil {
		busy.Message += "\nIt cannot be asked to make way: " + err.Error()
		return busy
	}
	r.person.Events(event.Event{
		Kind: event.Waiting, Time: time.Now(), Fleet: r.fleet.Name, By: r.by,
		Message: "waiting for the running rotation to make way, which it does once every member has its instance and its volumes; " + busy.Message,
	})
	for pause := time.Second; ; pause = min(pause+time.Second/2, 10*time.Second) {
		select {
		case <-time.After(pause):
			if end := r.try(ctx); end.Outcome != journal.Busy {
				return end
			}
			continue
		case <-r.req.Stop:
		case <-ctx.Done():
		}
		end := r.ending(journal.Interrupted, fmt.Sprintf("the rotation stops for your rollback all the same, until that is run or `rotate resume %s` is", r.fleet.Name))
		end.Next = r.req.Command(r.fleet.Name)
		return end
	}
}

// leave saves a resume or a cancel for whoever holds the state.
func (r *run) leave(ctx context.Context, busy event.Event) event.Event {
	if err := r.ask(ctx, r.fleet, r.req.Verb); err != nil {
		return r.failure(err)
	}
	if r.req.Verb == rotation.Cancel {
		busy.Message += "\nYour request is saved: an open rotation will be cancelled before it begins another batch."
	} else {
		busy.Message += "\nYour request is saved: a pause is lifted, and a held rotation goes on with its next run."
	}
	return busy
}

func (r *run) ending(outcome journal.Outcome, message string) event.Event {
	return event.Event{Kind: event.Ended, Time: time.Now(), Fleet: r.fleet.Name, By: r.by, Outcome: outcome, Message: message}
}

func (r *run) failure(err error) event.Event { return app.Unstarted(r.fleet.Name, r.by, err) }
