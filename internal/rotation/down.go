package rotation

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/rotation/port"
	"github.com/rotatord/rotatord/internal/slice"
)

// A member can go down outside any batch: somebody stops or terminates it, or
// detaches its volume. This file finds such members, and brings back those that
// a person names, by the batch that also follows a lost journal.

// plainPlan plans the files as they are, unless that has just been done.
func (r *run) plainPlan(ctx context.Context) (guard.Plan, error) {
	if r.untouched == nil {
		plan, err := r.Terraform.Plan(ctx, port.PlanRequest{Rehearsal: true})
		if err != nil {
			return guard.Plan{}, err
		}
		r.untouched = &plan.Plan
	}
	return *r.untouched, nil
}

// everyMember returns the members with what a refresh has dropped from the
// state. Only a plan shows that, so one is made if the state hints at it.
func (r *run) everyMember(ctx context.Context) ([]inventory.Member, error) {
	fleet := r.seen.Fleet
	attached := slice.Set(inventory.VolumeIDs(fleet.State.Attachments))
	if !slices.ContainsFunc(fleet.State.Volumes, func(v inventory.StateVolume) bool { return !attached[v.ID] }) &&
		!slices.ContainsFunc(r.note.Members, func(s journal.SeenMember) bool { _, ok := fleet.Member(s.Key); return !ok }) {
		return fleet.Members, nil
	}
	plan, err := r.plainPlan(ctx)
	if _, rejected := errors.AsType[*guard.PlanError](err); rejected {
		return fleet.Members, nil // a check will say why
	}
	return r.withDropped(plan), err
}

func (r *run) withDropped(plan guard.Plan) []inventory.Member {
	missing := missingAttachments(plan)
	members := slice.Map(r.seen.Fleet.Members, func(m inventory.Member) inventory.Member {
		m.Attachments = withAttachments(m.Attachments, missing[m.Instance.ID])
		return m
	})
	absent := r.absent(plan, false)
	r.lacksMembers = len(absent) > 0
	return byKey(append(members, absent...))
}

// missingAttachments returns those that a plan would make, by instance id,
// which is empty for an instance that is yet to be launched.
func missingAttachments(plan guard.Plan) map[string][]inventory.Attachment {
	missing := map[string][]inventory.Attachment{}
	for _, c := range plan.Changes {
		if c.Type == guard.AttachmentType && c.Action == guard.Create && c.After.VolumeID != "" {
			id := c.After.InstanceID
			missing[id] = append(missing[id], inventory.Attachment{Address: c.Address, VolumeID: c.After.VolumeID, InstanceID: id, Device: c.After.Device})
		}
	}
	return missing
}

func withAttachments(has, more []inventory.Attachment) []inventory.Attachment {
	ids := inventory.VolumeIDs(has)
	return slices.Concat(has, slice.Filter(more, func(a inventory.Attachment) bool { return !slices.Contains(ids, a.VolumeID) }))
}

// absent returns the members that are not in the state. Such a one looks like
// one that a colleague is adding, unless an earlier run has seen it, a volume
// waits for it, or a batch was evidently cut short.
func (r *run) absent(plan guard.Plan, cutShort bool) (members []inventory.Member) {
	attached := slice.Set(inventory.VolumeIDs(r.seen.Fleet.State.Attachments))
	cutShort = cutShort || slices.ContainsFunc(missingAttachments(plan)[""], func(a inventory.Attachment) bool { return !attached[a.VolumeID] })
	for _, c := range plan.Changes {
		key, ours := r.patterns.Key(c.Address)
		_, present := r.seen.Fleet.Member(key)
		known := slices.ContainsFunc(r.note.Members, func(s journal.SeenMember) bool { return s.Key == key })
		if ours && !present && c.Action == guard.Create && (known || cutShort) {
			members = append(members, inventory.Member{Key: key, Address: c.Address})
		}
	}
	return members
}

func isDown(m inventory.Member) bool {
	return attachmentProblem(m.Instance, inventory.VolumeIDs(m.Attachments)) != ""
}

// isBroken reports whether a member lacks its instance or a volume, so that no rotation can start from it.
func isBroken(m inventory.Member) bool {
	return !m.Instance.Alive() || slices.ContainsFunc(m.Attachments, func(a inventory.Attachment) bool {
		return !slices.ContainsFunc(m.Instance.Disks, func(d inventory.Disk) bool { return d.VolumeID == a.VolumeID })
	})
}

