package cloud

import (
	"context"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/rotatord/rotatord/internal/dryrun"
)

// Originals describes, for dry runs, those of the instances that EC2 knows.
func (c *Client) Originals(ctx context.Context, ids []string) (map[string]dryrun.Original, error) {
	found, err := c.instancesByID(ctx, ids)
	originals := map[string]dryrun.Original{}
	for _, instance := range found {
		originals[aws.ToString(instance.InstanceId)] = toOriginal(instance)
	}
	return originals, err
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
