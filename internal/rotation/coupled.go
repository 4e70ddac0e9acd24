package rotation

import (
	"context"
	"fmt"
	"maps"
	"runtime"
	"slices"

	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/slice"
)

// rehearseApart finds the members that change when another is replaced. A plan
// of the whole rotation hides that, as it replaces both. Terraform forbids
// references within a resource block, so one plan for each block shows them all.
func (r *run) rehearseApart(ctx context.Context, fc forecast, members []inventory.Member) ([]guard.Finding, error) {
	blocks := map[string][]inventory.Member{}
	for _, m := range members {
		block := inventory.Resource(m.Address)
		blocks[block] = append(blocks[block], m)
	}
	if len(blocks) < 2 || len(partition(r.Fleet, r.rot, r.seen)) == 1 {
		return nil, nil
	}

	found := make([][]guard.Finding, len(blocks))
	var tasks []func() error
	for i, block := range slices.Sorted(maps.Keys(blocks)) {
		req, scope := r.wholeRotation(fc.staged, blocks[block])
		scope.Baseline = guard.NewSet(fc.baseline.Changes)
		tasks = append(tasks, func() error {
			plan, err := r.Terraform.Plan(ctx, req)
			if err != nil {
				return fmt.Errorf("rehearsing %s alone: %w", block, err)
			}
			found[i] = slice.Filter(guard.Rehearsal(scope, plan.Plan).Findings, func(f guard.Finding) bool { return f.Name == guard.OtherInstanceChanged })
			return nil
		})
	}
	if err := r.together(runtime.GOMAXPROCS(0), tasks); err != nil {
		return nil, err
	}
	findings := slices.Concat(found...)
	byAddress := slice.Index(findings, func(f guard.Finding) string { return f.Address })
	return slice.Map(slices.Sorted(maps.Keys(byAddress)), func(address string) guard.Finding { return byAddress[address] }), nil
}
