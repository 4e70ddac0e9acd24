package journal

import "time"

// Outcome is how a run or a rotation ended.
type Outcome string

// These end a rotation, and go into the history.
const (
	Finished   Outcome = "finished"
	Staged     Outcome = "staged"
	RolledBack Outcome = "rolled-back" // a batch failed and was undone
	Reverted   Outcome = "reverted"    // on request
	Cancelled  Outcome = "cancelled"
	Salvaged   Outcome = "salvaged" // put back in service after its journal was lost
)

// These leave a rotation open, as the reason of its Hold.
const (
	Limited       Outcome = "limited" // by --batches or --member
	Paused        Outcome = "paused"
	NeedsApproval Outcome = "needs-approval"
	OutsideWindow Outcome = "outside-window"
	Halted        Outcome = "halted"
)

// These end a run, and are never saved.
const (
	UpToDate     Outcome = "up-to-date"
	Refused      Outcome = "refused"
	Invalid      Outcome = "invalid" // the request names something that does not exist
	Declined     Outcome = "declined"
	AwaitsPerson Outcome = "awaits-person" // an earlier run halted, or only a person may act
	InReview     Outcome = "in-review"
	Busy         Outcome = "busy"
	Interrupted  Outcome = "interrupted" // by a signal
	Failed       Outcome = "failed"      // by an error that the next run may get past
)

// Hold is why an open rotation is not moving. An open rotation without one is
// running, or was interrupted.
type Hold struct {
	Outcome Outcome   `json:"outcome"`
	Reason  string    `json:"reason"`
	Since   time.Time `json:"since"`
}

// Entry is a rotation that has ended.
type Entry struct {
	ID       string    `json:"id"`
	Target   string    `json:"target"`
	Previous string    `json:"previous"`
	By       string    `json:"by"`
	Started  time.Time `json:"started"`
	Ended    time.Time `json:"ended"`
	Outcome  Outcome   `json:"outcome"`
	Reason   string    `json:"reason,omitempty"`
	Rotated  []Rotated `json:"rotated,omitempty"`
	// With a Purpose there is neither a Target nor a Previous.
	Purpose Purpose  `json:"purpose,omitempty"`
	Restore *Restore `json:"restore,omitempty"`
}

// Rejection is an AMI that discovery passes over until someone names it.
type Rejection struct {
	AMI    string    `json:"ami"`
	Reason string    `json:"reason"`
	At     time.Time `json:"at"`
}
