package lab

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestMergeHCLSetsAttributesAndAddsBlocks(t *testing.T) {
	path := filepath.Join(t.TempDir(), "rotatord.hcl")
	if err := WriteFile(path, "fleet \"db\" {\n  rollout {\n    canary = 1\n  }\n}\n"); err != nil {
		t.Fatal(err)
	}
	if err := MergeHCL(path, "fleet {\nrollout { canary = 2 }\nhook \"before_stop\" { command = [\"true\"] }\n}"); err != nil {
		t.Fatal(err)
	}
	want := "fleet \"db\" {\n  rollout {\n    canary = 2\n  }\n  hook \"before_stop\" {\n    command = [\"true\"]\n  }\n}\n"
	if got, err := os.ReadFile(path); err != nil || string(got) != want {
		t.Errorf("merged (%v):\n%s\nwant:\n%s", err, got, want)
	}
}

func TestMissingToolNamesTheFix(t *testing.T) {
	_, err := (&Lab{Root: t.TempDir(), Dir: t.TempDir()}).NewCloud(Toolchain{})
	if err == nil || !strings.Contains(err.Error(), "make tools") {
		t.Errorf("error %v, want one that names make tools", err)
	}
}
