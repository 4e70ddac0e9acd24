package source

import (
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
)

// Block is a block of configuration, together with those that override it.
type Block struct {
	Module *Module
	File   string
	Line   int

	label  string
	bodies []hcl.Body // later ones win
}

// Resource is a resource or a data block.
type Resource struct {
	Block
	Type, Name string
}

func (b *Block) attribute(name string) *hcl.Attribute {
	for _, body := range slices.Backward(b.bodies) {
		content, _, _ := body.PartialContent(&hcl.BodySchema{Attributes: []hcl.AttributeSchema{{Name: name}}})
		if attr := content.Attributes[name]; attr != nil {
			return attr
		}
	}
	return nil
}

func (b *Block) nested(kind string, labels ...string) []*Block {
	var found []*Block
	for _, body := range b.bodies {
		content, _, _ := body.PartialContent(&hcl.BodySchema{Blocks: []hcl.BlockHeaderSchema{{Type: kind, LabelNames: labels}}})
		for _, n := range content.Blocks {
			found = append(found, &Block{
				Module: b.Module, File: n.DefRange.Filename, Line: n.DefRange.Start.Line,
				label: strings.Join(n.Labels, "."), bodies: []hcl.Body{n.Body},
			})
		}
	}
	return found
}

// Text returns an argument as it is written, or nothing if it is not set.
func (b *Block) Text(name string) string {
	attr := b.attribute(name)
	if attr == nil {
		return ""
	}
	return b.Module.text(attr.Expr)
}

func (m *Module) text(expr hcl.Expression) string {
	return string(expr.Range().SliceBytes(m.files[expr.Range().Filename]))
}

// Where returns the place of an argument or of a nested block with this name,
// and failing both, that of b.
func (b *Block) Where(name string) (file string, line int) {
	if blocks := b.Blocks(name); len(blocks) > 0 {
		return blocks[0].File, blocks[0].Line
	}
	if attr := b.attribute(name); attr != nil {
		return attr.Range.Filename, attr.Range.Start.Line
	}
	return b.File, b.Line
}

// Blocks returns the nested blocks of a kind, dynamic ones too.
func (b *Block) Blocks(kind string) []*Block {
	if kind == "provisioner" {
		return b.nested(kind, "type")
	}
	dynamic := slices.DeleteFunc(b.nested("dynamic", "kind"), func(d *Block) bool { return d.label != kind })
	return append(b.nested(kind), dynamic...)
}

// constant returns null for an argument that is missing or refers to anything.
func (b *Block) constant(name string) cty.Value {
	if attr := b.attribute(name); attr != nil {
		if value, diags := attr.Expr.Value(nil); !diags.HasErrors() && value.IsWhollyKnown() {
			return value
		}
	}
	return cty.NullVal(cty.DynamicPseudoType)
}

// Literal returns an argument that is a literal string, or else nothing.
func (b *Block) Literal(name string) string {
	if value := b.constant(name); !value.IsNull() && value.Type() == cty.String {
		return value.AsString()
	}
	return ""
}

// Is reports whether an argument is the literal true or false.
func (b *Block) Is(name string, want bool) bool {
	return b.constant(name).RawEquals(cty.BoolVal(want))
}

// IsEmpty reports whether an argument is a collection with nothing in it.
func (b *Block) IsEmpty(name string) bool {
	value := b.constant(name)
	return !value.IsNull() && value.CanIterateElements() && value.LengthInt() == 0 ||
		strings.Join(strings.Fields(b.Text(name)), "") == "toset([])"
}

// lifecycle merges the lifecycle blocks, as override files do.
func (b *Block) lifecycle() *Block {
	merged := &Block{Module: b.Module}
	for _, part := range b.nested("lifecycle") {
		merged.bodies = append(merged.bodies, part.bodies...)
	}
	return merged
}

// PreventsDestroy reports whether prevent_destroy is set.
func (r *Resource) PreventsDestroy() bool { return r.lifecycle().Is("prevent_destroy", true) }

// Ignores reports whether ignore_changes covers an argument.
func (r *Resource) Ignores(argument string) bool {
	lifecycle := r.lifecycle()
	return lifecycle.keyword("ignore_changes") == "all" || slices.Contains(lifecycle.list("ignore_changes"), argument)
}

// keyword returns an argument that is a bare word. JSON and old configurations quote it.
func (b *Block) keyword(name string) string { return strings.Trim(b.Text(name), `"`) }

// list returns the keywords or references in an argument.
func (b *Block) list(name string) (words []string) {
	if attr := b.attribute(name); attr != nil {
		items, _ := hcl.ExprList(attr.Expr)
		for _, item := range items {
			words = append(words, strings.Trim(b.Module.text(item), `"`))
		}
	}
	return words
}
