package cloud

import (
	"context"
	"fmt"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/rotatord/rotatord/internal/inventory"
)

func toInterfaces(nics []types.InstanceNetworkInterface) (all []inventory.Interface) {
	for _, nic := range nics {
		out := inventory.Interface{ID: aws.ToString(nic.NetworkInterfaceId), PrivateIP: aws.ToString(nic.PrivateIpAddress)}
		if a := nic.Attachment; a != nil {
			out.AttachmentID, out.Index, out.Launched = aws.ToString(a.AttachmentId), int(aws.ToInt32(a.DeviceIndex)), aws.ToBool(a.DeleteOnTermination)
		}
		addPublic := func(a *types.InstanceNetworkInterfaceAssociation) {
			if a != nil && aws.ToString(a.PublicIp) != "" && aws.ToString(a.IpOwnerId) != "amazon" {
				out.PublicIPs = append(out.PublicIPs, *a.PublicIp)
			}
		}
		addPublic(nic.Association)
		for _, ip := range nic.PrivateIpAddresses {
			if !aws.ToBool(ip.Primary) {
				out.SecondaryIPs = append(out.SecondaryIPs, aws.ToString(ip.PrivateIpAddress))
				addPublic(ip.Association)
			}
		}
		all = append(all, out)
	}
	slices.SortStableFunc(all, func(a, b inventory.Interface) int { return a.Index - b.Index })
	return all
}

// ElasticIPs returns the allocation id of each of these addresses that is an Elastic IP.
func (c *Client) ElasticIPs(ctx context.Context, addresses []string) (map[string]string, error) {
	allocations := map[string]string{}
	for _, chunk := range chunks(addresses, maxFilterValues) {
		out, err := c.ec2().DescribeAddresses(ctx, &ec2.DescribeAddressesInput{Filters: []types.Filter{filter("public-ip", chunk...)}})
		if err != nil {
			return nil, fmt.Errorf("describing Elastic IPs: %w", err)
		}
		for _, a := range out.Addresses {
			allocations[aws.ToString(a.PublicIp)] = aws.ToString(a.AllocationId)
		}
	}
	return allocations, nil
}
