package adopt

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rotatord/rotatord/internal/guard"
)

// This file holds the edits that are printed for a person to make, because
// they rest on something that the source and the state do not show.

// moveComputedDisks moves out disks whose devices are known only when Terraform
// runs. A local value computes them as the blocks did, keyed by member and device.
func (d *decision) moveComputedDisks(e *editor, source zoneSource, members []member) {
	instance := source.of
	name := instance.in.freeDiskName(instance.name() + "_data")
	outer := map[string]string{"count.index": "member", "each.key": "member", "each.value": "settings"}
	subscript, keyPrefix := "", ""
	if instance.index() != "" {
		subscript, keyPrefix = "[member]", "${disk.member}:"
	}
	zone, lookedUp := source.zone(e, subscript, outer)
	common := "zone = " + zone + "\n"
	if subscript != "" {
		common = "member = member\n" + common
	}

	blocks := slices.Concat(instance.nested(inlineDisk), instance.nested("dynamic", inlineDisk))
	var contents []block
	for _, b := range blocks {
		contents = append(contents, append(b.nested("content"), b)[0])
	}
	arguments := slices.DeleteFunc(slices.Clone(volumeArguments), func(pair [2]string) bool {
		return !slices.ContainsFunc(contents, func(b block) bool { return b.attr(pair[0]) != nil })
	})
	var items strings.Builder
	for i, b := range blocks {
		leading, whole := b.withComments()
		e.removeParagraph(b.file, whole)
		items.WriteString(leading + computedDisk(b, contents[i], common, arguments, outer) + ",\n")
	}
	list := "[\n" + items.String() + "]"
	if count := instance.attr("count"); count != nil {
		list = fmt.Sprintf("[for member in range(%s) : %s]", instance.text(count), list)
	} else if each := instance.attr("for_each"); each != nil {
		list = fmt.Sprintf("[for member, settings in %s : %s]", instance.text(each), list)
	}

	volume := zoneAttr + " = each.value.zone\n"
	for _, pair := range arguments {
		volume += fmt.Sprintf("%[1]s = each.value.%[1]s\n", pair[1])
	}
	e.addAfter(instance.block, fmt.Sprintf("locals {\n%s_disks = flatten(%s)\n}\n\n", name, list)+diskResources{
		name: name, subscript: "[each.key]", volume: volume, device: "each.value.device", ignoreZone: lookedUp,
		repeat:   fmt.Sprintf("for_each = { for disk in local.%s_disks : \"%s${disk.device}\" => disk }\n", name, keyPrefix) + instance.copies("provider"),
		instance: guard.InstanceType + "." + instance.name() + strings.Replace(subscript, "member", "each.value.member", 1),
	}.String())
	for _, m := range members {
		for _, disk := range d.looseDisks(m) {
			key := disk.Device
			if m.index != "" {
				key = m.key() + ":" + key
			}
			d.importDisk(e, m, name+"["+quote(key)+"]", disk)
		}
	}
}

// computedDisk returns an object for an inline block, or a list of them for a dynamic one.
func computedDisk(b, content block, common string, arguments [][2]string, outer map[string]string) string {
	with := maps.Clone(outer)
	iterator := inlineDisk
	if named := b.attr("iterator"); named != nil {
		iterator = b.text(named)
	}
	with[iterator+".key"], with[iterator+".value"] = "key", "disk"
	object := "{\n" + common
	for _, pair := range slices.Concat([][2]string{{"device_name", "device"}}, arguments) {
		value := "null"
		if e := content.attr(pair[0]); e != nil {
			value = content.rewritten(e, with)
		}
		object += pair[1] + " = " + value + "\n"
	}
	object += "}"
	if each := b.attr("for_each"); each != nil {
		return fmt.Sprintf("[for key, disk in %s : %s]", b.rewritten(each, outer), object)
	}
	return object
}

// stray is a disk that nothing in the source declares.
type stray struct {
	member member
	disk   stateDisk
}

