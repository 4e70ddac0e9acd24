package e2e

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"

	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/lab"
)

// Each test here is refused, follows the printed fix to the letter, and then gets through.

// finding returns what `rotatord check` says under a name.
func (f *fleet) finding(name string) guard.Finding {
	f.t.Helper()
	var reports []struct{ Findings []guard.Finding }
	noError(f.t, json.Unmarshal([]byte(f.rotatord("check", "--json").Stdout), &reports))
	i := slices.IndexFunc(reports[0].Findings, func(g guard.Finding) bool { return g.Name == name && !g.Accepted })
	if i < 0 {
		f.t.Fatalf("check found no %s in %+v", name, reports)
	}
	return reports[0].Findings[i]
}

var quotedCode = regexp.MustCompile("`([^`]+)`")

// lastCode returns the last command or setting that a fix quotes.
func lastCode(fix string) string {
	all := quotedCode.FindAllStringSubmatch(fix, -1)
	return all[len(all)-1][1]
}

// paste runs a printed command line in a shell, and answers yes to whatever it asks.
func (f *fleet) paste(line string) outcome {
	f.t.Helper()
	path := must(productDir())(f.t)
	cmd := f.command("bash", "-ec", `PATH="$0:$PATH"; `+line, path)
	cmd.Stdin = strings.NewReader("yes\n")
	return f.startCommand(cmd).wait()
}

// A file stands for the disk, and holds a line for each time that it was formatted.
var diskTools = map[string]string{
	"bin/mkfs.ext4": "#!/bin/sh\necho formatted >>disk\n",
	"bin/blkid":     "#!/bin/sh\n[ -s disk ] || exit 2\n",
	"bin/sudo":      "#!/bin/sh\nexec \"$@\"\n",
}

func runsOnAttach(command string) string {
	return `resource "aws_volume_attachment" "data" {
		provisioner "local-exec" {
			command     = ` + guard.Quote(command) + `
			environment = { PATH = "./bin:/usr/bin:/bin", device = "./disk" }
		}
	}`
}

func TestAFormattingProvisionerIsRefusedUntilFixed(t *testing.T) {
	f := newFleet(t, spec{Members: "a", NoDNS: true, Files: diskTools, Prepare: func(f *fleet) {
		f.merge("main.tf", runsOnAttach(`mkfs.ext4 -F "$device"`))
	}})
	ami := f.publish()
	f.wantRefusal("error provisioner-formats", `aws_volume_attachment.data["a"]`, "mkfs.ext4 -F", "main.tf:")

	f.merge("main.tf", runsOnAttach(f.finding(guard.ProvisionerFormats).Snippet))
	f.configure(lastCode(f.finding(guard.Provisioner).Fix))
	if out := f.rotate("now", "--yes").wantExit(0).Output; strings.Contains(out, "warning provisioner") {
		t.Errorf("an accepted finding is shown:\n%s", out)
	}
	f.wantRotated(ami)
	equal(t, "the disk", f.read("disk"), "formatted\n")
}

// Version 5 of the provider plans only a digest of the script.
func TestFormattingUserDataIsRefusedUntilFixed(t *testing.T) {
	f := newFleet(t, spec{Toolchain: lab.Toolchain{Binary: lab.Tofu, Provider: lab.AWS5}, Members: "a", NoDNS: true, Files: map[string]string{
		"boot.sh.tftpl": "#!/bin/sh\n# ${volume_id}\nmkfs.xfs -f /dev/sdf\nblkid /dev/sdf\n",
	}})
	ami := f.publish()
	f.wantRefusal("error user-data-formats", "mkfs.xfs -f", "line 3")

	finding := f.finding(guard.UserDataFormats)
	guarded := finding.Snippet
	f.edit("boot.sh.tftpl", "mkfs.xfs -f /dev/sdf", guarded)
	f.paste(quotedCode.FindStringSubmatch(finding.Fix)[1] + " --yes").wantExit(0)
	f.rotate("now", "--yes").wantExit(0)
	f.wantRotated(ami)

	attribute := must(f.EC2.DescribeInstanceAttribute(t.Context(), &ec2.DescribeInstanceAttributeInput{InstanceId: new(f.member("a").ID), Attribute: "userData"}))(t)
	f.run("sh", "-c", `echo "$0" | base64 -d`, *attribute.UserData.Value).wantOutput(guarded)
}

