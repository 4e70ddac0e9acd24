package decide

import (
	"fmt"
	"slices"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/plain"
	"github.com/rotatord/rotatord/internal/slice"
)

// A mend is a rotation of one batch that is being undone from the start: each
// member goes back in service on the instance that it has, or else on the AMI
// that tfvars gives it.

// openMend puts a mend of the named members in the place of the rotation that
// the request would start. A member that is only stopped, and is behind, needs
// none: it goes first in that rotation.
func (a *admission) openMend() error {
	named := a.s.Request.Members
	if len(named) == 0 || a.s.Changed { // once a run, however that went
		return nil
	}
	members, err := Everyone(a.s, a.o)
	if err != nil {
		return err
	}
	a.learn(Lacking(len(members) > len(a.o.Fleet.Members)))
	members = slice.Filter(members, func(m inventory.Member) bool {
		return slices.Contains(named, m.Key) && !Skipped(a.f, m.Key) && (IsBroken(m) || isDown(m) && !Behind(a.s.Record, m))
	})
	if len(members) == 0 {
		return nil
	}
	b, err := a.mendBatch(members)
	if err != nil {
		return err
	}
	return a.mendOnly(b, "brought %s back")
}

func (a *admission) mendBatch(members []inventory.Member) (*journal.Batch, error) {
	plain, err := a.o.plain()
	if err != nil {
		return nil, err
	}
	if plain.Rejected != nil {
		hazards, err := known(a.o.Hazards, Need{Topic: NeedHazards, Members: members})
		if err != nil {
			return nil, err
		} else if errs := guard.Errors(hazards); len(errs) > 0 {
			return nil, Refusal(errs)
		}
		return nil, plain.Rejected
	}
	return &journal.Batch{
		Number: 1, Strategy: string(config.Replace), Started: a.o.Now, Touched: true, Undo: "it was down", Mends: true,
		Moves: slice.Map(members, func(m inventory.Member) journal.Move { return moveBack(m, a.o) }),
		Loose: looseOf(a.s, a.o, plain.Plan, keysOf(members)),
	}, nil
}

// looseOf returns the volumes that wait for a launch, less those that are known to be a dead neighbour's.
func looseOf(s State, o Observed, plan guard.Plan, keys []string) []string {
	owners := volumeOwners(s, o.Fleet.Members)
	return slice.Filter(inventory.VolumeIDs(missingAttachments(plan)[""]), func(id string) bool { return owners[id] == "" || slices.Contains(keys, owners[id]) })
}

// mendOnly opens the rotation that ends with its one batch, for a reason that names the members.
func (a *admission) mendOnly(b *journal.Batch, reason string) error {
	return a.mend(journal.Rotation{
		Target: a.o.Values.New, Previous: a.o.Values.New,
		Ending: &journal.Hold{Outcome: journal.Salvaged, Since: a.o.Now, Reason: fmt.Sprintf(reason, plain.List(BatchKeys(b)))},
	}, b)
}

// mend opens a rotation with a batch that mends.
func (a *admission) mend(r journal.Rotation, b *journal.Batch) error {
	if err := refuseStrays(a.s, a.o, b); err != nil {
		return err
	}
	if err := refuseDataLoss(a.o, b); err != nil {
		return err
	}
	var plan guard.Plan
	if a.o.Plain != nil {
		plan = a.o.Plain.Plan
	}
	r.Roster, r.Batch, r.Unproven = Roster(a.s, a.o, plan), b, true
	a.learn(drafted{draft(a.s, a.o, r)})
	return nil
}

// AfterMend returns the state in which a request is taken anew, once a mend has
// put members back. A pause that has come since the run began is not the request's to lift.
func AfterMend(s State, req Request) State {
	return State{Request: req, Memory: Memory{Changed: true, Found: s.Found, Ungrouped: s.Ungrouped}}
}

// moveBack keeps a member on the instance that it has, or else gives it one on the AMI that tfvars says.
func moveBack(m inventory.Member, o Observed) journal.Move {
	move := journal.Move{Key: m.Key, Address: m.Address, Original: m.Instance.ID, FromAMI: m.Instance.AMI, Volumes: m.Attachments}
	if !m.Instance.Alive() || m.Tainted {
		move.FromAMI = o.Values.AMI(m.Key)
	}
	if recorded, _ := o.Fleet.State.At(m.Address); !m.Instance.Alive() && recorded.PrivateIP != "" {
		move.OriginalIP, move.Node.Addresses = recorded.PrivateIP, []string{recorded.PrivateIP} // as its cluster may still know it
	}
	if m.Instance.ID != "" && isDown(m) {
		move.Out, move.Stopped = o.Now, o.Now
	}
	move.ToAMI = move.FromAMI
	return move
}

