package cloud

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/rotatord/rotatord/internal/inventory"
)

// Volumes describes those of the volumes that exist.
func (c *Client) Volumes(ctx context.Context, ids []string) ([]inventory.Volume, error) {
	described, err := c.describeVolumes(ctx, ids)
	if err != nil {
		return nil, err
	}
	volumes := make([]inventory.Volume, len(described))
	for i, v := range described {
		volumes[i] = inventory.Volume{ID: aws.ToString(v.VolumeId), State: string(v.State)}
		for _, a := range v.Attachments {
			if a.State != types.VolumeAttachmentStateDetached {
				volumes[i].Holders = append(volumes[i].Holders, inventory.Holder{InstanceID: aws.ToString(a.InstanceId), Status: string(a.State)})
			}
		}
	}
	return volumes, nil
}

func (c *Client) describeVolumes(ctx context.Context, ids []string) ([]types.Volume, error) {
	var all []types.Volume
	for _, chunk := range chunks(ids, maxFilterValues) {
		in := &ec2.DescribeVolumesInput{Filters: []types.Filter{filter("volume-id", chunk...)}}
		for pages := ec2.NewDescribeVolumesPaginator(c.ec2(), in); pages.HasMorePages(); {
			page, err := pages.NextPage(ctx)
			if err != nil {
				return nil, fmt.Errorf("describing volumes: %w", err)
			}
			all = append(all, page.Volumes...)
		}
	}
	return all, nil
}

// Detach starts to detach a volume. It succeeds if the volume has left that
// instance, or is leaving it, already.
func (c *Client) Detach(ctx context.Context, volumeID, instanceID string) error {
	if instanceID == "" {
		// EC2 would take the volume from whichever instance has it, running or not.
		return fmt.Errorf("detaching %s: no instance is named", volumeID)
	}
	_, err := c.ec2().DetachVolume(ctx, &ec2.DetachVolumeInput{VolumeId: &volumeID, InstanceId: &instanceID})
	if err == nil || c.doneAlready(ctx, err, volumeID, func(attachments []types.VolumeAttachment) bool {
		return !slices.ContainsFunc(attachments, func(a types.VolumeAttachment) bool {
			return aws.ToString(a.InstanceId) == instanceID &&
				a.State != types.VolumeAttachmentStateDetaching && a.State != types.VolumeAttachmentStateDetached
		})
	}) {
		return nil
	}
	return fmt.Errorf("detaching %s from %s: %w", volumeID, instanceID, err)
}

// Attach starts to attach a volume. It succeeds if the volume is on that
// instance and device, or on its way there, already.
func (c *Client) Attach(ctx context.Context, volumeID, instanceID, device string) error {
	_, err := c.ec2().AttachVolume(ctx, &ec2.AttachVolumeInput{VolumeId: &volumeID, InstanceId: &instanceID, Device: &device})
	if err == nil || c.doneAlready(ctx, err, volumeID, func(attachments []types.VolumeAttachment) bool {
		return slices.ContainsFunc(attachments, func(a types.VolumeAttachment) bool {
			return aws.ToString(a.InstanceId) == instanceID && aws.ToString(a.Device) == device &&
				(a.State == types.VolumeAttachmentStateAttaching || a.State == types.VolumeAttachmentStateAttached)
		})
	}) {
		return nil
	}
	return fmt.Errorf("attaching %s to %s as %s: %w", volumeID, instanceID, device, err)
}

// doneAlready reports whether EC2 refused a change because it had been made, as
// happens when the answer to an earlier attempt was lost. It looks more than
// once, since descriptions lag behind changes.
func (c *Client) doneAlready(ctx context.Context, refusal error, volumeID string, done func([]types.VolumeAttachment) bool) bool {
	if !hasCode(refusal, "IncorrectState", "InvalidAttachment.NotFound", "VolumeInUse", "InvalidParameterValue") {
		return false
	}
	for _, wait := range []time.Duration{0, 250 * time.Millisecond, time.Second} {
		if sleep(ctx, wait) != nil {
			return false
		}
		volumes, err := c.describeVolumes(ctx, []string{volumeID})
		if err != nil || len(volumes) == 0 {
			return false
		}
		if done(volumes[0].Attachments) {
			return true
		}
	}
	return false
}
