package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/rotatord/rotatord/internal/app"
	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/journal"
)

// exitCode is how the process ends. As an error, it says that the command has
// already explained itself.
type exitCode int

const (
	exitOK      exitCode = 0 // done, or nothing to do
	exitFailed  exitCode = 1 // rolled back or not
	exitUsage   exitCode = 2 // wrong usage or settings
	exitRefused exitCode = 3 // and nothing was changed
	exitWaiting exitCode = 4 // paused, waiting or busy
)

func (c exitCode) Error() string { return fmt.Sprintf("exit code %d", int(c)) }

func (c exitCode) err() error {
	if c == exitOK {
		return nil
	}
	return c
}

// worst returns the code that most needs a person.
func worst(a, b exitCode) exitCode {
	rank := []exitCode{exitOK, exitWaiting, exitRefused, exitUsage, exitFailed}
	return rank[max(slices.Index(rank, a), slices.Index(rank, b))]
}

func exitForOutcome(o journal.Outcome) exitCode {
	switch o {
	case journal.Finished, journal.UpToDate, journal.Reverted, journal.Cancelled, journal.Declined:
		return exitOK
	case journal.Invalid:
		return exitUsage
	case journal.Refused:
		return exitRefused
	case journal.Staged, journal.Limited, journal.Paused, journal.NeedsApproval, journal.OutsideWindow,
		journal.InReview, journal.Busy, journal.Interrupted, journal.AwaitsPerson:
		return exitWaiting
	}
	return exitFailed // also for an outcome that only a newer daemon knows
}

func exitForFindings(findings []guard.Finding) exitCode {
	if len(guard.Errors(findings)) > 0 {
		return exitRefused
	}
	return exitOK
}

func exitFor(err error) exitCode {
	var (
		code     exitCode
		usage    *usageError
		settings *config.Error
	)
	switch {
	case err == nil:
		return exitOK
	case errors.As(err, &code):
		return code
	case errors.As(err, &usage), errors.As(err, &settings):
		return exitUsage
	}
	return exitForOutcome(app.OutcomeOf(err))
}

// usageError is a mistake on the command line.
type usageError struct {
	error
	command string // whose help would help, if any
}

func (e *usageError) Unwrap() error { return e.error }

func misuse(err error) error { return &usageError{error: err} }
