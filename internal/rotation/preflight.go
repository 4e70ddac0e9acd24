package rotation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"

	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/plain"
	"github.com/rotatord/rotatord/internal/rotation/port"
	"github.com/rotatord/rotatord/internal/slice"
	"github.com/rotatord/rotatord/internal/tfvars"
)

// forecast is what the rehearsals and the checks say of the batches to come.
type forecast struct {
	staged   tfvars.Values
	baseline guard.Plan
	own      []guard.Change
	findings []guard.Finding
	rejected *guard.PlanError
}

// preflight finds every refusal that can be foreseen, asks, and adopts the
// forecast as the standard that later plans are held to.
func (r *run) preflight(ctx context.Context) error {
	fc, err := r.foresee(ctx)
	if err != nil {
		return err
	}
	if fc.findings = guard.Unaccepted(fc.findings); len(guard.Errors(fc.findings)) > 0 {
		return refusal(fc.findings)
	}
	if err := r.confirm(ctx, r.preview(fc)); err != nil {
		return err
	}
	if len(fc.findings) > 0 && r.req.Confirm == nil && !r.announced {
		r.warnOf("", fc.findings)
	}
	r.reportPending(fc.baseline.Changes)

	rot := r.rot
	rot.Baseline, rot.Rehearsed = fc.baseline.Changes, fc.own
	rot.Disposable = nil
	for _, m := range behind(r.Fleet, rot, r.seen.Fleet) {
		managed := inventory.VolumeIDs(m.Attachments)
		for _, disk := range m.Instance.Disks {
			if !slices.Contains(managed, disk.VolumeID) {
				rot.Disposable = append(rot.Disposable, disk.VolumeID)
			}
		}
	}
	r.staged, r.seen.Cleared = fc.staged, true
	return nil
}

// confirm asks once, and records what the yes decides.
func (r *run) confirm(ctx context.Context, p Preview) error {
	if r.confirmed {
		return nil
	}
	if r.req.Confirm != nil && !r.req.Confirm(p) {
		return errDeclined
	}
	r.confirmed = true
	switch {
	case r.req.Verb == Rollback && r.rot.Rollback:
		return r.startRollback(ctx)
	case r.req.AMI != "":
		return r.setRejected(ctx, r.req.AMI, "")
	}
	return nil
}

// foresee rehearses the rest of the rotation. It changes nothing.
func (r *run) foresee(ctx context.Context) (forecast, error) {
	if len(r.Probes.Missing()) == 0 { // or else that is the finding
		if err := r.findLast(ctx); err != nil {
			return forecast{}, err
		}
	}
	return r.foreseeFor(ctx, slices.Concat(partition(r.Fleet, r.rot, r.seen)...))
}

func (r *run) foreseeFor(ctx context.Context, members []inventory.Member) (forecast, error) {
	fc := forecast{staged: r.stagedValues()}
	whole, scope := r.wholeRotation(fc.staged, members)

	before, after, all, rejected, err := r.rehearseAll(ctx, fc.staged, whole)
	if err != nil {
		return fc, err
	}
	fc.rejected = rejected
	if before != nil && r.rot.Unproven {
		// The new baseline must not absorb what earlier batches left undone.
		fc.findings = guard.Convergence(r.scope(), *before).Findings
	} else if before != nil && !r.opened {
		r.rot.StaleOutputs = len(before.Outputs) > 0
	}
	var staging []guard.Finding
	if before != nil && after != nil {
		// Staging may take changes away, such as those of a careless edit of the variable.
		fc.baseline = *after
		staging = guard.Staging(scope.Patterns, *before, *after)
	}
	if fc.findings = append(fc.findings, staging...); len(staging) > 0 {
		fc.baseline = *before
	} else if rejected == nil && len(members) > 0 {
		scope.Baseline = guard.NewSet(fc.baseline.Changes)
		if err := r.judgeRehearsal(ctx, &fc, scope, whole, all); err != nil {
			return fc, err
		}
		if len(fc.findings) == 0 {
			if fc.findings, err = r.rehearseApart(ctx, fc, members); err != nil {
				return fc, err
			}
		}
	}

	unfit, err := r.unfit(ctx, members, before)
	if err != nil {
		return fc, err
	}
	inspection := port.Inspection{
		Fleet: r.seen.Fleet, Rotating: members, Target: r.target, Whole: all, Rejected: rejected, Plain: before,
		Findings: slices.Concat(fc.findings, unfit, r.noImage()), Report: r.reporting,
	}
	if r.rot.Rollback && len(members) > 0 {
		if inspection.Target, err = r.image(ctx, goal(r.rot, members[0].Key)); err != nil {
			return fc, err
		}
	}
	if fc.findings, err = r.Inspector.Inspect(ctx, inspection); err != nil {
		return fc, err
	}
	if rejected != nil && len(guard.Errors(fc.findings)) == 0 {
		return fc, rejected
	}
	return fc, nil
}

// unfit finds what would stop the first batch at its gate, or fail it for no fault of the image.
func (r *run) unfit(ctx context.Context, moving []inventory.Member, plain *guard.Plan) ([]guard.Finding, error) {
	if stagesOnly := r.rot.Until != nil && r.rot.Batches >= *r.rot.Until; len(moving) == 0 || stagesOnly {
		return nil, nil
	}
	missing := r.Probes.Missing()
	if r.rot.Rollback {
		// A rollback does without last_command, and is how sick members get well.
		return slice.Filter(missing, func(f guard.Finding) bool { return !strings.HasPrefix(f.Cause, "last_command") }), nil
	}
	plan := *cmp.Or(plain, &guard.Plan{})
	if found := append(missing, r.downFindings(slice.Filter(r.withDropped(plan), isBroken))...); len(found) > 0 {
		return found, nil
	}
	return r.unhealthyFindings(ctx, plan)
}

