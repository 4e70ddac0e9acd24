package term

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/rivo/uniseg"
)

// style is an SGR parameter. Colour only ever repeats what the words say.
type style string

const (
	plain   style = ""
	strong  style = "1"
	faint   style = "2"
	bad     style = "1;31"
	good    style = "32"
	caution style = "33"
	accent  style = "36"
)

type span struct {
	text  string
	style style
}

func pad(n int) span { return span{strings.Repeat(" ", max(n, 0)), plain} }

func (s span) width() int { return uniseg.StringWidth(clean(s.text)) }

type line []span

func (l line) then(more ...span) line { return slices.Concat(l, more) }

func (l line) width() int {
	total := 0
	for _, s := range l {
		total += s.width()
	}
	return total
}

// render is the only way from text to the output.
func (l line) render(color bool) string {
	var out strings.Builder
	for _, s := range l {
		if color && s.style != plain && s.text != "" {
			fmt.Fprintf(&out, "\x1b[%sm%s\x1b[0m", s.style, clean(s.text))
		} else {
			out.WriteString(clean(s.text))
		}
	}
	return out.String()
}

// cut shortens the line to at most width cells.
func (l line) cut(width int) line {
	if l.width() <= width {
		return l
	}
	if width < 1 {
		return nil
	}
	var kept line
	room := width - 1
	for _, s := range l {
		if s.width() <= room {
			kept, room = append(kept, s), room-s.width()
			continue
		}
		var head strings.Builder
		for g := uniseg.NewGraphemes(clean(s.text)); g.Next() && g.Width() <= room; {
			head.WriteString(g.Str())
			room -= g.Width()
		}
		return append(kept, span{head.String() + "…", s.style})
	}
	return kept
}

// acts reports whether a terminal would obey r rather than show it.
func acts(r rune) bool {
	return unicode.IsControl(r) || unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// clean spells out whatever a terminal would obey, so the reader sees that it was there.
func clean(s string) string {
	if utf8.ValidString(s) && !strings.ContainsFunc(s, acts) {
		return s
	}
	var out strings.Builder
	for _, r := range s { // an invalid byte comes as U+FFFD
		switch {
		case r == '\t':
			out.WriteString("  ")
		case !acts(r):
			out.WriteRune(r)
		case r < utf8.RuneSelf:
			fmt.Fprintf(&out, `\x%02x`, r)
		default:
			fmt.Fprintf(&out, `\u%04x`, r)
		}
	}
	return out.String()
}

// ASCII rewrites a JSON document with every other character escaped. The
// encoder lets some controls through, and JSON gets read on terminals too.
func ASCII(doc []byte) []byte {
	out := make([]byte, 0, len(doc))
	for _, r := range string(doc) {
		if r < unicode.MaxASCII {
			out = append(out, byte(r))
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			out = fmt.Appendf(out, `\u%04x`, unit)
		}
	}
	return out
}

func lines(text string) []string {
	return strings.Split(strings.TrimRight(strings.ReplaceAll(text, "\r\n", "\n"), "\n"), "\n")
}

// wrap breaks text at spaces only, so that ids and paths can still be copied.
func wrap(text string, width int) []string {
	if width == 0 {
		return []string{text}
	}
	var parts []string
	start, end, used := 0, 0, 0
	for word := range strings.SplitAfterSeq(text, " ") {
		if used > 0 && used+uniseg.StringWidth(strings.TrimSuffix(word, " ")) > width {
			parts = append(parts, strings.TrimRight(text[start:end], " "))
			start, used = end, 0
		}
		end += len(word)
		used += uniseg.StringWidth(word)
	}
	return append(parts, text[start:])
}
