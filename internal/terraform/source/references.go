package source

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
)

// scope gives a value to everything that an expression refers to.
func (i *Instance) scope(expr hcl.Expression) map[string]cty.Value {
	variables := map[string]cty.Value{}
	for _, traversal := range expr.Variables() {
		names, length := namesOf(traversal), 2
		if names[0] == "data" {
			length = 3
		}
		if len(names) >= length {
			put(variables, names[:length], i.reference(names[:length]))
		}
	}
	return variables
}

func put(object map[string]cty.Value, path []string, value cty.Value) {
	if len(path) > 1 {
		inner := map[string]cty.Value{}
		if present, ok := object[path[0]]; ok {
			inner = present.AsValueMap()
		}
		put(inner, path[1:], value)
		value = cty.ObjectVal(inner)
	}
	object[path[0]] = value
}

func (i *Instance) reference(names []string) cty.Value {
	switch path := strings.Join(names, "."); {
	case path == "each.key", path == "count.index":
		return i.key
	case path == "each.value":
		all := i.once(fmt.Sprintf("%p", i.block), func() cty.Value { return i.beside(i.block, cty.DynamicVal).argument(i.block, "for_each") })
		if all.Type().IsSetType() || all.Type().IsListType() || all.Type().IsTupleType() { // a plan writes a set as a list
			return i.key
		}
		value, _ := hcl.Index(all, i.key, nil)
		return value
	case names[0] == "self":
		argument := names[1]
		if argument == "output" { // of a terraform_data
			argument = "input"
		}
		if i.block.attribute(argument) == nil {
			return cty.DynamicVal
		}
		return i.once(fmt.Sprintf("%p%#v%s", i.block, i.key, argument), func() cty.Value { return i.argument(i.block, argument) })
	default:
		return i.once(path, func() cty.Value { return i.beside(&Block{Module: i.block.Module}, cty.DynamicVal).shared(names) })
	}
}

// once remembers a value for this instance of the module. One that refers to itself is unknown.
func (i *Instance) once(path string, work func() cty.Value) cty.Value {
	named, at := i.values.named, name{i.in, path}
	if _, known := named[at]; !known {
		named[at] = cty.DynamicVal
		named[at] = work()
	}
	return named[at]
}

// shared works out what is the same for all blocks of a module.
func (i *Instance) shared(names []string) cty.Value {
	m := i.block.Module
	switch kind, name := names[0], names[1]; {
	case kind == "path":
		dir := m.root
		if name == "module" {
			dir = m.Dir
		}
		dir, _ = filepath.Abs(dir)
		return cty.StringVal(dir)
	case kind == "local" && m.locals[name] != nil:
		return i.evaluate(m.locals[name])
	case kind == "var" && i.caller == nil:
		if value, planned := i.values.variables[name]; planned {
			return value
		}
	case kind == "var" && m.Call.attribute(name) != nil:
		return i.caller.argument(i.caller.block, name)
	case kind == "var" && m.defaults[name] != nil:
		value, _ := m.defaults[name].Value(nil)
		return value
	case kind == "module" && m.Calls[name] != nil && m.Calls[name].Child != nil:
		call := m.Calls[name]
		return i.each(&call.Block, func(at *Instance) cty.Value { return i.inside(call, at.key).outputs() })
	case m.Resources[strings.Join(names, ".")] != nil:
		return i.madeText(m.Resources[strings.Join(names, ".")])
	}
	return cty.DynamicVal
}

func (i *Instance) outputs() cty.Value {
	outputs := map[string]cty.Value{}
	for name, expr := range i.block.Module.outputs {
		outputs[name] = i.evaluate(expr)
	}
	return cty.ObjectVal(outputs)
}

// madeText knows the resources whose job is to make a text or a file. All others are unknown.
func (i *Instance) madeText(r *Resource) cty.Value {
	attribute, text := "rendered", (*Instance).parts
	switch r.Type {
	case "cloudinit_config", "template_cloudinit_config":
	case "template_file":
		text = func(at *Instance) cty.Value {
			return i.values.render(at.Text("template"), at.argument(at.block, "vars"))
		}
	case "local_file", "local_sensitive_file":
		attribute, text = "filename", func(at *Instance) cty.Value { return at.argument(at.block, "filename") }
	default:
		return cty.DynamicVal
	}
	return i.each(&r.Block, func(at *Instance) cty.Value { return cty.ObjectVal(map[string]cty.Value{attribute: text(at)}) })
}

// parts joins those of a cloud-init configuration, as its provider does.
func (i *Instance) parts() cty.Value {
	const boundary = "rotatord-part"
	text := "Content-Type: multipart/mixed; boundary=" + boundary + "\n\n"
	for _, part := range i.block.nested("part") {
		kind := append(i.texts(part, "content_type"), "text/plain")[0]
		text += fmt.Sprintf("--%s\nContent-Type: %s\n\n%s\n", boundary, kind, strings.Join(i.texts(part, "content"), "\n"))
	}
	return cty.StringVal(text + "--" + boundary + "--\n")
}

// mostInstances bounds a count that each works through.
const mostInstances = 10_000

// each returns one value for a plain block, and one for each instance of a repeated one.
func (i *Instance) each(b *Block, value func(*Instance) cty.Value) cty.Value {
	count, keys := i.argument(b, "count"), i.argument(b, "for_each")
	switch {
	case count.IsNull() && keys.IsNull():
		return value(i.beside(b, cty.DynamicVal))
	case count.IsKnown() && !count.IsNull() && count.Type() == cty.Number:
		var all []cty.Value
		for n, _ := count.AsBigFloat().Int64(); int64(len(all)) < min(n, mostInstances); {
			all = append(all, value(i.beside(b, cty.NumberIntVal(int64(len(all))))))
		}
		return cty.TupleVal(all)
	case keys.IsKnown() && !keys.IsNull() && keys.CanIterateElements():
		all := map[string]cty.Value{}
		for key, element := range keys.Elements() {
			if key.Type() == cty.Number {
				key = element
			}
			if key.IsKnown() && !key.IsNull() && key.Type() == cty.String {
				all[key.AsString()] = value(i.beside(b, key))
			}
		}
		return cty.ObjectVal(all)
	}
	return cty.DynamicVal
}
