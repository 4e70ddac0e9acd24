package adopt

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/inventory"
)

// fleet is the instances of one aws_instance block, under one chain of module calls.
type fleet struct {
	resource string // the address without keys
	members  []member
	// hops leads from the root to the block that has the ami argument: the
	// resource, or the call of the ec2-instance module.
	hops     []hop
	registry bool
	pattern  string
	refusal  string // why it cannot be adopted, if it cannot
}

type member struct {
	resource
	Key string
}

type hop struct {
	block
	in *module
}

// keyed reports whether the hop adds a part to the members' keys.
func (h hop) keyed() bool { return h.index() != "" && !isSwitch(h.attr("count")) }

func anyKeyed(hops []hop) bool { return slices.ContainsFunc(hops, hop.keyed) }

func (f *fleet) leaf() hop { return f.hops[len(f.hops)-1] }

// step is one part of an address, such as module.db["a"].
type step struct{ kind, name, key string }

func parseAddress(address string) ([]step, error) {
	traversal, diags := hclsyntax.ParseTraversalAbs([]byte(address), "", hcl.InitialPos)
	if diags.HasErrors() {
		return nil, fmt.Errorf("the state holds the unreadable address %s", address)
	}
	steps := []step{{kind: traversal.RootName()}}
	for _, t := range traversal[1:] {
		last := &steps[len(steps)-1]
		switch t := t.(type) {
		case hcl.TraverseAttr:
			if last.name == "" {
				last.name = t.Name
			} else {
				steps = append(steps, step{kind: t.Name})
			}
		case hcl.TraverseIndex:
			if t.Key.Type() == cty.String {
				last.key = t.Key.AsString()
			} else {
				last.key = t.Key.AsBigFloat().Text('f', 0)
			}
		}
	}
	return steps, nil
}

func withoutKeys(steps []step) string {
	parts := make([]string, len(steps))
	for i, s := range steps {
		parts[i] = s.kind + "." + s.name
	}
	return strings.Join(parts, ".")
}

// findFleets groups the state's instances, and finds each group in the source.
func findFleets(src *Source, state State) ([]*fleet, error) {
	var fleets []*fleet
	byResource := map[string]*fleet{}
	for _, r := range state.all(guard.InstanceType) {
		steps, err := parseAddress(r.address())
		if err != nil {
			return nil, err
		}
		name := withoutKeys(steps)
		if name == inventory.ParkedResource {
			continue
		}
		f := byResource[name]
		if f == nil {
			f = &fleet{resource: name}
			f.refusal = f.locate(src, steps)
			byResource[name], fleets = f, append(fleets, f)
		}
		f.members = append(f.members, member{resource: r})
	}
	for _, f := range fleets {
		if f.refusal == "" {
			f.refusal = f.nameMembers()
		}
	}
	return fleets, nil
}

var ec2InstanceModule = regexp.MustCompile(`terraform-aws-modules/(ec2-instance/aws|terraform-aws-ec2-instance)`)

// locate fills in the hops and the pattern, or says why it cannot.
func (f *fleet) locate(src *Source, steps []step) (refusal string) {
	in := src.root
	var pattern []string
	for i, s := range steps {
		b, found := in.find("resource", s.kind, s.name)
		if s.kind == "module" {
			b, found = in.find("module", s.name)
		}
		switch {
		case !found && in.jsonMentions(s.name):
			return fmt.Sprintf("%s.%s is declared in JSON, which is usually generated; add the lookup to whatever generates it", s.kind, s.name)
		case !found:
			return fmt.Sprintf("%s.%s is in the state but not in the source; apply what is pending first", s.kind, s.name)
		}
		h := hop{b, in}
		f.hops = append(f.hops, h)
		pattern = append(pattern, s.kind+"."+s.name+h.wildcard())
		if s.kind != "module" {
			break
		}
		if in = src.callee(in, b); in != nil {
			continue
		}
		source, _ := literal(b.attr("source"))
		if !ec2InstanceModule.MatchString(source) || i != len(steps)-2 {
			// The source is not quoted here: a git address may hold a token.
			return fmt.Sprintf("module.%s is not a local module, so its source cannot be edited; pass the lookup to its AMI input", s.name)
		}
		f.registry = true
		pattern = append(pattern, guard.InstanceType+"."+steps[i+1].name+"[0]")
		break
	}
	f.pattern = strings.Join(pattern, ".")
	return ""
}

func (h hop) wildcard() string {
	switch {
	case h.keyed():
		return "[*]"
	case h.index() != "":
		return "[0]"
	}
	return ""
}

// nameMembers gives the members the keys by which a rotation will know them.
func (f *fleet) nameMembers() (refusal string) {
	pattern, err := inventory.ParsePattern(f.pattern)
	if err != nil {
		return err.Error()
	}
	for i, m := range f.members {
		key, matches := pattern.Key(m.address())
		switch {
		case !matches:
			return fmt.Sprintf("the source declares %s but the state holds %s; apply what is pending first", f.pattern, m.address())
		case m.unsettled:
			return fmt.Sprintf("%s is tainted or deposed, so the next apply destroys it; settle that first", m.address())
		case m.Lifecycle == "spot":
			return fmt.Sprintf("%s is a Spot instance, and those cannot be rotated", m.address())
		}
		f.members[i].Key = key
	}
	return ""
}

// uneditable says why one of the fleet's blocks must be left alone, if one must.
func (f *fleet) uneditable() string {
	for _, h := range f.hops {
		if why := h.in.uneditable(h.block); why != "" {
			return why
		}
	}
	return ""
}

// baseName is the resource's name, or the name of the calls that lead to it.
func (f *fleet) baseName() string {
	var names []string
	for _, h := range f.hops {
		if h.Type == "module" || len(f.hops) == 1 || len(h.in.all("resource", guard.InstanceType)) > 1 {
			names = append(names, identifier(h.name()))
		}
	}
	return strings.Join(names, "_")
}

// selectedBy reports whether a name from --only is the fleet's address or a module on the way to it.
func (f *fleet) selectedBy(name string) bool {
	return name == f.resource || name == f.pattern || strings.HasPrefix(f.resource, name+".")
}
