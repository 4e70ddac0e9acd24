package e2e

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	"github.com/aws/aws-sdk-go-v2/service/kms"
	"github.com/aws/aws-sdk-go-v2/service/ssm"

	"github.com/rotatord/rotatord/internal/cloud"
	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/dryrun"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/image"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/lab"
	"github.com/rotatord/rotatord/internal/lab/proxy"
)

// The tests of this file hold the lab's mended moto to what other tests rely on.

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

// launch starts an instance by SDK, outside Terraform.
func (f *fleet) launch(in ec2.RunInstancesInput) ec2types.Instance {
	f.t.Helper()
	in.MinCount, in.MaxCount, in.InstanceType = aws.Int32(1), aws.Int32(1), ec2types.InstanceTypeT3Micro
	return must(f.EC2.RunInstances(f.t.Context(), &in))(f.t).Instances[0]
}

func TestLabImagesAndLaunches(t *testing.T) {
	f, ctx := newCloud(t, spec{}), t.Context()
	ami := f.publishImage(lab.Image{
		BootMode: "legacy-bios", RootSize: 30, Disks: map[string]int{"/dev/sdb": 5}, Created: time.Date(2024, 5, 6, 0, 0, 0, 0, time.UTC),
	})
	image := must(f.EC2.DescribeImages(ctx, &ec2.DescribeImagesInput{ImageIds: []string{ami}}))(t).Images[0]
	equal(t, "the boot mode", image.BootMode, "legacy-bios")
	equal(t, "the root type", image.RootDeviceType, "ebs")
	equal(t, "the root size", *image.BlockDeviceMappings[0].Ebs.VolumeSize, 30)
	equal(t, "the creation date", (*image.CreationDate)[:10], "2024-05-06")

	subnet := must(f.EC2.DescribeSubnets(ctx, nil))(t).Subnets[0]
	address := strings.TrimSuffix(*subnet.CidrBlock, "0/20") + "50"
	fixed := ec2.RunInstancesInput{ImageId: &ami, SubnetId: subnet.SubnetId, PrivateIpAddress: &address}
	must(f.EC2.TerminateInstances(ctx, &ec2.TerminateInstancesInput{InstanceIds: []string{*f.launch(fixed).InstanceId}}))(t)
	equal(t, "the number of volumes left", len(must(f.Volumes(ctx))(t)), 0)

	fixed.ClientToken = aws.String("once")
	id := f.launch(fixed).InstanceId
	equal(t, "the instance of a repeated token", *f.launch(fixed).InstanceId, *id)
	byToken := &ec2.DescribeInstancesInput{Filters: []ec2types.Filter{{Name: aws.String("client-token"), Values: []string{"once"}}}}
	equal(t, "the number found by token", len(must(f.EC2.DescribeInstances(ctx, byToken))(t).Reservations), 1)

	all := &ec2types.InstanceSpecification{InstanceId: id}
	snapshots := must(f.EC2.CreateSnapshots(ctx, &ec2.CreateSnapshotsInput{InstanceSpecification: all}))(t).Snapshots
	equal(t, "the snapshot's state", snapshots[0].State, "pending")
	all.ExcludeDataVolumeIds = f.instances()[0].Volumes
	equal(t, "the number of snapshots", len(must(f.EC2.CreateSnapshots(ctx, &ec2.CreateSnapshotsInput{InstanceSpecification: all}))(t).Snapshots), 1)
}

func TestLabShowsSicknessAndPassingStates(t *testing.T) {
	f, ctx := newCloud(t, spec{}), t.Context()
	ami := f.publish()
	instance := f.launch(ec2.RunInstancesInput{ImageId: &ami})
	id := instance.InstanceId

	f.Proxy.OnCommand(func(c proxy.Command) proxy.Result { return proxy.Result{ExitCode: 3, Stderr: c.Lines[0]} })
	sent := must(f.SSM.SendCommand(ctx, &ssm.SendCommandInput{
		DocumentName: aws.String("AWS-RunShellScript"), InstanceIds: []string{*id}, Parameters: map[string][]string{"commands": {"false"}},
	}))(t)
	ran := must(f.SSM.GetCommandInvocation(ctx, &ssm.GetCommandInvocationInput{CommandId: sent.Command.CommandId, InstanceId: id}))(t)
	equal(t, "the command's outcome", string(ran.Status)+" "+*ran.StandardErrorContent, "Failed false")

	balancer := elb.NewFromConfig(f.AWS)
	vpc := must(f.EC2.DescribeVpcs(ctx, nil))(t).Vpcs[0].VpcId
	group := must(balancer.CreateTargetGroup(ctx, &elb.CreateTargetGroupInput{
		Name: aws.String("db"), Protocol: "TCP", Port: aws.Int32(5432), VpcId: vpc,
	}))(t).TargetGroups[0].TargetGroupArn
	targets := []elbtypes.TargetDescription{{Id: id}}
	must(balancer.RegisterTargets(ctx, &elb.RegisterTargetsInput{TargetGroupArn: group, Targets: targets}))(t)
	health := func() elbtypes.TargetHealthStateEnum {
		in := &elb.DescribeTargetHealthInput{TargetGroupArn: group, Targets: targets}
		return must(balancer.DescribeTargetHealth(ctx, in))(t).TargetHealthDescriptions[0].TargetHealth.State
	}
	deregister := func() {
		must(balancer.DeregisterTargets(ctx, &elb.DeregisterTargetsInput{TargetGroupArn: group, Targets: targets}))(t)
	}
	equal(t, "the target", health(), "healthy")
	f.Proxy.FailStatusChecks(ami)
	equal(t, "the sick target", health(), "unhealthy")
	equal(t, "the status check", must(f.EC2.DescribeInstanceStatus(ctx, nil))(t).InstanceStatuses[0].InstanceStatus.Status, "impaired")

	f.Proxy.SetDelays(proxy.Delays{Draining: time.Hour})
	deregister()
	equal(t, "the leaving target", health(), "draining")
	f.Proxy.SetDelays(proxy.Delays{Pending: time.Hour, Attaching: time.Hour, Detaching: time.Hour})
	deregister()
	equal(t, "the target that left", health(), "unused")

	must(f.EC2.StopInstances(ctx, &ec2.StopInstancesInput{InstanceIds: []string{*id}}))(t)
	volume := must(f.EC2.CreateVolume(ctx, &ec2.CreateVolumeInput{AvailabilityZone: instance.Placement.AvailabilityZone, Size: aws.Int32(1)}))(t).VolumeId
	attachment := func() ec2types.VolumeAttachmentState {
		return must(f.EC2.DescribeVolumes(ctx, &ec2.DescribeVolumesInput{VolumeIds: []string{*volume}}))(t).Volumes[0].Attachments[0].State
	}
	must(f.EC2.AttachVolume(ctx, &ec2.AttachVolumeInput{VolumeId: volume, InstanceId: id, Device: aws.String("/dev/sdf")}))(t)
	equal(t, "the new attachment", attachment(), "attaching")
	must(f.EC2.DetachVolume(ctx, &ec2.DetachVolumeInput{VolumeId: volume}))(t)
	equal(t, "the old attachment", attachment(), "detaching")
	must(f.EC2.StartInstances(ctx, &ec2.StartInstancesInput{InstanceIds: []string{*id}}))(t)
	equal(t, "the instance", f.instances()[0].State, "pending")
}

