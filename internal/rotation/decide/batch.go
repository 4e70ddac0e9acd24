package decide

import (
	"fmt"
	"slices"
	"time"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/slice"
)

// BatchMember is a member of the batch in flight, with one of its instances.
type BatchMember struct {
	journal.Move
	Instance inventory.Instance
}

// with returns a move with one of its member's instances, and the volumes that belong on that.
func with(b *journal.Batch, m journal.Move, in inventory.Instance) BatchMember {
	m.Volumes = volumesOn(b, m, in)
	return BatchMember{m, in}
}

func moveIn(b *journal.Batch, key string) journal.Move {
	return b.Moves[slices.IndexFunc(b.Moves, func(m journal.Move) bool { return m.Key == key })]
}

// NewBatch records what some members have now, which is what an undo restores.
func NewBatch(f config.Fleet, s State, o Observed, members []inventory.Member, targets map[string][]inventory.Target) journal.Batch {
	var swaps []journal.Swap
	if s.Record.Restore != nil {
		swaps = s.Record.Restore.Swaps
	}
	return journal.Batch{
		Number: s.Record.Batches + 1, Strategy: string(strategyFor(f, s.Record, members)), Started: o.Now,
		Sick: slices.Contains(s.Sick, members[0].Key),
		Moves: slice.Map(members, func(m inventory.Member) journal.Move {
			return journal.Move{
				Key: m.Key, Address: m.Address, FromAMI: m.Instance.AMI, ToAMI: RotationAMI(s.Record, m), Reason: MarkOf(s.Record, m), Swaps: swaps,
				Original: m.Instance.ID, OriginalIP: m.Instance.PrivateIP, Volumes: m.Attachments, Node: nodeOf(o.Clusters, m.Key),
				Targets: slice.Filter(targets[m.Instance.ID], func(t inventory.Target) bool { return !t.Draining }),
			}
		}),
	}
}

// InBatch reports whether a batch, which may be nil, has a member.
func InBatch(b *journal.Batch, key string) bool {
	return b != nil && slices.ContainsFunc(b.Moves, func(m journal.Move) bool { return m.Key == key })
}

// BatchKeys returns the keys of a batch's members.
func BatchKeys(b *journal.Batch) []string {
	return slice.Map(b.Moves, func(m journal.Move) string { return m.Key })
}

// BatchAMI returns the AMI that a batch is now taking a member to.
func BatchAMI(b *journal.Batch, m journal.Move) string {
	if b.Undo != "" {
		return m.FromAMI
	}
	return m.ToAMI
}

// arrived reports whether a member has the instance that its batch wants. It
// goes by the AMI that EC2 reports: under ignore_changes, an empty plan says nothing.
func arrived(b *journal.Batch, m journal.Move, fleet inventory.Fleet) bool {
	now, ok := fleet.Member(m.Key)
	return ok && now.Instance.Alive() && !now.Tainted && now.Instance.AMI == BatchAMI(b, m) &&
		(b.Undo != "" && !onRestored(m, now.Instance) || b.Undo == "" && now.Instance.ID != m.Original)
}

// AllArrived reports whether a batch has no instance left to replace.
func AllArrived(b *journal.Batch, fleet inventory.Fleet) bool {
	return slice.All(b.Moves, func(m journal.Move) bool { return arrived(b, m, fleet) })
}

// Current returns the instance at a member's address. It has no id if there is none.
func Current(m journal.Move, fleet inventory.Fleet) inventory.Instance {
	now, _ := fleet.Member(m.Key)
	return now.Instance
}

// Parked returns the instance in a member's parking place.
func Parked(f config.Fleet, key string, fleet inventory.Fleet) (inventory.StateInstance, bool) {
	return fleet.State.At(inventory.ParkedAddress(f.Name, key))
}

// Leaving returns the live instances that have to give up their volumes.
func Leaving(b *journal.Batch, fleet inventory.Fleet) []BatchMember {
	var all []BatchMember
	for _, m := range b.Moves {
		original, now := fleet.Live[m.Original], Current(m, fleet)
		var out inventory.Instance
		switch {
		case !Parks(b):
			if !arrived(b, m, fleet) {
				out = now
			}
		case b.Undo == "":
			out = original
		case original.Alive() && now.ID != original.ID:
			out = now
		}
		if out.Alive() {
			all = append(all, with(b, m, out))
		}
	}
	return all
}

// Arriving returns the instance at each member's address.
func Arriving(b *journal.Batch, fleet inventory.Fleet) []BatchMember {
	return slice.Map(b.Moves, func(m journal.Move) BatchMember { return with(b, m, Current(m, fleet)) })
}

