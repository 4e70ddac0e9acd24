package rotation_test

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"time"

	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/image"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/rotation/port"
	"github.com/rotatord/rotatord/internal/slice"
)

// timeline is a value over time. Reading it a little in the past is eventual consistency.
type timeline[T comparable] []struct {
	from  time.Time
	value T
}

// set replaces whatever was to happen from a time on.
func (l *timeline[T]) set(from time.Time, value T) {
	for len(*l) > 0 && !(*l)[len(*l)-1].from.Before(from) {
		*l = (*l)[:len(*l)-1]
	}
	*l = append(*l, timeline[T]{{from, value}}...)
}

func (l timeline[T]) at(t time.Time) (value T) {
	for _, entry := range l {
		if !entry.from.After(t) {
			value = entry.value
		}
	}
	return value
}

type instance struct {
	inventory.Instance
	power         timeline[inventory.Power]
	target        timeline[string] // "", "healthy" or "draining"
	sickUntil     time.Time
	born          time.Time // Launched moves with every start
	stoppedByHand bool
	halted        bool   // before_stop has stopped its service
	script        string // its user data, which may name its volumes

	// The rest is for the oracle.
	hooked      time.Time // when before_stop first ran, unless it has been back since
	joined      bool      // after_attach has run
	givenUp     bool      // its batch was turned back before that
	suspect     bool      // it has failed for a reason of its own
	hooksBefore int       // how many hooks had run at its launch
	held        []string  // the volumes that it has ever had
}

type volume struct {
	id, member, device string
	slot               string // the first volume at its place, which names its addresses
	source             string // the snapshot that it was made from
	kept               string // its label
	holder             timeline[inventory.Holder]
	unsaved            bool      // it left its instance with no snapshot of the last write
	backedUp           time.Time // until then, a backup's snapshot leaves no room for another
}

type cloud struct {
	instances  []*instance
	volumes    []*volume
	snapshots  []inventory.Snapshot
	notices    []inventory.Notice
	withdrawn  []string                    // deregistered AMIs
	extraDisks map[string][]inventory.Disk // that Terraform does not know of, by instance
	standbys   map[string]string           // what the target group says of sound members, by key
}

func (c *cloud) instance(id string) *instance {
	if i := slices.IndexFunc(c.instances, func(in *instance) bool { return in.ID == id }); i >= 0 {
		return c.instances[i]
	}
	return &instance{}
}

func (c *cloud) volume(id string) *volume {
	return c.volumes[slices.IndexFunc(c.volumes, func(v *volume) bool { return v.id == id })]
}

func (w *world) alive(in *instance) bool {
	return inventory.Instance{Power: in.power.at(w.now)}.Alive()
}

// well is what the member's own checks would say.
func (w *world) well(in *instance) bool {
	return in.power.at(w.now) == inventory.Running && !w.bad(in) && in.Type != brokenCode && !in.halted && !w.now.Before(in.sickUntil)
}

// bad reports whether an instance is sick because of its image.
func (w *world) bad(in *instance) bool {
	return in.AMI == targetAMI && (w.badOn == "*" || w.badOn == in.Tags["Name"]) && !w.now.Before(in.born.Add(w.badAfter))
}

// The actions below follow EC2's rules, for rotatord and Terraform alike.

func (w *world) launch(m member, ami string) (*instance, error) {
	ip := fmt.Sprintf("192.0.2.%d", len(w.instances))
	if w.fixedIP {
		ip = "fixed-" + m.key
		if slices.ContainsFunc(w.instances, func(in *instance) bool { return in.PrivateIP == ip && in.power.at(w.now) != inventory.Terminated }) {
			return nil, errors.New("InvalidIPAddress.InUse")
		}
	}
	if slices.Contains(w.withdrawn, ami) {
		return nil, errors.New("InvalidAMIID.Unavailable")
	}
	in := &instance{born: w.now, hooksBefore: len(w.hooksRun), Instance: inventory.Instance{
		ID: fmt.Sprintf("i-%s%d", m.key, len(w.instances)), AMI: ami, Zone: m.zone, Subnet: m.zone, PrivateIP: ip, Type: w.code,
		Launched: w.now, Tags: map[string]string{"Name": m.key},
	}}
	w.transition(in, inventory.Pending, inventory.Running)
	w.instances = append(w.instances, in)
	return in, nil
}

