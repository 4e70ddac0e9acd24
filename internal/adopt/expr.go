package adopt

import (
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
)

// reference is the first two names of a traversal, such as var.ami, and where they stand.
type reference struct {
	root, name string
	at         span
	rest       hcl.Traversal
}

func (r reference) String() string { return r.root + "." + r.name }

// next returns the name that follows, such as the third in data.aws_ami.db.
func (r reference) next() string {
	if len(r.rest) > 0 {
		if attr, ok := r.rest[0].(hcl.TraverseAttr); ok {
			return attr.Name
		}
	}
	return ""
}

// references lists what an expression reads, in source order. A nil expression reads nothing.
func references(e hclsyntax.Expression) []reference {
	if e == nil {
		return nil
	}
	var refs []reference
	for _, t := range e.Variables() {
		if len(t) < 2 {
			continue
		}
		if attr, ok := t[1].(hcl.TraverseAttr); ok {
			refs = append(refs, reference{t.RootName(), attr.Name, span{t[0].SourceRange().Start.Byte, attr.SrcRange.End.Byte}, t[2:]})
		}
	}
	slices.SortFunc(refs, func(a, b reference) int { return a.at.start - b.at.start })
	return refs
}

func refersTo(e hclsyntax.Expression, names ...string) bool {
	return slices.ContainsFunc(references(e), func(r reference) bool { return slices.Contains(names, r.String()) })
}

// rewritten returns an expression's text with some of its references replaced.
func (b block) rewritten(e hclsyntax.Expression, with map[string]string) string {
	var splices []splice
	for _, r := range references(e) {
		if text, found := with[r.String()]; found {
			splices = append(splices, splice{r.at, text})
		}
	}
	return spliced(b.file.src, spanOf(e.Range()), splices)
}

// unwrap drops parentheses, and the "${...}" of older code.
func unwrap(e hclsyntax.Expression) hclsyntax.Expression {
	switch e := e.(type) {
	case *hclsyntax.ParenthesesExpr:
		return unwrap(e.Expression)
	case *hclsyntax.TemplateWrapExpr:
		return unwrap(e.Wrapped)
	}
	return e
}

func arguments(e hclsyntax.Expression, function string) []hclsyntax.Expression {
	if call, ok := unwrap(e).(*hclsyntax.FunctionCallExpr); ok && call.Name == function {
		return call.Args
	}
	return nil
}

// variableName returns x for the expression var.x, and nothing for any other.
func variableName(e hclsyntax.Expression) string {
	if t, ok := unwrap(e).(*hclsyntax.ScopeTraversalExpr); ok && len(t.Traversal) == 2 {
		if refs := references(t); len(refs) == 1 && refs[0].root == "var" {
			return refs[0].name
		}
	}
	return ""
}

// literal returns the value of a constant string, number or bool.
func literal(e hclsyntax.Expression) (string, bool) {
	if e == nil {
		return "", false
	}
	v, diags := e.Value(nil)
	if diags.HasErrors() {
		return "", false
	}
	v, err := convert.Convert(v, cty.String)
	if err != nil || v.IsNull() || !v.IsKnown() {
		return "", false
	}
	return v.AsString(), true
}

// literals returns the values of a list of constants.
func literals(e hclsyntax.Expression) ([]string, bool) {
	list, ok := e.(*hclsyntax.TupleConsExpr)
	if !ok {
		return nil, false
	}
	values := make([]string, len(list.Exprs))
	for i, item := range list.Exprs {
		if values[i], ok = literal(item); !ok {
			return nil, false
		}
	}
	return values, true
}

// isSwitch recognises a count of the form `var.create ? 1 : 0`, which makes no fleet.
func isSwitch(count hclsyntax.Expression) bool {
	choice, ok := unwrap(count).(*hclsyntax.ConditionalExpr)
	if !ok {
		return false
	}
	yes, _ := literal(choice.TrueResult)
	no, _ := literal(choice.FalseResult)
	return yes == "1" && no == "0" || yes == "0" && no == "1"
}

func quote(s string) string { return string(hclwrite.TokensForValue(cty.StringVal(s)).Bytes()) }

func quoteAll(values []string) string {
	quoted := make([]string, len(values))
	for i, v := range values {
		quoted[i] = quote(v)
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}

// formatted lays out new text as terraform fmt would. It is never given a user's whole file.
func formatted(text string) string {
	return string(hclwrite.Format([]byte(strings.ReplaceAll(text, "\r\n", "\n"))))
}

// identifier turns any text into something that can be part of a name.
func identifier(s string) string {
	return strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' {
			return r
		}
		return '_'
	}, s)
}

// freeName returns the first of name, name_2, name_3... that is not taken.
func freeName(name string, taken func(string) bool) string {
	free := name
	for n := 2; taken(free); n++ {
		free = name + "_" + strconv.Itoa(n)
	}
	return free
}
