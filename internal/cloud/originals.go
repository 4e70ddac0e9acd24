package cloud

import (
	"context"
	"fmt"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/rotatord/rotatord/internal/dryrun"
)

// Originals describes, for dry runs, those of the instances that EC2 knows.
func (c *Client) Originals(ctx context.Context, ids []string) (map[string]dryrun.Original, error) {
	originals := map[string]dryrun.Original{}
	for _, chunk := range chunks(ids, maxFilterValues) {
		in := &ec2.DescribeInstancesInput{Filters: []types.Filter{filter("instance-id", chunk...)}}
		for pages := ec2.NewDescribeInstancesPaginator(c.ec2(), in); pages.HasMorePages(); {
			page, err := pages.NextPage(ctx)
			if err != nil {
				return nil, fmt.Errorf("describing instances: %w", err)
			}
			for _, reservation := range page.Reservations {
				for _, instance := range reservation.Instances {
					originals[aws.ToString(instance.InstanceId)] = toOriginal(instance)
				}
			}
		}
	}
	return originals, nil
}

func toOriginal(in types.Instance) dryrun.Original {
	out := dryrun.Original{
		HasProfile: in.IamInstanceProfile != nil,
		HasGroups:  slices.ContainsFunc(in.SecurityGroups, func(g types.GroupIdentifier) bool { return aws.ToString(g.GroupName) != "default" }),
	}
	for _, m := range in.BlockDeviceMappings {
		if m.Ebs != nil && aws.ToString(m.DeviceName) == aws.ToString(in.RootDeviceName) {
			out.RootVolume = aws.ToString(m.Ebs.VolumeId)
		}
	}
	return out
}

// Disks describes, for dry runs, those of the volumes that exist.
func (c *Client) Disks(ctx context.Context, ids []string) (map[string]dryrun.Disk, error) {
	volumes, err := c.describeVolumes(ctx, ids)
	disks := make(map[string]dryrun.Disk, len(volumes))
	for _, v := range volumes {
		disks[aws.ToString(v.VolumeId)] = dryrun.Disk{Key: aws.ToString(v.KmsKeyId), Tags: tagMap(v.Tags)}
	}
	return disks, err
}
