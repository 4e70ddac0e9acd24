package step

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"runtime"
	"slices"

	"github.com/rotatord/rotatord/internal/event"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/rotation/decide"
	"github.com/rotatord/rotatord/internal/rotation/port"
	"github.com/rotatord/rotatord/internal/slice"
)

// forecast is what the rehearsals and the checks say of the batches to come.
type forecast struct {
	decide.Foreseen
	roster   []journal.Listed
	findings []guard.Finding
	rejected *guard.PlanError
}

// preflight finds every refusal that can be foreseen, asks, and makes the
// forecast the standard that later plans are held to.
func preflight(ctx context.Context, t *turn) error {
	fc, err := foresee(ctx, t)
	if err != nil {
		return err
	}
	findings := guard.Unaccepted(fc.findings)
	if len(guard.Errors(findings)) > 0 {
		return decide.Refusal(findings)
	}
	if err := confirm(ctx, t, t.run().Preview(fc.Foreseen, findings)); err != nil {
		return err
	}
	if len(findings) > 0 && t.s.Request.Confirm == nil && !t.s.Announced {
		e := t.run().Event(event.Warning)
		e.Findings = findings
		t.emit(e)
	}
	reportPending(t, fc.Baseline)
	r, fleet := t.s.Record, t.seen.Fleet
	t.learn(fc.Foreseen, decide.Cleared{Staged: decide.Staged(t.Fleet, r, fleet), Disposable: decide.Disposable(t.Fleet, r, fleet), Roster: fc.roster})
	return nil
}

// foresee rehearses the rest of the rotation. It changes nothing.
func foresee(ctx context.Context, t *turn) (forecast, error) {
	if err := surveyService(ctx, t); err != nil {
		return forecast{}, err
	}
	if len(t.Probes.Missing()) == 0 { // or else that is the finding
		if err := findLast(ctx, t); err != nil {
			return forecast{}, err
		}
		if t.s.Record.Purpose == journal.ToReplace { // so that the preview has the sick ones first
			if err := orderMembers(ctx, t); err != nil {
				return forecast{}, err
			}
		}
	}
	return foreseeFor(ctx, t, slices.Concat(decide.Partition(t.Fleet, t.s, t.seen)...))
}

func foreseeFor(ctx context.Context, t *turn, members []inventory.Member) (fc forecast, err error) {
	r := t.s.Record
	before, after, whole, err := rehearseAll(ctx, t, decide.WholeOrder(t.Fleet, r, t.seen, members))
	if err != nil {
		return fc, err
	}
	fc.rejected = cmp.Or(before.Rejected, after.Rejected, whole.Rejected)
	inspection := port.Inspection{Fleet: t.seen.Fleet, Rotating: members, Purpose: r.Purpose, Target: t.s.Target, Whole: whole.Plan, Rejected: fc.rejected, Report: t.readOnly}
	if r.Restore != nil {
		inspection.Swaps = r.Restore.Swaps
	}
	var staging []guard.Finding
	if before.Rejected == nil {
		inspection.Plain = &before.Plan
		if t.s.Record.Unproven {
			// The new baseline must not absorb what earlier batches left undone.
			left := guard.Convergence(decide.Scope(t.s.Record, t.seen), before.Plan).Findings
			fc.findings = decide.Unconverged(t.Fleet, t.s, t.seen, before.Plan, left)
		} else if !t.s.Opened {
			t.learn(decide.StaleOutputs(len(before.Plan.Outputs) > 0))
		}
		if after.Rejected == nil {
			// Staging may take changes away, such as those of a careless edit of the variable.
			fc.Baseline, staging = after.Plan.Changes, guard.Staging(t.seen.Patterns, before.Plan, after.Plan)
		}
	}
	if fc.findings = append(fc.findings, staging...); len(staging) > 0 {
		fc.Baseline = before.Plan.Changes
	} else if fc.rejected == nil && len(members) > 0 {
		if err := judgeRehearsal(ctx, t, &fc, members, whole.Plan); err != nil {
			return fc, err
		}
		if len(fc.findings) == 0 {
			if fc.findings, err = rehearseApart(ctx, t, fc.Baseline, members); err != nil {
				return fc, err
			}
		}
	}

	everyone := decide.WithDropped(t.s, t.seen, before.Plan)
	fc.roster = decide.Roster(t.s, t.seen, before.Plan)
	t.learn(decide.Lacking(len(everyone) > len(t.seen.Fleet.Members)))
	unfit, err := unfit(ctx, t, members, everyone, before.Plan, whole.Plan)
	if err != nil {
		return fc, err
	}
	// A member that is down may have been found on both ways.
	unfit = slice.Filter(unfit, func(f guard.Finding) bool {
		return !slices.ContainsFunc(fc.findings, func(g guard.Finding) bool { return g.Name == f.Name && g.Cause == f.Cause })
	})
	if inspection.Findings = slices.Concat(fc.findings, unfit); r.Purpose == journal.ToImage {
		inspection.Findings = append(inspection.Findings, decide.NoImage(t.Fleet, t.seen)...)
	}
	if t.s.Record.Rollback && len(members) > 0 {
		ami := decide.RotationAMI(t.s.Record, members[0])
		if err := lookUpImages(ctx, t, ami); err != nil {
			return fc, err
		}
		inspection.Target = t.seen.Images[ami]
	}
	if fc.findings, err = t.Inspector.Inspect(ctx, inspection); err == nil && fc.rejected != nil && len(guard.Errors(fc.findings)) == 0 {
		return fc, fc.rejected
	}
	return fc, err
}

