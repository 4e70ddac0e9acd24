package e2e

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/google/go-cmp/cmp"

	"github.com/rotatord/rotatord/internal/dryrun"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/lab"
	"github.com/rotatord/rotatord/internal/lab/proxy"
	"github.com/rotatord/rotatord/internal/rotation"
)

var restoreA = []string{"restore", "--member", "a", "--yes"}

// takeSet gives member a the set that the first release would have taken, and returns its snapshot.
func (f *fleet) takeSet(rotation string) string {
	f.t.Helper()
	var tags []types.Tag
	for key, value := range map[string]string{"rotatord:fleet": "db", "rotatord:member": "a", "rotatord:rotation": rotation, "rotatord:device": "/dev/sdf"} {
		tags = append(tags, types.Tag{Key: &key, Value: &value})
	}
	return *must(f.EC2.CreateSnapshot(f.t.Context(), &ec2.CreateSnapshotInput{
		VolumeId: &f.member("a").Volumes[0], TagSpecifications: []types.TagSpecification{{ResourceType: types.ResourceTypeSnapshot, Tags: tags}},
	}))(f.t).SnapshotId
}

func (f *fleet) disk(id string) lab.Disk {
	f.t.Helper()
	return must(f.Disk(f.t.Context(), id))(f.t)
}

// wantRestored asserts that a runs with a volume from a snapshot that is like its first, which is kept, and that no other was made.
func (f *fleet) wantRestored(snapshot string) {
	f.t.Helper()
	first, now := f.original("a").Volumes[0], f.member("a").Volumes
	want := f.disk(first)
	if !strings.HasSuffix(want.Tags[dryrun.KeptTag], " of db/a") {
		f.t.Errorf("the former volume has the tags %v", want.Tags)
	}
	want.Snapshot, want.Tags = snapshot, maps.Clone(want.Tags)
	delete(want.Tags, dryrun.KeptTag)
	if diff := cmp.Diff(want, f.disk(now[0])); diff != "" || len(now) != 1 {
		f.t.Errorf("a has %v (-want +got):\n%s", now, diff)
	}
	made := slices.DeleteFunc(must(f.Volumes(f.t.Context()))(f.t), func(v lab.Volume) bool { return f.disk(v.ID).Snapshot != snapshot })
	equal(f.t, "the number of volumes made", len(made), 1)
	f.wantAMI(f.firstAMI)
	f.wantNoStray()
	f.wantEmptyPlan()
}

// It follows the volume's id, and not the instance's.
const volumeTag = `
resource "aws_ec2_tag" "disk" {
  resource_id = aws_vpc.main.id
  key         = "disk"
  value       = aws_ebs_volume.data["a"].id
}
`

func TestAMemberIsRestoredFromTheSetOfItsReplacement(t *testing.T) {
	f := newFleet(t, spec{Members: "a b", Files: map[string]string{"tag.tf": volumeTag}, Prepare: func(f *fleet) {
		f.merge("main.tf", "resource \"aws_ebs_volume\" \"data\" {\niops = 4000\nthroughput = 250\nencrypted = true\n}")
		f.merge("network.tf", "resource \"aws_vpc\" {\nlifecycle { ignore_changes = [tags] }\n}")
	}})
	t.Log(f.rotatord("snapshots").wantExit(0).Output)
	t.Log(f.rotate(restoreA...).wantExit(3).wantOutput("error snapshots-unusable", "has no snapshot set").Output)

	f.rotate("replace", "--member", "a", "--yes").wantExit(0)
	sets := onlyFleet[struct{ Sets []rotation.Set }](f.rotatord("snapshots", "--json").wantExit(0)).Sets
	if len(sets) != 1 || sets[0].Member != "a" || sets[0].Rotation != f.history()[0].ID || sets[0].SizeGiB != 20 || sets[0].State != "completed" {
		t.Fatalf("the sets are %+v", sets)
	}
	snapshot := sets[0].Snapshots[0].ID
	equal(t, "the snapshot's name", must(f.SnapshotTags(t.Context(), snapshot))(t)["Name"], "db-a-data")

	t.Log(f.rotate(restoreA...).wantExit(0).wantOutput("disagree with its peers", f.original("a").Volumes[0]+", which a had at /dev/sdf, is kept").Output)
	f.wantRestored(snapshot)
	f.wantOriginal("b")
	t.Log(f.rotatord("snapshots").wantExit(0).wantOutput(sets[0].Rotation).Output)
	t.Log(f.rotatord("history").wantExit(0).Output)
}