func (d *decision) explainStrays(f *fleet, members []member, strays []stray) {
	names := make([]string, len(strays))
	for i, s := range strays {
		names[i] = fmt.Sprintf("%s (%s on %s)", s.disk.VolumeID, s.disk.Device, s.member.address())
	}
	instance := f.leaf()
	note := Note{Name: "unmanaged-disks", Address: f.resource, Text: "No attachment in this state manages " + strings.Join(names, ", ") + ". " +
		"A new instance gets a fresh copy of a disk that the AMI brings, and leaves any other behind. " +
		"List a device that may be lost in disposable_devices; import one that holds data."}
	if f.registry && instance.attr(inlineDisk) != nil {
		note.Name, note.Required = "inline-disks", true
		note.Text = "A replacement would delete or orphan the disks of the ebs_block_device input: " + strings.Join(names, ", ") + ". " +
			"Remove the input, declare an aws_ebs_volume and an aws_volume_attachment for each beside the call, and import them by these ids."
		for _, s := range strays {
			note.Fix += fmt.Sprintf("# %s and %s\n", quote(s.disk.VolumeID), quote(attachmentID(s.member, s.disk)))
		}
	}
	source, tied := zoneSourceOf(instance)
	oneModule := !slices.ContainsFunc(members, func(m member) bool { return m.module != members[0].module })
	if f.registry || !tied || !oneModule || source.of.in.uneditable(instance.block) != "" {
		d.note(instance.block, note)
		return
	}
	d.suggest(instance.block, note, func(e *editor) {
		for _, s := range strays {
			name := instance.name()
			if s.member.index != "" {
				name += "_" + identifier(s.member.key())
			}
			name = instance.in.freeDiskName(name + deviceSuffix(s.disk.Device))
			e.addAfter(instance.block, diskResources{
				name: name, repeat: instance.copies("provider"), device: quote(s.disk.Device),
				volume:   fmt.Sprintf("%s = %s\nsize = %d\ntype = %s\n", zoneAttr, quote(s.member.Zone), s.disk.Size, quote(s.disk.Type)),
				instance: guard.InstanceType + "." + instance.name() + s.member.index,
			}.String())
			d.importDisk(e, s.member, name, s.disk)
		}
	})
}

// The ec2-instance module declares its instance twice, with and without ignore_changes.
const (
	registryPlain    = "this"
	registryIgnoring = "ignore_ami"
)

func ignoringAMI(address string) string {
	if module, found := strings.CutSuffix(address, "."+registryPlain+"[0]"); found {
		return module + "." + registryIgnoring + "[0]"
	}
	return address
}

// followMove renames the members to what they are called once
// ignore_ami_changes is on, which their keys depend on if the call has none.
func (f *fleet) followMove() {
	f.pattern = ignoringAMI(f.pattern)
	if !anyKeyed(f.hops) {
		f.members[0].Key = registryIgnoring
	}
}

func (f *fleet) ignoresAMI() bool {
	value, _ := literal(f.leaf().attr("ignore_ami_changes"))
	return value == "true"
}

// explainRegistryModule prints what a call of the ec2-instance module needs.
// Its inputs differ from version to version, so the edit is left to a person.
func (d *decision) explainRegistryModule(f *fleet, v variables) {
	call := f.leaf()
	f.followMove()
	d.suggest(call.block, Note{
		Name: "registry-module", Required: true, Address: f.resource,
		Text: "The ec2-instance module needs the lookup, a zone that does not come from the instance, and no volume tags. " +
			"Without the moved blocks, ignore_ami_changes destroys every member. " +
			"Make this edit, and before you apply it run adopt again, which adds the values and the settings and proves the whole.",
	}, func(e *editor) {
		d.declareRoot(e, v)
		d.wire(e, f, v)
		args := [][2]string{{"ignore_ami_changes", "true"}, {"enable_volume_tags", "false"}}
		if source, tied := zoneSourceOf(call); tied && call.attr(zoneAttr) == nil {
			zone, _ := source.zone(e, call.subscript(), nil)
			args = append(args, [2]string{zoneAttr, zone})
		}
		setArguments(e, call.block, args)
		for _, m := range f.members {
			if m.name == registryPlain {
				e.addAtEnd(d.ownFile(d.src.root, declarationsFile), fmt.Sprintf("moved {\nfrom = %s\nto = %s\n}\n",
					m.address(), ignoringAMI(m.address())))
			}
		}
	})
}
