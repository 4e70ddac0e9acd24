package guard

import (
	"maps"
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
	// Held lists, by address, the members whose change of code has to wait for their turn.
	Held map[string]bool
	// Swaps holds, by the volume that leaves the batch, the one that takes its place.
	Swaps map[string]string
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
	heldMember  // likewise, and expected to change
	dataVolume
)

// roles answers in constant time, so that judging stays linear in a large fleet.
type roles struct {
	patterns  inventory.Patterns
	held      map[string]bool
	byAddress map[string]Expected
	// byID holds, for every instance and volume of the fleet, the role of an attachment that names it.
	byID map[string]role
}

func (s Scope) roles() roles {
	r := roles{patterns: s.Patterns, held: s.Held, byAddress: map[string]Expected{}, byID: map[string]role{}}
	give := func(role role, ids ...string) {
		for _, id := range ids {
			r.byID[id] = role
		}
	}
	for _, m := range s.Fleet.Members {
		give(r.outside(m.Address), append(inventory.VolumeIDs(m.Attachments), m.Instance.ID)...)
	}
	for _, e := range s.Batch {
		r.byAddress[e.Address] = e
		give(batchAttachment, slices.Concat(e.Instances, inventory.VolumeIDs(e.Volumes))...)
	}
	give(batchAttachment, s.Loose...)
	for leaves, comes := range s.Swaps {
		give(batchAttachment, leaves, comes)
	}
	delete(r.byID, "")
	return r
}

func (r roles) outside(address string) role {
	if r.held[address] {
		return heldMember
	}
	return otherMember
}

func (r roles) of(c Change) role {
	switch c.Type {
	case InstanceType:
		if _, ok := r.byAddress[c.Address]; ok {
			return batchInstance
		}
		if _, ok := r.patterns.Key(c.Address); ok {
			return r.outside(c.Address)
		}
	case AttachmentType:
		// The first id that the fleet knows decides, so that an attachment that
		// would move from another member into the batch is that member's.
		for _, id := range []string{c.Before.InstanceID, c.Before.VolumeID, c.After.VolumeID, c.After.InstanceID} {
			if role, known := r.byID[id]; known {
				return role
			}
		}
	case VolumeType:
		if _, known := r.byID[c.Before.ID]; known {
			return dataVolume
		}
	}
	return bystander
}

// Unheld returns the changes that are of no held member's instance or attachments.
func (s Scope) Unheld(changes []Change) []Change {
	roles := s.roles()
	return slices.DeleteFunc(slices.Clone(changes), func(c Change) bool { return roles.of(c) == heldMember })
}

// followsSwap reports whether a change brings a resource in line with a volume that has
// been swapped in. One that had a change pending is left to whoever applies that.
func (s Scope) followsSwap(c Change) bool {
	if _, pending := s.Baseline[c.Address]; pending {
		return false
	}
	incoming := slices.Collect(maps.Values(s.Swaps))
	return slices.ContainsFunc(c.Mentions, func(id string) bool { return slices.Contains(incoming, id) })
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