// endangerData lists the only findings that are worse than leaving a member down.
var endangerData = []string{
	guard.VolumeDestroyed, guard.VolumeZoneFromInstance, guard.ZoneChanges, guard.DeferredDataSource, guard.UserDataFormats, guard.ProvisionerFormats,
}

// refuseDataLoss is all the preflight that a mend gets.
func refuseDataLoss(o Observed, b *journal.Batch) error {
	if o.Plain == nil || len(o.Plain.Plan.Changes) == 0 {
		return nil
	}
	hazards, err := known(o.Hazards, Need{
		Topic: NeedHazards, Findings: guard.LostVolumes(o.Plain.Plan, VolumesOf(b)),
		Members: slice.Filter(withAbsent(o.Fleet, b), func(m inventory.Member) bool { return InBatch(b, m.Key) }),
	})
	if hazards = slice.Filter(guard.Errors(hazards), func(f guard.Finding) bool { return slices.Contains(endangerData, f.Name) }); len(hazards) > 0 {
		return Refusal(hazards)
	}
	return err
}

// refuseStrays names the instances that a lost apply may have launched. Without
// the journal nothing shows that they were not there before.
func refuseStrays(s State, o Observed, b *journal.Batch) error {
	var specs []journal.LaunchSpec
	for _, m := range b.Moves {
		original := o.Fleet.Live[m.Original]
		switch {
		case Current(m, o.Fleet).Alive():
		case Parks(b):
			// No plan can be made, but a new instance is tagged like its original.
			specs = append(specs, journal.LaunchSpec{AMI: o.Values.New, Subnet: original.Subnet, Tags: ownTags(original)})
		default:
			c, _ := o.Plain.Plan.Find(m.Address)
			specs = append(specs, LaunchSpecs([]guard.Change{c})...)
		}
	}
	if len(specs) == 0 {
		return nil
	}
	// An undo launches the old AMI, which a single variable does not show.
	for _, spec := range slices.Clone(specs) {
		for _, spec.AMI = range slice.Distinct(slice.Map(s.LastSeen.Members, func(m journal.SeenMember) string { return m.AMI })) {
			specs = append(specs, spec)
		}
	}
	found, err := known(o.Lookalikes, Need{Topic: NeedLookalikes, Specs: specs, IDs: VolumesOf(b)})
	if strays := unrecorded(found, o.Fleet.State); len(strays) > 0 {
		return Refusal(slice.Map(strays, func(in inventory.Instance) guard.Finding {
			return guard.Finding{
				Name: guard.UnknownStray, Address: b.Moves[0].Address,
				Cause: fmt.Sprintf("%s looks like an instance launched for this member, but is not in the state; with the journal lost, nothing proves that", in.ID),
				Fix:   "If it is a stray, stop it, detach any data volume and terminate it; otherwise change its tags",
			}
		}))
	}
	return err
}

// Dependents stands in for the rehearsal that a mend never had, from its plan
// and one that replaces every member. A resource is a dependent if the latter
// changes any of its instances, or if one of them waits for a value that only a
// launch can give, as where pending code replaces the other members already.
func Dependents(plan, all guard.Plan) (f Foreseen) {
	waiting := slice.Filter(plan.Changes, func(c guard.Change) bool { return c.Action != guard.Create && len(c.Unknown) > 0 && guard.Harmless(c) })
	dependent := slice.Set(slice.Map(guard.NewSet(plan.Changes).Added(all), func(c guard.Change) string { return inventory.Resource(c.Address) }))
	awaits := slice.Set(slice.Map(waiting, func(c guard.Change) string { return inventory.Resource(c.Address) }))
	for _, c := range plan.Changes {
		if resource := inventory.Resource(c.Address); dependent[resource] || awaits[resource] && len(c.Unknown) > 0 && guard.Harmless(c) {
			f.Rehearsed = append(f.Rehearsed, c)
		} else {
			f.Baseline = append(f.Baseline, c)
		}
	}
	return f
}