func (w *world) transition(in *instance, via, to inventory.Power) {
	in.power.set(w.now, via)
	in.power.set(w.now.Add(w.delay), to)
}

func (w *world) boot(in *instance) {
	in.Launched, in.halted, in.hooked = w.now, false, time.Time{}
	w.transition(in, inventory.Pending, inventory.Running)
}

func (w *world) stopInstance(in *instance) error {
	switch in.power.at(w.now) {
	case inventory.Running:
		w.checkStop(in)
		w.transition(in, inventory.Stopping, inventory.Stopped)
	case inventory.Stopping, inventory.Stopped:
	default:
		return errors.New("IncorrectInstanceState")
	}
	return nil
}

func (w *world) terminateInstance(in *instance) {
	if !w.alive(in) {
		return
	}
	w.checkTermination(in)
	w.transition(in, inventory.ShuttingDown, inventory.Terminated)
	in.target.set(w.now, "")
	for _, v := range w.volumes {
		if v.holder.at(w.now).InstanceID == in.ID {
			v.holder.set(w.now.Add(w.delay), inventory.Holder{})
		}
	}
}

func (w *world) detachVolume(v *volume, in *instance) {
	if v.holder.at(w.now).InstanceID == in.ID {
		w.checkDetach(v, in)
		v.holder.set(w.now, inventory.Holder{InstanceID: in.ID, Status: "detaching"})
		v.holder.set(w.now.Add(w.delay), inventory.Holder{})
	}
}

func (w *world) attachVolume(v *volume, in *instance) error {
	switch holder, power := v.holder.at(w.now), in.power.at(w.now); {
	case in.ID == "":
		return errors.New("InvalidInstanceID.NotFound")
	case holder.InstanceID == in.ID && holder.Status != "detaching":
	case holder.InstanceID != "":
		return errors.New("VolumeInUse")
	case slices.ContainsFunc(w.volumes, func(o *volume) bool { return o.slot == v.slot && o.holder.at(w.now).InstanceID == in.ID }):
		return errors.New("InvalidParameterValue: the device is taken")
	case power != inventory.Running && power != inventory.Stopped:
		return errors.New("IncorrectState")
	default:
		w.checkAttach(v, in)
		v.holder.set(w.now, inventory.Holder{InstanceID: in.ID, Status: "attaching"})
		v.holder.set(w.now.Add(w.delay), inventory.Holder{InstanceID: in.ID, Status: inventory.Attached})
	}
	return nil
}

func (w *world) registerTarget(in *instance) error {
	if in.power.at(w.now) != inventory.Running {
		return errors.New("InvalidTarget")
	}
	in.target.set(w.now, "healthy")
	return nil
}

// What follows is port.Cloud.

// read is a call that changes nothing. It returns the time whose world it shows.
func (w *world) read(ctx context.Context) (time.Time, error) {
	w.now = w.now.Add(50 * time.Millisecond)
	if w.chance("throttling", w.faults.throttle) {
		return w.now, errors.New("RequestLimitExceeded")
	}
	return w.now.Add(-w.lag), ctx.Err()
}

// call is one that changes something.
func (w *world) call(ctx context.Context, action string, ids []string, change func() error) error {
	if _, err := w.read(ctx); err != nil {
		return err
	}
	return w.effect(ctx, action+" "+strings.Join(ids, " "), func() error {
		w.checkIntent(action)
		if err := change(); err != nil || !w.chance("lost answer", w.faults.lostAnswer) {
			return err
		}
		return errors.New("connection reset")
	})
}

func (w *world) describe(ctx context.Context, keep func(*instance) bool) (found []inventory.Instance, err error) {
	shown, err := w.read(ctx)
	if err != nil {
		return nil, err
	}
	for _, in := range w.instances {
		out := in.Instance
		if out.Power = in.power.at(shown); out.Power == inventory.Unseen || !keep(in) {
			continue
		}
		for _, v := range w.volumes {
			if holder := v.holder.at(shown); holder.InstanceID == in.ID {
				out.Disks = append(out.Disks, inventory.Disk{Device: v.device, VolumeID: v.id, Status: holder.Status})
			}
		}
		out.Disks = append(out.Disks, w.extraDisks[in.ID]...)
		found = append(found, out)
	}
	return found, nil
}

func (w *world) Instances(ctx context.Context, ids []string) ([]inventory.Instance, error) {
	return w.describe(ctx, func(in *instance) bool { return slices.Contains(ids, in.ID) })
}

