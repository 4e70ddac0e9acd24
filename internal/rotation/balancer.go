package rotation

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/slice"
)

const (
	// drainTimeout is a little over the longest deregistration delay that a target group can have.
	drainTimeout = 65 * time.Minute
	listingLag   = 5 * time.Second
)

// drain takes the leaving instances out of their target groups, and waits until
// their connections have ended. The provider would deregister without waiting.
func (r *run) drain(ctx context.Context) error {
	b := r.rot.Batch
	for i := range b.Moves {
		if b.Moves[i].Out.IsZero() {
			b.Moves[i].Out = r.Clock.Now()
		}
	}
	postings := slice.Filter(serving(leaving(b, r.seen.Fleet)), func(p posting) bool { return len(p.move.Targets) > 0 })
	if len(postings) == 0 {
		return nil
	}
	if err := r.eachTarget(ctx, postings, "deregistering", r.Cloud.Deregister); err != nil {
		return err
	}
	if b.Undo != "" {
		// A new instance may have joined so recently that it is not listed yet, which would pass for drained.
		if err := r.Clock.Sleep(ctx, listingLag); err != nil {
			return err
		}
	}
	err := r.await(ctx, drainTimeout, func() (string, error) {
		targets, err := r.Cloud.Targets(ctx, slice.Map(postings, func(p posting) inventory.Instance { return p.instance }))
		var pending []string
		for _, p := range postings {
			if slices.ContainsFunc(p.move.Targets, func(t inventory.Target) bool { return listed(targets[p.instance.ID], t) }) {
				pending = append(pending, p.move.Key)
			}
		}
		return waitFor(pending, "to drain"), err
	})
	if err != nil {
		return err
	}
	return r.stillSpared(ctx)
}

// register puts instances into the target groups that their members were in.
func (r *run) register(ctx context.Context, postings []posting) error {
	return r.eachTarget(ctx, postings, "registering", r.Cloud.Register)
}

func (r *run) eachTarget(ctx context.Context, postings []posting, doing string, call func(context.Context, inventory.Instance, inventory.Target) error) error {
	for _, p := range postings {
		for _, target := range p.move.Targets {
			if err := call(ctx, p.instance, target); err != nil {
				return fmt.Errorf("%s %s in %s: %w", doing, p.move.Key, target.Group, err)
			}
		}
	}
	return nil
}

func listed(targets []inventory.Target, t inventory.Target) bool {
	return slices.ContainsFunc(targets, func(u inventory.Target) bool { return u.Group == t.Group && u.Port == t.Port })
}
