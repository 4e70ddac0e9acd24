package dryrun

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/guard"
)

// purposes completes "may not".
var purposes = map[Action]string{
	Start:     "start its instance again, as an undo does",
	Monitor:   "turn on monitoring for its new instance",
	Modify:    "set source_dest_check or instance_initiated_shutdown_behavior on its new instance",
	Tag:       "tag the disks of its new instance",
	Untag:     "take the " + KeptTag + " tag off its restored volumes",
	Restore:   "make volumes from its snapshots",
	Attach:    "attach its data volumes",
	Snapshot:  "take snapshots of its data volumes",
	Launch:    "launch its new instance",
	Stop:      "stop its instance",
	Detach:    "detach its data volumes",
	Terminate: "terminate its old instance",
}

func (t *trial) purpose() string {
	if t.keeps() {
		return "tag its present volumes with " + KeptTag
	}
	return purposes[t.Action]
}

// bearsOn has the kinds of resource on which a policy can test an argument of a launch. A template bears on all.
var bearsOn = map[string][]string{
	"ami":                    {"image", "snapshot"},
	"tags":                   {"instance", "volume"}, // they hide the default tags, which disks get too
	"volume_tags":            {"volume"},
	"instance_type":          {"instance"},
	"iam_instance_profile":   {"instance"},
	"subnet_id":              {"subnet", "network-interface"},
	"vpc_security_group_ids": {"security-group"},
	"network_interface":      {"network-interface", "subnet", "security-group"},
}

func (f *facts) judge() (found []guard.Finding) {
	if f.readOnly {
		return []guard.Finding{f.readOnlyRole()}
	}
	// A member with four volumes is told once that they may not be detached.
	type subject struct {
		member  *Member
		purpose string
		name    string
	}
	told, statements := map[subject]bool{}, f.statements()
	for _, t := range f.trials {
		if t.answer.allowed() || t.answer.isOfTheMoment() {
			continue
		}
		var finding guard.Finding
		if t.answer.denied() {
			finding = f.denied(t, statements)
		} else {
			finding = rejected(t)
		}
		finding.Address = t.member.Address
		if s := (subject{t.member, t.purpose(), finding.Name}); !told[s] {
			told[s], found = true, append(found, finding)
		}
	}
	return append(found, f.judgeKeys()...)
}

func (f *facts) readOnlyRole() guard.Finding {
	var actions []string
	for _, action := range harmlessFirst {
		if slices.ContainsFunc(f.trials, func(t *trial) bool { return t.Action == action }) {
			actions = append(actions, "ec2:"+string(action))
		}
	}
	return guard.Finding{
		Name: guard.NotTried, Warning: true,
		Cause: "these credentials may change nothing, so they could not try whether a rotation may call " + list(actions) + ", or use its volumes' KMS keys",
		Fix:   "Nothing needs to change if they are meant to be read-only: `rotate now` tries all this with its own, before its first change",
	}
}

func (f *facts) denied(t *trial, statements statements) guard.Finding {
	d := t.answer.denial()
	what := cmp.Or(d.action, "ec2:"+string(t.Action))
	switch {
	case d.resource == "":
	case strings.Contains(d.resource, ":instance/i-") || strings.Contains(d.resource, ":volume/vol-"):
		what += " on the " + d.kind() // With the id, thirty members would have thirty causes.
	default:
		what += " on " + d.resource
	}
	cause := fmt.Sprintf("rotatord's credentials may not %s: AWS denies %s", t.purpose(), what)
	finding := guard.Finding{Name: guard.NotPermitted, Cause: cause}
	switch {
	case d.explicit:
		finding.Fix = fmt.Sprintf("No Allow overrides the Deny in the %s: meet its conditions, or have the role exempted", cmp.Or(d.policy, "policy that has it"))
	case d.policy == "" || d.policy == "identity-based policy":
		finding.Fix, finding.Snippet = "Add this to the statements of the role's policy", statements.allowing(t.Action, d.action)
	default:
		finding.Fix, finding.Snippet = "Have this added to the statements of the "+d.policy, statements.allowing(t.Action, d.action)
	}
	if d.action == "" && t.Action == Launch && (t.Next.Launch.Profile != "" || t.Next.Templated) {
		finding.Cause += ", or iam:PassRole for its instance profile"
		finding.Fix = "Allow iam:PassRole on the profile's role. " + finding.Fix
	}

	switch doubts := t.doubts(d); {
	case t.member.OwnCredentials && f.onlyTerraform(t.Action) && !t.keeps():
		return guard.Finding{
			Name: guard.NotTried, Warning: true,
			Cause: cause + ". Terraform does that with the credentials of its provider block, which could not be tried",
			Fix:   "See that those have the right, and then accept this in the fleet's block", Snippet: f.settings.Accept.Line(guard.Acceptance{Name: guard.NotTried}),
		}
	case len(doubts) > 0:
		finding.Name, finding.Warning = guard.NotTried, true
		finding.Cause += fmt.Sprintf(". The dry run lacked the final %s, which the policy may ask for", list(doubts))
		finding.Fix = "If it does, nothing needs to change. If not, the launch will fail. " + finding.Fix
	}
	return finding
}

// onlyTerraform reports whether rotatord itself never takes an action. It does attach, in an undo.
func (f *facts) onlyTerraform(action Action) bool {
	return slices.Contains([]Action{Launch, Monitor, Modify, Tag}, action) || action == Terminate && (f.settings.Rollout.Strategy != config.Surge || len(f.Swaps) > 0)
}

// doubts returns the unknown arguments that may be why a launch was denied.
func (t *trial) doubts(d denial) []string {
	if d.action == passRole {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(t.unknown), func(argument string) bool {
		if d.resource == "" {
			// The member's present image and subnet stood in, and an undo would launch with those.
			return argument == "ami" || argument == "subnet_id"
		}
		kinds, narrow := bearsOn[argument]
		return narrow && !slices.Contains(kinds, d.kind())
	})
}

// rejected judges an answer that is not about rights.
func rejected(t *trial) guard.Finding {
	invalid := guard.Finding{Name: guard.LaunchInvalid, Cause: fmt.Sprintf("EC2 would not launch its new instance (%s)", t.answer)}
	switch argument := t.answer.missingArgument(); {
	case t.Action != Launch || t.member.OwnCredentials:
	case argument != "" && !slices.Contains(t.unknown, argument):
		invalid.Fix = fmt.Sprintf("Create what its %s names, or name one that exists", argument)
		return invalid
	case t.answer.Code == "InvalidParameterValue" && len(t.unknown) == 0:
		invalid.Fix = "Correct that argument in the instance's configuration"
		return invalid
	}
	return guard.Finding{
		Name: guard.NotTried, Warning: true,
		Cause: fmt.Sprintf("a dry run did not show whether a rotation may %s: EC2 answered ec2:%s with %s", t.purpose(), t.Action, t.answer),
		Fix:   "If that answer would hold for the real call too, remove its cause before you rotate",
	}
}

func list(words []string) string {
	if last := len(words) - 1; last > 0 {
		return strings.Join(words[:last], ", ") + " and " + words[last]
	}
	return strings.Join(words, "")
}
