package rotation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/plain"
	"github.com/rotatord/rotatord/internal/slice"
)

// salvage rebuilds the batch in flight of a lost journal from tfvars, the state
// and EC2, as a batch to undo: every member goes back in service on the
// instance that it has, or else on the AMI that tfvars gives it. The rotation
// proper then starts afresh. It returns nil if no batch was in flight.
func (r *run) salvage(ctx context.Context) (*journal.Rotation, error) {
	b := &journal.Batch{
		Number: 1, Strategy: string(config.Surge), Started: r.Clock.Now(), Touched: true,
		Undo: "the journal was lost", Moves: r.parkedMoves(),
	}
	if len(b.Moves) == 0 && !anyParked(r.seen.Fleet.State) {
		plan, err := r.plainPlan(ctx)
		if rejected := new(guard.PlanError); errors.As(err, &rejected) {
			return nil, nil // the preflight will say why
		} else if err != nil {
			return nil, err
		}
		b.Strategy = string(config.Replace)
		if b.Moves, b.Loose = r.displaced(plan); len(b.Moves) == 0 {
			// Among them may be dependents that a lost apply did not reach, but nothing proves that.
			r.reportPending(slice.Filter(plan.Changes, func(c guard.Change) bool { return c.Type != guard.InstanceType && c.Type != guard.AttachmentType }))
		}
	}
	rollout, size := r.Fleet.Rollout, max(len(r.seen.Fleet.Members), len(r.note.Members))
	if len(b.Moves) == 0 || config.Strategy(b.Strategy) != config.Surge && len(b.Moves) > max(rollout.Canary, rollout.BatchSize.Of(size+len(b.Moves))) {
		return nil, nil // more than a batch is not rotatord's doing
	}
	return r.bringBack(ctx, b, "put %s back in service, with no journal to say what had happened")
}

// bringBack makes a rotation that ends with its one batch, for a reason that names the members.
func (r *run) bringBack(ctx context.Context, b *journal.Batch, reason string) (*journal.Rotation, error) {
	if err := r.refuseStrays(ctx, b); err != nil {
		return nil, err
	}
	if err := r.refuseDataLoss(ctx, b); err != nil {
		return nil, err
	}
	rot := r.newRotation(r.seen.Values.New, r.seen.Values.New)
	rot.Batch, rot.Unproven = b, true
	keys := plain.List(slice.Map(b.Moves, func(m journal.Move) string { return m.Key }))
	rot.Ending = &journal.Hold{Outcome: journal.Salvaged, Since: rot.Started, Reason: fmt.Sprintf(reason, keys)}
	return rot, nil
}

func (r *run) salvaging() bool {
	return r.rot.Ending != nil && r.rot.Ending.Outcome == journal.Salvaged
}

// parkedMoves finds a surge by its parked instances.
func (r *run) parkedMoves() []journal.Move {
	var moves []journal.Move
	fleet := r.seen.Fleet
	managed := slice.Set(slice.Map(fleet.State.Volumes, func(v inventory.StateVolume) string { return v.ID }))
	for _, in := range fleet.State.Instances {
		key, ok := inventory.ParkedKey(r.Fleet.Name, in.Address)
		if !ok {
			continue
		}
		twin, _ := fleet.Member(key)
		m := journal.Move{Key: key, Address: twin.Address, Original: in.ID, FromAMI: in.AMI, Stopped: r.Clock.Now()}
		if twin.Address == "" {
			m.Address = r.addressOf(key)
		}
		if !fleet.Live[in.ID].Alive() && twin.Instance.Alive() {
			m.FromAMI = twin.Instance.AMI // the surge had all but ended
		}
		m.ToAMI = m.FromAMI
		m.Volumes = slice.Filter(fleet.State.Attachments, func(a inventory.Attachment) bool {
			return a.InstanceID == in.ID || a.InstanceID == twin.Instance.ID
		})
		// An apply that was adopting the attachments may have dropped them from the state.
		for _, disk := range twin.Instance.Disks {
			if (managed[disk.VolumeID] || !disk.DeleteOnTermination) && !slices.Contains(inventory.VolumeIDs(m.Volumes), disk.VolumeID) {
				m.Volumes = append(m.Volumes, inventory.Attachment{VolumeID: disk.VolumeID, Device: disk.Device})
			}
		}
		moves = append(moves, m)
	}
	return moves
}

// addressOf returns where a member belongs, going by the last run or else by the first pattern.
func (r *run) addressOf(key string) string {
	for _, seen := range r.note.Members {
		if seen.Key == key && seen.Address != "" {
			return seen.Address
		}
	}
	address := r.Fleet.Terraform.Instances[0]
	for _, part := range strings.SplitN(key, "/", max(1, strings.Count(address, "[*]"))) {
		if _, err := strconv.Atoi(part); err != nil {
			part = strconv.Quote(part)
		}
		address = strings.Replace(address, "[*]", "["+part+"]", 1)
	}
	return address
}

