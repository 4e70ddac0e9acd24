package cloud

import (
	"context"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

// SubnetZones returns the zone of each of these subnets that exists.
func (c *Client) SubnetZones(ctx context.Context, ids []string) (map[string]string, error) {
	zones := map[string]string{}
	for _, chunk := range chunks(ids, maxFilterValues) {
		in := &ec2.DescribeSubnetsInput{Filters: []types.Filter{filter("subnet-id", chunk...)}}
		for pages := ec2.NewDescribeSubnetsPaginator(c.ec2(), in); pages.HasMorePages(); {
			page, err := pages.NextPage(ctx)
			if err != nil {
				return nil, fmt.Errorf("describing subnets: %w", err)
			}
			for _, s := range page.Subnets {
				zones[aws.ToString(s.SubnetId)] = aws.ToString(s.AvailabilityZone)
			}
		}
	}
	return zones, nil
}
