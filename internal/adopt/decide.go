// Package adopt brings existing Terraform code under rotatord.
//
// Decide is pure: the source and the state go in, and edits and notes come out.
// Run does the rest. It reads the state, proves the edits with a plan of a
// scratch copy, and writes them if asked to. Nothing here ever applies.
package adopt

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/tfvars"
)

// The files that adoption adds.
const (
	declarationsFile = "rotatord.tf"
	importsFile      = "rotatord_imports.tf"
	settingsFile     = "rotatord.hcl"
)

// Choices are what a decision needs beside the source and the state. Paths are absolute.
type Choices struct {
	Only      []string // addresses of resources or modules; empty for every fleet
	VarFiles  []string
	Workspace string
	Binary    string
	Image     config.Image // empty: taken from the source where possible
	Settings  string       // the settings file, which need not exist

	Configured []config.Fleet // the fleets of this state that the settings have already
	TakenNames []string       // the names of all the fleets there
}

// Proposal is what adoption would do.
type Proposal struct {
	Fleets  []Fleet  `json:"fleets"`
	Changes []Change `json:"changes"`
	Notes   []Note   `json:"notes"`
}

// Fleet is one that has settings once the changes are made.
type Fleet struct {
	Name      string   `json:"name"`
	Instances string   `json:"instances"` // the address pattern
	Members   []Member `json:"members"`
}

// Member is one instance of a fleet.
type Member struct {
	Key        string `json:"key"`
	Address    string `json:"address"`
	InstanceID string `json:"instance_id"`
	AMI        string `json:"ami"`
}

// Change is the new text of one file.
type Change struct {
	Path string `json:"path"` // from the root module
	Diff string `json:"diff"`

	absolute      string
	before, after []byte
}

// Note is something that is left to a person.
type Note struct {
	Name string `json:"name"`
	// Required marks what stands between the fleet and its first rotation.
	Required bool   `json:"required"`
	Address  string `json:"address,omitempty"`
	File     string `json:"file,omitempty"`
	Line     int    `json:"line,omitempty"`
	Text     string `json:"text"`
	// Fix holds HCL or shell commands. Patch is a diff against the files with the changes made.
	Fix   string `json:"fix,omitempty"`
	Patch string `json:"patch,omitempty"`
}

// Refusal means that adoption cannot go on, and has changed nothing.
type Refusal struct{ Reason string }

func (r *Refusal) Error() string { return r.Reason + "; nothing was changed" }

// UsageError is a mistake in what was asked for.
type UsageError struct{ error }

func (e *UsageError) Unwrap() error { return e.error }

// decision is the working state of one call of Decide.
type decision struct {
	Choices
	src   *Source
	state State

	managed     map[string]bool     // volumes that have an attachment, or get one
	attachments map[string][]string // volume ids by instance id

	edits       *editor
	files       map[string]*file // those that are not Terraform's source, or not yet
	rendered    map[*file][]byte // variable files, which package tfvars edits
	claimed     map[string]bool  // root variables that fleets have been given
	suggestions map[int]func(*editor)
	proposal    Proposal
	err         error // the first failure to read a file
}

// Decide works out the edits that bring the state's fleets in.
func Decide(src *Source, state State, choices Choices) (Proposal, error) {
	all, err := findFleets(src, state)
	if err != nil {
		return Proposal{}, err
	}
	chosen, err := choose(all, choices)
	if err != nil {
		return Proposal{}, err
	}
	d := newDecision(src, state, choices)
	var adopted []*fleet
	for _, f := range chosen {
		if d.adopt(f) {
			adopted = append(adopted, f)
		}
	}
	d.protectData(adopted, all)
	d.addParking(adopted)
	d.explainSharing(adopted, all)
	return d.finish()
}

func newDecision(src *Source, state State, choices Choices) *decision {
	d := &decision{
		Choices: choices, src: src, state: state, edits: new(editor),
		managed: map[string]bool{}, attachments: map[string][]string{}, files: map[string]*file{},
		rendered: map[*file][]byte{}, claimed: map[string]bool{}, suggestions: map[int]func(*editor){},
		proposal: Proposal{Fleets: []Fleet{}, Changes: []Change{}, Notes: []Note{}},
	}
	d.TakenNames = slices.Clone(d.TakenNames)
	for _, a := range state.all(guard.AttachmentType) {
		d.managed[a.VolumeID] = true
		d.attachments[a.InstanceID] = append(d.attachments[a.InstanceID], a.VolumeID)
	}
	for _, b := range src.root.all("import") {
		if id, constant := literal(b.attr("id")); constant {
			d.managed[id] = true
		}
	}
	return d
}

