package daemon

import (
	"errors"
	"sync/atomic"
	"time"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/daemon/control"
	"github.com/rotatord/rotatord/internal/event"
	"github.com/rotatord/rotatord/internal/eventlog"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/rotation"
)

var errStopping = errors.New("the daemon is stopping, and starts nothing new")

// task is a run that has been asked for.
type task struct {
	req     rotation.Request
	person  bool
	consent *control.Consent
	sink    event.Sink // of whoever follows the run
}

// run is a task under way.
type run struct {
	task
	d        *daemon
	watcher  *watcher
	settings *settings
	fleet    config.Fleet
	ticket   *ticket

	progressed atomic.Bool
	rotation   atomic.Pointer[string] // its id, which a panic would lose
}

// start begins a run in the background.
func (d *daemon) start(name string, t task) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	f, ok := d.settings.fleet(name)
	if !ok {
		return unknownFleet(d.settings, name)
	}
	if d.open.Err() != nil {
		return errStopping
	}
	r := &run{task: t, d: d, watcher: d.watchers[name], settings: d.settings, fleet: f, ticket: &ticket{
		fleet: name, person: t.person, urgent: t.req.Verb == rotation.Rollback || t.req.Verb == rotation.Cancel,
	}}
	r.watcher.mu.Lock()
	r.watcher.runs++
	r.watcher.mu.Unlock()
	d.runs.Go(func() { r.finish(r.execute()) })
	return nil
}

func (r *run) execute() (end event.Event) {
	d, name := r.d, r.fleet.Name
	defer d.contain(name, func(fault error) { end = r.ending(journal.Failed, fault.Error()) })

	var err error
	if r.ticket.state, err = r.settings.fleets.StateKey(d.ctx, r.fleet); err != nil {
		// Good enough for queueing: the run itself takes the state's real lock.
		r.ticket.state = r.fleet.Terraform.Dir + "\x00" + r.fleet.Terraform.Workspace
	}
	err = d.queue.enter(d.open, r.ticket, func(reason string) {
		r.sink(event.Event{Kind: event.Waiting, Time: time.Now(), Fleet: name, Message: "waiting for " + reason})
	})
	if errors.Is(err, errBusy) {
		return r.ending(journal.Busy, err.Error())
	}
	if d.open.Err() != nil {
		return r.ending(journal.Interrupted, errStopping.Error())
	}
	// The wait may have been long, and a reload may have come in it.
	s := d.current()
	f, ok := s.fleet(name)
	if !ok {
		return r.ending(journal.Invalid, unknownFleet(s, name).Error())
	}
	r.settings, r.fleet = s, f

	req := r.req
	req.Stop = d.open.Done()
	var excess string
	if r.consent != nil {
		req.Confirm = func(p rotation.Preview) bool {
			excess = r.consent.Excess(p)
			return excess == ""
		}
	}
	end = s.fleets.Run(d.ctx, f, req, r.progress)
	if end.Outcome == journal.Declined && excess != "" {
		// Declined would exit 0, as if the person had said no.
		end.Outcome, end.Message = journal.Refused, excess+"; nothing was changed"
		end.Next = req.Command(name)
	}
	if end.Outcome == journal.Interrupted && end.Rotation != "" {
		// Whoever reads this in Slack did not send the signal, and need do nothing.
		end.Message += "\nThe daemon is stopping, and continues the rotation when it starts again."
		end.Next = "rotatord status " + name
	}
	return end
}

func (r *run) ending(outcome journal.Outcome, message string) event.Event {
	e := event.Event{
		Kind: event.Ended, Time: time.Now(), Fleet: r.fleet.Name, By: r.req.By,
		Outcome: outcome, Message: message, Next: "rotatord status " + r.fleet.Name,
	}
	if id := r.rotation.Load(); id != nil {
		e.Rotation = *id
	}
	return e
}

func (r *run) progress(e event.Event) {
	switch e.Kind {
	case event.Ended:
		return // finish tells of it, once the fleet is free again.
	case event.Started, event.Resumed:
		r.rotation.Store(&e.Rotation)
		r.d.queue.rotating(r.ticket)
		r.watcher.nudge()
	case event.BatchDone:
		r.progressed.Store(true)
		r.watcher.nudge()
	}
	r.publish(e)
	r.sink(e)
}

func (r *run) publish(e event.Event) {
	eventlog.Write(r.d.log, e)
	r.d.metrics.Sink(e)
	r.settings.slack(e)
}

// finish publishes the end before the next run can publish its start, and
// frees the fleet before the follower hears of it and asks for more.
func (r *run) finish(end event.Event) {
	r.publish(end)
	w := r.watcher
	w.mu.Lock()
	w.agenda.ended(r.fleet, r.req.Verb, end.Outcome, r.progressed.Load(), wallClock())
	w.runs--
	w.ends++
	w.mu.Unlock()
	r.d.queue.leave(r.ticket)
	w.nudge()
	r.sink(end)
}