// rehearseAll makes the plans of the files as they are, of staging, and of the whole rotation.
func rehearseAll(ctx context.Context, t *turn, order decide.Order) (before, after, whole decide.Plain, err error) {
	var tasks []func() error
	plan := func(into *decide.Plain, order decide.Order) {
		tasks = append(tasks, func() (err error) {
			*into, err = rehearsal(ctx, t, order)
			return err
		})
	}
	// Admission may just have made the first. It is fresh only this once.
	if made := t.seen.Plain; made != nil && made.Rejected == nil {
		before = *made
	} else {
		plan(&before, decide.Order{})
	}
	t.seen.Plain = nil
	staged := decide.Staged(t.Fleet, t.s.Record, t.seen.Fleet)
	stages := !staged.Equal(t.seen.Values)
	if stages {
		plan(&after, decide.Order{Override: &staged})
	}
	if len(order.Replace) > 0 {
		plan(&whole, order)
	}
	if err = t.together(runtime.GOMAXPROCS(0), tasks); !stages {
		after = before
	}
	return before, after, whole, err
}

func judgeRehearsal(ctx context.Context, t *turn, fc *forecast, members []inventory.Member, plan guard.Plan) (err error) {
	if t.s.Record.Purpose != journal.ToImage {
		if len(fc.findings) > 0 {
			return nil // or a member that has not converged would pass for outdated from now on
		}
		if fc.Baseline, err = setOutdatedApart(ctx, t, guard.Plan{Changes: fc.Baseline}); err != nil {
			return err
		}
	}
	order := decide.WholeOrder(t.Fleet, t.s.Record, t.seen, members)
	order.Scope.Baseline = guard.NewSet(fc.Baseline)
	v := guard.Rehearsal(order.Scope, plan)
	fc.Rehearsed, fc.findings = v.Own, append(fc.findings, v.Findings...)
	if len(v.Findings) > 0 || len(v.Others()) == 0 {
		return nil
	}
	// The batches will be targeted. See now whether that leaves the others' changes out.
	order.Scope.Rehearsed = guard.NewSet(v.Own)
	own, err := rehearseNarrowed(ctx, t, order, v)
	if findings := decide.FindingsOf(err); len(findings) > 0 {
		fc.findings = append(fc.findings, findings...)
		return nil
	}
	fc.Rehearsed = own
	return err
}

