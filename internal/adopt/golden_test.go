package adopt

import (
	"bytes"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/rogpeppe/go-internal/txtar"

	"github.com/rotatord/rotatord/internal/config"
)

var update = flag.Bool("update", false, "record the reports in testdata again")

// Each archive holds a checkout, its state and the report that adoption gives.
func TestShapes(t *testing.T) {
	for _, name := range must(filepath.Glob("testdata/*.txtar"))(t) {
		t.Run(filepath.Base(name), func(t *testing.T) {
			archive := must(txtar.ParseFile(name))(t)
			files := map[string]string{}
			for _, f := range archive.Files {
				files[f.Name] = string(f.Data)
			}
			r := newRepo(t, files["state"], files)
			proposal := r.decide(t, usualChoices())

			var report bytes.Buffer
			Report{Proposal: proposal}.Print(&report)
			if *update {
				archive.Files = slices.DeleteFunc(archive.Files, func(f txtar.File) bool { return f.Name == "report" })
				archive.Files = append(archive.Files, txtar.File{Name: "report", Data: report.Bytes()})
				if err := os.WriteFile(name, txtar.Format(archive), 0o644); err != nil {
					t.Fatal(err)
				}
			} else if diff := cmp.Diff(files["report"], report.String()); diff != "" {
				t.Errorf("the report differs (-want +got); -update records it:\n%s", diff)
			}

			for _, c := range proposal.Changes {
				if bytes.Equal(hclwrite.Format(c.before), c.before) {
					if diff := cmp.Diff(string(hclwrite.Format(c.after)), string(c.after)); diff != "" {
						t.Errorf("%s no longer passes terraform fmt:\n%s", c.Path, diff)
					}
				}
			}
			if len(proposal.Fleets) > 0 {
				wantNothingMore(t, r.with(proposal.Changes))
			}
			wantSameWithCRLF(t, files, proposal)
		})
	}
}

// wantNothingMore asserts that the settings load, and that a second run has
// nothing to change in the source, with those settings or without.
func wantNothingMore(t *testing.T, r repo) {
	t.Helper()
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, settingsFile), []byte(r.read(settingsFile)), 0o600); err != nil {
		t.Fatal(err)
	}
	choices := usualChoices()
	for _, c := range r.decide(t, choices).Changes {
		if c.Path != settingsFile {
			t.Errorf("a second run without settings changes more:\n%s", c.Diff)
		}
	}
	for _, f := range must(config.Load(filepath.Join(dir, settingsFile)))(t).Fleets {
		f.TFVars.File = strings.Replace(f.TFVars.File, dir, rootDir, 1)
		choices.Configured = append(choices.Configured, f)
	}
	for _, c := range r.decide(t, choices).Changes {
		t.Errorf("a second run changes more:\n%s", c.Diff)
	}
}

func wantSameWithCRLF(t *testing.T, files map[string]string, want Proposal) {
	t.Helper()
	crlf := map[string]string{}
	for name, text := range files {
		crlf[name] = strings.ReplaceAll(text, "\n", "\r\n")
	}
	for i, c := range newRepo(t, files["state"], crlf).decide(t, usualChoices()).Changes {
		text := string(want.Changes[i].after)
		if len(c.before) > 0 {
			text = strings.ReplaceAll(text, "\n", "\r\n")
		}
		if diff := cmp.Diff(text, string(c.after)); diff != "" {
			t.Errorf("with CRLF, %s differs:\n%s", c.Path, diff)
		}
	}
}
