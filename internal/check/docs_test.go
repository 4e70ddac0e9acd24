package check

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/rotatord/rotatord/internal/guard"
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

// names reads the constants themselves, as a list of them could fall behind.
func names(t *testing.T) []string {
	return slices.Sorted(slices.Values(captures(t, "../guard/names.go", `(?m)^\t\w+ += "([^"]+)"$`)))
}

func TestEveryFindingHasItsLeeway(t *testing.T) {
	if diff := cmp.Diff(names(t), slices.Sorted(maps.Keys(guard.Leeways))); diff != "" {
		t.Errorf("the names (-) and the leeways (+) differ:\n%s", diff)
	}
}

func TestEveryFindingHasItsSection(t *testing.T) {
	sections := captures(t, "../../docs/findings.md", `(?m)^### (.+)$`)
	slices.Sort(sections)
	if diff := cmp.Diff(names(t), sections); diff != "" {
		t.Errorf("the code (-) and docs/findings.md (+) differ:\n%s", diff)
	}
}

func TestEveryFindingHasItsCase(t *testing.T) {
	files, err := filepath.Glob("*.go")
	must(t, err)
	var made []string
	for _, file := range slices.DeleteFunc(files, func(name string) bool { return strings.HasSuffix(name, "_test.go") }) {
		made = append(made, captures(t, file, `\bName(?:: +| = )guard\.(\w+)`)...)
	}
	if len(made) < len(files) {
		t.Errorf("only these findings seem to be made here: %v", made)
	}
	for _, constant := range made {
		name := captures(t, "../guard/names.go", `\t`+constant+` += "(.+)"`)[0]
		if !slices.ContainsFunc(allHazards, func(h hazard) bool {
			return slices.Contains(strings.Fields(strings.ReplaceAll(h.want, "?", "")), name)
		}) {
			t.Errorf("no hazard gives %s", name)
		}
	}
}
