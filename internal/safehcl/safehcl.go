// Package safehcl parses HCL that anybody may have written.
//
// HCL's parser recurses without a limit, and a stack overflow cannot be
// recovered from. It also takes quadratic time over the lines of a heredoc, the
// digits of a number and unclosed comments. So one quick pass over the bytes
// comes first, and refuses what is past a limit. HCL's own lexer is too slow and
// too hungry to make that pass. A refusal is one diagnostic, with its place.
package safehcl

import (
	"bytes"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

// LongText is more bytes than any name, number, key or address has.
const LongText = 1024

// limits are fields so that a fuzzer can reach them with short inputs.
type limits struct {
	depth     int // of brackets and interpolations
	operators int // in one expression
	tokens    int
	// blocks bounds the parser's depth as well: after a syntax error it may miss the end of each.
	blocks int
	// skim passes over strings longer than LongText, which then have no limit.
	skim bool
}

var (
	whole   = limits{depth: 100, operators: 1000, tokens: 300_000, blocks: 20_000}
	skimmed = limits{depth: 100, operators: 1000, tokens: 6_000_000, blocks: 1000, skim: true}
)

const (
	maxExponent = 999
	maxString   = 128 << 10
	// maxPieces counts a string's lines and its $ and % signs, at which HCL cuts it up.
	maxPieces = 4000

	bom = "\uFEFF"
)

// ParseConfig is hclsyntax.ParseConfig. The file is nil if it is refused.
// Call Restrain before evaluating any of it.
func ParseConfig(src []byte, filename string) (*hcl.File, hcl.Diagnostics) {
	if f := (&scanner{src: src, max: whole}).file(); f != nil {
		return nil, f.diagnostics(src, filename)
	}
	return hclsyntax.ParseConfig(src, filename, hcl.InitialPos)
}

// SkimConfig is ParseConfig for a large file of which little is needed. Strings
// and heredocs longer than LongText read as a row of x. Byte offsets hold, but
// the parser's line numbers do not: use Position.
func SkimConfig(src []byte, filename string) (*hcl.File, hcl.Diagnostics) {
	s := scanner{src: src, max: skimmed}
	if f := s.file(); f != nil {
		return nil, f.diagnostics(src, filename)
	}
	return hclsyntax.ParseConfig(s.blanked(), filename, hcl.InitialPos)
}

// ParseTemplate is hclsyntax.ParseTemplate.
func ParseTemplate(src []byte) (hclsyntax.Expression, hcl.Diagnostics) {
	if f := (&scanner{src: src, max: whole}).bareTemplate(); f != nil {
		return nil, f.diagnostics(src, "")
	}
	return hclsyntax.ParseTemplate(src, "", hcl.InitialPos)
}

// ParseTraversal is hclsyntax.ParseTraversalAbs.
func ParseTraversal(src []byte) (hcl.Traversal, hcl.Diagnostics) {
	if f := (&scanner{src: src, max: whole}).file(); f != nil {
		return nil, f.diagnostics(src, "")
	}
	return hclsyntax.ParseTraversalAbs(src, "", hcl.InitialPos)
}

// Describe puts a diagnostic on one line, without its place.
func Describe(d *hcl.Diagnostic) string {
	if d.Detail == "" {
		return d.Summary
	}
	return strings.Join(strings.Fields(d.Summary+". "+d.Detail), " ")
}

// Position returns the line and the column of a byte.
func Position(src []byte, at int) hcl.Pos {
	before := bytes.TrimPrefix(src[:at], []byte(bom))
	return hcl.Pos{
		Byte:   at,
		Line:   bytes.Count(before, []byte("\n")) + 1,
		Column: utf8.RuneCount(before[bytes.LastIndexByte(before, '\n')+1:]) + 1,
	}
}

// Lookalike explains the first character of text if an editor shows it as
// another one, which a parser's own message hides. Otherwise it is empty.
func Lookalike(text []byte) string {
	switch r, size := utf8.DecodeRune(text); {
	case strings.ContainsRune("“”„‘’«»", r):
		return fmt.Sprintf(`%c is a typographic quote; use a straight double quote (")`, r)
	case r == '\u00a0':
		return "this is a no-break space; use an ordinary space"
	case r == utf8.RuneError && size == 1:
		return "this byte is not UTF-8; save the file as UTF-8"
	case r == '\r' && !bytes.HasPrefix(text, []byte("\r\n")):
		return "this line ends in a carriage return alone, which HCL does not take for a line end; save the file with LF or CRLF"
	}
	return ""
}

// fault is a refusal. Its cause never quotes the input, which may hold secrets.
type fault struct {
	at    int
	cause string
}

// pastLimit takes a cause with one %d for the limit.
func pastLimit(at int, cause string, limit int) *fault { return &fault{at, fmt.Sprintf(cause, limit)} }

func (f *fault) diagnostics(src []byte, filename string) hcl.Diagnostics {
	at := Position(src, f.at)
	return refusal(hcl.Range{Filename: filename, Start: at, End: at}, f.cause)
}

func refusal(at hcl.Range, cause string) hcl.Diagnostics {
	return hcl.Diagnostics{{Severity: hcl.DiagError, Summary: cause, Subject: &at}}
}
