package cloud

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	"golang.org/x/sync/errgroup"

	"github.com/rotatord/rotatord/internal/inventory"
)

// targetKey is how a target group names an instance: by id or by address, and
// an address means something only within its VPC.
type targetKey struct{ vpc, id string }

// Targets lists, by instance id, the target groups that the instances are in.
// AWS cannot look that up by instance, so it asks every group of their VPCs.
func (c *Client) Targets(ctx context.Context, of []inventory.Instance) (map[string][]inventory.Target, error) {
	vpcs := map[string]bool{}
	instances := map[targetKey]inventory.Instance{}
	for _, instance := range of {
		if instance.VPC == "" {
			continue
		}
		vpcs[instance.VPC] = true
		instances[targetKey{instance.VPC, instance.ID}] = instance
		// A terminated instance's address may be its successor's by now.
		if instance.Alive() {
			instances[targetKey{instance.VPC, instance.PrivateIP}] = instance
		}
	}
	targets := map[string][]inventory.Target{}
	if len(vpcs) == 0 {
		return targets, nil
	}
	groups, err := c.targetGroups(ctx, vpcs)
	if err != nil {
		return nil, err
	}
	health, err := c.targetHealth(ctx, groups)
	if err != nil {
		return nil, err
	}

	for i, group := range groups {
		for _, h := range health[i] {
			if h.Target == nil || h.TargetHealth == nil || h.TargetHealth.Reason == types.TargetHealthReasonEnumNotRegistered {
				continue
			}
			if instance, ok := instances[targetKey{aws.ToString(group.VpcId), aws.ToString(h.Target.Id)}]; ok {
				targets[instance.ID] = append(targets[instance.ID], toTarget(group, h, instance))
			}
		}
	}
	for _, list := range targets {
		slices.SortFunc(list, func(a, b inventory.Target) int {
			return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.Port, b.Port))
		})
	}
	return targets, nil
}

func (c *Client) targetGroups(ctx context.Context, vpcs map[string]bool) ([]types.TargetGroup, error) {
	var groups []types.TargetGroup
	in := &elb.DescribeTargetGroupsInput{PageSize: aws.Int32(400)}
	for pages := elb.NewDescribeTargetGroupsPaginator(c.elb(), in); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, fmt.Errorf("listing target groups: %w", err)
		}
		for _, g := range page.TargetGroups {
			if vpcs[aws.ToString(g.VpcId)] && g.TargetType != types.TargetTypeEnumAlb {
				groups = append(groups, g)
			}
		}
	}
	return groups, nil
}

// targetHealth returns the targets of each group, in the order of the groups.
func (c *Client) targetHealth(ctx context.Context, groups []types.TargetGroup) ([][]types.TargetHealthDescription, error) {
	health := make([][]types.TargetHealthDescription, len(groups))
	calls, ctx := errgroup.WithContext(ctx)
	calls.SetLimit(maxParallel)
	for i, g := range groups {
		calls.Go(func() error {
			out, err := c.elb().DescribeTargetHealth(ctx, &elb.DescribeTargetHealthInput{TargetGroupArn: g.TargetGroupArn})
			if hasCode(err, "TargetGroupNotFound") {
				return nil // deleted since it was listed
			}
			if err != nil {
				return fmt.Errorf("reading the health of target group %s: %w", aws.ToString(g.TargetGroupName), err)
			}
			health[i] = out.TargetHealthDescriptions
			return nil
		})
	}
	return health, calls.Wait()
}

func toTarget(group types.TargetGroup, h types.TargetHealthDescription, instance inventory.Instance) inventory.Target {
	state, reason := h.TargetHealth.State, h.TargetHealth.Reason
	target := inventory.Target{
		Group:    aws.ToString(group.TargetGroupArn),
		ByIP:     group.TargetType == types.TargetTypeEnumIp,
		Port:     aws.ToInt32(h.Target.Port),
		ServerID: aws.ToString(h.Target.QuicServerId),
		Draining: state == types.TargetHealthStateEnumDraining || state == types.TargetHealthStateEnumUnhealthyDraining,
	}
	// Waiting for health would never end where no balancer checks it.
	unchecked := state == types.TargetHealthStateEnumUnavailable && reason == types.TargetHealthReasonEnumHealthCheckDisabled ||
		state == types.TargetHealthStateEnumUnused && (reason == types.TargetHealthReasonEnumNotInUse || reason == "")

	name := aws.ToString(group.TargetGroupName)
	switch {
	case state != types.TargetHealthStateEnumHealthy && !unchecked:
		target.Problem = fmt.Sprintf("%s in target group %s", state, name)
		if why := cmp.Or(aws.ToString(h.TargetHealth.Description), string(reason)); why != "" {
			target.Problem += " (" + why + ")"
		}
	case instance.Power != inventory.Running:
		target.Problem = fmt.Sprintf("%s in target group %s", instance.Power, name)
	}
	return target
}

// Register adds a running instance to a target group.
func (c *Client) Register(ctx context.Context, instance inventory.Instance, in inventory.Target) error {
	targets, err := describeTarget(instance, in)
	if err == nil {
		// The balancer learns some time after EC2 that an instance runs.
		err = outlastLag(ctx, func() error {
			_, err := c.elb().RegisterTargets(ctx, &elb.RegisterTargetsInput{TargetGroupArn: &in.Group, Targets: targets})
			return err
		}, "InvalidTarget")
	}
	if err != nil {
		return fmt.Errorf("registering %s in %s: %w", instance.ID, in.Group, err)
	}
	return nil
}

// Deregister starts to drain an instance. It succeeds if the target or the group is gone.
func (c *Client) Deregister(ctx context.Context, instance inventory.Instance, from inventory.Target) error {
	targets, err := describeTarget(instance, from)
	if err == nil {
		_, err = c.elb().DeregisterTargets(ctx, &elb.DeregisterTargetsInput{TargetGroupArn: &from.Group, Targets: targets})
	}
	if err != nil && !hasCode(err, "InvalidTarget", "TargetGroupNotFound") {
		return fmt.Errorf("deregistering %s from %s: %w", instance.ID, from.Group, err)
	}
	return nil
}

func describeTarget(instance inventory.Instance, t inventory.Target) ([]types.TargetDescription, error) {
	target := types.TargetDescription{Id: &instance.ID}
	if t.ByIP {
		if instance.PrivateIP == "" {
			return nil, errors.New("the group takes addresses, and the instance has none")
		}
		target.Id = &instance.PrivateIP
	}
	// Without its port, a target that overrides the group's is another target.
	if t.Port != 0 {
		target.Port = &t.Port
	}
	if t.ServerID != "" {
		target.QuicServerId = &t.ServerID
	}
	return []types.TargetDescription{target}, nil
}
