package decide

import (
	"cmp"
	"slices"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/plain"
	"github.com/rotatord/rotatord/internal/slice"
)

// DueFor returns why a rotation has yet to give a member a new instance, or "".
func DueFor(r *journal.Rotation, m inventory.Member) journal.Reason {
	switch mark, marked := r.Marked[m.Key]; {
	case r.Rollback && m.Instance.AMI == r.Target && r.From[m.Key] != "",
		!r.Rollback && lacksTarget(r, m):
		return journal.ForImage
	case marked && m.Instance.ID == mark.Instance:
		return mark.Reason
	}
	return ""
}

// RotationAMI returns the AMI that a rotation gives a member.
func RotationAMI(r *journal.Rotation, m inventory.Member) string {
	switch {
	case DueFor(r, m) != journal.ForImage:
		return m.Instance.AMI
	case r.Rollback:
		return r.From[m.Key]
	}
	return r.Target
}

// Due returns the members that a rotation has yet to give a new instance.
func Due(f config.Fleet, r *journal.Rotation, fleet inventory.Fleet) []inventory.Member {
	skip := slice.Set(f.Rollout.Skip)
	return slice.Filter(fleet.Members, func(m inventory.Member) bool { return !skip[m.Key] && DueFor(r, m) != "" })
}

// Behind reports whether a rotation would give a member another AMI, were it not skipped.
func Behind(r *journal.Rotation, m inventory.Member) bool {
	switch {
	case r == nil:
		return false
	case GaveUp(r):
		return m.Instance.AMI == r.Target
	}
	return lacksTarget(r, m)
}

func lacksTarget(r *journal.Rotation, m inventory.Member) bool {
	return r.Target != "" && m.Instance.AMI != r.Target && !slices.Contains(r.Ahead, m.Key)
}

// MarkOf is DueFor as it is stored and shown, where an image goes without saying.
func MarkOf(r *journal.Rotation, m inventory.Member) journal.Reason {
	if reason := DueFor(r, m); reason != journal.ForImage {
		return reason
	}
	return ""
}

// Chosen returns the members that a person or a retiring host has singled out. They may be sick, and then go first.
func Chosen(r *journal.Rotation) []string {
	if len(r.Only) > 0 {
		return r.Only
	}
	return sortedKeys(r.Marked)
}

// Skipped reports whether rollout.skip lists a member.
func Skipped(f config.Fleet, key string) bool { return slices.Contains(f.Rollout.Skip, key) }

func keysOf(members []inventory.Member) []string {
	return slice.Map(members, func(m inventory.Member) string { return m.Key })
}

// turn is how early a member goes.
type turn int

const (
	veryFirst turn = iota - 1
	inTurn
	late
	veryLast
)

func turnOf(f config.Fleet, s State, o Observed, key string) turn {
	switch {
	case slices.Contains(s.Sick, key):
		return veryFirst
	case o.Clusters.Leads(key):
		return veryLast
	case slices.Contains(f.Rollout.Last, key), slices.Contains(s.Last, key):
		return late
	}
	return inTurn
}

// Partition divides the members that are left into batches, none larger than its clusters can
// spare. The order depends on nothing but its arguments, so a preview and a resumed run agree on it.
func Partition(f config.Fleet, s State, o Observed) [][]inventory.Member {
	return slice.Map(Upcoming(f, s, o), func(b UpcomingBatch) []inventory.Member { return b.Members })
}

// UpcomingBatch is a batch that has yet to begin.
type UpcomingBatch struct {
	Members []inventory.Member
	// Shrunk says that it would have one more member, if its clusters could spare that one too.
	Shrunk bool
}

// Upcoming is Partition, with what a preview tells of each batch.
func Upcoming(f config.Fleet, s State, o Observed) []UpcomingBatch {
	r := s.Record
	members := Due(f, r, o.Fleet)
	if len(r.Only) > 0 {
		members = slices.DeleteFunc(members, func(m inventory.Member) bool { return !slices.Contains(r.Only, m.Key) })
	}
	if r.Batch != nil {
		members = slices.DeleteFunc(members, func(m inventory.Member) bool { return InBatch(r.Batch, m.Key) })
	}

	// Members share a batch only if they share a group.
	type group struct {
		turn      turn
		zone, ami string
	}
	turns := map[string]turn{}
	for _, m := range members {
		turns[m.Key] = turnOf(f, s, o, m.Key)
	}
	// Members that fail the same check pass for out already only as one batch.
	together := func(m inventory.Member) bool { return r.Purpose == journal.ToReplace && turns[m.Key] == veryFirst }
	groupOf := func(m inventory.Member) group {
		g := group{turn: turns[m.Key], zone: plain.When(!together(m), m.Instance.Zone)}
		// With one variable an apply can launch only one AMI, so a batch that
		// mixed old AMIs could not be rolled back.
		if !hasPins(f) {
			g.ami = m.Instance.AMI + RotationAMI(r, m)
		}
		return g
	}
	slices.SortStableFunc(members, func(a, b inventory.Member) int {
		x, y := groupOf(a), groupOf(b)
		return cmp.Or(cmp.Compare(x.turn, y.turn), cmp.Compare(x.zone, y.zone), cmp.Compare(x.ami, y.ami))
	})

	var batches []UpcomingBatch
	for len(members) > 0 {
		size := f.Rollout.BatchSize.Of(len(o.Fleet.Members))
		if first := r.Batches == 0 && r.Batch == nil && len(batches) == 0; first && !r.Rollback && f.Rollout.Canary > 0 && !together(members[0]) {
			size = f.Rollout.Canary
		}
		wants := func(n int) bool { return n < min(size, len(members)) && groupOf(members[n]) == groupOf(members[0]) }
		n := 1
		for wants(n) && fitTogether(o, members[:n+1]) {
			n++
		}
		batches = append(batches, UpcomingBatch{Members: members[:n:n], Shrunk: wants(n)})
		members = members[n:]
	}
	return batches
}
