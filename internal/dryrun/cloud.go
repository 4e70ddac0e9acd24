package dryrun

import (
	"context"

	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/image"
	"github.com/rotatord/rotatord/internal/inventory"
)

// Cloud makes the dry runs. What AWS says of a request is an Answer. An error
// says nothing of it: throttling, the network, or credentials that have expired.
type Cloud interface {
	Originals(ctx context.Context, instanceIDs []string) (map[string]Original, error)
	Disks(ctx context.Context, volumeIDs []string) (map[string]Disk, error)
	DryRun(ctx context.Context, call Call) (Answer, error)
	// Key describes a KMS key, given its id, its alias or an ARN.
	Key(ctx context.Context, id string) (Key, Answer, error)
	DryRunKey(ctx context.Context, action KeyAction, keyARN, account string) (Answer, error)
}

// Original is what the inventory leaves out of a member's present instance.
type Original struct {
	RootVolume string
	HasProfile bool
	HasGroups  bool // besides its VPC's default security group
}

// Disk is an EBS volume.
type Disk struct {
	Key  string // the ARN of the KMS key, if it is encrypted
	Tags map[string]string
}

// KeptTag marks each volume that a restore leaves outside Terraform's state.
const KeptTag = "rotatord:kept"

// Key is a KMS key.
type Key struct {
	ARN        string
	State      string // such as Enabled or PendingDeletion
	AWSManaged bool
}

// Action is a call of EC2, by the name that IAM has for it too.
type Action string

// The actions of a rotation.
const (
	Start     Action = "StartInstances"
	Monitor   Action = "MonitorInstances"
	Modify    Action = "ModifyInstanceAttribute"
	Tag       Action = "CreateTags"
	Untag     Action = "DeleteTags"
	Restore   Action = "CreateVolume"
	Attach    Action = "AttachVolume"
	Snapshot  Action = "CreateSnapshot"
	Launch    Action = "RunInstances"
	Stop      Action = "StopInstances"
	Detach    Action = "DetachVolume"
	Terminate Action = "TerminateInstances"
)

// KeyAction is a call that EC2 makes to KMS in its caller's name.
type KeyAction string

// The actions that an encrypted volume takes, as far as they can be tried without its ciphertext.
const (
	DataKey KeyAction = "kms:GenerateDataKeyWithoutPlaintext"
	Grant   KeyAction = "kms:CreateGrant"
)

// Call is one dry run. Its Action says which of the fields count.
type Call struct {
	Action    Action
	Instances []string
	Volume    inventory.Attachment

	Fleet, Member string            // of a snapshot
	Tags          map[string]string // of a disk, also for its snapshot; of a launch, those of all its disks

	// Of Restore, which makes a volume like Volume.
	SnapshotID string

	// Of Modify: this is set, or else the source and destination check is turned off.
	ShutdownBehavior string

	// Of a launch.
	Next  *guard.Object
	Image image.Image
}

// Answer is AWS's error code and its message. It is empty if the call succeeded, which no dry run should.
type Answer struct{ Code, Message string }
