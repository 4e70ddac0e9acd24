package check

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/terraform/source"
)

// rollingOut is the end of a fix that edits the block of a member, and so changes all of that block's instances.
func rollingOut(f *facts) func(*member) string {
	lines := map[string]string{} // by block
	return func(m *member) string {
		// A replacement carries the edit by itself. Without the old AMI there can be none, and the next refusal says what else.
		if keepsImages(f.Inspection) || len(f.oldImage(m)) > 0 {
			return ". Do not apply that edit, but try again"
		}
		block := inventory.Resource(m.Address)
		if lines[block] == "" {
			lines[block] = guard.ReplaceLine(f.settings.Name, f.Fleet.Members, func(other inventory.Member) bool { return inventory.Resource(other.Address) == block })
		}
		return ". Do not apply that edit, but roll it out with `" + lines[block] + "`"
	}
}

// tailor words a general fix in the terms of this configuration.
func (f *facts) tailor(g *guard.Finding, block *source.Resource) {
	m, isMember := f.memberWhere(func(m inventory.Member) bool { return m.Address == g.Address })
	switch {
	case g.Name == guard.VolumeZoneFromInstance:
		f.tailorZone(g, block)
	case !isMember:
	case g.Name == guard.WrongAMI:
		g.Snippet = f.amiLine(m, block)
	case g.Name == guard.StagingChangesPlan:
		g.Snippet = f.amiLine(m, block) + "\n" + guard.Ignoring("ami")
		if registryCall(block) != nil {
			g.Fix, g.Snippet = "Look the member's key up in the old variable, in the module call", f.amiLine(m, block)
			if f.settings.TFVars.Old == "" {
				f.ignoreAMIInModule(g, block)
			}
		}
	case g.Name == guard.StaleCheckout && registryCall(block) != nil:
		f.ignoreAMIInModule(g, block)
	case g.Name == guard.PendingTouchesFleet && registryCall(block) != nil && ignoring.MatchString(g.Snippet):
		g.Fix, g.Snippet = strings.Replace(g.Fix, guard.OrIgnore, "", 1), "" // the module has no input for it
	}
	g.Snippet = intoLifecycle(g.Snippet, block)
}

var (
	lifecycleBlock = regexp.MustCompile(`lifecycle \{\n  (.*)\n\}`)
	ignoring       = regexp.MustCompile(`ignore_changes = \[(.*)\]`)
)

// intoLifecycle fits a snippet's lifecycle block to a resource that has one. A
// second is an error, and pasting over the first would drop its prevent_destroy.
func intoLifecycle(snippet string, block *source.Resource) string {
	present, wanted := block.Blocks("lifecycle"), lifecycleBlock.FindStringSubmatch(snippet)
	if len(present) == 0 || wanted == nil {
		return snippet
	}
	line := wanted[1]
	listed, isList := strings.CutPrefix(present[len(present)-1].Text("ignore_changes"), "[")
	if isList && ignoring.MatchString(line) && strings.TrimSpace(listed) != "]" {
		line = strings.TrimSuffix(line, "]") + ", " + listed
	}
	return strings.Replace(snippet, wanted[0], "# in its lifecycle block\n"+line, 1)
}

func (f *facts) memberWhere(matches func(inventory.Member) bool) (inventory.Member, bool) {
	if i := slices.IndexFunc(f.Fleet.Members, matches); i >= 0 {
		return f.Fleet.Members[i], true
	}
	return inventory.Member{}, false
}

// amiLine is the argument that takes a member's AMI from the variables.
func (f *facts) amiLine(m inventory.Member, block *source.Resource) string {
	vars, in := f.settings.TFVars, editable(block)
	line := "ami = var." + vars.New
	if vars.Old != "" {
		line = fmt.Sprintf("ami = lookup(var.%s, %s, var.%s)", vars.Old, keyExpression(m, block), vars.New)
	}
	if in.Module.Call != nil {
		return "# with the variables passed down from the root module, and the member's whole key\n" + line
	}
	return line
}

// keyExpression is how a block says a member's key.
func keyExpression(m inventory.Member, block *source.Resource) string {
	switch {
	case block != nil && editable(block).Text("count") != "":
		return "count.index"
	case block != nil && editable(block).Text("for_each") == "":
		return guard.Quote(m.Key)
	}
	return "each.key"
}

// ignoreAMIInModule turns on the module's switch, which moves its instance to another resource.
func (f *facts) ignoreAMIInModule(g *guard.Finding, block *source.Resource) {
	const from, to = "aws_instance.this[0]", "aws_instance.ignore_ami[0]"
	g.Fix = "Set ignore_ami_changes in the module call, and in the same apply move every member, or each is destroyed; " +
		"then end the pattern in terraform.instances with " + to
	var snippet strings.Builder
	snippet.WriteString("ignore_ami_changes = true\n\n# in the root module")
	for _, m := range f.Fleet.Members {
		if module, ok := strings.CutSuffix(m.Address, from); ok && f.source.Find(m.Address) == block {
			fmt.Fprintf(&snippet, "\nmoved {\n  from = %s\n  to   = %s\n}", m.Address, module+to)
		}
	}
	g.Snippet = snippet.String()
}

// tailorZone names the subnet of the instance that a volume is attached to.
func (f *facts) tailorZone(g *guard.Finding, volume *source.Resource) {
	subnet := "SUBNET_ID"
	if i := slices.IndexFunc(f.Fleet.State.Volumes, func(v inventory.StateVolume) bool { return v.Address == g.Address }); i >= 0 {
		m, _ := f.memberWhere(func(m inventory.Member) bool {
			return slices.Contains(inventory.VolumeIDs(m.Attachments), f.Fleet.State.Volumes[i].ID)
		})
		// An expression means the same only in the same module.
		if instance := f.source.Find(m.Address); instance != nil && editable(instance).Module == editable(volume).Module {
			if text := editable(instance).Text("subnet_id"); text != "" {
				subnet = text
			}
		}
	}
	if registryCall(volume) != nil {
		g.Fix = "Set availability_zone in the module call, which otherwise takes it from the instance"
	}
	if resource, ok := strings.CutSuffix(subnet, ".id"); ok && strings.HasPrefix(strings.TrimPrefix(resource, "data."), "aws_subnet.") {
		g.Snippet = "availability_zone = " + resource + ".availability_zone"
		return
	}

	var repeat, index string
	if in := editable(volume); in.Text("for_each") != "" {
		repeat, index = "  for_each = "+in.Text("for_each")+"\n\n", "[each.key]"
	} else if in.Text("count") != "" {
		repeat, index = "  count = "+in.Text("count")+"\n\n", "[count.index]"
	}
	g.Snippet = fmt.Sprintf("availability_zone = data.aws_subnet.member%s.availability_zone\n\n"+
		"# beside it\ndata \"aws_subnet\" \"member\" {\n%s  id = %s\n}", index, repeat, subnet)
}
