package rotation

import (
	"cmp"
	"slices"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/slice"
)

// goal returns the AMI that a rotation gives a member.
func goal(r *journal.Rotation, key string) string {
	if r.Rollback {
		return r.From[key]
	}
	return r.Target
}

// behind returns the members that a rotation has yet to move.
func behind(f config.Fleet, r *journal.Rotation, fleet inventory.Fleet) []inventory.Member {
	left := slice.Set(f.Rollout.Skip, r.Ahead)
	return slices.DeleteFunc(slices.Clone(fleet.Members), func(m inventory.Member) bool {
		if r.Rollback {
			return m.Instance.AMI != r.Target || r.From[m.Key] == "" || left[m.Key]
		}
		return m.Instance.AMI == r.Target || left[m.Key]
	})
}

// partition divides the members that are left into batches. The order depends
// on nothing but its arguments, so a preview and a resumed run agree on it.
func partition(f config.Fleet, r *journal.Rotation, o Observed) [][]inventory.Member {
	members := behind(f, r, o.Fleet)
	if len(r.Only) > 0 {
		members = slices.DeleteFunc(members, func(m inventory.Member) bool { return !slices.Contains(r.Only, m.Key) })
	}
	if r.Batch != nil {
		members = slices.DeleteFunc(members, func(m inventory.Member) bool { return inBatch(r.Batch, m.Key) })
	}

	// Members share a batch only if they share a group.
	type group struct {
		turn      int
		zone, ami string
	}
	sick, last := slice.Set(o.Sick), slice.Set(f.Rollout.Last, o.Last)
	groupOf := func(m inventory.Member) group {
		g := group{zone: m.Instance.Zone}
		switch {
		case sick[m.Key]:
			g.turn = -1
		case last[m.Key]:
			g.turn = 1
		}
		// With one variable an apply can launch only one AMI, so a batch that
		// mixed old AMIs could not be rolled back.
		if !hasPins(f) {
			g.ami = m.Instance.AMI + goal(r, m.Key)
		}
		return g
	}
	slices.SortStableFunc(members, func(a, b inventory.Member) int {
		x, y := groupOf(a), groupOf(b)
		return cmp.Or(cmp.Compare(x.turn, y.turn), cmp.Compare(x.zone, y.zone), cmp.Compare(x.ami, y.ami))
	})

	var batches [][]inventory.Member
	for len(members) > 0 {
		size := f.Rollout.BatchSize.Of(len(o.Fleet.Members))
		if first := r.Batches == 0 && r.Batch == nil && len(batches) == 0; first && !r.Rollback && f.Rollout.Canary > 0 {
			size = f.Rollout.Canary
		}
		n := 1
		for n < min(size, len(members)) && groupOf(members[n]) == groupOf(members[0]) {
			n++
		}
		batches, members = append(batches, members[:n:n]), members[n:]
	}
	return batches
}

func inBatch(b *journal.Batch, key string) bool {
	return b != nil && slices.ContainsFunc(b.Moves, func(m journal.Move) bool { return m.Key == key })
}

// aim returns the AMI that a batch is now taking a member to.
func aim(b *journal.Batch, m journal.Move) string {
	if b.Undo != "" {
		return m.FromAMI
	}
	return m.ToAMI
}

// arrived reports whether a member has the instance that its batch wants. It
// goes by the AMI that EC2 reports: under ignore_changes, an empty plan says nothing.
func arrived(b *journal.Batch, m journal.Move, fleet inventory.Fleet) bool {
	now, ok := fleet.Member(m.Key)
	return ok && now.Instance.Alive() && !now.Tainted && now.Instance.AMI == aim(b, m)
}

// current returns the instance at a member's address. It has no id if there is none.
func current(m journal.Move, fleet inventory.Fleet) inventory.Instance {
	now, _ := fleet.Member(m.Key)
	return now.Instance
}

// A posting is an instance in its role as a member of the batch.
type posting struct {
	move     *journal.Move
	instance inventory.Instance
}

// leaving returns the live instances that have to give up their volumes.
func leaving(b *journal.Batch, fleet inventory.Fleet) []posting {
	var all []posting
	for i, m := range b.Moves {
		original, now := fleet.Live[m.Original], current(m, fleet)
		var out inventory.Instance
		switch {
		case config.Strategy(b.Strategy) != config.Surge:
			if !arrived(b, m, fleet) {
				out = now
			}
		case b.Undo == "":
			out = original
		case original.Alive() && now.ID != original.ID:
			out = now
		}
		if out.Alive() {
			all = append(all, posting{&b.Moves[i], out})
		}
	}
	return all
}

// arriving returns the instance at each member's address.
func arriving(b *journal.Batch, fleet inventory.Fleet) []posting {
	all := make([]posting, len(b.Moves))
	for i, m := range b.Moves {
		all[i] = posting{&b.Moves[i], current(m, fleet)}
	}
	return all
}

func instanceIDs(postings []posting) []string {
	return slice.Map(postings, func(p posting) string { return p.instance.ID })
}

// intact reports whether every member of the batch still has its original instance.
func intact(b *journal.Batch, fleet inventory.Fleet) bool {
	return !slices.ContainsFunc(b.Moves, func(m journal.Move) bool { return !fleet.Live[m.Original].Alive() })
}

// volumesOf returns the ids of all of a batch's data volumes.
func volumesOf(b *journal.Batch) []string {
	ids := slices.Clone(b.Loose)
	for _, m := range b.Moves {
		ids = append(ids, inventory.VolumeIDs(m.Volumes)...)
	}
	return ids
}
