package rotation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/image"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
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
	if err != nil || res != nil || r.rot.Batch != nil {
		return r.outline(), err
	}
	fc, err := r.foresee(ctx)
	return r.preview(fc), err
}

// rehearsalAMI stands in for the next image. A plan does not look an AMI up.
const rehearsalAMI = "ami-00000000000000000"

// Check returns every finding about a rotation of the whole fleet, whether or
// not there is an image to move to. It changes nothing.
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
		return e.Inspector.Inspect(ctx, Inspection{Fleet: r.seen.Fleet, Findings: findingsOf(err), Report: true})
	} else if err != nil {
		return nil, err
	}

	// Members that are on the target say nothing about following the variables,
	// so unless all are behind, all are moved to a stand-in.
	due := r.rot != nil && !r.rot.Back && len(behind(e.Fleet, r.rot, r.seen.Fleet)) > 0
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
		Findings: append([]guard.Finding{}, fc.findings...),
		Dependents: append([]guard.Change{}, filtered(fc.own, func(c guard.Change) bool {
			return c.Type != guard.InstanceType && c.Type != guard.AttachmentType
		})...),
	}
	rot := r.rot
	if rot == nil {
		return p
	}
	p.Back, p.Target.ID = rot.Back, rot.Target
	if r.resumed {
		p.Rotation = rot.ID
	}
	if b := rot.Batch; b != nil {
		p.Batches = append(p.Batches, mapped(arriving(b, r.seen.Fleet), func(at posting) PlannedMember {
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
		p.Batches = append(p.Batches, mapped(batch, func(m inventory.Member) PlannedMember {
			return PlannedMember{
				Key: m.Key, InstanceID: m.Instance.ID, Zone: m.Instance.Zone,
				FromAMI: m.Instance.AMI, ToAMI: goal(rot, m.Key), VolumeIDs: inventory.VolumeIDs(m.Attachments),
			}
		}))
	}
	planned := setOf(mapped(slices.Concat(p.Batches...), func(m PlannedMember) string { return m.Key }))
	for _, m := range r.seen.Fleet.Members {
		if r.isBehind(m) && !planned[m.Key] {
			p.Left = append(p.Left, m.Key)
		}
	}
	return p
}

// Status describes the fleet as it is now. It changes nothing.
func (e *Engine) Status(ctx context.Context) (Status, error) {
	r, err := e.observe(ctx, Request{Verb: Now})
	if err != nil {
		return Status{}, err
	}
	s := Status{Fleet: e.Fleet.Name, Paused: r.seen.Wish.Pause, Members: []MemberStatus{}}
	if s.Rejected, err = e.Journal.Rejected(ctx); err != nil {
		return s, err
	}
	members := r.seen.Fleet.Members
	if rot := r.rot; rot != nil {
		s.Rotation = &Progress{ID: rot.ID, By: rot.By, Back: rot.Back, Hold: rot.Hold, Rotated: mapped(rot.Rotated, func(m journal.Rotated) string { return m.Key })}
		if b := rot.Batch; b != nil {
			s.Rotation.Step, s.Rotation.Batch = b.Doing, mapped(b.Moves, func(m journal.Move) string { return m.Key })
			members = withAbsent(r.seen.Fleet, b)
		}
		r.target, err = r.image(ctx, rot.Target)
	} else if findings := guard.Members(r.seen.Fleet, r.patterns); len(findings) > 0 {
		err = refusal(findings)
	} else {
		err = r.openNew(ctx)
	}
	images, imagesErr := r.images(ctx, mapped(members, func(m inventory.Member) string { return m.Instance.AMI }))
	if err := errors.Join(err, imagesErr); err != nil {
		return s, err
	}
	s.Target = r.target
	for _, m := range members {
		ami := images[m.Instance.AMI]
		ami.ID = m.Instance.AMI
		_, pinned := r.seen.Values.Pins[m.Key]
		state := string(m.Instance.Power)
		if m.Instance.Power == inventory.Unseen {
			state = "absent"
		}
		s.Members = append(s.Members, MemberStatus{
			Key: m.Key, Address: m.Address, InstanceID: m.Instance.ID, State: state, Zone: m.Instance.Zone,
			AMI: ami, VolumeIDs: inventory.VolumeIDs(m.Attachments), Pinned: pinned, Behind: r.isBehind(m),
		})
	}
	return s, nil
}

// withAbsent returns the members, with what only the journal knows of those in the batch.
func withAbsent(fleet inventory.Fleet, b *journal.Batch) []inventory.Member {
	members := filtered(fleet.Members, func(m inventory.Member) bool { return !inBatch(b, m.Key) })
	for _, m := range b.Moves {
		in := current(m, fleet)
		if in.ID == "" && fleet.Live[m.Original].Alive() {
			in = fleet.Live[m.Original] // parked, with no twin yet
		}
		members = append(members, inventory.Member{Key: m.Key, Address: m.Address, Instance: in, Attachments: m.Volumes})
	}
	slices.SortFunc(members, func(a, b inventory.Member) int { return inventory.CompareKeys(a.Key, b.Key) })
	return members
}
