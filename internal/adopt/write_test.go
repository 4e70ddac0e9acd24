package adopt

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rotatord/rotatord/internal/config"
)

func tempTree(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := resolved(t.TempDir())
	for name, text := range files {
		name = filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func wantFile(t *testing.T, name, want string) {
	t.Helper()
	if got := string(must(os.ReadFile(name))(t)); got != want {
		t.Errorf("%s holds %q, want %q", name, got, want)
	}
}

func TestScratchLeavesTheRealFilesAlone(t *testing.T) {
	dir := tempTree(t, map[string]string{"live/main.tf": "root", "modules/db/main.tf": "module", "boot.sh": "script"})
	s := must(newScratch(dir + "/live"))(t)
	for _, name := range []string{"/live/main.tf", "/live/new.tf", "/modules/db/main.tf"} {
		if err := s.write(dir+name, []byte("edited")); err != nil {
			t.Fatal(err)
		}
	}
	wantFile(t, s.path(dir+"/live")+"/../modules/db/main.tf", "edited")
	wantFile(t, s.path(dir+"/live")+"/../boot.sh", "script")
	if err := s.remove(); err != nil {
		t.Fatal(err)
	}
	wantFile(t, dir+"/live/main.tf", "root")
	wantFile(t, dir+"/modules/db/main.tf", "module")
	wantFile(t, dir+"/boot.sh", "script")
	if entries := must(os.ReadDir(dir + "/live"))(t); len(entries) != 1 {
		t.Errorf("the real directory holds %v", entries)
	}
}

func TestWriteKeepsLinksAndModes(t *testing.T) {
	dir := tempTree(t, map[string]string{"shared.tfvars": "old"})
	if err := os.Symlink("shared.tfvars", dir+"/terraform.tfvars"); err != nil {
		t.Fatal(err)
	}
	if err := write([]Change{{absolute: dir + "/terraform.tfvars", before: []byte("old"), after: []byte("new")}}); err != nil {
		t.Fatal(err)
	}
	wantFile(t, dir+"/shared.tfvars", "new")
	if mode := must(os.Stat(dir + "/shared.tfvars"))(t).Mode(); mode != 0o600 {
		t.Errorf("the mode became %v", mode)
	}
}

func TestWriteChangesNothingIfOneFileWasEditedMeanwhile(t *testing.T) {
	dir := tempTree(t, map[string]string{"a.tf": "old", "b.tf": "a colleague's"})
	err := write([]Change{
		{absolute: dir + "/a.tf", before: []byte("old"), after: []byte("new")},
		{absolute: dir + "/b.tf", before: []byte("old"), after: []byte("new")},
	})
	if err == nil || !strings.Contains(err.Error(), "nothing was written") {
		t.Errorf("got %v", err)
	}
	wantFile(t, dir+"/a.tf", "old")
	if entries := must(os.ReadDir(dir))(t); len(entries) != 2 {
		t.Errorf("temporary files are left: %v", entries)
	}
}

func TestOptions(t *testing.T) {
	t.Setenv("TF_WORKSPACE", "")
	t.Setenv("TF_DATA_DIR", "")
	dir := tempTree(t, map[string]string{".terraform/environment": "prod", "prod.tfvars": "", settingsFile: `fleet "db" {
		terraform {
			dir       = "."
			instances = ["aws_instance.db"]
			workspace = "prod"
			binary    = "tofu"
		}
		tfvars {
			file = "prod.tfvars"
			new  = "ami"
		}
		image { ssm_parameter = "/golden" }
	}`})

	_, c, err := Options{Dir: dir}.resolve()
	if err != nil || c.Binary != "tofu" || len(c.Configured) != 1 || !slices.Equal(c.VarFiles, []string{dir + "/prod.tfvars"}) {
		t.Errorf("the selected workspace's settings were not taken over: %+v, %v", c, err)
	}
	_, c, err = Options{Dir: dir, Workspace: "test"}.resolve()
	if err != nil || len(c.Configured) != 0 || !slices.Equal(c.VarFiles, []string{dir + "/rotatord.test.tfvars"}) {
		t.Errorf("another workspace has no file of its own: %+v, %v", c, err)
	}
	for want, o := range map[string]Options{
		"not a directory":      {Dir: dir + "/prod.tfvars"},
		"--var-file":           {Dir: dir, VarFiles: []string{"absent.tfvars"}},
		"--name needs --owner": {Dir: dir, Image: config.Image{Name: "db-*"}},
		"give either":          {Dir: dir, Image: config.Image{SSMParameter: "/x", Owners: []string{"self"}}},
	} {
		if _, _, err := o.resolve(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
