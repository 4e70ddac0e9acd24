package decide

import (
	"fmt"
	"slices"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/plain"
	"github.com/rotatord/rotatord/internal/slice"
)

// A member can go down outside any batch: somebody stops or terminates it, or
// detaches its volume. This file finds such members.

// Everyone returns the members with what a refresh has dropped from the state.
// Only a plan shows that, so one is asked for if the state hints at it.
func Everyone(s State, o Observed) ([]inventory.Member, error) {
	fleet := o.Fleet
	attached := slice.Set(inventory.VolumeIDs(fleet.State.Attachments))
	if slice.All(fleet.State.Volumes, func(v inventory.StateVolume) bool { return attached[v.ID] }) &&
		slice.All(s.LastSeen.Members, func(m journal.SeenMember) bool { _, ok := fleet.Member(m.Key); return ok }) {
		return fleet.Members, nil
	}
	plain, err := o.plain() // if Terraform rejects it, a check will say why
	return WithDropped(s, o, plain.Plan), err
}

// WithDropped returns the members, with those and the volumes that only a plan knows of.
func WithDropped(s State, o Observed, plan guard.Plan) []inventory.Member {
	missing := missingAttachments(plan)
	members := slice.Map(o.Fleet.Members, func(m inventory.Member) inventory.Member {
		m.Attachments = withAttachments(m.Attachments, missing[m.Instance.ID])
		return m
	})
	return byKey(append(members, absent(s, o, plan, false)...))
}

// missingAttachments returns those that a plan would make, by instance id,
// which is empty for an instance that is yet to be launched.
func missingAttachments(plan guard.Plan) map[string][]inventory.Attachment {
	missing := map[string][]inventory.Attachment{}
	for _, c := range plan.Changes {
		if c.Type == guard.AttachmentType && c.Action == guard.Create && c.After.VolumeID != "" {
			id := c.After.InstanceID
			missing[id] = append(missing[id], inventory.Attachment{Address: c.Address, VolumeID: c.After.VolumeID, InstanceID: id, Device: c.After.Device})
		}
	}
	return missing
}

func withAttachments(has, more []inventory.Attachment) []inventory.Attachment {
	ids := inventory.VolumeIDs(has)
	return slices.Concat(has, slice.Filter(more, func(a inventory.Attachment) bool { return !slices.Contains(ids, a.VolumeID) }))
}

// absent returns the members that are not in the state. Such a one looks like
// one that a colleague is adding, unless an earlier run has seen it, a volume
// waits for it, or a batch was evidently cut short.
func absent(s State, o Observed, plan guard.Plan, cutShort bool) (members []inventory.Member) {
	attached := slice.Set(inventory.VolumeIDs(o.Fleet.State.Attachments))
	cutShort = cutShort || slices.ContainsFunc(missingAttachments(plan)[""], func(a inventory.Attachment) bool { return !attached[a.VolumeID] })
	for _, c := range plan.Changes {
		key, ours := o.Patterns.Key(c.Address)
		_, present := o.Fleet.Member(key)
		known := slices.ContainsFunc(s.LastSeen.Members, func(m journal.SeenMember) bool { return m.Key == key })
		if ours && !present && c.Action == guard.Create && (known || cutShort) {
			members = append(members, inventory.Member{Key: key, Address: c.Address})
		}
	}
	return members
}

func isDown(m inventory.Member) bool {
	return AttachmentProblem(m.Instance, inventory.VolumeIDs(m.Attachments)) != ""
}

// IsBroken reports whether a member lacks its instance or a volume, so that no rotation can start from it.
func IsBroken(m inventory.Member) bool {
	return !m.Instance.Alive() || slices.ContainsFunc(m.Attachments, func(a inventory.Attachment) bool {
		return !slices.ContainsFunc(m.Instance.Disks, func(d inventory.Disk) bool { return d.VolumeID == a.VolumeID })
	})
}

// unlisted reports whether the state has lost a member that Everyone has, or one of its attachments.
func unlisted(m inventory.Member, fleet inventory.Fleet) bool {
	listed, ok := fleet.Member(m.Key)
	return !ok || len(listed.Attachments) < len(m.Attachments)
}

// AttachmentProblem says why an instance is not running with its volumes.
func AttachmentProblem(in inventory.Instance, volumeIDs []string) string {
	switch in.Power {
	case inventory.Unseen:
		return "it has no instance"
	case inventory.Running:
	default:
		return fmt.Sprintf("instance %s is %s", in.ID, in.Power) + plain.When(in.Reason != "", " ("+in.Reason+")")
	}
	for _, id := range volumeIDs {
		if !in.Holds(id) {
			return fmt.Sprintf("volume %s is not attached to %s", id, in.ID)
		}
	}
	return ""
}

// BringBack returns the request for members that are down. A stopped one needs a start, and no new instance.
func BringBack(keys []string, allGone bool) Request {
	if allGone {
		return Request{Verb: Replace, Members: keys}
	}
	return Request{Verb: Now, Members: keys}
}

// DownFindings names those of some members that the fleet counts on.
func DownFindings(f config.Fleet, s State, down []inventory.Member) []guard.Finding {
	down = slice.Filter(down, func(m inventory.Member) bool { return !Skipped(f, m.Key) })
	fix := "Bring it back with its volumes, which stops no member that serves"
	allGone := slice.All(down, func(m inventory.Member) bool { return !m.Instance.Alive() })
	commands := BringBack(keysOf(down), allGone && !s.JournalLost()).Command(f.Name) // a replacement would wait for the salvage
	if s.Opened && !s.Closed {
		fix = "End the open rotation, which leaves each member on its AMI, and bring this one back with its volumes"
		commands = Cancel.Command(f.Name) + "\n" + commands
	}
	return slice.Map(down, func(m inventory.Member) guard.Finding {
		return guard.Finding{
			Name: guard.MemberDown, Address: m.Address, Fix: fix, Snippet: commands,
			Cause: fmt.Sprintf("member %s is down: %s", m.Key, AttachmentProblem(m.Instance, inventory.VolumeIDs(m.Attachments))),
		}
	})
}

// withAbsent returns the members, with what only the journal knows of those in the batch.
func withAbsent(fleet inventory.Fleet, b *journal.Batch) []inventory.Member {
	members := slice.Filter(fleet.Members, func(m inventory.Member) bool { return !InBatch(b, m.Key) })
	for _, m := range b.Moves {
		in, ids := Current(m, fleet), m.Volumes.IDs()
		if original := fleet.Live[m.Original]; original.Alive() && (in.ID == "" || AttachmentProblem(original, ids) == "") {
			in = original // parked, and its new instance has yet to take over
		}
		members = append(members, inventory.Member{Key: m.Key, Address: m.Address, Instance: in, Attachments: volumesOn(b, m, in)})
	}
	return byKey(members)
}

func byKey(members []inventory.Member) []inventory.Member {
	slices.SortStableFunc(members, func(a, b inventory.Member) int { return inventory.CompareKeys(a.Key, b.Key) })
	return members
}

// Unconverged returns what to make of a plan that the rotation has not left empty.
// A member that has died since its batch explains that, and the code does not.
func Unconverged(f config.Fleet, s State, o Observed, plan guard.Plan, findings []guard.Finding) []guard.Finding {
	broken := slice.Filter(WithDropped(s, o, plan), IsBroken)
	switch {
	case len(findings) == 0 || len(broken) == 0:
		return findings
	case s.Mending() || s.Record.Rollback || s.Record.Purpose != journal.ToImage:
		return nil // none of these waits for a member that it does not move
	}
	return DownFindings(f, s, broken)
}
