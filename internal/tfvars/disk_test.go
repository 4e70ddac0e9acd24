package tfvars

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"testing"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func create(t *testing.T, dir, name, content string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func expectContent(t *testing.T, path, want string) {
	t.Helper()
	got, err := os.ReadFile(path)
	must(t, err)
	if string(got) != want {
		t.Errorf("%s holds %q, want %q", path, got, want)
	}
}

func TestWriteKeepsLinkModeAndOwner(t *testing.T) {
	dir := t.TempDir()
	target, link := create(t, dir, "shared.tfvars", `new = "ami-1"`), filepath.Join(t.TempDir(), "terraform.tfvars")
	must(t, os.Symlink(target, link))
	must(t, os.Chmod(target, 0o664))
	uid := os.Geteuid()
	if uid == 0 { // only root can give a file away
		uid = 1234
		must(t, os.Chown(target, uid, uid))
	}

	must(t, File{Path: link, New: "new"}.Write(t.Context(), Edit{From: values("ami-1"), To: values("ami-2")}))

	expectContent(t, target, `new = "ami-2"`)
	if to, err := os.Readlink(link); to != target {
		t.Errorf("link leads to %q (%v)", to, err)
	}
	info, err := os.Stat(target)
	must(t, err)
	if owner := int(info.Sys().(*syscall.Stat_t).Uid); info.Mode() != 0o664 || owner != uid {
		t.Errorf("mode %v and owner %d, want 0664 and %d", info.Mode(), owner, uid)
	}
	if left, _ := os.ReadDir(dir); len(left) != 1 {
		t.Errorf("folder holds %v", left)
	}
}

func TestWriteLeavesSomebodyElsesEdit(t *testing.T) {
	const theirs = `new = "ami-9"`
	f := File{Path: create(t, t.TempDir(), "t.tfvars", theirs), New: "new"}
	if err := f.Write(t.Context(), Edit{From: values("ami-1"), To: values("ami-2")}); !errors.Is(err, ErrStale) {
		t.Errorf("edit made before: got %v", err)
	}
	expectContent(t, f.Path, theirs)

	err := rewrite(t.Context(), f.Path, func([]byte) ([]byte, error) {
		return []byte("ours"), os.WriteFile(f.Path, []byte("saved meanwhile"), 0o600)
	})
	if !errors.Is(err, ErrStale) {
		t.Errorf("edit made meanwhile: got %v", err)
	}
	expectContent(t, f.Path, "saved meanwhile")
}

func TestFleetsThatShareAFileLoseNoEdit(t *testing.T) {
	path := create(t, t.TempDir(), "t.tfvars", "")
	var files []File
	var writers sync.WaitGroup
	for i := range 8 {
		f := File{Path: path, New: fmt.Sprint("ami.fleet", i)}
		files = append(files, f)
		writers.Go(func() {
			if err := f.Write(t.Context(), Edit{To: values("ami-2")}); err != nil {
				t.Error(err)
			}
		})
	}
	writers.Wait()
	for _, f := range files {
		if got, err := f.Read(); got.New != "ami-2" {
			t.Errorf("%s = %q (%v)", f.New, got.New, err)
		}
	}
}

func TestOverrideRepeatsEnclosingVariablesOnly(t *testing.T) {
	tests := []struct{ file, src, name, want string }{
		{"prod.vars", "password = \"secret\"\nami = { dev = \"ami-1\", prod = \"ami-1\" }\n", "rotatord.tfvars",
			"ami = { dev = \"ami-1\", prod = \"ami-2\" }\nold = {}\n"},
		{"prod.json", `{"ami":{"dev":"ami-1","prod":"ami-1"},"password":"secret","old":{"a":"x"}}`, "rotatord.tfvars.json",
			"{\"ami\":{\"dev\":\"ami-1\",\"prod\":\"ami-2\"},\n\"old\":{}}\n"},
	}
	for _, tt := range tests {
		f := File{Path: create(t, t.TempDir(), tt.file, tt.src), New: "ami.prod", Old: "old"}
		name, content, err := f.Override(values("ami-2"))
		if name != tt.name || string(content) != tt.want {
			t.Errorf("got %s %q (%v), want %s %q", name, content, err, tt.name, tt.want)
		}
		expectContent(t, f.Path, tt.src)
	}
}

func TestPrecedence(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"terraform.tfvars", "a.auto.tfvars", "first.tfvars", "last.tfvars", "unlisted.tfvars", "linked"} {
		create(t, dir, name, `ami = { dev = "ami-1" }`)
	}
	create(t, dir, "terraform.tfvars.json", `{"pins": {}}`)
	create(t, dir, "z.auto.tfvars.json", `{"amis": 1}`)
	must(t, os.Symlink("linked", filepath.Join(dir, "b.auto.tfvars")))

	tests := []struct {
		file      string
		automatic bool
		shadows   []string
	}{
		{"terraform.tfvars", true, []string{"terraform.tfvars.json", "a.auto.tfvars", "b.auto.tfvars", "first.tfvars", "last.tfvars"}},
		{"linked", true, []string{"first.tfvars", "last.tfvars"}},
		{"unlisted.tfvars", false, []string{"first.tfvars", "last.tfvars"}},
		{"env/terraform.tfvars", false, []string{"first.tfvars", "last.tfvars"}},
		{"first.tfvars", false, []string{"last.tfvars"}},
		{"last.tfvars", false, nil},
	}
	for _, tt := range tests {
		f := File{Path: filepath.Join(dir, tt.file), New: "ami.prod", Old: "pins"}
		got, err := Shadows(dir, []string{"first.tfvars", filepath.Join(dir, "last.tfvars")}, f)
		must(t, err)
		for i := range got {
			got[i] = filepath.Base(got[i])
		}
		if automatic := AutoLoaded(dir, f.Path); !slices.Equal(got, tt.shadows) || automatic != tt.automatic {
			t.Errorf("%s: automatic %t, shadowed by %v; want %t, %v", tt.file, automatic, got, tt.automatic, tt.shadows)
		}
	}
}
