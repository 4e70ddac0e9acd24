package cloud

import (
	"context"
	"fmt"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/slice"
)

// Notices lists the events that are scheduled for any instance in the region.
// That takes one call, where asking by id would take one for each hundred members.
func (c *Client) Notices(ctx context.Context) ([]inventory.Notice, error) {
	codes := slice.Map(types.EventCode("").Values(), func(code types.EventCode) string { return string(code) })
	in := &ec2.DescribeInstanceStatusInput{Filters: []types.Filter{filter("event.code", codes...)}, IncludeAllInstances: aws.Bool(true)}
	var notices []inventory.Notice
	for pages := ec2.NewDescribeInstanceStatusPaginator(c.ec2(), in); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, fmt.Errorf("reading scheduled events: %w", err)
		}
		for _, status := range page.InstanceStatuses {
			for _, e := range slice.Filter(status.Events, isAhead) {
				notices = append(notices, inventory.Notice{InstanceID: aws.ToString(status.InstanceId), Code: string(e.Code), NotBefore: aws.ToTime(e.NotBefore)})
			}
		}
	}
	return notices, nil
}

// isAhead goes by the description, as nothing else marks an event that is over. EC2 lists those for up to a week.
func isAhead(e types.InstanceStatusEvent) bool {
	description := aws.ToString(e.Description)
	return !strings.HasPrefix(description, "[Completed]") && !strings.HasPrefix(description, "[Canceled]")
}
