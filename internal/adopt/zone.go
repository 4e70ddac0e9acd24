package adopt

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/rotatord/rotatord/internal/guard"
)

const zoneAttr = "availability_zone"

// zoneSource is a way to know a member's zone that outlives its instance.
type zoneSource struct {
	of hop
	// expr is the zone itself if kind is empty, and otherwise the id of a
	// resource of that kind, which has a zone.
	expr hclsyntax.Expression
	kind string
}

func zoneSourceOf(h hop) (zoneSource, bool) {
	if subnet := h.attr("subnet_id"); subnet != nil {
		return zoneSource{h, subnet, "aws_subnet"}, true
	}
	for _, nic := range slices.Concat(h.nested("primary_network_interface"), h.nested("network_interface")) {
		if id := nic.attr("network_interface_id"); id != nil {
			return zoneSource{h, id, "aws_network_interface"}, true
		}
	}
	return zoneSource{h, h.attr(zoneAttr), ""}, h.attr(zoneAttr) != nil
}

// direct returns the zone as an expression that needs no data source, in the
// terms of the instance's own block: aws_subnet.a[count.index].availability_zone.
func (z zoneSource) direct(with map[string]string) (string, bool) {
	if z.kind == "" {
		return z.of.rewritten(z.expr, with), true
	}
	e := unwrap(z.expr)
	selection := e
	if args := arguments(e, "element"); len(args) == 2 {
		selection = args[0]
	}
	refs := references(selection)
	at := spanOf(selection.Range())
	if _, isChoice := selection.(*hclsyntax.ConditionalExpr); isChoice || len(refs) == 0 || refs[0].root != z.kind ||
		refs[0].at.start != at.start || !strings.HasSuffix(z.of.text(selection), ".id") {
		return "", false
	}
	splices := []splice{{span{at.end - len("id"), at.end}, zoneAttr}}
	for _, r := range references(e) {
		if text, found := with[r.String()]; found {
			splices = append(splices, splice{r.at, text})
		}
	}
	return spliced(z.of.file.src, spanOf(e.Range()), splices), true
}

// lookUp declares a data source that repeats as the instance does, and returns its address.
func (z zoneSource) lookUp(e *editor) string {
	body := z.of.copies("count", "for_each", "provider")
	if body != "" {
		body += "\n"
	}
	body += "id = " + z.of.text(z.expr) + "\n"
	name := freeName(z.of.name(), func(name string) bool {
		other, found := z.of.in.find("data", z.kind, name)
		same := found && other.copies("count", "for_each", "provider", "id") == z.of.copies("count", "for_each", "provider")+"id = "+z.of.text(z.expr)+"\n"
		return !same && z.of.in.declares("data", z.kind, name)
	})
	if !z.of.in.declares("data", z.kind, name) {
		e.addAfter(z.of.block, fmt.Sprintf("data %q %q {\n%s}\n", z.kind, name, body))
	}
	return "data." + z.kind + "." + name
}

// zone returns the zone for a block that repeats as the instance does. If it
// is looked up, Terraform may put off reading it until the apply, and an
// unknown zone would replace a volume: the volume must then ignore changes to it.
func (z zoneSource) zone(e *editor, subscript string, with map[string]string) (text string, lookedUp bool) {
	if text, ok := z.direct(with); ok {
		return text, false
	}
	return z.lookUp(e) + subscript + "." + zoneAttr, true
}

// untieZones mends the volumes whose zone comes from the fleet's instances.
func (d *decision) untieZones(f *fleet) {
	for _, v := range d.volumesOf(f) {
		if !d.reaches(v.scope, v.block, v.attr(zoneAttr), f.leaf().block, map[hclsyntax.Expression]bool{}) {
			continue
		}
		why := v.scope.in.uneditable(v.block)
		if why == "" {
			why = d.untieZone(f, v)
		}
		if why != "" {
			d.note(v.block, Note{
				Name: "zone-from-instance", Required: true, Address: v.resource,
				Text: "This volume takes its zone from an instance of " + f.resource + ", so replacing the instance would replace the volume. " +
					"It was not edited: " + why + ". Take the zone from the subnet, and make sure that the plan keeps the volume.",
				Fix: f.zoneFix(),
			})
		}
	}
}

// zoneFix gives a constant zone only if it is right for every member.
func (f *fleet) zoneFix() string {
	var fix strings.Builder
	for _, m := range f.members {
		fmt.Fprintf(&fix, "# %s is in %s, in %s.\n", m.address(), m.Subnet, m.Zone)
	}
	if zone := f.members[0].Zone; !slices.ContainsFunc(f.members, func(m member) bool { return m.Zone != zone }) {
		fmt.Fprintf(&fix, "%s = %s\n", zoneAttr, quote(zone))
	}
	return fix.String()
}

