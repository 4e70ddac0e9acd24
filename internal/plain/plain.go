// Package plain spells out the characters that a terminal, a browser or git
// would obey rather than show, so that foreign text stays text.
package plain

import (
	"fmt"
	"strings"
	"unicode"
)

// Line spells out controls, line ends and marks of direction, as both HCL and
// JSON do. It leaves its own result unchanged.
func Line(text string) string { return spell(text, "") }

// Lines is Line for text whose line feeds and tabs are its layout.
func Lines(text string) string { return spell(strings.ReplaceAll(text, "\r\n", "\n"), "\n\t") }

var short = map[rune]string{'\n': `\n`, '\r': `\r`, '\t': `\t`}

func spell(text, kept string) string {
	var out strings.Builder
	for _, r := range text { // an invalid byte comes as U+FFFD
		switch {
		case !unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp), strings.ContainsRune(kept, r):
			out.WriteRune(r)
		case short[r] != "":
			out.WriteString(short[r])
		default:
			fmt.Fprintf(&out, `\u%04x`, r)
		}
	}
	return out.String()
}
