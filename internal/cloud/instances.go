package cloud

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/slice"
)

// Instances describes those of the instances that EC2 knows.
func (c *Client) Instances(ctx context.Context, ids []string) ([]inventory.Instance, error) {
	found, err := c.instancesByID(ctx, ids)
	return slice.Map(found, toInstance), err
}

func (c *Client) instancesByID(ctx context.Context, ids []string) (all []types.Instance, err error) {
	for _, chunk := range chunks(ids, maxFilterValues) {
		// The filter bounds the answer, so no page size is needed.
		found, err := c.describeInstances(ctx, &ec2.DescribeInstancesInput{Filters: []types.Filter{filter("instance-id", chunk...)}})
		if err != nil {
			return nil, err
		}
		all = append(all, found...)
	}
	return all, nil
}

// InstancesOf lists the instances of these AMIs that are not terminated.
func (c *Client) InstancesOf(ctx context.Context, amis []string) ([]inventory.Instance, error) {
	states := filter("instance-state-name", "pending", "running", "stopping", "stopped", "shutting-down")
	var all []inventory.Instance
	for _, chunk := range chunks(amis, maxFilterValues-len(states.Values)) {
		found, err := c.describeInstances(ctx, &ec2.DescribeInstancesInput{
			Filters:    []types.Filter{filter("image-id", chunk...), states},
			MaxResults: aws.Int32(1000),
		})
		if err != nil {
			return nil, err
		}
		all = append(all, slice.Map(found, toInstance)...)
	}
	return all, nil
}

func (c *Client) describeInstances(ctx context.Context, in *ec2.DescribeInstancesInput) ([]types.Instance, error) {
	var all []types.Instance
	for pages := ec2.NewDescribeInstancesPaginator(c.ec2(), in); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, fmt.Errorf("describing instances: %w", err)
		}
		for _, reservation := range page.Reservations {
			all = append(all, reservation.Instances...)
		}
	}
	return all, nil
}

func toInstance(in types.Instance) inventory.Instance {
	out := inventory.Instance{
		ID:           aws.ToString(in.InstanceId),
		AMI:          aws.ToString(in.ImageId),
		Subnet:       aws.ToString(in.SubnetId),
		VPC:          aws.ToString(in.VpcId),
		PrivateIP:    aws.ToString(in.PrivateIpAddress),
		Type:         string(in.InstanceType),
		Architecture: string(in.Architecture),
		Spot:         in.InstanceLifecycle == types.InstanceLifecycleTypeSpot,
		Launched:     aws.ToTime(in.LaunchTime),
		Tags:         tagMap(in.Tags),
		RootDevice:   aws.ToString(in.RootDeviceName),
	}
	if why := in.StateReason; why != nil && !strings.HasPrefix(aws.ToString(why.Code), "Client.UserInitiated") {
		out.Reason = cmp.Or(aws.ToString(why.Message), aws.ToString(why.Code))
	}
	if in.State != nil {
		out.Power = inventory.Power(in.State.Name)
	}
	if in.Placement != nil {
		out.Zone = aws.ToString(in.Placement.AvailabilityZone)
	}
	for _, m := range in.BlockDeviceMappings {
		device := aws.ToString(m.DeviceName)
		if m.Ebs == nil || device == out.RootDevice || m.Ebs.Status == types.AttachmentStatusDetached {
			continue
		}
		out.Disks = append(out.Disks, inventory.Disk{
			Device:              device,
			VolumeID:            aws.ToString(m.Ebs.VolumeId),
			Status:              string(m.Ebs.Status),
			DeleteOnTermination: aws.ToBool(m.Ebs.DeleteOnTermination),
		})
	}
	out.Interfaces = toInterfaces(in.NetworkInterfaces)
	return out
}

func tagMap(tags []types.Tag) map[string]string {
	byKey := make(map[string]string, len(tags))
	for _, tag := range tags {
		byKey[aws.ToString(tag.Key)] = aws.ToString(tag.Value)
	}
	return byKey
}

