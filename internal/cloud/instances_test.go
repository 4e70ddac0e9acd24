package cloud

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/rotatord/rotatord/internal/inventory"
)

func reservation(instances string) string {
	return "<reservationSet><item><instancesSet>" + instances + "</instancesSet></item></reservationSet>"
}

func TestAThousandMembersTakeAtMostTwentyCalls(t *testing.T) {
	client, fake := newFake(t, actions{
		"DescribeInstances": func(c call) answer {
			return answer{body: reservation(each("<item><instanceId>%s</instanceId></item>", c.filters()["instance-id"]))}
		},
		"DescribeVolumes": func(c call) answer {
			return answer{body: "<volumeSet>" + each("<item><volumeId>%s</volumeId></item>", c.filters()["volume-id"]) + "</volumeSet>"}
		},
	})
	instances, err := client.Instances(t.Context(), numbered("i", 1000))
	must(t, err)
	volumes, err := client.Volumes(t.Context(), numbered("vol", 3000))
	must(t, err)

	equal(t, "instances", len(instances), 1000)
	equal(t, "volumes", len(volumes), 3000)
	if len(fake.calls) > 20 {
		t.Errorf("made %d calls", len(fake.calls))
	}
	for _, c := range fake.calls {
		if n := len(c.list("Filter.1.Value")); n > 200 {
			t.Errorf("%s has %d filter values", c.action, n)
		}
	}
}

func TestNoIDsMakeNoCall(t *testing.T) {
	client, fake := newFake(t, nil)
	ctx := t.Context()
	for _, none := range [][]string{nil, {""}} {
		_, instances := client.Instances(ctx, none)
		_, instancesOf := client.InstancesOf(ctx, none)
		_, volumes := client.Volumes(ctx, none)
		_, images := client.Images(ctx, none)
		_, impaired := client.Impaired(ctx, none)
		_, snapshots := client.Snapshots(ctx, "db", none)
		_, stores := client.InstanceTypes(ctx, none)
		_, targets := client.Targets(ctx, nil)
		must(t, errors.Join(instances, instancesOf, volumes, images, impaired, snapshots, stores, targets,
			client.Stop(ctx, none), client.Start(ctx, none), client.Terminate(ctx, none),
			client.Snapshot(ctx, inventory.SnapshotSet{Fleet: "db"}, nil)))
	}
	equal(t, "calls", len(fake.calls), 0)
}

func TestInstancesAreReadAcrossPages(t *testing.T) {
	client, fake := newFake(t, actions{"DescribeInstances": inTurn(
		answer{body: "<nextToken>more</nextToken>"},
		answer{body: reservation(`<item>
			<instanceId>i-1</instanceId><imageId>ami-1</imageId><instanceState><name>stopped</name></instanceState>
			<placement><availabilityZone>eu-central-1a</availabilityZone></placement>
			<subnetId>subnet-1</subnetId><vpcId>vpc-1</vpcId><privateIpAddress>10.0.0.1</privateIpAddress>
			<instanceType>m7g.large</instanceType><architecture>arm64</architecture><instanceLifecycle>spot</instanceLifecycle>
			<stateReason><code>Client.InternalError</code><message>Client.InternalError: Client error on launch</message></stateReason>
			<networkInterfaceSet>
				<item><networkInterfaceId>eni-2</networkInterfaceId><attachment><attachmentId>eni-attach-2</attachmentId><deviceIndex>1</deviceIndex></attachment>
					<privateIpAddressesSet><item><privateIpAddress>10.0.0.3</privateIpAddress><primary>false</primary>
						<association><publicIp>192.0.2.2</publicIp><ipOwnerId>123456789012</ipOwnerId></association></item></privateIpAddressesSet></item>
				<item><networkInterfaceId>eni-1</networkInterfaceId><attachment><deviceIndex>0</deviceIndex><deleteOnTermination>true</deleteOnTermination></attachment>
					<association><publicIp>192.0.2.1</publicIp><ipOwnerId>amazon</ipOwnerId></association></item>
			</networkInterfaceSet>
			<launchTime>2026-01-02T03:04:05.000Z</launchTime><rootDeviceName>/dev/xvda</rootDeviceName>
			<tagSet><item><key>Name</key><value>db-a</value></item></tagSet>
			<blockDeviceMapping>
				<item><deviceName>/dev/xvda</deviceName><ebs><volumeId>vol-root</volumeId></ebs></item>
				<item><deviceName>/dev/sdf</deviceName><ebs><volumeId>vol-1</volumeId><status>attached</status><deleteOnTermination>true</deleteOnTermination></ebs></item>
			</blockDeviceMapping></item>`)},
	)})
	got, err := client.InstancesOf(t.Context(), []string{"ami-1"})
	must(t, err)
	equal(t, "instances", got, []inventory.Instance{{
		ID: "i-1", AMI: "ami-1", Power: inventory.Stopped, Zone: "eu-central-1a", Subnet: "subnet-1", VPC: "vpc-1",
		PrivateIP: "10.0.0.1", Type: "m7g.large", Architecture: "arm64", Spot: true, Reason: "Client.InternalError: Client error on launch",
		Interfaces: []inventory.Interface{
			{ID: "eni-1", Launched: true},
			{ID: "eni-2", AttachmentID: "eni-attach-2", Index: 1, SecondaryIPs: []string{"10.0.0.3"}, PublicIPs: []string{"192.0.2.2"}},
		},
		Launched: time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC), Tags: map[string]string{"Name": "db-a"}, RootDevice: "/dev/xvda",
		Disks: []inventory.Disk{{Device: "/dev/sdf", VolumeID: "vol-1", Status: "attached", DeleteOnTermination: true}},
	}})
	equal(t, "second call's token", fake.calls[1].form.Get("NextToken"), "more")
	equal(t, "filters", fake.calls[0].filters(), map[string][]string{
		"image-id": {"ami-1"}, "instance-state-name": {"pending", "running", "stopping", "stopped", "shutting-down"},
	})
}

