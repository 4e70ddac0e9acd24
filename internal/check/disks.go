package check

import (
	"fmt"
	"path"
	"slices"
	"strconv"

	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/shell"
)

// unmanagedDisks finds the disks that no attachment would bring to the new instance.
func (f *facts) unmanagedDisks(m *member) []guard.Finding {
	var found []guard.Finding
	for _, device := range m.next.InlineDisks {
		if !f.disposable(device) {
			found = append(found, f.inlineDisk(m, device))
		}
	}
	// Without a plan, only the source can tell an inline disk from a stray one.
	declaresInline := !m.planned && m.block != nil &&
		(len(editable(m.block).Blocks("ebs_block_device")) > 0 || editable(m.block).Text("ebs_block_device") != "")

	for _, disk := range m.Instance.Disks {
		switch {
		case m.manages(disk.VolumeID), f.disposable(disk.Device), hasDevice(m.next.InlineDisks, disk.Device):
		case hasDevice(f.images[m.Instance.AMI].Devices, disk.Device):
		case declaresInline:
			found = append(found, f.inlineDisk(m, disk.Device))
		default:
			fate := "left behind"
			if disk.DeleteOnTermination {
				fate = "deleted with the instance"
			}
			found = append(found, guard.Finding{
				Name: guard.UnmanagedDisk, Address: m.Address,
				Cause: fmt.Sprintf("no aws_volume_attachment in this state manages volume %s at %s, so it would be %s", disk.VolumeID, disk.Device, fate),
				Fix: fmt.Sprintf("Only a disk that holds nothing of value may be left so, with `%s`. "+
					"Otherwise add this block, which takes the attachment over as it is", f.disposableLine(disk.Device)),
				Snippet: m.binding("aws_volume_attachment", path.Base(disk.Device),
					argument{"device_name", strconv.Quote(disk.Device)}, argument{"volume_id", strconv.Quote(disk.VolumeID)}),
			})
		}
	}
	return found
}

func (f *facts) inlineDisk(m *member, device string) guard.Finding {
	finding := guard.Finding{
		Name: guard.InlineDisk, Address: m.Address,
		Cause: fmt.Sprintf("the disk at %s is an inline ebs_block_device, so a new instance gets an empty one, and the data is deleted or left behind", device),
		Fix: "Move it out to an aws_ebs_volume and an aws_volume_attachment, which replaces nothing; " +
			"or, if it holds nothing of value, list it in disposable_devices",
		Snippet: shell.Line("rotatord", "adopt", f.settings.Terraform.Dir),
	}
	if registryCall(m.block) != nil {
		finding.Fix = "Remove ebs_block_device from the module call, and in the same apply import each disk beside it " +
			"as an aws_ebs_volume and an aws_volume_attachment; this prints the blocks"
	}
	return finding
}

func (f *facts) disposableLine(device string) string {
	return guard.Setting("disposable_devices", slices.Concat(f.settings.Terraform.DisposableDevices, []string{device})...)
}

// doomedVolumes finds the data volumes that EC2 itself would delete.
func (f *facts) doomedVolumes(m *member) (found []guard.Finding) {
	for _, disk := range m.Instance.Disks {
		if disk.DeleteOnTermination && m.manages(disk.VolumeID) {
			found = append(found, guard.Finding{
				Name: guard.DeleteOnTermination, Address: m.Address,
				Cause:   fmt.Sprintf("volume %s at %s has DeleteOnTermination set, so EC2 would delete it with the instance, whatever the plan says", disk.VolumeID, disk.Device),
				Fix:     "Clear the flag, which needs no restart",
				Snippet: f.keepCommand(m.Instance.ID, disk.Device),
			})
		}
	}
	return found
}

// keepCommand clears guard.DeleteOnTermination.
func (f *facts) keepCommand(instanceID, device string) string {
	words := []string{"aws", "ec2", "modify-instance-attribute", "--region", f.region}
	if profile := f.settings.AWS.Profile; profile != "" {
		words = append(words, "--profile", profile)
	}
	mapping := fmt.Sprintf(`[{"DeviceName":%q,"Ebs":{"DeleteOnTermination":false}}]`, device)
	return shell.Line(append(words, "--block-device-mappings", mapping, "--instance-id", instanceID)...)
}

