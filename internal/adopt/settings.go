package adopt

import (
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/shell"
	"github.com/rotatord/rotatord/internal/tfvars"
)

const (
	defaultWorkspace = "default"
	// maxNameLength leaves room for a number within the 63 characters that the settings allow.
	maxNameLength = 58
)

// settingsOf finds the fleet among those that the settings have already.
func (d *decision) settingsOf(f *fleet) (config.Fleet, bool) {
	for _, configured := range d.Configured {
		patterns, err := inventory.ParsePatterns(configured.Terraform.Instances)
		d.fail(err)
		address := f.members[0].address()
		_, matches := patterns.Key(address)
		_, matchesOnceMoved := patterns.Key(ignoringAMI(address))
		if matches || f.registry && matchesOnceMoved {
			return configured, true
		}
	}
	return config.Fleet{}, false
}

func (d *decision) nameFor(f *fleet) string {
	name := f.baseName()
	if name[0] == '_' {
		name = "fleet" + name
	}
	name = freeName(name[:min(len(name), maxNameLength)], func(name string) bool {
		return slices.ContainsFunc(d.TakenNames, func(taken string) bool { return strings.EqualFold(taken, name) })
	})
	d.TakenNames = append(d.TakenNames, name)
	return name
}

func (d *decision) addSettings(f *fleet, name string, v tfvars.File) {
	var text strings.Builder
	fmt.Fprintf(&text, "fleet %s {\n", quote(name))
	if region := f.members[0].region(); region != "" {
		fmt.Fprintf(&text, "aws {\nregion = %s\n}\n\n", quote(region))
	}
	fmt.Fprintf(&text, "terraform {\ndir = %s\ninstances = [%s]\n", quote(relative(path.Dir(d.Settings), d.src.root.dir)), quote(f.pattern))
	if d.Binary != "" {
		fmt.Fprintf(&text, "binary = %s\n", quote(d.Binary))
	}
	if d.Workspace != defaultWorkspace {
		fmt.Fprintf(&text, "workspace = %s\n", quote(d.Workspace))
	}
	if len(d.VarFiles) > 0 {
		files := make([]string, len(d.VarFiles))
		for i, name := range d.VarFiles {
			files[i] = d.relative(name)
		}
		fmt.Fprintf(&text, "var_files = %s\n", quoteAll(files))
	}
	fmt.Fprintf(&text, "}\n\ntfvars {\nfile = %s\nnew = %s\nold = %s\n}\n\n", quote(d.relative(v.Path)), quote(v.New), quote(v.Old))
	fmt.Fprintf(&text, "image {\n%s}\n\n", imageSettings(d.imageOf(f, name)))
	text.WriteString("health {\n# Say what a serving member looks like, for example:\n" +
		`# check "mounted" { ssm = ["mountpoint -q /data"] }` + "\n" +
		`# check "api" { http = "http://${member.private_ip}:8080/ready" }` + "\n}\n}\n")
	d.edits.addAtEnd(d.open(d.Settings), text.String())
	d.note(block{}, Note{
		Name: "health-checks", File: d.relative(d.Settings),
		Text: "Add checks to the health block. Without them, a member that boots but does not serve passes for healthy.",
	})
}

func imageSettings(image config.Image) string {
	if image.SSMParameter != "" {
		return "ssm_parameter = " + quote(image.SSMParameter) + "\n"
	}
	text := "owners = " + quoteAll(image.Owners) + "\n"
	if image.Name != "" {
		text += "name = " + quote(image.Name) + "\n"
	}
	if len(image.Tags) > 0 {
		text += "tags = {\n"
		for _, key := range slices.Sorted(maps.Keys(image.Tags)) {
			text += quote(key) + " = " + quote(image.Tags[key]) + "\n"
		}
		text += "}\n"
	}
	return text
}

// imageOf says where the fleet's new AMIs come from. If neither the flags nor
// the source tell, it names a parameter for the user to create.
func (d *decision) imageOf(f *fleet, name string) config.Image {
	if d.Image.SSMParameter != "" || len(d.Image.Owners) > 0 {
		return d.Image
	}
	if image, found := f.imageInSource(); found {
		return image
	}
	parameter := "/rotatord/" + name + "/ami"
	command := []string{"aws", "ssm", "put-parameter", "--name", parameter, "--type", "String", "--data-type", "aws:ec2:image", "--value", f.runningAMIs().New}
	if region := f.members[0].region(); region != "" {
		command = append(command, "--region", region)
	}
	d.note(block{}, Note{
		Name: "image-source", Required: true, Address: f.resource, File: d.relative(d.Settings), Fix: shell.Line(command...) + "\n",
		Text: "The source does not say where new AMIs come from. Put your own ssm_parameter, or owners and name, in the image block of fleet " +
			quote(name) + ". Or create the parameter that it names now, and have your image builds update it.",
	})
	return config.Image{SSMParameter: parameter}
}

