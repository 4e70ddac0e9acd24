package check

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// captures returns what a pattern's group matches in a file.
func captures(t *testing.T, file, pattern string) (found []string) {
	t.Helper()
	text, err := os.ReadFile(file)
	must(t, err)
	for _, match := range regexp.MustCompile(pattern).FindAllSubmatch(text, -1) {
		found = append(found, string(match[1]))
	}
	return found
}

// ownNames reads the constants themselves, as a list of them could fall behind.
func ownNames(t *testing.T) []string {
	return captures(t, "../guard/names.go", `(?m)^\t\w+ += "([^"]+)"$`)
}

func TestEveryFindingHasItsSection(t *testing.T) {
	names := ownNames(t)
	sections := captures(t, "../../docs/findings.md", `(?m)^### (.+)$`)
	slices.Sort(names)
	slices.Sort(sections)
	if diff := cmp.Diff(names, sections); diff != "" {
		t.Errorf("the code (-) and docs/findings.md (+) differ:\n%s", diff)
	}
}

func TestEveryFindingHasItsCase(t *testing.T) {
	for _, name := range ownNames(t) {
		if !slices.ContainsFunc(hazards, func(h hazard) bool {
			return slices.Contains(strings.Fields(strings.ReplaceAll(h.want, "?", "")), name)
		}) {
			t.Errorf("no hazard gives %s", name)
		}
	}
}
