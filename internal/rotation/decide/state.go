package decide

import (
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/image"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/tfvars"
)

// State is where a run stands. A run begins with nothing but its Request.
type State struct {
	Request Request
	// Record is the rotation that the run works on, or nil. It is never changed
	// in place: Advance returns a state with a new one.
	Record       *journal.Rotation
	LastSeen     journal.LastSeen
	Preparations journal.Preparations
	Memory
}

// Memory is what one process has established, and a crash forgets.
type Memory struct {
	Loaded bool   // the store could be read
	Damage string // how the journal is torn
	// Found is the pending request that the run began with.
	Found    journal.PendingRequest
	Admitted bool
	Resumed  bool // an earlier run opened the rotation
	Opened   bool // the rotation is in the journal
	Closed   bool // and has left it again
	// Target is the image of the rotation, and Choice what discovery made of the others.
	Target image.Image
	Choice image.Choice
	// Superseded is the open rotation that a rollback ends.
	Superseded *journal.Entry
	// Proposes says that the rotation is only offered for review.
	Proposes bool
	// Lacking says that the state has lost some members.
	Lacking bool
	// Ungrouped lists the members that a mend has put back with no record of their target groups.
	Ungrouped []string

	Confirmed bool
	Announced bool
	Moved     bool // this run has ended a batch
	Changed   bool // this run may have changed AWS, state or tfvars

	// Looked says that no step has been taken since the last look.
	Looked bool
	// Synced says that the checkout has been at the remote's head since the last batch.
	Synced bool
	// Cleared says that the preflight has passed on the files as they are now,
	// and Staged holds the values whose staging it rehearsed.
	Cleared bool
	Staged  tfvars.Values
	// Gated says that the fleet is fit for the next batch. Last and Sick come with that.
	Gated bool
	Last  []string
	Sick  []string
	// Ready says that the batch has its saved plan or, in a surge, its last health check.
	Ready bool
	// HookSpent says that an earlier run's before_stop explains no failed check.
	HookSpent bool

	// Woken is the step whose wait was just cut short, so that a person can be answered.
	Woken journal.Step
	// Failure is the failed step that has yet to be answered.
	Failure     *Failure
	Retries     int // of the step that keeps failing
	StaleWrites int // in a row
	// Rejected says that this run has rejected its image.
	Rejected bool
	// Setback ends the run once the batch is undone. A later run tries again, so it is not for the record.
	Setback *Ending
	// Findings are those that made the batch turn back.
	Findings []guard.Finding
	// Unspared says that the others' health did.
	Unspared bool

	// Idle is how the run ends, if it has no rotation to work on and the fleet is sound.
	Idle *Ending
	// Parting is the decision to end, which waited while members were brought back.
	Parting *Decision
	// Ended is how the run has ended, and Restored says that it has since tried to take its preparations back.
	Ended    *Ending
	Restored bool
}

// Ending is how a run ends.
type Ending struct {
	Outcome  journal.Outcome
	Reason   string
	Findings []guard.Finding
	// These two stand in for what the report would say by itself.
	Situation []string
	Next      string
	// Stranded holds the members that a rejection leaves on the wrong image.
	Stranded map[string]bool
}

// Batch returns the batch in flight, or nil.
func (s State) Batch() *journal.Batch {
	if s.Record == nil {
		return nil
	}
	return s.Record.Batch
}

// Mending reports whether the rotation only puts members back in service.
func (s State) Mending() bool {
	return s.Record != nil && s.Record.Ending != nil && s.Record.Ending.Outcome == journal.Salvaged
}

// Mends reports whether that is all that the batch in flight does.
func (s State) Mends() bool { return s.Mending() || s.Batch() != nil && s.Batch().Mends }
