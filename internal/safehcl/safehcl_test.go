package safehcl

import (
	"strings"
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

var repeat = strings.Repeat

// runaways are values that would overflow the parser's stack, or hold it for long.
var runaways = map[string]struct{ value, cause string }{
	"signs":          {repeat("-", 500_000) + "1", "1000 operators"},
	"negations":      {repeat("!", 500_000) + "true", "1000 operators"},
	"sum":            {repeat("1 + ", 100_000) + "1", "1000 operators"},
	"conditions":     {repeat("a ? 1 : ", 50_000) + "1", "1000 operators"},
	"splats":         {"a" + repeat("[*]", 100_000), "1000 operators"},
	"directives":     {`"` + repeat("%{if a}", 50_000) + `"`, "1000 operators"},
	"brackets":       {repeat("(", 500_000), "100 deep"},
	"interpolations": {repeat(`"${`, 100_000), "100 deep"},
	"exponent":       {"1e99999999", "exponent"},
	"digits":         {repeat("9", 500_000), "1024 bytes"},
	"comments":       {repeat("/* ", 200_000), "never closed"},
	"heredoc":        {"<<X\n" + repeat("a\n", 400_000), "never closed"},
}

func TestRunawaysAreRefusedAlikeByBothParsers(t *testing.T) {
	for name, r := range runaways {
		src := []byte("\nvalue = " + r.value + "\n")
		_, whole := ParseConfig(src, "f")
		_, skim := SkimConfig(src, "f")
		for _, diags := range []hcl.Diagnostics{whole, skim} {
			if len(diags) != 1 || !strings.Contains(diags[0].Summary, r.cause) || diags[0].Subject.Start.Line != 2 {
				t.Errorf("%s: got %.200v", name, diags)
			}
		}
	}
}

func TestTheLargestVariableFileMayBeAllPins(t *testing.T) {
	const pin = "  \"1\" = \"ami-01234567\"\n"
	src := []byte("old = {\n" + repeat(pin, 16<<20/len(pin)) + "}\n")
	if f := (&scanner{src: src, max: skimmed}).file(); f != nil {
		t.Error(f.cause)
	}
}

func TestRunawayJSONIsRefused(t *testing.T) {
	for src, refused := range map[string]bool{
		repeat("[", 500_000):                             true,
		`{"a": 1e99999999}`:                              true,
		`{"a": "\"` + repeat("[", 1000) + `1e99999999"}`: false,
	} {
		if diags := ScreenJSON([]byte(src), "f"); diags.HasErrors() != refused {
			t.Errorf("%.30s: got %v", src, diags)
		}
	}
}

func TestASkimKeepsThePlacesOfWhatFollowsALongText(t *testing.T) {
	src := []byte("script = <<X\n" + repeat("echo ${a} $b\n", 200) + "X\nami = \"ami-1\"\n")
	file, diags := SkimConfig(src, "f")
	if diags.HasErrors() {
		t.Fatal(diags)
	}
	at := file.Body.(*hclsyntax.Body).Attributes["ami"].Expr.Range()
	if text, line := string(at.SliceBytes(src)), Position(src, at.Start.Byte).Line; text != `"ami-1"` || line != 203 {
		t.Errorf("got %s on line %d", text, line)
	}
}

// FuzzScanner holds the scanner against HCL's own lexer, with a limit that short inputs reach.
func FuzzScanner(f *testing.F) {
	for _, src := range []string{
		`a = [[["x"]]]`, `a = [[[["x"]]]]`, `a = "${"${[[1]]}"}"`, `a = "$${[[[[" # [[[[`, "a = <<-X\n ${[[[1]]]}\n X\n", `a = "\" [[[[" /* [[[[ */`,
	} {
		f.Add([]byte(src))
	}
	f.Fuzz(func(t *testing.T, src []byte) {
		most := whole
		most.depth = 3
		if (&scanner{src: src, max: most}).file() != nil {
			return
		}
		tokens, _ := hclsyntax.LexConfig(src, "", hcl.InitialPos)
		depth := 0
		for _, token := range tokens {
			switch token.Type {
			case hclsyntax.TokenOBrace, hclsyntax.TokenOBrack, hclsyntax.TokenOParen, hclsyntax.TokenTemplateInterp, hclsyntax.TokenTemplateControl:
				if depth++; depth > most.depth {
					t.Fatalf("it passed %q, which nests %d deep", src, depth)
				}
			case hclsyntax.TokenCBrace, hclsyntax.TokenCBrack, hclsyntax.TokenCParen, hclsyntax.TokenTemplateSeqEnd:
				depth--
			}
		}
	})
}

func BenchmarkRefusal(b *testing.B) {
	for name, r := range runaways {
		src := []byte("value = " + r.value + "\n")
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if _, diags := ParseConfig(src, "f"); !diags.HasErrors() {
					b.Fatal("it was not refused")
				}
			}
		})
	}
}
