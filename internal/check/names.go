package check

import "github.com/rotatord/rotatord/internal/guard"

// The names of the findings that this package makes.
const (
	InlineDisk            = "inline-disk"
	UnmanagedDisk         = "unmanaged-disk"
	DeleteOnTermination   = "delete-on-termination"
	InstanceStore         = "instance-store"
	MultiAttach           = "multi-attach"
	VariableShadowed      = "variable-shadowed"
	UndeclaredVariable    = "undeclared-variable"
	DeviceCollision       = "device-collision"
	RootTooSmall          = "root-too-small"
	ArchitectureMismatch  = "architecture-mismatch"
	BootModeMismatch      = "boot-mode-mismatch"
	ZoneNotFixed          = "zone-not-fixed"
	TerminationProtection = "termination-protection"
	StopProtection        = "stop-protection"
	PreventDestroy        = "prevent-destroy"
	CreateBeforeDestroy   = "create-before-destroy"
	SpotMember            = "spot-member"
	AutoScalingMember     = "auto-scaling-member"
	WrongAccountOrRegion  = "wrong-account-or-region"
	RemoteExecution       = "remote-execution"
	TerraformVersion      = "terraform-version"
	PlanFailed            = "plan-failed"

	SurgeParkingBlock = "surge-parking-block"
	SurgeProvisioner  = "surge-provisioner"
	SurgeFixedAddress = "surge-fixed-address"
	SurgeImportBlock  = "surge-import-block"

	CannotSurge       = "cannot-surge"
	StaleCheckout     = "stale-checkout"
	VolumeUnprotected = "volume-unprotected"
	NoMountCheck      = "no-mount-check"
	UserDataFormats   = "user-data-formats"
	AMIExtraDisks     = "ami-extra-disks"
	OldAMIGone        = "old-ami-gone"
	VolumeTags        = "volume-tags"
	TFVarsTracked     = "tfvars-tracked"
	TFVarsNotLoaded   = "tfvars-not-loaded"
)

// culprits names the argument or nested block that a finding's line points at.
// Other findings point at the resource.
var culprits = map[string]string{
	guard.VolumeZoneFromInstance: "availability_zone",
	guard.WrongAMI:               "ami",
	guard.StagingChangesPlan:     "ami",
	guard.AttachmentNotRestored:  "instance_id",

	InlineDisk:            "ebs_block_device",
	InstanceStore:         "instance_type",
	RootTooSmall:          "root_block_device",
	ArchitectureMismatch:  "instance_type",
	ZoneNotFixed:          "subnet_id",
	TerminationProtection: "disable_api_termination",
	StopProtection:        "disable_api_stop",
	PreventDestroy:        "lifecycle",
	CreateBeforeDestroy:   "lifecycle",
	SpotMember:            "instance_market_options",
	SurgeProvisioner:      "provisioner",
	SurgeFixedAddress:     "private_ip",
	StaleCheckout:         "ami",
	UserDataFormats:       "user_data",
	AMIExtraDisks:         "ebs_block_device",
	VolumeTags:            "volume_tags",
}
