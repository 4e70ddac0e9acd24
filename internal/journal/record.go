// Package journal saves the progress of rotations, and the locks that keep two
// of them off one Terraform state.
package journal

import (
	"time"
)

// Rotation is the saved intent and progress of an open rotation.
type Rotation struct {
	ID      string    `json:"id"`
	Target  string    `json:"target"`
	By      string    `json:"by"`
	Started time.Time `json:"started"`
	// Purpose says what the rotation is for. Unless that is an image, it has neither a Target nor a Previous.
	Purpose Purpose `json:"purpose,omitempty"`
	// Previous is the new variable's value to go back to.
	Previous string `json:"previous"`
	// Rollback says that the rotation takes members off Target, each to its AMI in From.
	Rollback bool              `json:"back,omitempty"`
	From     map[string]string `json:"from,omitempty"`
	// Ahead lists the members that run a newer image than Target, and stay on it.
	Ahead []string `json:"ahead,omitempty"`
	// Marked lists the members that are due whatever AMI they run.
	Marked map[string]Mark `json:"marked,omitempty"`
	// Outdated lists the instances that a plain apply would have changed when the last preflight planned one.
	Outdated []Outdated `json:"outdated,omitempty"`
	Restore  *Restore   `json:"restore,omitempty"`
	// Roster lists the members that the last preflight found. A refresh drops one
	// that has died from the state, and it must still count as out.
	Roster []Listed `json:"roster,omitempty"`
	// Only and Until are --member, and the value of Batches at which --batches ends.
	Only  []string `json:"only,omitempty"`
	Until *int     `json:"until,omitempty"`
	// Anytime lets batches start outside the maintenance windows.
	Anytime bool `json:"anytime,omitempty"`
	// Ending is how the rotation ends once its last batch is undone.
	Ending *Hold `json:"ending,omitempty"`

	// Baseline is what a plan showed before the rotation, and Rehearsed what
	// the rotation as a whole adds to that.
	Baseline  Changes `json:"baseline,omitempty"`
	Rehearsed Changes `json:"rehearsed,omitempty"`
	// StaleOutputs says that the baseline had output changes of its own.
	StaleOutputs bool `json:"stale_outputs,omitempty"`

	// Written is what tfvars held after rotatord's last write, and Writing is
	// the write that it has begun. Anything else in the file is a person's edit.
	Written Values  `json:"written"`
	Writing *Values `json:"writing,omitempty"`
	// Published is what the remote may still hold after an urgent write, and so
	// what another host that takes over would find.
	Published *Values `json:"published,omitempty"`

	Batch   *Batch    `json:"batch,omitempty"`
	Batches int       `json:"batches"` // finished
	Undone  int       `json:"undone,omitempty"`
	Rotated []Rotated `json:"rotated,omitempty"`
	// VainStops counts the attempts since the last finished batch that stopped a member in vain.
	VainStops int `json:"setbacks,omitempty"`
	// Unproven says that something has changed since a full plan last showed convergence.
	Unproven bool  `json:"unproven,omitempty"`
	Approved bool  `json:"approved,omitempty"`
	Hold     *Hold `json:"hold,omitempty"`

	// Disposable lists the members' other disks, which the checks found may be lost.
	Disposable []string `json:"disposable,omitempty"`
	// LockIDs lists the Terraform state locks that rotatord may have left behind.
	LockIDs []string `json:"lock_ids,omitempty"`
}

// Purpose is what a rotation is for.
type Purpose string

const (
	ToImage   Purpose = ""        // moves members to an image, or off one
	ToReplace Purpose = "replace" // gives the marked members new instances, on the AMIs that they run
	ToRestore Purpose = "restore" // gives one member a new instance, and volumes made from snapshots
)

// Outdated is a member's instance that is not as the code has it.
type Outdated struct {
	Key      string `json:"key"`
	Address  string `json:"address"`
	Instance string `json:"instance"`
	// Arguments names what has changed in the code. It is empty if the instance is only tainted or gone.
	Arguments []string `json:"arguments,omitempty"`
	// Restarts says that a plain apply would stop or replace the instance.
	Restarts bool `json:"restarts,omitempty"`
}

// Restore is a member's way back to the data of a snapshot set.
type Restore struct {
	Member string `json:"member"`
	// Set is the id of the rotation that took the snapshots, at Taken.
	Set   string    `json:"set"`
	Taken time.Time `json:"taken"`
	Swaps []Swap    `json:"swaps"`
}

// Swap is one volume of a restore.
type Swap struct {
	Address  string `json:"address"` // of its aws_ebs_volume
	Device   string `json:"device"`
	Snapshot string `json:"snapshot_id"`
	// Original is the volume that the member had. Restored is the one made from Snapshot, once it exists.
	Original string `json:"original_volume_id"`
	Restored string `json:"restored_volume_id,omitempty"`
}

// Reason is why a member is due for a new instance.
type Reason string

const (
	ForImage   Reason = "image"
	OnRequest  Reason = "request"
	ForCode    Reason = "code"
	ForItsHost Reason = "retirement"
	ForItsData Reason = "restore"
)

// Mark makes a member due for as long as it has this instance.
type Mark struct {
	Reason   Reason `json:"reason"`
	Instance string `json:"instance"`
}

// Listed is a member in a roster.
type Listed struct {
	Key string `json:"key"`
	// Addresses lists its instance, and then its attachments.
	Addresses []string `json:"addresses"`
}

