package decide

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/plain"
	"github.com/rotatord/rotatord/internal/slice"
)

// A restore is the replacement of one member, before which the state is given other volumes.
// Code may name a volume's id, as a boot script does, so the instance cannot stay.

func (a *admission) openRestore() error {
	req := a.s.Request
	if len(req.Members) != 1 {
		return &UsageError{"a restore is of one member; name it with --member"}
	}
	everyone, err := Everyone(a.s, a.o)
	if err != nil {
		return err
	}
	m, _ := a.o.Fleet.Member(req.Members[0])
	if dropped := slice.Filter(named(a.f, req, everyone), func(m inventory.Member) bool { return unlisted(m, a.o.Fleet) }); len(dropped) > 0 {
		return Refusal{{
			Name: guard.MemberDown, Address: dropped[0].Address,
			Cause: fmt.Sprintf("the state has lost member %s or one of its attachments, so nothing says which volumes are its own", dropped[0].Key),
			Fix:   "Bring it back with its present volumes first", Snippet: Request{Verb: Replace, Members: req.Members}.Command(a.f.Name),
		}}
	}
	if err := checkNames(a.f, a.s, a.o); err != nil {
		return err
	}
	sets, err := Sets(a.s, a.o)
	if err != nil {
		return err
	}
	set, err := chooseSet(a.f, req, m, slice.Filter(sets, func(set Set) bool { return set.Member == m.Key }))
	if err != nil {
		return err
	}
	swaps, err := swapsFor(m, set, a.o)
	if err != nil {
		return err
	}
	r := replacement([]inventory.Member{m}, journal.ForItsData)
	r.Purpose, r.Restore = journal.ToRestore, &journal.Restore{Member: m.Key, Set: set.Rotation, Taken: set.Taken, Swaps: swaps}
	// Whoever restores has an emergency, and has just been asked.
	r.Anytime, r.Approved = true, true
	a.learn(drafted{draft(a.s, a.o, r)})
	return nil
}

// chooseSet never passes over the newest set by itself: an older one loses more.
func chooseSet(f config.Fleet, req Request, m inventory.Member, newestFirst []Set) (Set, error) {
	finding := guard.Finding{Name: guard.SnapshotsUnusable, Address: m.Address}
	at := slices.IndexFunc(newestFirst, func(set Set) bool { return req.Set == "" || set.Rotation == req.Set })
	switch {
	case len(newestFirst) == 0 || len(m.Attachments) == 0:
		finding.Cause = fmt.Sprintf("member %s has no snapshot set; rotatord takes one of its data volumes when it replaces it, unless rollout.snapshot is off", m.Key)
		finding.Fix = byHand
		return Set{}, Refusal{finding}
	case at < 0:
		return Set{}, &UsageError{fmt.Sprintf("member %s has no snapshot set of rotation %q; it has %s", m.Key, req.Set, plain.List(slice.Map(newestFirst, func(set Set) string { return set.Rotation })))}
	}
	set := newestFirst[at]
	switch set.State {
	case Completed:
		return set, nil
	case Pending:
		finding.Fix = fmt.Sprintf("Wait until `rotatord snapshots %s` shows it completed", f.Name)
	case Archived:
		finding.Fix = "Bring it back to the standard tier with `aws ec2 restore-snapshot-tier`, which can take days"
	default:
		finding.Fix = "Volumes of different times would not agree with each other. " + byHand
	}
	finding.Cause = fmt.Sprintf("set %s of member %s is %s: %s", set.Rotation, m.Key, set.State, set.Lack)
	if other := slices.IndexFunc(newestFirst, func(set Set) bool { return set.State == Completed }); other >= 0 {
		req.Set, req.IgnoreHealth = newestFirst[other].Rotation, false
		finding.Fix += fmt.Sprintf(". Or take the set of %s", newestFirst[other].Taken.UTC().Format(Minutes))
		finding.Snippet = req.Command(f.Name)
	}
	return Set{}, Refusal{finding}
}

const byHand = `To restore from other snapshots, follow "Restore a volume" in the runbook`

// Minutes is how messages write a time.
const Minutes = "2006-01-02 15:04 MST"