func TestAMissingHookProgramIsRefusedUntilFixed(t *testing.T) {
	f := newFleet(t, spec{Members: "a", NoDNS: true})
	f.configure(`hook "after_attach" { command = ["./typo.sh"] }`)
	ami := f.publish()
	f.wantRefusal("error program-missing", "typo.sh", "Create it")

	f.write("typo.sh", "#!/bin/sh\necho \"$ROTATORD_MEMBER\" >>ran\n")
	f.rotate("now", "--yes").wantExit(0)
	f.wantRotated(ami)
	equal(t, "the hook's runs", f.read("ran"), "a\n")
}

func TestAnElasticIPOutsideTheStateIsRefusedUntilFixed(t *testing.T) {
	f := newFleet(t, spec{Members: "a", NoDNS: true})
	ami := f.publish()
	address := must(f.EC2.AllocateAddress(t.Context(), &ec2.AllocateAddressInput{Domain: "vpc"}))(t)
	must(f.EC2.AssociateAddress(t.Context(), &ec2.AssociateAddressInput{AllocationId: address.AllocationId, InstanceId: new(f.member("a").ID)}))(t)
	f.wantRefusal("error unmanaged-address", *address.PublicIp, "aws_eip_association")

	finding := f.finding(guard.UnmanagedAddress)
	f.write("address.tf", finding.Snippet)
	f.paste(lastCode(finding.Fix)).wantExit(0)
	f.rotate("now", "--yes").wantExit(0)
	f.wantRotated(ami)
	now := must(f.EC2.DescribeAddresses(t.Context(), nil))(t).Addresses[0]
	equal(t, "the address's instance", *now.InstanceId, f.member("a").ID)
}

// The volume has prevent_destroy, so Terraform rejects the plan and says nothing of why.
func TestADeferredDataSourceIsNamedUntilFixed(t *testing.T) {
	const waits = "depends_on = [terraform_data.release]"
	f := newFleet(t, spec{Members: "a", NoDNS: true, Filler: true, Files: map[string]string{
		"zone/main.tf": "variable \"subnet\" {}\ndata \"aws_subnet\" \"own\" { id = var.subnet }\noutput \"name\" { value = data.aws_subnet.own.availability_zone }\n",
		"zone.tf": "resource \"terraform_data\" \"release\" { input = var.db_ami_new }\n" +
			"module \"zone\" {\nsource = \"./zone\"\nsubnet = aws_subnet.db[\"a\"].id\n" + waits + "\n}\n",
	}, Prepare: func(f *fleet) {
		f.merge("main.tf", `resource "aws_ebs_volume" "data" { availability_zone = module.zone.name }`)
	}})
	f.publish()
	f.wantRefusal("error deferred-data-source", "module.zone.data.aws_subnet.own", "zone.tf:5")

	f.edit("zone.tf", waits, "")
	f.edit("zone.tf", "var.db_ami_new", `"1"`)
	f.apply()
	f.rotatord("check").wantExit(0)
}

func TestAVolumeThatFollowsTheNewestSnapshotIsNeverToBeApplied(t *testing.T) {
	snapshot := func(f *fleet) {
		volume := must(f.EC2.CreateVolume(t.Context(), &ec2.CreateVolumeInput{AvailabilityZone: new(lab.Region + "a"), Size: new(int32(1))}))(t)
		f.write("seed.id", *must(f.EC2.CreateSnapshot(t.Context(), &ec2.CreateSnapshotInput{VolumeId: volume.VolumeId}))(t).SnapshotId)
	}
	f := newFleet(t, spec{Members: "a", NoDNS: true, Filler: true, Files: map[string]string{
		"seed.tf": `data "aws_ebs_snapshot" "seed" { snapshot_ids = [file("seed.id")] }`,
	}, Prepare: func(f *fleet) {
		snapshot(f)
		f.merge("main.tf", "resource \"aws_ebs_volume\" \"data\" {\nsnapshot_id = data.aws_ebs_snapshot.seed.id\nlifecycle { prevent_destroy = false }\n}")
	}})
	f.publish()
	snapshot(f)
	out := f.rotate("now", "--yes").wantExit(3).wantOutput("error volume-destroyed", "ignore_changes = [snapshot_id]")
	if strings.Contains(out.Output, "Apply") || strings.Contains(out.Output, " apply\n") {
		t.Errorf("it advises an apply:\n%s", out.Output)
	}

	f.merge("main.tf", "resource \"aws_ebs_volume\" \"data\" {\nlifecycle {\n"+f.finding(guard.VolumeDestroyed).Snippet+"\n}\n}")
	f.rotatord("check").wantExit(0)
	f.wantSettled()
}
