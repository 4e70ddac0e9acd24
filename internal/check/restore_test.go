package check

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/journal"
)

// restoring restores the first member's volume. In the code that it adds, VOLUME stands for the original's id.
func restoring(kind, body, more string, arrange ...func(*world)) func(*world) {
	return replacement(func(w *world) {
		id := w.member().Attachments[0].VolumeID
		w.Purpose, w.Swaps = journal.ToRestore, []journal.Swap{{Address: "aws_ebs_volume.sound", Device: "/dev/sdf", Snapshot: "snap-2", Original: id}}
		w.write("override.tf", fmt.Sprintf("resource %q \"sound\" {\n%s\n}", kind, strings.ReplaceAll(body, "VOLUME", id)))
		w.write("more.tf", strings.ReplaceAll(more, "VOLUME", id))
		w.Whole.Variables = guard.Conceal(fmt.Sprintf(`{"disk": {"value": %q}, "none": {"value": null}, "disks": {"value": {"size": 1}}}`, id))
		for _, change := range arrange {
			change(w)
		}
	})
}

// uncreated restores while a queue is yet to be created.
func uncreated(address, more string) func(*world) {
	return restoring(guard.VolumeType, "", "resource \"aws_sqs_queue\" \"jobs\" {}\n"+more, func(w *world) {
		w.Plain.Changes = []guard.Change{{Address: address, Type: "aws_sqs_queue", Action: guard.Create}}
	})
}

func copied(w *world) { w.copied = true }

const (
	seed   = `data "aws_ebs_snapshot" "seed" {}`
	byTags = `data "aws_ebs_volume" "found" {}`
)

var restores = []hazard{
	{name: "restore: sound", fleet: holder, arrange: restoring(guard.VolumeType, "", "")},
	{"restore: not in the state", holder, restoring(guard.VolumeType, "", "", func(w *world) { w.Swaps[0].Address = "" }), "volume-fixed", "import {", "volume_id"},
	{"restore: a literal", holder, restoring(guard.AttachmentType, `volume_id = "VOLUME"`, ""), "volume-fixed", "volume_id = aws_ebs_volume.sound.id", `"vol-`},
	{"restore: a variable", holder, restoring(guard.AttachmentType, "volume_id = var.disk", ""), "volume-fixed", "runbook", "var.disk"},
	{"restore: a data source", holder, restoring(guard.AttachmentType, "volume_id = data.aws_ebs_volume.found.id", byTags), "volume-fixed", "comes from data.aws_ebs_volume.found", ""},
	{name: "restore: a data source that follows", fleet: holder, arrange: restoring(guard.AttachmentType, "volume_id = data.aws_ebs_volume.found.id",
		`data "aws_ebs_volume" "found" { id = aws_ebs_volume.sound.id }`)},
	{name: "restore: untraced", fleet: holder, arrange: restoring(guard.AttachmentType, "volume_id = module.disks.ids[data.aws_region.here.name]", `data "aws_region" "here" {}`)},

	{"restore: snapshot_id", holder, restoring(guard.VolumeType, `snapshot_id = "snap-1"`, ""), "volume-fixed", "# in its lifecycle block\nignore_changes = [snapshot_id]", "snap-1"},
	{"restore: snapshot_id is looked up", holder, restoring(guard.VolumeType, "snapshot_id = data.aws_ebs_snapshot.seed.id", seed, copied), "volume-fixed", "sets snapshot_id", ""},
	{name: "restore: snapshot_id is ignored", fleet: holder, arrange: restoring(guard.VolumeType, "snapshot_id = \"snap-1\"\nlifecycle { ignore_changes = [snapshot_id] }", "")},
	{name: "restore: snapshot_id is the set's", fleet: holder, arrange: restoring(guard.VolumeType, `snapshot_id = "snap-2"`, "")},
	{name: "restore: snapshot_id is null", fleet: holder, arrange: restoring(guard.VolumeType, "snapshot_id = var.none", "", copied)},
	{name: "restore: snapshot_id is left out", fleet: holder, arrange: restoring(guard.VolumeType, "snapshot_id = var.disks.snapshot_id", "", copied)},
	{name: "restore: snapshot_id is another volume's", fleet: holder, arrange: restoring(guard.VolumeType, "snapshot_id = local.disks.own.snapshot_id",
		seed+"\nlocals { disks = { own = {}, other = { snapshot_id = data.aws_ebs_snapshot.seed.id } } }")},

	{"restore: in user data", holder, restoring(guard.InstanceType, `user_data = "mount ${var.disk} ${aws_vpc.main.id}"`, ""), "volume-fixed", "in its user_data", "var.disk"},
	{"restore: in encoded user data", holder, restoring(guard.InstanceType, `user_data_base64 = base64encode("mount VOLUME")`, ""), "volume-fixed", "in its user_data_base64", ""},
	{"restore: in a tag", holder, restoring(guard.InstanceType, `tags = { Data = "VOLUME" }`, ""), "volume-fixed", "in its tags", ""},
	{name: "restore: user data refers to it", fleet: holder, arrange: restoring(guard.InstanceType, `user_data = "mount ${aws_ebs_volume.sound.id}"`, "")},

	{"restore: a for_each waits", holder, uncreated("aws_sqs_queue.jobs[0]", `resource "aws_sqs_queue_policy" "jobs" { for_each = aws_sqs_queue.jobs }`), "pending-not-separable", "-target=", ""},
	{"restore: an output lacks a key", holder, uncreated("aws_sqs_queue.jobs[1]", `output "url" { value = aws_sqs_queue.jobs[1].url }`), "pending-not-separable", "terraform import", ""},
	{name: "restore: an output is unknown", fleet: holder, arrange: uncreated("aws_sqs_queue.jobs", `output "url" { value = aws_sqs_queue.jobs.url }`)},
	{name: "restore: an argument waits", fleet: holder, arrange: uncreated("aws_sqs_queue.jobs[1]", `resource "aws_sqs_queue_policy" "jobs" { queue_url = aws_sqs_queue.jobs[1].url }`)},
}

func TestAReferenceIsOfferedOnlyIfItFitsEveryMember(t *testing.T) {
	for _, c := range [][3]string{
		{`x.db["a.b"]`, `v.data["a.b"]`, "v.data[each.key].id"},
		{`x.db[1]`, `v.data[1]`, "v.data[count.index].id"},
		{`module.m["a]."].x.db`, `module.m["a]."].v.data["log"]`, `v.data["log"].id`},
		{`x.db["a"]`, `v.data["a-log"]`, ""},
		{`x.db["a"]`, `v.data`, ""},
		{`x.db`, `module.m.v.data`, ""},
	} {
		if got := idFrom(c[0], c[1]); got != c[2] {
			t.Errorf("%s refers to %s as %q, want %q", c[0], c[1], got, c[2])
		}
	}
}