func (w *world) InstancesOf(ctx context.Context, amis []string) ([]inventory.Instance, error) {
	return w.describe(ctx, func(in *instance) bool { return slices.Contains(amis, in.AMI) })
}

func (w *world) Volumes(ctx context.Context, ids []string) (found []inventory.Volume, err error) {
	shown, err := w.read(ctx)
	for _, id := range ids {
		v := inventory.Volume{ID: id, State: "available", Snapshot: w.volume(id).source}
		if holder := w.volume(id).holder.at(shown); holder.InstanceID != "" {
			v.Holders = append(v.Holders, holder)
		}
		found = append(found, v)
	}
	return found, err
}

// amis are oldest first.
var amis = []string{"ami-older", oldAMI, targetAMI, "ami-newer"}

func (w *world) image(id string) image.Image {
	return image.Image{ID: id, State: image.Available, Created: time.Unix(int64(slices.Index(amis, id)+1), 0)}
}

func (w *world) Images(ctx context.Context, ids []string) (found []image.Image, err error) {
	for _, id := range ids {
		if slices.Contains(amis, id) && !slices.Contains(w.withdrawn, id) {
			found = append(found, w.image(id))
		}
	}
	_, err = w.read(ctx)
	return found, err
}

func (w *world) Newest(ctx context.Context, rejected []string) (image.Choice, error) {
	_, err := w.read(ctx)
	if w.job != "" {
		return image.Choice{PassedOver: []image.PassedOver{{ID: targetAMI, Reason: "is too young"}}}, err
	}
	if slices.Contains(rejected, targetAMI) {
		return image.Choice{PassedOver: []image.PassedOver{{ID: targetAMI, Reason: "was rejected"}}}, err
	}
	return image.Choice{Image: w.image(targetAMI)}, err
}

func (w *world) Inspect(ctx context.Context, in port.Inspection) ([]guard.Finding, error) {
	return in.Findings, ctx.Err()
}

func (w *world) Impaired(ctx context.Context, ids []string) (map[string]inventory.Impairment, error) {
	shown, err := w.read(ctx)
	impaired := map[string]inventory.Impairment{}
	for _, id := range ids {
		if w.instance(id).power.at(shown) != inventory.Running {
			impaired[id] = inventory.Impairment{Text: "no status"}
		}
	}
	return impaired, err
}

func (w *world) each(ctx context.Context, action string, ids []string, change func(*instance) error) error {
	return w.call(ctx, action, ids, func() (err error) {
		for _, id := range ids {
			err = errors.Join(err, change(w.instance(id)))
		}
		return err
	})
}

func (w *world) Stop(ctx context.Context, ids []string) error {
	return w.each(ctx, "stop", ids, w.stopInstance)
}

func (w *world) Start(ctx context.Context, ids []string) error {
	return w.each(ctx, "start", ids, func(in *instance) error {
		switch in.power.at(w.now) {
		case inventory.Stopped:
			w.boot(in)
		case inventory.Pending, inventory.Running:
		default:
			return errors.New("IncorrectInstanceState")
		}
		return nil
	})
}

func (w *world) Terminate(ctx context.Context, ids []string) error {
	return w.each(ctx, "terminate", ids, func(in *instance) error { w.terminateInstance(in); return nil })
}

func (w *world) Detach(ctx context.Context, volumeID, instanceID string) error {
	return w.each(ctx, "detach", []string{instanceID}, func(in *instance) error { w.detachVolume(w.volume(volumeID), in); return nil })
}

func (w *world) Attach(ctx context.Context, volumeID, instanceID, _ string) error {
	return w.each(ctx, "attach", []string{instanceID}, func(in *instance) error { return w.attachVolume(w.volume(volumeID), in) })
}

func (w *world) Targets(ctx context.Context, of []inventory.Instance) (map[string][]inventory.Target, error) {
	shown, err := w.read(ctx)
	targets := map[string][]inventory.Target{}
	for _, in := range of {
		switch w.instance(in.ID).target.at(shown) {
		case "healthy":
			targets[in.ID] = []inventory.Target{{Group: group, Problem: w.standbys[in.Tags["Name"]]}}
		case "draining":
			targets[in.ID] = []inventory.Target{{Group: group, Draining: true, Problem: "draining"}}
		}
	}
	return targets, err
}

func (w *world) Register(ctx context.Context, in inventory.Instance, _ inventory.Target) error {
	return w.each(ctx, "register", []string{in.ID}, w.registerTarget)
}

