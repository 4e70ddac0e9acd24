package rotation

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/rotatord/rotatord/internal/image"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
)

// leaveNote saves what this run has seen, for the next tick and for the metrics.
func (r *run) leaveNote(ctx context.Context, res result) {
	if (r.req.Verb == Now || r.req.Verb == Tick) && res.outcome != journal.Failed {
		r.note.Checked = r.Clock.Now()
	}
	// In the middle of a batch, members may be missing from the state.
	if members := r.seen.Fleet.Members; len(members) > 0 && (r.note.Settled || r.rot != nil && r.rot.Batch == nil) {
		// Without ages the note still does its job.
		images, _ := r.images(ctx, mapped(members, func(m inventory.Member) string { return m.Instance.AMI }))
		r.note.Members, r.note.Newest, r.note.Values = r.seenMembers(images), "", r.seen.Values
	}
	if res.outcome == journal.Finished || res.outcome == journal.UpToDate && r.choice.Image.ID != "" {
		r.note.Succeeded, r.note.Newest = r.Clock.Now(), r.choice.Image.ID
	}
	if err := r.Journal.SetNote(ctx, r.note); err != nil {
		r.warn(fmt.Sprintf("could not save what this run saw: %v", err))
	}
}

// seenMembers lists the members for a note, which keeps the ages that it knows.
func (r *run) seenMembers(images map[string]image.Image) []journal.Seen {
	known := indexed(r.note.Members, func(s journal.Seen) string { return s.AMI })
	return mapped(r.seen.Fleet.Members, func(m inventory.Member) journal.Seen {
		ami := m.Instance.AMI
		return journal.Seen{
			Key: m.Key, Address: m.Address, InstanceID: m.Instance.ID, AMI: ami,
			AMICreated: cmp.Or(images[ami].Created, known[ami].AMICreated), Behind: r.isBehind(m),
		}
	})
}

// isBehind reports whether a member should run another AMI, even if it is skipped.
func (r *run) isBehind(m inventory.Member) bool {
	if r.rot == nil {
		return false
	}
	if rollsBack(r.rot) {
		return m.Instance.AMI == r.rot.Target
	}
	return m.Instance.AMI != r.rot.Target && !slices.Contains(r.rot.Ahead, m.Key)
}

// nothingNew reports, without Terraform, whether all is as the last run left it.
func (r *run) nothingNew(ctx context.Context) (bool, error) {
	note := r.note
	lagging := func(s journal.Seen) bool { return s.Behind && !slices.Contains(r.Fleet.Rollout.Skip, s.Key) }
	if len(note.Members) == 0 || !note.Values.Equal(r.seen.Values) || slices.ContainsFunc(note.Members, lagging) {
		return false, nil
	}
	if _, err := r.discover(ctx); err != nil || r.choice.Image.ID != note.Newest {
		return false, err
	}
	live, err := r.describe(ctx, mapped(note.Members, func(s journal.Seen) string { return s.InstanceID }))
	if err != nil {
		return false, err
	}
	r.target = r.choice.Image
	return !slices.ContainsFunc(note.Members, func(s journal.Seen) bool {
		return !live[s.InstanceID].Alive() || live[s.InstanceID].AMI != s.AMI
	}), nil
}
