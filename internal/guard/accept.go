package guard

import (
	"slices"
	"strings"

	"github.com/rotatord/rotatord/internal/inventory"
)

// Acceptance says that a finding was read, and is meant.
type Acceptance struct {
	Name    string
	Address string // of a resource or of one instance of it; empty for any
}

func (a Acceptance) String() string { return strings.TrimSuffix(a.Name+":"+a.Address, ":") }

// covers takes no module for an address, so that a resource that is added to one is found anew.
func (a Acceptance) covers(f Finding) bool {
	switch {
	case a.Name != f.Name || Leeways[f.Name] == Never:
		return false
	case a.Address == "":
		// Having accepted a script that is careless says nothing of one that wipes a disk.
		return Leeways[f.Name] == ByName && (f.Warning || f.Name != UserDataFormats)
	}
	return a.Address == f.Address || a.Address == inventory.Resource(f.Address)
}

// Accepted is a fleet's accept setting.
type Accepted []Acceptance

// Mark turns the findings that are accepted into warnings that say so.
func (all Accepted) Mark(findings []Finding) []Finding {
	findings = slices.Clone(findings)
	for i, f := range findings {
		if slices.ContainsFunc(all, func(a Acceptance) bool { return a.covers(f) }) {
			findings[i].Warning, findings[i].Accepted = true, true
		}
	}
	return findings
}

// Line writes the setting with more added to it.
func (all Accepted) Line(more ...Acceptance) string {
	var items []string
	for _, a := range slices.Concat(all, more) {
		items = append(items, a.String())
	}
	return Setting("accept", items...)
}

// Unaccepted returns the findings that are still to be shown.
func Unaccepted(findings []Finding) []Finding {
	return slices.DeleteFunc(slices.Clone(findings), func(f Finding) bool { return f.Accepted })
}
