package guard

import (
	"slices"

	"github.com/rotatord/rotatord/internal/inventory"
)

// Scope is what a step expects of a plan.
type Scope struct {
	Fleet    inventory.Fleet
	Patterns inventory.Patterns // the fleet's instances
	Allow    inventory.Patterns // allow_changes
	Batch    []Expected
	// Loose lists volumes of the batch whose member is not known.
	Loose []string
	// Baseline is what was pending before the rotation, and Rehearsed what the rotation adds.
	Baseline, Rehearsed Set
	// Underway says that members are down already. Somebody else's change to
	// the fleet then is no reason to leave them so, if targeting can avoid it.
	Underway bool
	// LaunchOnly expects new instances and nothing else.
	LaunchOnly bool
}

// Expected is what a plan must do to one member of the batch.
type Expected struct {
	Address string
	// AMI is what the member's new instance must run. If it is empty, the
	// member keeps its instance, which must not change.
	AMI string
	// Instances lists the ids that the member has had during the batch.
	Instances []string
	Volumes   []inventory.Attachment
}

// role is what a resource is to the batch.
type role int

const (
	bystander role = iota
	batchInstance
	batchAttachment
	otherMember // an instance or an attachment of the fleet, outside the batch
	dataVolume
)

// roles answers in constant time, so that judging stays linear in a large fleet.
type roles struct {
	patterns  inventory.Patterns
	byAddress map[string]Expected
	// inBatch holds every instance and volume id of the fleet: true for the batch's.
	inBatch map[string]bool
}

func (s Scope) roles() roles {
	r := roles{patterns: s.Patterns, byAddress: map[string]Expected{}, inBatch: map[string]bool{}}
	for _, m := range s.Fleet.Members {
		r.inBatch[m.Instance.ID] = false
		for _, a := range m.Attachments {
			r.inBatch[a.VolumeID] = false
		}
	}
	for _, e := range s.Batch {
		r.byAddress[e.Address] = e
		for _, id := range slices.Concat(e.Instances, inventory.VolumeIDs(e.Volumes)) {
			r.inBatch[id] = true
		}
	}
	for _, id := range s.Loose {
		r.inBatch[id] = true
	}
	delete(r.inBatch, "")
	return r
}

func (r roles) of(c Change) role {
	switch c.Type {
	case InstanceType:
		if _, ok := r.byAddress[c.Address]; ok {
			return batchInstance
		}
		if _, ok := r.patterns.Key(c.Address); ok {
			return otherMember
		}
	case AttachmentType:
		// The first id that the fleet knows decides, so that an attachment that
		// would move from another member into the batch is that member's.
		for _, id := range []string{c.Before.InstanceID, c.Before.VolumeID, c.After.VolumeID, c.After.InstanceID} {
			if inBatch, known := r.inBatch[id]; inBatch {
				return batchAttachment
			} else if known {
				return otherMember
			}
		}
	case VolumeType:
		if _, known := r.inBatch[c.Before.ID]; known {
			return dataVolume
		}
	}
	return bystander
}

// stateless lists the types that hold no data, and may be replaced along with a member.
var stateless = []string{
	"aws_alb_target_group_attachment",
	"aws_cloudwatch_composite_alarm",
	"aws_cloudwatch_metric_alarm",
	"aws_ec2_tag",
	"aws_eip_association",
	"aws_elb_attachment",
	"aws_lb_target_group_attachment",
	"aws_network_acl_rule",
	"aws_network_interface_attachment",
	"aws_network_interface_sg_attachment",
	"aws_route",
	"aws_route53_health_check",
	"aws_route53_record",
	"aws_security_group_rule",
	"aws_service_discovery_instance",
	"aws_vpc_security_group_egress_rule",
	"aws_vpc_security_group_ingress_rule",
}

// Harmless reports whether a dependent may change so without allow_changes.
func Harmless(c Change) bool {
	return c.Type != InstanceType && c.Type != AttachmentType && (c.Action == Update || slices.Contains(stateless, c.Type))
}
