package decide

import (
	"fmt"
	"slices"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/slice"
	"github.com/rotatord/rotatord/internal/tfvars"
)

// Order is what to ask of a plan, and what to expect of it.
type Order struct {
	// Override replaces the two variables, if it is set.
	Override *tfvars.Values
	Replace  []string
	Targets  []string
	Scope    guard.Scope
}

// Scope returns what every plan of a rotation is judged by.
func Scope(r *journal.Rotation, o Observed) guard.Scope {
	return guard.Scope{
		Fleet: o.Fleet, Patterns: o.Patterns, Allow: o.Allow, Held: slice.Set(heldBack(r, o.Fleet)),
		Baseline: guard.NewSet(r.Baseline), Rehearsed: guard.NewSet(r.Rehearsed),
	}
}

// WholeOrder is for the plan that moves some members all at once.
func WholeOrder(f config.Fleet, r *journal.Rotation, o Observed, members []inventory.Member) Order {
	amis, newAMI := kept(r, o.Fleet), Staged(f, r, o.Fleet).New
	for _, m := range members {
		amis[m.Key] = RotationAMI(r, m)
		if !hasPins(f) {
			newAMI = amis[m.Key]
		}
	}
	order := Order{Override: new(valuesFor(f, newAMI, amis)), Scope: Scope(r, o)}
	for _, m := range members {
		order.Replace = append(order.Replace, m.Address)
		order.Scope.Batch = append(order.Scope.Batch, guard.Expected{
			Address: m.Address, AMI: order.Override.AMI(m.Key), Instances: []string{m.Instance.ID}, Volumes: m.Attachments,
		})
	}
	return order
}

// BatchOrder is for the plan that replaces the batch. It names each instance,
// so that fleets with and without ignore_changes take one path.
func BatchOrder(f config.Fleet, r *journal.Rotation, o Observed) Order {
	b, order := r.Batch, Order{Scope: Scope(r, o)}
	order.Scope.Loose, order.Scope.Underway = b.Loose, b.Touched
	order.Scope.Swaps = map[string]string{}
	for _, swap := range Swaps(b) {
		order.Scope.Swaps[swap.Out] = swap.In
	}
	for _, m := range Arriving(b, o.Fleet) {
		e := guard.Expected{Address: m.Address, Volumes: volumesOn(b, moveIn(b, m.Key), inventory.Instance{}), Instances: []string{m.Original, m.Instance.ID}}
		if !arrived(b, m.Move, o.Fleet) {
			e.AMI = BatchAMI(b, m.Move)
			if m.Instance.Alive() {
				order.Replace = append(order.Replace, m.Address)
			}
			if !hasPins(f) && e.AMI != o.Values.New {
				order.Override = new(valuesFor(f, e.AMI, nil))
			}
		}
		order.Scope.Batch = append(order.Scope.Batch, e)
	}
	return order
}

// SurgeOrder is for the rehearsal of a surge as the replacement that it amounts
// to, before tfvars may say so.
func SurgeOrder(f config.Fleet, r *journal.Rotation, o Observed) Order {
	amis, newAMI := kept(r, o.Fleet), o.Values.New
	for _, m := range r.Batch.Moves {
		amis[m.Key] = m.ToAMI
		if !hasPins(f) {
			newAMI = m.ToAMI
		}
	}
	order := BatchOrder(f, r, o)
	order.Override = new(valuesFor(f, newAMI, amis))
	return order
}

// LaunchOrder is for the plan that creates a surge's new instances, and nothing else.
func LaunchOrder(f config.Fleet, r *journal.Rotation, o Observed) Order {
	order := BatchOrder(f, r, o)
	order.Targets, order.Scope.LaunchOnly = slice.Map(r.Batch.Moves, func(m journal.Move) string { return m.Address }), true
	return order
}

// ReconcileOrder is for the plan that records a surge's attachments and updates its dependents.
func ReconcileOrder(f config.Fleet, r *journal.Rotation, o Observed) Order {
	order := BatchOrder(f, r, o).targeting(r.Batch.Changes, heldBack(r, o.Fleet))
	// The member was created, not replaced, so its triggers have not fired.
	order.Replace = guard.Addresses(slice.Filter(r.Batch.Changes, func(c guard.Change) bool { return c.Triggered }))
	for i := range order.Scope.Batch {
		order.Scope.Batch[i].AMI = "" // it has the volumes now, and must not change
	}
	return order
}

// Disposable lists the disks of the due members that are not their data volumes.
func Disposable(f config.Fleet, r *journal.Rotation, fleet inventory.Fleet) (ids []string) {
	for _, m := range Due(f, r, fleet) {
		managed := inventory.VolumeIDs(m.Attachments)
		for _, disk := range m.Instance.Disks {
			if !slices.Contains(managed, disk.VolumeID) {
				ids = append(ids, disk.VolumeID)
			}
		}
	}
	return ids
}

// DataAboard names a disk that must leave an instance before that is destroyed, if there is one.
func DataAboard(r *journal.Rotation, state inventory.State, instances []inventory.Instance) string {
	data, disposable := dataVolumes(r.Batch, state), slice.Set(r.Disposable)
	originals := slice.Set(slice.Map(r.Batch.Moves, func(m journal.Move) string { return m.Original }))
	for _, in := range slice.Filter(instances, inventory.Instance.Alive) {
		for _, disk := range in.Disks {
			// An original's other disks were vetted. Another instance is minutes old, and has what its AMI brought.
			if data[disk.VolumeID] || originals[in.ID] && !disposable[disk.VolumeID] {
				return fmt.Sprintf("%s to leave %s (%s), which must not be destroyed with it attached", disk.VolumeID, in.ID, disk.Device)
			}
		}
	}
	return ""
}

// dataVolumes returns the ids of every volume that Terraform or the batch knows of.
func dataVolumes(b *journal.Batch, state inventory.State) map[string]bool {
	return slice.Set(VolumesOf(b), inventory.VolumeIDs(state.Attachments),
		slice.Map(state.Volumes, func(v inventory.StateVolume) string { return v.ID }))
}
