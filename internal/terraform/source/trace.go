package source

import (
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

// maxIncluded bounds what is read of a file that an expression names.
const maxIncluded = 1 << 20

// Origin is what an argument's value is made from.
type Origin struct {
	// Types holds the types of the managed resources that it refers to.
	Types map[string]bool
	// Text joins the expressions, and the files that they read. It may hold secrets.
	Text string
}

// Origin follows arguments through locals, module inputs and outputs, and data sources.
func (b *Block) Origin(arguments ...string) Origin {
	t := tracer{types: map[string]bool{}, seen: map[step]bool{}}
	for _, name := range arguments {
		t.argument(b, name)
	}
	return Origin{Types: t.types, Text: t.text.String()}
}

type step struct {
	module *Module
	at     hcl.Range
}

type tracer struct {
	types map[string]bool
	text  strings.Builder
	seen  map[step]bool
}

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
	t.text.WriteString(m.text(expr) + "\n")
	t.includeFiles(m, expr)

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
			if call := m.Calls[name]; call != nil && call.Child != nil {
				for output, value := range call.Child.outputs {
					// After a computed key, the traversal does not say which output is read.
					if len(names) > 2 && output == names[2] || len(names) == 2 && strings.Contains(m.text(expr), "."+output) {
						t.follow(&Block{Module: call.Child}, value)
					}
				}
			}
		case "data":
			if data := m.Resources[strings.Join(names[:min(3, len(names))], ".")]; data != nil {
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

// includeFiles reads the files that expr names by a path that needs no variables.
func (t *tracer) includeFiles(m *Module, expr hcl.Expression) {
	node, ok := expr.(hclsyntax.Node)
	if !ok {
		return
	}
	scope := &hcl.EvalContext{Variables: map[string]cty.Value{"path": cty.ObjectVal(map[string]cty.Value{
		"module": cty.StringVal(m.Dir), "root": cty.StringVal(m.root), "cwd": cty.StringVal(m.root),
	})}}
	_ = hclsyntax.VisitAll(node, func(n hclsyntax.Node) hcl.Diagnostics {
		call, ok := n.(*hclsyntax.FunctionCallExpr)
		if !ok || len(call.Args) == 0 || call.Name != "file" && call.Name != "filebase64" && call.Name != "templatefile" {
			return nil
		}
		if path, diags := call.Args[0].Value(scope); !diags.HasErrors() && !path.IsNull() && path.Type() == cty.String {
			t.include(m.root, path.AsString())
		}
		return nil
	})
}

// include leaves a file that cannot be read for the plan to complain of.
func (t *tracer) include(root, path string) {
	if !filepath.IsAbs(path) {
		path = filepath.Join(root, path)
	}
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return
	}
	if file, err := os.Open(path); err == nil {
		_, _ = io.Copy(&t.text, io.LimitReader(file, maxIncluded))
		_ = file.Close()
		t.text.WriteByte('\n')
	}
}
