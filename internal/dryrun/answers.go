package dryrun

import (
	"regexp"
	"slices"
	"strings"
)

func (a Answer) allowed() bool {
	return a.Code == "DryRunOperation" || a.Code == "DryRunOperationException"
}

func (a Answer) denied() bool {
	return a.Code == "UnauthorizedOperation" || a.Code == "AccessDenied" || a.Code == "AccessDeniedException"
}

// mayChangeNothing takes no account of answers that say nothing of rights.
func mayChangeNothing(trials []*trial) bool {
	return slices.ContainsFunc(trials, func(t *trial) bool { return t.answer.denied() }) &&
		!slices.ContainsFunc(trials, func(t *trial) bool { return t.answer.allowed() })
}

// ofTheMoment are the answers that come of the state of a member, or of what its
// present instance still holds. Other findings tell of those that matter.
var ofTheMoment = []string{
	"IncorrectState", "IncorrectInstanceState", "OperationNotPermitted", "UnsupportedOperation",
	"InvalidInstanceID.NotFound", "InvalidVolume.NotFound", "InvalidAttachment.NotFound", "VolumeInUse",
	"InvalidIPAddress.InUse", "InvalidNetworkInterface.InUse", "InsufficientFreeAddressesInSubnet",
	"InstanceLimitExceeded", "VcpuLimitExceeded", "ReservationCapacityExceeded", "AttachmentLimitExceeded",
	"SnapshotCreationPerVolumeRateExceeded", "ConcurrentSnapshotLimitExceeded",
}

func (a Answer) isOfTheMoment() bool {
	// Such as "Attachment point /dev/sdf is already in use".
	return slices.Contains(ofTheMoment, a.Code) || a.Code == "InvalidParameterValue" && strings.Contains(a.Message, " in use")
}

// missing has the answers to a launch that names something that does not exist, and the argument that names it.
var missing = map[string]string{
	"InvalidKeyPair.NotFound":                     "key_name",
	"InvalidGroup.NotFound":                       "vpc_security_group_ids",
	"InvalidSecurityGroupID.NotFound":             "vpc_security_group_ids",
	"InvalidSubnetID.NotFound":                    "subnet_id",
	"InvalidNetworkInterfaceID.NotFound":          "network_interface",
	"InvalidPlacementGroup.Unknown":               "placement_group",
	"InvalidLaunchTemplateId.NotFound":            "launch_template",
	"InvalidLaunchTemplateId.VersionNotFound":     "launch_template",
	"InvalidLaunchTemplateName.NotFoundException": "launch_template",
}

// missingArgument returns the argument of a launch that names nothing, if that is the answer.
func (a Answer) missingArgument() string {
	if a.Code == "InvalidParameterValue" && strings.Contains(a.Message, "Invalid IAM Instance Profile") {
		return "iam_instance_profile"
	}
	return missing[a.Code]
}

// String is for a cause, which has no final full stop.
func (a Answer) String() string {
	return strings.TrimRight(a.Code+": "+strings.Join(strings.Fields(a.Message), " "), ".: ")
}

// denial is what AWS's message says of one. Any part may be missing.
type denial struct {
	action, resource string
	policy           string // the kind that denies, such as "service control policy"
	explicit         bool   // it has a Deny, rather than no Allow
}

var (
	deniedAction = regexp.MustCompile(`to perform: ([\w-]+:\w+)(?: on resource: (arn:\S*[^\s.]))?`)
	deniedBy     = regexp.MustCompile(`(explicit deny)(?: in an? ([\w -]+?(?:policy|boundary)))?|because no ([\w -]+?) allows`)
)

func (a Answer) denial() (d denial) {
	if m := deniedAction.FindStringSubmatch(a.Message); m != nil {
		d.action, d.resource = m[1], m[2]
	}
	if m := deniedBy.FindStringSubmatch(a.Message); m != nil {
		d.explicit, d.policy = m[1] != "", m[2]+m[3]
	}
	return d
}

// kind returns that of the resource, such as "volume".
func (d denial) kind() string {
	path, _, _ := strings.Cut(d.resource, "/")
	return path[strings.LastIndex(path, ":")+1:]
}
