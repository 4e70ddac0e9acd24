package cloud

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/rotatord/rotatord/internal/dryrun"
	"github.com/rotatord/rotatord/internal/inventory"
)

// MakeVolume starts to make a volume from a snapshot, in all else like another
// volume, and kept under a label. The same snapshot and label give the same volume.
func (c *Client) MakeVolume(ctx context.Context, snapshotID, likeVolumeID, kept string) (id string, err error) {
	in, err := c.volumeInput(ctx, snapshotID, likeVolumeID, kept)
	if err != nil {
		return "", err
	}
	out, err := c.ec2().CreateVolume(ctx, in)
	if err != nil {
		return "", fmt.Errorf("making a volume from %s: %w", snapshotID, err)
	}
	return aws.ToString(out.VolumeId), nil
}

func (c *Client) volumeInput(ctx context.Context, snapshotID, likeVolumeID, kept string) (*ec2.CreateVolumeInput, error) {
	if snapshotID == "" {
		// EC2 would make a blank one.
		return nil, errors.New("making a volume: no snapshot is named")
	}
	found, err := c.describeVolumes(ctx, []string{likeVolumeID})
	if err != nil {
		return nil, err
	}
	if len(found) == 0 {
		return nil, fmt.Errorf("making a volume from %s: %s, whose type, size and tags it is to have, does not exist", snapshotID, likeVolumeID)
	}
	like, tags := found[0], tagMap(found[0].Tags)
	tags[dryrun.KeptTag] = label(kept)
	in := &ec2.CreateVolumeInput{
		ClientToken: aws.String(fmt.Sprintf("%x", sha256.Sum256([]byte(snapshotID+" "+label(kept))))),
		SnapshotId:  &snapshotID, AvailabilityZone: like.AvailabilityZone, VolumeType: like.VolumeType, Size: like.Size,
		TagSpecifications: tagsOn(types.ResourceTypeVolume, tags),
	}
	// EC2 describes more than it accepts, such as the IOPS of a gp2.
	switch like.VolumeType {
	case types.VolumeTypeGp3:
		in.Iops, in.Throughput = like.Iops, like.Throughput
	case types.VolumeTypeIo1, types.VolumeTypeIo2:
		in.Iops, in.MultiAttachEnabled = like.Iops, like.MultiAttachEnabled
	}
	if aws.ToBool(like.Encrypted) {
		in.Encrypted, in.KmsKeyId = like.Encrypted, like.KmsKeyId
	}
	if aws.ToString(like.OutpostArn) != "" {
		in.OutpostArn = like.OutpostArn
	}
	return in, nil
}

// KeptVolumes lists the volumes that are kept under a label.
func (c *Client) KeptVolumes(ctx context.Context, kept string) ([]inventory.Volume, error) {
	// The label is compared here: a filter would take * and ? in it for wildcards.
	tagged, err := c.volumesWhere(ctx, filter("tag-key", dryrun.KeptTag))
	var volumes []inventory.Volume
	for _, v := range tagged {
		if tagMap(v.Tags)[dryrun.KeptTag] == label(kept) && v.State != types.VolumeStateDeleting && v.State != types.VolumeStateDeleted {
			volumes = append(volumes, toVolume(v))
		}
	}
	return volumes, err
}

// Keep marks a volume as kept under a label, or with an empty one as not kept.
func (c *Client) Keep(ctx context.Context, volumeID, kept string) error {
	ids := []string{volumeID}
	err := outlastLag(ctx, func() (err error) {
		if kept == "" {
			_, err = c.ec2().DeleteTags(ctx, &ec2.DeleteTagsInput{Resources: ids, Tags: anyKeptTag})
		} else {
			_, err = c.ec2().CreateTags(ctx, &ec2.CreateTagsInput{Resources: ids, Tags: tagList(map[string]string{dryrun.KeptTag: label(kept)})})
		}
		return err
	}, "InvalidVolume.NotFound")
	if err != nil {
		return fmt.Errorf("changing the %s tag of %s: %w", dryrun.KeptTag, volumeID, err)
	}
	return nil
}

// anyKeptTag has no value, so DeleteTags takes the tag whatever its label.
var anyKeptTag = []types.Tag{{Key: aws.String(dryrun.KeptTag)}}
