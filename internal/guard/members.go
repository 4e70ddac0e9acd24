package guard

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rotatord/rotatord/internal/inventory"
)

// Members judges whether the patterns name a fleet: each must match something,
// and no two members may share a key.
func Members(fleet inventory.Fleet, patterns inventory.Patterns) []Finding {
	var findings []Finding
	for _, p := range patterns {
		matches := func(m inventory.Member) bool { _, ok := p.Key(m.Address); return ok }
		if !slices.ContainsFunc(fleet.Members, matches) {
			findings = append(findings, Finding{
				Name: PatternMatchesNothing, Address: p.String(),
				Cause: "no instance in the state has this address; " + existing(fleet.State),
				Fix:   "Correct terraform.instances or terraform.workspace in the fleet's settings",
			})
		}
	}
	for i := 1; i < len(fleet.Members); i++ {
		if a, b := fleet.Members[i-1], fleet.Members[i]; a.Key == b.Key {
			findings = append(findings, Finding{
				Name: DuplicateKey, Address: b.Address,
				Cause: fmt.Sprintf("it has the key %q, as %s does, so one pin would hold both", b.Key, a.Address),
				Fix:   "Make them two fleets, each with its own variables",
			})
		}
	}
	return findings
}

func existing(state inventory.State) string {
	const most = 10
	var addresses []string
	for _, in := range state.Instances {
		addresses = append(addresses, in.Address)
	}
	switch {
	case len(addresses) == 0:
		return "it has no instances at all"
	case len(addresses) > most:
		addresses = append(addresses[:most], fmt.Sprintf("and %d more", len(addresses)-most))
	}
	return "it has " + strings.Join(addresses, ", ")
}
