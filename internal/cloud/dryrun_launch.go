package cloud

import (
	"cmp"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/rotatord/rotatord/internal/dryrun"
	"github.com/rotatord/rotatord/internal/guard"
)

// dryLaunch words a launch as the provider does. It leaves out fixed addresses: no
// policy can test them, and EC2 might answer that they are in use, and not whether it may.
func dryLaunch(call dryrun.Call) *ec2.RunInstancesInput {
	next, l := call.Next, call.Next.Launch
	in := &ec2.RunInstancesInput{
		DryRun: aws.Bool(true), MinCount: aws.Int32(1), MaxCount: aws.Int32(1),
		ImageId: &call.Image.ID, InstanceType: types.InstanceType(next.InstanceType), KeyName: ifSet(l.KeyName),
		EbsOptimized:                      ifSet(l.EBSOptimized),
		InstanceInitiatedShutdownBehavior: types.ShutdownBehavior(l.ShutdownBehavior),
		TagSpecifications:                 slices.Concat(tagsOn(types.ResourceTypeInstance, next.Tags), tagsOn(types.ResourceTypeVolume, call.Tags)),
		BlockDeviceMappings:               launchDisks(next, call.Image.RootDevice),
		Placement: &types.Placement{
			AvailabilityZone: ifSet(next.Zone), GroupName: ifSet(l.Placement.Group), GroupId: ifSet(l.Placement.GroupID),
			PartitionNumber: ifSet(l.Placement.Partition), Tenancy: types.Tenancy(l.Placement.Tenancy),
			HostId: ifSet(l.Placement.Host), HostResourceGroupArn: ifSet(l.Placement.HostGroup),
		},
		MetadataOptions: &types.InstanceMetadataOptionsRequest{
			HttpEndpoint: types.InstanceMetadataEndpointState(l.Metadata.Endpoint), HttpTokens: types.HttpTokensState(l.Metadata.Tokens),
			HttpProtocolIpv6: types.InstanceMetadataProtocolState(l.Metadata.IPv6), HttpPutResponseHopLimit: ifSet(l.Metadata.HopLimit),
			InstanceMetadataTags: types.InstanceMetadataTagsState(l.Metadata.Tags),
		},
		CapacityReservationSpecification: &types.CapacityReservationSpecification{
			CapacityReservationPreference: types.CapacityReservationPreference(l.Reservation.Preference),
			CapacityReservationTarget: &types.CapacityReservationTarget{
				CapacityReservationId: ifSet(l.Reservation.ID), CapacityReservationResourceGroupArn: ifSet(l.Reservation.Group),
			},
		},
	}
	if l.Profile != "" {
		in.IamInstanceProfile = &types.IamInstanceProfileSpecification{Name: &l.Profile}
	}
	if l.Monitoring {
		in.Monitoring = &types.RunInstancesMonitoringEnabled{Enabled: &l.Monitoring}
	}
	if t := next.Template; t.ID != "" {
		in.LaunchTemplate = &types.LaunchTemplateSpecification{LaunchTemplateId: &t.ID, Version: ifSet(t.Version)}
	} else if t.Name != "" {
		in.LaunchTemplate = &types.LaunchTemplateSpecification{LaunchTemplateName: &t.Name, Version: ifSet(t.Version)}
	}
	launchNetwork(in, next)
	return in
}

func launchNetwork(in *ec2.RunInstancesInput, next *guard.Object) {
	switch l := next.Launch; {
	case len(l.Interfaces) > 0:
		for _, nic := range l.Interfaces {
			in.NetworkInterfaces = append(in.NetworkInterfaces, types.InstanceNetworkInterfaceSpecification{
				NetworkInterfaceId: &nic.ID, DeviceIndex: &nic.Device, NetworkCardIndex: ifSet(nic.Card),
			})
		}
	case l.PublicIP != nil && next.Subnet != "":
		in.NetworkInterfaces = []types.InstanceNetworkInterfaceSpecification{{
			DeviceIndex: aws.Int32(0), SubnetId: &next.Subnet, Groups: l.Groups, AssociatePublicIpAddress: l.PublicIP,
		}}
	default:
		in.SubnetId = ifSet(next.Subnet)
		for _, group := range l.Groups {
			if strings.HasPrefix(group, "sg-") { // No name may start so.
				in.SecurityGroupIds = append(in.SecurityGroupIds, group)
			} else {
				in.SecurityGroups = append(in.SecurityGroups, group)
			}
		}
	}
}

func launchDisks(next *guard.Object, rootDevice string) (mappings []types.BlockDeviceMapping) {
	for _, d := range next.Launch.Disks {
		ebs := &types.EbsBlockDevice{
			VolumeType: types.VolumeType(d.Type), VolumeSize: ifSet(d.SizeGiB), SnapshotId: ifSet(d.Snapshot),
			Encrypted: ifSet(d.Encrypted), KmsKeyId: ifSet(d.Key), DeleteOnTermination: &d.DeleteOnTermination,
		}
		// The provider passes these only for the types that have them.
		if slices.Contains([]string{"gp3", "io1", "io2"}, d.Type) {
			ebs.Iops = ifSet(d.IOPS)
		}
		if d.Type == "gp3" {
			ebs.Throughput = ifSet(d.Throughput)
		}
		mappings = append(mappings, types.BlockDeviceMapping{DeviceName: aws.String(cmp.Or(d.Device, rootDevice)), Ebs: ebs})
	}
	for _, d := range next.Launch.LocalDisks {
		if !slices.Contains(next.NoDevices, d.Device) {
			mappings = append(mappings, types.BlockDeviceMapping{DeviceName: &d.Device, VirtualName: &d.Name})
		}
	}
	for _, device := range next.NoDevices {
		mappings = append(mappings, types.BlockDeviceMapping{DeviceName: &device, NoDevice: aws.String("")})
	}
	return mappings
}

// ifSet keeps a zero value out of a request.
func ifSet[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return &value
}
