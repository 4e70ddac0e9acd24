package proxy

import (
	"cmp"
	"slices"
	"time"
)

// status is a state that may still be on its way: via until a moment, then final.
type status struct {
	via   string
	until time.Time
	final string
}

func (s status) at(now time.Time) string {
	if now.Before(s.until) {
		return s.via
	}
	return s.final
}

type instance struct {
	zone, image string
	status      status
}

type volume struct {
	zone, key           string
	source              string // the volume whose data it began with, through any number of snapshots
	instance, device    string // of its latest attachment
	status              status // of that attachment
	data                bool   // neither a root disk nor one that the AMI brought
	deleteOnTermination bool
	deleted             bool
}

func (v *volume) heldBy(instanceID string, now time.Time) bool {
	return v.instance == instanceID && v.status.at(now) != "detached"
}

// model is what the proxy has learned from the calls that succeeded. Keeping it
// spares the rules a call upstream, which would lengthen the gaps being measured.
type model struct {
	instances map[string]*instance
	volumes   map[string]*volume
	sources   map[string]string // by snapshot: see volume
	roles     map[string]string // by instance profile
	outages   Outages
}

func newModel() *model {
	return &model{instances: map[string]*instance{}, volumes: map[string]*volume{}, sources: map[string]string{}, roles: map[string]string{}}
}

func (m *model) sourceOf(volumeID string) string { return cmp.Or(m.volumes[volumeID].source, volumeID) }

// disks returns the ids of the volumes on an instance, in order.
func (m *model) disks(instanceID string, now time.Time) []string {
	var ids []string
	for id, v := range m.volumes {
		if v.heldBy(instanceID, now) {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids
}

// launched notes the instances in an answer to RunInstances.
func (m *model) launched(answer *node, imageDevices []string, now time.Time, d Delays) {
	for _, item := range answer.all("instancesSet", "item") {
		id, zone := item.get("instanceId"), item.get("placement", "availabilityZone")
		m.instances[id] = &instance{zone, item.get("imageId"), status{"pending", now.Add(d.Pending), "running"}}
		for _, disk := range item.all("blockDeviceMapping", "item") {
			device := disk.get("deviceName")
			m.volumes[disk.get("ebs", "volumeId")] = &volume{
				zone: zone, instance: id, device: device, status: status{final: "attached"},
				data:                !slices.Contains(imageDevices, device),
				deleteOnTermination: disk.get("ebs", "deleteOnTermination") == "true",
			}
		}
	}
}

// note takes in the effect of any other call that succeeded.
func (m *model) note(c Call, answer response, now time.Time, d Delays) {
	volumeID := c.Params.Get("VolumeId")
	v := m.volumes[volumeID]
	switch {
	case c.Action == "CreateVolume":
		created := answer.tree()
		m.volumes[created.get("volumeId")] = &volume{
			zone: created.get("availabilityZone"), key: c.Params.Get("KmsKeyId"), status: status{final: "detached"}, data: true,
			source: m.sources[c.Params.Get("SnapshotId")],
		}
	case c.Action == "CreateSnapshot" && v != nil:
		m.sources[answer.tree().get("snapshotId")] = m.sourceOf(volumeID)
	case c.Action == "DeleteVolume" && v != nil:
		v.deleted = true
	case c.Action == "AttachVolume" && v != nil:
		v.instance, v.device, v.deleteOnTermination = c.Params.Get("InstanceId"), c.Params.Get("Device"), false
		v.status = status{"attaching", now.Add(d.Attaching), "attached"}
		m.endOutage(volumeID, now)
	case c.Action == "DetachVolume" && v != nil:
		m.beginOutage(volumeID, now)
		v.status = status{"detaching", now.Add(d.Detaching), "detached"}
	case c.Action == "ModifyInstanceAttribute":
		m.flagsChanged(c, now)
	default:
		for _, id := range c.List("InstanceId") {
			if i := m.instances[id]; i != nil {
				m.stateChanged(c.Action, id, i, now, d)
			}
		}
	}
}

func (m *model) stateChanged(action, id string, i *instance, now time.Time, d Delays) {
	disks := m.disks(id, now)
	switch {
	case action == "StartInstances" && i.status.final == "stopped":
		i.status = status{"pending", now.Add(d.Pending), "running"}
		for _, disk := range disks {
			m.endOutage(disk, now)
		}
	case action == "StopInstances" && i.status.final == "running":
		i.status = status{"stopping", now.Add(d.Stopping), "stopped"}
		for _, disk := range disks {
			m.beginOutage(disk, now)
		}
	case action == "TerminateInstances" && i.status.final != "terminated":
		i.status = status{"shutting-down", now.Add(d.ShuttingDown), "terminated"}
		for _, disk := range disks {
			m.beginOutage(disk, now)
			m.volumes[disk].status = status{final: "detached"}
			m.volumes[disk].deleted = m.volumes[disk].deleteOnTermination
		}
	}
}

func (m *model) flagsChanged(c Call, now time.Time) {
	flags := c.each("BlockDeviceMapping.%d.Ebs.DeleteOnTermination")
	devices := c.each("BlockDeviceMapping.%d.DeviceName")
	for _, disk := range m.disks(c.Params.Get("InstanceId"), now) {
		if n := slices.Index(devices, m.volumes[disk].device); n >= 0 && n < len(flags) {
			m.volumes[disk].deleteOnTermination = flags[n] == "true"
		}
	}
}
