package cloud

import (
	"context"
	"fmt"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/rotatord/rotatord/internal/inventory"
)

const maxStatusIDs = 100 // EC2's limit for one call

// Impaired says, by instance, why its status checks do not all pass. An
// instance that EC2 says nothing of is impaired.
func (c *Client) Impaired(ctx context.Context, ids []string) (map[string]inventory.Impairment, error) {
	impaired := make(map[string]inventory.Impairment, len(ids))
	for _, id := range ids {
		impaired[id] = inventory.Impairment{Text: "EC2 reports no status for it"}
	}
	describe := func(ids []string) error {
		in := &ec2.DescribeInstanceStatusInput{InstanceIds: ids, IncludeAllInstances: aws.Bool(true)}
		for pages := ec2.NewDescribeInstanceStatusPaginator(c.ec2(), in); pages.HasMorePages(); {
			page, err := pages.NextPage(ctx)
			if err != nil {
				return err
			}
			for _, status := range page.InstanceStatuses {
				id := aws.ToString(status.InstanceId)
				if impaired[id] = impairment(status); impaired[id].Text == "" {
					delete(impaired, id)
				}
			}
		}
		return nil
	}
	for _, chunk := range chunks(ids, maxStatusIDs) {
		if err := skippingUnknown(chunk, describe); err != nil {
			return nil, fmt.Errorf("reading status checks: %w", err)
		}
	}
	return impaired, nil
}

func impairment(s types.InstanceStatus) (found inventory.Impairment) {
	if s.InstanceState != nil && s.InstanceState.Name != types.InstanceStateNameRunning {
		return inventory.Impairment{Text: "the instance is " + string(s.InstanceState.Name)}
	}
	var problems []string
	require := func(check string, summary *types.InstanceStatusSummary, failed *bool) {
		switch {
		case summary == nil || summary.Status == "":
			problems = append(problems, "the "+check+" status check has no result")
		case summary.Status != types.SummaryStatusOk:
			problems = append(problems, "the "+check+" status check is "+string(summary.Status))
			*failed = *failed || summary.Status == types.SummaryStatusImpaired
		}
	}
	require("system", s.SystemStatus, &found.Host)
	require("instance", s.InstanceStatus, &found.Guest)
	// Not every instance type has the third check.
	if ebs := s.AttachedEbsStatus; ebs != nil && ebs.Status != "" && ebs.Status != types.SummaryStatusNotApplicable {
		require("attached EBS", &types.InstanceStatusSummary{Status: ebs.Status}, &found.Host)
	}
	found.Text = strings.Join(problems, ", and ")
	return found
}
