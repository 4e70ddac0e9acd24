package decide

import (
	"cmp"
	"slices"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/slice"
)

// NoticesFor picks the events of some members, soonest first, from all that EC2 has scheduled.
func NoticesFor(members []journal.SeenMember, scheduled []inventory.Notice) (all []journal.Notice) {
	byInstance := slice.Index(members, func(m journal.SeenMember) string { return m.InstanceID })
	for _, n := range scheduled {
		if m, ours := byInstance[n.InstanceID]; ours {
			all = append(all, journal.Notice{Member: m.Key, Instance: n.InstanceID, Code: n.Code, NotBefore: n.NotBefore})
		}
	}
	slices.SortStableFunc(all, func(a, b journal.Notice) int {
		return cmp.Or(a.NotBefore.Compare(b.NotBefore), inventory.CompareKeys(a.Member, b.Member))
	})
	return all
}

// Scheduled returns the events that were last seen, for when EC2 has not said anew.
func Scheduled(seen journal.LastSeen) []inventory.Notice {
	return slice.Map(seen.Notices, func(n journal.Notice) inventory.Notice {
		return inventory.Notice{InstanceID: n.Instance, Code: n.Code, NotBefore: n.NotBefore}
	})
}

// Retires reports whether an event takes an instance off its host for good. After a reboot it comes back by itself.
func Retires(n journal.Notice) bool {
	return n.Code == "instance-retirement" || n.Code == "instance-stop"
}

// Forestalls reports whether the settings have a member replaced ahead of an event.
func Forestalls(f config.Fleet, n journal.Notice) bool {
	return f.Rollout.OnRetirement == config.ReplaceRetiring && Retires(n) && !Skipped(f, n.Member)
}

// retiring returns the keys of those of some members that a tick has to replace.
func retiring(f config.Fleet, s State, o Observed, members []journal.SeenMember) ([]string, error) {
	if s.Request.Verb != Tick || f.Rollout.OnRetirement != config.ReplaceRetiring {
		return nil, nil
	}
	scheduled, err := known(o.Notices, Need{Topic: NeedNotices})
	due := slice.Filter(NoticesFor(members, scheduled), func(n journal.Notice) bool { return Forestalls(f, n) })
	return slice.Map(due, func(n journal.Notice) string { return n.Member }), err
}

// openRetirement puts a replacement in the place of a tick's rotation, unless that gives the retiring members new instances anyway.
func (a *admission) openRetirement() error {
	keys, err := retiring(a.f, a.s, a.o, seenMembers(a.s, a.o, nil))
	members := slice.Filter(a.o.Fleet.Members, func(m inventory.Member) bool { return slices.Contains(keys, m.Key) && !IsBroken(m) })
	if !slice.All(members, func(m inventory.Member) bool { return Behind(a.s.Record, m) }) {
		a.learn(chose{}, drafted{draft(a.s, a.o, replacement(members, journal.ForItsHost))})
	}
	return err
}
