package source

import (
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

// Origin is what an argument's value is made from.
type Origin struct {
	// Types holds the types of the managed resources that it refers to.
	Types map[string]bool
	// Data lists the data sources that it refers to.
	Data []*Resource
	// Partial says that it refers to a module whose outputs could not be followed.
	Partial bool
}

// Origin follows arguments through locals, module inputs and outputs, and data sources.
func (b *Block) Origin(arguments ...string) Origin {
	t := newTracer()
	for _, name := range arguments {
		t.argument(b, name)
	}
	return Origin{Types: t.types, Data: t.data, Partial: t.partial}
}

// Evaluated returns the types of the resources that the whole configuration is worked out from
// even if nothing is planned: those behind a count or a for_each, and those behind a local or an output.
func (m *Module) Evaluated() (repeats, values map[string]bool) {
	counts, named := newTracer(), newTracer()
	for modules := []*Module{m}; len(modules) > 0; modules = modules[1:] {
		m := modules[0]
		var blocks []*Block
		for _, r := range m.Resources {
			blocks = append(blocks, &r.Block)
		}
		for _, call := range m.Calls {
			if blocks = append(blocks, &call.Block); call.Child != nil {
				modules = append(modules, call.Child)
			}
		}
		for _, b := range blocks {
			counts.argument(b, "count")
			counts.argument(b, "for_each")
		}
		for _, expr := range slices.AppendSeq(slices.Collect(maps.Values(m.locals)), maps.Values(m.outputs)) {
			named.follow(&Block{Module: m}, expr)
		}
	}
	return counts.types, named.types
}

type step struct {
	module *Module
	at     hcl.Range
}

type tracer struct {
	types   map[string]bool
	data    []*Resource
	seen    map[step]bool
	partial bool
}

func newTracer() *tracer { return &tracer{types: map[string]bool{}, seen: map[step]bool{}} }

func (t *tracer) argument(b *Block, name string) {
	if attr := b.attribute(name); attr != nil {
		t.follow(b, attr.Expr)
	}
}

func (t *tracer) follow(in *Block, expr hcl.Expression) {
	m := in.Module
	if expr == nil || t.seen[step{m, expr.Range()}] {
		return
	}
	t.seen[step{m, expr.Range()}] = true

	for _, traversal := range expr.Variables() {
		names := namesOf(traversal)
		if len(names) < 2 {
			continue
		}
		switch kind, name := names[0], names[1]; kind {
		case "each":
			t.argument(in, "for_each")
		case "local":
			t.follow(&Block{Module: m}, m.locals[name])
		case "var":
			if m.Call != nil {
				t.argument(&m.Call.Block, name)
			}
		case "module":
			followed := false
			if call := m.Calls[name]; call != nil && call.Child != nil {
				for output, value := range call.Child.outputs {
					// After a computed key, the traversal does not say which output is read.
					if len(names) > 2 && output == names[2] || len(names) == 2 && strings.Contains(m.text(expr), "."+output) {
						t.follow(&Block{Module: call.Child}, value)
						followed = true
					}
				}
			}
			t.partial = t.partial || !followed
		case "data":
			if data := m.Resources[strings.Join(names[:min(3, len(names))], ".")]; data != nil {
				t.data = append(t.data, data)
				for _, body := range data.bodies {
					t.body(&data.Block, body)
				}
			}
		default:
			if m.Resources[kind+"."+name] != nil {
				t.types[kind] = true
			}
		}
	}
}

func (t *tracer) body(in *Block, body hcl.Body) {
	attrs, _ := body.JustAttributes() // complains of nested blocks, but returns the rest
	for _, attr := range attrs {
		t.follow(in, attr.Expr)
	}
	if native, ok := body.(*hclsyntax.Body); ok {
		for _, nested := range native.Blocks {
			t.body(in, nested.Body)
		}
	}
}

func namesOf(traversal hcl.Traversal) []string {
	names := []string{traversal.RootName()}
	for _, part := range traversal[1:] {
		if attr, ok := part.(hcl.TraverseAttr); ok {
			names = append(names, attr.Name)
		}
	}
	return names
}

// Waits returns the block whose depends_on a data source has to wait for: its
// own, or that of a module call around it. It is nil if there is none.
func (b *Block) Waits() *Block {
	switch {
	case len(b.list("depends_on")) > 0:
		return b
	case b.Module.Call == nil:
		return nil
	}
	return b.Module.Call.Waits()
}

// Address returns that of the module's calls, without keys and with a dot at the end. The root has none.
func (m *Module) Address() string {
	if m.Call == nil {
		return ""
	}
	return m.Call.Module.Address() + "module." + m.Call.Name + "."
}
