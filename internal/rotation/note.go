package rotation

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/rotatord/rotatord/internal/image"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/slice"
)

// leaveNote saves what this run has seen, for the next tick and for the metrics.
func (r *run) leaveNote(ctx context.Context, res result) {
	if (r.req.Verb == Now || r.req.Verb == Tick) && res.outcome != journal.Failed {
		r.note.Checked = r.Clock.Now()
	}
	// Members may be missing from the state, in the middle of a batch above all, and must not be forgotten.
	if members := r.seen.Fleet.Members; len(members) > 0 && !r.lacksMembers && (r.note.Settled || r.rot != nil && r.rot.Batch == nil) {
		// Without ages the note still does its job.
		images, _ := r.images(ctx, slice.Map(members, func(m inventory.Member) string { return m.Instance.AMI }))
		r.note.Members, r.note.Newest, r.note.Values = r.seenMembers(images), "", journal.Values(r.seen.Values)
	}
	if res.outcome == journal.Finished || res.outcome == journal.UpToDate && r.choice.Image.ID != "" && len(r.behind) == 0 {
		r.note.Succeeded, r.note.Newest = r.Clock.Now(), r.choice.Image.ID
	}
	if err := r.Journal.SetLastSeen(ctx, r.note); err != nil {
		r.warn(fmt.Sprintf("could not save what this run saw: %v", err))
	}
}

// seenMembers lists the members for a note, which keeps the ages that it knows.
func (r *run) seenMembers(images map[string]image.Image) []journal.SeenMember {
	known := slice.Index(r.note.Members, func(s journal.SeenMember) string { return s.AMI })
	return slice.Map(r.seen.Fleet.Members, func(m inventory.Member) journal.SeenMember {
		ami := m.Instance.AMI
		return journal.SeenMember{
			Key: m.Key, Address: m.Address, InstanceID: m.Instance.ID, AMI: ami,
			AMICreated: cmp.Or(images[ami].Created, known[ami].AMICreated), Behind: isBehind(r.rot, m) || r.behind[m.Key],
			VolumeIDs: inventory.VolumeIDs(m.Attachments),
		}
	})
}

// nothingNew reports, without Terraform, whether all is as the last run left it.
func (r *run) nothingNew(ctx context.Context) (bool, error) {
	note := r.note
	lagging := func(s journal.SeenMember) bool { return s.Behind && !slices.Contains(r.Fleet.Rollout.Skip, s.Key) }
	if len(note.Members) == 0 || !note.Values.Equal(r.seen.Values) || slices.ContainsFunc(note.Members, lagging) {
		return false, nil
	}
	rejected, err := r.discover(ctx)
	if err != nil || r.choice.Image.ID != note.Newest || len(r.noImage()) > 0 {
		return false, err
	}
	if note.Newest == "" && slices.ContainsFunc(r.choice.PassedOver, func(p image.PassedOver) bool { return slices.Contains(rejected, p.ID) }) {
		return false, nil // no run has yet seen whom the rejection keeps back
	}
	live, err := r.describe(ctx, slice.Map(note.Members, func(s journal.SeenMember) string { return s.InstanceID }))
	if err != nil {
		return false, err
	}
	r.target = r.choice.Image
	return !slices.ContainsFunc(note.Members, func(s journal.SeenMember) bool {
		in := live[s.InstanceID]
		return !in.Alive() || in.AMI != s.AMI || attachmentProblem(in, s.VolumeIDs) != "" && !slices.Contains(r.Fleet.Rollout.Skip, s.Key)
	}), nil
}
