package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"

	"github.com/rotatord/rotatord/internal/lab"
)

// The fixture has a provider alias, a workspace, nested and keyed modules, one
// variable in a map with ignore_changes, and network interfaces made beforehand.
// One member has no disk. The other has four, passed by id and attached in
// another module, one with each flag.
func TestShapesRotate(t *testing.T) {
	t.Parallel()
	for _, tools := range withSoak(
		[]lab.Toolchain{{Binary: lab.Tofu, Provider: lab.AWS5}},
		lab.Toolchain{Binary: lab.Tofu, Provider: lab.AWS6},
		lab.Toolchain{Binary: lab.Terraform, Provider: lab.AWS5},
		lab.Toolchain{Binary: lab.Terraform, Provider: lab.AWS6},
	) {
		t.Run(fmt.Sprintf("%s-%s", tools.Binary, tools.Provider), func(t *testing.T) {
			f := newFleet(t, spec{Fixture: "e2e/testdata/shapes", Toolchain: tools, Aliases: true, Prepare: prepareShapes})
			equal(t, "the number of the store's disks", len(f.original("store").Volumes), 4)
			equal(t, "the number of the other member's disks", len(f.original("diskless").Volumes), 0)
			variables := f.read("terraform.tfvars")
			ami := f.publishImage(lab.Image{Disks: map[string]int{"/dev/sdb": 5}})
			must(f.EC2.DeregisterImage(t.Context(), &ec2.DeregisterImageInput{ImageId: &f.firstAMI}))(t)

			// The settings name the workspace, whichever one the folder has selected.
			f.terraform("workspace", "select", "default")
			t.Log(f.rotate("now", "--yes").wantExit(0).wantOutput("a rollback is impossible").Output)
			f.terraform("workspace", "select", "blue")

			f.wantRotated(ami)
			equal(t, "terraform.tfvars", f.read("terraform.tfvars"), strings.Replace(variables, f.firstAMI, ami, 1))
			for _, key := range []string{"diskless", "store"} {
				old, now := f.original(key), f.member(key)
				equal(t, "the address of "+key, now.PrivateIP, old.PrivateIP)
				equal(t, "the number of disks of "+key+", with the AMI's", len(now.Volumes), len(old.Volumes)+1)
				f.wantSnapshotOf(key)
			}

			before := f.snapshot()
			f.rotate("rollback", "--yes").wantExit(3).wantOutput(f.firstAMI + ", which can no longer be launched")
			f.wantUnchanged(before)
		})
	}
}

func prepareShapes(f *fleet) {
	var ids strings.Builder
	for _, flag := range []string{"none", "skip", "force", "stop"} {
		volume := must(f.EC2.CreateVolume(f.t.Context(), &ec2.CreateVolumeInput{AvailabilityZone: new(lab.Region + "a"), Size: new(int32(1))}))(f.t)
		fmt.Fprintf(&ids, "  %s = %q\n", flag, *volume.VolumeId)
	}
	f.write("volumes.auto.tfvars", "volume_ids = {\n"+ids.String()+"}\n")
	f.terraform("init")
	f.terraform("workspace", "new", "blue")
}

// The provider takes the image's other disk for an undeclared ebs_block_device,
// and would replace the new instance on every plan.
func TestImageDisksBesideAnInlineDiskAreRefusedUntilFixed(t *testing.T) {
	f := newFleet(t, spec{
		Members: "a", NoDNS: true, Image: lab.Image{Disks: map[string]int{"/dev/sdb": 5}},
		Prepare: func(f *fleet) {
			f.merge("main.tf", "resource \"aws_instance\" \"db\" {\nebs_block_device {\ndevice_name = \"/dev/sdb\"\nvolume_size = 10\n}\n}")
			f.configure(`terraform { disposable_devices = ["/dev/sdb"] }`)
		},
	})
	ami := f.publishImage(lab.Image{Disks: map[string]int{"/dev/sdb": 5, "/dev/sdc": 5}})

	const fix = "ignore_changes = [ebs_block_device]"
	f.wantRefusal(`aws_instance.db["a"]`, ami+" brings disks at /dev/sdc", fix)

	f.edit("main.tf", "ignore_changes = []", fix)
	f.rotate("now", "--yes").wantExit(0)
	f.wantRotated(ami)
	equal(t, "the number of disks", len(f.member("a").Volumes), 3)
}
