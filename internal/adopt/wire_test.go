package adopt

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
	"github.com/zclconf/go-cty/cty/function"
	"github.com/zclconf/go-cty/cty/function/stdlib"

	"github.com/rotatord/rotatord/internal/inventory"
)

// repetition is a way to repeat a block, and the indexes that it gives.
type repetition struct {
	line    string
	indexes []string
}

var repetitions = []repetition{
	{"", []string{""}},
	{"count = 2", []string{"[0]", "[1]"}},
	{"count = var.on ? 1 : 0", []string{"[0]"}},
	{`for_each = toset(["a", "ab"])`, []string{`["a"]`, `["ab"]`}},
}

// Whatever the nesting, and however often a module is called, a pin under the
// key that a rotation uses must reach that member and no other, and a call that
// was not adopted must keep its AMI.
func TestPinsReachTheirMembersThroughAnyModules(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 5))
	for range 60 {
		r, addresses := nestedRepo(t, random)
		choices := usualChoices()
		choices.Only = []string{"module.x", "module.y"}
		proposal := r.decide(t, choices)
		if len(proposal.Fleets) != 2 {
			t.Fatalf("want two fleets, got %+v", proposal)
		}
		edited := r.with(proposal.Changes)
		src := edited.source(t)

		for _, f := range proposal.Fleets {
			pattern := must(inventory.ParsePattern(f.Instances))(t)
			for _, pinned := range f.Members {
				key, _ := pattern.Key(pinned.Address)
				vars := map[string]cty.Value{}
				for _, f := range proposal.Fleets {
					vars[f.Name+"_ami_new"], vars[f.Name+"_ami_old"] = cty.StringVal("new-"+f.Name[:1]), cty.MapValEmpty(cty.String)
				}
				vars[f.Name+"_ami_old"] = cty.MapVal(map[string]cty.Value{key: cty.StringVal("pinned")})
				for _, address := range addresses {
					want := map[byte]string{'x': "new-x", 'y': "new-y", 'z': "original"}[address[len("module.")]]
					if address == pinned.Address {
						want = "pinned"
					}
					if got := evaluateAMI(t, src, vars, address); got != want {
						t.Fatalf("with %q pinned in %s, %s gets %s, want %s:\n%s", key, f.Instances, address, got, want, edited.read("main.tf"))
					}
				}
			}
		}
		again := edited.decide(t, choices).Changes
		if slices.ContainsFunc(again, func(c Change) bool { return c.Path != settingsFile }) {
			t.Fatalf("a second run changes more: %+v", again)
		}
	}
}

// nestedRepo calls one chain of modules three times, repeated in random ways.
func nestedRepo(t *testing.T, random *rand.Rand) (repo, []string) {
	pick := func() repetition { return repetitions[random.IntN(len(repetitions))] }
	under := func(name string, r repetition, tails []string) (addresses []string) {
		for _, index := range r.indexes {
			for _, tail := range tails {
				addresses = append(addresses, name+index+tail)
			}
		}
		return addresses
	}
	r := pick()
	files := map[string]string{"../m0/main.tf": fmt.Sprintf("resource \"aws_instance\" \"node\" {\n%s\nami = \"original\"\n}\n", r.line)}
	tails := under(".aws_instance.node", r, []string{""})
	depth := random.IntN(3)
	for i := range depth {
		r = pick()
		files[fmt.Sprintf("../m%d/main.tf", i+1)] = fmt.Sprintf("module \"inner\" {\nsource = \"../m%d\"\n%s\n}\n", i, r.line)
		tails = under(".module.inner", r, tails)
	}
	var addresses []string
	for _, name := range []string{"x", "y", "z"} {
		r = pick()
		files["main.tf"] += fmt.Sprintf("module %q {\nsource = \"../m%d\"\n%s\n}\n", name, depth, r.line)
		addresses = append(addresses, under("module."+name, r, tails)...)
	}
	var state strings.Builder
	for i, address := range addresses {
		fmt.Fprintf(&state, "%s i-%d\n", address, i)
	}
	return newRepo(t, state.String(), files), addresses
}

