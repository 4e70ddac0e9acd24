package check

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/image"
	"github.com/rotatord/rotatord/internal/shell"
)

const noLaunch = "so the launch would fail with the old instance already gone"

// availableImage judges what a plan never does: whether the AMI can be launched at all.
// Members that share a target give the same finding, which is shown once.
func (f *facts) availableImage(m *member) []guard.Finding {
	next, exists := f.images[m.nextAMI]
	if m.nextAMI == "" || f.misplaced || next.State == image.Available ||
		slices.ContainsFunc(f.Findings, func(g guard.Finding) bool { return g.Name == guard.ImageUnavailable }) {
		return nil
	}
	state := "is " + next.State + " and not " + image.Available
	if !exists {
		state = "does not exist in this account and region, or Allowed AMIs hides it"
	}
	finding := guard.Finding{
		Name:  guard.ImageUnavailable,
		Cause: fmt.Sprintf("%s %s, %s", m.nextAMI, state, noLaunch),
		Fix:   "Wait until it is available, or name another with --ami",
	}
	return one(f.ifKept(m, finding, "Move the member to a newer image first"))
}

// ifKept rewords a finding about an AMI that the member runs, and that no flag or setting can pass over.
func (f *facts) ifKept(m *member, finding guard.Finding, fix string) guard.Finding {
	if keepsImages(f.Inspection) {
		finding.Address, finding.Fix, finding.Snippet = m.Address, fix, shell.Line("rotate", "now", f.settings.Name, "--member", m.Key)
	}
	return finding
}

// allowedImage judges the AMI by the account's criteria for Allowed AMIs.
func (f *facts) allowedImage(m *member) []guard.Finding {
	enforced := f.allowedAMIsEnforced
	if !f.images[m.nextAMI].Disallowed || enforced != nil && !*enforced {
		return nil
	}
	if enforced == nil {
		return one(guard.Finding{
			Name: guard.ImageNotAllowed, Warning: true,
			Cause: m.nextAMI + " fails the account's criteria for Allowed AMIs, and EC2 did not say whether they are enforced or only audited",
			Fix:   "Allow rotatord ec2:GetAllowedImagesSettings",
		})
	}
	return one(f.ifKept(m, guard.Finding{
		Name:    guard.ImageNotAllowed,
		Cause:   fmt.Sprintf("%s fails the account's criteria for Allowed AMIs, %s", m.nextAMI, noLaunch),
		Fix:     "Have the criteria admit it, or pass it over in the fleet's image block",
		Snippet: f.denyLine(m),
	}, "Have the criteria admit it, or move the member to a newer image first"))
}

func (f *facts) denyLine(m *member) string {
	return guard.Setting("deny", slices.Concat(f.settings.Image.Deny, []string{m.nextAMI})...)
}

func (f *facts) imageFit(m *member) (found []guard.Finding) {
	target := f.images[m.nextAMI]
	if size := m.next.RootSizeGiB; size > 0 && size < target.RootSizeGiB {
		finding := guard.Finding{
			Name: guard.RootTooSmall, Address: m.Address,
			Cause:   fmt.Sprintf("%s needs a root disk of %d GiB and the configuration gives it %d GiB, %s", target.ID, target.RootSizeGiB, size, noLaunch),
			Fix:     "Raise the size" + f.rollOut(m),
			Snippet: fmt.Sprintf("# in its root_block_device block\nvolume_size = %d", target.RootSizeGiB),
		}
		if call := registryCall(m.block); call != nil {
			// Version 6 of the module turned a list of blocks into one object.
			finding.Snippet = fmt.Sprintf("# in root_block_device, beside what is there\nsize = %d", target.RootSizeGiB)
			if strings.HasPrefix(call.Text("root_block_device"), "[") {
				finding.Snippet = fmt.Sprintf("# in root_block_device, beside what is there\nvolume_size = %d", target.RootSizeGiB)
			}
		}
		found = append(found, finding)
	}
	return found
}

// typeFit judges whether the AMI starts on the type of the member's new instance.
func (f *facts) typeFit(m *member) (found []guard.Finding) {
	target, kind := f.images[m.nextAMI], m.nextType()
	add := func(name, cause, fix, snippet, fixIfKept string) {
		if keepsImages(f.Inspection) {
			fix, snippet = fixIfKept, ""
		}
		found = append(found, guard.Finding{Name: name, Address: m.Address, Cause: cause + ", " + noLaunch, Fix: fix, Snippet: snippet})
	}
	if needed := f.otherArchitecture(m, target); needed != "" {
		add(guard.ArchitectureMismatch, fmt.Sprintf("%s is built for %s and this %s is %s", target.ID, target.Architecture, kind, needed),
			fmt.Sprintf("Narrow the fleet's image block to %s images", needed), "",
			fmt.Sprintf("Choose an instance type for %s, as the member keeps its image", target.Architecture))
	}
	if kind != "" && !target.Supports(kind) {
		add(guard.InstanceTypeExcluded, fmt.Sprintf("the publisher of %s does not support it on a %s", target.ID, kind),
			"Have the publisher support the type, or pass the image over in the fleet's image block", f.denyLine(m),
			"Choose an instance type that the publisher supports, as the member keeps its image")
	}
	// A mode that the member's present image demands too is one that its type can boot with.
	modes, proven := f.types[kind].BootModes, kind == m.Instance.Type && f.images[m.Instance.AMI].BootMode == target.BootMode
	if demanded := target.BootMode; demanded != "" && demanded != "uefi-preferred" && len(modes) > 0 && !slices.Contains(modes, demanded) && !proven {
		add(guard.BootModeMismatch, fmt.Sprintf("%s boots only with %s and a %s only with %s", target.ID, demanded, kind, modes[0]),
			"Build the image for the boot mode uefi-preferred or "+modes[0], "",
			fmt.Sprintf("Choose an instance type that boots with %s, as the member keeps its image", demanded))
	}
	return found
}

