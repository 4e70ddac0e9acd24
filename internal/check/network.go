package check

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/hcl/v2/hclwrite"

	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/inventory"
)

// carriedBy returns the Elastic IPs and the interfaces that a plan moves. Being
// in the state is not enough: an aws_eip that was associated by hand is there too.
func carriedBy(plan guard.Plan) map[string]bool {
	carried := map[string]bool{}
	for _, c := range plan.Changes {
		if guard.IsNetworking(c.Type) && c.Action != guard.Delete {
			carried[cmp.Or(c.Before.PublicIP, c.Before.InterfaceID, c.Before.ID)] = true
		}
	}
	return carried
}

// unmanagedNetwork finds the addresses and interfaces that nothing would bring to the new instance.
func (f *facts) unmanagedNetwork() func(*member) []guard.Finding {
	carried := carriedBy(f.Whole)
	return func(m *member) (found []guard.Finding) {
		if !m.planned {
			return nil
		}
		for _, nic := range m.Instance.Interfaces {
			switch {
			case carried[nic.ID], slices.Contains(m.next.Interfaces, nic.ID):
				continue // and its addresses go with it
			case nic.Index > 0 && (!nic.Launched || !m.next.Templated):
				found = append(found, f.unmanagedInterface(m, nic))
				continue
			}
			for _, ip := range nic.PublicIPs {
				if allocation, elastic := f.allocations[ip]; !carried[ip] && (elastic || f.allocations == nil) {
					found = append(found, f.unmanagedAddress(m, ip, allocation))
				}
			}
			lost := slices.DeleteFunc(slices.Clone(nic.SecondaryIPs), func(ip string) bool { return slices.Contains(m.next.OtherIPs, ip) })
			if len(lost) > 0 && !m.next.Templated {
				// Only a warning, as software that fails over assigns such addresses by itself.
				found = append(found, guard.Finding{
					Name: guard.UnmanagedAddress, Warning: true, Address: m.Address,
					Cause: fmt.Sprintf("the configuration does not give it the secondary address %s, so its new instance would not have that", strings.Join(lost, " and ")),
					Fix:   "List the address in its secondary_private_ips, unless the member assigns it by itself",
				})
			}
		}
		return found
	}
}

func (f *facts) unmanagedAddress(m *member, ip, allocation string) guard.Finding {
	return guard.Finding{
		Name: guard.UnmanagedAddress, Address: m.Address,
		Cause: fmt.Sprintf("nothing in this state would move the Elastic IP %s to its new instance, so the address would lead nowhere", ip),
		Fix: fmt.Sprintf("If the member takes the address by itself as it boots, say so with `%s`. Otherwise add this block, which leaves the address where it is",
			f.accepting(guard.UnmanagedAddress, m.Address)),
		Snippet: m.binding("aws_eip_association", ip,
			argument{"allocation_id", strconv.Quote(cmp.Or(allocation, "ALLOCATION-ID"))}, argument{"allow_reassociation", "true"}),
	}
}

func (f *facts) unmanagedInterface(m *member, nic inventory.Interface) guard.Finding {
	const kind = "aws_network_interface_attachment"
	index := strconv.Itoa(nic.Index)
	return guard.Finding{
		Name: guard.UnmanagedInterface, Address: m.Address,
		Cause: fmt.Sprintf("nothing in this state would move the network interface %s, with the address %s, to its new instance", nic.ID, nic.PrivateIP),
		Fix: fmt.Sprintf("If the member makes or takes the interface by itself, say so with `%s`. Otherwise add these blocks, which take the attachment over as it is",
			f.accepting(guard.UnmanagedInterface, m.Address)),
		Snippet: m.binding(kind, index, argument{"network_interface_id", strconv.Quote(nic.ID)}, argument{"device_index", index}) +
			fmt.Sprintf("\n\n# Remove this one after the apply.\nimport {\n  to = %s.%s\n  id = %q\n}", kind, m.label(index), nic.AttachmentID),
	}
}

// argument is a name and an expression.
type argument [2]string

// binding writes a block of the root module that ties something to whichever instance the member has.
func (m *member) binding(kind, what string, arguments ...argument) string {
	var text strings.Builder
	instance := m.Address + ".id"
	if strings.HasPrefix(m.Address, "module.") {
		instance = m.Address[:strings.LastIndex(m.Address, ".aws_instance.")] + ".id # or whichever output is the instance's id"
	}
	fmt.Fprintf(&text, "resource %q %q {\n", kind, m.label(what))
	for _, a := range append(arguments, argument{"instance_id", instance}) {
		fmt.Fprintf(&text, "%s = %s\n", a[0], a[1])
	}
	return string(hclwrite.Format([]byte(text.String() + "}")))
}

var notInNames = regexp.MustCompile(`\W+`)

// label names a resource that belongs to the member.
func (m *member) label(what string) string {
	address := strings.NewReplacer("module.", "", "aws_instance.", "").Replace(m.Address)
	return notInNames.ReplaceAllString(address+"."+what, "_")
}
