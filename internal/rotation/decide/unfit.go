package decide

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/slice"
)

// UnhealthyFindings names the members that would stop a rotation's first gate.
func UnhealthyFindings(f config.Fleet, s State, o Observed, problems Problems, baseline guard.Plan) []guard.Finding {
	unregistered := Problems{}
	// No check can see that a member is missing from a target group. A plan can.
	for _, c := range slice.Filter(baseline.Changes, func(c guard.Change) bool { return c.Action == guard.Create && c.After.Target != "" }) {
		for _, m := range Others(f, nil, nil, o.Fleet) {
			missing := c.After.Target == m.Instance.ID || c.After.Target == m.Instance.PrivateIP
			goesFirst := slices.Contains(s.Record.Only, m.Member) && m.Instance.AMI != s.Record.Target || s.Record.Marked[m.Member].Reason != ""
			if missing && !goesFirst && problems[m.Member].Text == "" && !o.Allow.Covers(c.Address) {
				unregistered[m.Member] = Problem{Text: fmt.Sprintf("it is missing from a target group until %s is applied", c.Address)}
			}
		}
	}
	keys := sortedKeys(problems, unregistered)
	if chosen := Chosen(s.Record); len(unregistered) == 0 && len(chosen) > 0 && goFirst(problems, chosen) && (s.Record.Target == "" || helpedByImage(s, o, problems, chosen)) {
		return nil
	}
	if culprits := problems.culprits(keys); len(culprits) > 0 {
		keys = culprits
	}
	first := Request{Verb: Replace, Members: keys}
	if helpedByImage(s, o, problems, keys) {
		first.Verb, first.AMI = Now, s.Request.AMI
	}
	// A rotation that is open leaves no room for a replacement.
	helped := len(unregistered) == 0 && goFirst(problems, keys) && (first.Verb == Now || !s.Opened)
	return slice.Map(keys, func(key string) guard.Finding {
		m, _ := o.Fleet.Member(key)
		finding := guard.Finding{
			Name: guard.MemberUnhealthy, Address: m.Address,
			Cause: fmt.Sprintf("member %s is out of service already, so no other can be spared: %s", key, problems[key].Text+unregistered[key].Text),
			Fix:   "Repair it, or the check if that is what is wrong",
		}
		switch {
		case unregistered[key].Text != "":
			finding.Fix = guard.Register
		case helped:
			finding.Fix = "Repair it, or let it go first, which takes no other member out"
			finding.Snippet = first.Command(f.Name)
		}
		if verb := s.Request.Verb; unregistered[key].Text == "" && (verb == Restore || verb == Replace && !helped) {
			finding.Fix, finding.Snippet = "Repair it"+orRegardless, ""
		}
		return finding
	})
}

// goFirst reports whether some members would get through the gate: they are down, or one alone fails its checks.
func goFirst(problems Problems, named []string) bool {
	sick := slice.Filter(named, func(key string) bool { return problems[key].Text != "" })
	culprits := problems.culprits(sick)
	failing := slice.Filter(sick, func(key string) bool { return !problems[key].Signal.own() })
	// If the rest fail only because of them, they are well by their turn.
	return len(culprits) == len(named) || len(sick) == len(problems) && (len(culprits) > 0 || len(failing) <= 1)
}

// helpedByImage reports whether `rotate now` would move or start each of some members that is sick.
func helpedByImage(s State, o Observed, problems Problems, named []string) bool {
	return slice.All(named, func(key string) bool {
		m, _ := o.Fleet.Member(key)
		due := s.Target.ID != "" && m.Instance.AMI != s.Target.ID && Behind(s.Record, m)
		return problems[key].Text == "" || due || !s.Opened && m.Instance.Power == inventory.Stopped
	})
}

// WaitsForNobody reports whether a rotation begins whatever the fleet's health: it is how
// sick members get well, a person has said so, or its members are down already.
func WaitsForNobody(s State, moving []inventory.Member) bool {
	return s.Record.Rollback || s.Request.IgnoreHealth || s.Record.Purpose != journal.ToImage && slice.All(moving, isDown)
}

// Awaited returns the members that have to be back before a rotation can begin.
func Awaited(r *journal.Rotation, everyone []inventory.Member, fleet inventory.Fleet) []inventory.Member {
	return slice.Filter(everyone, func(m inventory.Member) bool {
		return IsBroken(m) && (unlisted(m, fleet) || MarkOf(r, m) == "")
	})
}

// RollbackNeeds reports whether a rollback could not do without a program that is missing.
func RollbackNeeds(s State, missing guard.Finding) bool {
	optional := []string{"last_command", fmt.Sprintf("hook %q", config.BeforeRotation), fmt.Sprintf("hook %q", config.AfterRotation)}
	if s.Request.IgnoreHealth {
		optional = append(optional, "gate ")
	}
	return !slices.ContainsFunc(optional, func(what string) bool { return strings.HasPrefix(missing.Cause, what) })
}