func swapsFor(m inventory.Member, set Set, o Observed) ([]journal.Swap, error) {
	ids := inventory.VolumeIDs(m.Attachments)
	volumes, err := known(o.Volumes, Need{Topic: NeedVolumes, IDs: ids})
	if err != nil {
		return nil, err
	}
	existing := slice.Set(slice.Map(volumes, func(v inventory.Volume) string { return v.ID }))
	if gone := slice.Filter(ids, func(id string) bool { return !existing[id] }); len(gone) > 0 {
		return nil, Refusal{{
			Name: guard.SnapshotsUnusable, Address: m.Address,
			Cause: fmt.Sprintf("%s no longer exists, so nothing says which type, speed, key and tags its successor needs", plain.List(gone)),
			Fix:   `Run no plain apply, which would make an empty one. Follow "Restore a volume" in the runbook`,
		}}
	}
	managed := slice.Index(o.Fleet.State.Volumes, func(v inventory.StateVolume) string { return v.ID })
	return slice.Map(m.Attachments, func(a inventory.Attachment) journal.Swap {
		snapshot, _ := set.of(a, m.Attachments)
		return journal.Swap{Address: managed[a.VolumeID].Address, Device: a.Device, Snapshot: snapshot.ID, Original: a.VolumeID}
	}), nil
}

// Exchange is a swap in the direction in which its batch is going.
type Exchange struct{ Address, Out, In string }

// Swaps returns those of a batch whose volumes have been made.
func Swaps(b *journal.Batch) (all []Exchange) {
	for _, m := range b.Moves {
		for _, swap := range m.Swaps {
			switch {
			case swap.Restored == "":
			case b.Undo == "":
				all = append(all, Exchange{swap.Address, swap.Original, swap.Restored})
			default:
				all = append(all, Exchange{swap.Address, swap.Restored, swap.Original})
			}
		}
	}
	return all
}

// KeptLabel is what a restore tags its volumes with while they are outside the state.
func KeptLabel(f config.Fleet, r *journal.Rotation) string {
	return fmt.Sprintf("restore %s of %s/%s", r.ID, f.Name, BatchKeys(r.Batch)[0])
}

// WithMade returns some swaps with the volumes that have been made for them, as EC2 lists those with the restore's label.
func WithMade(swaps []journal.Swap, kept []inventory.Volume) Made {
	return slice.Map(swaps, func(swap journal.Swap) journal.Swap {
		// The original may stem from the same snapshot, by an earlier restore.
		if i := slices.IndexFunc(kept, func(v inventory.Volume) bool { return v.Snapshot == swap.Snapshot && v.ID != swap.Original }); i >= 0 && swap.Restored == "" {
			swap.Restored = kept[i].ID
		}
		return swap
	})
}

// volumesOn returns the volumes that belong on one of a member's instances, or on its next.
// The gate must not take an original for down because it lacks its successor's.
func volumesOn(b *journal.Batch, m journal.Move, in inventory.Instance) journal.Volumes {
	if len(m.Swaps) == 0 {
		return m.Volumes
	}
	successors := slice.Index(m.Swaps, func(swap journal.Swap) string { return swap.Original })
	restored := slice.Map(m.Volumes, func(a inventory.Attachment) inventory.Attachment {
		a.VolumeID = cmp.Or(successors[a.VolumeID].Restored, a.VolumeID)
		return a
	})
	if onRestored(m, in) || b.Undo == "" && (in.ID == "" || in.ID != m.Original) {
		return restored
	}
	return m.Volumes
}

// onRestored reports whether an instance was launched for the restored volumes, or has one, if only by a colleague's apply.
func onRestored(m journal.Move, in inventory.Instance) bool {
	return in.ID != "" && in.ID == m.Discarded || slices.ContainsFunc(m.Swaps, func(swap journal.Swap) bool { return in.Holds(swap.Restored) })
}

// unswapped says why the state does not have the volumes that a member of a restore runs with.
func unswapped(m BatchMember, state inventory.State) string {
	managed := slice.Set(slice.Map(state.Volumes, func(v inventory.StateVolume) string { return v.ID }))
	return plain.When(len(m.Swaps) > 0 && !slice.All(m.Volumes.IDs(), func(id string) bool { return managed[id] }), "the state has other volumes than it runs with")
}

// Swapped reports whether each member of a batch runs with the volumes that the state has for it.
func Swapped(b *journal.Batch, fleet inventory.Fleet) bool {
	return slice.All(Arriving(b, fleet), func(m BatchMember) bool { return unswapped(m, fleet.State) == "" })
}
