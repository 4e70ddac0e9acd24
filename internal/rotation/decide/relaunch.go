package decide

import (
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/slice"
	"github.com/rotatord/rotatord/internal/tfvars"
)

// Relaunch is an apply by which a person can give members their instances back
// while a batch is in flight, when no command of rotatord's does that.
type Relaunch struct {
	Keys, Targets []string
	// Pins overrides the old variable, if that would have the apply replace a member of the batch.
	Pins map[string]string
}

// RelaunchFor returns that apply, if the batch waits for one and it would replace
// nobody. Targeting an attachment reaches every member.
func RelaunchFor(f config.Fleet, s State, o Observed) (r Relaunch, ok bool) {
	b := s.Batch()
	if b == nil || s.Failure == nil || slices.ContainsFunc(o.Fleet.Members, func(m inventory.Member) bool { return m.Tainted && m.Instance.Alive() }) {
		return r, false
	}
	_, ok = errors.AsType[*Blocked](s.Failure.Err)
	everyone := slice.Index(withAbsent(o.Fleet, b), func(m inventory.Member) string { return m.Key })
	for _, listed := range s.Record.Roster {
		_, parked := Parked(f, listed.Key, o.Fleet)
		if !everyone[listed.Key].Instance.Alive() && !parked {
			r.Keys, r.Targets = append(r.Keys, listed.Key), slices.Concat(r.Targets, listed.Addresses, dependentsOf(listed, s.Record.Rehearsed))
			ok = ok || !InBatch(b, listed.Key)
		}
	}
	pins, amis := map[string]string{}, map[string]string{}
	for _, key := range r.Keys {
		amis[key] = tfvars.Values(s.Record.Written).AMI(key)
	}
	maps.Copy(pins, o.Values.Pins)
	for _, m := range o.Fleet.Members {
		if m.Instance.Alive() {
			amis[m.Key] = m.Instance.AMI
		}
	}
	for key, ami := range amis {
		if hasPins(f) && o.Values.AMI(key) != ami {
			pins[key], r.Pins = ami, pins
		}
	}
	nested := strings.ContainsAny(f.TFVars.Old, ".[") // -var sets only whole variables
	return r, ok && len(r.Keys) > 0 && (r.Pins == nil || !nested)
}

// dependentsOf picks a member's own from the rehearsed dependents, by the index that they share with its instance.
func dependentsOf(m journal.Listed, rehearsed []guard.Change) []string {
	index := regexp.MustCompile(`\[.*\]`)
	own := index.FindString(m.Addresses[0])
	return guard.Addresses(slice.Filter(rehearsed, func(c guard.Change) bool {
		return IsDependent(c) && own != "" && index.FindString(c.Address) == own
	}))
}
