package main

import (
	"encoding/json"
	"io"

	"github.com/rotatord/rotatord/internal/adopt"
	"github.com/rotatord/rotatord/internal/daemon/control"
	"github.com/rotatord/rotatord/internal/event"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/rotation"
	"github.com/rotatord/rotatord/internal/term"
)

// document is everything that --json writes. docs/commands.md describes each.
type document interface {
	rotation.Preview | statusReport | historyReport | snapshotsReport | checkReport | pauseReport | failureReport |
		[]json.RawMessage | event.Event | adopt.Report | build
}

type statusReport struct {
	control.Status
	Schedule string `json:"schedule,omitempty"`
	Daemon   bool   `json:"daemon"`
}

type historyReport struct {
	Fleet     string          `json:"fleet"`
	Rotations []journal.Entry `json:"rotations"`
}

type snapshotsReport struct {
	Fleet string         `json:"fleet"`
	Sets  []rotation.Set `json:"sets"`
}

type checkReport struct {
	Fleet    string          `json:"fleet"`
	Findings []guard.Finding `json:"findings"`
	Accepted []guard.Finding `json:"accepted,omitempty"`
	CanSurge bool            `json:"can_surge"`
}

type pauseReport struct {
	Fleet  string `json:"fleet"`
	Paused bool   `json:"paused"`
}

// failureReport stands in for the report of a fleet that could not be read.
type failureReport struct {
	Fleet string `json:"fleet"`
	Error string `json:"error"`
}

// writeJSON writes a document on one line.
func writeJSON[D document](w io.Writer, doc D) error {
	encoded, err := json.Marshal(doc)
	if err != nil {
		return err
	}
	_, err = w.Write(append(term.ASCII(encoded), '\n'))
	return err
}

// orEmpty makes an empty list [] in JSON, which jq can iterate over, and not null.
func orEmpty[S ~[]E, E any](list S) S {
	if list == nil {
		return S{}
	}
	return list
}
