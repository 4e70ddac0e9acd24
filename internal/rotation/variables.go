package rotation

import (
	"context"
	"fmt"
	"strings"

	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/plain"
	"github.com/rotatord/rotatord/internal/rotation/port"
	"github.com/rotatord/rotatord/internal/slice"
	"github.com/rotatord/rotatord/internal/tfvars"
)

// write brings tfvars to the wanted values.
func (r *run) write(ctx context.Context, want tfvars.Values) error {
	if want.New != r.seen.Values.New && !want.Equal(r.staged) {
		if err := r.rehearseStaging(ctx, want); err != nil {
			return err
		}
	}
	edit := r.edit(want)
	// Pinning an undone batch again is urgent even if it serves: until then a plain apply replaces it.
	edit.Urgent = r.rot.Batch != nil && (r.rot.Batch.Touched || r.rot.Batch.Undo != "")
	if edit.Urgent && r.Fleet.Git != nil && r.rot.Published == nil {
		r.rot.Published = new(journal.Values(edit.From))
		if err := r.save(ctx); err != nil {
			return err
		}
	}
	if err := r.Variables.Write(ctx, edit); err != nil {
		return fmt.Errorf("writing %s: %w", r.Fleet.TFVars.File, err)
	}
	r.rot.Written, r.rot.Writing, r.rejections = journal.Values(want), nil, 0
	if !edit.Urgent {
		r.rot.Published = nil
	}
	return nil
}

// publish pushes what an urgent write may have left local.
func (r *run) publish(ctx context.Context) error {
	if r.rot.Published == nil {
		return nil
	}
	changed, err := r.Variables.Sync(ctx)
	if changed {
		r.configChanged()
	}
	if err != nil {
		return fmt.Errorf("the last change of %s may not be pushed, and a plan from another checkout could then replace a member: %w", r.Fleet.TFVars.File, err)
	}
	r.rot.Published = nil
	return nil
}

// rehearseStaging shows that a change of the new variable adds nothing to the plan.
func (r *run) rehearseStaging(ctx context.Context, want tfvars.Values) error {
	after, err := r.Terraform.Plan(ctx, port.PlanRequest{Rehearsal: true, Override: &want})
	if err != nil {
		return err
	}
	if len(guard.NewSet(r.rot.Baseline).Added(after.Plan)) == 0 {
		return nil
	}
	// The baseline may just be out of date.
	before, err := r.Terraform.Plan(ctx, port.PlanRequest{Rehearsal: true})
	if err != nil {
		return err
	}
	if findings := guard.Staging(r.patterns, before.Plan, after.Plan); len(findings) > 0 {
		return refusal(findings)
	}
	return nil
}

func (r *run) edit(to tfvars.Values) tfvars.Edit {
	from, fleet := r.seen.Values, r.Fleet.Name
	subject := fmt.Sprintf("Pin the members of %s to the AMIs that they run", fleet)
	switch b := r.rot.Batch; {
	case to.New != from.New && rollsBack(r.rot):
		subject = fmt.Sprintf("Put %s back on %s", fleet, to.New)
	case to.New != from.New:
		subject = fmt.Sprintf("Stage %s for %s", to.New, fleet)
	case b != nil:
		verb := "Move"
		if b.Undo != "" {
			verb = "Return"
		}
		subject = fmt.Sprintf("%s %s of %s to %s", verb,
			plain.List(slice.Map(b.Moves, func(m journal.Move) string { return m.Key })), fleet,
			plain.List(slice.Distinct(slice.Map(b.Moves, func(m journal.Move) string { return aim(b, m) }))))
	}
	body := "- " + strings.Join(differences(r.Fleet, from, to), "\n- ")
	return tfvars.Edit{From: from, To: to, Message: fmt.Sprintf("%s\n\n%s\n\nRotation %s, asked for by %s.\n", subject, body, r.rot.ID, plain.Line(r.rot.By))}
}

// propose offers the staging edit for review. The rotation starts once that is merged.
func (r *run) propose(ctx context.Context) (*result, error) {
	if err := r.preflight(ctx); err != nil {
		return nil, err
	}
	branch, err := r.Reviewer.Propose(ctx, r.edit(r.staged))
	if err != nil {
		return nil, fmt.Errorf("proposing %s: %w", r.rot.Target, err)
	}
	return &result{outcome: journal.InReview, message: fmt.Sprintf("the rotation to %s starts once branch %s is merged", r.rot.Target, branch)}, nil
}

// proposeRevert asks the reviewers to take a rejected AMI out of the variable again.
func (r *run) proposeRevert(ctx context.Context) {
	if r.Reviewer == nil || !rollsBack(r.rot) || r.seen.Values.New == r.rot.Previous {
		return
	}
	risk := fmt.Sprintf("%s still holds %s, which added members would get", r.Fleet.TFVars.New, r.seen.Values.New)
	if branch, err := r.Reviewer.Propose(ctx, r.edit(tfvars.Values{New: r.rot.Previous})); err != nil {
		r.warn(fmt.Sprintf("%s; set it to %s by hand, as no branch could be pushed: %v", risk, r.rot.Previous, err))
	} else {
		r.warn(fmt.Sprintf("%s; merge branch %s", risk, branch))
	}
}
