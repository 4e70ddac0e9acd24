package guard

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"

	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/plain"
)

// Effect says what a change does, to follow "would be".
func (c Change) Effect() string {
	switch c.Action {
	case Create:
		return "created"
	case Delete:
		return "destroyed"
	case Forget:
		return "removed from the state"
	case Replace:
		if len(c.ForcedBy) > 0 {
			return "replaced (because of " + strings.Join(c.ForcedBy, ", ") + ")"
		}
		return "replaced"
	case Update:
		if len(c.Attrs) > 0 {
			return "updated in place (" + strings.Join(c.Attrs, ", ") + ")"
		}
	}
	return "updated in place"
}

// Ignoring is the block that has Terraform leave an object alone when these arguments change.
func Ignoring(arguments ...string) string {
	return "lifecycle {\n  ignore_changes = [" + strings.Join(arguments, ", ") + "]\n}"
}

// Setting is a line of the settings that gives a list. It is pasted over the
// line that is there, so the items have to include those that are listed already.
func Setting(name string, items ...string) string {
	var quoted []string
	for _, item := range items {
		if text := Quote(item); !slices.Contains(quoted, text) {
			quoted = append(quoted, text)
		}
	}
	return name + " = [" + strings.Join(quoted, ", ") + "]"
}

// Quote writes text as a string of HCL.
func Quote(text string) string { return string(hclwrite.TokensForValue(cty.StringVal(text)).Bytes()) }

// The fixes of a volume that a changed argument would replace. To ignore its zone would only part it from its member.
const (
	KeepVolume = "Do not apply that. Have the volume ignore the argument, which matters only when a volume is first made"
	KeepZone   = "Do not apply that. A volume cannot leave its zone, so revert any change of its zone or of its member's subnet"
)

func volumeDestroyed(c Change) Finding {
	f := Finding{
		Name: VolumeDestroyed, Address: c.Address,
		Cause: fmt.Sprintf("volume %s would be %s, and its data lost", c.Before.ID, c.Effect()),
		Fix:   "Do not apply that. Change the configuration until `terraform plan` leaves the volume as it is",
	}
	switch {
	case slices.Contains(c.ForcedBy, "availability_zone") && c.After.Zone == "":
		f.Name = VolumeZoneFromInstance
		f.Cause = fmt.Sprintf("volume %s takes its zone from its instance, so it would be replaced along with it, and its data lost", c.Before.ID)
		f.Fix = "Take the zone from the instance's subnet, as `rotatord adopt` does"
		f.Snippet = "availability_zone = aws_subnet.NAME.availability_zone"
	case slices.Contains(c.ForcedBy, "availability_zone"):
		f.Fix = KeepZone
	case len(c.ForcedBy) > 0:
		f.Fix, f.Snippet = KeepVolume, Ignoring(c.ForcedBy...)
	}
	return f
}

func otherInstanceChanged(c Change) Finding {
	return Finding{
		Name: OtherInstanceChanged, Address: c.Address,
		Cause: fmt.Sprintf("it is outside the batch but would be %s along with it, which can take it out of service", c.Effect()),
		Fix:   "Remove its reference to the members' ids or addresses (use DNS names), or list the attribute in ignore_changes",
	}
}

func memberNotReplaced(address string) Finding {
	return Finding{
		Name: MemberNotReplaced, Address: address,
		Cause: "the plan does not replace this member",
		Fix:   "Check that the configuration still declares it, and that terraform.instances names it",
	}
}

func wrongAMI(c Change, want string) Finding {
	return Finding{
		Name: WrongAMI, Address: c.Address,
		Cause:   fmt.Sprintf("its new instance would run %s and not %s, so its ami does not follow the variables", cmp.Or(c.After.AMI, "an AMI that is known only after the apply"), want),
		Fix:     "Take the AMI from the two variables, by the member's key, as `rotatord adopt` does",
		Snippet: "ami = lookup(var.OLD, each.key, var.NEW)",
	}
}

func attachmentNotRestored(member string, a inventory.Attachment) Finding {
	return Finding{
		Name: AttachmentNotRestored, Address: cmp.Or(a.Address, member),
		Cause: fmt.Sprintf("volume %s would not be attached to the new instance of %s", a.VolumeID, member),
		Fix:   "Let the attachment's instance_id refer to that instance's id, keep it out of ignore_changes, and give it a volume_id that is known when planning",
	}
}