func TestKillDuringRestore(t *testing.T) {
	t.Parallel()
	points := []killPoint{
		killOnOther("make", "CreateVolume"),
		killOnOther("label", "CreateTags"),
		{"import", func(original lab.Instance) proxy.Match {
			return proxy.By(proxy.Terraform).And(proxy.Action("DescribeVolumes")).And(func(c proxy.Call) bool { return !c.Mentions(original.Volumes[0]) })
		}},
		killOnOther("unlabel", "DeleteTags"),
		killOnOriginal("stop", "StopInstances"),
		killOnOriginal("terminate", "TerminateInstances"),
		killOnOther("attach", "AttachVolume"),
	}
	for _, c := range killCases(points, "s3") {
		t.Run(c.name, func(t *testing.T) {
			f := newFleet(t, spec{Members: "a", NoDNS: true, S3Backend: c.s3})
			snapshot := f.takeSet("20260101-000000.000")

			for _, point := range c.points {
				f.killAtPoint(c, point, restoreA...)
			}
			t.Log(f.rotatord("status").wantExit(0).Output)
			t.Log(f.rotate("resume").wantExit(0).Output)
			f.wantRestored(snapshot)
		})
	}
}

func TestARestoreThatFailsIsRolledBackToTheFormerVolume(t *testing.T) {
	f := newFleet(t, spec{Toolchain: lab.Toolchain{Binary: lab.Tofu, Provider: lab.AWS5}, Members: "a", NoDNS: true, Strategy: "surge"})
	f.takeSet("20260101-000000.000")
	f.write("check.sh", fmt.Sprintf("#!/bin/sh\n[ \"$ROTATORD_VOLUME_IDS\" = %s ]\n", f.original("a").Volumes[0]))
	f.configure(quickHealth, "health {\ncheck \"data\" { command = [\"./check.sh\"] }\n}")

	t.Log(f.rotate(restoreA...).wantExit(1).wantOutput("`rotate rollback db` gives a its former volumes back").Output)
	restored := f.member("a").Volumes[0]
	t.Log(f.rotate("rollback", "--yes").wantExit(0).wantOutput(restored + ", which was made from").Output)

	f.wantRotated(f.firstAMI)
	f.wantRejected(0)
	equal(t, "the label of the volume in use", f.disk(f.original("a").Volumes[0]).Tags[dryrun.KeptTag], "")
	equal(t, "whether the restored one is labelled", f.disk(restored).Tags[dryrun.KeptTag] != "", true)
}

func TestARestoreThatCouldNotEndWellIsRefused(t *testing.T) {
	f := newFleet(t, spec{Members: "a", NoDNS: true, Filler: true})
	f.takeSet("20260101-000000.000")
	refused := func(texts ...string) {
		t.Helper()
		before := f.snapshot()
		t.Log(f.rotate(restoreA...).wantExit(3).wantOutput(texts...).Output)
		f.wantUnchanged(before)
	}

	complete := f.Proxy.KeepPending(f.takeSet("20260201-000000.000"))
	t.Log(f.rotatord("snapshots").wantExit(0).wantOutput("pending").Output)
	refused("error snapshots-unusable", "20260201-000000.000 of member a is pending", "--rotation 20260101-000000.000")
	complete()

	code := f.read("main.tf")
	f.merge("main.tf", fmt.Sprintf("resource \"aws_volume_attachment\" \"data\" { volume_id = %q }", f.original("a").Volumes[0]))
	refused("error " + guard.VolumeFixed)
	f.write("main.tf", code)

	// A plan copes with this, and an import does not.
	f.write("new.tf", "resource \"terraform_data\" \"one\" { for_each = toset([\"x\"]) }\nresource \"aws_eip\" \"each\" { count = 0 * length(terraform_data.one) }")
	blocker := f.rotate(slices.Concat(restoreA, []string{"--json"})...).wantExit(3).lastEvent().Findings[0]
	equal(t, "the finding", blocker.Name, guard.PendingNotSeparable)
	t.Log(blocker, blocker.Snippet)
	f.paste(blocker.Snippet + " -auto-approve").wantExit(0)

	allow := f.Proxy.Withhold("ec2:CreateVolume")
	refused("error not-permitted", "ec2:CreateVolume")
	allow()

	f.write("more.tf", secondVolume)
	f.apply()
	refused("error snapshots-unusable", "is incomplete", "no snapshot of /dev/sdg")
}

const secondVolume = `
resource "aws_ebs_volume" "logs" {
  availability_zone = aws_subnet.db["a"].availability_zone
  size              = 1
}

resource "aws_volume_attachment" "logs" {
  device_name = "/dev/sdg"
  volume_id   = aws_ebs_volume.logs.id
  instance_id = aws_instance.db["a"].id
}
`
