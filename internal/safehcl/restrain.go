package safehcl

import (
	"fmt"
	"math"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
)

const (
	maxSteps = 50_000
	// maxBits keeps numbers between about 1e-100 and 1e100. Turning one into text
	// takes time by the square of its exponent.
	maxBits = 333
)

// Restrain makes the expressions under a node safe to evaluate without
// variables or functions. It refuses loops that multiply. It also changes the
// tree, so that an operand of the wrong size fails when it is evaluated.
func Restrain(root hclsyntax.Node) hcl.Diagnostics {
	var w restrainer
	_ = hclsyntax.Walk(root, &w) // the walker returns no diagnostics
	return w.refused
}

type restrainer struct {
	open    []subtree // from the root to the current node
	steps   float64
	refused hcl.Diagnostics
}

type subtree struct{ nodes, loops int }

func (w *restrainer) Enter(hclsyntax.Node) hcl.Diagnostics {
	w.open = append(w.open, subtree{nodes: 1})
	return nil
}

func (w *restrainer) Exit(node hclsyntax.Node) hcl.Diagnostics {
	below := w.open[len(w.open)-1]
	w.open = w.open[:len(w.open)-1]
	switch e := node.(type) {
	case *hclsyntax.ForExpr, *hclsyntax.SplatExpr:
		// No list is longer than the loop that spells it out, and each loop within may multiply the work by that.
		below.loops++
		size := below.nodes + (node.Range().End.Byte-node.Range().Start.Byte)/64
		w.spend(node, math.Pow(float64(size), float64(1+below.loops)))
	case *hclsyntax.LiteralValueExpr:
		if e.Val.Type() == cty.Number {
			w.spend(e, 1)
			w.refuse(checkNumber(e.Val, e.Range()))
		}
	case *hclsyntax.RelativeTraversalExpr:
		for _, step := range e.Traversal {
			if index, ok := step.(hcl.TraverseIndex); ok {
				w.refuse(checkNumber(index.Key, index.SrcRange))
			}
		}
	case *hclsyntax.IndexExpr:
		e.Key = checked(e.Key)
	case *hclsyntax.UnaryOpExpr:
		w.spend(e, 1)
		e.Val = checked(e.Val)
	case *hclsyntax.BinaryOpExpr:
		w.spend(e, 1)
		e.LHS, e.RHS = checked(e.LHS), checked(e.RHS)
	case *hclsyntax.ConditionalExpr:
		e.TrueResult, e.FalseResult = single{wrap(e.TrueResult)}, single{wrap(e.FalseResult)}
	}
	if len(w.open) > 0 {
		parent := &w.open[len(w.open)-1]
		parent.nodes, parent.loops = parent.nodes+below.nodes, parent.loops+below.loops
	}
	return nil
}

func (w *restrainer) spend(node hclsyntax.Node, steps float64) {
	if w.steps += steps; w.steps > maxSteps && w.refused == nil {
		w.refused = refusal(node.Range(), fmt.Sprintf("the file's loops and numbers could take more than %d steps to work out; write the values out", maxSteps))
	}
}

func (w *restrainer) refuse(diags hcl.Diagnostics) {
	if w.refused == nil {
		w.refused = diags
	}
}

// wrap keeps an expression in sight of later walks, which visit only a node's children.
func wrap(e hclsyntax.Expression) *hclsyntax.ParenthesesExpr {
	return &hclsyntax.ParenthesesExpr{Expression: e, SrcRange: e.Range()}
}

// single is an expression that must give no collection. HCL takes far more than
// linear time to compare two, or to find the type that they share.
type single struct{ *hclsyntax.ParenthesesExpr }

func (e single) Value(ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	value, diags := e.Expression.Value(ctx)
	if t := value.Type(); !t.IsPrimitiveType() && t != cty.DynamicPseudoType {
		return cty.DynamicVal, refusal(e.SrcRange, "operators and conditions take single values here; write the result out")
	}
	return value, diags
}

// operand is a single value that HCL may take for a number, even if it is text.
type operand struct{ single }

func checked(e hclsyntax.Expression) operand { return operand{single{wrap(e)}} }

func (e operand) Value(ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	value, diags := e.single.Value(ctx)
	if diags.HasErrors() {
		return cty.DynamicVal, diags[:1] // each operator above would copy them all
	}
	if refused := checkNumber(value, e.SrcRange); refused != nil {
		return cty.DynamicVal, refused
	}
	return value, diags
}

func checkNumber(value cty.Value, at hcl.Range) hcl.Diagnostics {
	if !value.IsKnown() || value.IsNull() {
		return nil
	}
	if value.Type() == cty.String && len(value.AsString()) > LongText {
		return refusal(at, fmt.Sprintf("this operand is longer than %d bytes; write the result out", LongText))
	}
	if number, err := convert.Convert(value, cty.Number); err == nil {
		if bits := number.AsBigFloat().MantExp(nil); bits > maxBits || bits < -maxBits || number.AsBigFloat().IsInf() {
			return refusal(at, "this number is not between 1e-100 and 1e100 in size; if it is text, write it in double quotes")
		}
	}
	return nil
}
