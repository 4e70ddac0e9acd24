package daemon

import (
	"slices"
	"time"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/rotation"
)

const (
	firstRetry   = time.Minute
	longestRetry = 30 * time.Minute
	// windowPause keeps a window that is just closing from causing a busy loop.
	windowPause = time.Second
	// restorePause is the time between tries to take a preparation back.
	restorePause = 5 * time.Minute
)

// sighting is what a fleet's journal held.
type sighting struct {
	lastSeen journal.LastSeen
	open     bool // a torn or lost journal counts as open
	hold     *journal.Hold
	// requested says that a person has asked to resume or cancel the held rotation,
	// and that no run has done so: the state was busy.
	requested bool
	// prepared says that a run has yet to take a preparation back.
	prepared bool
}

func (s sighting) heldBy(o journal.Outcome) bool { return s.hold != nil && s.hold.Outcome == o }

// agenda decides when a fleet runs next. It does no I/O and reads no clock.
type agenda struct {
	schedule *config.Schedule // the one that due comes from
	due      time.Time        // of the next scheduled tick; zero if there is none
	// caughtUp says that the time before the daemon's start is accounted for.
	caughtUp bool
	// owed says that a tick could not do its work, and is to be repeated; and
	// needsWindow, that it waits for a window.
	owed, needsWindow bool

	notBefore time.Time // holds back all but scheduled ticks
	backoff   time.Duration
	restoreAt time.Time
}

func after(f config.Fleet, t time.Time) time.Time {
	if f.Schedule == nil {
		return time.Time{}
	}
	return f.Schedule.Next(t)
}

// follow takes in a fleet's settings. A reload loses no tick that is due,
// unless it takes the schedule away.
func (a *agenda) follow(f config.Fleet, now time.Time) {
	if f.Schedule == a.schedule {
		return
	}
	a.schedule = f.Schedule
	if f.Schedule == nil {
		a.due, a.owed = time.Time{}, false
	} else if a.due.IsZero() || a.due.After(now) {
		a.due = f.Schedule.Next(now)
	}
}

// see takes in a fleet's journal.
func (a *agenda) see(f config.Fleet, s sighting, now time.Time) {
	// A fleet that was never checked has missed nothing: installing the daemon
	// must not start a rotation at noon.
	if checked := s.lastSeen.Checked; !a.caughtUp && f.Schedule != nil && !checked.IsZero() && !checked.After(now) {
		a.due = after(f, checked)
		behind := slices.ContainsFunc(s.lastSeen.Members, func(m journal.SeenMember) bool { return m.Behind })
		mayRetire := f.Rollout.OnRetirement == config.ReplaceRetiring && len(s.lastSeen.Notices) > 0
		if !f.Calendar.Open(checked) && (behind || mayRetire) {
			a.owed, a.needsWindow = true, true
		}
	}
	a.caughtUp = true
	if s.open {
		a.owed = false
	}
	if s.heldBy(journal.Halted) && !a.due.After(now) {
		a.due = after(f, now)
	}
}

// next returns the next run and its time, which is zero if none is planned.
func (a *agenda) next(f config.Fleet, s sighting, now time.Time) (rotation.Request, time.Time) {
	req, at := a.planned(f, s, now)
	// Any run takes preparations back. Where nothing is to be continued, this one does no more.
	if s.prepared && (!s.open || s.hold != nil) && (at.IsZero() || at.After(now) && at.After(a.restoreAt)) {
		req, at = rotation.Request{Verb: rotation.Continue, By: "daemon"}, now
		if a.restoreAt.After(now) {
			at = a.restoreAt
		}
	}
	return req, at
}

func (a *agenda) planned(f config.Fleet, s sighting, now time.Time) (rotation.Request, time.Time) {
	if s.heldBy(journal.Halted) && !s.requested {
		return rotation.Request{}, time.Time{}
	}
	soonest := now
	if a.notBefore.After(now) {
		soonest = a.notBefore
	}
	var at time.Time
	switch {
	case s.open && s.hold == nil, s.requested, a.owed && !a.needsWindow:
		at = soonest
	case s.heldBy(journal.OutsideWindow), a.owed:
		at = f.Calendar.NextOpen(soonest)
	}
	tick := rotation.Request{Verb: rotation.Tick, By: "schedule"}
	if at.IsZero() || at.After(now) && !a.due.IsZero() && a.due.Before(at) {
		return tick, a.due
	}
	if !s.open {
		return tick, at
	}
	return rotation.Request{Verb: rotation.Continue, By: "daemon"}, at
}

// ended takes in a run, a person's too, and whether it finished a batch.
func (a *agenda) ended(f config.Fleet, verb rotation.Verb, outcome journal.Outcome, progressed bool, now time.Time) {
	if verb == rotation.Tick {
		// Ticks that fell due meanwhile are dropped, not queued.
		a.caughtUp, a.due = true, after(f, now)
		a.needsWindow = outcome == journal.OutsideWindow
		a.owed = f.Schedule != nil && slices.Contains([]journal.Outcome{
			journal.Failed, journal.Busy, journal.Interrupted, journal.InReview, journal.OutsideWindow,
		}, outcome)
	}

	if progressed {
		a.backoff = 0
	}
	pause := firstRetry
	switch outcome {
	case journal.Finished, journal.Staged, journal.RolledBack, journal.Reverted, journal.Cancelled:
		// An owed tick would begin again what a person may just have ended.
		a.owed, a.backoff = false, 0
	case journal.Failed, journal.Refused, journal.InReview:
		a.backoff = min(max(firstRetry, 2*a.backoff), longestRetry)
		pause = a.backoff
	case journal.OutsideWindow:
		a.backoff, pause = 0, windowPause
	case journal.UpToDate:
		a.backoff = 0
	}
	a.notBefore, a.restoreAt = now.Add(pause), now.Add(restorePause)
}
