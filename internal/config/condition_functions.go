package config

import (
	"errors"
	"slices"

	"github.com/hashicorp/hcl/v2/ext/tryfunc"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
	"github.com/zclconf/go-cty/cty/function"
	"github.com/zclconf/go-cty/cty/function/stdlib"
)

// functions are those that a condition may call. Each does what its namesake in Terraform does.
var functions = map[string]function.Function{
	"abs":      stdlib.AbsoluteFunc,
	"alltrue":  ofBools(func(items []cty.Value) bool { return !slices.ContainsFunc(items, cty.Value.False) }),
	"anytrue":  ofBools(func(items []cty.Value) bool { return slices.ContainsFunc(items, cty.Value.True) }),
	"can":      tryfunc.CanFunc,
	"contains": stdlib.ContainsFunc,
	"keys":     stdlib.KeysFunc,
	"length":   length,
	"lower":    stdlib.LowerFunc,
	"max":      stdlib.MaxFunc,
	"min":      stdlib.MinFunc,
	"regex":    stdlib.RegexFunc,
	"tonumber": stdlib.MakeToFunc(cty.Number),
	"tostring": stdlib.MakeToFunc(cty.String),
	"try":      tryfunc.TryFunc,
	"values":   stdlib.ValuesFunc,
}

// length takes objects and text too, which cty's own does not.
var length = function.New(&function.Spec{
	Params: []function.Parameter{{Name: "value", Type: cty.DynamicPseudoType, AllowDynamicType: true}},
	Type:   function.StaticReturnType(cty.Number),
	Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) {
		switch value := args[0]; {
		case value.Type() == cty.String:
			return stdlib.Strlen(value)
		case value.CanIterateElements():
			return cty.NumberIntVal(int64(value.LengthInt())), nil
		}
		return cty.NilVal, errors.New("only a list, an object or text has a length")
	},
})

// ofBools converts item by item, since cty takes quadratic time to make a list of a JSON array.
func ofBools(holds func([]cty.Value) bool) function.Function {
	return function.New(&function.Spec{
		Params: []function.Parameter{{Name: "list", Type: cty.DynamicPseudoType}},
		Type:   function.StaticReturnType(cty.Bool),
		Impl: func(args []cty.Value, _ cty.Type) (_ cty.Value, err error) {
			list := args[0]
			if !list.Type().IsTupleType() && !list.Type().IsListType() {
				return cty.NilVal, errors.New("it takes a list")
			}
			if !list.IsWhollyKnown() {
				return cty.UnknownVal(cty.Bool), nil
			}
			items := list.AsValueSlice()
			for i, item := range items {
				if items[i], err = convert.Convert(item, cty.Bool); err != nil {
					return cty.NilVal, errors.New("each item has to be true or false")
				}
			}
			return cty.BoolVal(holds(items)), nil
		},
	})
}
