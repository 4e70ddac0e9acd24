package rotation

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/image"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/rotation/port"
	"github.com/rotatord/rotatord/internal/slice"
)

// observe starts a run that only reads.
func (e *Engine) observe(ctx context.Context, req Request) (*run, error) {
	r := &run{Engine: e, req: req, reporting: true}
	if _, err := r.load(ctx); err != nil {
		return nil, err
	}
	var err error
	if r.seen.Values, err = e.Variables.Read(); err != nil {
		return nil, err
	}
	return r, r.lookAtFleet(ctx)
}

// Preview says what a request would do, from the files as they are. It changes nothing.
func (e *Engine) Preview(ctx context.Context, req Request) (Preview, error) {
	r, err := e.observe(ctx, req)
	if err != nil {
		return Preview{}, err
	}
	res, err := r.open(ctx)
	if findings := findingsOf(err); len(findings) > 0 {
		r.rot = nil
		return r.preview(forecast{findings: findings}), nil
	}
	if err == nil && res != nil {
		members, err := r.everyMember(ctx)
		return r.preview(forecast{findings: r.idleFindings(members)}), err
	}
	if err != nil || r.rot.Batch != nil {
		return r.outline(), err
	}
	fc, err := r.foresee(ctx)
	return r.preview(fc), err
}

// rehearsalAMI stands in for the next image. A plan does not look an AMI up.
const rehearsalAMI = "ami-00000000000000000"

// Check returns every finding about a rotation of the whole fleet, whether or
// not there is an image to move to, the accepted ones too. It changes nothing.
func (e *Engine) Check(ctx context.Context) ([]guard.Finding, error) {
	r, err := e.observe(ctx, Request{Verb: Now})
	if err != nil {
		return nil, err
	}
	if r.rot != nil && r.rot.Batch != nil {
		return []guard.Finding{{
			Name:  guard.RotationOpen,
			Cause: fmt.Sprintf("rotation %s has a batch in flight, so a plan says little about the fleet", r.rot.ID),
			Fix:   "Check again when the batch has ended",
		}}, nil
	}
	if _, err := r.open(ctx); len(findingsOf(err)) > 0 {
		return e.Inspector.Inspect(ctx, port.Inspection{Fleet: r.seen.Fleet, Findings: findingsOf(err), Report: true})
	} else if err != nil {
		return nil, err
	}

	// Members that are on the target say nothing about following the variables,
	// so unless all are behind, all are moved to a stand-in.
	due := r.rot != nil && !r.rot.Rollback && len(behind(e.Fleet, r.rot, r.seen.Fleet)) > 0
	if !due {
		r.target = image.Image{}
	}
	if due && len(behind(e.Fleet, r.rot, r.seen.Fleet)) == len(r.seen.Fleet.Members) {
		r.rot = r.newRotation(r.rot.Target, r.rot.Previous)
	} else {
		r.rot = r.newRotation(rehearsalAMI, r.seen.Values.New)
	}
	fc, err := r.foresee(ctx)
	if fc.rejected != nil && r.rot.Target == rehearsalAMI && !strings.Contains(fc.rejected.Error(), "prevent_destroy") {
		// The configuration may look the AMI up, or validate it. Rehearse with the one it has.
		r.rot = r.newRotation(r.seen.Values.New, r.seen.Values.New)
		fc, err = r.foreseeFor(ctx, r.seen.Fleet.Members)
	}
	return fc.findings, err
}

// outline is a preview from the journal alone, for when nothing can be rehearsed.
func (r *run) outline() Preview {
	if r.rot == nil {
		return r.preview(forecast{})
	}
	return r.preview(forecast{own: r.rot.Rehearsed, baseline: guard.Plan{Changes: r.rot.Baseline}})
}

func (r *run) preview(fc forecast) Preview {
	p := Preview{
		Fleet: r.Fleet.Name, Strategy: string(r.Fleet.Rollout.Strategy), Target: r.target, PassedOver: r.choice.PassedOver,
		Batches:  [][]PlannedMember{},
		Pending:  append([]guard.Change{}, fc.baseline.Changes...),
		Findings: append([]guard.Finding{}, guard.Unaccepted(fc.findings)...),
		Dependents: append([]guard.Change{}, slice.Filter(fc.own, func(c guard.Change) bool {
			return c.Type != guard.InstanceType && c.Type != guard.AttachmentType
		})...),
	}
	rot := r.rot
	if rot == nil {
		return p
	}
	p.Back, p.Mend, p.Target.ID = rot.Rollback, r.salvaging(), rot.Target
	if r.resumed {
		p.Rotation = rot.ID
	}
	if b := rot.Batch; b != nil {
		p.Batches = append(p.Batches, slice.Map(arriving(b, r.seen.Fleet), func(at posting) PlannedMember {
			from := at.move.FromAMI
			if b.Undo != "" {
				from = at.move.ToAMI
			}
			return PlannedMember{
				Key: at.move.Key, InstanceID: at.instance.ID, Zone: at.instance.Zone,
				FromAMI: from, ToAMI: aim(b, *at.move), VolumeIDs: inventory.VolumeIDs(at.move.Volumes),
			}
		}))
	}
	for _, batch := range partition(r.Fleet, rot, r.seen) {
		if rot.Ending != nil || rot.Until != nil && rot.Batches+len(p.Batches) >= *rot.Until {
			break
		}
		p.Batches = append(p.Batches, slice.Map(batch, func(m inventory.Member) PlannedMember {
			return PlannedMember{
				Key: m.Key, InstanceID: m.Instance.ID, Zone: m.Instance.Zone,
				FromAMI: m.Instance.AMI, ToAMI: goal(rot, m.Key), VolumeIDs: inventory.VolumeIDs(m.Attachments),
			}
		}))
	}
	planned := slice.Set(slice.Map(slices.Concat(p.Batches...), func(m PlannedMember) string { return m.Key }))
	for _, m := range r.seen.Fleet.Members {
		if isBehind(rot, m) && !planned[m.Key] && !p.Mend {
			p.Left = append(p.Left, m.Key)
		}
	}
	return p
}
