package check

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/terraform"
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
				Fix: "Import it with its attachment, as `rotatord adopt` does; " +
					"or, if it holds nothing of value, list it in the fleet's terraform block",
				Snippet: f.disposableLine(disk.Device),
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
		Snippet: terraform.ShellLine("rotatord", "adopt", f.settings.Terraform.Dir),
	}
	if registryCall(m.block) != nil {
		finding.Fix = "Remove ebs_block_device from the module call, and in the same apply import each disk beside it " +
			"as an aws_ebs_volume and an aws_volume_attachment; this prints the blocks"
	}
	return finding
}

func (f *facts) disposableLine(device string) string {
	var quoted []string
	for _, d := range slices.Concat(f.settings.Terraform.DisposableDevices, []string{device}) {
		quoted = append(quoted, fmt.Sprintf("%q", d))
	}
	return "disposable_devices = [" + strings.Join(quoted, ", ") + "]"
}

// doomedVolumes finds the data volumes that EC2 itself would delete.
func (f *facts) doomedVolumes() func(*member) []guard.Finding {
	doomed := func(m *member) []inventory.Disk {
		return slices.DeleteFunc(slices.Clone(m.Instance.Disks), func(d inventory.Disk) bool {
			return !d.DeleteOnTermination || !m.manages(d.VolumeID)
		})
	}
	instances := map[string][]string{} // by device
	for _, m := range f.members {
		for _, disk := range doomed(m) {
			instances[disk.Device] = append(instances[disk.Device], m.Instance.ID)
		}
	}
	// Many findings are folded into one, whose command must then mend them all.
	loops := map[string]string{}
	for device, ids := range instances {
		if len(ids) > mostAlike {
			loops[device] = fmt.Sprintf("for id in %s; do\n  %s \"$id\"\ndone", terraform.ShellLine(ids...), f.keepCommand(device))
		}
	}
	return func(m *member) (found []guard.Finding) {
		for _, disk := range doomed(m) {
			command, many := loops[disk.Device]
			if !many {
				command = f.keepCommand(disk.Device) + " " + terraform.ShellLine(m.Instance.ID)
			}
			found = append(found, guard.Finding{
				Name: guard.DeleteOnTermination, Address: m.Address,
				Cause:   fmt.Sprintf("volume %s at %s has DeleteOnTermination set, so EC2 would delete it with the instance, whatever the plan says", disk.VolumeID, disk.Device),
				Fix:     "Clear the flag, which needs no restart",
				Snippet: command,
			})
		}
		return found
	}
}

// keepCommand clears guard.DeleteOnTermination, once an instance id is appended.
func (f *facts) keepCommand(device string) string {
	words := []string{"aws", "ec2", "modify-instance-attribute", "--region", f.region}
	if profile := f.settings.AWS.Profile; profile != "" {
		words = append(words, "--profile", profile)
	}
	mapping := fmt.Sprintf(`[{"DeviceName":%q,"Ebs":{"DeleteOnTermination":false}}]`, device)
	return terraform.ShellLine(append(words, "--block-device-mappings", mapping, "--instance-id")...)
}

func (f *facts) instanceStorage(m *member) []guard.Finding {
	const keyword = "instance-store"
	if !f.instanceStore[m.Instance.Type] || slices.Contains(f.settings.Terraform.DisposableDevices, keyword) {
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
		if holders := f.holders[a.VolumeID]; len(holders) > 1 {
			found = append(found, guard.Finding{
				Name: guard.MultiAttach, Address: a.Address,
				Cause: fmt.Sprintf("volume %s is attached to %d instances at once, so stopping one member neither frees it nor quiets it for a snapshot", a.VolumeID, len(holders)),
				Fix:   "Multi-Attach is not supported: give each member a volume of its own, or list this member in rollout.skip",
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
	return one(finding)
}