// Returning returns the originals that an undo can put back in service.
func Returning(f config.Fleet, b *journal.Batch, fleet inventory.Fleet) []BatchMember {
	var all []BatchMember
	for _, m := range b.Moves {
		_, parked := Parked(f, m.Key, fleet)
		if original := fleet.Live[m.Original]; original.Alive() && (parked || arrived(b, m, fleet) && Current(m, fleet).ID == m.Original) {
			all = append(all, with(b, m, original))
		}
	}
	return all
}

// Rescuable returns, for each member that has one, the instance that EC2 alone can put in service.
func Rescuable(f config.Fleet, b *journal.Batch, fleet inventory.Fleet) (all []BatchMember) {
	for _, m := range b.Moves {
		now, _ := fleet.Member(m.Key)
		original := fleet.Live[m.Original]
		if _, parked := Parked(f, m.Key, fleet); !parked && now.Instance.ID != m.Original {
			original = inventory.Instance{}
		}
		candidates := slice.Filter([]inventory.Instance{original, now.Instance}, func(in inventory.Instance) bool {
			// Terraform would destroy a tainted one, with whatever is attached to it by then.
			return in.Alive() && (in.ID == original.ID || !now.Tainted)
		})
		holders := slice.Filter(candidates, func(in inventory.Instance) bool {
			if len(m.Volumes) == 0 {
				return in.Power == inventory.Running
			}
			return slices.ContainsFunc(volumesOn(b, m, in).IDs(), in.Holds)
		})
		if candidates = append(holders, candidates...); len(candidates) > 0 {
			all = append(all, with(b, m, candidates[0]))
		}
	}
	return all
}

// Running keeps the instances that run: there is nothing to drain or to ask on the others.
func Running(members []BatchMember) []BatchMember {
	return slice.Filter(members, func(m BatchMember) bool { return m.Instance.Power == inventory.Running })
}

// Restarted keeps the members that may have been without their volumes.
func Restarted(members []BatchMember) []BatchMember {
	return slice.Filter(members, func(m BatchMember) bool { return m.Instance.ID != m.Original || !m.Stopped.IsZero() })
}

// Relaunched returns the old AMI of each member of a batch that has lost its original instance.
func Relaunched(b *journal.Batch, fleet inventory.Fleet) map[string]string {
	amis := map[string]string{}
	if b != nil {
		for _, m := range b.Moves {
			if !fleet.Live[m.Original].Alive() {
				amis[m.Key] = m.FromAMI
			}
		}
	}
	return amis
}

// intact reports whether every member of the batch still has its original instance.
func intact(b *journal.Batch, fleet inventory.Fleet) bool { return len(Relaunched(b, fleet)) == 0 }

// AnyStopped reports whether the batch has stopped an original that is not back yet.
func AnyStopped(b *journal.Batch) bool {
	return slices.ContainsFunc(b.Moves, func(m journal.Move) bool { return !m.Stopped.IsZero() })
}

// Lagging reports whether the state has a new instance that EC2 does not list yet.
func Lagging(b *journal.Batch, fleet inventory.Fleet) bool {
	return slices.ContainsFunc(Arriving(b, fleet), func(m BatchMember) bool {
		return m.Instance.ID != "" && m.Instance.ID != m.Original && m.Instance.Power == inventory.Unseen
	})
}

// VolumesOf returns the ids of all of a batch's data volumes.
func VolumesOf(b *journal.Batch) []string {
	ids := slices.Clone(b.Loose)
	for _, m := range b.Moves {
		ids = append(ids, m.Volumes.IDs()...)
		for _, swap := range slice.Filter(m.Swaps, func(swap journal.Swap) bool { return swap.Restored != "" }) {
			ids = append(ids, swap.Restored)
		}
	}
	return ids
}

// Rotated returns a member as the history keeps it.
func (m BatchMember) Rotated() journal.Rotated {
	out := journal.Rotated{Key: m.Key, FromAMI: m.FromAMI, ToAMI: m.ToAMI, Reason: m.Reason, OldInstance: m.Original, Gap: span(m.Stopped, m.Attached), Out: span(m.Out, m.Healthy), Raised: m.Node.Raised}
	if m.Instance.ID != m.Original {
		out.NewInstance = m.Instance.ID
	}
	return out
}

// span is zero unless both ends are known.
func span(from, to time.Time) time.Duration {
	if from.IsZero() || to.Before(from) {
		return 0
	}
	return to.Sub(from)
}

// SnapshotSet names the snapshots of an original. One that has served again,
// after an undo or a rescue, needs a new set.
func SnapshotSet(r *journal.Rotation, original inventory.Instance) string {
	id := r.ID
	if r.Undone > 0 {
		id = fmt.Sprintf("%s-%d", id, r.Undone+1)
	}
	if original.Launched.After(r.Batch.Started) { // EC2 counts a start as a launch
		id += original.Launched.UTC().Format("-150405")
	}
	return id
}