// imageInSource follows the ami argument to a data source with constant arguments.
func (f *fleet) imageInSource() (config.Image, bool) {
	argument := "ami"
	for _, h := range slices.Backward(f.hops) {
		ami := h.attr(argument)
		if argument = variableName(ami); argument != "" {
			continue
		}
		if args := arguments(ami, "nonsensitive"); len(args) == 1 {
			ami = args[0]
		}
		refs := references(ami)
		if _, plain := unwrap(ami).(*hclsyntax.ScopeTraversalExpr); !plain || len(refs) != 1 || refs[0].root != "data" {
			break
		}
		data, found := h.in.find("data", refs[0].name, refs[0].next())
		if found && refs[0].name == "aws_ssm_parameter" {
			name, constant := literal(data.attr("name"))
			return config.Image{SSMParameter: name}, constant
		}
		if found && refs[0].name == "aws_ami" {
			return imageSearch(data)
		}
		break
	}
	return config.Image{}, false
}

// imageSearch translates an aws_ami data source, unless it narrows the search
// in a way that the settings cannot: a wider search might find the wrong image.
func imageSearch(data block) (config.Image, bool) {
	image := config.Image{Tags: map[string]string{}}
	image.Owners, _ = literals(data.attr("owners"))
	for _, filter := range data.nested("filter") {
		name, _ := literal(filter.attr("name"))
		values, _ := literals(filter.attr("values"))
		if len(values) != 1 {
			return config.Image{}, false
		}
		switch tag, isTag := strings.CutPrefix(name, "tag:"); {
		case name == "name":
			image.Name = values[0]
		case isTag:
			image.Tags[tag] = values[0]
		case !slices.Contains([]string{"virtualization-type=hvm", "root-device-type=ebs", "state=available"}, name+"="+values[0]):
			return config.Image{}, false
		}
	}
	narrowed := data.attr("name_regex") != nil || data.attr("executable_users") != nil || len(data.nested("dynamic")) > 0
	return image, !narrowed && len(image.Owners) > 0 && image.Name != ""
}

// rootProvider matches a provider configuration of the root module, and captures its alias.
var rootProvider = regexp.MustCompile(`^provider\["[^"]+"\](\.[\w-]+)?$`)

// addParking declares the address at which the surge strategy keeps old instances.
func (d *decision) addParking(fleets []*fleet) {
	name := strings.TrimPrefix(inventory.ParkedResource, guard.InstanceType+".")
	declared, provider := d.src.root.declares("resource", guard.InstanceType, name), "aws"
	if b, found := d.src.root.find("resource", guard.InstanceType, name); found && b.attr("provider") != nil {
		provider = b.text(b.attr("provider"))
	}
	for _, f := range fleets {
		match := rootProvider.FindStringSubmatch(f.members[0].provider)
		if match != nil && !declared {
			declared, provider = true, "aws"+match[1]
			d.edits.addAtEnd(d.ownFile(d.src.root, declarationsFile), parkingBlock(name, provider))
		}
		if match == nil || provider != "aws"+match[1] {
			d.note(f.leaf().block, Note{
				Name: "no-surge", Address: f.resource,
				Text: "This fleet can use the replace strategy only. Surge needs " + inventory.ParkedResource +
					" in the root module to have the members' provider, which is " + f.members[0].provider + ".",
			})
		}
	}
}

func parkingBlock(name, provider string) string {
	meta := "for_each = {}\n"
	if provider != "aws" {
		meta += "provider = " + provider + "\n"
	}
	return fmt.Sprintf(`# The surge strategy keeps a member's old instance at this address until the new
# one is healthy. Meanwhile prevent_destroy fails any plan that would destroy it.
resource "aws_instance" %q {
%s
ami = "ami-00000000"
instance_type = "t3.micro"

lifecycle {
prevent_destroy = true
}
}
`, name, meta)
}
