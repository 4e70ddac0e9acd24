package rotation

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/image"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/plain"
	"github.com/rotatord/rotatord/internal/slice"
)

// survey is all that it takes to say whether a fleet is as it should be. Both
// `status` and a run that has no work go by it, and its methods do no I/O.
type survey struct {
	settings config.Fleet
	seen     Observed
	members  []inventory.Member // with those that the state has lost

	rot    *journal.Rotation // the open one, or else the one that would start
	open   bool
	target image.Image
	choice image.Choice
	images map[string]image.Image

	rejections []journal.Rejection
	last       journal.Entry     // what a rollback would take back
	origins    map[string]string // and where it would take each member

	noImage     []guard.Finding
	lostJournal string
	terraform   func(args ...string) string
}

func (s survey) status() Status {
	status := Status{
		Fleet: s.settings.Name, Target: s.target, Paused: s.seen.Wish.Pause, Rejected: s.rejections,
		Members: slice.Map(s.members, s.member),
	}
	if rot := s.rot; s.open {
		status.Rotation = &Progress{ID: rot.ID, By: rot.By, Back: rot.Rollback, Hold: rot.Hold, Rotated: slice.Map(rot.Rotated, func(m journal.Rotated) string { return m.Key })}
		if b := rot.Batch; b != nil {
			status.Rotation.Step, status.Rotation.Batch = b.Doing, slice.Map(b.Moves, func(m journal.Move) string { return m.Key })
		}
	}
	status.Problems, status.Next = s.problems(status.Members), s.next(status.Members)
	return status
}

func (s survey) member(m inventory.Member) MemberStatus {
	in, ids := m.Instance, inventory.VolumeIDs(m.Attachments)
	out := MemberStatus{
		Key: m.Key, Address: m.Address, InstanceID: in.ID, State: cmp.Or(string(in.Power), "absent"), Zone: in.Zone,
		AMI: s.images[in.AMI], VolumeIDs: ids, Down: attachmentProblem(in, ids), Tainted: m.Tainted,
		Skipped: slices.Contains(s.settings.Rollout.Skip, m.Key), OnRejected: s.barred(in.AMI),
	}
	out.AMI.ID = in.AMI
	out.Detached = slice.Filter(ids, func(id string) bool { return !in.Alive() || !in.Holds(id) })
	_, out.Pinned = s.seen.Values.Pins[m.Key]
	due := in.AMI != "" && isBehind(s.rot, m)
	if !due && !out.OnRejected && in.AMI != "" {
		out.Lacks = s.lacks(out.AMI)
	}
	out.Behind = due || out.OnRejected || out.Lacks != ""
	return out
}

func (s survey) rejection(ami string) (journal.Rejection, bool) {
	if i := slices.IndexFunc(s.rejections, func(x journal.Rejection) bool { return x.AMI == ami }); i >= 0 {
		return s.rejections[i], true
	}
	return journal.Rejection{}, false
}

func (s survey) barred(ami string) bool {
	_, rejected := s.rejection(ami)
	return rejected || slices.Contains(s.settings.Image.Deny, ami)
}

// lacks returns the newest image that nothing but its rejection keeps from a
// member. One that a person has denied as well is not missed any more.
func (s survey) lacks(runs image.Image) string {
	for _, over := range s.choice.PassedOver {
		x, rejected := s.rejection(over.ID)
		if rejected && !slices.Contains(s.settings.Image.Deny, over.ID) && cmp.Or(s.images[over.ID].Created, x.At).After(runs.Created) {
			return over.ID
		}
	}
	return ""
}

