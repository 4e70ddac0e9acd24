package cloud

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/rotatord/rotatord/internal/image"
)

// Images describes those of the AMIs that exist, deprecated and disabled ones included.
func (c *Client) Images(ctx context.Context, ids []string) ([]image.Image, error) {
	var all []image.Image
	for _, chunk := range chunks(ids, maxFilterValues) {
		found, err := c.describeImages(ctx, nil, []types.Filter{filter("image-id", chunk...)})
		if err != nil {
			return nil, err
		}
		all = append(all, found...)
	}
	return all, nil
}

// SearchImages lists the owners' AMIs with this name, if one is given, and these
// tags, in no order. The name and the tags' values may hold * and ?.
func (c *Client) SearchImages(ctx context.Context, owners []string, name string, tags map[string]string) ([]image.Image, error) {
	var filters []types.Filter
	if name != "" {
		filters = append(filters, filter("name", name))
	}
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		filters = append(filters, filter("tag:"+key, tags[key]))
	}
	return c.describeImages(ctx, owners, filters)
}

func (c *Client) describeImages(ctx context.Context, owners []string, filters []types.Filter) ([]image.Image, error) {
	// With a page size, EC2 pages through all that it scans, and a search among
	// public images becomes a long run of empty pages.
	in := &ec2.DescribeImagesInput{
		Owners:            owners,
		Filters:           filters,
		IncludeDeprecated: aws.Bool(true),
		IncludeDisabled:   aws.Bool(true),
	}
	var all []image.Image
	for pages := ec2.NewDescribeImagesPaginator(c.ec2(), in); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, fmt.Errorf("describing images: %w", err)
		}
		for _, img := range page.Images {
			all = append(all, toImage(img))
		}
	}
	return all, nil
}

func toImage(in types.Image) image.Image {
	out := image.Image{
		ID:           aws.ToString(in.ImageId),
		Name:         aws.ToString(in.Name),
		Created:      timestamp(in.CreationDate),
		Deprecated:   timestamp(in.DeprecationTime),
		State:        string(in.State),
		Architecture: string(in.Architecture),
		BootMode:     string(in.BootMode),
		RootDevice:   aws.ToString(in.RootDeviceName),
		Disallowed:   in.ImageAllowed != nil && !*in.ImageAllowed,
	}
	if spec := in.InstanceTypeSpecification; spec != nil {
		out.ForTypes, out.NotForTypes = typePatterns(spec.SupportedInstanceTypes), typePatterns(spec.UnsupportedInstanceTypes)
	}
	for _, m := range in.BlockDeviceMappings {
		switch device := aws.ToString(m.DeviceName); {
		case m.Ebs == nil || m.NoDevice != nil:
		case device == out.RootDevice || device+"1" == out.RootDevice: // some images map /dev/sda and boot /dev/sda1
			out.RootSizeGiB = int(aws.ToInt32(m.Ebs.VolumeSize))
		default:
			out.Devices = append(out.Devices, device)
		}
	}
	return out
}

func typePatterns(items []types.InstanceTypeItem) (patterns []string) {
	for _, item := range items {
		patterns = append(patterns, aws.ToString(item.InstanceType))
	}
	return patterns
}

// EnforcesAllowedAMIs reports whether the account refuses to launch an image that fails its criteria.
func (c *Client) EnforcesAllowedAMIs(ctx context.Context) (bool, error) {
	out, err := c.ec2().GetAllowedImagesSettings(ctx, &ec2.GetAllowedImagesSettingsInput{}, dispensable)
	if err != nil {
		return false, fmt.Errorf("reading the settings for Allowed AMIs: %w", err)
	}
	return aws.ToString(out.State) == "enabled", nil
}

// timestamp gives the zero time for a date that is absent or unreadable.
func timestamp(s *string) time.Time {
	t, err := time.Parse(time.RFC3339, aws.ToString(s))
	if err != nil {
		return time.Time{}
	}
	return t
}
