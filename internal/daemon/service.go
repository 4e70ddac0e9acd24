package daemon

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/daemon/control"
	"github.com/rotatord/rotatord/internal/event"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/rotation"
)

// service is the daemon as the control socket sees it.
type service struct{ d *daemon }

func (s *settings) names() []string {
	names := make([]string, len(s.Fleets))
	for i, f := range s.Fleets {
		names[i] = f.Name
	}
	return names
}

func unknownFleet(s *settings, name string) error {
	return &control.Error{Usage: true, Message: fmt.Sprintf(
		"the daemon has no fleet %q, only %s; if you have added it to %s, reload the daemon",
		name, strings.Join(s.names(), ", "), s.Path)}
}

func (s service) find(name string) (Fleets, config.Fleet, error) {
	current := s.d.current()
	f, ok := current.fleet(name)
	if !ok {
		return nil, f, unknownFleet(current, name)
	}
	return current.fleets, f, nil
}

func (s service) Info() control.Info {
	current := s.d.current()
	return control.Info{Version: s.d.opts.Version, PID: os.Getpid(), Settings: current.Path, Fleets: current.names()}
}

func (s service) Start(name string, order control.Order, by string, sink event.Sink) error {
	err := s.d.start(name, task{req: order.Request(by), person: true, consent: order.Consent, sink: sink})
	if errors.Is(err, errStopping) { // Nothing has failed: it ends as a queued run would.
		sink(event.Event{Kind: event.Ended, Time: time.Now(), Fleet: name, By: by, Outcome: journal.Interrupted, Message: err.Error()})
		return nil
	}
	return err
}

func (s service) Preview(ctx context.Context, name string, req rotation.Request) (rotation.Preview, error) {
	fleets, f, err := s.find(name)
	if err != nil {
		return rotation.Preview{}, err
	}
	return fleets.Preview(ctx, f, req)
}

func (s service) Status(ctx context.Context, name string) (status control.Status, err error) {
	fleets, f, err := s.find(name)
	if err != nil {
		return status, err
	}
	if status.Status, err = fleets.Status(ctx, f); err != nil {
		return status, err
	}
	s.d.mu.Lock()
	defer s.d.mu.Unlock()
	if f, ok := s.d.settings.fleet(name); ok { // A reload may have come meanwhile.
		status.Running, status.NextRun = s.d.watchers[name].outlook(f)
	}
	return status, nil
}

func (s service) Check(ctx context.Context, name string) ([]guard.Finding, error) {
	fleets, f, err := s.find(name)
	if err != nil {
		return nil, err
	}
	return fleets.Check(ctx, f)
}

func (s service) History(ctx context.Context, name string) ([]journal.Entry, error) {
	fleets, f, err := s.find(name)
	if err != nil {
		return nil, err
	}
	j, err := fleets.Journal(ctx, f)
	if err != nil {
		return nil, err
	}
	return j.History(ctx)
}

func (s service) Snapshots(ctx context.Context, name string) ([]rotation.Set, error) {
	fleets, f, err := s.find(name)
	if err != nil {
		return nil, err
	}
	return fleets.Snapshots(ctx, f)
}

func (s service) Pause(ctx context.Context, name, by string) error {
	fleets, f, err := s.find(name)
	if err != nil {
		return err
	}
	return fleets.Pause(ctx, f, by)
}

func (s service) Ask(ctx context.Context, name string, verb rotation.Verb, by string) error {
	fleets, f, err := s.find(name)
	if err != nil {
		return err
	}
	return fleets.Ask(ctx, f, verb, by)
}
