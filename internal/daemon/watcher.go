package daemon

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/daemon/metrics"
	"github.com/rotatord/rotatord/internal/event"
	"github.com/rotatord/rotatord/internal/journal"
)

const (
	// lookEvery bounds how long a rotation whose host has died goes unnoticed,
	// and how late a run is after the clock has jumped.
	lookEvery   = time.Minute
	lookTimeout = 30 * time.Second
)

// watcher is the daemon's mind on one fleet.
type watcher struct {
	name string
	wake chan struct{}
	// trouble is the last error in reading the journal. It is logged once.
	trouble string

	mu     sync.Mutex
	agenda agenda
	seen   sighting
	runs   int // under way or queued
	ends   int // runs that have ended
}

func newWatcher(name string) *watcher {
	return &watcher{name: name, wake: make(chan struct{}, 1)}
}

// nudge has the watcher look again at once.
func (w *watcher) nudge() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

// wallClock has no monotonic reading, which stands still while a machine sleeps.
func wallClock() time.Time { return time.Now().Round(0) }

// outlook says whether the fleet is running, and when it runs next.
func (w *watcher) outlook(f config.Fleet) (running bool, next time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	now := wallClock()
	w.agenda.follow(f, now)
	if w.runs > 0 {
		return true, after(f, now)
	}
	_, next = w.agenda.next(f, w.seen, now)
	return false, next
}

func (d *daemon) watch(w *watcher) {
	for !d.retire(w) {
		pause := lookEvery
		s := d.current()
		if f, ok := s.fleet(w.name); ok {
			if next := d.attend(w, s, f); !next.IsZero() {
				pause = min(pause, time.Until(next))
			}
		}
		select {
		case <-d.open.Done():
			return
		case <-w.wake:
		case <-time.After(pause):
		}
	}
}

// retire removes a watcher whose fleet has left the settings, once its runs have ended.
func (d *daemon) retire(w *watcher) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	w.mu.Lock()
	defer w.mu.Unlock()
	if _, ok := d.settings.fleet(w.name); ok || w.runs > 0 {
		return false
	}
	delete(d.watchers, w.name)
	d.metrics.Forget(w.name)
	return true
}

// attend reads a fleet's journal, starts the run that is due, and otherwise
// returns when the next one is.
func (d *daemon) attend(w *watcher, s *settings, f config.Fleet) time.Time {
	w.mu.Lock()
	ends := w.ends
	w.mu.Unlock()
	seen, err := d.look(s, f)
	if err == nil {
		w.trouble = ""
	} else if err.Error() != w.trouble && d.open.Err() == nil {
		w.trouble = err.Error()
		d.log.Warn("cannot read the journal", zap.String("fleet", f.Name), zap.Error(err))
	}

	w.mu.Lock()
	if w.ends != ends { // A run has outdated the reading, and has nudged.
		w.mu.Unlock()
		return time.Time{}
	}
	now := wallClock()
	w.agenda.follow(f, now)
	if err == nil {
		w.seen = seen
		w.agenda.see(f, seen, now)
	}
	req, at := w.agenda.next(f, w.seen, now)
	seen, idle := w.seen, w.runs == 0
	w.mu.Unlock()

	due := idle && !at.IsZero() && !at.After(now)
	if due {
		// This fails only if the fleet or the daemon is on its way out.
		_ = d.start(f.Name, task{req: req, sink: func(event.Event) {}})
	}
	running, next := w.outlook(f)
	d.metrics.Set(f.Name, metrics.Fleet{LastSeen: seen.lastSeen, Open: seen.open, Hold: seen.hold, Running: running, NextRun: next})
	if due || !idle {
		return time.Time{}
	}
	return at
}

func (d *daemon) look(s *settings, f config.Fleet) (seen sighting, err error) {
	defer d.contain(f.Name, func(fault error) { err = fault })
	ctx, cancel := context.WithTimeout(d.open, lookTimeout)
	defer cancel()
	j, err := s.fleets.Journal(ctx, f)
	if err != nil {
		return seen, err
	}
	switch r, err := j.Load(ctx); {
	case errors.Is(err, journal.ErrTorn):
		seen.open = true
	case err != nil:
		return seen, err
	case r != nil:
		seen.open, seen.hold = true, r.Hold
		if r.Hold != nil {
			pending, err := j.Pending(ctx)
			if err != nil {
				return seen, err
			}
			seen.requested = pending.Rotation == r.ID && (pending.Resume || pending.Cancel)
		}
	}
	// A torn one is as good as none: the next run writes another.
	if seen.lastSeen, err = j.LastSeen(ctx); err != nil && !errors.Is(err, journal.ErrTorn) {
		return seen, err
	}
	left, err := j.Preparations(ctx)
	if err != nil && !errors.Is(err, journal.ErrTorn) {
		return seen, err
	}
	seen.prepared = left.Any()
	// A journal that has gone missing must be told of now, and not at the next tick.
	seen.open = seen.open || seen.lastSeen.Trail != nil
	return seen, nil
}

// contain, when deferred, keeps one fleet's panic from ending the others' rotations.
func (d *daemon) contain(fleet string, report func(error)) {
	if cause := recover(); cause != nil {
		err := fmt.Errorf("a bug in rotatord, whose log has the stack: %v", cause)
		d.log.Error("panic", zap.String("fleet", fleet), zap.Error(err), zap.Stack("stack"))
		report(err)
	}
}
