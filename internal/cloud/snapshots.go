package cloud

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"golang.org/x/sync/errgroup"

	"github.com/rotatord/rotatord/internal/clock"
	"github.com/rotatord/rotatord/internal/dryrun"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/plain"
)

const (
	tagFleet    = "rotatord:fleet"
	tagMember   = "rotatord:member"
	tagRotation = "rotatord:rotation"
	tagDevice   = "rotatord:device"

	maxLabel = 255 // characters in a tag's value or a description
	maxTags  = 50  // on one resource, besides AWS's own

	// EC2 wants 15 seconds between two snapshots of one volume.
	snapshotTries = 9
	snapshotPause = 2 * time.Second
)

// Snapshot starts a snapshot of each volume that has none in this set yet. The
// instance is stopped, so snapshots that are taken one by one agree with each other.
func (c *Client) Snapshot(ctx context.Context, set inventory.SnapshotSet, volumes []inventory.Attachment) error {
	set.Member = label(set.Member)
	var (
		looks   errgroup.Group // side by side, as the member is out of service
		missing []inventory.Attachment
		disks   map[string]dryrun.Disk
	)
	looks.Go(func() (err error) { missing, err = c.withoutSnapshot(ctx, set, volumes); return err })
	looks.Go(func() (err error) { disks, err = c.Disks(ctx, inventory.VolumeIDs(volumes)); return err })
	if err := looks.Wait(); err != nil {
		return err
	}
	var group errgroup.Group
	group.SetLimit(maxParallel)
	for _, volume := range missing {
		group.Go(func() error {
			if err := c.snapshotVolume(ctx, set, volume, disks[volume.VolumeID].Tags); err != nil {
				return fmt.Errorf("taking a snapshot of %s: %w", volume.VolumeID, err)
			}
			return nil
		})
	}
	return group.Wait()
}

func (c *Client) withoutSnapshot(ctx context.Context, set inventory.SnapshotSet, volumes []inventory.Attachment) ([]inventory.Attachment, error) {
	existing, err := c.describeSnapshots(ctx, set.Fleet, inventory.VolumeIDs(volumes))
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(slices.Clone(volumes), func(v inventory.Attachment) bool {
		return slices.ContainsFunc(existing, func(s types.Snapshot) bool {
			return aws.ToString(s.VolumeId) == v.VolumeID && setOf(s) == set && s.State != types.SnapshotStateError
		})
	}), nil
}

func snapshotInput(set inventory.SnapshotSet, volume inventory.Attachment, volumeTags map[string]string) *ec2.CreateSnapshotInput {
	tags := map[string]string{
		tagFleet: set.Fleet, tagMember: set.Member, tagRotation: set.Rotation, tagDevice: volume.Device,
		"Name": cmp.Or(volumeTags["Name"], label(strings.Join([]string{set.Fleet, set.Member, volume.Device}, " "))),
	}
	for _, key := range slices.Sorted(maps.Keys(volumeTags)) {
		if len(tags) < maxTags && key != "Name" && !strings.HasPrefix(key, "aws:") && !strings.HasPrefix(key, "rotatord:") {
			tags[key] = volumeTags[key]
		}
	}
	return &ec2.CreateSnapshotInput{
		VolumeId:          &volume.VolumeID,
		Description:       aws.String(clip("Taken by rotatord in rotation "+set.Rotation, maxLabel)),
		TagSpecifications: tagsOn(types.ResourceTypeSnapshot, tags),
	}
}

func (c *Client) snapshotVolume(ctx context.Context, set inventory.SnapshotSet, volume inventory.Attachment, volumeTags map[string]string) error {
	in := snapshotInput(set, volume, volumeTags)
	for try := 1; ; try++ {
		_, err := c.ec2().CreateSnapshot(ctx, in)
		if !hasCode(err, "SnapshotCreationPerVolumeRateExceeded", "ConcurrentSnapshotLimitExceeded") {
			return err
		}
		// The snapshot in the way is a backup job's, or else our own: the call
		// has no client token, and the answer to an attempt may have been lost.
		missing, listErr := c.withoutSnapshot(ctx, set, []inventory.Attachment{volume})
		if listErr == nil && len(missing) == 0 {
			return nil
		}
		if try == snapshotTries || clock.Sleep(ctx, snapshotPause) != nil {
			return err
		}
	}
}

// Snapshots lists those that rotatord made of these volumes for a fleet.
func (c *Client) Snapshots(ctx context.Context, fleet string, volumeIDs []string) ([]inventory.Snapshot, error) {
	described, err := c.describeSnapshots(ctx, fleet, volumeIDs)
	if err != nil {
		return nil, err
	}
	snapshots := make([]inventory.Snapshot, len(described))
	for i, s := range described {
		snapshots[i] = inventory.Snapshot{
			ID:       aws.ToString(s.SnapshotId),
			Set:      setOf(s),
			VolumeID: aws.ToString(s.VolumeId),
			Device:   tagMap(s.Tags)[tagDevice],
			SizeGiB:  int(aws.ToInt32(s.VolumeSize)),
			Started:  aws.ToTime(s.StartTime),
			State:    stateOf(s),
		}
	}
	return snapshots, nil
}

func stateOf(s types.Snapshot) string {
	switch {
	case s.State != types.SnapshotStatePending && s.State != types.SnapshotStateCompleted:
		return string(types.SnapshotStateError)
	case s.StorageTier == types.StorageTierArchive && s.RestoreExpiryTime == nil:
		return "archived"
	}
	return string(s.State)
}

func (c *Client) describeSnapshots(ctx context.Context, fleet string, volumeIDs []string) ([]types.Snapshot, error) {
	var ours []types.Snapshot
	for _, chunk := range chunks(volumeIDs, maxFilterValues-1) {
		in := &ec2.DescribeSnapshotsInput{
			OwnerIds: []string{"self"},
			Filters:  []types.Filter{filter("volume-id", chunk...), filter("tag-key", tagFleet)},
		}
		for pages := ec2.NewDescribeSnapshotsPaginator(c.ec2(), in); pages.HasMorePages(); {
			page, err := pages.NextPage(ctx)
			if err != nil {
				return nil, fmt.Errorf("listing snapshots: %w", err)
			}
			for _, s := range page.Snapshots {
				// What is listed may be deleted, so the fleet is compared here:
				// a filter would take * and ? in its name for wildcards.
				if set := setOf(s); set.Fleet == fleet && set.Rotation != "" {
					ours = append(ours, s)
				}
			}
		}
	}
	return ours, nil
}

func setOf(s types.Snapshot) inventory.SnapshotSet {
	tags := tagMap(s.Tags)
	return inventory.SnapshotSet{Fleet: tags[tagFleet], Member: label(tags[tagMember]), Rotation: tags[tagRotation]}
}

// DeleteSnapshot deletes a snapshot. One that is gone already is no error.
func (c *Client) DeleteSnapshot(ctx context.Context, id string) error {
	_, err := c.ec2().DeleteSnapshot(ctx, &ec2.DeleteSnapshotInput{SnapshotId: &id})
	if err != nil && !hasCode(err, "InvalidSnapshot.NotFound") {
		return fmt.Errorf("deleting snapshot %s: %w", id, err)
	}
	return nil
}

// label makes text fit for a tag's value. EC2 answers in XML, which cannot carry most controls.
func label(text string) string { return clip(plain.Line(text), maxLabel) }

func clip(s string, characters int) string {
	runes := []rune(s)
	return string(runes[:min(len(runes), characters)])
}
