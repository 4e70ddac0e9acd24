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

// Subject is a member that a check or a hook is about.
type Subject struct {
	Member        string
	Instance      inventory.Instance
	VolumeIDs     []string
	OldInstanceID string // both empty outside a batch
	OldPrivateIP  string
	// Groups lists the target groups that it has to be in.
	Groups []inventory.Target
}

// Subject returns the member as checks and hooks see it.
func (m BatchMember) Subject() Subject {
	return Subject{Member: m.Key, Instance: m.Instance, VolumeIDs: m.Volumes.IDs(), OldInstanceID: m.Original, OldPrivateIP: m.OriginalIP, Groups: m.Targets}
}

// Others returns the members outside a batch, which may be nil, that the fleet counts on.
func Others(f config.Fleet, b *journal.Batch, fleet inventory.Fleet) []Subject {
	var all []Subject
	skip := slice.Set(f.Rollout.Skip)
	for _, m := range fleet.Members {
		if !skip[m.Key] && !InBatch(b, m.Key) {
			all = append(all, Subject{Member: m.Key, Instance: m.Instance, VolumeIDs: inventory.VolumeIDs(m.Attachments)})
		}
	}
	return all
}

// ProblemOf applies the checks that every fleet has.
func ProblemOf(f config.Fleet, s Subject, impaired string, targets []inventory.Target) string {
	if problem := AttachmentProblem(s.Instance, s.VolumeIDs); problem != "" {
		return problem
	}
	if impaired != "" {
		return impaired
	}
	for _, t := range s.Groups {
		if !Listed(targets, t) {
			return "it is not in target group " + t.GroupName()
		}
	}
	for _, t := range targets {
		if t.Problem != "" && !slices.Contains(f.Health.IgnoreTargetGroups, t.GroupName()) {
			return t.Problem
		}
	}
	return ""
}

// Listed reports whether a registration is among some.
func Listed(targets []inventory.Target, t inventory.Target) bool {
	return slices.ContainsFunc(targets, func(u inventory.Target) bool { return u.Group == t.Group && u.Port == t.Port })
}

// DescribeProblems words what is wrong with some members.
func DescribeProblems(problems map[string]string) string {
	return plain.List(slice.Map(sortedKeys(problems), func(key string) string { return key + " (" + problems[key] + ")" }))
}

// CostsService reports whether going on takes members out that could stay in.
// Once one member of the batch is down, the way back to a whole fleet is forward.
func CostsService(b *journal.Batch, fleet inventory.Fleet) bool {
	return b.Undo == "" && !b.Sick && len(Running(Leaving(b, fleet))) == len(b.Moves)
}

// CountedOn returns the members that have to be healthy for a rotation's first batch.
func CountedOn(f config.Fleet, r *journal.Rotation, fleet inventory.Fleet) []Subject {
	named := slice.Set(r.Only)
	return slice.Filter(Others(f, r.Batch, fleet), func(s Subject) bool { return !named[s.Member] || s.Instance.AMI == r.Target })
}

// UnhealthyFindings names the members that would stop the first gate.
func UnhealthyFindings(f config.Fleet, s State, o Observed, found map[string]string, baseline guard.Plan) []guard.Finding {
	unregistered := map[string]string{}
	// No check can see that a member is missing from a target group. A plan can.
	for _, c := range slice.Filter(baseline.Changes, func(c guard.Change) bool { return c.Action == guard.Create && c.After.Target != "" }) {
		for _, m := range CountedOn(f, s.Record, o.Fleet) {
			missing := c.After.Target == m.Instance.ID || c.After.Target == m.Instance.PrivateIP
			if missing && found[m.Member] == "" && unregistered[m.Member] == "" && !o.Allow.Covers(c.Address) {
				unregistered[m.Member] = fmt.Sprintf("it is missing from a target group until %s is applied", c.Address)
			}
		}
	}
	// --member lets sick members go first, but only if none is left that it cannot help.
	keys := sortedKeys(found, unregistered)
	helped := len(unregistered) == 0 && slice.All(keys, func(key string) bool {
		m, _ := o.Fleet.Member(key)
		due := s.Target.ID != "" && m.Instance.AMI != s.Target.ID && Behind(s.Record, m)
		return due || !s.Opened && m.Instance.Power == inventory.Stopped
	})
	return slice.Map(keys, func(key string) guard.Finding {
		m, _ := o.Fleet.Member(key)
		finding := guard.Finding{
			Name: guard.MemberUnhealthy, Address: m.Address,
			Cause: fmt.Sprintf("member %s is out of service already, so no other can be spared: %s", key, found[key]+unregistered[key]),
			Fix:   "Repair it, or the check if that is what is wrong",
		}
		switch {
		case unregistered[key] != "":
			finding.Fix = guard.Register
		case helped:
			finding.Fix = "Repair it, or let it go first, which takes no other member out"
			finding.Snippet = Request{Verb: Now, AMI: s.Request.AMI, Members: keys}.Command(f.Name)
		}
		return finding
	})
}
