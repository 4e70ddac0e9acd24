package config

import (
	"cmp"
	"slices"
	"time"
)

// Calendar holds maintenance windows and freeze dates. The zero value is always open.
type Calendar struct {
	Windows []Window // none: any time outside a freeze
	Freezes []Freeze
}

// Window is a weekly time in which batches may start.
type Window struct {
	Days []time.Weekday // on which it opens; none: every day
	// From and To are clock readings, counted from midnight. A To that is not
	// after From is on the next day.
	From, To time.Duration
	Zone     *time.Location // nil: UTC
}

// Freeze is a time in which no batch starts, up to but without Until.
type Freeze struct{ From, Until time.Time }

// Open reports whether a batch may start at t.
func (c Calendar) Open(t time.Time) bool { return c.NextOpen(t).Equal(t) }

// NextOpen returns the first time at or after t at which a batch may start, or the zero time if there is none.
func (c Calendar) NextOpen(t time.Time) time.Time {
	next := c.nextWindow(t)
	for _, f := range slices.SortedFunc(slices.Values(c.Freezes), func(a, b Freeze) int { return a.From.Compare(b.From) }) {
		if !next.Before(f.From) && next.Before(f.Until) {
			next = c.nextWindow(f.Until.In(t.Location()))
		}
	}
	return next
}

func (c Calendar) nextWindow(t time.Time) time.Time {
	if len(c.Windows) == 0 {
		return t
	}
	var first time.Time
	for _, w := range c.Windows {
		if next := w.next(t); !next.IsZero() && (first.IsZero() || next.Before(first)) {
			first = next
		}
	}
	return first
}

// next returns the first time at or after t that lies in the window.
func (w Window) next(t time.Time) time.Time {
	zone, to := cmp.Or(w.Zone, time.UTC), w.To
	if to <= w.From {
		to += day
	}
	// Yesterday's window may still be open, and the spring gap may swallow next week's.
	today := wallClock(t, zone).Truncate(day)
	for i := -1; i <= 14; i++ {
		date := today.AddDate(0, 0, i)
		if len(w.Days) > 0 && !slices.Contains(w.Days, date.Weekday()) {
			continue
		}
		opens, closes := firstReached(date.Add(w.From), zone), firstReached(date.Add(to), zone)
		switch {
		case !closes.After(t) || !closes.After(opens):
		case opens.After(t):
			return opens.In(t.Location())
		default:
			return t
		}
	}
	return time.Time{}
}