func choose(all []*fleet, c Choices) ([]*fleet, error) {
	if len(all) == 0 {
		return nil, &Refusal{fmt.Sprintf("the state of workspace %q holds no aws_instance; check the directory and --workspace", c.Workspace)}
	}
	for _, name := range c.Only {
		if !slices.ContainsFunc(all, func(f *fleet) bool { return f.selectedBy(name) }) {
			known := make([]string, len(all))
			for i, f := range all {
				known[i] = f.resource
			}
			return nil, &UsageError{fmt.Errorf("--only %s matches no fleet; the state has %s", name, strings.Join(known, ", "))}
		}
	}
	return slices.DeleteFunc(slices.Clone(all), func(f *fleet) bool {
		return len(c.Only) > 0 && !slices.ContainsFunc(c.Only, f.selectedBy)
	}), nil
}

// adopt gives a fleet its variables, their values and its settings.
func (d *decision) adopt(f *fleet) bool {
	if f.refusal != "" {
		return d.decline(f, f.refusal)
	}
	if f.registry && f.ignoresAMI() {
		f.followMove()
	}
	settings, configured := d.settingsOf(f)
	v, wired := d.trace(f)
	if configured {
		v = variables{settings.TFVars.New, settings.TFVars.Old}
		wired = f.reads(v)
	} else {
		settings.Name = d.nameFor(f)
	}
	if !wired {
		if why := d.unwirable(f, v, configured); why != "" {
			return d.decline(f, why)
		}
		if !configured {
			v = d.freshVariables(settings.Name)
		}
		if f.registry {
			d.explainRegistryModule(f, v)
			return false
		}
		d.declareRoot(d.edits, v)
		d.wire(d.edits, f, v)
	}
	if !f.registry && f.leaf().in.uneditable(f.leaf().block) == "" {
		ignoreChanges(d.edits, f.leaf().block, "ami")
	}

	values := tfvars.File{Path: settings.TFVars.File, New: v.new, Old: v.old}
	if !configured {
		values.Path = d.valuesFile(values)
		d.addSettings(f, settings.Name, values)
	}
	d.addValues(f, values, !wired)

	listed := Fleet{Name: settings.Name, Instances: f.pattern}
	for _, m := range f.members {
		listed.Members = append(listed.Members, Member{m.Key, m.address(), m.ID, m.AMI})
	}
	d.proposal.Fleets = append(d.proposal.Fleets, listed)
	return true
}

func (d *decision) unwirable(f *fleet, v variables, configured bool) string {
	if why := f.uneditable(); why != "" {
		return why
	}
	if !f.registry && f.leaf().attr("ami") == nil {
		return "it has no ami argument, so its launch template chooses the image; set ami on the instance"
	}
	if !configured {
		return ""
	}
	for _, name := range []string{v.new, v.old} {
		if strings.Contains(name, ".") {
			return fmt.Sprintf("the settings name %s, a path into a map, which its ami does not read", name)
		}
		if name != "" && d.src.sharedVariable(d.src.root, name, f.hops[0].attr("ami")) {
			return fmt.Sprintf("the settings name var.%s, which something else reads; name a variable of its own there", name)
		}
	}
	return ""
}

func (d *decision) decline(f *fleet, why string) bool {
	var at block
	if len(f.hops) > 0 {
		at = f.leaf().block
	}
	d.note(at, Note{Name: "not-adopted", Required: true, Address: f.resource, Text: "This was left as it is: " + why + "."})
	return false
}

// freshVariables names two variables that nothing else declares or reads.
func (d *decision) freshVariables(fleetName string) variables {
	stem := identifier(fleetName)
	stem = freeName(stem, func(stem string) bool {
		return slices.ContainsFunc([]string{stem + "_ami_new", stem + "_ami_old"}, func(name string) bool {
			return d.claimed[name] || d.src.root.declares("variable", name) || d.src.sharedVariable(d.src.root, name)
		})
	})
	d.claimed[stem+"_ami_new"] = true
	return variables{stem + "_ami_new", stem + "_ami_old"}
}

