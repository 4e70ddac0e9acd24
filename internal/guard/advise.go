package guard

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/rotatord/rotatord/internal/inventory"
)

// Whoever is told to apply one change applies all that is pending. So no fix
// says so by itself: it depends on the whole of a plain plan.

// Apply is a plain apply, as a person would run it now.
type Apply struct {
	// Plan is what it would do, or nil if Terraform rejects that.
	Plan    *Plan
	Command string
}

// Register is the fix of a member that Terraform has yet to put in a target group.
const Register = "Register it with the group first"

// appliedAfter lists the findings whose fix is an edit that has to be applied.
var appliedAfter = []string{RootTooSmall, TerminationProtection, StopProtection, UnmanagedDisk, UnmanagedAddress, UnmanagedInterface}

// Advise offers an apply where that is the fix, provided that it harms nothing.
func Advise(findings []Finding, fleet inventory.Fleet, apply Apply) []Finding {
	harm := cmp.Or(apply.formats(findings), apply.harm(fleet))
	findings = slices.Clone(findings)
	for i, f := range findings {
		pending := f.Name == PendingTouchesFleet || f.Name == PendingNotSeparable || f.Fix == Register
		edit := slices.Contains(appliedAfter, f.Name)
		switch {
		case harm != "" && (pending || edit || f.Name == MoveOrImport):
			findings[i].Fix += ". Run no plain apply as things stand: " + harm
		case f.Fix == Register, f.Name == MoveOrImport:
			findings[i].Fix, findings[i].Snippet = "Apply that first", apply.Command
		case pending:
			findings[i].Fix, findings[i].Snippet = "Apply or revert that change first", apply.Command
		case edit:
			findings[i].Fix += ". Then run `" + apply.Command + "`"
		}
	}
	return findings
}

// formats says whether the apply would run a provisioner that wipes a disk.
func (a Apply) formats(findings []Finding) string {
	for _, f := range Errors(findings) {
		if f.Name == ProvisionerFormats && a.Plan != nil &&
			slices.ContainsFunc(a.Plan.Changes, func(c Change) bool { return inventory.Resource(c.Address) == inventory.Resource(f.Address) }) {
			return "it would run the provisioner of " + inventory.Resource(f.Address)
		}
	}
	return ""
}

// harm says what the apply would cost besides the restart of a single member.
func (a Apply) harm(fleet inventory.Fleet) string {
	if a.Plan == nil {
		return "Terraform cannot plan one"
	}
	if i := slices.IndexFunc(a.Plan.Changes, destroysVolume); i >= 0 {
		return "it would destroy a volume, " + inventory.Resource(a.Plan.Changes[i].Address)
	}
	restarts, down := 0, slices.ContainsFunc(fleet.Members, func(m inventory.Member) bool { return m.Instance.Power != inventory.Running })
	for _, c := range a.Plan.Changes {
		switch {
		case c.Destroys() && !Harmless(c) && c.Type != "terraform_data" && c.Type != "null_resource":
			return "it would destroy " + inventory.Resource(c.Address)
		case c.Creates() && c.Type == AttachmentType && c.After.VolumeID != "" && slices.Contains(inventory.VolumeIDs(fleet.State.Attachments), c.After.VolumeID):
			return "it would attach a data volume again, and run whatever scripts come with that"
		case len(c.disruptive()) > 0:
			restarts++
		}
	}
	switch {
	case restarts > 1:
		return fmt.Sprintf("it would restart %d instances at once", restarts)
	case restarts == 1 && down:
		return "it would restart an instance while a member is down"
	}
	return ""
}

// restarting lists the arguments that the provider stops an instance to change.
var restarting = []string{"capacity_reservation_specification", "cpu_options", "instance_type", "placement_group", "user_data", "user_data_base64"}

// disruptive names the arguments whose change restarts or replaces an instance.
func (c Change) disruptive() []string {
	switch {
	case c.Type != InstanceType:
		return nil
	case c.Action == Replace:
		return c.ForcedBy
	case c.Action == Update:
		return slices.DeleteFunc(slices.Clone(c.Attrs), func(name string) bool { return !slices.Contains(restarting, name) })
	}
	return nil
}
