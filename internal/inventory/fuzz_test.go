package inventory

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"
)

func FuzzPattern(f *testing.F) {
	for _, text := range []string{
		"aws_instance.db[*]", "aws_instance.db", "module.db[*].aws_instance.this[0]", `module.a["x.y"].module.b[*].aws_instance.c[*]`,
		"aws_instance.db.*", "a[", "a.b[1e99999999]", "a.b # c", "",
	} {
		f.Add(text, "b.\"[${x}]\té/")
	}
	f.Fuzz(func(t *testing.T, text, key string) {
		pattern, err := ParsePattern(text)
		if err != nil || !utf8.ValidString(key) {
			return
		}
		value := cty.StringVal(key) // which normalises it, as in Terraform
		address := strings.ReplaceAll(text, "[*]", "["+string(hclwrite.TokensForValue(value).Bytes())+"]")
		got, matches := pattern.Key(address)
		if !matches || !pattern.Covers(address) {
			t.Fatalf("%q does not match %q", text, address)
		}
		if strings.Count(text, "[*]") == 1 && got != value.AsString() {
			t.Errorf("the key of %q is %q, want %q", address, got, key)
		}
		if _, matches := pattern.Key(address + "x"); matches || pattern.Covers(address+"x") {
			t.Errorf("%q matches a longer name", text)
		}
	})
}
