package decide

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/slice"
	"github.com/rotatord/rotatord/internal/tfvars"
)

// Relaunch is an apply by which a person can give members their instances and
// volumes back while a batch is in flight, when no command of rotatord's does that.
type Relaunch struct {
	Keys, Targets []string
	// Values is what the variables have to be for it, so that every member stays on its AMI.
	Values tfvars.Values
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
	amis, newAMI := kept(s.Record, o.Fleet), o.Values.New
	for _, listed := range s.Record.Roster {
		m, outside := everyone[listed.Key], !InBatch(b, listed.Key)
		if _, parked := Parked(f, listed.Key, o.Fleet); parked || m.Instance.Alive() && (!outside || hasItsVolumes(listed, m, o.Fleet.State)) {
			continue
		}
		r.Keys, r.Targets = append(r.Keys, listed.Key), slices.Concat(r.Targets, listed.Addresses, dependentsOf(listed, s.Record.Rehearsed))
		ok = ok || outside
		if !outside {
			amis[listed.Key] = tfvars.Values(s.Record.Written).AMI(listed.Key)
		} else if !hasPins(f) && !m.Instance.Alive() {
			newAMI = cmp.Or(m.Instance.AMI, lastAMI(s, listed.Key), newAMI)
		}
	}
	r.Targets, r.Values = slice.Distinct(r.Targets), valuesFor(f, newAMI, amis)
	// -var sets only whole variables.
	settable := func(variable string) bool { return !strings.ContainsAny(variable, ".[") }
	return r, ok && len(r.Keys) > 0 && (maps.Equal(r.Values.Pins, o.Values.Pins) || settable(f.TFVars.Old)) && (newAMI == o.Values.New || settable(f.TFVars.New))
}

func hasItsVolumes(listed journal.Listed, m inventory.Member, state inventory.State) bool {
	recorded := slice.Set(slice.Map(state.Attachments, func(a inventory.Attachment) string { return a.Address }))
	return !IsBroken(m) && slice.All(listed.Addresses[1:], func(address string) bool { return recorded[address] })
}

// lastAMI returns what a member ran before the state lost it, if that is known.
func lastAMI(s State, key string) string {
	moved := slice.Index(cmp.Or(s.Record, &journal.Rotation{}).Rotated, func(m journal.Rotated) string { return m.Key })
	seen := slice.Index(s.LastSeen.Members, func(m journal.SeenMember) string { return m.Key })
	return cmp.Or(moved[key].ToAMI, seen[key].AMI)
}

// dependentsOf picks a member's own from the rehearsed dependents, by the index that they share with its instance.
func dependentsOf(m journal.Listed, rehearsed []guard.Change) []string {
	own := indexOf(m.Addresses[0])
	return guard.Addresses(slice.Filter(rehearsed, func(c guard.Change) bool {
		return IsDependent(c) && own != "" && indexOf(c.Address) == own
	}))
}
