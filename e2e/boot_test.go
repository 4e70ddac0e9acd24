package e2e

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/rotatord/rotatord/internal/lab"
	"github.com/rotatord/rotatord/internal/lab/boot"
	"github.com/rotatord/rotatord/internal/lab/proxy"
	"github.com/rotatord/rotatord/internal/lab/server"
)

// notedCluster notes what its servers would have done. Member a leads it.
type notedCluster struct {
	server.Cluster
	mu    sync.Mutex
	notes []string
}

func (c *notedCluster) Boot(m server.Machine) (server.Server, error) {
	c.note(fmt.Sprintf("boot %s at %s from %s", m.Key, m.Peers[m.Key], filepath.Base(m.Volume)))
	return c, nil
}

func (c *notedCluster) Leader(context.Context, server.Addresses) (string, error) { return "a", nil }
func (c *notedCluster) Stop()                                                    { c.note("stop") }
func (c *notedCluster) Kill()                                                    { c.note("kill") }

func (c *notedCluster) note(text string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.notes = append(c.notes, text)
}

// want asserts what was noted since it was last called.
func (c *notedCluster) want(t *testing.T, after string, notes ...string) {
	t.Helper()
	c.mu.Lock()
	defer c.mu.Unlock()
	if !slices.Equal(c.notes, notes) {
		t.Errorf("after %s the servers did %q, want %q", after, c.notes, notes)
	}
	c.notes = nil
}

func TestLabServersFollowTheirInstances(t *testing.T) {
	f, ctx, cluster := newCloud(t, spec{Filler: true}), t.Context(), &notedCluster{}
	within := must(server.NewRange())(t)
	defer func() { noError(t, within.Close()) }()
	machines := must(boot.Follow(ctx, f.Cloud, cluster, within))(t)

	zone, sound, sick := lab.Region+"a", f.publish(), f.publish()
	machines.Sicken(sick)
	volume := must(f.EC2.CreateVolume(ctx, &ec2.CreateVolumeInput{AvailabilityZone: &zone, Size: new(int32(1))}))(t).VolumeId
	subnet := func(cidr string) *string {
		vpc := must(f.EC2.CreateVpc(ctx, &ec2.CreateVpcInput{CidrBlock: &cidr}))(t).Vpc
		cidr = strings.Replace(cidr, "/16", "/24", 1)
		return must(f.EC2.CreateSubnet(ctx, &ec2.CreateSubnetInput{VpcId: vpc.VpcId, CidrBlock: &cidr, AvailabilityZone: &zone}))(t).Subnet.SubnetId
	}
	launch := func(ami string, subnet *string) types.Instance {
		name := types.TagSpecification{ResourceType: types.ResourceTypeInstance, Tags: []types.Tag{{Key: new("Name"), Value: new("db-a")}}}
		return f.launch(ec2.RunInstancesInput{ImageId: &ami, SubnetId: subnet, TagSpecifications: []types.TagSpecification{name}})
	}
	attach := func(i types.Instance) {
		must(f.EC2.AttachVolume(ctx, &ec2.AttachVolumeInput{InstanceId: i.InstanceId, VolumeId: volume, Device: new("/dev/sdf")}))(t)
	}
	stop := func(i types.Instance) error {
		_, err := f.EC2.StopInstances(ctx, &ec2.StopInstancesInput{InstanceIds: []string{*i.InstanceId}})
		return err
	}
	boots := func(i types.Instance) string { return "boot a at " + *i.PrivateIpAddress + " from " + *volume }

	inside := subnet(within.CIDR())
	first, second, third := launch(sound, inside), launch(sick, inside), launch(sound, inside)
	cluster.want(t, "the launches")
	attach(first)
	cluster.want(t, "an attach", boots(first))

	relent := f.Proxy.Fail(proxy.Action("StopInstances"), proxy.Error{Status: 400, Code: "OperationNotPermitted"})
	equal(t, "that the stop failed", stop(first) != nil, true)
	relent()
	cluster.want(t, "a stop that failed")
	noError(t, stop(first))
	cluster.want(t, "a stop", "stop")
	must(f.EC2.StartInstances(ctx, &ec2.StartInstancesInput{InstanceIds: []string{*first.InstanceId}}))(t)
	cluster.want(t, "a start", boots(first))

	restart := machines.Kill("a")
	noError(t, stop(third))
	cluster.want(t, "a kill, and a call about another instance", "kill")
	noError(t, restart())
	f.terminate(*first.InstanceId)
	cluster.want(t, "a restart and a termination", boots(first), "stop")

	attach(second)
	f.terminate(*second.InstanceId)
	attach(third)
	cluster.want(t, "attaches to a sick and to a stopped instance")
	must(f.EC2.StartInstances(ctx, &ec2.StartInstancesInput{InstanceIds: []string{*third.InstanceId}}))(t)
	f.terminate(*third.InstanceId)
	cluster.want(t, "a move", boots(third), "stop")
	if got, want := machines.Stops(), slices.Repeat([]boot.Stop{{Key: "a", Leader: "a"}}, 3); !slices.Equal(got, want) {
		t.Errorf("the stops are %v, want %v", got, want)
	}

	attach(launch(sound, subnet("10.0.0.0/16")))
	cluster.want(t, "an attach outside the range")
	equal(t, "the address that clients get", machines.At()["a"], *third.PrivateIpAddress)
	if err := machines.Close(); err == nil || !strings.Contains(err.Error(), "outside "+within.CIDR()) {
		t.Errorf("Close gave %v, want it to name the address outside the range", err)
	}
}
