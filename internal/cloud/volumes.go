package cloud

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/slice"
)

// Volumes describes those of the volumes that exist.
func (c *Client) Volumes(ctx context.Context, ids []string) ([]inventory.Volume, error) {
	described, err := c.describeVolumes(ctx, ids)
	return slice.Map(described, toVolume), err
}

func toVolume(in types.Volume) inventory.Volume {
	out := inventory.Volume{ID: aws.ToString(in.VolumeId), State: string(in.State), Snapshot: aws.ToString(in.SnapshotId)}
	out.Copied = out.Snapshot != "" || aws.ToString(in.SourceVolumeId) != ""
	for _, a := range in.Attachments {
		if a.State != types.VolumeAttachmentStateDetached {
			out.Holders = append(out.Holders, inventory.Holder{InstanceID: aws.ToString(a.InstanceId), Status: string(a.State)})
		}
	}
	return out
}

func (c *Client) describeVolumes(ctx context.Context, ids []string) ([]types.Volume, error) {
	var all []types.Volume
	for _, chunk := range chunks(ids, maxFilterValues) {
		found, err := c.volumesWhere(ctx, filter("volume-id", chunk...))
		if err != nil {
			return nil, err
		}
		all = append(all, found...)
	}
	return all, nil
}

func (c *Client) volumesWhere(ctx context.Context, f types.Filter) ([]types.Volume, error) {
	var all []types.Volume
	for pages := ec2.NewDescribeVolumesPaginator(c.ec2(), &ec2.DescribeVolumesInput{Filters: []types.Filter{f}}); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, fmt.Errorf("describing volumes: %w", err)
		}
		all = append(all, page.Volumes...)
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
	gone := func(attachments []types.VolumeAttachment) bool {
		return !slices.ContainsFunc(attachments, func(a types.VolumeAttachment) bool {
			return aws.ToString(a.InstanceId) == instanceID &&
				a.State != types.VolumeAttachmentStateDetaching && a.State != types.VolumeAttachmentStateDetached
		})
	}
	// Only the look is repeated: the instance was seen stopped just now, and may not stay so.
	_, refusal := c.ec2().DetachVolume(ctx, &ec2.DetachVolumeInput{VolumeId: &volumeID, InstanceId: &instanceID})
	if err := outlastLag(ctx, func() error { return c.unlessDone(ctx, refusal, volumeID, gone) }, volumeRefusals...); err != nil {
		return fmt.Errorf("detaching %s from %s: %w", volumeID, instanceID, err)
	}
	return nil
}

// Attach starts to attach a volume. It succeeds if the volume is on that
// instance and device, or on its way there, already.
func (c *Client) Attach(ctx context.Context, volumeID, instanceID, device string) error {
	there := func(attachments []types.VolumeAttachment) bool {
		return slices.ContainsFunc(attachments, func(a types.VolumeAttachment) bool {
			return aws.ToString(a.InstanceId) == instanceID && aws.ToString(a.Device) == device &&
				(a.State == types.VolumeAttachmentStateAttaching || a.State == types.VolumeAttachmentStateAttached)
		})
	}
	err := outlastLag(ctx, func() error {
		_, refusal := c.ec2().AttachVolume(ctx, &ec2.AttachVolumeInput{VolumeId: &volumeID, InstanceId: &instanceID, Device: &device})
		return c.unlessDone(ctx, refusal, volumeID, there)
	}, volumeRefusals...)
	if err != nil {
		return fmt.Errorf("attaching %s to %s as %s: %w", volumeID, instanceID, device, err)
	}
	return nil
}

// volumeRefusals are those that the state of a volume or an instance brings
// about. InvalidParameterValue is the answer for a device that is still taken.
var volumeRefusals = []string{"IncorrectState", "InvalidAttachment.NotFound", "VolumeInUse", "InvalidParameterValue"}

// unlessDone drops the refusal of a change that has been made, as happens when
// the answer to an earlier attempt was lost.
func (c *Client) unlessDone(ctx context.Context, refusal error, volumeID string, done func([]types.VolumeAttachment) bool) error {
	if hasCode(refusal, volumeRefusals...) {
		if volumes, err := c.describeVolumes(ctx, []string{volumeID}); err == nil && len(volumes) > 0 && done(volumes[0].Attachments) {
			return nil
		}
	}
	return refusal
}

// ProductCodes lists the Marketplace products that a volume is licensed under.
func (c *Client) ProductCodes(ctx context.Context, volumeID string) (codes []string, err error) {
	out, err := c.ec2().DescribeVolumeAttribute(ctx, &ec2.DescribeVolumeAttributeInput{VolumeId: &volumeID, Attribute: types.VolumeAttributeNameProductCodes}, dispensable)
	if err != nil {
		return nil, fmt.Errorf("reading the product codes of %s: %w", volumeID, err)
	}
	for _, code := range out.ProductCodes {
		if code.ProductCodeType != types.ProductCodeValuesDevpay {
			codes = append(codes, aws.ToString(code.ProductCodeId))
		}
	}
	return codes, nil
}

// SnapshotsInTheWay lists the pending snapshots, whoever took them, of those
// volumes that have as many as EC2 allows at once.
func (c *Client) SnapshotsInTheWay(ctx context.Context, volumeIDs []string) ([]string, error) {
	pending := map[string][]string{} // by volume
	for _, chunk := range chunks(volumeIDs, maxFilterValues) {
		in := &ec2.DescribeSnapshotsInput{OwnerIds: []string{"self"}, Filters: []types.Filter{filter("volume-id", chunk...)}}
		for pages := ec2.NewDescribeSnapshotsPaginator(c.ec2(), in); pages.HasMorePages(); {
			page, err := pages.NextPage(ctx)
			if err != nil {
				return nil, fmt.Errorf("listing pending snapshots: %w", err)
			}
			for _, s := range page.Snapshots {
				if id := aws.ToString(s.VolumeId); s.State == types.SnapshotStatePending {
					pending[id] = append(pending[id], aws.ToString(s.SnapshotId)+" of "+id)
				}
			}
		}
	}
	volumes, err := c.describeVolumes(ctx, slices.Collect(maps.Keys(pending)))
	var inTheWay []string
	for _, v := range volumes {
		limit := 5
		if v.VolumeType == types.VolumeTypeSt1 || v.VolumeType == types.VolumeTypeSc1 {
			limit = 1
		}
		if snapshots := pending[aws.ToString(v.VolumeId)]; len(snapshots) >= limit {
			inTheWay = append(inTheWay, snapshots...)
		}
	}
	slices.Sort(inTheWay)
	return inTheWay, err
}