func attachmentChanged(c Change) Finding {
	return Finding{
		Name: AttachmentChanged, Address: c.Address,
		Cause: fmt.Sprintf("the member would no longer have volume %s at %s", c.Before.VolumeID, c.Before.Device),
		Fix:   "Revert that change, which would take the volume from a running instance",
	}
}

func dependentReplaced(c Change, allowed inventory.Patterns) Finding {
	f := Finding{
		Name: DependentReplaced, Address: c.Address,
		Cause: fmt.Sprintf("it would be %s with a member, and a %s may hold data or run a provisioner", c.Effect(), c.Type),
		Fix: "Remove its reference to the member, or list that argument in its ignore_changes. " +
			"If it holds nothing and has to follow the member, list its address in terraform.allow_changes",
	}
	// These hold nothing, and their provisioners are judged whether they are admitted or not.
	if c.Type == "terraform_data" || c.Type == "null_resource" {
		var listed []string
		for _, p := range allowed {
			listed = append(listed, p.String())
		}
		f.Fix = "If that is safe on a member that has its data already, admit it in the fleet's terraform block"
		f.Snippet = Setting("allow_changes", append(listed, inventory.Resource(c.Address))...)
	}
	return f
}

func moveOrImport(c Change) Finding {
	cause := "an import block has not been applied yet"
	if c.MovedFrom != "" {
		cause = "a move from " + c.MovedFrom + " has not been applied yet"
	}
	return Finding{Name: MoveOrImport, Address: c.Address, Cause: cause, Fix: "Let Terraform record it first, by a plan that holds nothing else"}
}

func deposedObject(c Change) Finding {
	return Finding{
		Name: DeposedObject, Address: c.Address,
		Cause: fmt.Sprintf("an earlier apply left the deposed instance %s, which this one would destroy", c.Before.ID),
		Fix:   "Stop that instance, detach any data volume from it, and terminate it; it then leaves the plan by itself",
	}
}

func stagingChangesPlan(c Change, member bool) Finding {
	f := Finding{
		Name: StagingChangesPlan, Address: c.Address,
		Cause: fmt.Sprintf("it shares the fleet's new variable, and would be %s as soon as that changes", c.Effect()),
		Fix:   "Give the fleet a variable of its own",
	}
	if member {
		f.Cause = fmt.Sprintf("nothing holds this member on its AMI, so it would be %s as soon as the new variable changes", c.Effect())
		f.Fix = "Look the member's key up in the old variable, or ignore changes of ami; both together are safest"
		f.Snippet = "ami = lookup(var.OLD, each.key, var.NEW)\n" + Ignoring("ami")
	}
	return f
}

// OrIgnore offers a way to change all members that needs no other rotation, and so holds in the middle of one.
const OrIgnore = ", or have the instance ignore it: each member then gets it with its next instance"

// The fixes of pending changes offer no apply. Only Advise does, which sees all that an apply would do.

func pendingTouchesFleet(c Change) Finding {
	f := Finding{
		Name: PendingTouchesFleet, Address: c.Address,
		Cause: fmt.Sprintf("it belongs to the fleet, and would be %s by a change that is not the rotation's", c.Effect()),
		Fix:   "Revert that change first",
	}
	if arguments := c.disruptive(); len(arguments) > 0 {
		f.Fix += OrIgnore
		f.Snippet = Ignoring(arguments...)
	}
	return f
}

func pendingNotSeparable(c Change) Finding {
	return Finding{
		Name: PendingNotSeparable, Address: c.Address,
		Cause: fmt.Sprintf("it would be %s by a change that is not the rotation's, and targeting cannot leave that out", c.Effect()),
		Fix:   "Revert that change first" + plain.When(c.Action == Create && (c.Type == InstanceType || c.Type == AttachmentType), "; or if a member is down, bring it back"),
	}
}

func notConverged(c Change) Finding {
	f := Finding{
		Name: NotConverged, Address: c.Address,
		Cause: fmt.Sprintf("after its batch, a plain plan still has it %s", c.Effect()),
		Fix:   "Read `terraform plan`, and make the configuration match or list the attribute in ignore_changes",
	}
	if slices.Contains(c.ForcedBy, "ebs_block_device") {
		f.Fix = "The AMI brings disks of its own: declare each with its snapshot_id, or add ebs_block_device to ignore_changes"
	}
	return f
}
