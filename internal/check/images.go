package check

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/image"
)

const noLaunch = "so the launch would fail with the old instance already gone"

// targetImage judges what a plan never does: whether the AMI can be launched at all.
func (f *facts) targetImage() []guard.Finding {
	target, exists := f.images[f.Target.ID]
	reported := slices.ContainsFunc(f.Findings, func(g guard.Finding) bool { return g.Name == guard.ImageUnavailable })
	if f.Target.ID == "" || f.misplaced || reported || target.State == image.Available {
		return nil
	}
	state := "is " + target.State + " and not " + image.Available
	if !exists {
		state = "does not exist in this account and region, or Allowed AMIs hides it"
	}
	return one(guard.Finding{
		Name:  guard.ImageUnavailable,
		Cause: fmt.Sprintf("%s %s, %s", f.Target.ID, state, noLaunch),
		Fix:   "Wait until it is available, or name another with --ami",
	})
}

// allowedImage judges the target by the account's criteria for Allowed AMIs.
func (f *facts) allowedImage() []guard.Finding {
	enforced := f.allowedAMIsEnforced
	if !f.images[f.Target.ID].Disallowed || enforced != nil && !*enforced {
		return nil
	}
	finding := guard.Finding{
		Name:    guard.ImageNotAllowed,
		Cause:   fmt.Sprintf("%s fails the account's criteria for Allowed AMIs, %s", f.Target.ID, noLaunch),
		Fix:     "Have the criteria admit it, or pass it over in the fleet's image block",
		Snippet: f.denyLine(),
	}
	if enforced == nil {
		finding.Warning = true
		finding.Cause = f.Target.ID + " fails the account's criteria for Allowed AMIs, and EC2 did not say whether they are enforced or only audited"
		finding.Fix, finding.Snippet = "Allow rotatord ec2:GetAllowedImagesSettings", ""
	}
	return one(finding)
}

func (f *facts) denyLine() string {
	return guard.Setting("deny", slices.Concat(f.settings.Image.Deny, []string{f.Target.ID})...)
}

func (f *facts) imageFit(m *member) (found []guard.Finding) {
	target := f.images[f.Target.ID]
	if size := m.next.RootSizeGiB; size > 0 && size < target.RootSizeGiB {
		finding := guard.Finding{
			Name: guard.RootTooSmall, Address: m.Address,
			Cause:   fmt.Sprintf("%s needs a root disk of %d GiB and the configuration gives it %d GiB, %s", target.ID, target.RootSizeGiB, size, noLaunch),
			Fix:     "Raise the size, which grows the disk in place",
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

// typeFit judges whether the target starts on the member's type of instance.
func (f *facts) typeFit(m *member) (found []guard.Finding) {
	target, kind := f.images[f.Target.ID], m.nextType()
	if differ(target.Architecture, m.Instance.Architecture) {
		found = append(found, guard.Finding{
			Name: guard.ArchitectureMismatch, Address: m.Address,
			Cause: fmt.Sprintf("%s is built for %s and this %s is %s, %s", target.ID, target.Architecture, m.Instance.Type, m.Instance.Architecture, noLaunch),
			Fix:   fmt.Sprintf("Narrow the fleet's image block to %s images", m.Instance.Architecture),
		})
	}
	if kind != "" && !target.Supports(kind) {
		found = append(found, guard.Finding{
			Name: guard.InstanceTypeExcluded, Address: m.Address,
			Cause:   fmt.Sprintf("the publisher of %s does not support it on a %s, %s", target.ID, kind, noLaunch),
			Fix:     "Have the publisher support the type, or pass the image over in the fleet's image block",
			Snippet: f.denyLine(),
		})
	}
	// A mode that the member's present image demands too is one that its type can boot with.
	modes, proven := f.types[kind].BootModes, kind == m.Instance.Type && f.images[m.Instance.AMI].BootMode == target.BootMode
	if demanded := target.BootMode; demanded != "" && demanded != "uefi-preferred" && len(modes) > 0 && !slices.Contains(modes, demanded) && !proven {
		found = append(found, guard.Finding{
			Name: guard.BootModeMismatch, Address: m.Address,
			Cause: fmt.Sprintf("%s boots only with %s and a %s only with %s, %s", target.ID, demanded, kind, modes[0], noLaunch),
			Fix:   fmt.Sprintf("Build the image for the boot mode uefi-preferred or %s", modes[0]),
		})
	}
	return found
}

// differ reports whether both are known and unequal.
func differ(a, b string) bool { return a != "" && b != "" && a != b }

// imageDisks judges the disks that the target brings besides its root.
func (f *facts) imageDisks(m *member) (found []guard.Finding) {
	target := f.images[f.Target.ID]
	if !m.planned {
		return nil // only a plan shows which of them are suppressed or declared
	}
	brought := slices.DeleteFunc(slices.Clone(target.Devices), func(d string) bool { return hasDevice(m.next.NoDevices, d) })
	for _, a := range m.Attachments {
		for _, device := range brought {
			if hasDevice([]string{device}, a.Device) {
				found = append(found, guard.Finding{
					Name: guard.DeviceCollision, Address: m.Address,
					Cause: fmt.Sprintf("%s brings a disk of its own at %s, so volume %s could not be attached at %s, with the old instance already gone",
						target.ID, device, a.VolumeID, a.Device),
					Fix:     "Build the image with that disk at another device, or suppress the disk",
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
			finding.Fix, finding.Snippet = "Add each, with its snapshot_id, to ebs_block_device in the module call", ""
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

func (f *facts) oldImage(m *member) []guard.Finding {
	if f.misplaced || m.Instance.AMI == "" || f.images[m.Instance.AMI].State == image.Available {
		return nil
	}
	return one(guard.Finding{
		Name: guard.OldAMIGone, Warning: true, Address: m.Address,
		Cause: fmt.Sprintf("it runs %s, which can no longer be launched, so a rollback is impossible once its instance is destroyed", m.Instance.AMI),
		Fix:   "Try the new image elsewhere first, or use the surge strategy, which keeps the old instance until the new one is healthy",
	})
}