func (w *world) Deregister(ctx context.Context, in inventory.Instance, _ inventory.Target) error {
	return w.each(ctx, "deregister", []string{in.ID}, func(in *instance) error {
		if in.target.at(w.now) == "healthy" {
			w.checkTakingOut(in)
			in.target.set(w.now, "draining")
			in.target.set(w.now.Add(w.delay), "")
		}
		return nil
	})
}

func (w *world) Snapshot(ctx context.Context, set inventory.SnapshotSet, volumes []inventory.Attachment) error {
	return w.call(ctx, "snapshot", inventory.VolumeIDs(volumes), func() error {
		for _, a := range volumes {
			if w.now.Before(w.volume(a.VolumeID).backedUp) {
				return errors.New("ConcurrentSnapshotLimitExceeded")
			}
			id := "snap-" + set.Rotation + "-" + a.VolumeID
			if !slices.ContainsFunc(w.snapshots, func(s inventory.Snapshot) bool { return s.ID == id }) {
				w.checkSnapshot(w.volume(a.VolumeID))
				w.snapshots = append(w.snapshots, inventory.Snapshot{ID: id, Set: set, VolumeID: a.VolumeID, Device: a.Device, SizeGiB: 10, Started: w.now, State: "completed"})
			}
		}
		return nil
	})
}

func (w *world) Snapshots(ctx context.Context, _ string, volumeIDs []string) ([]inventory.Snapshot, error) {
	_, err := w.read(ctx)
	return slice.Filter(w.snapshots, func(s inventory.Snapshot) bool { return slices.Contains(volumeIDs, s.VolumeID) }), err
}

func (w *world) DeleteSnapshot(ctx context.Context, id string) error {
	return w.effect(ctx, "delete "+id, func() error {
		w.snapshots = slices.DeleteFunc(w.snapshots, func(s inventory.Snapshot) bool { return s.ID == id })
		return nil
	})
}

func (w *world) SnapshotsInTheWay(ctx context.Context, volumeIDs []string) (pending []string, err error) {
	for _, id := range volumeIDs {
		if w.now.Before(w.volume(id).backedUp) {
			pending = append(pending, "snap-backup of "+id)
		}
	}
	return pending, ctx.Err()
}

func (w *world) Notices(ctx context.Context) ([]inventory.Notice, error) {
	_, err := w.read(ctx)
	w.happened["look for notices"]++
	return w.notices, err
}

func (w *world) MakeVolume(ctx context.Context, snapshotID, like, kept string) (string, error) {
	// The id stands for the client token.
	id := fmt.Sprintf("%s-%x", w.volume(like).slot, crc32.ChecksumIEEE([]byte(snapshotID+kept)))
	err := w.call(ctx, "make", []string{id}, func() error {
		if !slices.ContainsFunc(w.volumes, func(v *volume) bool { return v.id == id }) {
			old := w.volume(like)
			w.volumes = append(w.volumes, &volume{id: id, member: old.member, device: old.device, slot: old.slot, source: snapshotID, kept: kept})
		}
		return nil
	})
	return id, err
}

func (w *world) Keep(ctx context.Context, volumeID, kept string) error {
	return w.call(ctx, "label", []string{volumeID, kept}, func() error { w.volume(volumeID).kept = kept; return nil })
}

func (w *world) KeptVolumes(ctx context.Context, kept string) ([]inventory.Volume, error) {
	labelled := slice.Filter(w.volumes, func(v *volume) bool { return v.kept == kept })
	return w.Volumes(ctx, slice.Map(labelled, func(v *volume) string { return v.id }))
}

// slots returns the first volume at each of a member's places; for "", at every place.
func (w *world) slots(key string) []*volume {
	return slice.Filter(w.volumes, func(v *volume) bool { return v.id == v.slot && (key == "" || v.member == key) })
}

// filled reports whether an instance has some volume at each of its member's places.
func (w *world) filled(in *instance, has func(inventory.Holder) bool) bool {
	return !slices.ContainsFunc(w.volumes, func(slot *volume) bool {
		return slot.member == in.Tags["Name"] && slot.id == slot.slot &&
			!slices.ContainsFunc(w.volumes, func(v *volume) bool {
				return v.slot == slot.id && v.holder.at(w.now).InstanceID == in.ID && has(v.holder.at(w.now))
			})
	})
}
