package lab

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/ssm"
	ssmtypes "github.com/aws/aws-sdk-go-v2/service/ssm/types"
)

// Parameter is the SSM parameter in which AMIs are published.
const Parameter = "/golden/db"

// baseImage is the one image that launcher.py gives every account.
const baseImage = "ami-0f3caa1cf4417e51b"

// Image describes an AMI to make. The zero value is an available x86_64 UEFI
// image, made now, with an 8 GiB EBS root on /dev/sda1. The JSON names are
// attributes of moto's model.
type Image struct {
	Name         string         `json:"-"`
	Created      time.Time      `json:"-"`
	State        string         `json:"state,omitempty"`
	Architecture string         `json:"architecture,omitempty"`
	BootMode     string         `json:"boot_mode,omitempty"`
	RootType     string         `json:"root_device_type,omitempty"`
	RootSize     int            `json:"root_size,omitempty"`
	Disks        map[string]int `json:"disks,omitempty"` // that it brings: GiB by device
}

// CreateAMI makes an image and returns its id.
func (c *Cloud) CreateAMI(ctx context.Context, image Image) (string, error) {
	// With milliseconds, or images made in one second would have no order.
	created := cmp.Or(image.Created, time.Now()).UTC().Format("2006-01-02T15:04:05.000Z")
	attributes, err := json.Marshal(struct {
		Image
		Created string `json:"creation_date"`
	}{image, created})
	if err != nil {
		return "", err
	}
	copied, err := c.EC2.CopyImage(ctx, &ec2.CopyImageInput{
		SourceImageId: aws.String(baseImage),
		SourceRegion:  aws.String(Region),
		Name:          aws.String(cmp.Or(image.Name, c.unique("golden-db"))),
		Description:   aws.String(string(attributes)),
	})
	if err != nil {
		return "", fmt.Errorf("making an AMI: %w", err)
	}
	return aws.ToString(copied.ImageId), nil
}

// PublishAMI makes an image and puts its id in Parameter.
func (c *Cloud) PublishAMI(ctx context.Context, image Image) (string, error) {
	id, err := c.CreateAMI(ctx, image)
	if err != nil {
		return "", err
	}
	_, err = c.SSM.PutParameter(ctx, &ssm.PutParameterInput{
		Name: aws.String(Parameter), Value: &id, Type: ssmtypes.ParameterTypeString, Overwrite: aws.Bool(true),
	})
	return id, err
}

// CreateBucket makes an S3 bucket and returns its name.
func (c *Cloud) CreateBucket(ctx context.Context) (string, error) {
	name := c.unique("bucket")
	_, err := c.S3.CreateBucket(ctx, &s3.CreateBucketInput{Bucket: &name})
	return name, err
}

// Instance is an instance as EC2 shows it.
type Instance struct {
	ID, Name, AMI, State, Zone, PrivateIP string
	Volumes                               []string // all but the root, in order of device
}

// Instances lists the instances that are not terminated, by name and id.
func (c *Cloud) Instances(ctx context.Context) ([]Instance, error) {
	var instances []Instance
	for pages := ec2.NewDescribeInstancesPaginator(c.EC2, nil); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		for _, reservation := range page.Reservations {
			for _, i := range reservation.Instances {
				if i.State.Name != ec2types.InstanceStateNameTerminated {
					instances = append(instances, instanceOf(i))
				}
			}
		}
	}
	slices.SortFunc(instances, func(a, b Instance) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID)) })
	return instances, nil
}

func instanceOf(i ec2types.Instance) Instance {
	instance := Instance{
		ID: aws.ToString(i.InstanceId), Name: tagMap(i.Tags)["Name"], AMI: aws.ToString(i.ImageId), State: string(i.State.Name),
		Zone: aws.ToString(i.Placement.AvailabilityZone), PrivateIP: aws.ToString(i.PrivateIpAddress),
	}
	slices.SortFunc(i.BlockDeviceMappings, func(a, b ec2types.InstanceBlockDeviceMapping) int {
		return cmp.Compare(aws.ToString(a.DeviceName), aws.ToString(b.DeviceName))
	})
	for _, disk := range i.BlockDeviceMappings {
		if aws.ToString(disk.DeviceName) != aws.ToString(i.RootDeviceName) {
			instance.Volumes = append(instance.Volumes, aws.ToString(disk.Ebs.VolumeId))
		}
	}
	return instance
}

// Volume is a volume as EC2 shows it.
type Volume struct {
	ID, Name, Zone   string
	Instance, Device string // empty if it is not attached
}

// Volumes lists every volume, root disks too, by id.
func (c *Cloud) Volumes(ctx context.Context) ([]Volume, error) {
	var volumes []Volume
	for pages := ec2.NewDescribeVolumesPaginator(c.EC2, nil); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		for _, v := range page.Volumes {
			volume := Volume{ID: aws.ToString(v.VolumeId), Name: tagMap(v.Tags)["Name"], Zone: aws.ToString(v.AvailabilityZone)}
			for _, a := range v.Attachments {
				volume.Instance, volume.Device = aws.ToString(a.InstanceId), aws.ToString(a.Device)
			}
			volumes = append(volumes, volume)
		}
	}
	slices.SortFunc(volumes, func(a, b Volume) int { return cmp.Compare(a.ID, b.ID) })
	return volumes, nil
}
