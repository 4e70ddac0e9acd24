package check

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/terraform/source"
)

// mostAlike is how many findings of a kind are listed before they become one.
const mostAlike = 3

// present makes findings fit to read: each once, with its place in the source
// and the most exact fix, the errors first.
func (f *facts) present(found []guard.Finding) []guard.Finding {
	found = fold(withoutRepeats(found))
	for i := range found {
		if block := f.source.Find(found[i].Address); block != nil {
			f.sharpen(&found[i], block)
			if found[i].File == "" {
				found[i].File, found[i].Line = editable(block).Where(culprits[found[i].Name])
			}
		}
	}
	return slices.Concat(guard.Errors(found), slices.DeleteFunc(found, func(g guard.Finding) bool { return !g.Warning }))
}

// withoutRepeats drops what two rules, or two plans, both found.
func withoutRepeats(found []guard.Finding) []guard.Finding {
	type identity struct{ name, address, cause string }
	seen := map[identity]bool{}
	return slices.DeleteFunc(found, func(g guard.Finding) bool {
		id := identity{g.Name, g.Address, g.Cause}
		if g.Name == guard.UndeclaredVariable {
			id.cause = "" // the scan and the plan word it differently
		}
		repeat := seen[id]
		seen[id] = true
		return repeat
	})
}

// particulars are the words in which the same finding differs between members.
var particulars = regexp.MustCompile(`\b(i|vol|eni)-\w+|\[[^\]]*\]|\b\d+(\.\d+){3}\b|\b[0-9a-f]{4}(:[0-9a-f]*){2,7}`)

// fold makes one finding of many alike, so that a large fleet's one fault does
// not bury its others.
func fold(found []guard.Finding) []guard.Finding {
	type kind struct{ name, block, cause string }
	var kinds []kind
	alike := map[kind][]guard.Finding{}
	for _, g := range found {
		k := kind{g.Name, source.WithoutKeys(g.Address), particulars.ReplaceAllString(g.Cause, "")}
		if alike[k] == nil {
			kinds = append(kinds, k)
		}
		alike[k] = append(alike[k], g)
	}

	var folded []guard.Finding
	for _, k := range kinds {
		group := alike[k]
		// One edit of the block answers a warning, so even a few are said once.
		if len(group) == 1 || len(group) <= mostAlike && !group[0].Warning {
			folded = append(folded, group...)
			continue
		}
		first, others := group[0], group[1:]
		var named []string
		for _, g := range others[:min(len(others), mostAlike)] {
			named = append(named, cmp.Or(g.Address, g.File, "another"))
		}
		first.Cause += "; the same goes for " + strings.Join(named, ", ")
		if rest := len(others) - len(named); rest > 0 {
			first.Cause += fmt.Sprintf(" and %d more", rest)
		}
		folded = append(folded, first)
	}
	return folded
}