// downFindings names those of some members that the fleet counts on.
func (r *run) downFindings(down []inventory.Member) []guard.Finding {
	down = slice.Filter(down, func(m inventory.Member) bool { return !slices.Contains(r.Fleet.Rollout.Skip, m.Key) })
	fix := "Bring it back with its volumes, which stops no member that serves"
	commands := command(Now, r.Fleet.Name, Request{Members: slice.Map(down, func(m inventory.Member) string { return m.Key })})
	if r.opened {
		fix = "End the open rotation, which leaves each member on its AMI, and bring this one back with its volumes"
		commands = command(Cancel, r.Fleet.Name, Request{}) + "\n" + commands
	}
	return slice.Map(down, func(m inventory.Member) guard.Finding {
		return guard.Finding{
			Name: guard.MemberDown, Address: m.Address, Fix: fix, Snippet: commands,
			Cause: fmt.Sprintf("member %s is down: %s", m.Key, attachmentProblem(m.Instance, inventory.VolumeIDs(m.Attachments))),
		}
	})
}

// openMend puts a batch that brings the named members back in the place of the
// rotation that the request would start. A member that is only stopped, and is
// behind, needs none: it goes first in that rotation.
func (r *run) openMend(ctx context.Context) (opened bool, err error) {
	if len(r.req.Members) == 0 || r.changed { // once a run, however that went
		return false, nil
	}
	members, err := r.everyMember(ctx)
	if err != nil {
		return false, err
	}
	members = slice.Filter(members, func(m inventory.Member) bool {
		named := slices.Contains(r.req.Members, m.Key) && !slices.Contains(r.Fleet.Rollout.Skip, m.Key)
		return named && (isBroken(m) || isDown(m) && !isBehind(r.rot, m))
	})
	if len(members) == 0 {
		return false, nil
	}
	plan, err := r.plainPlan(ctx)
	if rejected, ok := errors.AsType[*guard.PlanError](err); ok {
		return false, r.explain(ctx, members, rejected)
	} else if err != nil {
		return false, err
	}
	b := &journal.Batch{
		Number: 1, Strategy: string(config.Replace), Started: r.Clock.Now(), Touched: true, Undo: "it was down",
		Moves: slice.Map(members, r.moveBack), Loose: inventory.VolumeIDs(missingAttachments(plan)[""]),
	}
	if r.rot, err = r.bringBack(ctx, b, "brought %s back"); err != nil {
		return false, err
	}
	r.target, err = r.image(ctx, r.rot.Target)
	return true, err
}

// moveBack keeps a member on the instance that it has, or else gives it one on the AMI that tfvars says.
func (r *run) moveBack(m inventory.Member) journal.Move {
	move := journal.Move{Key: m.Key, Address: m.Address, Original: m.Instance.ID, FromAMI: m.Instance.AMI, Volumes: m.Attachments}
	if !m.Instance.Alive() || m.Tainted {
		move.FromAMI = r.seen.Values.AMI(m.Key)
	}
	if m.Instance.ID != "" && isDown(m) {
		move.Stopped = r.Clock.Now()
	}
	move.ToAMI = move.FromAMI
	return move
}

// explain turns a plan that Terraform rejected into findings.
func (r *run) explain(ctx context.Context, members []inventory.Member, rejected *guard.PlanError) error {
	findings, err := r.Inspector.Inspect(ctx, port.Inspection{Fleet: r.seen.Fleet, Rotating: members, Rejected: rejected, Report: true})
	if errs := guard.Errors(findings); err == nil && len(errs) > 0 {
		return refusal(errs)
	}
	return errors.Join(rejected, err)
}

// endangerData lists the only findings that are worse than leaving a member down.
var endangerData = []string{guard.VolumeDestroyed, guard.VolumeZoneFromInstance, guard.DeferredDataSource, guard.UserDataFormats, guard.ProvisionerFormats}

// refuseDataLoss is all the preflight that bringing members back gets.
func (r *run) refuseDataLoss(ctx context.Context, b *journal.Batch) error {
	if r.untouched == nil || len(r.untouched.Changes) == 0 {
		return nil
	}
	findings, err := r.Inspector.Inspect(ctx, port.Inspection{
		Fleet: r.seen.Fleet, Whole: *r.untouched, Findings: guard.LostVolumes(*r.untouched, volumesOf(b)), Report: true,
		Rotating: slice.Filter(withAbsent(r.seen.Fleet, b), func(m inventory.Member) bool { return inBatch(b, m.Key) }),
	})
	if findings = slice.Filter(guard.Errors(findings), func(f guard.Finding) bool { return slices.Contains(endangerData, f.Name) }); len(findings) > 0 {
		return refusal(findings)
	}
	return err
}
