package guard

import (
	"cmp"
	"slices"

	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/plain"
	"github.com/rotatord/rotatord/internal/shell"
	"github.com/rotatord/rotatord/internal/slice"
)

// Whoever is told to apply one change applies all that is pending. So no fix
// says so by itself: it depends on the whole of a plain plan.

// Apply is a plain apply, as a person would run it now.
type Apply struct {
	// Plan is what it would do, or nil if Terraform rejects that.
	Plan    *Plan
	Command string
	// Fleet is the fleet's name, for the commands that take the apply's place.
	Fleet string
	// Replacing says that the findings are about a replacement or a restore.
	Replacing bool
}

// Register is the fix of a member that Terraform has yet to put in a target group.
const Register = "Register it with the group first"

// appliedAfter lists the findings whose fix is an edit that has to be applied.
var appliedAfter = []string{TerminationProtection, StopProtection, UnmanagedDisk, UnmanagedAddress, UnmanagedInterface}

// Advise offers the command that gets a change out of the way: `rotate replace`
// for one of the members' instances, and for any other an apply that harms nothing.
func Advise(findings []Finding, fleet inventory.Fleet, apply Apply) []Finding {
	a := newAdviser(findings, fleet, apply)
	return slice.Map(findings, a.advise)
}

// adviser knows what is pending.
type adviser struct {
	Apply
	pending Set
	// wipes and harms say why no apply, and why no plain one, may be run.
	wipes, harms string
	// changed holds the addresses of the members whose change a new instance would carry.
	changed map[string]bool
	// rollOut is the command that does so. There is none if a member's AMI cannot be launched again.
	rollOut string
}

func newAdviser(findings []Finding, fleet inventory.Fleet, apply Apply) adviser {
	a := adviser{Apply: apply, pending: NewSet(cmp.Or(apply.Plan, &Plan{}).Changes), wipes: apply.formats(findings), changed: map[string]bool{}}
	a.harms = cmp.Or(a.wipes, apply.harm(fleet))
	for _, m := range fleet.Members {
		if a.pending[m.Address].comesWithNewInstance() {
			a.changed[m.Address] = true
		}
	}
	if len(a.changed) > 0 && !slices.ContainsFunc(findings, func(f Finding) bool { return f.Name == OldAMIGone && a.changed[f.Address] }) {
		a.rollOut = ReplaceLine(apply.Fleet, fleet.Members, func(m inventory.Member) bool { return a.changed[m.Address] })
	}
	return a
}

func (a adviser) advise(f Finding) Finding {
	pending, edit := f.Name == PendingTouchesFleet || f.Name == PendingNotSeparable, slices.Contains(appliedAfter, f.Name)
	switch c := a.pending[f.Address]; {
	case !pending && !edit && f.Fix != Register && f.Name != MoveOrImport:
	case pending && a.rollsOut(f, c):
		f.Fix, f.Snippet = "Revert that change, or first roll it out with new instances, a batch at a time"+plain.When(a.harms != "", noApply+a.harms), a.rollOut
	case pending && a.goesAlone(c):
		f.Fix = "Revert that change, or first apply it alone. Answer yes only if the plan changes no instance and destroys nothing"
		f.Snippet = a.Command + " " + shell.Line("-target="+c.Address)
	case a.harms != "":
		f.Fix += noApply + a.harms
		if len(a.changed) > 0 && (f.Name == TerminationProtection || f.Name == StopProtection) {
			f.Fix += ". Revert the members' other changes until this one is applied"
		}
	case pending:
		f.Fix, f.Snippet = "Apply or revert that change first", a.Command
	case edit:
		f.Fix += ". Then run `" + a.Command + "`"
	default:
		f.Fix, f.Snippet = "Apply that first", a.Command
	}
	return f
}

const noApply = ". Run no plain apply as things stand: "

// rollsOut reports whether `rotate replace` would take a pending change away.
func (a adviser) rollsOut(f Finding, c Change) bool {
	if a.rollOut == "" || a.Replacing && f.Name == PendingNotSeparable {
		return false // which that command has just refused, or would
	}
	// What waits for an unknown value, as a DNS record does, most likely waits for a member's.
	follows := len(c.Unknown) > 0 && c.Action != Create && c.Type != InstanceType && c.Type != VolumeType
	return a.changed[c.Address] || follows && !a.Replacing
}

// goesAlone reports whether a change outside the members is to be applied by -target, as a plain apply would reach them too.
func (a adviser) goesAlone(c Change) bool {
	return (a.Replacing || len(a.changed) > 0) && a.wipes == "" &&
		(c.Action == Create || c.Action == Update) && c.Type != InstanceType && c.Type != AttachmentType
}

// comesWithNewInstance reports whether a change of an instance is one for `rotate replace`, which keeps the AMI.
func (c Change) comesWithNewInstance() bool {
	inPlace := slices.Contains(c.Attrs, "root_block_device") || slices.Contains(c.Attrs, "iam_instance_profile")
	return !slices.Contains(c.ForcedBy, "ami") && (Restarts(c) || c.Action == Update && inPlace)
}

// ReplaceLine is the command that gives some of a fleet's members new instances.
func ReplaceLine(fleet string, members []inventory.Member, chosen func(inventory.Member) bool) string {
	words := []string{"rotate", "replace", fleet}
	if !slice.All(members, chosen) {
		for _, m := range slice.Filter(members, chosen) {
			words = append(words, "--member", m.Key)
		}
	}
	return shell.Line(words...)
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

// harm says what the apply would cost.
func (a Apply) harm(fleet inventory.Fleet) string {
	if a.Plan == nil {
		return "Terraform cannot plan one"
	}
	if i := slices.IndexFunc(a.Plan.Changes, destroysVolume); i >= 0 {
		return "it would destroy a volume, " + inventory.Resource(a.Plan.Changes[i].Address)
	}
	restarts := 0
	for _, c := range a.Plan.Changes {
		switch {
		case c.Destroys() && !Harmless(c) && c.Type != "terraform_data" && c.Type != "null_resource":
			return "it would destroy " + inventory.Resource(c.Address)
		case c.Creates() && c.Type == AttachmentType && c.After.VolumeID != "" && slices.Contains(inventory.VolumeIDs(fleet.State.Attachments), c.After.VolumeID):
			return "it would attach a data volume again, and run whatever scripts come with that"
		case Restarts(c):
			restarts++
		}
	}
	return plain.When(restarts > 0, "it would restart "+plain.Count(restarts, "instance")+plain.When(restarts > 1, " at once"))
}

// Restarts reports whether applying a change would stop an instance.
func Restarts(c Change) bool {
	return c.Type == InstanceType && c.Action == Replace || len(c.disruptive()) > 0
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
