package check

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/plain"
	"github.com/rotatord/rotatord/internal/terraform/source"
)

// mostAlike is how many errors of a kind are listed before they become one.
const mostAlike = 3

// present makes findings fit to read: each once, with its place in the source
// and the most exact fix that is safe, the errors first.
func (f *facts) present(found []guard.Finding) []guard.Finding {
	found = f.withoutEchoes(withoutRepeats(f.blameDeferred(found)))
	apply := guard.Apply{Plan: f.Plain, Command: f.applyLine, Fleet: f.settings.Name, Replacing: keepsImages(f.Inspection)}
	found = fold(guard.Advise(f.settings.Accept.Mark(found), f.Fleet, apply))
	for i := range found {
		if block := f.source.Find(found[i].Address); block != nil {
			f.tailor(&found[i], block)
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

var (
	// A volume that is replaced, or an instance that is gone or moves, changes all that refers to it.
	roots  = []string{guard.VolumeDestroyed, guard.VolumeZoneFromInstance, guard.DeferredDataSource, guard.MemberDown, guard.ZoneChanges}
	echoes = []string{guard.PendingTouchesFleet, guard.PendingNotSeparable, guard.AttachmentNotRestored, guard.AttachmentChanged}
)

// withoutEchoes drops what may only follow from a graver error. Whatever does
// not is found again once that is mended.
func (f *facts) withoutEchoes(found []guard.Finding) []guard.Finding {
	if slices.ContainsFunc(found, func(g guard.Finding) bool { return slices.Contains(roots, g.Name) }) {
		return slices.DeleteFunc(found, func(g guard.Finding) bool { return slices.Contains(echoes, g.Name) })
	}
	// An attachment changes along with its instance.
	pending, follows := map[string]bool{}, map[string]bool{}
	for _, g := range found {
		pending[g.Address] = pending[g.Address] || g.Name == guard.PendingTouchesFleet
	}
	for _, m := range f.Fleet.Members {
		for _, a := range m.Attachments {
			follows[a.Address] = pending[m.Address]
		}
	}
	return slices.DeleteFunc(found, func(g guard.Finding) bool { return g.Name == guard.PendingTouchesFleet && follows[g.Address] })
}

// particulars are the words in which the same finding differs between members.
var particulars = regexp.MustCompile(`\b(i|vol|eni|subnet|ami)-\w+|\[[^\]]*\]|\b\d+(\.\d+){3}\b|\b[0-9a-f]{4}(:[0-9a-f]*){2,7}|\b[a-z]{2}(-[a-z]+)+-\d[a-z]\b|^member \S+`)

// additive lists the findings whose snippet mends one member, so that a folded one needs them all.
var additive = []string{
	guard.DeleteOnTermination, guard.UnmanagedDisk, guard.UnmanagedAddress, guard.UnmanagedInterface, guard.NotPermitted,
	guard.ImageUnavailable, guard.ImageNotAllowed, guard.PendingTouchesFleet, guard.PendingNotSeparable,
}

// fold makes one finding of many alike, so that a large fleet's one fault does
// not bury its others.
func fold(found []guard.Finding) (folded []guard.Finding) {
	type kind struct {
		name, cause, fix  string
		warning, accepted bool
	}
	for _, alike := range grouped(found, func(g guard.Finding) kind {
		// Like changes can need unlike commands, and each command needs its own caution.
		fix := plain.When(g.Name == guard.PendingTouchesFleet || g.Name == guard.PendingNotSeparable, g.Fix)
		return kind{g.Name, particulars.ReplaceAllString(g.Cause, ""), fix, g.Warning, g.Accepted}
	}) {
		// A few blocks each get their own place and fix, and so does every one that is accepted by itself.
		blocks := grouped(alike, func(g guard.Finding) string { return source.WithoutKeys(g.Address) })
		if len(blocks) > mostAlike && guard.Leeways[alike[0].Name] != guard.ByAddress {
			blocks = [][]guard.Finding{alike}
		}
		for _, group := range blocks {
			// One edit of the block answers a warning, so even a few are said once.
			if len(group) == 1 || len(group) <= mostAlike && !group[0].Warning {
				folded = append(folded, group...)
			} else {
				folded = append(folded, merge(group))
			}
		}
	}
	return folded
}

func merge(group []guard.Finding) guard.Finding {
	first, others := group[0], group[1:]
	var named []string
	for _, g := range others[:min(len(others), mostAlike)] {
		named = append(named, cmp.Or(g.Address, g.File, "another"))
	}
	first.Cause += "; the same goes for " + strings.Join(named, ", ")
	if rest := len(others) - len(named); rest > 0 {
		first.Cause += fmt.Sprintf(" and %d more", rest)
	}
	if slices.Contains(additive, first.Name) {
		var snippets []string
		for _, same := range grouped(group, func(g guard.Finding) string { return g.Snippet }) {
			snippets = append(snippets, same[0].Snippet)
		}
		first.Snippet = strings.Join(snippets, "\n")
	}
	return first
}

// grouped keeps the order in which keys first occur.
func grouped[K comparable](found []guard.Finding, key func(guard.Finding) K) (groups [][]guard.Finding) {
	index := map[K]int{}
	for _, g := range found {
		i, seen := index[key(g)]
		if !seen {
			i, groups = len(groups), append(groups, nil)
			index[key(g)] = i
		}
		groups[i] = append(groups[i], g)
	}
	return groups
}
