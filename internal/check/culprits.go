package check

import "github.com/rotatord/rotatord/internal/guard"

// culprits names the argument or nested block that a finding's line points at.
// Other findings point at the resource.
var culprits = map[string]string{
	guard.VolumeZoneFromInstance: "availability_zone",
	guard.WrongAMI:               "ami",
	guard.StagingChangesPlan:     "ami",
	guard.AttachmentNotRestored:  "instance_id",

	guard.InlineDisk:            "ebs_block_device",
	guard.InstanceStore:         "instance_type",
	guard.RootTooSmall:          "root_block_device",
	guard.ArchitectureMismatch:  "instance_type",
	guard.ZoneNotFixed:          "subnet_id",
	guard.ZoneChanges:           "subnet_id",
	guard.TerminationProtection: "disable_api_termination",
	guard.StopProtection:        "disable_api_stop",
	guard.PreventDestroy:        "lifecycle",
	guard.CreateBeforeDestroy:   "lifecycle",
	guard.SpotMember:            "instance_market_options",
	guard.SurgeProvisioner:      "provisioner",
	guard.SurgeFixedAddress:     "private_ip",
	guard.StaleCheckout:         "ami",
	guard.UserDataFormats:       "user_data",
	guard.BootModeMismatch:      "instance_type",
	guard.InstanceTypeExcluded:  "instance_type",
	guard.AMIExtraDisks:         "ebs_block_device",
	guard.VolumeTags:            "volume_tags",
}