// Step names one idempotent action of a rotation.
type Step string

// Batch is the members that are being moved now.
type Batch struct {
	Number   int       `json:"number"`
	Strategy string    `json:"strategy"`
	Started  time.Time `json:"started"`
	Moves    []Move    `json:"moves"`
	// Doing is saved before its step starts. Done is the last step that ended.
	Doing Step `json:"doing,omitempty"`
	Done  Step `json:"done,omitempty"`
	// Undo says why the batch is going back to where it started.
	Undo string `json:"undo,omitempty"`
	// Mends says that it does so from the start, as its members were down.
	Mends bool `json:"mends,omitempty"`
	// Touched says that a member may have been taken out of service.
	Touched bool `json:"touched,omitempty"`
	// Away says that they are not back yet, and Hooked that before_stop has begun on them.
	Away   bool `json:"away,omitempty"`
	Hooked bool `json:"hooked,omitempty"`
	// OutAlready says that the leaving instances did not serve when the gate last waited for them.
	OutAlready bool `json:"out_already,omitempty"`
	// Sick says that the members were out of service before the batch, so that no image is blamed for them.
	Sick bool `json:"sick,omitempty"`
	// BakeUntil is set when the bake begins.
	BakeUntil time.Time `json:"bake_until,omitzero"`
	// Loose lists detached volumes whose member only Terraform knows, after a journal was lost.
	Loose []string `json:"loose,omitempty"`
	// Changes is what a surge's rehearsal showed besides the instances.
	Changes Changes `json:"changes,omitempty"`
	// Launches lists the applies that may have left an instance outside the state.
	Launches []Launch `json:"launches,omitempty"`
}

// Move is one member's part in a batch.
type Move struct {
	Key     string `json:"key"`
	Address string `json:"address"`
	FromAMI string `json:"from_ami"`
	ToAMI   string `json:"to_ami"`
	// Reason is empty if the member moves for its image.
	Reason Reason `json:"reason,omitempty"`
	// Original is the instance that the member had when the batch began.
	Original   string        `json:"original"`
	OriginalIP string        `json:"original_ip,omitempty"`
	Volumes    Volumes       `json:"volumes,omitempty"`
	Targets    Registrations `json:"targets,omitempty"`

	// Swaps is the restore's, and Discarded the instance that it had launched when it was turned back.
	Swaps     []Swap `json:"swaps,omitempty"`
	Discarded string `json:"discarded,omitempty"`

	Node Node `json:"node,omitzero"`

	// Joined is the instance that was last seen with the volumes.
	Joined string `json:"joined,omitempty"`

	Out      time.Time `json:"out,omitzero"` // when the drain began
	Stopped  time.Time `json:"stopped,omitzero"`
	Attached time.Time `json:"attached,omitzero"`
	Healthy  time.Time `json:"healthy,omitzero"`
}

// Node is who a member is in its cluster. It is empty without a service.
type Node struct {
	Cluster string `json:"cluster,omitempty"`
	ID      string `json:"id,omitempty"`
	// Addresses lists those of its instances that the cluster may know it by.
	Addresses []string `json:"addresses,omitempty"`
	// Version is the original's, if data that a newer one has opened refuses it. Raised says that one has.
	Version string `json:"version,omitempty"`
	Raised  string `json:"raised,omitempty"`
}

// Launch is what it takes to recognise the instances of an apply that was
// killed before it could record them.
type Launch struct {
	At    time.Time    `json:"at"`
	Specs []LaunchSpec `json:"specs"`
	// Known lists the instances that matched before the apply.
	Known []string `json:"known,omitempty"`
}

// LaunchSpec is a planned instance. An empty Subnet matches any.
type LaunchSpec struct {
	AMI    string            `json:"ami"`
	Subnet string            `json:"subnet,omitempty"`
	Tags   map[string]string `json:"tags,omitempty"`
	// Disks lists the devices of its inline disks.
	Disks []string `json:"disks,omitempty"`
}

// Rotated is a member whose batch has finished.
type Rotated struct {
	Key         string `json:"key"`
	FromAMI     string `json:"from_ami"`
	ToAMI       string `json:"to_ami"`
	OldInstance string `json:"old_instance"`
	NewInstance string `json:"new_instance"`
	// Reason is empty if the member has moved for its image.
	Reason Reason `json:"reason,omitempty"`
	// Gap runs from the stop until the volumes were seen attached again, and
	// Out from the drain until the member was healthy.
	Gap time.Duration `json:"gap_ns"`
	Out time.Duration `json:"out_ns"`
	// Raised says how the service's version rose, if the member's data now refuses the old one.
	Raised string `json:"raised,omitempty"`
}

// PendingRequest is what a person asked of a rotation that another process may be running.
type PendingRequest struct {
	// Pause holds the fleet, whatever its rotation, until it is resumed.
	Pause bool `json:"pause,omitempty"`
	// Resume, Cancel and Rollback are meant for the rotation with this id only.
	Rotation string `json:"rotation,omitempty"`
	Resume   bool   `json:"resume,omitempty"`
	Cancel   bool   `json:"cancel,omitempty"`
	Rollback bool   `json:"rollback,omitempty"`
	By       string `json:"by,omitempty"`
	// Serial counts the requests, so that a run takes away only the one that it has seen.
	Serial int `json:"serial,omitempty"`
}
