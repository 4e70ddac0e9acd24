package tfvars

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	hcljson "github.com/hashicorp/hcl/v2/json"
)

// asTerraformReads is the oracle: it evaluates "new" and "old" with HCL alone.
func asTerraformReads(t *testing.T, f File, src []byte) Values {
	t.Helper()
	file, diags := hclsyntax.ParseConfig(src, f.Path, hcl.InitialPos)
	if f == jsonFile {
		file, diags = hcljson.Parse(src, f.Path)
	}
	attrs, more := file.Body.JustAttributes()
	if diags = diags.Extend(more); diags.HasErrors() {
		t.Fatalf("%v in %q", diags, src)
	}
	ami, _ := attrs["new"].Expr.Value(nil)
	pins, _ := attrs["old"].Expr.Value(nil)
	v := values(ami.AsString())
	for key, pin := range pins.AsValueMap() {
		v.Pins[key] = pin.AsString()
	}
	return v
}

// author writes variable files in random styles.
type author struct{ *rand.Rand }

func (a author) pick(choices ...string) string { return choices[a.IntN(len(choices))] }

func (a author) values() Values {
	v := values(a.pick("ami-0123abcd", "ami-0123456789abcdef0"))
	for range a.IntN(5) {
		key := a.pick("a", "b", "0", "10", "for", "")
		for range a.IntN(2) * a.IntN(4) {
			key += a.pick("$", "${", "%", "%{", "{", "}", `"`, `\`, "\n", "#", "/", "é", "🐘", " ", "~", "\u200b")
		}
		v.Pins[key] = a.pick("ami-1", "ami-2")
	}
	return v
}

func (a author) hcl() (before, between, after, pins string) {
	noise := func(name string) string {
		return a.pick("", "# new = \"ami-1\"\n", "/* old = {\n */\n", "\n// \"\n", name+" = <<-EOT\n  old = {} $${\n  EOT\n",
			name+" = { new: \"ami-1\", old: [-1, \"}#\"] }\n", name+" = <<E\n"+strings.Repeat(strings.Repeat(`"[`, 130)+"\n", 4)+"E\n")
	}
	pins = "{" + a.pick("", " ", "\n", " # why\n", "\n  /* why */")
	keys := []string{"a", `"b"`, "0", `"10"`}
	keys = keys[a.IntN(len(keys)+1):]
	for i, key := range keys {
		pins += a.pick("", "  ", "\t") + key + a.pick(" = ", "=", ": ") + a.pick(`"ami-1"`, `"ami-2"`, "(\n\"ami-1\")")
		if i < len(keys)-1 || a.IntN(2) == 0 {
			pins += a.pick(",", ", ", "\n", ",\n", " # }\n", ", // x\n", " /* , */,", "\n\n# own line\n", " /* a\nb */\n")
		}
	}
	return a.pick("", bom) + noise("x") + "new = ", a.pick("\n", " # c\n") + noise("y") + "old\t=", a.pick("", " // c", "\n"+noise("z")), pins + "}"
}

func (a author) json() (before, between, after, pins string) {
	gap := func() string { return a.pick("", " ", "\n", "\n\t ") }
	var entries []string
	for _, key := range []string{"a", "b", "0", "10"}[a.IntN(5):] {
		quoted, _ := json.Marshal(key)
		entries = append(entries, gap()+string(quoted)+gap()+":"+gap()+`"ami-1"`+gap())
	}
	return gap() + `{"x":{"new":["ami-1"]},` + gap() + `"new":` + gap(), gap() + `,"old"` + gap() + ":", gap() + "}" + gap(), "{" + strings.Join(entries, ",") + gap() + "}"
}

func TestAnEditChangesOnlyItsValues(t *testing.T) {
	for seed := range uint64(600) {
		a, f := author{rand.New(rand.NewPCG(seed, 0))}, hclFile
		before, between, after, pins := a.hcl()
		if seed%3 == 0 {
			f = jsonFile
			before, between, after, pins = a.json()
		}
		eol := strings.NewReplacer("\n", a.pick("\n", "\r\n"))
		src := []byte(eol.Replace(before + `"ami-0"` + between + pins + after))
		for range 3 {
			held, err := f.Parse(src)
			if err != nil || !held.Equal(asTerraformReads(t, f, src)) {
				t.Fatalf("seed %d: read %v (%v) from %q", seed, held, err, src)
			}
			if same, err := f.Render(src, held); !bytes.Equal(same, src) {
				t.Fatalf("seed %d: an empty edit made %q of %q (%v)", seed, same, src, err)
			}
			to := a.values()
			out, err := f.Render(src, to)
			if err != nil {
				t.Fatalf("seed %d: writing %q to %q: %v", seed, to, src, err)
			}
			if got := asTerraformReads(t, f, out); !got.Equal(to) {
				t.Fatalf("seed %d: %q means %q, want %q", seed, out, got, to)
			}
			if !bytes.HasPrefix(out, []byte(eol.Replace(before+`"`+to.New+`"`+between+"{"))) || !bytes.HasSuffix(out, []byte(eol.Replace("}"+after))) {
				t.Fatalf("seed %d: bytes outside the values changed:\n%q\n%q", seed, src, out)
			}
			src = out
		}
	}
}

func FuzzRender(f *testing.F) {
	for seed := range uint64(12) {
		a := author{rand.New(rand.NewPCG(seed, 1))}
		before, between, after, pins := a.hcl()
		f.Add([]byte(before+`"ami-0"`+between+pins+after), false)
		before, between, after, pins = a.json()
		f.Add([]byte(before+`"ami-0"`+between+pins+after), true)
	}
	f.Fuzz(func(t *testing.T, src []byte, asJSON bool) {
		file := hclFile
		if asJSON {
			file = jsonFile
		}
		if _, err := file.Parse(src); err != nil {
			if !strings.HasPrefix(err.Error(), file.Path) {
				t.Fatalf("the error names no file: %v", err)
			}
			return
		}
		for _, to := range []Values{values("ami-2", "b", "${c}"), values("ami-3")} {
			out, err := file.Render(src, to)
			if err != nil {
				t.Fatalf("%q can be read but not edited: %v", src, err)
			}
			if got, err := file.Parse(out); err != nil || !got.Equal(to) {
				t.Fatalf("%q holds %v (%v), want %v", out, got, err, to)
			}
		}
	})
}

// BenchmarkRender edits files of each shape in two sizes. Equal MB/s is linear time.
func BenchmarkRender(b *testing.B) {
	shapes := []struct {
		name             string
		file             File
		head, line, tail string
	}{
		{"variables", hclFile, "", "variable_%07d = \"ami-0123456789abcdef0\"\n", ""},
		{"pins", hclFile, "old = {\n", "  \"%07d\" = \"ami-0123456789abcdef0\"\n", "}\n"},
		{"heredoc", hclFile, "script = <<EOT\n", "echo %07d\n", "EOT\n"},
		{"json", jsonFile, `{"old": {`, `"%07d": "ami-0123456789abcdef0",`, `"z": ""}}`},
	}
	for _, shape := range shapes {
		for _, megabytes := range []int{1, 15} {
			b.Run(fmt.Sprintf("%s/%dMB", shape.name, megabytes), func(b *testing.B) {
				src := []byte(shape.head)
				for i := 0; len(src) < megabytes<<20; i++ {
					src = fmt.Appendf(src, shape.line, i)
				}
				src = append(src, shape.tail...)
				b.SetBytes(int64(len(src)))
				for b.Loop() {
					_, err := shape.file.Render(src, values("ami-2", "a"))
					must(b, err)
				}
			})
		}
	}
}
