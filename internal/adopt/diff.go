package adopt

import (
	"fmt"
	"strings"

	udiff "github.com/aymanbagabas/go-udiff"
)

func (c Change) labels() (from, to string) {
	if len(c.before) == 0 {
		return "/dev/null", "b/" + c.Path
	}
	return "a/" + c.Path, "b/" + c.Path
}

func (c Change) diff() string {
	from, to := c.labels()
	return udiff.Unified(from, to, string(c.before), string(c.after))
}

// diffWithoutContext is for variable files, whose other lines may hold secrets.
// The library can leave context out too, but then numbers the hunks wrongly.
func (c Change) diffWithoutContext() string {
	before, after := string(c.before), string(c.after)
	if before != "" && !strings.HasSuffix(before, "\n") && strings.HasPrefix(after, before) {
		// The last line only gains its line end, which is no reason to show it.
		before = after[:len(before)+strings.IndexByte(after[len(before):], '\n')+1]
	}
	var out strings.Builder
	from, to := c.labels()
	fmt.Fprintf(&out, "--- %s\n+++ %s\n", from, to)
	grown := 0
	for _, e := range udiff.Lines(before, after) {
		above := strings.Count(before[:e.Start], "\n")
		removed, gone := marked("-", before[e.Start:e.End])
		added, come := marked("+", e.New)
		// An empty range is named by the line above it.
		fmt.Fprintf(&out, "@@ -%d,%d +%d,%d @@\n%s%s", above+min(gone, 1), gone, above+grown+min(come, 1), come, removed, added)
		grown += come - gone
	}
	return out.String()
}

func marked(mark, text string) (marked string, lines int) {
	for line := range strings.Lines(text) {
		marked += mark + strings.TrimSuffix(line, "\n") + "\n"
		lines++
	}
	return marked, lines
}
