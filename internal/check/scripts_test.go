package check

import (
	"encoding/base64"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/script"
)

const (
	holder     = `sound["a"]`
	wipe       = "mkfs.xfs -f /dev/sdf"
	someDigest = "0123456789abcdef0123456789abcdef01234567"
)

// boots gives the member user data as the plan shows it, before and after, and as the source has it.
func boots(was, next, written string) func(*world) {
	return func(w *world) {
		w.planned().Before.UserData, w.planned().After.UserData = guard.Conceal(was), guard.Conceal(next)
		w.override("sound", "user_data = "+written)
	}
}

func bootsWith(text string) func(*world) { return boots(text, text, "var.any") }

func inEC2(text string) func(*world) { return func(w *world) { w.userData = text } }

func templated(w *world) {
	boots("", "", "null")(w)
	w.planned().After.Template = guard.Template{ID: "lt-1"}
}

// provisioned gives a resource named sound a provisioner.
func provisioned(resourceType, kind string, lines ...string) func(*world) {
	return func(w *world) {
		w.write("override.tf", fmt.Sprintf("resource %q \"sound\" {\nprovisioner %q {\n%s\n}\n}\n", resourceType, kind, strings.Join(lines, "\n")))
	}
}

func attachmentRuns(command string, more ...string) func(*world) {
	return provisioned(guard.AttachmentType, "local-exec", append(more, "command = "+guard.Quote(command))...)
}

// follower adds a resource that the rotation replaces.
func follower(body string) func(*world) {
	return func(w *world) {
		w.write("follower.tf", "resource \"terraform_data\" \"setup\" {\n"+body+"\n}\n")
		planning(guard.Change{Address: "terraform_data.setup", Type: "terraform_data", Action: guard.Replace})(w)
	}
}

const wipingFollower = `provisioner "remote-exec" { inline = ["sudo ` + wipe + `"] }`

func pendingToo(w *world) { w.Plain.Changes = w.Whole.Changes[len(w.Whole.Changes)-1:] }

func file(name, text string) func(*world) { return func(w *world) { w.write(name, text) } }

// zoneFrom has the volume take its zone from a data source that is read late.
func zoneFrom(body string) func(*world) {
	return func(w *world) {
		w.write("data.tf", "data \"aws_subnet\" \"own\" {\n"+body+"\n}")
		w.write("override.tf", `resource "aws_ebs_volume" "sound" { availability_zone = data.aws_subnet.own.availability_zone }`)
		zone := []string{"availability_zone"}
		planning(guard.Change{Address: "aws_ebs_volume.sound", Type: guard.VolumeType, Action: guard.Replace, ForcedBy: zone, Unknown: zone})(w)
		w.Whole.Deferred = []string{"data.aws_subnet.own"}
		w.Findings = []guard.Finding{{Name: guard.VolumeZoneFromInstance, Address: "aws_ebs_volume.sound", Cause: "zone", Fix: "subnet"}}
	}
}

func protectedVolume(w *world) {
	w.Findings = nil
	w.reject(guard.Diagnostic{Detail: "Resource aws_ebs_volume.sound has lifecycle.prevent_destroy set, but"})
}

