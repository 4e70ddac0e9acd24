package rotation

import (
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/rotation/decide"
	"github.com/rotatord/rotatord/internal/rotation/explain"
)

// What callers hand to an Engine and get from it, so that they import one package.
type (
	Request       = decide.Request
	Verb          = decide.Verb
	UsageError    = decide.UsageError
	Preview       = decide.Preview
	PlannedMember = decide.PlannedMember
	OutMember     = decide.OutMember
	Status        = explain.Status
	Set           = decide.Set
	SetSnapshot   = decide.SetSnapshot
	MemberStatus  = decide.MemberStatus
	Progress      = explain.Progress
)

// The verbs of a Request.
const (
	Now      = decide.Now
	Tick     = decide.Tick
	Replace  = decide.Replace
	Restore  = decide.Restore
	Continue = decide.Continue
	Resume   = decide.Resume
	Rollback = decide.Rollback
	Cancel   = decide.Cancel
)

// Describe says what a step does, in words for a progress line.
func Describe(step journal.Step) string { return decide.Describe(step) }
