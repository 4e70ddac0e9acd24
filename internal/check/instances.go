package check

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/inventory"
)

// zone finds new instances that could start out of reach of their volumes.
func (f *facts) zone() func(*member) []guard.Finding {
	zoneOf := map[string]string{} // by subnet
	for _, m := range f.Fleet.Members {
		zoneOf[m.Instance.Subnet] = m.Instance.Zone
	}
	delete(zoneOf, "")
	lines := map[string]string{} // by block

	return func(m *member) []guard.Finding {
		if !m.planned || len(m.Attachments) == 0 || !m.Instance.Alive() {
			return nil
		}
		var where string
		switch next := m.next; {
		case next.Zone == m.Instance.Zone, zoneOf[next.Subnet] == m.Instance.Zone:
			return nil
		case next.Zone != "":
			where = "its new instance would start in " + next.Zone
		case next.Subnet != "":
			where = "its new instance would start in another subnet, " + next.Subnet
		case len(next.Interfaces) > 0, next.Templated:
			return nil // either may fix the zone, as it did for the present instance
		default:
			where = "nothing says in which zone its new instance starts"
		}
		block := inventory.Resource(m.Address)
		if lines[block] == "" {
			lines[block] = f.subnetLine(m)
		}
		return one(guard.Finding{
			Name: guard.ZoneNotFixed, Address: m.Address,
			Cause:   fmt.Sprintf("%s, and its volumes can be attached only in %s", where, m.Instance.Zone),
			Fix:     "Give each member the subnet that it is in",
			Snippet: lines[block],
		})
	}
}

// subnetLine keeps each instance of a block in its subnet. One literal for all
// of them would replace those that are elsewhere.
func (f *facts) subnetLine(m *member) string {
	var entries, subnets []string
	for _, other := range f.Fleet.Members {
		if inventory.Resource(other.Address) == inventory.Resource(m.Address) {
			subnets = append(subnets, other.Instance.Subnet)
			entries = append(entries, fmt.Sprintf("  %s = %q\n", guard.Quote(other.Key), other.Instance.Subnet))
		}
	}
	if len(slices.Compact(subnets)) == 1 {
		return fmt.Sprintf("subnet_id = %q", m.Instance.Subnet)
	}
	return fmt.Sprintf("subnet_id = {\n%s}[%s]", strings.Join(entries, ""), keyExpression(m.Member, m.block))
}

// protection names what would stop a replacement half way. A flag that only the
// new instance would have counts too, as it would stop the rollback.
func (f *facts) protection(m *member) (found []guard.Finding) {
	const lift = "rotatord never lifts a protection: if the member may be replaced, turn it off"
	if m.noTerminate || m.next.NoTerminate {
		found = append(found, guard.Finding{
			Name: guard.TerminationProtection, Address: m.Address,
			Cause: "it is protected from termination, so its replacement would fail after it is stopped and its volumes are detached",
			Fix:   lift, Snippet: "disable_api_termination = false",
		})
	}
	if m.noStop || m.next.NoStop {
		found = append(found, guard.Finding{
			Name: guard.StopProtection, Address: m.Address,
			Cause: "it is protected from being stopped, so its batch would fail after it is drained",
			Fix:   lift, Snippet: "disable_api_stop = false",
		})
	}
	if m.block != nil && m.block.PreventsDestroy() {
		found = append(found, preventDestroy(m.Address))
	}
	return found
}

func preventDestroy(address string) guard.Finding {
	return guard.Finding{
		Name: guard.PreventDestroy, Address: address,
		Cause: "it has prevent_destroy, and a rotation has to replace it",
		Fix:   "Remove prevent_destroy from it, and keep that on the volumes, where the data is",
	}
}

func (f *facts) addressClash(m *member) []guard.Finding {
	if !m.createFirst || m.fixedAddress() == "" {
		return nil
	}
	return one(guard.Finding{
		Name: guard.CreateBeforeDestroy, Address: m.Address,
		Cause: fmt.Sprintf("create_before_destroy would launch its new instance while the old one still holds %s, so the launch would fail", m.fixedAddress()),
		Fix:   "Remove create_before_destroy from it, and from every resource that depends on it, since it is inherited from those",
	})
}

// foreignControl finds members that AWS itself starts and ends.
func (f *facts) foreignControl(m *member) (found []guard.Finding) {
	if m.Instance.Spot {
		found = append(found, guard.Finding{
			Name: guard.SpotMember, Address: m.Address,
			Cause: "it is a Spot instance, whose request can launch a twin that no state knows",
			Fix:   "Spot members are not supported: list it in rollout.skip",
		})
	}
	if group := m.Instance.Tags["aws:autoscaling:groupName"]; group != "" {
		found = append(found, guard.Finding{
			Name: guard.AutoScalingMember, Address: m.Address,
			Cause: fmt.Sprintf("it belongs to the Auto Scaling group %s, which would launch a twin as soon as it stops", group),
			Fix:   "Such members are not supported: detach it from the group, or use the group's instance refresh",
		})
	}
	return found
}
