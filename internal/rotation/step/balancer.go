package step

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/rotation/decide"
	"github.com/rotatord/rotatord/internal/slice"
)

const (
	// drainTimeout is a little over the longest deregistration delay that a target group can have.
	drainTimeout = 65 * time.Minute
	listingLag   = 5 * time.Second
)

// drain takes the leaving instances out of their target groups, and waits until
// their connections have ended. The provider would deregister without waiting.
func drain(ctx context.Context, t *turn) error {
	// Terraform, or a person, may have registered an instance since the batch began.
	registered, err := t.Cloud.Targets(ctx, slice.Map(decide.Running(t.leaving()), func(m decide.BatchMember) inventory.Instance { return m.Instance }))
	if err != nil {
		return fmt.Errorf("listing target groups: %w", err)
	}
	t.learn(decide.Draining{Members: t.leaving(), Registered: registered, At: t.Clock.Now()})
	members := slice.Filter(decide.Running(t.leaving()), func(m decide.BatchMember) bool { return len(m.Targets) > 0 })
	if len(members) == 0 {
		return nil
	}
	if err := eachTarget(ctx, t, members, "deregistering", t.Cloud.Deregister); err != nil {
		return err
	}
	if t.batch().Undo != "" {
		// A new instance may have joined so recently that it is not listed yet, which would pass for drained.
		if err := t.Clock.Sleep(ctx, listingLag); err != nil {
			return err
		}
	}
	return await(ctx, t, drainTimeout, func() (string, error) {
		targets, err := t.Cloud.Targets(ctx, slice.Map(members, func(m decide.BatchMember) inventory.Instance { return m.Instance }))
		var pending []string
		for _, m := range members {
			if slices.ContainsFunc(m.Targets, func(in inventory.Target) bool { return decide.Listed(targets[m.Instance.ID], in) }) {
				pending = append(pending, m.Key)
			}
		}
		return waitFor(pending, "to drain"), err
	})
}

// register puts instances into the target groups that their members were in.
func register(ctx context.Context, t *turn, members []decide.BatchMember) error {
	return eachTarget(ctx, t, members, "registering", t.Cloud.Register)
}

func eachTarget(ctx context.Context, t *turn, members []decide.BatchMember, doing string, call func(context.Context, inventory.Instance, inventory.Target) error) error {
	for _, m := range members {
		for _, target := range m.Targets {
			if err := call(ctx, m.Instance, target); err != nil {
				return fmt.Errorf("%s %s in %s: %w", doing, m.Key, target.Group, err)
			}
		}
	}
	return nil
}