func (d *decision) untieZone(f *fleet, v volume) (refusal string) {
	instance, zone := f.leaf(), v.attr(zoneAttr)
	address := guard.InstanceType + "." + instance.name()
	source, tied := zoneSourceOf(instance)
	switch {
	case f.uneditable() != "":
		return f.uneditable()
	case !tied:
		return "the instance names no subnet, interface or zone"
	case f.registry || v.scope.in != instance.in:
		return "the zone passes through a module"
	case slices.ContainsFunc(references(zone), func(r reference) bool { return r.root == guard.InstanceType && r.String() != address }):
		return "the zone comes from more than one instance block"
	}
	// With for_each = aws_instance.db, each.value is the instance.
	overInstances := v.attr("for_each") != nil && v.text(unwrap(v.attr("for_each"))) == address
	written := v.text(unwrap(zone))
	if overInstances && written == "each.value."+zoneAttr {
		written = address + "[each.key]." + zoneAttr
	} else if !refersTo(zone, address) || !strings.Contains(written, "."+zoneAttr) {
		return "the zone passes through a local value"
	}
	if text, ok := source.direct(nil); ok && source.fits(v.block, address, written) {
		d.edits.set(v.block, zoneAttr, text)
		return ""
	}
	if source.kind == "" {
		return "the volume and the instance repeat in different ways"
	}
	// The data source has the shape of the resource, so any expression keeps its meaning.
	data := source.lookUp(d.edits)
	if refersTo(zone, address) {
		d.edits.set(v.block, zoneAttr, v.rewritten(zone, map[string]string{address: data}))
	} else {
		d.edits.set(v.block, zoneAttr, data+"[each.key]."+zoneAttr)
	}
	ignoreChanges(d.edits, v.block, zoneAttr)
	return ""
}

// fits reports whether the instance's expression means the same in a volume's
// block, given how that block has named the instance's zone so far.
func (z zoneSource) fits(volume block, address, written string) bool {
	if !refersTo(z.expr, "count.index", "each.key", "each.value") {
		// Every member has the one zone, so it does not matter which was picked.
		return !slices.ContainsFunc(references(volume.attr(zoneAttr)), func(r reference) bool {
			return r.String() != address && r.root != "count" && r.root != "each"
		})
	}
	if written != address+z.of.subscript()+"."+zoneAttr {
		return false
	}
	return !refersTo(z.expr, "each.value") || volume.copies("for_each") == z.of.copies("for_each")
}

// scope is a module under one chain of calls.
type scope struct {
	in     *module
	call   block
	parent *scope
}

type volume struct {
	block
	scope    *scope
	resource string
}

// volumesOf finds the blocks of the volumes that are attached to the fleet's members.
func (d *decision) volumesOf(f *fleet) []volume {
	attached := map[string]bool{}
	for _, m := range f.members {
		for _, disk := range m.Disks {
			attached[disk.VolumeID] = true
		}
		for _, a := range d.attachments[m.ID] {
			attached[a] = true
		}
	}
	var volumes []volume
	for _, r := range d.state.all(guard.VolumeType) {
		steps, err := parseAddress(r.address())
		if err != nil || !attached[r.ID] || slices.ContainsFunc(volumes, func(v volume) bool { return v.resource == withoutKeys(steps) }) {
			continue
		}
		at := &scope{in: d.src.root}
		for _, s := range steps[:len(steps)-1] {
			if at != nil {
				at = d.enter(at, s.name)
			}
		}
		if at == nil {
			continue
		}
		if b, found := at.in.find("resource", r.kind, r.name); found {
			volumes = append(volumes, volume{b, at, withoutKeys(steps)})
		}
	}
	return volumes
}

// enter returns the scope of a local module that is called from this one, or nil.
func (d *decision) enter(from *scope, name string) *scope {
	call, found := from.in.find("module", name)
	if !found || d.src.callee(from.in, call) == nil {
		return nil
	}
	return &scope{d.src.callee(from.in, call), call, from}
}

// reaches follows an expression of a block through local values, inputs and
// outputs, and reports whether it ends at the target.
func (d *decision) reaches(at *scope, b block, e hclsyntax.Expression, target block, seen map[hclsyntax.Expression]bool) bool {
	if e == nil || seen[e] {
		return false
	}
	seen[e] = true
	return slices.ContainsFunc(references(e), func(r reference) bool {
		switch r.root {
		case guard.InstanceType:
			found, _ := at.in.find("resource", r.root, r.name)
			return found == target
		case "each":
			return r.name == "value" && d.reaches(at, b, b.attr("for_each"), target, seen)
		case "var":
			return at.parent != nil && d.reaches(at.parent, at.call, at.call.attr(r.name), target, seen)
		case "local":
			return slices.ContainsFunc(at.in.all("locals"), func(l block) bool { return d.reaches(at, l, l.attr(r.name), target, seen) })
		case "module":
			return d.outputReaches(at, r, b.text(e), target, seen)
		}
		return false
	})
}

func (d *decision) outputReaches(at *scope, r reference, text string, target block, seen map[hclsyntax.Expression]bool) bool {
	inner := d.enter(at, r.name)
	if inner == nil {
		call, _ := at.in.find("module", r.name)
		return call == target
	}
	return slices.ContainsFunc(inner.in.all("output"), func(output block) bool {
		// After a computed key, the output's name is no part of the reference.
		named := r.next() == output.name() || r.next() == "" && strings.Contains(text, "."+output.name())
		return named && d.reaches(inner, output, output.attr("value"), target, seen)
	})
}