func TestLabKillsOrphans(t *testing.T) {
	f := newCloud(t, spec{})
	// Job control gives the child a process group of its own, as Terraform has.
	p := f.start("bash", "-c", "set -m; sleep 600 & echo $!")
	stat := "/proc/" + strings.TrimSpace(p.wait().wantExit(0).Stdout) + "/stat"
	alive := func() bool {
		text, err := os.ReadFile(stat)
		return err == nil && !strings.Contains(string(text), ") Z ")
	}
	equal(t, "the orphan's being alive", alive(), true)
	p.Kill()
	equal(t, "the killed orphan's being alive", alive(), false)
}

// People try rotatord against moto, where no proxy answers for IAM.
func TestDryRunsChangeNothingInMotoItself(t *testing.T) {
	f, ctx := newCloud(t, spec{Filler: true}), t.Context()
	direct := f.AWS.Copy()
	direct.BaseEndpoint = aws.String(theLab.MotoURL())
	f.EC2 = ec2.NewFromConfig(direct)
	keys := kms.NewFromConfig(direct)

	key := must(keys.CreateKey(ctx, nil))(t).KeyMetadata.Arn
	ami := must(f.EC2.DescribeImages(ctx, nil))(t).Images[0].ImageId
	instance := f.launch(ec2.RunInstancesInput{ImageId: ami})
	volume := must(f.EC2.CreateVolume(ctx, &ec2.CreateVolumeInput{
		AvailabilityZone: instance.Placement.AvailabilityZone, Size: aws.Int32(1), Encrypted: aws.Bool(true), KmsKeyId: key,
	}))(t).VolumeId
	must(f.EC2.AttachVolume(ctx, &ec2.AttachVolumeInput{InstanceId: instance.InstanceId, VolumeId: volume, Device: aws.String("/dev/sdf")}))(t)
	describe := func() string {
		return string(slices.Concat(
			must(json.Marshal(must(f.EC2.DescribeInstances(ctx, nil))(t).Reservations))(t),
			must(json.Marshal(must(f.EC2.DescribeVolumes(ctx, nil))(t).Volumes))(t),
			must(json.Marshal(must(f.EC2.DescribeSnapshots(ctx, nil))(t).Snapshots))(t),
			must(json.Marshal(must(keys.ListGrants(ctx, &kms.ListGrantsInput{KeyId: key}))(t).Grants))(t),
		))
	}
	before := describe()

	var request dryrun.Request
	for _, launch := range []guard.Launch{
		{Monitoring: true, ShutdownBehavior: "terminate", Disks: []guard.Disk{{SizeGiB: 9, Tags: map[string]string{"Disk": "root"}}}},
		{NoSourceDestCheck: true},
	} {
		request.Members = append(request.Members, dryrun.Member{
			Member: inventory.Member{
				Instance:    inventory.Instance{ID: *instance.InstanceId, Power: inventory.Running},
				Attachments: []inventory.Attachment{{VolumeID: *volume, Device: "/dev/sdf"}},
			},
			Next:  &guard.Object{AMI: *ami, InstanceType: "t3.micro", Subnet: *instance.SubnetId, Launch: launch},
			Image: image.Image{ID: *ami, RootDevice: *instance.RootDeviceName},
		})
	}
	var names []string
	for _, found := range must(dryrun.New(config.Fleet{Rollout: config.Rollout{Snapshot: true}}, cloud.New(direct)).Try(ctx, request))(t) {
		names = append(names, found.Name)
	}
	equal(t, "what was found", strings.Join(slices.Compact(names), " "), guard.KeyNotTried)
	equal(t, "the account", describe(), before)
}
