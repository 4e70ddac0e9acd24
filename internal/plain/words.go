package plain

import (
	"fmt"
	"strings"

	"github.com/rotatord/rotatord/internal/slice"
)

// Count returns a number with its noun, such as "2 members".
func Count(n int, noun string) string {
	return fmt.Sprintf("%d %s%s", n, noun, When(n != 1, "s"))
}

// List joins items for a sentence, and keeps a large fleet from filling it.
func List(items []string) string {
	const most = 8
	items = slice.Map(items, Line)
	if len(items) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:most], ", "), len(items)-most)
	}
	return strings.Join(items, ", ")
}

// When returns text, or nothing unless a condition holds.
func When(holds bool, text string) string {
	if holds {
		return text
	}
	return ""
}
