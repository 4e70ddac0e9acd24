package guard

import (
	"slices"

	"github.com/rotatord/rotatord/internal/inventory"
)

// Verdict splits a plan into the batch's doing and somebody else's.
type Verdict struct {
	Own     []Change
	Pending []Change
	// Held is what waits for its member's turn.
	Held     []Change
	Findings []Finding
}

// Others returns all that is not the batch's.
func (v Verdict) Others() []Change { return slices.Concat(v.Pending, v.Held) }

// Staging judges the rehearsal of a change of the new variable, which must add
// nothing to the plan.
func Staging(patterns inventory.Patterns, before, after Plan) []Finding {
	var findings []Finding
	for _, c := range NewSet(before.Changes).Added(after) {
		_, member := patterns.Key(c.Address)
		if destroysVolume(c) && !slices.Contains(c.ForcedBy, "availability_zone") {
			findings = append(findings, volumeDestroyed(c))
		} else {
			findings = append(findings, stagingChangesPlan(c, member))
		}
	}
	// Instances and volumes are the cause; what hangs on them would only bury it.
	if causes := slices.DeleteFunc(slices.Clone(findings), func(f Finding) bool {
		c, _ := after.Find(f.Address)
		return f.Name != VolumeDestroyed && (c.Type != InstanceType || c.Action == Update)
	}); len(causes) > 0 {
		return causes
	}
	return findings
}

// Rehearsal judges a plan of the whole rotation. Whatever it adds to the
// baseline is the rotation's doing.
func Rehearsal(s Scope, plan Plan) Verdict {
	s.Rehearsed = NewSet(s.Baseline.Added(plan))
	v := Batch(s, plan)
	// A replacement hides a pending change of the same resource, and would apply it.
	roles := s.roles()
	for _, c := range v.Own {
		was, pending := s.Baseline[c.Address]
		switch {
		case !pending:
		case destroysVolume(was): // it has its finding
		case roles.of(c) != bystander:
			v.Findings = append(v.Findings, pendingTouchesFleet(was))
		case !s.Allow.Covers(c.Address):
			v.Findings = append(v.Findings, pendingNotSeparable(was))
		}
	}
	return v
}

// Batch judges a full plan. It may be applied if the verdict has neither
// findings nor others' changes. With only the latter, plan again, targeted at
// Own, and ask Targeted.
func Batch(s Scope, plan Plan) Verdict {
	var v Verdict
	roles := s.roles()
	for _, c := range plan.Changes {
		own, finding := s.judge(roles, c)
		if finding.Name != "" {
			v.Findings = append(v.Findings, finding)
		}
		switch {
		case own:
			v.Own = append(v.Own, c)
		case roles.of(c) == heldMember, s.Held[c.Address]:
			v.Held = append(v.Held, c)
		default:
			v.Pending = append(v.Pending, c)
		}
	}
	v.Findings = append(v.Findings, s.omissions(plan)...)
	return v
}

// Targeted judges a targeted plan, all of which would be applied. -target takes
// dependencies by resource and not by instance, so it proves nothing by itself.
func Targeted(s Scope, plan Plan) []Finding {
	v := Batch(s, plan)
	roles := s.roles()
	for _, c := range v.Others() {
		switch {
		case slices.ContainsFunc(v.Findings, func(f Finding) bool { return f.Address == c.Address }):
		case destroysVolume(c):
			v.Findings = append(v.Findings, volumeDestroyed(c))
		case roles.of(c) != bystander || c.Type == VolumeType || !s.Allow.Covers(c.Address):
			v.Findings = append(v.Findings, pendingNotSeparable(c))
		}
	}
	return v.Findings
}

// Approved is a plan that may be applied. Only Approve makes one, and Terraform applies nothing else.
type Approved struct{ plan Plan }

// Plan returns the plan that was approved.
func (a Approved) Plan() Plan { return a.plan }

// Approve lets a plan be applied if nothing in it is wrong, or somebody else's.
func Approve(s Scope, plan Plan) (Approved, []Finding) {
	if findings := Targeted(s, plan); len(findings) > 0 {
		return Approved{}, findings
	}
	return Approved{plan}, nil
}

// Convergence judges a full plan made between batches. Its findings are what
// the rotation has left undone, and anything else is pending.
func Convergence(s Scope, plan Plan) Verdict {
	var v Verdict
	roles := s.roles()
	for _, c := range plan.Changes {
		_, known := s.Rehearsed[c.Address]
		ours := s.Rehearsed.Foresaw(c)
		role := roles.of(c)
		// What is known only after a launch waits for a held member. Whatever it hides shows in the last proof.
		if role == heldMember || role == bystander && ours && len(s.Held) > 0 && len(c.Unknown) > 0 {
			v.Held = append(v.Held, c)
			continue
		}
		if role != bystander && role != dataVolume {
			// Tags that another tool sets on a new instance show as an update.
			ours = known && c.Action != Update && c.Action != NoOp
		}
		if ours && !s.Baseline.Has(c) {
			v.Findings = append(v.Findings, notConverged(c))
		} else {
			v.Pending = append(v.Pending, c)
		}
	}
	return v
}