// otherArchitecture names what the member's new instance needs, if an image is known to be built for something else.
func (f *facts) otherArchitecture(m *member, of image.Image) string {
	supported := f.types[m.nextType()].Architectures
	if m.nextType() == m.Instance.Type && m.Instance.Architecture != "" {
		supported = []string{m.Instance.Architecture}
	}
	if of.Architecture == "" || slices.Contains(supported, of.Architecture) {
		return ""
	}
	return strings.Join(supported, " or ")
}

// differ reports whether both are known and unequal.
func differ(a, b string) bool { return a != "" && b != "" && a != b }

// imageDisks judges the disks that the AMI brings besides its root.
func (f *facts) imageDisks(m *member) (found []guard.Finding) {
	target := f.images[m.nextAMI]
	if !m.planned {
		return nil // only a plan shows which of them are suppressed or declared
	}
	brought := slices.DeleteFunc(slices.Clone(target.Devices), func(d string) bool { return hasDevice(m.next.NoDevices, d) })
	fix := "Build the image with that disk at another device, or suppress the disk"
	if keepsImages(f.Inspection) {
		fix = "Suppress the disk"
	}
	if registryCall(m.block) != nil {
		fix += f.rollOut(m) // the module cannot ignore it
	}
	for _, a := range m.Attachments {
		for _, device := range brought {
			if hasDevice([]string{device}, a.Device) {
				found = append(found, guard.Finding{
					Name: guard.DeviceCollision, Address: m.Address,
					Cause: fmt.Sprintf("%s brings a disk of its own at %s, so volume %s could not be attached at %s, with the old instance already gone",
						target.ID, device, a.VolumeID, a.Device),
					Fix:     fix,
					Snippet: suppression(m, device),
				})
			}
		}
	}

	undeclared := slices.DeleteFunc(brought, func(d string) bool { return hasDevice(m.next.InlineDisks, d) })
	if len(m.next.InlineDisks) > 0 && len(undeclared) > 0 && (m.block == nil || !m.block.Ignores("ebs_block_device")) {
		finding := guard.Finding{
			// Without the source, an ignore_changes that mends this cannot be ruled out.
			Name: guard.AMIExtraDisks, Warning: m.block == nil, Address: m.Address,
			Cause: fmt.Sprintf("%s brings disks at %s beside the declared ebs_block_device, so every later plan would replace the new instance",
				target.ID, strings.Join(undeclared, ", ")),
			Fix:     "Declare each with its snapshot_id, or ignore the difference",
			Snippet: guard.Ignoring("ebs_block_device"),
		}
		if registryCall(m.block) != nil {
			finding.Fix, finding.Snippet = "Add each, with its snapshot_id, to ebs_block_device in the module call"+f.rollOut(m), ""
		}
		found = append(found, finding)
	}
	return found
}

// suppression also ignores the new block, as adding one forces a replacement.
func suppression(m *member, device string) string {
	if registryCall(m.block) != nil {
		if m.block.Module.Variables["ebs_volumes"] { // version 6 and later
			return fmt.Sprintf("ephemeral_block_device = { %q = { no_device = true } }", device)
		}
		return fmt.Sprintf("ephemeral_block_device = [{ device_name = %q, no_device = true }]", device)
	}
	return fmt.Sprintf("ephemeral_block_device {\n  device_name = %q\n  no_device   = true\n}\n", device) + guard.Ignoring("ephemeral_block_device")
}

// oldImage warns of a member that could not be launched on its present AMI again.
func (f *facts) oldImage(m *member) []guard.Finding {
	old, why := f.images[m.Instance.AMI], "can no longer be launched"
	switch {
	case f.misplaced, m.Instance.AMI == "", keepsImages(f.Inspection):
		return nil
	case old.State != image.Available:
	case f.otherArchitecture(m, old) != "":
		why = "does not start on a " + m.nextType()
	default:
		return nil
	}
	return one(guard.Finding{
		Name: guard.OldAMIGone, Warning: true, Address: m.Address,
		Cause: fmt.Sprintf("it runs %s, which %s, so a rollback is impossible once its instance is destroyed", m.Instance.AMI, why),
		Fix:   "Try the new image elsewhere first, or use the surge strategy, which keeps the old instance until the new one is healthy",
	})
}
