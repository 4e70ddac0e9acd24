package explain

import (
	"slices"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/rotation/decide"
	"github.com/rotatord/rotatord/internal/slice"
)

// Outline is a preview from the journal alone, for when nothing can be rehearsed.
func (r Run) Outline() decide.Preview {
	if r.Record == nil {
		return r.Preview(decide.Foreseen{}, nil)
	}
	return r.Preview(decide.Foreseen{Baseline: r.Record.Baseline, Rehearsed: r.Record.Rehearsed}, nil)
}

// Preview says what the run would do.
func (r Run) Preview(foreseen decide.Foreseen, findings []guard.Finding) decide.Preview {
	p := decide.Preview{
		Fleet: r.Fleet.Name, Strategy: string(r.Fleet.Rollout.Strategy), Target: r.Target, PassedOver: r.Choice.PassedOver,
		Batches:    [][]decide.PlannedMember{},
		Pending:    append([]guard.Change{}, foreseen.Baseline...),
		Findings:   append([]guard.Finding{}, guard.Unaccepted(findings)...),
		Dependents: append([]guard.Change{}, slice.Filter(foreseen.Rehearsed, decide.IsDependent)...),
	}
	rot := r.Record
	if rot == nil {
		return p
	}
	p.Purpose, p.Back, p.Mend, p.Target.ID = rot.Purpose, rot.Rollback || r.turnsBack(), r.Mending(), rot.Target
	p.Restore, p.Cautions = rot.Restore, r.cautions()
	if rot.Restore != nil {
		p.Strategy = string(config.Replace)
	}
	if r.Resumed {
		p.Rotation = rot.ID
	}
	if b := rot.Batch; b != nil {
		p.Batches = append(p.Batches, slice.Map(decide.Arriving(b, r.Seen.Fleet), func(m decide.BatchMember) decide.PlannedMember {
			from := m.FromAMI
			if b.Undo != "" {
				from = m.ToAMI
			}
			return decide.PlannedMember{
				Key: m.Key, InstanceID: m.Instance.ID, Zone: m.Instance.Zone,
				FromAMI: from, ToAMI: decide.BatchAMI(b, m.Move), Reason: m.Reason, VolumeIDs: m.Volumes.IDs(),
			}
		}))
	}
	for _, batch := range decide.Upcoming(r.Fleet, r.State, r.Seen) {
		if rot.Ending != nil || rot.Until != nil && rot.Batches+len(p.Batches) >= *rot.Until {
			break
		}
		p.Shrunk = p.Shrunk || batch.Shrunk
		p.Batches = append(p.Batches, slice.Map(batch.Members, func(m inventory.Member) decide.PlannedMember {
			_, node, _ := r.Seen.Clusters.Find(m.Key)
			return decide.PlannedMember{
				Key: m.Key, InstanceID: m.Instance.ID, Zone: m.Instance.Zone,
				FromAMI: m.Instance.AMI, ToAMI: decide.RotationAMI(rot, m), Reason: decide.MarkOf(rot, m), VolumeIDs: inventory.VolumeIDs(m.Attachments),
				Role: node.Role, Leads: node.Leader, HandsOver: len(decide.Handovers(r.Fleet, r.State, r.Seen, []string{m.Key})) > 0,
			}
		}))
	}
	planned := slice.Set(slice.Map(slices.Concat(p.Batches...), func(m decide.PlannedMember) string { return m.Key }))
	for _, m := range r.Seen.Fleet.Members {
		if (decide.Behind(rot, m) || decide.MarkOf(rot, m) != "") && !planned[m.Key] && !p.Mend && !r.turnsBack() {
			p.Left = append(p.Left, m.Key)
		}
	}
	p.Outdated = slice.Filter(r.outdated(), func(m journal.Outdated) bool { return planned[m.Key] && !p.Back })
	p.Mend = p.Mend || r.Mends() && len(p.Batches) == 1 && len(p.Left) == 0
	return p
}
