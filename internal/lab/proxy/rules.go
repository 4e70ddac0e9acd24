package proxy

import (
	"fmt"
	"regexp"
	"strings"
	"time"
)

// verdict is what the rules say of a call. The zero value lets it pass.
type verdict struct {
	refusal   *Error // what EC2 would answer
	violation string
}

// refuse is for calls that EC2 rejects and that no correct program makes.
func refuse(code, message string) verdict { return verdict{badRequest(code, message), message} }

// decline is for calls that EC2 rejects, and that a correct program may make all
// the same: a repeat, or one that comes a moment early.
func decline(code, message string) verdict { return verdict{refusal: badRequest(code, message)} }

// judge applies the rules. Ids that the model lacks are left for upstream to reject.
func (m *model) judge(c Call, now time.Time) verdict {
	id := c.Params.Get("VolumeId")
	v := m.volumes[id]
	switch {
	case v != nil && v.deleted:
		return decline("InvalidVolume.NotFound", fmt.Sprintf("The volume '%s' does not exist.", id))
	case c.Action == "AttachVolume" && v != nil:
		return m.judgeAttach(c, id, v, now)
	case c.Action == "DetachVolume" && v != nil:
		return m.judgeDetach(c, id, v, now)
	case c.Action == "DeleteVolume" && v != nil && v.status.at(now) != "detached":
		return refuse("VolumeInUse", fmt.Sprintf("Volume %s is currently attached to %s", id, v.instance))
	case c.Action == "DeleteVolume" && v != nil && v.data:
		return verdict{violation: "deletes data volume " + id}
	case c.Action == "TerminateInstances":
		return m.judgeTerminate(c, now)
	case c.Action == "StopInstances":
		return m.requireState(c, now, "stopped", "running stopping stopped")
	case c.Action == "StartInstances":
		return m.requireState(c, now, "started", "stopped pending running")
	}
	return verdict{}
}

func (m *model) judgeAttach(c Call, id string, v *volume, now time.Time) verdict {
	instanceID, device := c.Params.Get("InstanceId"), c.Params.Get("Device")
	i := m.instances[instanceID]
	if i == nil {
		return verdict{}
	}
	inUse, notRunning := id+" is already attached to an instance", fmt.Sprintf("Instance '%s' is not 'running'.", instanceID)
	switch state := i.status.at(now); {
	case v.heldBy(instanceID, now), v.status.at(now) == "detaching":
		return decline("VolumeInUse", inUse)
	case v.status.at(now) != "detached":
		return refuse("VolumeInUse", inUse)
	case i.status.final == "terminated":
		return refuse("IncorrectState", notRunning)
	case state != "running" && state != "stopped":
		return decline("IncorrectState", notRunning)
	case v.zone != i.zone:
		return refuse("InvalidVolume.ZoneMismatch", fmt.Sprintf("The volume '%s' is not in the same availability zone as instance '%s'", id, instanceID))
	}
	for _, disk := range m.disks(instanceID, now) {
		if slot(m.volumes[disk].device) == slot(device) {
			return refuse("InvalidParameterValue", fmt.Sprintf("Invalid value '%s' for unixDevice. Attachment point %[1]s is already in use", device))
		}
	}
	return verdict{}
}

var devicePrefix = regexp.MustCompile(`^(/dev/)?(sd|xvd)`)

// slot reduces the names of one attachment point (sdf, /dev/sdf, /dev/xvdf) to one.
func slot(device string) string { return devicePrefix.ReplaceAllString(device, "") }

func (m *model) judgeDetach(c Call, id string, v *volume, now time.Time) verdict {
	named, device := c.Params.Get("InstanceId"), c.Params.Get("Device")
	switch {
	case v.status.at(now) == "detached":
		return decline("IncorrectState", fmt.Sprintf("Volume '%s' is in the 'available' state.", id))
	case named != "" && named != v.instance:
		return refuse("InvalidAttachment.NotFound", fmt.Sprintf("Volume '%s' can not be detached from '%s' because it is not attached to it.", id, named))
	case device != "" && device != v.device:
		return refuse("InvalidAttachment.NotFound", fmt.Sprintf("The volume %s is not attached to instance %s as device %s", id, v.instance, device))
	case v.status.at(now) == "detaching":
		return decline("IncorrectState", fmt.Sprintf("Volume '%s' is in the 'detaching' state.", id))
	}
	// EC2 allows this, and the filesystem pays for it.
	if i := m.instances[v.instance]; i != nil && i.status.at(now) != "stopped" {
		return verdict{violation: fmt.Sprintf("detaches %s from %s, which is %s", id, v.instance, i.status.at(now))}
	}
	return verdict{}
}

func (m *model) judgeTerminate(c Call, now time.Time) verdict {
	var lost []string
	for _, id := range c.List("InstanceId") {
		for _, disk := range m.disks(id, now) {
			if v := m.volumes[disk]; v.data && v.deleteOnTermination {
				lost = append(lost, disk)
			}
		}
	}
	if len(lost) == 0 {
		return verdict{}
	}
	return verdict{violation: "deletes data volume " + strings.Join(lost, ", ") + " through DeleteOnTermination"}
}

func (m *model) requireState(c Call, now time.Time, verb, allowed string) verdict {
	for _, id := range c.List("InstanceId") {
		if i := m.instances[id]; i != nil && !strings.Contains(allowed, i.status.at(now)) {
			return decline("IncorrectInstanceState", fmt.Sprintf("The instance '%s' is not in a state from which it can be %s.", id, verb))
		}
	}
	return verdict{}
}

// graviton matches the instance types with Arm processors: a1.large, t4g.micro, c7gn.xlarge.
var graviton = regexp.MustCompile(`^(a1|[a-z]+\d+g[a-z]*)\.`)

// judgeLaunch holds RunInstances against upstream's description of its image, nil if it has none.
func judgeLaunch(c Call, image *node) verdict {
	id := c.Params.Get("ImageId")
	if image == nil {
		return refuse("InvalidAMIID.NotFound", fmt.Sprintf("The image id '[%s]' does not exist", id))
	}
	if state := image.get("imageState"); state != "available" {
		return refuse("InvalidAMIID.Unavailable", fmt.Sprintf("The image id '[%s]' is %s", id, state))
	}
	architecture := "x86_64"
	if graviton.MatchString(c.Params.Get("InstanceType")) {
		architecture = "arm64"
	}
	if built := image.get("architecture"); built != architecture {
		return refuse("InvalidParameterValue", fmt.Sprintf("The architecture '%s' of the specified instance type does not match the architecture '%s' of the specified AMI.", architecture, built))
	}
	return verdict{}
}
