package dryrun

import (
	"maps"
	"slices"
	"strings"

	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/inventory"
)

// harmlessFirst is the order of the dry runs, for an endpoint that would carry
// them out. The first six ask a sound member for little but what it has already.
var harmlessFirst = []Action{Start, Monitor, Modify, Untag, Tag, Attach, Snapshot, Restore, Launch, Stop, Detach, Terminate}

// sampleSize is how many members a report tries.
const sampleSize = 10

// trial is one thing that a run would do to one member.
type trial struct {
	Call
	member *Member
	// unknown names the arguments of a launch that may be others at the apply.
	unknown []string
	answer  Answer
}

// sample returns members spread evenly from the first to the last.
func sample(members []Member) []Member {
	if len(members) <= sampleSize {
		return members
	}
	some := make([]Member, sampleSize)
	for i := range some {
		some[i] = members[i*(len(members)-1)/(sampleSize-1)]
	}
	return some
}

// trialsOf lists what a run would do to a member. Its present instance and disks
// stand in for the new ones, which do not exist yet and will have the same tags.
func (f *facts) trialsOf(m *Member) (trials []*trial) {
	if m.Next != nil && m.Image.ID != "" {
		trials = append(trials, f.launchOf(m))
	}
	trials = append(trials, f.restoreOf(m)...)
	if !m.Instance.Alive() {
		return trials
	}
	add := func(c Call) {
		c.Instances = []string{m.Instance.ID}
		trials = append(trials, &trial{Call: c, member: m})
	}
	add(Call{Action: Start})
	add(Call{Action: Stop})
	add(Call{Action: Terminate})
	for _, volume := range m.Attachments {
		add(Call{Action: Detach, Volume: volume})
		add(Call{Action: Attach, Volume: volume})
		if f.settings.Rollout.Snapshot && len(f.Swaps) == 0 {
			add(Call{Action: Snapshot, Volume: volume, Fleet: f.settings.Name, Member: m.Key, Tags: f.disks[volume.VolumeID].Tags})
		}
	}
	if m.Next == nil {
		return trials
	}
	l := m.Next.Launch
	if l.Monitoring {
		add(Call{Action: Monitor})
	}
	if l.NoSourceDestCheck || l.ShutdownBehavior != "" {
		add(Call{Action: Modify, ShutdownBehavior: l.ShutdownBehavior})
	}
	for _, disk := range l.Disks {
		if id := f.volumeAt(m, disk.Device); len(disk.Tags) > 0 && id != "" {
			add(Call{Action: Tag, Volume: inventory.Attachment{VolumeID: id}, Tags: disk.Tags})
		}
	}
	return trials
}

// restoreOf lists what a restore would do to a member's volumes. Each stands in for
// the one made like it too. Other findings tell of a volume that is gone.
func (f *facts) restoreOf(m *Member) (trials []*trial) {
	for _, swap := range f.Swaps {
		if _, exists := f.disks[swap.Original]; !exists || !slices.Contains(inventory.VolumeIDs(m.Attachments), swap.Original) {
			continue
		}
		volume := inventory.Attachment{VolumeID: swap.Original}
		trials = append(trials,
			&trial{member: m, Call: Call{Action: Restore, Volume: volume, SnapshotID: swap.Snapshot}},
			&trial{member: m, Call: Call{Action: Tag, Volume: volume, Tags: map[string]string{KeptTag: "dry-run"}}},
			&trial{member: m, Call: Call{Action: Untag, Volume: volume}})
	}
	return trials
}

// keeps tells the tag that rotatord sets in a restore from those that Terraform gives new disks.
func (t *trial) keeps() bool { return t.Action == Tag && t.Tags[KeptTag] != "" }

// volumeAt returns the volume that a member has at a device, or at none for its root.
func (f *facts) volumeAt(m *Member, device string) string {
	if device == "" {
		return f.originals[m.Instance.ID].RootVolume
	}
	if n := slices.IndexFunc(m.Instance.Disks, func(d inventory.Disk) bool { return d.Device == device }); n >= 0 {
		return m.Instance.Disks[n].VolumeID
	}
	return ""
}

// launchOf fills in what the plan leaves open. A plan shows an argument that is
// not set like one that is not known, so what the present instance has tells them apart.
func (f *facts) launchOf(m *Member) *trial {
	next, original := *m.Next, f.originals[m.Instance.ID]
	t := &trial{
		Call:   Call{Action: Launch, Next: &next, Image: m.Image, Tags: f.volumeTags(m)},
		member: m, unknown: slices.Clone(next.Launch.Unknown),
	}
	unknownIf := func(name string, is bool) bool {
		if is && !slices.Contains(t.unknown, name) {
			t.unknown = append(t.unknown, name)
		}
		return is
	}
	unknownIf("ami", next.AMI != m.Image.ID)
	if next.Templated && !slices.Contains(t.unknown, "launch_template") {
		return t // EC2 takes the rest from the template.
	}
	unknownIf("iam_instance_profile", next.Launch.Profile == "" && original.HasProfile)
	if unknownIf("instance_type", next.InstanceType == "") {
		next.InstanceType = m.Instance.Type
	}
	if len(next.Launch.Interfaces) == 0 {
		unknownIf("vpc_security_group_ids", len(next.Launch.Groups) == 0 && original.HasGroups)
		// EC2 takes groups by name only in the default VPC, and then no subnet.
		byName := slices.ContainsFunc(next.Launch.Groups, func(group string) bool { return !strings.HasPrefix(group, "sg-") })
		if unknownIf("subnet_id", next.Subnet == "" && !byName) {
			next.Subnet = m.Instance.Subnet
		}
	}
	return t
}

// volumeTags returns the tags that the provider gives a new instance's disks at the launch.
func (f *facts) volumeTags(m *Member) map[string]string {
	l, tags := m.Next.Launch, map[string]string{}
	// A default tag that the instance overrides is not in the plan, but the present root disk has it.
	for name, value := range f.disks[f.volumeAt(m, "")].Tags {
		setLater := slices.ContainsFunc(l.Disks, func(d guard.Disk) bool { return d.Device == "" && d.Tags[name] != "" })
		if _, onInstance := m.Next.Tags[name]; onInstance && !setLater {
			tags[name] = value
		}
	}
	maps.Copy(tags, l.DefaultTags)
	maps.Copy(tags, l.VolumeTags)
	return tags
}
