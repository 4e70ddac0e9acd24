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
	if chosen := Chosen(s.Record); len(unregistered) == 0 && len(chosen) > 0 && goFirst(f, o, problems, chosen, s.Record.Target == "") && (s.Record.Target == "" || helpedByImage(s, o, problems, chosen)) {
		return nil
	}
	if culprits := culprits(f, o, problems); len(culprits) > 0 {
		keys = culprits
	}
	first := Request{Verb: Replace, Members: keys}
	if helpedByImage(s, o, problems, keys) {
		first.Verb, first.AMI = Now, s.Request.AMI
	}
	// A rotation that is open leaves no room for a replacement.
	helped := len(unregistered) == 0 && goFirst(f, o, problems, keys, first.Verb == Replace) && (first.Verb == Now || !s.Opened)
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

// culprits returns the members whose trouble is their own: those that are down, or else those that
// fail a check which others pass. A check about the cluster fails on the rest because of them.
func culprits(f config.Fleet, o Observed, problems Problems) []string {
	keys := sortedKeys(problems)
	if down := slice.Filter(keys, func(key string) bool { return problems[key].Signal.own() }); len(down) > 0 {
		return down
	}
	failing := map[string]int{}
	everyone := len(Others(f, nil, nil, o.Fleet))
	for _, p := range problems {
		for _, name := range p.Fails {
			failing[name]++
		}
	}
	return slice.Filter(keys, func(key string) bool {
		return !problems.have(Unknown) && slices.ContainsFunc(problems[key].Fails, func(name string) bool { return failing[name] < everyone })
	})
}

// SickFirst returns the due members that should go before the rest: the culprits,
// or else all that fail a check. The gate still has its say.
func SickFirst(f config.Fleet, s State, o Observed, problems Problems) Sick {
	due, first := keysOf(slices.Concat(Partition(f, s, o)...)), slice.Set(culprits(f, o, problems))
	if sick := slice.Filter(due, func(key string) bool { return first[key] }); len(sick) > 0 {
		return sick
	}
	return slice.Filter(due, func(key string) bool { return problems[key].Signal == Failing })
}

// goFirst reports whether some members would get through the gate: they are down, or alone fail their checks.
// In a replacement, as many may fail as fit in a batch.
func goFirst(f config.Fleet, o Observed, problems Problems, named []string, replaces bool) bool {
	most := 1
	if replaces {
		most = f.Rollout.BatchSize.Of(len(o.Fleet.Members))
	}
	down := func(key string) bool { return problems[key].Signal.own() }
	sick := culprits(f, o, problems)
	if len(sick) == 0 {
		sick, most = sortedKeys(problems), 1
	}
	chosen := slice.Set(named)
	return slice.All(named, down) || slice.All(sick, func(key string) bool { return chosen[key] }) && (slice.All(sick, down) || len(sick) <= most)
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