func (f *facts) instanceStorage(m *member) []guard.Finding {
	const keyword = "instance-store"
	if !f.types[m.Instance.Type].LocalDisks || slices.Contains(f.settings.Terraform.DisposableDevices, keyword) {
		return nil
	}
	return one(guard.Finding{
		Name: guard.InstanceStore, Address: m.Address,
		Cause:   fmt.Sprintf("a %s has local disks, and whatever is on them is lost when it stops", m.Instance.Type),
		Fix:     "If they hold nothing that a new member cannot rebuild, say so in the fleet's terraform block",
		Snippet: f.disposableLine(keyword),
	})
}

func (f *facts) sharedVolumes(m *member) (found []guard.Finding) {
	for _, a := range m.Attachments {
		if v := f.volumes[a.VolumeID]; v != nil && len(v.Holders) > 1 {
			found = append(found, guard.Finding{
				Name: guard.MultiAttach, Address: a.Address,
				Cause: fmt.Sprintf("volume %s is attached to %d instances at once, so stopping one member neither frees it nor quiets it for a snapshot", a.VolumeID, len(v.Holders)),
				Fix:   "Multi-Attach is not supported: give each member a volume of its own, or list this member in rollout.skip",
			})
		}
	}
	return found
}

// licensedVolumes finds the data volumes that EC2 attaches to no running instance.
func (f *facts) licensedVolumes(m *member) (found []guard.Finding) {
	for _, a := range m.Attachments {
		switch v := f.volumes[a.VolumeID]; {
		case v == nil:
		case len(v.productCodes) > 0:
			found = append(found, guard.Finding{
				Name: guard.ProductCode, Address: a.Address,
				Cause: fmt.Sprintf("volume %s has the Marketplace product code %s, so EC2 would not attach it to the new instance while that runs", v.ID, v.productCodes[0]),
				Fix:   "List the member in rollout.skip until its data is on a volume without a code. Copy the files, as a snapshot passes the code on",
			})
		case v.Copied && !v.codesKnown:
			found = append(found, guard.Finding{
				Name: guard.NotTried, Warning: true, Address: a.Address,
				Cause: fmt.Sprintf("volume %s is a copy, and EC2 did not say whether it came with a Marketplace product code, which would keep it from being attached", v.ID),
				Fix:   "Allow rotatord ec2:DescribeVolumeAttribute",
			})
		}
	}
	return found
}

func (f *facts) unprotectedVolumes() (found []guard.Finding) {
	inUse := map[string]bool{}
	for _, m := range f.members {
		for _, a := range m.Attachments {
			inUse[a.VolumeID] = true
		}
	}
	for _, v := range f.Fleet.State.Volumes {
		block := f.source.Find(v.Address)
		if !inUse[v.ID] || block == nil || block.PreventsDestroy() {
			continue
		}
		finding := guard.Finding{
			Name: guard.VolumeUnprotected, Warning: true, Address: v.Address,
			Cause:   fmt.Sprintf("nothing keeps an apply by hand from destroying volume %s and its data", v.ID),
			Fix:     "Make Terraform refuse that",
			Snippet: "lifecycle {\n  prevent_destroy = true\n}",
		}
		if registryCall(block) != nil {
			finding.Fix = "The module has no input for this: declare the volume beside the call, move it there with a moved block, and protect it"
		}
		found = append(found, finding)
	}
	return found
}

// volumeTags finds an instance that would overwrite the tags of its data volumes.
func (f *facts) volumeTags(m *member) []guard.Finding {
	if m.block == nil || len(m.Attachments) == 0 || m.block.Text("volume_tags") == "" || m.block.Ignores("volume_tags") {
		return nil
	}
	finding := guard.Finding{
		Name: guard.VolumeTags, Warning: true, Address: m.Address,
		Cause: "volume_tags also applies to its data volumes, so the instance and the volumes undo each other's tags, and no plan stays empty",
		Fix:   "Remove volume_tags, and tag the root disk in root_block_device",
	}
	if call := registryCall(m.block); call != nil {
		if call.Is("enable_volume_tags", false) {
			return nil
		}
		finding.Fix, finding.Snippet = "Turn it off in the module call", "enable_volume_tags = false"
	}
	finding.Fix += ". The first apply takes those tags off the data volumes too, and a second puts their own back"
	return one(finding)
}