// displaced finds the members that a plain plan would have to make whole.
func (r *run) displaced(plan guard.Plan) (moves []journal.Move, loose []string) {
	fleet, values := r.seen.Fleet, r.seen.Values
	missing := missingAttachments(plan)
	for _, m := range fleet.Members {
		// A salvage passes no checks, so the only live instance that it may replace
		// is a failed launch: one that has no disk, while volumes wait for it.
		if m.Tainted && m.Instance.Alive() && (len(m.Instance.Disks) > 0 || len(missing[""]) == 0) {
			r.warn(m.Address + " is tainted, so the next plain apply replaces it; see that it holds no data of its own, or untaint it")
			return nil, nil
		}
		whole := m.Instance.Alive() && !m.Tainted && len(missing[m.Instance.ID]) == 0
		unpinned := hasPins(r.Fleet) && values.New != "" && values.AMI(m.Key) != m.Instance.AMI
		if !slices.Contains(r.Fleet.Rollout.Skip, m.Key) && (!whole || unpinned) {
			m.Attachments = withAttachments(m.Attachments, missing[m.Instance.ID])
			move := r.moveBack(m)
			if len(missing[m.Instance.ID]) > 0 {
				move.Stopped = r.Clock.Now() // a lost apply may have attached them, and after_attach has yet to run
			}
			moves = append(moves, move)
		}
	}
	return append(moves, slice.Map(r.absent(plan, len(moves) > 0), r.moveBack)...), inventory.VolumeIDs(missing[""])
}

// refuseStrays names the instances that a lost apply may have launched. Without
// the journal nothing shows that they were not there before.
func (r *run) refuseStrays(ctx context.Context, b *journal.Batch) error {
	var specs []journal.LaunchSpec
	for _, m := range b.Moves {
		original := r.seen.Fleet.Live[m.Original]
		switch {
		case current(m, r.seen.Fleet).Alive():
		case config.Strategy(b.Strategy) == config.Surge:
			// No plan can be made, but a twin is tagged like its original.
			specs = append(specs, journal.LaunchSpec{AMI: r.seen.Values.New, Subnet: original.Subnet, Tags: ownTags(original)})
		default:
			c, _ := r.untouched.Find(m.Address)
			specs = append(specs, launchSpecs([]guard.Change{c})...)
		}
	}
	if len(specs) == 0 {
		return nil
	}
	// An undo launches the old AMI, which a single variable does not show.
	for _, spec := range slices.Clone(specs) {
		for _, spec.AMI = range slice.Distinct(slice.Map(r.note.Members, func(s journal.SeenMember) string { return s.AMI })) {
			specs = append(specs, spec)
		}
	}
	found, err := r.matching(ctx, specs)
	if err != nil {
		return err
	}
	volumes, err := r.Cloud.Volumes(ctx, volumesOf(b))
	if err != nil {
		return err
	}
	for _, v := range volumes {
		for _, holder := range v.Holders {
			if !slices.ContainsFunc(found, func(in inventory.Instance) bool { return in.ID == holder.InstanceID }) {
				found = append(found, inventory.Instance{ID: holder.InstanceID})
			}
		}
	}
	if strays := unrecorded(found, r.seen.Fleet.State); len(strays) > 0 {
		return refusal(slice.Map(strays, func(in inventory.Instance) guard.Finding {
			return guard.Finding{
				Name: guard.UnknownStray, Address: b.Moves[0].Address,
				Cause: fmt.Sprintf("%s looks like an instance launched for this member, but is not in the state; with the journal lost, nothing proves that", in.ID),
				Fix:   "If it is a stray, stop it, detach any data volume and terminate it; otherwise change its tags",
			}
		}))
	}
	return nil
}

// learnDependents stands in for the lost rehearsal. A resource is a dependent
// if replacing the members changes any of its instances, or if it waits for a
// value that only a launch can give.
func (r *run) learnDependents(ctx context.Context, plan guard.Plan) error {
	req := r.batchRequest()
	req.Rehearsal = true
	req.Replace = slice.Map(r.seen.Fleet.Members, func(m inventory.Member) string { return m.Address })
	all, err := r.Terraform.Plan(ctx, req)
	if err != nil {
		return err
	}
	added := guard.NewSet(plan.Changes).Added(all.Plan)
	dependent := slice.Set(slice.Map(added, func(c guard.Change) string { return inventory.Resource(c.Address) }))
	r.rot.Baseline, r.rot.Rehearsed = nil, nil
	for _, c := range plan.Changes {
		if dependent[inventory.Resource(c.Address)] || c.Action != guard.Create && len(c.Unknown) > 0 && guard.Harmless(c) {
			r.rot.Rehearsed = append(r.rot.Rehearsed, c)
		} else {
			r.rot.Baseline = append(r.rot.Baseline, c)
		}
	}
	return nil
}
