package lab

import (
	"context"
	"fmt"
	"slices"
)

// Create has Terraform make the fleet in dir, and returns its instances.
func (c *Cloud) Create(ctx context.Context, dir string) ([]Instance, error) {
	for _, args := range [][]string{{"init"}, {"apply", "-auto-approve"}} {
		if _, err := c.Terraform(ctx, dir, args...); err != nil {
			return nil, err
		}
	}
	return c.Instances(ctx)
}

// Rotated returns the instances after a sound rotation: it broke no rule, each
// member is on the target with the volumes that it had, and the plan is empty.
func (c *Cloud) Rotated(ctx context.Context, dir string, before []Instance, target string) ([]Instance, error) {
	if violations := c.Proxy.Violations(); len(violations) > 0 {
		return nil, fmt.Errorf("the rotation broke EC2's rules: %v", violations)
	}
	after, err := c.Instances(ctx)
	if err != nil {
		return nil, err
	}
	rotated := func(old, now Instance) bool { return now.AMI == target && slices.Equal(old.Volumes, now.Volumes) }
	if !slices.EqualFunc(before, after, rotated) {
		return nil, fmt.Errorf("not every member is on %s with its own volume: was %v, is %v", target, before, after)
	}
	_, err = c.Terraform(ctx, dir, "plan", "-detailed-exitcode")
	return after, err
}
