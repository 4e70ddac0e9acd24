package check

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/inventory"
)

// gatherZones asks EC2 only about subnets that no member is in.
func (i *Inspector) gatherZones(ctx context.Context, f *facts) {
	f.zones = map[string]string{}
	for _, m := range f.Fleet.Members {
		f.zones[m.Instance.Subnet] = m.Instance.Zone
	}
	delete(f.zones, "")
	unknown := f.distinct(func(m *member) string {
		if len(m.Attachments) == 0 || f.zones[m.next.Subnet] != "" {
			return ""
		}
		return m.next.Subnet
	})
	if len(unknown) == 0 {
		return
	}
	// Without an answer, the zone counts as not fixed.
	if zones, err := i.cloud.SubnetZones(ctx, unknown); err == nil {
		maps.Copy(f.zones, zones)
	}
}

// zoneRule finds new instances that would, or could, start out of reach of their volumes.
func zoneRule(f *facts) func(*member) []guard.Finding {
	lines := map[string]string{} // by block
	return func(m *member) []guard.Finding {
		zone, next := m.Instance.Zone, m.next
		if !m.planned || len(m.Attachments) == 0 || zone == "" || f.misplaced {
			return nil
		}
		reach := ", and its volumes can be attached only in " + zone
		finding := guard.Finding{Name: guard.ZoneNotFixed, Address: m.Address, Fix: "Give each member the subnet that it is in"}
		switch ofSubnet := f.zones[next.Subnet]; {
		case differ(next.Zone, zone):
			return one(guard.Finding{
				Name: guard.ZoneChanges, Address: m.Address,
				Cause: "its new instance would start in " + next.Zone + reach,
				Fix:   "Do not apply that. Keep the member's availability_zone, and its subnet, in the zone of its volumes",
			})
		case differ(ofSubnet, zone):
			finding.Name, finding.Fix = guard.ZoneChanges, "Do not apply that. Give each member a subnet in the zone of its volumes"
			finding.Cause = fmt.Sprintf("its new instance would start in %s, which is in %s%s", next.Subnet, ofSubnet, reach)
		case next.Zone == zone, ofSubnet == zone, !m.Instance.Alive():
			return nil
		case next.Subnet != "":
			finding.Cause = fmt.Sprintf("its new instance would start in %s, whose zone EC2 did not say%s", next.Subnet, reach)
		case len(next.Interfaces) > 0, next.Templated:
			return nil // either may fix the zone, as it did for the present instance
		default:
			finding.Cause = "nothing says in which zone its new instance starts" + reach
		}
		block := inventory.Resource(m.Address)
		if _, known := lines[block]; !known {
			lines[block] = subnetLine(m, f.Fleet.Members)
		}
		finding.Snippet = lines[block]
		return one(finding)
	}
}

// subnetLine keeps each instance of a block in its subnet. One literal for all
// of them would replace those that are elsewhere.
func subnetLine(m *member, fleet []inventory.Member) string {
	var entries, subnets []string
	for _, other := range fleet {
		if inventory.Resource(other.Address) == inventory.Resource(m.Address) {
			subnets = append(subnets, other.Instance.Subnet)
			entries = append(entries, fmt.Sprintf("  %s = %q\n", guard.Quote(other.Key), other.Instance.Subnet))
		}
	}
	switch {
	case len(subnets) == 0, slices.Contains(subnets, ""): // EC2 forgets the subnet of a terminated instance
		return ""
	case len(slices.Compact(subnets)) == 1:
		return fmt.Sprintf("subnet_id = %q", subnets[0])
	}
	return fmt.Sprintf("subnet_id = {\n%s}[%s]", strings.Join(entries, ""), keyExpression(m.Member, m.block))
}
