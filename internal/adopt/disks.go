package adopt

import (
	"bytes"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/shell"
)

const inlineDisk = "ebs_block_device"

// volumeArguments maps the arguments of an inline disk to those of an aws_ebs_volume.
var volumeArguments = [][2]string{
	{"volume_size", "size"}, {"volume_type", "type"}, {"iops", "iops"}, {"throughput", "throughput"},
	{"encrypted", "encrypted"}, {"kms_key_id", "kms_key_id"}, {"snapshot_id", "snapshot_id"}, {"tags", "tags"},
}

// looseDisks returns a member's disks that Terraform knows only as part of the instance.
func (d *decision) looseDisks(m member) []stateDisk {
	return slices.DeleteFunc(slices.Clone(m.Disks), func(disk stateDisk) bool { return d.managed[disk.VolumeID] })
}

// moveDisks gives every data disk of an instance block resources of its own.
// Members is all that the block makes, under every call of its module.
func (d *decision) moveDisks(f *fleet, members []member) {
	instance := f.leaf()
	inline := instance.nested(inlineDisk)
	dynamic := instance.nested("dynamic", inlineDisk)
	if len(inline)+len(dynamic) == 0 {
		d.importLooseDisks(f, members)
		return
	}
	source, tied := zoneSourceOf(instance)
	note := Note{Name: "inline-disks", Required: true, Address: f.resource}
	const danger = "A replacement would delete or orphan the inline disks. "
	if why := instance.in.uneditable(instance.block); why != "" {
		note.Text = danger + "They were not moved out: " + why + "."
		d.note(instance.block, note)
		return
	}
	if !tied {
		note.Text = danger + "They were not moved out, because nothing ties the instance to their zone. Set its subnet, then run adopt again."
		note.Fix = fmt.Sprintf("subnet_id = %s # that of %s\n", quote(members[0].Subnet), members[0].address())
		d.note(instance.block, note)
		return
	}
	disks, paired := d.pairDisks(inline, members)
	if len(dynamic) > 0 || !paired {
		note.Text = danger + "Which disks the blocks make is decided when Terraform runs, so they were not moved out. " +
			"Make this edit, leaving out any disk that the AMI brings, and apply it only if the plan imports and neither adds nor destroys."
		d.suggest(instance.block, note, func(e *editor) { d.moveComputedDisks(e, source, members) })
		return
	}
	for i, b := range inline {
		name := d.diskName(instance, b)
		zone, lookedUp := source.zone(d.edits, instance.subscript(), nil)
		leading, whole := b.withComments()
		d.edits.removeParagraph(b.file, whole)
		d.edits.addAfter(instance.block, leading+diskResources{
			name: name, repeat: instance.copies("count", "for_each", "provider"), subscript: instance.subscript(),
			volume:   zoneAttr + " = " + zone + "\n" + volumeBody(instance, b, disks[i][0]),
			device:   b.text(b.attr("device_name")),
			instance: guard.InstanceType + "." + instance.name() + instance.subscript(), ignoreZone: lookedUp,
		}.String())
		for j, m := range members {
			d.importDisk(d.edits, m, name+m.index, disks[i][j])
			d.managed[disks[i][j].VolumeID] = true
		}
	}
	d.importLooseDisks(f, members)
}

// pairDisks finds, for each inline block, the disk that it made on each member.
func (d *decision) pairDisks(inline []block, members []member) ([][]stateDisk, bool) {
	disks := make([][]stateDisk, len(inline))
	for i, b := range inline {
		device, constant := literal(b.attr("device_name"))
		for _, m := range members {
			loose := d.looseDisks(m)
			if constant {
				loose = slices.DeleteFunc(loose, func(disk stateDisk) bool { return !inventory.SameDevice(disk.Device, device) })
			}
			if len(loose) != 1 || b.attr("device_name") == nil || !constant && len(inline) > 1 {
				return nil, false
			}
			disks[i] = append(disks[i], loose[0])
		}
	}
	return disks, true
}

func deviceSuffix(device string) string { return "_" + identifier(path.Base(device)) }

func (d *decision) diskName(instance hop, inline block) string {
	if device, constant := literal(inline.attr("device_name")); constant {
		return instance.in.freeDiskName(instance.name() + deviceSuffix(device))
	}
	return instance.in.freeDiskName(instance.name() + "_data")
}

func (m *module) freeDiskName(name string) string {
	return freeName(name, func(name string) bool {
		return m.declares("resource", guard.VolumeType, name) || m.declares("resource", guard.AttachmentType, name)
	})
}

// withComments returns the comment lines right above a block, and the span of both.
func (b block) withComments() (comments string, whole span) {
	f := b.file
	whole = spanOf(b.Range())
	start := f.lineStart(whole.start)
	if !isBlank(f.src[start:whole.start]) {
		return "", whole
	}
	top := start
	for top > 0 {
		above := f.lineStart(top - 1)
		line := bytes.TrimSpace(f.src[above:top])
		if !bytes.HasPrefix(line, []byte("#")) && !bytes.HasPrefix(line, []byte("//")) || bytes.Contains(line, []byte("*/")) {
			break
		}
		top = above
	}
	return string(f.src[top:start]), span{top, whole.end}
}

