package config

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/rotatord/rotatord/internal/safehcl"
)

// Condition is an expression about the JSON that a member answers. It keeps only
// its text, so that settings stay plain values that can be copied and compared.
type Condition struct{ source string }

// ParseCondition reads a condition as it is written in the settings, and finds
// the faults that show without an answer.
func ParseCondition(source string) (Condition, error) {
	c := Condition{source}
	expr, err := c.parse()
	if err != nil {
		return Condition{}, err
	}
	// try and can would hide a misspelt name from the evaluation below.
	if err := knownNames(expr); err != nil {
		return Condition{}, err
	}
	value, diags := expr.Value(scope(cty.DynamicVal, cty.UnknownVal(Member{}.value().Type())))
	switch t := value.Type(); {
	case diags.HasErrors():
		return Condition{}, errors.New(safehcl.Describe(diags[0]))
	case !readsAnswer(expr):
		return Condition{}, errors.New(`this says nothing of the answer; write it without quotes around it, as in condition = json.status == "green"`)
	case t != cty.Bool && t != cty.DynamicPseudoType:
		return Condition{}, fmt.Errorf("this gives a %s; it has to give true or false, as in condition = json.lag < 10", t.FriendlyName())
	}
	return c, nil
}

// IsSet reports whether the settings gave the condition.
func (c Condition) IsSet() bool { return c.source != "" }

// file is the text that the ranges of a parsed condition refer to.
func (c Condition) file() []byte { return []byte("condition = " + c.source + "\n") }

func (c Condition) parse() (hclsyntax.Expression, error) {
	file, diags := safehcl.ParseConfig(c.file(), "condition")
	if diags.HasErrors() {
		return nil, errors.New(safehcl.Describe(diags[0]))
	}
	expr := file.Body.(*hclsyntax.Body).Attributes["condition"].Expr

	// Restrain refuses objects and long text as operands. Comparing them with null
	// or with text costs nothing, and `json.leader != null` has to work.
	harmless := map[*hclsyntax.BinaryOpExpr]hclsyntax.BinaryOpExpr{}
	for _, op := range nodesOf[*hclsyntax.BinaryOpExpr](expr) {
		if (op.Op == hclsyntax.OpEqual || op.Op == hclsyntax.OpNotEqual) && (isNullOrText(op.LHS) || isNullOrText(op.RHS)) {
			harmless[op] = *op
		}
	}
	if diags := safehcl.Restrain(expr); diags.HasErrors() {
		return nil, errors.New(safehcl.Describe(diags[0]))
	}
	for op, original := range harmless {
		*op = original
	}
	return expr, nil
}

func isNullOrText(expr hclsyntax.Expression) bool {
	_, text := expr.(*hclsyntax.TemplateExpr)
	return text || hcl.ExprAsKeyword(expr) == "null"
}

func knownNames(expr hclsyntax.Expression) error {
	for _, call := range nodesOf[*hclsyntax.FunctionCallExpr](expr) {
		if _, known := functions[call.Name]; !known {
			return fmt.Errorf("there is no function %q; %s", call.Name, suggest(call.Name, slices.Sorted(maps.Keys(functions))))
		}
	}
	for _, path := range expr.Variables() {
		switch root := path.RootName(); {
		case root != "json" && root != "member":
			return fmt.Errorf("there is no variable %q; the answer is json, as in json.status, and text goes in double quotes", root)
		case root == "member" && len(path) > 1:
			if attr, ok := path[1].(hcl.TraverseAttr); ok {
				if err := knownField(attr.Name); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func readsAnswer(expr hclsyntax.Expression) bool {
	return slices.ContainsFunc(expr.Variables(), func(path hcl.Traversal) bool { return path.RootName() == "json" })
}

// nodesOf returns the parts of an expression that are of one type, outermost first.
func nodesOf[T hclsyntax.Node](expr hclsyntax.Expression) (found []T) {
	_ = hclsyntax.VisitAll(expr, func(node hclsyntax.Node) hcl.Diagnostics { // the visitor returns no diagnostics
		if match, ok := node.(T); ok {
			found = append(found, match)
		}
		return nil
	})
	return found
}

func scope(answer, member cty.Value) *hcl.EvalContext {
	return &hcl.EvalContext{Variables: map[string]cty.Value{"json": answer, "member": member}, Functions: functions}
}

func (m Member) value() cty.Value {
	fields := map[string]cty.Value{}
	for name, text := range m.fields() {
		fields[name] = cty.StringVal(text)
	}
	return cty.ObjectVal(fields)
}
