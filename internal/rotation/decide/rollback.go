package decide

import (
	"fmt"
	"maps"
	"slices"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/image"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/plain"
	"github.com/rotatord/rotatord/internal/slice"
)

// openRollback makes the rotation that takes members off the open or the last
// target. An open rotation hands it its batch in flight, to be undone.
func (a *admission) openRollback() error {
	f, o, open, req := a.f, a.o, a.s.Record, a.s.Request
	if open != nil && open.Rollback {
		return a.reopen()
	}
	history, err := known(o.History, Need{Topic: NeedHistory})
	if err != nil {
		return err
	} else if history.Damage != nil {
		return history.Damage
	}
	entries, reason := slices.Clip(history.Entries), "rolled back by "+req.By
	if a.Lost != nil {
		entries = append(entries, *a.Lost)
	}
	if open != nil {
		entries = append(entries, Entry(open, Ending{Outcome: journal.Cancelled, Reason: reason}, o.Now))
	}
	last, origins := lastMove(entries)
	if err := addedSince(last, origins, a.s.Batch(), o); err != nil {
		return err
	}
	rejected, err := o.rejected()
	if err != nil {
		return err
	}
	rollback := draft(a.s, o, journal.Rotation{Target: last.Target, Previous: last.Previous, Rollback: true, From: origins})
	switch {
	case last.ID == "":
		a.learn(idle{Outcome: journal.UpToDate, Reason: "the history has no rotation to roll back"})
		return nil
	case open != nil:
		a.learn(tookOver{rollback, entries[len(entries)-1]})
		a.inherit(reason)
	case len(Due(f, rollback, o.Fleet)) == 0 && o.Values.New != last.Target && slices.Contains(rejected, last.Target):
		a.learn(idle{Outcome: journal.UpToDate, Reason: "no member that was rotated to " + last.Target + " still runs it"})
		return nil
	default:
		a.learn(drafted{rollback})
		a.warnOfLaterRotations(entries, last)
	}

	r, needed, raised := a.s.Record, map[string]string{}, raisedBy(entries, last.Target)
	for _, m := range Due(f, r, o.Fleet) {
		needed[m.Key] = r.From[m.Key]
	}
	maps.DeleteFunc(raised, func(key, _ string) bool { return needed[key] == "" })
	if err := reversible(f, a.s, o, raised); err != nil {
		return err
	}
	maps.Copy(needed, Relaunched(r.Batch, o.Fleet))
	return launchable(f, a.s, o, needed)
}

// inherit decides what becomes of the batch that a rollback has taken over.
func (a *admission) inherit(reason string) {
	if harmless(a.f, a.s.Record, a.o) {
		a.learn(accepted(a.o.Values))
	}
	switch b := a.s.Batch(); {
	case b == nil || b.Undo != "":
	case courseOf(b).reached(b.Done, StepBake):
		a.learn(joinsRollback{}) // the originals may be gone already
	default:
		a.learn(Turn(b, a.o, Ending{Reason: reason}))
	}
}

// addedSince gives an origin to the members that were launched on a target while
// it was staged: the AMI that they would have got without it.
func addedSince(last journal.Entry, origins map[string]string, b *journal.Batch, o Observed) error {
	added := slice.Filter(o.Fleet.Members, func(m inventory.Member) bool {
		return m.Instance.AMI == last.Target && origins[m.Key] == "" && !InBatch(b, m.Key) && m.Instance.Launched.After(last.Started)
	})
	if len(added) == 0 || last.Previous == last.Target {
		return nil
	}
	err := o.needImages(last.Previous)
	for _, m := range added {
		if o.Images[last.Previous].State == image.Available {
			origins[m.Key] = last.Previous
		}
	}
	return err
}

// lastMove returns the last rotation, with the start of the first one to its
// target, and the AMI that each member came to that target from.
func lastMove(history []journal.Entry) (last journal.Entry, origins map[string]string) {
	origins = map[string]string{}
	// One move to a target can take several rotations, if some were cancelled.
	for _, e := range slices.Backward(history) {
		switch {
		case e.Outcome == journal.Salvaged, e.Purpose != journal.ToImage:
			continue
		case last.ID == "":
			last = e
		case e.Target != last.Target:
			return last, origins
		}
		last.Started = e.Started
		for _, m := range e.Rotated {
			if m.ToAMI == last.Target && origins[m.Key] == "" {
				origins[m.Key] = m.FromAMI
			}
		}
	}
	return last, origins
}

// launchable refuses a rollback to images that are gone. Terraform would find
// that out only after it has destroyed the member.
func launchable(f config.Fleet, s State, o Observed, amis map[string]string) error {
	if err := o.needImages(slices.Collect(maps.Values(amis))...); err != nil {
		return err
	}
	keys := slice.Filter(sortedKeys(amis), func(key string) bool { return o.Images[amis[key]].State != image.Available })
	if len(keys) == 0 {
		return nil
	}
	fix := "Move to another image instead, with its id for ID: `rotate now %[1]s --ami ID`"
	switch b := s.Batch(); {
	case !intact(b, o.Fleet) && slices.ContainsFunc(Arriving(b, o.Fleet), func(m BatchMember) bool { return !m.Instance.Alive() }):
		fix = "Go forward with `rotate resume %[1]s`. If the target cannot be launched either, give the absent member another AMI in tfvars, " +
			"apply a saved plan that makes only that member, and run `rotate cancel %[1]s`"
	case s.Opened || s.Superseded != nil:
		fix = "End the rotation with `rotate cancel %[1]s`, and move to another image, with its id for ID: `rotate now %[1]s --ami ID`; name each member that is sick with --member"
	}
	return Refusal{{
		Name:  guard.RollbackImpossible,
		Cause: fmt.Sprintf("%s ran %s, which can no longer be launched", plain.List(keys), plain.List(slice.Distinct(slice.Map(keys, func(key string) string { return amis[key] })))),
		Fix:   fmt.Sprintf(fix, f.Name) + notRejected(s, o),
	}}
}

func notRejected(s State, o Observed) string {
	before, _ := o.rejected() // a rollback's admission has looked them up
	return plain.When(s.Record.Target != "" && !s.Rejected && !s.Confirmed && !slices.Contains(before, s.Record.Target), ". This has not rejected "+s.Record.Target+": list it in image.deny, or a tick goes on with it")
}
