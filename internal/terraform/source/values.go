package source

import (
	"encoding/json"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
	"github.com/zclconf/go-cty/cty/function"
	ctyjson "github.com/zclconf/go-cty/cty/json"
)

// Values works out the texts that no plan shows, such as a provisioner's command.
// Where Terraform would call a whole text unknown, it leaves a hole and keeps
// the rest. What it returns may hold secrets.
type Values struct {
	root      *Module
	hole      string
	variables map[string]cty.Value
	functions map[string]function.Function
	named     map[name]cty.Value
	depth     int // of templates within templates
}

// name is something that expressions refer to, in one instance of a module.
type name struct{ module, path string }

// Values takes the root variables as a plan's JSON has them. Others are unknown.
func (m *Module) Values(variables, hole string) *Values {
	v := &Values{root: m, hole: hole, variables: map[string]cty.Value{}, named: map[name]cty.Value{}}
	v.functions = v.library()
	var planned map[string]struct{ Value *ctyjson.SimpleJSONValue }
	_ = json.Unmarshal([]byte(variables), &planned) // a rejected plan has none
	for name, variable := range planned {
		v.variables[name] = cty.NullVal(cty.DynamicPseudoType)
		if variable.Value != nil {
			v.variables[name] = variable.Value.Value
		}
	}
	return v
}

// Instance is one instance of a block: the place where each, count and self have a meaning.
type Instance struct {
	values *Values
	block  *Block
	key    cty.Value
	// caller is the instance of the module call that holds the block, and in is its address.
	caller *Instance
	in     string
}

// At returns the instance of a resource, or nil if the scan did not find its block.
func (v *Values) At(address string) *Instance {
	resource := v.root.Find(address)
	steps, diags := hclsyntax.ParseTraversalAbs([]byte(address), "", hcl.InitialPos)
	if resource == nil || diags.HasErrors() {
		return nil
	}
	at := &Instance{values: v, block: &Block{Module: v.root}}
	for len(steps) >= 2 {
		names, key := namesOf(append(hcl.Traversal{hcl.TraverseRoot{}}, steps[1])), cty.DynamicVal
		if steps = steps[2:]; len(steps) > 0 {
			if index, ok := steps[0].(hcl.TraverseIndex); ok {
				key, steps = index.Key, steps[1:]
			}
		}
		if len(steps) == 0 {
			return at.beside(&resource.Block, key)
		}
		at = at.inside(at.block.Module.Calls[names[1]], key)
	}
	return nil
}

// beside returns an instance of another block of the same module.
func (i *Instance) beside(block *Block, key cty.Value) *Instance {
	return &Instance{values: i.values, block: block, key: key, caller: i.caller, in: i.in}
}

// inside enters an instance of a module that this one calls.
func (i *Instance) inside(call *Call, key cty.Value) *Instance {
	return &Instance{values: i.values, block: &Block{Module: call.Child}, caller: i.beside(&call.Block, key), in: i.in + call.Name + key.GoString()}
}

// Text returns an argument's text, its lines if it is a list, or nothing if it is not set.
func (i *Instance) Text(argument string) string {
	return strings.Join(i.texts(i.block, argument), "\n")
}

// texts returns the strings in an argument of the block, or of one nested in it.
func (i *Instance) texts(b *Block, argument string) []string {
	return i.values.texts(i.argument(b, argument))
}

func (v *Values) texts(value cty.Value) (texts []string) {
	for _, part := range cty.DeepValues(v.filled(value)) {
		if text, err := convert.Convert(part, cty.String); err == nil && !text.IsNull() {
			texts = append(texts, text.AsString())
		}
	}
	return texts
}

// argument is null if it is not set.
func (i *Instance) argument(b *Block, name string) cty.Value {
	if attr := b.attribute(name); attr != nil {
		return i.evaluate(attr.Expr)
	}
	return cty.NullVal(cty.DynamicPseudoType)
}

// evaluate works on a copy of the expression, which it has to make lenient.
func (i *Instance) evaluate(expr hcl.Expression) cty.Value {
	if _, native := expr.(hclsyntax.Expression); native {
		parsed, _ := hclsyntax.ParseExpression([]byte("("+i.block.Module.text(expr)+"\n)"), "", hcl.InitialPos)
		return i.values.lenient(parsed, i.scope(parsed))
	}
	// In JSON, every string is a template.
	value, _ := expr.Value(nil)
	value, _ = cty.Transform(value, func(_ cty.Path, part cty.Value) (cty.Value, error) {
		if part.Type() != cty.String || part.IsNull() || !part.IsKnown() {
			return part, nil
		}
		parsed, _ := hclsyntax.ParseTemplate([]byte(part.AsString()), "", hcl.InitialPos)
		return i.values.lenient(parsed, i.scope(parsed)), nil
	})
	return value
}

// lenient evaluates an expression so that a part of a text that fails leaves a hole.
func (v *Values) lenient(expr hclsyntax.Expression, variables map[string]cty.Value) cty.Value {
	var places [][]hclsyntax.Expression
	_ = hclsyntax.VisitAll(expr, func(node hclsyntax.Node) hcl.Diagnostics {
		if template, ok := node.(*hclsyntax.TemplateExpr); ok {
			places = append(places, template.Parts)
		} else if call, ok := node.(*hclsyntax.FunctionCallExpr); ok && makesText[call.Name] {
			places = append(places, call.Args)
		}
		return nil
	})
	for _, parts := range places {
		for n, part := range parts {
			parts[n] = orHole{part, v}
		}
	}
	value, _ := expr.Value(&hcl.EvalContext{Variables: variables, Functions: v.functions})
	return value
}

type orHole struct {
	hclsyntax.Expression
	values *Values
}

func (e orHole) Value(scope *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	value, _ := e.Expression.Value(scope)
	return e.values.filled(value), nil
}

// filled puts a hole in place of each text that is not known.
func (v *Values) filled(value cty.Value) cty.Value {
	if value.IsWhollyKnown() {
		return value
	}
	value, _ = cty.Transform(value, func(path cty.Path, part cty.Value) (cty.Value, error) {
		// A list or a map cannot take a string among elements of another type.
		if !part.IsKnown() && (len(path) == 0 || part.Type() == cty.String || part.Type() == cty.DynamicPseudoType) {
			return cty.StringVal(v.hole), nil
		}
		return part, nil
	})
	return cty.UnknownAsNull(value)
}
