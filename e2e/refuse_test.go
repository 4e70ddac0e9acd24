package e2e

import (
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

// Each hazard is the last member's where it can be, so only a look ahead finds it before the canary goes.
func TestRefusesToLoseAVolume(t *testing.T) {
	const fix = "availability_zone = aws_subnet.db[each.value].availability_zone"
	f := newFleet(t, spec{Members: "a b", NoDNS: true, Filler: true, Prepare: func(f *fleet) {
		f.merge("main.tf", `resource "aws_ebs_volume" "data" {
			availability_zone = each.key == "b" ? aws_instance.db["b"].availability_zone : "us-east-1a"
			lifecycle { prevent_destroy = false }
		}`)
		// The boot script names the volume, which would make a cycle.
		f.merge("main.tf", `resource "aws_instance" "db" { user_data = null }`)
	}})
	f.publish()
	last := f.original("b")

	f.wantRefusal(`aws_ebs_volume.data["b"]`, "volume "+last.Volumes[0]+" takes its zone from its instance", fix)
	f.merge("main.tf", `resource "aws_ebs_volume" "data" { `+fix+` }`)

	must(f.EC2.ModifyInstanceAttribute(t.Context(), &ec2.ModifyInstanceAttributeInput{
		InstanceId: &last.ID,
		BlockDeviceMappings: []types.InstanceBlockDeviceMappingSpecification{{
			DeviceName: new("/dev/sdf"), Ebs: &types.EbsInstanceBlockDeviceSpecification{DeleteOnTermination: new(true)},
		}},
	}))(t)
	f.wantRefusal(`aws_instance.db["b"]`, "volume "+last.Volumes[0]+" at /dev/sdf has DeleteOnTermination set",
		`"DeleteOnTermination":false}}]' --instance-id `+last.ID)
}

const refuseArbiter = `
resource "aws_instance" "arbiter" {
  ami           = lookup(var.db_ami_old, "arbiter", var.db_ami_new)
  instance_type = "t3.micro"
  subnet_id     = aws_subnet.db["a"].id
  user_data     = "peer=${aws_instance.db["a"].private_ip}"

  tags = { Name = "db-arbiter" }

  lifecycle {
    ignore_changes = [ami]
  }
}
`

func TestRefusesToChangeAnInstanceOutsideTheBatch(t *testing.T) {
	f := newFleet(t, spec{Members: "a", NoDNS: true, Filler: true, Files: map[string]string{"arbiter.tf": refuseArbiter}})
	f.publish()
	refusal := []string{"aws_instance.arbiter", "outside the batch but would be updated in place (user_data", "ignore_changes"}
	f.wantRefusal(refusal...)

	// As a member it is replaced too, which hides the update in a plan of the whole rotation.
	f.configure(`terraform { instances = ["aws_instance.db[*]", "aws_instance.arbiter"] }`)
	f.wantRefusal(refusal...)
}

// wantRefusal asserts that a rotation exits 3 with an address, a cause and a fix, and changes nothing.
func (f *fleet) wantRefusal(texts ...string) {
	f.t.Helper()
	before := f.snapshot()
	out := f.rotate("now", "--yes").wantExit(3)
	f.t.Log(out.Output)
	out.wantOutput(texts...)
	f.wantUnchanged(before)
}
