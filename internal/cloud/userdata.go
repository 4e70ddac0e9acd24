package cloud

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/rotatord/rotatord/internal/guard"
)

// UserData returns what an instance was given to boot with. It may hold secrets.
func (c *Client) UserData(ctx context.Context, instanceID string) ([]byte, error) {
	out, err := c.ec2().DescribeInstanceAttribute(ctx, &ec2.DescribeInstanceAttributeInput{InstanceId: &instanceID, Attribute: types.InstanceAttributeNameUserData})
	if err != nil {
		return nil, fmt.Errorf("reading the user data of %s: %w", instanceID, err)
	}
	if out.UserData == nil {
		return nil, nil
	}
	return base64.StdEncoding.DecodeString(aws.ToString(out.UserData.Value))
}

// TemplateUserData returns what a launch template gives an instance to boot with. It may hold secrets.
func (c *Client) TemplateUserData(ctx context.Context, t guard.Template) ([]byte, error) {
	in := &ec2.DescribeLaunchTemplateVersionsInput{LaunchTemplateId: &t.ID, Versions: []string{cmp.Or(t.Version, "$Default")}}
	if t.ID == "" {
		in.LaunchTemplateId, in.LaunchTemplateName = nil, &t.Name
	}
	out, err := c.ec2().DescribeLaunchTemplateVersions(ctx, in)
	if err != nil {
		return nil, fmt.Errorf("reading launch template %s: %w", cmp.Or(t.ID, t.Name), err)
	}
	if len(out.LaunchTemplateVersions) == 0 || out.LaunchTemplateVersions[0].LaunchTemplateData == nil {
		return nil, nil
	}
	return base64.StdEncoding.DecodeString(aws.ToString(out.LaunchTemplateVersions[0].LaunchTemplateData.UserData))
}
