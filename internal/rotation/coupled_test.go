package rotation_test

import (
	"context"
	"slices"
	"testing"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/rotation"
	"github.com/rotatord/rotatord/internal/rotation/port"
)

// coupled rehearses as if member b had a resource block of its own, whose user data may name member a.
type coupled struct {
	*world
	refers bool
}

const ownBlock = "aws_instance.b"

func renamed(address, from, to string) string {
	if address == from {
		return to
	}
	return address
}

func (c coupled) State(ctx context.Context) (inventory.State, error) {
	state, err := c.world.State(ctx)
	for i, in := range state.Instances {
		state.Instances[i].Address = renamed(in.Address, member{key: "b"}.address(), ownBlock)
	}
	return state, err
}

func (c coupled) Plan(ctx context.Context, req port.PlanRequest) (guard.Plan, error) {
	a, b := member{key: "a"}.address(), member{key: "b"}.address()
	req.Replace = slices.Clone(req.Replace)
	for i, address := range req.Replace {
		req.Replace[i] = renamed(address, ownBlock, b)
	}
	plan, err := c.world.Plan(ctx, req)
	for i, change := range plan.Changes {
		plan.Changes[i].Address = renamed(change.Address, b, ownBlock)
	}
	if c.refers && slices.Contains(req.Replace, a) && !slices.Contains(req.Replace, b) {
		plan.Changes = append(plan.Changes, guard.Change{Address: ownBlock, Type: guard.InstanceType, Action: guard.Update, Attrs: []string{"user_data"}})
	}
	return plan, err
}

func TestAMemberThatRefersToAnotherIsRefusedBeforeAnyChange(t *testing.T) {
	for refers, want := range map[bool]journal.Outcome{true: journal.Refused, false: journal.Declined} {
		s := newStage(t, config.Replace)
		engine := s.engine()
		engine.Terraform = coupled{s.world, refers}
		engine.Fleet.Terraform.Instances = []string{"aws_instance.db[*]", ownBlock}

		ended := engine.Run(t.Context(), rotation.Request{Verb: rotation.Now, Confirm: func(rotation.Preview) bool { return false }})

		equal(t, "the outcome", ended.Outcome, want)
		equal(t, "changes", s.footprint(), 0)
		equal(t, "whether the member is named", slices.ContainsFunc(ended.Findings, func(f guard.Finding) bool {
			return f.Name == guard.OtherInstanceChanged && f.Address == ownBlock
		}), refers)
	}
}
