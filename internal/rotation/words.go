package rotation

import (
	"fmt"
	"maps"
	"slices"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/plain"
	"github.com/rotatord/rotatord/internal/tfvars"
)

// differences says how two sets of values differ, a phrase each.
func differences(f config.Fleet, from, to tfvars.Values) []string {
	var all []string
	if from.New != to.New {
		all = append(all, fmt.Sprintf("%s set to %s", f.TFVars.New, to.New))
	}
	for _, key := range sortedKeys(from.Pins, to.Pins) {
		switch was, now := from.Pins[key], to.Pins[key]; {
		case now == "":
			all = append(all, fmt.Sprintf("%s unpinned from %s", plain.Line(key), plain.Line(was)))
		case was != now:
			all = append(all, fmt.Sprintf("%s pinned to %s", plain.Line(key), plain.Line(now)))
		}
	}
	return all
}

// sortedKeys returns the member keys of some maps, each once.
func sortedKeys(byKey ...map[string]string) []string {
	var keys []string
	for _, m := range byKey {
		keys = slices.AppendSeq(keys, maps.Keys(m))
	}
	slices.SortFunc(keys, inventory.CompareKeys)
	return slices.Compact(keys)
}
