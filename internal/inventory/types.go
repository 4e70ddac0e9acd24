// Package inventory joins Terraform state with live EC2 into members and their volumes.
package inventory

import (
	"strings"
	"time"
)

// State is the part of a Terraform state that rotatord reads. It holds no secrets.
type State struct {
	Lineage     string
	Serial      uint64
	Instances   []StateInstance
	Attachments []Attachment
	Volumes     []StateVolume
}

// StateInstance is a managed aws_instance.
type StateInstance struct {
	Address string
	ID      string
	AMI     string
	Zone    string
	// PrivateIP outlasts a terminated instance, of which EC2 forgets it.
	PrivateIP string
	ARN       string // names the account and the region
	Provider  string // such as provider["registry.terraform.io/hashicorp/aws"].west
	Tainted   bool
	Deposed   bool
}

// StateVolume is a managed aws_ebs_volume.
type StateVolume struct {
	Address string
	ID      string
}

// Attachment is a managed aws_volume_attachment.
type Attachment struct {
	Address    string
	VolumeID   string
	InstanceID string
	Device     string
}

// Power is the state of an instance in EC2.
type Power string

const (
	Unseen       Power = "" // EC2 does not list it: long gone, or too new
	Pending      Power = "pending"
	Running      Power = "running"
	Stopping     Power = "stopping"
	Stopped      Power = "stopped"
	ShuttingDown Power = "shutting-down"
	Terminated   Power = "terminated"
)

// Instance is an instance as EC2 reports it.
type Instance struct {
	ID    string
	AMI   string
	Power Power
	// Reason is why it last stopped or ended, unless somebody asked for that.
	Reason       string
	Zone         string
	Subnet       string
	VPC          string
	PrivateIP    string
	Type         string
	Architecture string
	Spot         bool
	Launched     time.Time
	Tags         map[string]string
	RootDevice   string
	Disks        []Disk      // every EBS mapping but the root
	Interfaces   []Interface // the primary one first
}

// Impairment is why an instance's status checks do not all pass.
type Impairment struct {
	Text string
	// Host says that AWS's side has failed a check, and Guest that the operating
	// system has. With neither, a check has no result yet.
	Host, Guest bool
}

// Interface is a network interface of a live instance.
type Interface struct {
	ID           string
	AttachmentID string
	PrivateIP    string
	Index        int // 0 for the primary one
	// Launched says that it is deleted with the instance, as one that came with the launch is.
	Launched     bool
	SecondaryIPs []string
	// PublicIPs leaves out those that EC2 says are lent from its own pool.
	PublicIPs []string
}

// InstanceType is what EC2 says of a type such as t3.micro.
type InstanceType struct {
	LocalDisks bool
	BootModes  []string // "legacy-bios", "uefi" or both
	// Architectures lists those that an image for it may have.
	Architectures []string
}

// Alive reports whether the instance runs or could be started.
func (i Instance) Alive() bool {
	return i.Power != Unseen && i.Power != ShuttingDown && i.Power != Terminated
}

// Disk is a block device mapping of a live instance.
type Disk struct {
	Device              string
	VolumeID            string
	Status              string // attaching, attached or detaching
	DeleteOnTermination bool
}

// Volume is an EBS volume as EC2 reports it.
type Volume struct {
	ID      string
	State   string   // such as available or in-use
	Holders []Holder // more than one only with Multi-Attach
	Copied  bool     // it was made from a snapshot or another volume
	// Snapshot is the one that it was made from, if any.
	Snapshot string
}

// SnapshotSet names the snapshots of one member in one rotation.
type SnapshotSet struct{ Fleet, Member, Rotation string }

// Snapshot is one that rotatord made.
type Snapshot struct {
	ID       string
	Set      SnapshotSet
	VolumeID string
	Device   string // at which the member had that volume
	SizeGiB  int    // of the volume
	Started  time.Time
	State    string // pending, completed, archived or error
}

// Notice is an event that EC2 has scheduled for an instance, and has neither completed nor cancelled.
type Notice struct {
	InstanceID string
	Code       string // such as instance-retirement or system-reboot
	NotBefore  time.Time
}

// Holder is an instance that a volume is attached to.
type Holder struct {
	InstanceID string
	Status     string // attaching, attached, detaching or busy
}

// Attached is the Status of a Disk or a Holder once the volume is usable.
const Attached = "attached"

// Target is an instance's registration in a load balancer's target group.
type Target struct {
	Group string // the ARN
	ByIP  bool
	Port  int32
	// ServerID is set in a QUIC group, which takes no target without one.
	ServerID string
	// Problem says why the target is not serving. It is empty for a healthy
	// one, and where the group has no health to report.
	Problem  string
	Draining bool
}

// GroupName returns the name in the group's ARN, which ends in targetgroup/NAME/ID.
func (t Target) GroupName() string {
	if parts := strings.Split(t.Group, "/"); len(parts) == 3 {
		return parts[1]
	}
	return t.Group
}

// Member is one place in a fleet. Its key outlives its instances.
type Member struct {
	Key      string
	Address  string
	Provider string
	ARN      string
	Tainted  bool
	// Instance is what EC2 reports. If it reports nothing, only ID, AMI and
	// Zone are set, from the state.
	Instance    Instance
	Attachments []Attachment // its data volumes, by device
}

// Fleet is what the state and EC2 say of a fleet at one moment.
type Fleet struct {
	Members []Member // by key, numbers in their order
	State   State
	// Live holds the members' instances, the parked ones, and any others asked for.
	Live map[string]Instance
}