// Stop asks instances to shut down cleanly.
func (c *Client) Stop(ctx context.Context, ids []string) error {
	return change("stopping", ids, func(ids []string) error {
		return outlastLag(ctx, func() error {
			_, err := c.ec2().StopInstances(ctx, &ec2.StopInstancesInput{InstanceIds: ids})
			return err
		}, "IncorrectInstanceState", "InvalidInstanceID.NotFound")
	})
}

// Start starts stopped instances.
func (c *Client) Start(ctx context.Context, ids []string) error {
	return change("starting", ids, func(ids []string) error {
		return outlastLag(ctx, func() error {
			_, err := c.ec2().StartInstances(ctx, &ec2.StartInstancesInput{InstanceIds: ids})
			return err
		}, "IncorrectInstanceState")
	})
}

// Terminate terminates instances. One that is long gone is no error.
func (c *Client) Terminate(ctx context.Context, ids []string) error {
	return change("terminating", ids, func(ids []string) error {
		return skippingUnknown(ids, func(ids []string) error {
			_, err := c.ec2().TerminateInstances(ctx, &ec2.TerminateInstancesInput{InstanceIds: ids})
			return err
		})
	})
}

func change(doing string, ids []string, call func(ids []string) error) error {
	for _, chunk := range chunks(ids, maxFilterValues) {
		if err := call(chunk); err != nil {
			return fmt.Errorf("%s %s: %w", doing, strings.Join(chunk, ", "), err)
		}
	}
	return nil
}

// skippingUnknown is for calls that take no filter, and so fail as a whole on
// one unknown instance. It halves the list until only such instances are left out.
func skippingUnknown(ids []string, call func(ids []string) error) error {
	err := call(ids)
	if !hasCode(err, "InvalidInstanceID.NotFound", "InvalidInstanceID.Malformed") {
		return err
	}
	if len(ids) == 1 {
		return nil
	}
	if err := skippingUnknown(ids[:len(ids)/2], call); err != nil {
		return err
	}
	return skippingUnknown(ids[len(ids)/2:], call)
}

// Protection reports whether an instance is protected from termination and from being stopped.
func (c *Client) Protection(ctx context.Context, id string) (termination, stop bool, err error) {
	isSet := func(v *types.AttributeBooleanValue) bool { return v != nil && aws.ToBool(v.Value) }
	for _, name := range []types.InstanceAttributeName{
		types.InstanceAttributeNameDisableApiTermination,
		types.InstanceAttributeNameDisableApiStop,
	} {
		out, err := c.ec2().DescribeInstanceAttribute(ctx, &ec2.DescribeInstanceAttributeInput{InstanceId: &id, Attribute: name})
		if hasCode(err, "InvalidInstanceID.NotFound") {
			return false, false, nil
		}
		if err != nil {
			return false, false, fmt.Errorf("reading %s of %s: %w", name, id, err)
		}
		termination = termination || isSet(out.DisableApiTermination)
		stop = stop || isSet(out.DisableApiStop)
	}
	return termination, stop, nil
}

// InstanceTypes describes those of the types that the region has.
func (c *Client) InstanceTypes(ctx context.Context, names []string) (map[string]inventory.InstanceType, error) {
	described := map[string]inventory.InstanceType{}
	for _, chunk := range chunks(names, maxFilterValues) {
		in := &ec2.DescribeInstanceTypesInput{Filters: []types.Filter{filter("instance-type", chunk...)}}
		for pages := ec2.NewDescribeInstanceTypesPaginator(c.ec2(), in); pages.HasMorePages(); {
			page, err := pages.NextPage(ctx)
			if err != nil {
				return nil, fmt.Errorf("describing instance types: %w", err)
			}
			for _, t := range page.InstanceTypes {
				kind := inventory.InstanceType{LocalDisks: aws.ToBool(t.InstanceStorageSupported)}
				for _, mode := range t.SupportedBootModes {
					kind.BootModes = append(kind.BootModes, string(mode))
				}
				if t.ProcessorInfo != nil {
					for _, architecture := range t.ProcessorInfo.SupportedArchitectures {
						kind.Architectures = append(kind.Architectures, string(architecture))
					}
				}
				described[string(t.InstanceType)] = kind
			}
		}
	}
	return described, nil
}
