package guard

// The names of findings. Each is stable, and has a section in docs/findings.md.
const (
	VolumeDestroyed        = "volume-destroyed"
	VolumeZoneFromInstance = "volume-zone-from-instance"
	DeferredDataSource     = "deferred-data-source"
	InlineDisk             = "inline-disk"
	UnmanagedDisk          = "unmanaged-disk"
	DeleteOnTermination    = "delete-on-termination"
	InstanceStore          = "instance-store"
	MultiAttach            = "multi-attach"
	ProductCode            = "product-code"
	AttachmentNotRestored  = "attachment-not-restored"
	AttachmentChanged      = "attachment-changed"
	ZoneNotFixed           = "zone-not-fixed"
	ZoneChanges            = "zone-changes"

	SnapshotsUnusable = "snapshots-unusable"
	VolumeFixed       = "volume-fixed"

	UserDataFormats    = "user-data-formats"
	ProvisionerFormats = "provisioner-formats"
	Provisioner        = "provisioner"
	ProgramMissing     = "program-missing"

	WrongAMI           = "wrong-ami"
	StagingChangesPlan = "staging-changes-plan"
	VariableShadowed   = "variable-shadowed"
	UndeclaredVariable = "undeclared-variable"

	NoImage              = "no-image"
	ImageUnavailable     = "image-unavailable"
	ImageNotAllowed      = "image-not-allowed"
	InstanceTypeExcluded = "instance-type-excluded"
	ArchitectureMismatch = "architecture-mismatch"
	BootModeMismatch     = "boot-mode-mismatch"
	RootTooSmall         = "root-too-small"
	DeviceCollision      = "device-collision"
	AMIExtraDisks        = "ami-extra-disks"
	RollbackImpossible   = "rollback-impossible"

	NotPermitted  = "not-permitted"
	NotTried      = "not-tried"
	LaunchInvalid = "launch-invalid"
	KeyUnusable   = "key-unusable"
	KeyNotTried   = "key-not-tried"

	UnmanagedAddress      = "unmanaged-address"
	UnmanagedInterface    = "unmanaged-interface"
	TerminationProtection = "termination-protection"
	StopProtection        = "stop-protection"
	PreventDestroy        = "prevent-destroy"
	CreateBeforeDestroy   = "create-before-destroy"
	SpotMember            = "spot-member"
	AutoScalingMember     = "auto-scaling-member"
	MemberUnhealthy       = "member-unhealthy"
	MemberDown            = "member-down"
	UnknownStray          = "unknown-stray"
	JournalLost           = "journal-lost"

	ServiceUnreachable = "service-unreachable"
	NotInCluster       = "not-in-cluster"
	ClusterUnhealthy   = "cluster-unhealthy"
	AddressChanges     = "address-changes"
	CannotSpare        = "cannot-spare"

	PlanFailed           = "plan-failed"
	MemberNotReplaced    = "member-not-replaced"
	OtherInstanceChanged = "other-instance-changed"
	DependentReplaced    = "dependent-replaced"
	MoveOrImport         = "move-or-import"
	DeposedObject        = "deposed-object"
	PendingTouchesFleet  = "pending-touches-fleet"
	PendingNotSeparable  = "pending-not-separable"
	NotConverged         = "not-converged"

	PatternMatchesNothing = "pattern-matches-nothing"
	DuplicateKey          = "duplicate-key"
	WrongAccountOrRegion  = "wrong-account-or-region"
	RemoteExecution       = "remote-execution"
	TerraformVersion      = "terraform-version"
	RotationOpen          = "rotation-open"
	GitCheckout           = "git-checkout"
	LocalState            = "local-state"

	SurgeParkingBlock = "surge-parking-block"
	SurgeProvisioner  = "surge-provisioner"
	SurgeFixedAddress = "surge-fixed-address"
	SurgeImportBlock  = "surge-import-block"

	CannotSurge       = "cannot-surge"
	StaleCheckout     = "stale-checkout"
	VolumeUnprotected = "volume-unprotected"
	NoMountCheck      = "no-mount-check"
	NoBeforeStop      = "no-before-stop"
	OldAMIGone        = "old-ami-gone"
	VolumeTags        = "volume-tags"
	TFVarsTracked     = "tfvars-tracked"
	TFVarsNotLoaded   = "tfvars-not-loaded"
)

// Leeway is how a finding can be accepted.
type Leeway int

const (
	// Never is for what would lose data, or what is sure to fail.
	Never Leeway = iota
	// ByAddress is for what has to be read anew on each resource that has it.
	ByAddress
	// ByName covers the finding wherever it occurs, unless an address narrows it.
	ByName
)

// Leeways has every name.
var Leeways = map[string]Leeway{
	VolumeDestroyed: Never, VolumeZoneFromInstance: Never, DeferredDataSource: Never, InlineDisk: Never,
	UnmanagedDisk: Never, DeleteOnTermination: Never, InstanceStore: Never, MultiAttach: Never,
	ProductCode: Never, AttachmentNotRestored: Never, AttachmentChanged: Never, ProgramMissing: Never,
	WrongAMI: Never, StagingChangesPlan: Never, VariableShadowed: Never, UndeclaredVariable: Never,
	ImageUnavailable: Never, ImageNotAllowed: Never, InstanceTypeExcluded: Never, ArchitectureMismatch: Never,
	BootModeMismatch: Never, RootTooSmall: Never, DeviceCollision: Never, RollbackImpossible: Never,
	KeyUnusable: Never, TerminationProtection: Never, StopProtection: Never, PreventDestroy: Never,
	CreateBeforeDestroy: Never, SpotMember: Never, AutoScalingMember: Never, MemberUnhealthy: Never,
	MemberDown: Never, UnknownStray: Never, JournalLost: Never, PlanFailed: Never, MemberNotReplaced: Never,
	OtherInstanceChanged: Never, DependentReplaced: Never, MoveOrImport: Never, DeposedObject: Never,
	PendingTouchesFleet: Never, PendingNotSeparable: Never, NotConverged: Never, PatternMatchesNothing: Never,
	DuplicateKey: Never, WrongAccountOrRegion: Never, RemoteExecution: Never, TerraformVersion: Never,
	RotationOpen: Never, GitCheckout: Never, LocalState: Never,
	SurgeParkingBlock: Never, SurgeFixedAddress: Never, SurgeImportBlock: Never,
	ZoneChanges: Never, SnapshotsUnusable: Never, VolumeFixed: Never,
	ServiceUnreachable: Never, NotInCluster: Never, ClusterUnhealthy: Never, AddressChanges: Never,

	Provisioner: ByAddress, ProvisionerFormats: ByAddress, SurgeProvisioner: ByAddress,

	UserDataFormats: ByName, ZoneNotFixed: ByName, NoImage: ByName, AMIExtraDisks: ByName,
	NotPermitted: ByName, NotTried: ByName, LaunchInvalid: ByName, KeyNotTried: ByName,
	UnmanagedAddress: ByName, UnmanagedInterface: ByName, CannotSpare: ByName,
	CannotSurge: ByName, StaleCheckout: ByName, VolumeUnprotected: ByName, NoMountCheck: ByName,
	NoBeforeStop: ByName, OldAMIGone: ByName, VolumeTags: ByName, TFVarsTracked: ByName, TFVarsNotLoaded: ByName,
}
