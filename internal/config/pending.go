package config

import "time"

// Template is a string that may refer to ${member.…}.
type Template struct{}

// Schedule is a cron schedule.
type Schedule struct{}

// Calendar holds maintenance windows and freeze dates. The zero value is always open.
type Calendar struct{}

// Open reports whether a batch may start at t.
func (Calendar) Open(time.Time) bool { return true }

// NextOpen returns the first time at or after t at which a batch may start, or the zero time if there is none.
func (Calendar) NextOpen(t time.Time) time.Time { return t }
