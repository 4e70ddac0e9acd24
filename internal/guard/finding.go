package guard

import (
	"fmt"
	"slices"
)

// Finding is one reason to refuse or to warn.
type Finding struct {
	// Name is stable, and has a section in docs/findings.md.
	Name    string `json:"name"`
	Warning bool   `json:"warning"`
	Address string `json:"address,omitempty"`
	File    string `json:"file,omitempty"`
	Line    int    `json:"line,omitempty"`
	// Cause says what is wrong and what would be lost.
	Cause string `json:"cause"`
	// Fix says what to do about it.
	Fix string `json:"fix"`
	// Snippet is the HCL or the command that Fix speaks of.
	Snippet string `json:"snippet,omitempty"`
	// Accepted marks one that the fleet's settings accept. It counts as a warning, and is not shown.
	Accepted bool `json:"accepted,omitempty"`
}

func (f Finding) String() string {
	if f.Address == "" {
		return fmt.Sprintf("%s. %s.", f.Cause, f.Fix)
	}
	return fmt.Sprintf("%s: %s. %s.", f.Address, f.Cause, f.Fix)
}

// Errors returns the findings that forbid a rotation.
func Errors(findings []Finding) []Finding {
	return slices.DeleteFunc(slices.Clone(findings), func(f Finding) bool { return f.Warning })
}
