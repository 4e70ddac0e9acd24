package rotation

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/plain"
	"github.com/rotatord/rotatord/internal/slice"
)

// An apply that is killed while it launches leaves an instance that is in no
// state, under a client token that nobody knows. All that identifies such a
// stray is what was planned, and that it was not there before.

// noteLaunch saves that before an apply.
func (r *run) noteLaunch(ctx context.Context, plan guard.Plan) error {
	launch := journal.Launch{At: r.Clock.Now(), Specs: launchSpecs(plan.Changes)}
	if len(launch.Specs) == 0 {
		return nil
	}
	known, err := r.matching(ctx, launch.Specs)
	if err != nil {
		return err
	}
	launch.Known = slice.Map(known, func(in inventory.Instance) string { return in.ID })
	r.rot.Batch.Launches = append(r.rot.Batch.Launches, launch)
	return r.save(ctx)
}

func launchSpecs(changes []guard.Change) []journal.LaunchSpec {
	var specs []journal.LaunchSpec
	for _, c := range changes {
		if c.Type == guard.InstanceType && (c.Action == guard.Create || c.Action == guard.Replace) {
			specs = append(specs, journal.LaunchSpec{AMI: c.After.AMI, Subnet: c.After.Subnet, Tags: c.After.Tags, Disks: c.After.InlineDisks})
		}
	}
	return specs
}

// matching lists the live instances that some launch could have made.
func (r *run) matching(ctx context.Context, specs []journal.LaunchSpec) ([]inventory.Instance, error) {
	all, err := r.Cloud.InstancesOf(ctx, slice.Distinct(slice.Map(specs, func(s journal.LaunchSpec) string { return s.AMI })))
	if err != nil {
		return nil, fmt.Errorf("looking for stray instances: %w", err)
	}
	return slice.Filter(all, func(in inventory.Instance) bool {
		return in.Alive() && slices.ContainsFunc(specs, func(s journal.LaunchSpec) bool { return matches(in, s) })
	}), nil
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

// sweep terminates the strays of the batch's failed applies.
func (r *run) sweep(ctx context.Context) error {
	b := r.rot.Batch
	if len(b.Launches) == 0 {
		return nil
	}
	var candidates []inventory.Instance
	for _, launch := range b.Launches {
		found, err := r.matching(ctx, launch.Specs)
		if err != nil {
			return err
		}
		// The margin is for clocks that differ, and for the provider's own shutdown.
		latest := launch.At.Add(r.Fleet.Terraform.ApplyTimeout + 15*time.Minute)
		for _, in := range found {
			seen := slices.ContainsFunc(candidates, func(c inventory.Instance) bool { return c.ID == in.ID })
			if !seen && !slices.Contains(launch.Known, in.ID) && !in.Launched.After(latest) {
				candidates = append(candidates, in)
			}
		}
	}
	// The state is read second, so that it has whatever a colleague's apply had launched by then.
	if err := r.lookAfresh(ctx); err != nil {
		return err
	}

	ours, data := slice.Set(volumesOf(b)), r.dataVolumes()
	var strays, holding []string
	for _, in := range unrecorded(candidates, r.seen.Fleet.State) {
		// With somebody else's data it is somebody else's instance.
		if slices.ContainsFunc(in.Disks, func(d inventory.Disk) bool { return !ours[d.VolumeID] && (data[d.VolumeID] || !d.DeleteOnTermination) }) {
			continue
		}
		ami, err := r.image(ctx, in.AMI)
		if err != nil {
			return err
		}
		switch {
		case slices.ContainsFunc(in.Disks, func(d inventory.Disk) bool { return ours[d.VolumeID] }):
			holding = append(holding, in.ID)
		case !vouchedFor(in, b.Launches, ami.Devices):
			r.warn(fmt.Sprintf("%s may be a stray of an interrupted apply, but it has tags or disks that the plan did not show; terminate it if it is one", in.ID))
			continue
		}
		strays = append(strays, in.ID)
	}
	switch {
	case len(strays) == 0:
		return nil
	case len(strays) > len(b.Moves):
		return stuck(fmt.Errorf("%s look like instances of an interrupted apply, but they are more than the batch could have launched; "+
			"terminate those that are strays, and retag the others", plain.List(strays)))
	}

	r.warn("terminating " + plain.List(strays) + ", which an interrupted apply left outside the state")
	// A remote state is saved only now and then, so a kill can lose an instance that has its volumes already.
	if len(holding) > 0 {
		if err := r.Cloud.Stop(ctx, holding); err != nil {
			return err
		}
		if err := r.awaitPower(ctx, holding, inventory.Stopped); err != nil {
			return err
		}
		if err := r.detach(ctx, holding); err != nil {
			return err
		}
	}
	return r.terminate(ctx, strays, inventory.Terminated)
}
