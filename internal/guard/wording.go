package guard

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/rotatord/rotatord/internal/inventory"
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

func volumeDestroyed(c Change) Finding {
	f := Finding{
		Name: VolumeDestroyed, Address: c.Address,
		Cause: fmt.Sprintf("volume %s would be %s, and its data lost", c.Before.ID, c.Effect()),
		Fix:   "Change the configuration so that the volume stays as it is when an instance is replaced",
	}
	if slices.Contains(c.ForcedBy, "availability_zone") && c.After.Zone == "" {
		f.Name = VolumeZoneFromInstance
		f.Cause = fmt.Sprintf("volume %s takes its zone from its instance, so it would be replaced along with it, and its data lost", c.Before.ID)
		f.Fix = "Take the zone from the instance's subnet, as `rotatord adopt` does"
		f.Snippet = "availability_zone = aws_subnet.NAME.availability_zone"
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
		Fix:   "Apply or revert that change by itself first",
	}
}

func dependentReplaced(c Change) Finding {
	return Finding{
		Name: DependentReplaced, Address: c.Address,
		Cause:   fmt.Sprintf("it would be %s with a member, and a %s may hold data or run a provisioner", c.Effect(), c.Type),
		Fix:     "If that is safe on a member that has its data already, admit it in the fleet's terraform block",
		Snippet: fmt.Sprintf("allow_changes = [%q]", inventory.Resource(c.Address)),
	}
}

func moveOrImport(c Change) Finding {
	cause := "an import block has not been applied yet"
	if c.MovedFrom != "" {
		cause = "a move from " + c.MovedFrom + " has not been applied yet"
	}
	return Finding{Name: MoveOrImport, Address: c.Address, Cause: cause, Fix: "Run `terraform apply` first"}
}

func deposedObject(c Change) Finding {
	return Finding{
		Name: DeposedObject, Address: c.Address,
		Cause: fmt.Sprintf("an earlier apply left the deposed instance %s, which this one would destroy", c.Before.ID),
		Fix:   "See that it holds no data, then run `terraform apply`",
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
		f.Snippet = "ami = lookup(var.OLD, each.key, var.NEW)\nlifecycle {\n  ignore_changes = [ami]\n}"
	}
	return f
}

func pendingTouchesFleet(c Change) Finding {
	return Finding{
		Name: PendingTouchesFleet, Address: c.Address,
		Cause: fmt.Sprintf("it belongs to the fleet, and would be %s by a change that is not the rotation's", c.Effect()),
		Fix:   "Apply or revert that change first",
	}
}

func pendingNotSeparable(c Change) Finding {
	return Finding{
		Name: PendingNotSeparable, Address: c.Address,
		Cause: fmt.Sprintf("it would be %s by a change that is not the rotation's, and targeting cannot leave that out", c.Effect()),
		Fix:   "Apply or revert that change first; unless it is a member or a volume, allow_changes can admit it",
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
