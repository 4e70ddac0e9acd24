package cloud

import (
	"context"
	"fmt"
	"path"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ssm"
	"github.com/aws/aws-sdk-go-v2/service/ssm/types"

	"github.com/rotatord/rotatord/internal/image"
)

// Parameter reads an SSM parameter by name or ARN, which may end in :version or :label.
func (c *Client) Parameter(ctx context.Context, name string) (image.Version, error) {
	out, err := c.ssm().GetParameter(ctx, &ssm.GetParameterInput{Name: &name})
	switch {
	case hasCode(err, "ParameterNotFound", "ParameterVersionNotFound"), err == nil && out.Parameter == nil:
		return image.Version{}, fmt.Errorf("SSM parameter %s does not exist in %s; check ssm_parameter and the fleet's account", name, c.cfg.Region)
	case err != nil:
		return image.Version{}, fmt.Errorf("reading SSM parameter %s: %w", name, err)
	case out.Parameter.Type == types.ParameterTypeSecureString:
		return image.Version{}, fmt.Errorf("SSM parameter %s is a SecureString, which rotatord does not decrypt; publish the AMI id as a String", name)
	}
	p := out.Parameter
	return image.Version{Number: p.Version, Value: aws.ToString(p.Value), Set: aws.ToTime(p.LastModifiedDate)}, nil
}

// ParameterHistory lists the versions that SSM keeps of a parameter, or gives image.ErrNoHistory.
func (c *Client) ParameterHistory(ctx context.Context, name string) ([]image.Version, error) {
	if strings.Contains(path.Base(name), ":") {
		return nil, fmt.Errorf("%w, as its name selects one version", image.ErrNoHistory)
	}
	var versions []image.Version
	in := &ssm.GetParameterHistoryInput{Name: &name, MaxResults: aws.Int32(50)}
	for pages := ssm.NewGetParameterHistoryPaginator(c.ssm(), in); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if hasCode(err, "AccessDeniedException", "ValidationException", "ParameterNotFound") {
			if strings.HasPrefix(name, "/aws/") {
				return nil, fmt.Errorf("%w, as it is public; use owners and name to reach older images", image.ErrNoHistory)
			}
			return nil, fmt.Errorf("%w; allow ssm:GetParameterHistory on it", image.ErrNoHistory)
		}
		if err != nil {
			return nil, fmt.Errorf("reading the history of SSM parameter %s: %w", name, err)
		}
		for _, p := range page.Parameters {
			versions = append(versions, image.Version{Number: p.Version, Value: aws.ToString(p.Value), Set: aws.ToTime(p.LastModifiedDate)})
		}
	}
	return versions, nil
}
