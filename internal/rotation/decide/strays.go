package decide

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/plain"
	"github.com/rotatord/rotatord/internal/slice"
)

// An apply that is killed while it launches leaves an instance that is in no
// state, under a client token that nobody knows. All that identifies such a
// stray is what was planned, and that it was not there before.

// LaunchSpecs returns the instances that some changes launch.
func LaunchSpecs(changes []guard.Change) []journal.LaunchSpec {
	var specs []journal.LaunchSpec
	for _, c := range changes {
		if c.Type == guard.InstanceType && (c.Action == guard.Create || c.Action == guard.Replace) {
			specs = append(specs, journal.LaunchSpec{AMI: c.After.AMI, Subnet: c.After.Subnet, Tags: c.After.Tags, Disks: c.After.InlineDisks})
		}
	}
	return specs
}

// Matching keeps the live instances that some launch could have made.
func Matching(instances []inventory.Instance, specs []journal.LaunchSpec) []inventory.Instance {
	return slice.Filter(instances, func(in inventory.Instance) bool {
		return in.Alive() && slices.ContainsFunc(specs, func(s journal.LaunchSpec) bool { return matches(in, s) })
	})
}

// MadeBy reports whether a matching instance appeared while an apply could have launched it.
func MadeBy(f config.Fleet, launch journal.Launch, in inventory.Instance) bool {
	// The margin is for clocks that differ, and for the provider's own shutdown.
	return !slices.Contains(launch.Known, in.ID) && !in.Launched.After(launch.At.Add(f.Terraform.ApplyTimeout+15*time.Minute))
}

// Strays is what to do about the instances that a batch's failed applies may have left.
type Strays struct {
	// Doomed lists those to terminate, and Holding those of them that have a member's volume.
	Doomed   []string
	Holding  []BatchMember
	Doubtful []string
	// TooMany is set if they cannot all be the batch's.
	TooMany error
}

// SortStrays judges the instances that appeared during a batch's applies.
func SortStrays(b *journal.Batch, o Observed, candidates []inventory.Instance) (s Strays, err error) {
	ours, data := slice.Set(VolumesOf(b)), dataVolumes(b, o.Fleet.State)
	for _, in := range unrecorded(candidates, o.Fleet.State) {
		// With somebody else's data it is somebody else's instance.
		if slices.ContainsFunc(in.Disks, func(d inventory.Disk) bool { return !ours[d.VolumeID] && (data[d.VolumeID] || !d.DeleteOnTermination) }) {
			continue
		}
		if err := o.needImages(in.AMI); err != nil {
			return s, err
		}
		switch {
		case slices.ContainsFunc(in.Disks, func(d inventory.Disk) bool { return ours[d.VolumeID] }):
			// A loose volume has no move that names it, and any will do for the gate.
			owner := max(0, slices.IndexFunc(b.Moves, func(m journal.Move) bool { return slices.ContainsFunc(m.Volumes.IDs(), in.Holds) }))
			s.Holding, s.Doomed = append(s.Holding, with(b, b.Moves[owner], in)), append(s.Doomed, in.ID)
		case vouchedFor(in, b.Launches, o.Images[in.AMI].Devices):
			s.Doomed = append(s.Doomed, in.ID)
		default:
			s.Doubtful = append(s.Doubtful, in.ID)
		}
	}
	if len(s.Doomed) > len(b.Moves) {
		s.TooMany = fmt.Errorf("%s look like instances of an interrupted apply, but they are more than the batch could have launched; "+
			"terminate those that are strays, and retag the others", plain.List(s.Doomed))
	}
	return s, nil
}

func matches(in inventory.Instance, spec journal.LaunchSpec) bool {
	for key, value := range spec.Tags {
		if in.Tags[key] != value {
			return false
		}
	}
	_, scaled := in.Tags["aws:autoscaling:groupName"]
	return !scaled && in.AMI == spec.AMI && (spec.Subnet == "" || in.Subnet == spec.Subnet)
}

// vouchedFor reports whether an instance has nothing but what a launch would have
// given it. Members may share their tags with a whole account, and a plan has
// no tags at all if a single one is unknown.
func vouchedFor(in inventory.Instance, launches []journal.Launch, imageDisks []string) bool {
	return slices.ContainsFunc(launches, func(l journal.Launch) bool {
		return slices.ContainsFunc(l.Specs, func(s journal.LaunchSpec) bool {
			foreign := func(d inventory.Disk) bool {
				return !slices.ContainsFunc(slices.Concat(s.Disks, imageDisks), func(device string) bool { return inventory.SameDevice(device, d.Device) })
			}
			return matches(in, s) && len(ownTags(in)) == len(s.Tags) && !slices.ContainsFunc(in.Disks, foreign)
		})
	})
}

// ownTags leaves out the tags that AWS adds.
func ownTags(in inventory.Instance) map[string]string {
	tags := maps.Clone(in.Tags)
	maps.DeleteFunc(tags, func(key, _ string) bool { return strings.HasPrefix(key, "aws:") })
	return tags
}

// unrecorded keeps the instances that the state does not have.
func unrecorded(instances []inventory.Instance, state inventory.State) []inventory.Instance {
	recorded := slice.Set(slice.Map(state.Instances, func(in inventory.StateInstance) string { return in.ID }))
	return slice.Filter(instances, func(in inventory.Instance) bool { return !recorded[in.ID] })
}