// evaluateAMI computes an instance's ami argument as Terraform would.
func evaluateAMI(t *testing.T, src *Source, vars map[string]cty.Value, address string) string {
	t.Helper()
	in := src.root
	for _, s := range must(parseAddress(address))(t) {
		index, _ := cty.ParseNumberVal(s.key)
		scope := &hcl.EvalContext{Functions: terraformFunctions, Variables: map[string]cty.Value{"var": cty.ObjectVal(vars)}}
		if index == cty.NilVal {
			scope.Variables["each"] = cty.ObjectVal(map[string]cty.Value{"key": cty.StringVal(s.key)})
		} else {
			scope.Variables["count"] = cty.ObjectVal(map[string]cty.Value{"index": index})
		}
		evaluate := func(e hcl.Expression) cty.Value {
			v, diags := e.Value(scope)
			if diags.HasErrors() {
				t.Fatalf("%s: %v", address, diags)
			}
			return v
		}
		if instance, found := in.find("resource", s.kind, s.name); found {
			return evaluate(instance.attr("ami")).AsString()
		}
		call, _ := in.find("module", s.name)
		in, vars = src.callee(in, call), map[string]cty.Value{}
		for _, v := range in.all("variable") {
			vars[v.name()] = evaluate(v.attr("default"))
			if given := call.attr(v.name()); given != nil {
				vars[v.name()] = evaluate(given)
			}
		}
	}
	t.Fatalf("%s is no instance", address)
	return ""
}

var terraformFunctions = map[string]function.Function{
	"trimprefix": stdlib.TrimPrefixFunc,
	"startswith": function.New(&function.Spec{
		Params: []function.Parameter{{Type: cty.String}, {Type: cty.String}},
		Type:   function.StaticReturnType(cty.Bool),
		Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) {
			return cty.BoolVal(strings.HasPrefix(args[0].AsString(), args[1].AsString())), nil
		},
	}),
	"lookup": function.New(&function.Spec{
		Params: []function.Parameter{{Type: cty.Map(cty.String)}, {Type: cty.String}, {Type: cty.String, AllowNull: true}},
		Type:   function.StaticReturnType(cty.String),
		Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) {
			if args[0].HasIndex(args[1]).True() {
				return args[0].Index(args[1]), nil
			}
			return convert.Convert(args[2], cty.String)
		},
	}),
}

func TestIgnoreChangesGainsAMI(t *testing.T) {
	for before, want := range map[string]string{
		"lifecycle {}":                                           "lifecycle {\n    ignore_changes = [ami]\n  }",
		"lifecycle { prevent_destroy = true }":                   "lifecycle {\n    prevent_destroy = true\n\n    ignore_changes = [ami]\n  }",
		"lifecycle { ignore_changes = [] }":                      "lifecycle { ignore_changes = [ami] }",
		"lifecycle { ignore_changes = [tags] }":                  "lifecycle { ignore_changes = [ami, tags] }",
		"lifecycle { ignore_changes = [\n    tags, # why\n  ] }": "lifecycle { ignore_changes = [\n    ami,\n    tags, # why\n  ] }",
		"lifecycle { ignore_changes = [\"ami\"] }":               "lifecycle { ignore_changes = [\"ami\"] }",
		"lifecycle { ignore_changes = all }":                     "lifecycle { ignore_changes = all }",
	} {
		r := newRepo(t, "aws_instance.db i-1", map[string]string{"main.tf": "resource \"aws_instance\" \"db\" {\n  ami = \"x\"\n  " + before + "\n}\n"})
		edited := r.with(r.decide(t, usualChoices()).Changes)
		edited.source(t)
		if got := edited.read("main.tf"); !strings.HasSuffix(got, "\n  "+want+"\n}\n") {
			t.Errorf("%s became:\n%s", before, got)
		}
	}
}