func (s survey) problems(members []MemberStatus) (all []string) {
	if s.lostJournal != "" {
		all = append(all, s.lostJournal+", so nothing records a batch that may be in flight")
	}
	for _, f := range s.noImage {
		all = append(all, f.Cause)
	}
	// Each function words a member's problem, and members with the same words share a sentence.
	for _, problem := range []func(MemberStatus) string{
		func(m MemberStatus) string { return plain.When(m.Down != "", "down, as "+m.Down) },
		func(m MemberStatus) string {
			_, rejected := s.rejection(m.AMI.ID)
			return plain.When(m.OnRejected, "on "+m.AMI.ID+", which "+cmp.Or(plain.When(rejected, "was rejected"), "is listed in image.deny"))
		},
		func(m MemberStatus) string {
			return plain.When(m.Lacks != "", "without the patches of "+m.Lacks+", which was rejected, until a newer image is published")
		},
		func(m MemberStatus) string {
			return plain.When(m.Tainted, "tainted, and so replaced by the next plain apply")
		},
		func(m MemberStatus) string {
			return plain.When(m.Skipped && m.Behind && !m.OnRejected && m.Lacks == "", "behind, and kept so by rollout.skip")
		},
	} {
		affected := slice.Filter(members, func(m MemberStatus) bool { return problem(m) != "" })
		for _, words := range slice.Distinct(slice.Map(affected, problem)) {
			keys := keysWhere(affected, func(m MemberStatus) bool { return problem(m) == words })
			all = append(all, fmt.Sprintf("%s %s %s", plain.List(keys), cmp.Or(plain.When(len(keys) == 1, "is"), "are"), words))
		}
	}
	return all
}

// next returns the command for what is most urgent.
func (s survey) next(members []MemberStatus) string {
	fleet := s.settings.Name
	members = slice.Filter(members, func(m MemberStatus) bool { return !m.Skipped })
	down := keysWhere(members, func(m MemberStatus) bool { return m.Down != "" })
	tainted := slices.IndexFunc(members, func(m MemberStatus) bool { return m.Tainted })
	switch {
	case s.open && s.rot.Hold != nil:
		return nextCommand(fleet, s.rot.Hold.Outcome, Request{Verb: Continue}, s.rot)
	case s.open:
		return nextCommand(fleet, journal.Interrupted, Request{Verb: Continue}, s.rot)
	case s.seen.Wish.Pause && slices.ContainsFunc(members, func(m MemberStatus) bool { return m.Down != "" || m.Behind && !m.OnRejected && m.Lacks == "" }):
		return command(Resume, fleet, Request{})
	case s.lostJournal != "":
		return command(Now, fleet, Request{})
	case len(down) > 0:
		return command(Now, fleet, Request{Members: down})
	case tainted >= 0:
		return s.terraform("untaint", members[tainted].Address)
	case slices.ContainsFunc(s.members, func(m inventory.Member) bool {
		return isBehind(s.rot, m) && !slices.Contains(s.settings.Rollout.Skip, m.Key)
	}):
		return command(Now, fleet, Request{})
	}
	return s.offRejected(members)
}

// offRejected returns the command that takes members off a rejected image, if one can.
func (s survey) offRejected(members []MemberStatus) string {
	usable := func(ami string) bool { return s.images[ami].State == image.Available && !s.barred(ami) }
	members = slice.Filter(members, func(m MemberStatus) bool { return m.OnRejected && !m.Skipped })
	returns := func(m MemberStatus) bool { return m.AMI.ID == s.last.Target && usable(s.origins[m.Key]) }
	req := Request{AMI: cmp.Or(s.target.ID, plain.When(usable(s.seen.Values.New), s.seen.Values.New)), Members: slice.Map(members, func(m MemberStatus) string { return m.Key })}
	switch {
	case len(members) == 0:
		return ""
	case len(slice.Filter(members, returns)) == len(members):
		return command(Rollback, s.settings.Name, Request{})
	case req.AMI != "":
		return command(Now, s.settings.Name, req)
	}
	return ""
}

func keysWhere(members []MemberStatus, keep func(MemberStatus) bool) []string {
	return slice.Map(slice.Filter(members, keep), func(m MemberStatus) string { return m.Key })
}

// isBehind reports whether a rotation would give a member another AMI, were it not skipped.
func isBehind(r *journal.Rotation, m inventory.Member) bool {
	switch {
	case r == nil:
		return false
	case rollsBack(r):
		return m.Instance.AMI == r.Target
	}
	return m.Instance.AMI != r.Target && !slices.Contains(r.Ahead, m.Key)
}
