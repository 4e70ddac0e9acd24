package decide

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/plain"
	"github.com/rotatord/rotatord/internal/slice"
)

// A change of code is pending on all members at once, and no pin holds it back.
// Targeting does, and the guard sees that it has.

// OutdatedIn returns the members whose instances a plain plan would change. Only
// a person rolls that out: on a member that goes for its retiring host, it stays a refusal.
func OutdatedIn(r *journal.Rotation, o Observed, plan guard.Plan) (all Outdated) {
	changes := guard.NewSet(plan.Changes)
	for _, m := range o.Fleet.Members {
		c, changed := changes[m.Address]
		if !changed || r.Marked[m.Key].Reason == journal.ForItsHost || c.Action != guard.Update && !c.Creates() || c.MovedFrom != "" || c.Importing {
			continue
		}
		arguments := c.ForcedBy
		if c.Action == guard.Update {
			arguments = slice.Filter(c.Attrs, func(name string) bool { return !slices.Contains(c.Unknown, name) && name != "tags_all" })
		}
		all = append(all, journal.Outdated{Key: m.Key, Address: m.Address, Instance: m.Instance.ID, Arguments: arguments, Restarts: guard.Restarts(c)})
	}
	return all
}

// RefuseLaterCode keeps an open rotation from rolling out a change that came after it began.
// Nobody has been shown that, and its canary may be past.
func RefuseLaterCode(f config.Fleet, s State, now Outdated) error {
	r := s.Record
	arguments := func(all []journal.Outdated) (names []string) {
		for _, m := range all {
			if r.Marked[m.Key].Instance == m.Instance { // it is due
				names = append(names, m.Arguments...)
			}
		}
		return slice.Distinct(names)
	}
	shown := slice.Set(arguments(r.Outdated))
	later := slice.Filter(arguments(now), func(name string) bool { return !shown[name] })
	if !s.Opened || len(later) == 0 {
		return nil
	}
	return Refusal{{
		Name:    guard.RotationOpen,
		Cause:   fmt.Sprintf("the code has changed %s of members that are due since rotation %s began", plain.List(later), r.ID),
		Fix:     fmt.Sprintf("Revert that change and resume. Or end the rotation, and roll the change out with `%s`, which shows it and begins with a canary", Replace.Command(f.Name)),
		Snippet: Cancel.Command(f.Name),
	}}
}

// StillOutdated returns the members that have yet to get their change of code.
func StillOutdated(r *journal.Rotation, fleet inventory.Fleet) []journal.Outdated {
	return slice.Filter(r.Outdated, func(m journal.Outdated) bool {
		now, _ := fleet.Member(m.Key)
		return now.Instance.ID == m.Instance
	})
}

// Changed keeps those whose code differs, and that are not only tainted or gone.
func Changed(all []journal.Outdated) []journal.Outdated {
	return slice.Filter(all, func(m journal.Outdated) bool { return len(m.Arguments) > 0 })
}

func heldBack(r *journal.Rotation, fleet inventory.Fleet) []string {
	return slice.Map(StillOutdated(r, fleet), func(m journal.Outdated) string { return m.Address })
}

// Narrowed returns the order for a plan that has nothing but a verdict's own changes.
func (order Order) Narrowed(v guard.Verdict) Order {
	left := slice.Filter(v.Others(), func(c guard.Change) bool {
		_, member := order.Scope.Patterns.Key(c.Address)
		return member
	})
	held := guard.Addresses(left)
	// A dependent of a member that is left out mostly drops out of the plan by itself. It
	// fails instead if that member has no instance, or is in its replace_triggered_by.
	theirs := slice.Index(left, func(c guard.Change) string { return indexOf(c.Address) })
	var volumes []string
	for _, e := range order.Scope.Batch {
		if volumes = append(volumes, inventory.VolumeIDs(e.Volumes)...); !slices.Contains(held, e.Address) {
			delete(theirs, indexOf(e.Address))
		}
	}
	own := slice.Filter(v.Own, func(c guard.Change) bool {
		member, found := theirs[indexOf(c.Address)]
		return !found || !c.Triggered && member.Action != guard.Create || slices.Contains(volumes, c.After.VolumeID)
	})
	return order.targeting(own, held)
}

// targeting returns the order for a plan of some changes that reaches none of the held instances.
func (order Order) targeting(changes []guard.Change, held []string) Order {
	order.Targets = guard.Addresses(changes)
	if len(held) > 0 { // a shield would keep the batch's own instances out too
		batch := slice.Map(order.Scope.Batch, func(e guard.Expected) string { return e.Address })
		batch = slice.Filter(batch, func(address string) bool { return !slices.Contains(held, address) })
		order.Targets = slice.Distinct(slices.Concat(order.Targets, batch, shields(held)))
	}
	return order
}

// BaselineOrder is for the plan of what is pending apart from the outdated members and
// all that follows from them. It has no targets if a plain plan leaves nothing to ask about.
func BaselineOrder(f config.Fleet, r *journal.Rotation, o Observed, plan guard.Plan) (order Order) {
	scope := Scope(r, o)
	rest := slice.Filter(scope.Unheld(plan.Changes), func(c guard.Change) bool { return !c.Triggered })
	if len(rest) == 0 {
		return order
	}
	held := slice.Filter(plan.Changes, func(c guard.Change) bool { return scope.Held[c.Address] })
	return Order{Override: new(Staged(f, r, o.Fleet)), Scope: scope}.Narrowed(guard.Verdict{Own: rest, Held: held})
}

// shields keeps the blocks of some instances out of a targeted plan. Terraform takes a dependency with
// all its instances, unless a target names one of them. That it does not exist is no error.
func shields(held []string) []string {
	byBlock := slice.Index(held, inventory.Resource)
	return slice.Map(sortedKeys(byBlock), func(block string) string {
		address := byBlock[block]
		name := block[strings.LastIndex(block, guard.InstanceType+"."):]
		return address[:strings.LastIndex(address, name)] + name + `["rotatord-none"]`
	})
}

var index = regexp.MustCompile(`\[[^\]]*\]`)

// indexOf returns the first index in an address, which a member's resources usually share.
func indexOf(address string) string { return index.FindString(address) }
