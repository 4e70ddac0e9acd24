package tfvars

import (
	"bytes"
	"encoding/json"
	"strings"
	"unicode/utf8"

	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"

	"github.com/rotatord/rotatord/internal/plain"
)

const (
	spaces = " \t"
	blanks = " \t\r\n"
)

// skip returns the first offset from at whose byte is not in set.
func skip(src []byte, at int, set string) int {
	return len(src) - len(bytes.TrimLeft(src[at:], set))
}

// skipBack returns where the run of bytes in set that ends at at starts.
func skipBack(src []byte, at int, set string) int { return len(bytes.TrimRight(src[:at], set)) }

// lineEnd returns the offset of the next line feed, or the end of the file.
func lineEnd(src []byte, at int) int {
	if i := bytes.IndexByte(src[at:], '\n'); i >= 0 {
		return at + i
	}
	return len(src)
}

// startsLine reports whether only indentation comes before at on its line.
func (d *document) startsLine(at int) bool {
	at = skipBack(d.src, at, spaces)
	return at == 0 || d.src[at-1] == '\n'
}

// indentAt returns the indentation of the line that holds at.
func (d *document) indentAt(at int) string {
	start := bytes.LastIndexByte(d.src[:at], '\n') + 1
	return string(d.src[start:skip(d.src, start, spaces)])
}

// indentStep returns what the file's maps indent their entries by.
func (d *document) indentStep() string {
	maps := []*node{d.root}
	if !d.json {
		maps = nil
		for _, e := range d.root.entries {
			maps = append(maps, e.value)
		}
	}
	for _, n := range maps {
		if len(n.entries) > 0 && d.startsLine(n.entries[0].start) {
			if step := strings.TrimPrefix(d.indentAt(n.entries[0].start), d.indentAt(n.start)); step != "" {
				return step
			}
		}
	}
	return "  "
}

// layout writes new text in the manner of a file.
type layout struct {
	json      bool
	eol, step string // both empty in JSON that is all on one line
	assign    string // between a key and its value
}

// layoutAt returns the layout for text that goes in at an offset.
func (d *document) layoutAt(at int) layout {
	l := layout{json: d.json, eol: "\n", step: d.indentStep(), assign: " = "}
	// Files of mixed line ends exist, so the nearest one decides.
	end := lineEnd(d.src, at)
	if end == len(d.src) {
		end = bytes.LastIndexByte(d.src, '\n')
	}
	if end > 0 && d.src[end-1] == '\r' {
		l.eol = "\r\n"
	}
	if d.json {
		l.assign = ": "
		if len(d.root.entries) > 0 && lineEnd(d.src, d.root.start) >= d.root.end {
			first := d.root.entries[0]
			l.eol, l.step, l.assign = "", "", string(d.src[first.keyEnd:first.value.start])
		}
	}
	return l
}

// literal is a value to be written: a string, or a map if isMap.
type literal struct {
	text   string
	isMap  bool
	fields []field
}

type field struct {
	key   string
	value literal
}

// under wraps a value in one map for each key.
func (v literal) under(keys []string) literal {
	if len(keys) == 0 {
		return v
	}
	return literal{isMap: true, fields: []field{{keys[0], v.under(keys[1:])}}}
}

func (l layout) quote(s string) string {
	if l.json {
		// Terraform reads no templates in JSON variable files, so ${ needs no escape.
		quoted, _ := json.Marshal(s) // a string always encodes
		return plain.Line(string(quoted))
	}
	return string(hclwrite.TokensForValue(cty.StringVal(s)).Bytes())
}

// value writes v for a line that is indented by indent.
func (l layout) value(v literal, indent string) string {
	switch {
	case !v.isMap:
		return l.quote(v.text)
	case len(v.fields) == 0:
		return "{}"
	}
	inner, separator := indent+l.step, l.eol
	if l.json {
		separator = "," + l.eol
	}
	return "{" + l.eol + inner + strings.Join(l.entries(v.fields, inner), separator+inner) + l.eol + indent + "}"
}

// entries writes each field. In HCL it lines them up as terraform fmt does.
func (l layout) entries(fields []field, indent string) []string {
	lines, width := make([]string, len(fields)), 0
	for i, f := range fields {
		lines[i] = l.quote(f.key)
		width = max(width, utf8.RuneCountInString(lines[i]))
	}
	for i, f := range fields {
		if l.assign == " = " {
			lines[i] += strings.Repeat(" ", width-utf8.RuneCountInString(lines[i]))
		}
		lines[i] += l.assign + l.value(f.value, indent)
	}
	return lines
}
