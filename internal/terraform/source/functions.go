package source

import (
	"encoding/base64"
	"os"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/ext/tryfunc"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
	"github.com/zclconf/go-cty/cty/function/stdlib"
)

const (
	maxFile      = 1 << 20 // bytes of a file that an expression or a command names
	maxTemplates = 4       // within each other
)

// makesText lists the functions whose arguments may have holes.
var makesText = map[string]bool{"join": true, "format": true, "formatlist": true, "replace": true, "jsonencode": true, "yamlencode": true}

// library has the functions that scripts are commonly put together with. Any other leaves a hole.
func (v *Values) library() map[string]function.Function {
	same := ofText(cty.StringVal)
	encode := func(text string) cty.Value { return cty.StringVal(base64.StdEncoding.EncodeToString([]byte(text))) }
	file := func(then func(string) cty.Value) function.Function {
		return ofText(func(path string) cty.Value {
			if text, ok := readText(within(v.root.Dir, path)); ok {
				return then(text)
			}
			return cty.UnknownVal(cty.String)
		})
	}
	template := func(read func(string) string) function.Function {
		return function.New(&function.Spec{
			Params: []function.Parameter{{Type: cty.String}, {Type: cty.DynamicPseudoType, AllowUnknown: true, AllowDynamicType: true}},
			Type:   function.StaticReturnType(cty.DynamicPseudoType),
			Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) {
				return v.render(read(args[0].AsString()), args[1]), nil
			},
		})
	}
	return map[string]function.Function{
		"file": file(cty.StringVal), "filebase64": file(encode), "base64encode": ofText(encode),
		"base64gzip": ofText(encode), // whoever decodes it takes either
		"templatefile": template(func(path string) string {
			if text, ok := readText(within(v.root.Dir, path)); ok {
				return text
			}
			return v.hole
		}),
		"templatestring": template(func(text string) string { return text }),
		"sensitive":      same, "nonsensitive": same, "abspath": same, "pathexpand": same, "tostring": same,
		"jsonencode": stdlib.JSONEncodeFunc, "yamlencode": stdlib.JSONEncodeFunc, // JSON is YAML
		"join": stdlib.JoinFunc, "split": stdlib.SplitFunc, "format": stdlib.FormatFunc, "formatlist": stdlib.FormatListFunc,
		"replace": stdlib.ReplaceFunc, "chomp": stdlib.ChompFunc, "trimspace": stdlib.TrimSpaceFunc, "indent": stdlib.IndentFunc,
		"lower": stdlib.LowerFunc, "upper": stdlib.UpperFunc, "trimprefix": stdlib.TrimPrefixFunc, "trimsuffix": stdlib.TrimSuffixFunc,
		"concat": stdlib.ConcatFunc, "compact": stdlib.CompactFunc, "flatten": stdlib.FlattenFunc, "merge": stdlib.MergeFunc,
		"lookup": stdlib.LookupFunc, "element": stdlib.ElementFunc, "length": stdlib.LengthFunc, "contains": stdlib.ContainsFunc,
		"keys": stdlib.KeysFunc, "values": stdlib.ValuesFunc, "coalesce": stdlib.CoalesceFunc, "range": stdlib.RangeFunc,
		"toset": stdlib.MakeToFunc(cty.Set(cty.DynamicPseudoType)), "tolist": stdlib.MakeToFunc(cty.List(cty.DynamicPseudoType)),
		"try": tryfunc.TryFunc, "can": tryfunc.CanFunc,
	}
}

func ofText(f func(string) cty.Value) function.Function {
	return function.New(&function.Spec{
		Params: []function.Parameter{{Type: cty.String}},
		Type:   function.StaticReturnType(cty.String),
		Impl:   func(args []cty.Value, _ cty.Type) (cty.Value, error) { return f(args[0].AsString()), nil },
	})
}

// render fills in a template. A variable that it is not given leaves a hole.
func (v *Values) render(template string, variables cty.Value) cty.Value {
	if v.depth >= maxTemplates {
		return cty.DynamicVal
	}
	v.depth++
	defer func() { v.depth-- }()
	var given map[string]cty.Value
	if kind := variables.Type(); variables.IsKnown() && !variables.IsNull() && (kind.IsObjectType() || kind.IsMapType()) {
		given = variables.AsValueMap()
	}
	parsed, _ := hclsyntax.ParseTemplate([]byte(template), "", hcl.InitialPos)
	return v.lenient(parsed, given)
}

// readText leaves a file that cannot be read for Terraform to complain of.
func readText(path string) (string, bool) {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() > maxFile {
		return "", false
	}
	text, err := os.ReadFile(path)
	return string(text), err == nil
}