// protectData makes the fleets' disks outlive their instances.
func (d *decision) protectData(adopted, all []*fleet) {
	moved := map[block]bool{}
	for _, f := range adopted {
		d.untieZones(f)
		if instance := f.leaf().block; !moved[instance] {
			moved[instance] = true
			// An edit of a module reaches every call of it, chosen or not, and each needs its imports.
			var members []member
			for _, other := range sharing(f, all) {
				members = append(members, other.members...)
			}
			d.moveDisks(f, members)
		}
		d.explainDeletion(f)
	}
}

// sharing returns the fleets that the same block declares, f among them.
func sharing(f *fleet, all []*fleet) []*fleet {
	return slices.DeleteFunc(slices.Clone(all), func(other *fleet) bool { return len(other.hops) == 0 || other.leaf() != f.leaf() })
}

func (d *decision) explainSharing(adopted, all []*fleet) {
	edited := d.edits.contents()
	told := map[block]bool{}
	for _, f := range adopted {
		instance := f.leaf()
		outside := !strings.HasPrefix(instance.in.dir+"/", d.src.root.dir+"/")
		leftOut := slices.ContainsFunc(sharing(f, all), func(other *fleet) bool { return !slices.Contains(adopted, other) })
		if told[instance.block] || edited[instance.file] == nil || !outside && !leftOut && len(d.VarFiles) == 0 {
			continue
		}
		told[instance.block] = true
		d.note(instance.block, Note{
			Name: "shared-code", Address: f.resource,
			Text: "Other environments or calls may use this code. They now ignore changes of ami too, and any disk that was moved out " +
				"needs imports in their states as well. Run adopt for each before its next apply.",
		})
	}
}

// note records a note about a block, which may be the zero one.
func (d *decision) note(at block, n Note) {
	if at.Block != nil {
		n.File, n.Line = d.relative(at.file.path), at.TypeRange.Start.Line
	}
	if !slices.Contains(d.proposal.Notes, n) {
		d.proposal.Notes = append(d.proposal.Notes, n)
	}
}

// suggest records a note with an edit that is shown, but not made.
func (d *decision) suggest(at block, n Note, edit func(*editor)) {
	d.note(at, n)
	d.suggestions[len(d.proposal.Notes)-1] = edit
}

// ownFile returns a Terraform file for additions to a module.
func (d *decision) ownFile(in *module, name string) *file {
	stem := freeName(strings.TrimSuffix(name, ".tf"), func(stem string) bool {
		// Behind a link, the file may be another configuration's too.
		return d.src.linked(path.Join(in.dir, stem+".tf")) && !d.src.linked(in.dir)
	})
	name = path.Join(in.dir, stem+".tf")
	for _, b := range in.blocks {
		if b.file.path == name {
			return b.file
		}
	}
	return d.open(name)
}

// open reads a file once. One that does not exist is empty.
func (d *decision) open(name string) *file {
	if d.files[name] == nil {
		src, err := fs.ReadFile(d.src.fsys, fsName(name))
		if !errors.Is(err, fs.ErrNotExist) {
			d.fail(err)
		}
		d.files[name] = &file{path: name, src: src}
	}
	return d.files[name]
}

func (d *decision) fail(err error) {
	if d.err == nil {
		d.err = err
	}
}

func (d *decision) finish() (Proposal, error) {
	edited := d.edits.contents()
	for i, edit := range d.suggestions {
		further := d.edits.clone()
		edit(further)
		for _, c := range d.changes(edited, further.contents()) {
			d.proposal.Notes[i].Patch += c.Diff
		}
	}
	maps.Copy(edited, d.rendered)
	d.proposal.Changes = append(d.proposal.Changes, d.changes(nil, edited)...)
	return d.proposal, d.err
}

// changes compares two sets of contents. A file that the first lacks is as it was read.
func (d *decision) changes(from, to map[*file][]byte) []Change {
	var changes []Change
	for f, after := range to {
		before, edited := from[f]
		if !edited {
			before = f.src
		}
		if bytes.Equal(before, after) {
			continue
		}
		c := Change{Path: d.relative(f.path), absolute: f.path, before: before, after: after}
		if c.Diff = c.diff(); d.rendered[f] != nil {
			c.Diff = c.diffWithoutContext()
		}
		changes = append(changes, c)
	}
	slices.SortFunc(changes, func(a, b Change) int { return strings.Compare(a.Path, b.Path) })
	return changes
}

func (d *decision) relative(name string) string { return relative(d.src.root.dir, name) }
