// Package event describes what happens in a rotation. The terminal, the log,
// Slack and the metrics all read the same events.
package event

import (
	"time"

	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/journal"
)

// Kind says what happened, and so which fields of an Event are set.
type Kind string

const (
	// NewImage: discovery found a Target that the variables do not have yet.
	NewImage Kind = "new-image"
	// Started and Resumed: Members lists all that the rotation has yet to move.
	// Message is set if it only puts them back in service, and Situation if a plain apply would do harm meanwhile.
	Started Kind = "started"
	Resumed Kind = "resumed"
	// StepStarted and StepDone: Step, and Batch with its Members if the step
	// belongs to one. StepDone has Took.
	StepStarted Kind = "step-started"
	StepDone    Kind = "step-done"
	// Waiting: Message says what a step is waiting for. It is sent when that changes.
	Waiting Kind = "waiting"
	// BatchDone: Batch, Took, and its Members with their timings.
	BatchDone Kind = "batch-done"
	// BatchFailed: Message says why Batch is being undone.
	BatchFailed Kind = "batch-failed"
	// Warning: Message, or Findings.
	Warning Kind = "warning"
	// Scheduled: a Notice of EC2's, which every tick repeats. Message says what it means and what rotatord
	// will do about it, and Next what a person can. Urgent says that a replacement which is meant to come first will not.
	Scheduled Kind = "scheduled-event"
	// Ended closes every run, with Outcome, Message, Next and maybe Findings.
	// Members lists those rotated so far, and Took counts from the rotation's start.
	Ended Kind = "ended"
)

// Event is one thing that happened. Its text may come from AWS or from a hook,
// so a reader must not let it act as markup.
type Event struct {
	Kind     Kind      `json:"kind"`
	Time     time.Time `json:"time"`
	Fleet    string    `json:"fleet"`
	Rotation string    `json:"rotation,omitempty"` // its id, once there is one
	By       string    `json:"by,omitempty"`

	// With a Purpose, the rotation has neither a Target nor a Previous.
	Purpose journal.Purpose `json:"purpose,omitempty"`

	Target     string `json:"target,omitempty"`
	TargetName string `json:"target_name,omitempty"`
	Previous   string `json:"previous,omitempty"`
	Back       bool   `json:"back,omitempty"` // the rotation is a rollback
	Done       int    `json:"done"`           // members moved so far
	Total      int    `json:"total"`          // those, and the ones to come; 0 until the run has read the fleet

	Batch   int               `json:"batch,omitempty"`
	Step    journal.Step      `json:"step,omitempty"`
	Members []journal.Rotated `json:"members,omitempty"`
	Took    time.Duration     `json:"took_ns,omitempty"`

	Notice *journal.Notice `json:"scheduled_event,omitempty"`
	Urgent bool            `json:"urgent,omitempty"`

	Outcome  journal.Outcome `json:"outcome,omitempty"`
	Message  string          `json:"message,omitempty"`
	Findings []guard.Finding `json:"findings,omitempty"`
	// Situation says, a line each, which members serve and where each volume
	// is. It comes with a run that ends badly, or leaves something behind.
	Situation []string `json:"situation,omitempty"`
	// Next is the command that a person would run next.
	Next string `json:"next,omitempty"`
}

// Sink receives events. It must return at once: a rotation waits for it.
type Sink func(Event)

// Tee returns a sink that passes each event to all of the given ones.
func Tee(sinks ...Sink) Sink {
	return func(e Event) {
		for _, sink := range sinks {
			sink(e)
		}
	}
}
