// Package cloud acts on AWS: EC2, load balancers, KMS and Systems Manager. It
// also hands a fleet's region and credentials on to Terraform.
package cloud

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/aws/aws-sdk-go-v2/service/kms"
	"github.com/aws/aws-sdk-go-v2/service/ssm"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/smithy-go"

	"github.com/rotatord/rotatord/internal/image"
	"github.com/rotatord/rotatord/internal/rotation/port"
)

const (
	maxFilterValues = 200 // EC2's limit for all the filters of one call together
	maxParallel     = 8   // calls that one method has in flight
)

// Client acts in one account and region. It is safe for concurrent use.
type Client struct {
	cfg aws.Config
	// Service clients are built on first use, since most fleets idle most of the time.
	ec2 func() *ec2.Client
	elb func() *elb.Client
	kms func() *kms.Client
	ssm func() *ssm.Client
}

var (
	_ port.Cloud    = (*Client)(nil)
	_ image.Catalog = (*Client)(nil)
	_ port.Finder   = (*image.Finder)(nil)
)

// New returns a Client for a configuration from LoadConfig. It makes no call.
func New(cfg aws.Config) *Client {
	return &Client{
		cfg: cfg,
		ec2: sync.OnceValue(func() *ec2.Client { return ec2.NewFromConfig(cfg) }),
		elb: sync.OnceValue(func() *elb.Client { return elb.NewFromConfig(cfg) }),
		kms: sync.OnceValue(func() *kms.Client { return kms.NewFromConfig(cfg) }),
		ssm: sync.OnceValue(func() *ssm.Client { return ssm.NewFromConfig(cfg) }),
	}
}

// Identity says where the client acts.
func (c *Client) Identity(ctx context.Context) (account, region string, err error) {
	out, err := sts.NewFromConfig(c.cfg).GetCallerIdentity(ctx, &sts.GetCallerIdentityInput{})
	if err != nil {
		return "", "", fmt.Errorf("asking AWS whose credentials these are: %w", err)
	}
	return aws.ToString(out.Account), c.cfg.Region, nil
}

// chunks splits the distinct, non-empty values into groups. No values give no
// group and thus no call, which matters: to EC2 an empty list means everything.
func chunks(values []string, size int) [][]string {
	distinct := slices.Compact(slices.Sorted(slices.Values(values)))
	distinct = slices.DeleteFunc(distinct, func(v string) bool { return v == "" })
	return slices.Collect(slices.Chunk(distinct, size))
}

// filter is how ids are asked for wherever EC2 allows it: a list of ids fails
// on the first that is unknown, and a filter does not.
func filter(name string, values ...string) ec2types.Filter {
	return ec2types.Filter{Name: &name, Values: values}
}

// hasCode reports whether AWS answered with one of these error codes.
func hasCode(err error, codes ...string) bool {
	apiErr, ok := errors.AsType[smithy.APIError](err)
	return ok && slices.Contains(codes, apiErr.ErrorCode())
}
