package tfvars

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/rotatord/rotatord/internal/safehcl"
)

func (d *document) parseHCL() (*node, error) {
	file, diags := safehcl.SkimConfig(d.src, d.path)
	if diags.HasErrors() {
		return nil, d.rejected(diags)
	}
	body := file.Body.(*hclsyntax.Body)
	if len(body.Blocks) > 0 {
		block := body.Blocks[0]
		return nil, d.errorf(block.TypeRange.Start.Byte, "%s is a block, and a variable file holds only NAME = VALUE", block.Type)
	}

	tree := hclTree{src: d.src}
	root := &node{span: span{0, len(d.src)}, kind: mapKind}
	for name, attr := range body.Attributes {
		root.entries = append(root.entries, entry{
			span: spanOf(attr.SrcRange), key: name, keyEnd: attr.NameRange.End.Byte, value: tree.node(attr.Expr),
		})
	}
	slices.SortFunc(root.entries, func(a, b entry) int { return cmp.Compare(a.start, b.start) })
	return root, nil
}

func spanOf(r hcl.Range) span { return span{r.Start.Byte, r.End.Byte} }

// hclTree turns expressions into nodes. It evaluates nothing but literals.
type hclTree struct{ src []byte }

func (t hclTree) node(expr hclsyntax.Expression) *node {
	n := &node{span: spanOf(expr.Range())}
	switch expr := expr.(type) {
	case *hclsyntax.ParenthesesExpr:
		return t.node(expr.Expression)
	case *hclsyntax.LiteralValueExpr:
		if expr.Val.IsNull() {
			n.kind = nullKind
		}
	case *hclsyntax.TemplateExpr:
		written := t.src[n.start:n.end]
		if written[0] != '"' || !expr.IsStringLiteral() || len(written) > safehcl.LongText {
			break
		}
		if value := expr.Parts[0].(*hclsyntax.LiteralValueExpr).Val; value.Type() == cty.String {
			n.kind, n.text = stringKind, value.AsString()
		}
	case *hclsyntax.ObjectConsExpr:
		n.kind = mapKind
		for _, item := range expr.Items {
			at := spanOf(item.KeyExpr.Range())
			key, literal := t.key(item.KeyExpr.(*hclsyntax.ObjectConsKeyExpr).Wrapped)
			n.entries = append(n.entries, entry{
				span: span{at.start, item.ValueExpr.Range().End.Byte},
				key:  key, computed: !literal, keyEnd: at.end, value: t.node(item.ValueExpr),
			})
		}
	}
	return n
}

// key reads a quoted key, a bare word, or the bare index of a counted member.
func (t hclTree) key(expr hclsyntax.Expression) (key string, literal bool) {
	n := t.node(expr)
	if n.kind == stringKind {
		return n.text, true
	}
	if index, err := strconv.Atoi(string(t.src[n.start:n.end])); err == nil {
		return strconv.Itoa(index), true
	}
	word := hcl.ExprAsKeyword(expr)
	return cty.NormalizeString(word), word != ""
}