var scripts = []hazard{
	{"boot: forced", holder, bootsWith(wipe + "\nblkid /dev/sdf"), "user-data-formats", "roll it out with `rotate replace db`", "var.any"},
	{"boot: forced, in a replacement", holder, replacement(bootsWith(wipe)), "user-data-formats", "Do not apply that edit, but try again", ""},
	{"boot: forced, and the AMI is gone", holder, both(bootsWith(wipe), deregistered), "user-data-formats old-ami-gone?", "Do not apply that edit, but try again", ""},
	{"boot: forced, and edits are ignored", holder, both(bootsWith(wipe), func(w *world) { w.override("sound", "lifecycle { ignore_changes = [ami, user_data] }") }),
		"user-data-formats", "Format only a blank disk. If it", ""},
	{"boot: unforced", holder, bootsWith("mkfs.xfs /dev/xvdf1"), "user-data-formats?", "`mkfs.xfs` on /dev/xvdf1 at line 1", ""},
	{"boot: encoded", holder, bootsWith(base64.StdEncoding.EncodeToString([]byte(wipe))), "user-data-formats", "wipes", ""},
	{"boot: cloud-config", holder, bootsWith("#cloud-config\nfs_setup: [{device: /dev/sdf, overwrite: true}]"), "user-data-formats", "overwrite: false", ""},
	{"boot: a digest, and the source", holder, boots(someDigest, someDigest, "local.boot"), "user-data-formats", "mkfs.ext4", "local.boot"},
	{"boot: a digest, and EC2", holder, both(boots(someDigest, someDigest, `"echo ${aws_vpc.main.id}"`), inEC2(wipe)), "user-data-formats", "mkfs.xfs -f", ""},
	{name: "boot: mended, while EC2 has the old script", fleet: holder, arrange: both(boots(someDigest, strings.Repeat("a", 40), `"echo ${aws_vpc.main.id}"`), inEC2(wipe))},
	{"boot: partly unknown", holder, boots("", "", `"mkfs.xfs -f /dev/disk/by-id/${aws_vpc.main.id}"`), "user-data-formats", `"$device"`, ""},
	{"boot: unknown", holder, boots(wipe, "", "aws_vpc.main.id"), "user-data-formats", "mkfs.xfs -f", ""},
	{"boot: unknown to EC2 too", holder, both(boots(someDigest, "", "aws_vpc.main.id"), denied), "user-data-formats?", "could not be read", ""},
	{"boot: launch template", holder, both(templated, inEC2(wipe)), "user-data-formats", "mkfs.xfs -f", ""},
	{"boot: unreadable launch template", holder, both(templated, denied), "user-data-formats?", "could not be read", ""},
	{name: "boot: scratch disk", fleet: holder, arrange: both(bootsWith("mkfs.ext4 /dev/xvdb"), disposable("sdb"))},
	{"boot: maybe a scratch disk", holder, both(bootsWith("mkfs.ext4 /dev/nvme1n1"), disposable("sdb")), "user-data-formats?", "nvme1n1", ""},
	{"boot: data beside a scratch disk", holder, both(bootsWith(wipe), disposable("sdb")), "user-data-formats", "/dev/sdf", ""},
	{"boot: accepted by name alone", holder, both(bootsWith(wipe), accepting(guard.UserDataFormats, "")), "user-data-formats", "user-data-formats:aws_instance.sound", ""},
	{name: "boot: accepted by address", fleet: holder, arrange: both(bootsWith(wipe), accepting(guard.UserDataFormats, "aws_instance.sound"))},
	{name: "boot: no data", fleet: holder, arrange: both(bootsWith(wipe), func(w *world) { w.member().Attachments, w.member().Instance.Disks = nil, nil })},

	{"provisioner: forced", holder, attachmentRuns("mkfs.ext4 -F /dev/sdf"), "provisioner-formats", "`mkfs.ext4 -F`", "provisioner"},
	{"provisioner: forced, in a surge", holder, both(attachmentRuns(wipe), surging), "provisioner-formats", "wipes", ""},
	{"provisioner: forced, and no plan", holder, both(attachmentRuns(wipe), func(w *world) { w.reject() }), "plan-failed provisioner-formats", "", ""},
	{"provisioner: accepted as harmless", holder, both(attachmentRuns(wipe), accepting(guard.Provisioner, "aws_volume_attachment.sound")), "provisioner-formats", "wipes", ""},
	{"provisioner: in a script that a script runs", holder, both(attachmentRuns("bash a.sh"), both(file("a.sh", "./lib/b.sh 'it'"), file("lib/b.sh", wipe))), "provisioner-formats", "wipes", ""},
	{"provisioner: guarded by its caller", holder, both(attachmentRuns("blkid /dev/sdf || ./b.sh"), file("b.sh", "#!/bin/sh\n"+wipe)), "provisioner?", "again", ""},
	{"provisioner: forced by its environment", holder, attachmentRuns("mkfs.xfs $HOW /dev/sdf", `environment = { HOW = "-f" }`), "provisioner-formats", "mkfs.xfs -f", ""},
	{"provisioner: unforced", holder, attachmentRuns("mkfs.xfs /dev/sdf"), "provisioner?", "keeps its `mkfs.xfs`", ""},
	{"provisioner: ordinary", holder, provisioned(guard.InstanceType, "remote-exec", `inline = ["yum -y update"]`), "provisioner? cannot-surge?", `accept = ["provisioner:aws_instance.sound"]`, ""},
	{name: "provisioner: accepted", fleet: holder, arrange: both(attachmentRuns("./mount"), accepting(guard.Provisioner, "aws_volume_attachment.sound"))},
	{"provisioner: another is accepted", holder, both(attachmentRuns("./mount"), accepting(guard.Provisioner, "aws_instance.sound")), "provisioner?", `"provisioner:aws_instance.sound", "provisioner:aws_volume_attachment.sound"`, ""},
	{"provisioner: logs in on destroy", holder, provisioned(guard.AttachmentType, "remote-exec", "when = destroy", `inline = ["umount /data"]`), "provisioner", "before_stop", ""},
	{"provisioner: a program on destroy", holder, attachmentRuns("./leave", "when = destroy"), "provisioner", "before_stop", ""},
	{"provisioner: may fail on destroy", holder, attachmentRuns("./leave", "when = destroy", "on_failure = continue"), "provisioner?", "stopped already", ""},
	{"provisioner: tidies up on destroy", holder, attachmentRuns("ssh-keygen -R host", "when = destroy"), "provisioner?", "stopped already", ""},
	{"provisioner: on a dependent", holder, follower(wipingFollower), "provisioner-formats", "terraform_data.setup", ""},
	{"provisioner: a dependent logs in on destroy", holder, follower("provisioner \"local-exec\" {\nwhen = destroy\ncommand = \"ssh host drain\"\n}"), "provisioner", "before_stop", ""},
	{name: "provisioner: somebody else's", fleet: holder, arrange: both(follower(wipingFollower), pendingToo)},

	{"deferred by depends_on", holder, zoneFrom("depends_on = [terraform_data.stamp]"), "deferred-data-source", "data.aws_subnet.own", "depends_on"},
	{"deferred by a reference", holder, zoneFrom("id = terraform_data.stamp.id"), "deferred-data-source", "ignore_changes = [availability_zone]", ""},
	{"deferred, and protected", holder, both(zoneFrom("depends_on = [terraform_data.stamp]"), protectedVolume), "deferred-data-source", "its depends_on", "depends_on"},
	{"deferred by the instance", holder, zoneFrom(`id = aws_instance.sound["a"].subnet_id`), "volume-zone-from-instance", "", ""},
	{"snapshot of the newest image", holder, both(protectedVolume, func(w *world) {
		w.write("data.tf", `data "aws_ami" "new" {}`)
		w.write("override.tf", "resource \"aws_ebs_volume\" \"sound\" {\nencrypted = true\nsnapshot_id = data.aws_ami.new.root_snapshot_id\n}")
	}), "volume-destroyed", "ignore_changes = [snapshot_id]", ""},
}

