package source

import (
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
)

// Event is what happens to a resource when a provisioner runs.
type Event string

const (
	OnCreate  Event = "create"
	OnUpdate  Event = "update"
	OnDestroy Event = "destroy"
)

// Provisioner is anything that runs commands along with a resource: a
// provisioner block, an action that it triggers, or an SSM association itself.
type Provisioner struct {
	// Name is such as "local-exec provisioner" or "action.local_command.seed".
	Name string
	File string
	Line int
	On   []Event

	LogsIn    bool // Terraform itself connects to a machine for it
	Continues bool // its failure does not fail the apply
	// Commands are run one after the other. Each is a program and its arguments.
	Commands [][]string
	// Env holds NAME=value.
	Env []string

	dirs    []string          // where a relative path may start
	uploads map[string]string // what earlier file provisioners have put in place, by base name
}

// Provisioners lists those of the instance, in order.
func (i *Instance) Provisioners() (found []Provisioner) {
	m, uploads := i.block.Module, map[string]string{}
	dirs := []string{m.root, m.Dir}
	for _, b := range i.block.nested("provisioner", "type") {
		p := Provisioner{
			Name: b.label + " provisioner", File: b.File, Line: b.Line, On: []Event{OnCreate},
			LogsIn: b.label != "local-exec", Continues: b.keyword("on_failure") == "continue", dirs: dirs, uploads: maps.Clone(uploads),
		}
		if b.keyword("when") == "destroy" {
			p.On = []Event{OnDestroy}
		}
		switch text := func(name string) string { return strings.Join(i.texts(b, name), "\n") }; b.label {
		case "file":
			source := within(m.root, text("source"))
			content, _ := readText(source)
			uploads[path.Base(text("destination"))] = content + text("content")
			dirs = append(slices.Clone(dirs), source, filepath.Dir(source))
		case "local-exec":
			interpreter := i.texts(b, "interpreter")
			if len(interpreter) == 0 {
				interpreter = []string{"sh", "-c"}
			}
			p.Commands, p.Env = [][]string{append(interpreter, text("command"))}, i.pairs(b, "environment")
			p.dirs = append([]string{within(m.root, text("working_dir"))}, dirs...)
		default:
			p.Commands = [][]string{{"sh", "-c", text("inline")}}
			for _, script := range slices.Concat(i.texts(b, "script"), i.texts(b, "scripts")) {
				p.Commands = append(p.Commands, []string{"sh", script})
			}
		}
		found = append(found, p)
	}
	if commands := i.sent(i.block); commands != nil {
		found = append(found, Provisioner{Name: "SSM document", File: i.block.File, Line: i.block.Line, On: []Event{OnCreate, OnUpdate}, Commands: commands})
	}
	return append(found, i.actions(dirs)...)
}

func (i *Instance) actions(dirs []string) (found []Provisioner) {
	for _, trigger := range i.block.lifecycle().nested("action_trigger") {
		if i.argument(trigger, "condition").RawEquals(cty.False) {
			continue
		}
		var on []Event
		for _, event := range []Event{OnCreate, OnUpdate, OnDestroy} {
			if strings.Contains(trigger.Text("events"), "_"+string(event)) {
				on = append(on, event)
			}
		}
		for _, address := range trigger.list("actions") {
			p := Provisioner{Name: WithoutKeys(address), File: trigger.File, Line: trigger.Line, On: on, dirs: dirs}
			if action := i.block.Module.Resources[p.Name]; action != nil {
				// A repeated action nearly always goes by the key of its resource.
				at := i.beside(&action.Block, i.key)
				for _, config := range action.nested("config") {
					p.Commands = append(at.sent(config), slices.Concat(at.texts(config, "program"), at.texts(config, "command"), at.texts(config, "arguments")))
				}
			}
			found = append(found, p)
		}
	}
	return found
}

// sent returns the commands in the parameters of an SSM document.
func (i *Instance) sent(b *Block) [][]string {
	commands, diags := hcl.Index(i.argument(b, "parameters"), cty.StringVal("commands"), nil)
	if diags.HasErrors() || !commands.IsKnown() {
		return nil
	}
	return [][]string{{"sh", "-c", strings.Join(i.values.texts(commands), "\n")}}
}

// pairs returns a map of strings as NAME=value.
func (i *Instance) pairs(b *Block, argument string) (pairs []string) {
	if all := i.argument(b, argument); all.IsKnown() && !all.IsNull() && (all.Type().IsObjectType() || all.Type().IsMapType()) {
		for name, value := range all.Elements() {
			pairs = append(pairs, name.AsString()+"="+strings.Join(i.values.texts(value), " "))
		}
	}
	return pairs
}

// Script returns a file that one of the commands runs, if the configuration has it.
func (p Provisioner) Script(file string) (string, bool) {
	name := path.Base(file)
	if text := p.uploads[name]; text != "" {
		return text, true
	}
	var candidates []string
	for _, dir := range p.dirs {
		candidates = append(candidates, within(dir, file))
	}
	// After a cd or an upload, only the name is left to go by.
	for _, dir := range p.dirs {
		if path.Ext(name) != "" {
			below, _ := filepath.Glob(filepath.Join(dir, "*", name))
			candidates = append(append(candidates, filepath.Join(dir, name)), below...)
		}
	}
	for _, candidate := range candidates {
		if text, ok := readText(candidate); ok && !strings.ContainsRune(text, 0) {
			return text, true
		}
	}
	return "", false
}

func within(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}
