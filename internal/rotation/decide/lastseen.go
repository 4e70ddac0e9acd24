package decide

import (
	"cmp"
	"slices"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/image"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/slice"
)

// Seen returns what a run that has ended leaves for the next tick and for the metrics.
func Seen(s State, o Observed) journal.LastSeen {
	seen, e := s.LastSeen, s.Ended
	if (s.Request.Verb == Now || s.Request.Verb == Tick) && e.Outcome != journal.Failed {
		seen.Checked = o.Now
	}
	if SawEveryone(s, o) {
		seen.Members, seen.Newest, seen.Values = seenMembers(s, o, e.Stranded), "", journal.Values(o.Values)
	}
	seen.Notices = NoticesFor(seen.Members, *cmp.Or(o.Notices, new(Scheduled(seen))))
	if e.Outcome == journal.Finished && s.Record.Target != "" || e.Outcome == journal.UpToDate && s.Choice.Image.ID != "" && len(e.Stranded) == 0 {
		seen.Succeeded, seen.Newest = o.Now, s.Choice.Image.ID
	}
	return seen
}

// SawEveryone reports whether the state has every member. Some may be missing,
// in the middle of a batch above all, and must not be forgotten.
func SawEveryone(s State, o Observed) bool {
	if s.Record != nil && !slice.All(s.Record.Roster, func(m journal.Listed) bool { _, ok := o.Fleet.Member(m.Key); return ok }) {
		return false
	}
	return len(o.Fleet.Members) > 0 && !s.Lacking && (s.LastSeen.Settled || s.Record != nil && s.Record.Batch == nil && !s.Mending())
}

// Unsettled returns what says that a missing journal is a lost one, and keeps
// the rotation's trail. It is needed if the last one no longer says that.
func Unsettled(s State, o Observed) (seen journal.LastSeen, needed bool) {
	seen = s.LastSeen
	trail := journal.Trail{Entry: Entry(s.Record, Ending{Outcome: journal.Cancelled, Reason: "its journal was lost"}, o.Now)}
	if b := s.Batch(); b != nil {
		trail.Batch = b.Moves
	}
	was := seen.Trail
	// A mend leaves the trail of what it mends.
	if s.Mending() || was != nil && was.Entry.ID == trail.Entry.ID && len(was.Entry.Rotated) == len(trail.Entry.Rotated) &&
		slices.EqualFunc(was.Batch, trail.Batch, func(a, b journal.Move) bool {
			return slices.Equal(a.Node.Addresses, b.Node.Addresses) && a.Node.Raised == b.Node.Raised &&
				slices.Equal(a.Swaps, b.Swaps) && a.Discarded == b.Discarded
		}) {
		return seen, false
	}
	if seen.Settled && !s.Lacking || len(o.Fleet.Members) > len(seen.Members) {
		seen.Members = seenMembers(s, o, nil)
	}
	seen.Settled, seen.Trail = false, &trail
	return seen, true
}

// Settled returns what says that no rotation is open.
func Settled(s State) journal.LastSeen {
	seen := s.LastSeen
	seen.Settled, seen.Trail = true, nil
	return seen
}

// seenMembers keeps the ages of images and the addresses that were known before.
func seenMembers(s State, o Observed, stranded map[string]bool) []journal.SeenMember {
	before := slice.Index(s.LastSeen.Members, func(m journal.SeenMember) string { return m.AMI })
	same := slice.Index(s.LastSeen.Members, func(m journal.SeenMember) string { return m.Key })
	return slice.Map(o.Fleet.Members, func(m inventory.Member) journal.SeenMember {
		ami := m.Instance.AMI
		// A rotation without a target has not looked for one.
		behind := Behind(s.Record, m) || stranded[m.Key] || s.Record != nil && s.Record.Purpose != journal.ToImage && same[m.Key].Behind
		return journal.SeenMember{
			Key: m.Key, Address: m.Address, InstanceID: m.Instance.ID, AMI: ami,
			AMICreated: cmp.Or(o.Images[ami].Created, before[ami].AMICreated), Behind: behind,
			VolumeIDs: inventory.VolumeIDs(m.Attachments), Addresses: addressesOf(o.Clusters, m.Key, same[m.Key].Addresses),
		}
	})
}

// nothingNew reports, without Terraform, whether all is as the last run left it.
func nothingNew(f config.Fleet, seen journal.LastSeen, o Observed) (bool, error) {
	lagging := func(m journal.SeenMember) bool { return m.Behind && !Skipped(f, m.Key) }
	if len(seen.Members) == 0 || !seen.Values.Equal(o.Values) || slices.ContainsFunc(seen.Members, lagging) {
		return false, nil
	}
	rejected, err := o.rejected()
	if err != nil {
		return false, err
	}
	choice, err := known(o.Choice, Need{Topic: NeedChoice})
	if err != nil || choice.Image.ID != seen.Newest || len(NoImage(f, o)) > 0 {
		return false, err
	}
	if seen.Newest == "" && slices.ContainsFunc(choice.PassedOver, func(p image.PassedOver) bool { return slices.Contains(rejected, p.ID) }) {
		return false, nil // no run has yet seen whom the rejection keeps back
	}
	if o.Familiar == nil {
		return false, &Need{Topic: NeedFamiliar, IDs: slice.Map(seen.Members, func(m journal.SeenMember) string { return m.InstanceID })}
	}
	return slice.All(seen.Members, func(m journal.SeenMember) bool {
		in := o.Familiar[m.InstanceID]
		return in.Alive() && in.AMI == m.AMI && (AttachmentProblem(in, m.VolumeIDs) == "" || Skipped(f, m.Key))
	}), nil
}
