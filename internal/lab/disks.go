package lab

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

// Disk is how a volume was made. Volume says where it is.
type Disk struct {
	Type                      string
	SizeGiB, IOPS, Throughput int
	Encrypted                 bool
	Key                       string
	Snapshot                  string // that it was made from, if any
	Tags                      map[string]string
}

// Disk describes a volume.
func (c *Cloud) Disk(ctx context.Context, volumeID string) (Disk, error) {
	found, err := c.EC2.DescribeVolumes(ctx, &ec2.DescribeVolumesInput{VolumeIds: []string{volumeID}})
	if err != nil {
		return Disk{}, err
	}
	v := found.Volumes[0]
	return Disk{
		Type: string(v.VolumeType), SizeGiB: int(aws.ToInt32(v.Size)), IOPS: int(aws.ToInt32(v.Iops)), Throughput: int(aws.ToInt32(v.Throughput)),
		Encrypted: aws.ToBool(v.Encrypted), Key: aws.ToString(v.KmsKeyId), Snapshot: aws.ToString(v.SnapshotId), Tags: tagMap(v.Tags),
	}, nil
}

// SnapshotTags returns the tags of a snapshot.
func (c *Cloud) SnapshotTags(ctx context.Context, snapshotID string) (map[string]string, error) {
	found, err := c.EC2.DescribeSnapshots(ctx, &ec2.DescribeSnapshotsInput{SnapshotIds: []string{snapshotID}})
	if err != nil {
		return nil, err
	}
	return tagMap(found.Snapshots[0].Tags), nil
}

func tagMap(tags []ec2types.Tag) map[string]string {
	byKey := map[string]string{}
	for _, tag := range tags {
		byKey[aws.ToString(tag.Key)] = aws.ToString(tag.Value)
	}
	return byKey
}
