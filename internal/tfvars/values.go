// Package tfvars reads and edits Terraform variable files. An edit changes the
// bytes of the two values that rotatord owns and no others.
package tfvars

import (
	"errors"
	"maps"
)

// Values are a fleet's two variables.
type Values struct {
	// New is the AMI of every member that is not pinned.
	New string `json:"new"`
	// Pins maps a member's key to the AMI that it stays on.
	Pins map[string]string `json:"pins,omitempty"`
}

// Equal reports whether both give every member the same AMI in the same way.
func (v Values) Equal(w Values) bool { return v.New == w.New && maps.Equal(v.Pins, w.Pins) }

// AMI returns the AMI that the values give a member.
func (v Values) AMI(key string) string {
	if ami, pinned := v.Pins[key]; pinned {
		return ami
	}
	return v.New
}

// Edit is one change of the values.
type Edit struct {
	From, To Values
	// Message describes the change as a commit message does.
	Message string
	// Urgent says that a member is down until the edit is made. It is then made
	// locally even if it cannot be published yet.
	Urgent bool
}

// ErrStale means that nothing was written, because the file or its repository
// has changed since the edit was decided on.
var ErrStale = errors.New("the variables changed in the meantime")