// volumeBody turns an inline block's body into a volume's, comments and all.
func volumeBody(instance hop, inline block, disk stateDisk) string {
	var splices []splice
	for name, a := range inline.Body.Attributes {
		if i := slices.IndexFunc(volumeArguments, func(pair [2]string) bool { return pair[0] == name }); i >= 0 {
			splices = append(splices, splice{spanOf(a.NameRange), volumeArguments[i][1]})
		} else {
			splices = append(splices, splice{inline.file.wholeLines(spanOf(a.SrcRange)), ""})
		}
	}
	body := strings.TrimSpace(spliced(inline.file.src, span{inline.OpenBraceRange.End.Byte, inline.CloseBraceRange.Start.Byte}, splices))
	if body != "" {
		body += "\n"
	}
	if inline.attr("volume_size") == nil && inline.attr("snapshot_id") == nil {
		body += fmt.Sprintf("size = %d\n", disk.Size)
	}
	// The instance keeps setting volume_tags on its volumes, so they must agree with it.
	if tags := instance.attr("volume_tags"); tags != nil && inline.attr("tags") == nil {
		body += "tags = " + instance.text(tags) + "\n"
	}
	return body
}

// diskResources is an aws_ebs_volume and its aws_volume_attachment, as pieces of HCL.
type diskResources struct {
	name       string
	repeat     string // the count, for_each and provider lines
	subscript  string
	volume     string // the volume's arguments
	device     string
	instance   string
	ignoreZone bool
}

func (r diskResources) String() string {
	if r.repeat != "" {
		r.repeat += "\n"
	}
	lifecycle := "prevent_destroy = true\n"
	if r.ignoreZone {
		lifecycle += "ignore_changes = [" + zoneAttr + "]\n"
	}
	return fmt.Sprintf(`resource "aws_ebs_volume" %[1]q {
%[2]s%[3]s
lifecycle {
%[4]s}
}

resource "aws_volume_attachment" %[1]q {
%[2]sdevice_name = %[5]s
volume_id = aws_ebs_volume.%[1]s%[6]s.id
instance_id = %[7]s.id
}
`, r.name, r.repeat, r.volume, lifecycle, r.device, r.subscript, r.instance)
}

// importDisk imports a disk to the volume and the attachment at a name such as data[0].
func (d *decision) importDisk(e *editor, m member, name string, disk stateDisk) {
	imports := d.ownFile(d.src.root, importsFile)
	if len(imports.src) == 0 {
		e.addAtEnd(imports, "# Delete this file once it has been applied: it names instances that a rotation replaces.\n")
	}
	e.addAtEnd(imports, fmt.Sprintf("import {\nto = %s\nid = %s\n}\n\nimport {\nto = %s\nid = %s\n}\n",
		m.beside(guard.VolumeType+"."+name), quote(disk.VolumeID),
		m.beside(guard.AttachmentType+"."+name), quote(attachmentID(m, disk))))
}

func attachmentID(m member, disk stateDisk) string {
	return disk.Device + ":" + disk.VolumeID + ":" + m.ID
}

// importLooseDisks deals with disks that no inline block declares.
func (d *decision) importLooseDisks(f *fleet, members []member) {
	var strays []stray
	for _, m := range members {
		for _, disk := range d.looseDisks(m) {
			if name, found := d.declaredDisk(f.leaf(), m, disk); found {
				d.importDisk(d.edits, m, name, disk)
			} else {
				strays = append(strays, stray{m, disk})
			}
		}
	}
	if len(strays) > 0 {
		d.explainStrays(f, members, strays)
	}
}

// declaredDisk finds resources that were written for a disk when the same code
// was adopted with another state, and that this state has yet to import.
func (d *decision) declaredDisk(instance hop, m member, disk stateDisk) (string, bool) {
	names := []string{instance.name() + deviceSuffix(disk.Device)}
	if len(d.looseDisks(m)) == 1 {
		names = append(names, instance.name()+"_data")
	}
	for _, name := range names {
		b, declared := instance.in.find("resource", guard.AttachmentType, name)
		if !declared || b.copies("count", "for_each") != instance.copies("count", "for_each") {
			continue
		}
		address := m.beside(guard.AttachmentType + "." + name + m.index)
		inState := slices.ContainsFunc(d.state.resources, func(r resource) bool { return r.kind == guard.AttachmentType && r.address() == address })
		imported := slices.ContainsFunc(d.src.root.all("import"), func(b block) bool { return b.attr("to") != nil && b.text(b.attr("to")) == address })
		if !inState && !imported {
			return name + m.index, true
		}
	}
	return "", false
}

// explainDeletion prints the commands that stop EC2 from deleting data disks
// with their instance. No Terraform resource can change the flag in place.
func (d *decision) explainDeletion(f *fleet) {
	instance := f.leaf()
	// Any other disk is likely the AMI's own, which is meant to go with the instance.
	hasInline := instance.attr(inlineDisk) != nil || len(instance.nested(inlineDisk))+len(instance.nested("dynamic", inlineDisk)) > 0
	var commands strings.Builder
	for _, m := range f.members {
		var mappings []string
		for _, disk := range m.Disks {
			if disk.DeleteOnTermination && (d.managed[disk.VolumeID] || hasInline) {
				mappings = append(mappings, shell.Line("DeviceName="+disk.Device+",Ebs={DeleteOnTermination=false}"))
			}
		}
		if len(mappings) == 0 {
			continue
		}
		commands.WriteString("aws ec2 modify-instance-attribute")
		if region := m.region(); region != "" {
			commands.WriteString(" --region " + shell.Line(region))
		}
		fmt.Fprintf(&commands, " --instance-id %s --block-device-mappings %s\n", shell.Line(m.ID), strings.Join(mappings, " "))
	}
	if commands.Len() > 0 {
		d.note(instance.block, Note{
			Name: "delete-on-termination", Required: true, Address: f.resource, Fix: commands.String(),
			Text: "EC2 would delete these disks with their instance, whatever Terraform says. Once the inline blocks are gone, " +
				"clear the flag of each disk that holds data; this needs no restart.",
		})
	}
}