func TestStopIsNeverForced(t *testing.T) {
	client, fake := newFake(t, actions{"StopInstances": always("")})
	must(t, client.Stop(t.Context(), []string{"i-1"}))
	equal(t, "request", fake.calls[0].form.Encode(), "Action=StopInstances&InstanceId.1=i-1&Version=2016-11-15")
}

func TestTerminateGetsPastAnInstanceThatIsGone(t *testing.T) {
	var terminated []string
	client, _ := newFake(t, actions{"TerminateInstances": func(c call) answer {
		switch ids := c.list("InstanceId"); {
		case slices.Contains(ids, "i-2"):
			return answer{code: "InvalidInstanceID.NotFound"}
		case slices.Contains(ids, "i-protected"):
			return answer{code: "OperationNotPermitted"}
		default:
			terminated = append(terminated, ids...)
			return answer{}
		}
	}})
	must(t, client.Terminate(t.Context(), []string{"i-1", "i-2", "i-3"}))
	equal(t, "terminated", terminated, []string{"i-1", "i-3"})
	wantError(t, client.Terminate(t.Context(), []string{"i-protected"}), "terminating i-protected")
}

func status(id, state, system, instance, ebs string) string {
	if ebs != "" {
		ebs = "<attachedEbsStatus><status>" + ebs + "</status></attachedEbsStatus>"
	}
	return fmt.Sprintf(`<item><instanceId>%s</instanceId><instanceState><name>%s</name></instanceState>
		<systemStatus><status>%s</status></systemStatus><instanceStatus><status>%s</status></instanceStatus>%s</item>`,
		id, state, system, instance, ebs)
}

func TestImpaired(t *testing.T) {
	client, _ := newFake(t, actions{"DescribeInstanceStatus": always("<instanceStatusSet>" +
		status("i-ok", "running", "ok", "ok", "ok") +
		status("i-two-checks", "running", "ok", "ok", "") +
		status("i-booting", "running", "initializing", "insufficient-data", "") +
		status("i-disk", "running", "ok", "ok", "impaired") +
		status("i-hung", "running", "ok", "impaired", "") +
		status("i-blank", "running", "", "ok", "not-applicable") +
		status("i-stopped", "stopped", "not-applicable", "not-applicable", "") +
		"</instanceStatusSet>")})
	got, err := client.Impaired(t.Context(), []string{"i-ok", "i-two-checks", "i-booting", "i-disk", "i-hung", "i-blank", "i-stopped", "i-silent"})
	must(t, err)
	equal(t, "impaired", got, map[string]inventory.Impairment{
		"i-booting": {Text: "the system status check is initializing, and the instance status check is insufficient-data"},
		"i-disk":    {Text: "the attached EBS status check is impaired", Host: true},
		"i-blank":   {Text: "the system status check has no result"},
		"i-stopped": {Text: "the instance is stopped"},
		"i-silent":  {Text: "EC2 reports no status for it"},
		"i-hung":    {Text: "the instance status check is impaired", Guest: true},
	})
}

func TestAnUnknownInstanceHidesNoOtherStatus(t *testing.T) {
	client, _ := newFake(t, actions{"DescribeInstanceStatus": func(c call) answer {
		switch ids := c.list("InstanceId"); {
		case len(ids) > 100 || c.form.Has("MaxResults") || !c.form.Has("IncludeAllInstances"):
			return answer{code: "InvalidParameterCombination"}
		case slices.Contains(ids, "i-0137"):
			return answer{code: "InvalidInstanceID.NotFound"}
		default:
			return answer{body: "<instanceStatusSet>" + each(status("%s", "running", "ok", "ok", ""), ids) + "</instanceStatusSet>"}
		}
	}})
	got, err := client.Impaired(t.Context(), numbered("i", 250))
	must(t, err)
	equal(t, "impaired", got, map[string]inventory.Impairment{"i-0137": {Text: "EC2 reports no status for it"}})
}

func TestProtection(t *testing.T) {
	for _, set := range []string{"disableApiTermination", "disableApiStop", "neither"} {
		client, _ := newFake(t, actions{"DescribeInstanceAttribute": func(c call) answer {
			name := c.form.Get("Attribute")
			return answer{body: fmt.Sprintf("<%[1]s><value>%[2]t</value></%[1]s>", name, name == set)}
		}})
		termination, stop, err := client.Protection(t.Context(), "i-1")
		must(t, err)
		equal(t, set, []bool{termination, stop}, []bool{set == "disableApiTermination", set == "disableApiStop"})
	}
}

func TestInstanceTypes(t *testing.T) {
	client, _ := newFake(t, actions{"DescribeInstanceTypes": always(`<instanceTypeSet>
		<item><instanceType>i3.large</instanceType><instanceStorageSupported>true</instanceStorageSupported>
			<processorInfo><supportedArchitectures><item>x86_64</item></supportedArchitectures></processorInfo></item>
		<item><instanceType>t3.micro</instanceType><supportedBootModes><item>legacy-bios</item><item>uefi</item></supportedBootModes></item>
		</instanceTypeSet>`)})
	got, err := client.InstanceTypes(t.Context(), []string{"i3.large", "t3.micro"})
	must(t, err)
	equal(t, "types", got, map[string]inventory.InstanceType{
		"i3.large": {LocalDisks: true, Architectures: []string{"x86_64"}}, "t3.micro": {BootModes: []string{"legacy-bios", "uefi"}},
	})
}