func TestTheGuardedFormatIsFoundSafe(t *testing.T) {
	for _, text := range []string{wipe, `mkfs.ext4 "$1"`, "wipefs -a /dev/sdf", "Format-Volume -DriveLetter D"} {
		for _, sudo := range []string{"", "sudo "} {
			snippet := onlyIfBlank(script.Shell(text)[0], sudo)
			if got := script.Shell(snippet); len(got) > 0 {
				t.Errorf("%s: got %v", snippet, got)
			}
		}
	}
}

// The stand-ins end as blkid does: 0 for a file system, 2 for none, and 8 if it is in doubt.
func TestTheGuardedFormatRunsOnlyOnABlankDisk(t *testing.T) {
	device := filepath.Join(t.TempDir(), "disk")
	must(t, os.WriteFile(device, nil, 0o600))
	for status, want := range map[int]string{0: "", 2: "formatted\n", 8: ""} {
		paste := exec.Command("bash", "-e")
		paste.Stdin = strings.NewReader(fmt.Sprintf("device=%q\nblkid() { return %d; }\nmkfs.xfs() { echo formatted; }\n%s",
			device, status, onlyIfBlank(script.Format{Command: "mkfs.xfs -f"}, "")))
		if out, err := paste.Output(); err != nil || string(out) != want {
			t.Errorf("blkid ends with %d: got %q, %v", status, out, err)
		}
	}
}

func TestNoFindingQuotesAScript(t *testing.T) {
	w := newWorld(t, recordings[0], "aws_instance."+holder)
	both(bootsWith("KEY=hunter2 "+wipe+" -L hunter2"), follower(`provisioner "local-exec" { command = "`+wipe+` # hunter2" }`))(w)
	if found := w.inspect(); len(found) != 2 || strings.Contains(fmt.Sprintf("%#v", found), "hunter2") {
		t.Errorf("got %#v", found)
	}
}
