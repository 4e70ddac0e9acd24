package decide

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/slice"
)

// UnhealthyFindings names the members that would stop a rotation's first gate.
func UnhealthyFindings(f config.Fleet, s State, o Observed, problems Problems, baseline guard.Plan) []guard.Finding {
	unregistered := Problems{}
	// No check can see that a member is missing from a target group. A plan can.
	for _, c := range slice.Filter(baseline.Changes, func(c guard.Change) bool { return c.Action == guard.Create && c.After.Target != "" }) {
		for _, m := range Others(f, nil, nil, o.Fleet) {
			missing := c.After.Target == m.Instance.ID || c.After.Target == m.Instance.PrivateIP
			goesFirst := slices.Contains(s.Record.Only, m.Member) && m.Instance.AMI != s.Record.Target
			if missing && !goesFirst && problems[m.Member].Text == "" && !o.Allow.Covers(c.Address) {
				unregistered[m.Member] = Problem{Text: fmt.Sprintf("it is missing from a target group until %s is applied", c.Address)}
			}
		}
	}
	keys := sortedKeys(problems, unregistered)
	if len(unregistered) == 0 && len(s.Record.Only) > 0 && goFirst(s, o, problems, s.Record.Only) {
		return nil
	}
	if own := slice.Filter(keys, func(key string) bool { return problems[key].Signal.own() }); len(own) > 0 {
		keys = own // a check about the cluster fails on the rest because of these
	}
	helped := len(unregistered) == 0 && goFirst(s, o, problems, keys)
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
			finding.Snippet = Request{Verb: Now, AMI: s.Request.AMI, Members: keys}.Command(f.Name)
		}
		return finding
	})
}

// goFirst reports whether some members would get through the gate: they are down, or one alone fails its checks.
func goFirst(s State, o Observed, problems Problems, named []string) bool {
	sick := slice.Filter(named, func(key string) bool { return problems[key].Text != "" })
	allDown := len(sick) == len(named) && slice.All(sick, func(key string) bool { return problems[key].Signal.own() })
	failing := slice.Filter(sick, func(key string) bool { return !problems[key].Signal.own() })
	return (allDown || len(sick) == len(problems) && len(failing) <= 1) && slice.All(sick, func(key string) bool {
		m, _ := o.Fleet.Member(key)
		due := s.Target.ID != "" && m.Instance.AMI != s.Target.ID && Behind(s.Record, m)
		return due || !s.Opened && m.Instance.Power == inventory.Stopped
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