// setOutdatedApart learns which members a plain plan would change, and returns what is pending besides.
func setOutdatedApart(ctx context.Context, t *turn, plain guard.Plan) ([]guard.Change, error) {
	outdated := decide.OutdatedIn(t.s.Record, t.seen, plain)
	if err := decide.RefuseLaterCode(t.Fleet, t.s, outdated); err != nil {
		return nil, err
	}
	// A targeted plan fails while a move is pending, and the guard has a finding for that.
	if t.learn(outdated); len(outdated) == 0 || slices.ContainsFunc(plain.Changes, func(c guard.Change) bool { return c.MovedFrom != "" }) {
		return decide.Scope(t.s.Record, t.seen).Unheld(plain.Changes), nil
	}
	order := decide.BaselineOrder(t.Fleet, t.s.Record, t.seen, plain)
	if len(order.Targets) == 0 {
		return nil, nil
	}
	rest, err := rehearsePlan(ctx, t, order)
	if err != nil {
		return nil, fmt.Errorf("planning without the members: %w", err)
	}
	return rest.Changes, nil
}

// rehearseApart finds the members that change when another is replaced. A plan
// of the whole rotation hides that, as it replaces both. Terraform forbids
// references within a resource block, so one plan for each block shows them all.
func rehearseApart(ctx context.Context, t *turn, baseline []guard.Change, members []inventory.Member) ([]guard.Finding, error) {
	blocks := map[string][]inventory.Member{}
	for _, m := range members {
		block := inventory.Resource(m.Address)
		blocks[block] = append(blocks[block], m)
	}
	if len(blocks) < 2 || len(decide.Partition(t.Fleet, t.s, t.seen)) == 1 {
		return nil, nil
	}

	found := make([][]guard.Finding, len(blocks))
	var tasks []func() error
	for i, block := range slices.Sorted(maps.Keys(blocks)) {
		order := decide.WholeOrder(t.Fleet, t.s.Record, t.seen, blocks[block])
		order.Scope.Baseline = guard.NewSet(baseline)
		tasks = append(tasks, func() error {
			plan, err := rehearsePlan(ctx, t, order)
			if err != nil {
				return fmt.Errorf("rehearsing %s alone: %w", block, err)
			}
			found[i] = slice.Filter(guard.Rehearsal(order.Scope, plan).Findings, func(f guard.Finding) bool { return f.Name == guard.OtherInstanceChanged })
			return nil
		})
	}
	if err := t.together(runtime.GOMAXPROCS(0), tasks); err != nil {
		return nil, err
	}
	byAddress := slice.Index(slices.Concat(found...), func(f guard.Finding) string { return f.Address })
	return slice.Map(slices.Sorted(maps.Keys(byAddress)), func(address string) guard.Finding { return byAddress[address] }), nil
}

// unfit finds what would stop the first batch at its gate, or fail it for no fault of the image.
func unfit(ctx context.Context, t *turn, moving, everyone []inventory.Member, plain, whole guard.Plan) ([]guard.Finding, error) {
	r := t.s.Record
	if stagesOnly := r.Until != nil && r.Batches >= *r.Until; len(moving) == 0 || stagesOnly {
		return nil, nil
	}
	missing := t.Probes.Missing()
	if decide.WaitsForNobody(t.s, moving) {
		missing = slice.Filter(missing, func(f guard.Finding) bool { return !r.Rollback || decide.RollbackNeeds(t.s, f) })
		return append(missing, decide.AddressWarnings(t.s, t.seen, moving, whole)...), nil
	}
	if found := append(missing, decide.DownFindings(t.Fleet, t.s, decide.Awaited(r, everyone, t.seen.Fleet))...); len(found) > 0 {
		return found, nil
	}
	problems, err := lastingProblems(ctx, t, decide.Others(t.Fleet, nil, nil, t.seen.Fleet))
	if err != nil {
		return nil, err
	}
	if found := decide.AccessFindings(t.Fleet, t.s, t.seen); len(found) > 0 {
		return found, nil
	}
	if found := decide.UnhealthyFindings(t.Fleet, t.s, t.seen, problems, plain); len(found) > 0 {
		return found, nil
	}
	return append(decide.QuorumFindings(t.Fleet, t.s, t.seen, moving, whole), unpreparable(ctx, t)...), nil
}
