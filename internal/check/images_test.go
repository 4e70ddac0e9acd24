package check

import (
	"github.com/rotatord/rotatord/internal/image"
	"github.com/rotatord/rotatord/internal/journal"
)

// replacement makes the inspection that of `rotate replace`.
func replacement(arrange ...func(*world)) func(*world) {
	return func(w *world) {
		w.Purpose, w.Target = journal.ToReplace, image.Image{}
		for _, change := range arrange {
			change(w)
		}
	}
}

func deregistered(w *world) { w.old.State = "" }

var keptImages = []hazard{
	{name: "kept: sound", fleet: sound, arrange: replacement(surging)},
	{"kept: deregistered", holder, replacement(deregistered), "image-unavailable", "newer image first.rotate now db --member sound", ""},
	{"kept: one member's is disabled", sound, replacement(func(w *world) {
		w.member().Instance.AMI, w.others = "ami-00000007", []image.Image{{ID: "ami-00000007", State: "disabled"}}
	}), "image-unavailable", `sound["a"]: ami-00000007 is disabled`, ""},
	{"kept: not allowed", holder, replacement(func(w *world) { w.old.Disallowed = true }), "image-not-allowed", "rotate now db --member sound", ""},
	{"kept: another processor", holder, replacement(ofType("t4g.micro")), "architecture-mismatch", "Choose an instance type for x86_64", "instance_type"},
	{"kept: boot mode", holder, replacement(ofType("t2.micro"), func(w *world) { w.old.BootMode = "uefi" }), "boot-mode-mismatch", "type that boots with uefi", ""},
	{"kept: excluded type", holder, replacement(ofType("t2.micro"), func(w *world) { w.old.NotForTypes = []string{"t2.*"} }), "instance-type-excluded", "Choose an instance type", ""},
	{"kept: small root", "inline", replacement(disposable("sdg"), func(w *world) { w.old.RootSizeGiB = 30 }), "root-too-small", "30 GiB", ""},
	{"kept: maps the data device", holder, replacement(func(w *world) { w.old.Devices = []string{"xvdf"} }), "device-collision", ". Suppress the disk", ""},
	{name: "kept: formats the image's own disk", fleet: holder, arrange: replacement(bootsWith("mkfs.ext4 /dev/xvdb"), attachmentRuns("mkfs.ext4 /dev/xvdb"),
		accepting("provisioner", "aws_volume_attachment.sound"), func(w *world) { w.old.Devices = []string{"/dev/sdb"} })},
	{name: "a restore never surges", fleet: "interface", arrange: replacement(surging, func(w *world) { w.Purpose = journal.ToRestore })},
}