// LostVolumes finds those of some volumes that a plan destroys.
func LostVolumes(plan Plan, ids []string) (findings []Finding) {
	for _, c := range plan.Changes {
		if destroysVolume(c) && slices.Contains(ids, c.Before.ID) {
			findings = append(findings, volumeDestroyed(c))
		}
	}
	return findings
}

// judge says whether a change is the batch's doing, and what is wrong with it.
func (s Scope) judge(roles roles, c Change) (own bool, wrong Finding) {
	role := roles.of(c)
	foreseen := (s.Rehearsed.Foresaw(c) || s.followsSwap(c)) && !s.LaunchOnly
	switch {
	case c.MovedFrom != "" || c.Importing:
		return false, moveOrImport(c)
	case role == batchInstance && s.Underway && roles.byAddress[c.Address].AMI == "" && !c.Deposed && (c.Action == Update || c.Action == Replace):
		return false, Finding{} // it keeps its instance, and its attachments and dependents must not wait for the code
	case role == batchInstance:
		return true, s.judgeInstance(roles.byAddress[c.Address], c)
	case role == batchAttachment && !s.LaunchOnly:
		return true, s.judgeAttachment(c)
	case role == heldMember, s.Underway && (role == otherMember || c.Type == AttachmentType): // also of a member that the state has lost
		return false, Finding{}
	case role == otherMember && foreseen:
		return false, otherInstanceChanged(c)
	case destroysVolume(c) && (foreseen || role == dataVolume && !s.Underway):
		return false, volumeDestroyed(c)
	case !foreseen || c.Deposed:
		if role != bystander && !s.Underway {
			return false, pendingTouchesFleet(c)
		}
		return false, Finding{}
	case Harmless(c) || c.Type != VolumeType && s.Allow.Covers(c.Address):
		return true, Finding{}
	case c.Type == InstanceType || c.Type == AttachmentType:
		return true, otherInstanceChanged(c)
	}
	return true, dependentReplaced(c, s.Allow)
}

func (s Scope) judgeInstance(e Expected, c Change) Finding {
	switch {
	case c.Deposed && slices.Contains(e.Instances, c.Before.ID):
		return Finding{} // create_before_destroy was cut short after the create
	case c.Deposed:
		return deposedObject(c)
	case e.AMI == "", c.Action == Delete, c.Action == Forget:
		return pendingTouchesFleet(c)
	case c.Action != Create && c.Action != Replace:
		return Finding{} // an omission
	case c.Action == Replace && !slices.Contains(e.Instances, c.Before.ID):
		return pendingTouchesFleet(c) // not the instance that will have been stopped
	case c.After.AMI != e.AMI:
		return wrongAMI(c, e.AMI)
	}
	// A stopped instance reads differently, so only a running one is compared. No rehearsal had the ids of a swap.
	if was, ok := s.Rehearsed[c.Address]; ok && !s.Underway && len(s.Swaps) == 0 && c.Action == Replace && len(unforeseen(was, c)) > 0 {
		c.Action, c.Attrs = Update, unforeseen(was, c)
		return pendingTouchesFleet(c)
	}
	return Finding{}
}

func (s Scope) judgeAttachment(c Change) Finding {
	switch {
	case c.Deposed, c.Action == Create, c.Action == Update:
	case c.Action != Replace:
		return attachmentChanged(c)
	case c.After.VolumeID == "":
		// The volume is being replaced, and has a finding of its own. If it is
		// unknown for another reason, omissions reports that.
	case !inventory.SameDevice(c.After.Device, c.Before.Device):
		return attachmentChanged(c)
	case c.After.VolumeID == s.Swaps[c.Before.VolumeID] && c.After.InstanceID == "":
		// The new volume goes to a new instance, so the old one leaves an instance that will have been stopped.
	case c.After.VolumeID != c.Before.VolumeID:
		return attachmentChanged(c)
	}
	return Finding{}
}

// omissions finds what a plan should do and does not. Terraform takes a
// -replace or a -target that matches nothing in silence.
func (s Scope) omissions(plan Plan) []Finding {
	planned := NewSet(plan.Changes)
	accounted := map[string]bool{} // volume ids
	for _, c := range plan.Changes {
		switch {
		case c.Type == AttachmentType && c.Creates() && c.After.InstanceID == "":
			accounted[c.After.VolumeID] = true // goes to an instance that is yet to be launched
		case destroysVolume(c):
			accounted[c.Before.ID] = true
		}
	}
	var findings []Finding
	for _, e := range s.Batch {
		if e.AMI == "" {
			continue
		}
		if action := planned[e.Address].Action; action != Create && action != Replace {
			findings = append(findings, memberNotReplaced(e.Address))
			continue
		}
		for _, a := range e.Volumes {
			if !s.LaunchOnly && !accounted[a.VolumeID] {
				findings = append(findings, attachmentNotRestored(e.Address, a))
			}
		}
	}
	return findings
}

func destroysVolume(c Change) bool {
	return c.Type == VolumeType && c.Destroys()
}