// stagedValues returns what tfvars holds once the rotation is staged.
func (r *run) stagedValues() tfvars.Values {
	if r.rot.Rollback {
		return valuesFor(r.Fleet, r.rot.Previous, running(r.seen.Fleet))
	}
	return valuesFor(r.Fleet, r.rot.Target, running(r.seen.Fleet))
}

// wholeRotation returns the plan that moves all members at once, and what to expect of it.
func (r *run) wholeRotation(staged tfvars.Values, members []inventory.Member) (port.PlanRequest, guard.Scope) {
	amis := running(r.seen.Fleet)
	for _, m := range members {
		amis[m.Key] = goal(r.rot, m.Key)
		if !hasPins(r.Fleet) {
			staged.New = amis[m.Key]
		}
	}
	values := valuesFor(r.Fleet, staged.New, amis)
	req, scope := port.PlanRequest{Rehearsal: true, Override: &values}, r.scope()
	for _, m := range members {
		req.Replace = append(req.Replace, m.Address)
		scope.Batch = append(scope.Batch, guard.Expected{
			Address: m.Address, AMI: values.AMI(m.Key), Instances: []string{m.Instance.ID}, Volumes: m.Attachments,
		})
	}
	return req, scope
}

// rehearseAll makes the plans of the files as they are, of staging, and of the
// whole rotation. A plan that Terraform rejects is missing from the results.
func (r *run) rehearseAll(ctx context.Context, staged tfvars.Values, whole port.PlanRequest) (before, after *guard.Plan, all guard.Plan, rejected *guard.PlanError, err error) {
	var (
		plans      = [3]*guard.Plan{r.untouched}
		rejections [3]*guard.PlanError
		tasks      []func() error
	)
	r.untouched = nil
	needed := [3]bool{plans[0] == nil, !staged.Equal(r.seen.Values), len(whole.Replace) > 0}
	for i, req := range [3]port.PlanRequest{{Rehearsal: true}, {Rehearsal: true, Override: &staged}, whole} {
		if needed[i] {
			tasks = append(tasks, func() error {
				plan, err := r.Terraform.Plan(ctx, req)
				if err == nil {
					plans[i] = &plan.Plan
				} else if errors.As(err, &rejections[i]) {
					return nil
				}
				return err
			})
		}
	}
	if err := r.together(runtime.GOMAXPROCS(0), tasks); err != nil {
		return nil, nil, all, nil, err
	}
	if !needed[1] {
		plans[1] = plans[0]
	}
	if plans[2] != nil {
		all = *plans[2]
	}
	for _, rejection := range slices.Backward(rejections[:]) {
		if rejection != nil {
			rejected = rejection
		}
	}
	return plans[0], plans[1], all, rejected, nil
}

func (r *run) judgeRehearsal(ctx context.Context, fc *forecast, scope guard.Scope, whole port.PlanRequest, plan guard.Plan) error {
	v := guard.Rehearsal(scope, plan)
	fc.own, fc.findings = v.Own, append(fc.findings, v.Findings...)
	if len(v.Findings) > 0 || len(v.Pending) == 0 {
		return nil
	}
	// The batches will be targeted. See now whether that leaves the pending changes out.
	whole.Targets = guard.Addresses(v.Own)
	targeted, err := r.Terraform.Plan(ctx, whole)
	if err != nil {
		return fmt.Errorf("rehearsing a targeted plan: %w", err)
	}
	scope.Rehearsed = guard.NewSet(v.Own)
	fc.findings = append(fc.findings, guard.Targeted(scope, targeted.Plan)...)
	return nil
}

// scope returns what every plan of the rotation is judged by.
func (r *run) scope() guard.Scope {
	return guard.Scope{
		Fleet: r.seen.Fleet, Patterns: r.patterns, Allow: r.allow,
		Baseline: guard.NewSet(r.rot.Baseline), Rehearsed: guard.NewSet(r.rot.Rehearsed),
	}
}

// prove shows with a full plan that the rotation has left Terraform nothing to do.
func (r *run) prove(ctx context.Context) error {
	if err := r.publish(ctx); err != nil {
		return err
	}
	plan, err := r.planLocked(ctx, port.PlanRequest{})
	if err != nil {
		return err
	}
	defer r.Terraform.Discard(plan)
	v := guard.Convergence(r.scope(), plan.Plan)
	if len(v.Findings) > 0 {
		return stuck(refusal(v.Findings))
	}
	r.reportPending(v.Pending)
	// Staging and targeted applies can leave outputs behind, and nothing else.
	if len(plan.Changes) == 0 && len(plan.Outputs) > 0 && !r.rot.StaleOutputs {
		r.state, r.changed = nil, true
		if err := r.locking(ctx, func() error { return r.Terraform.Apply(ctx, plan) }); err != nil {
			return err
		}
	}
	r.rot.Unproven = false
	return nil
}

// reportPending names somebody else's changes, each once a run.
func (r *run) reportPending(pending []guard.Change) {
	fresh := slice.Filter(guard.Addresses(pending), func(address string) bool { return !slices.Contains(r.pending, address) })
	if len(fresh) > 0 {
		r.pending = append(r.pending, fresh...)
		r.warn(fmt.Sprintf("leaving alone %s that the rotation did not cause: %s", plain.Count(len(fresh), "pending change"), plain.List(fresh)))
	}
}
