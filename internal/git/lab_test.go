package git

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/rotation/port"
	"github.com/rotatord/rotatord/internal/tfvars"
)

var (
	_ port.Variables = (*Repo)(nil)
	_ port.Reviewer  = (*Repo)(nil)
)

const (
	varsFile = "infra/terraform.tfvars"
	varsText = "# images\ndb_new = \"ami-0000000a\"\nweb_new = \"ami-0000000a\"\ndb_old = {}\nweb_old = {}\nsize = 1\n"
)

var (
	valuesA = tfvars.Values{New: "ami-0000000a"}
	valuesB = tfvars.Values{New: "ami-0000000b", Pins: map[string]string{"a": "ami-0000000a"}}
	valuesC = tfvars.Values{New: "ami-0000000c"}

	stage  = tfvars.Edit{From: valuesA, To: valuesB, Message: "Stage db"}
	urgent = tfvars.Edit{From: valuesA, To: valuesB, Message: "Bring a back", Urgent: true}
)

func TestMain(m *testing.M) {
	if job := os.Getenv(victimVariable); job != "" {
		var v victim
		if err := errors.Join(json.Unmarshal([]byte(job), &v), v.write()); err != nil {
			fmt.Println(err)
			os.Exit(1)
		}
		return
	}
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "GIT_") || name == "EMAIL" {
			_ = os.Unsetenv(name)
		}
	}
	for name, value := range map[string]string{"GIT_CONFIG_GLOBAL": os.DevNull, "GIT_CONFIG_NOSYSTEM": "1", "XDG_CONFIG_HOME": os.DevNull, "no_proxy": "127.0.0.1"} {
		_ = os.Setenv(name, value)
	}
	os.Exit(m.Run())
}

// place is a repository on disk.
type place struct {
	t   *testing.T
	dir string
}

func (p place) git(args ...string) string {
	p.t.Helper()
	cmd := exec.Command("git", append([]string{"-c", "user.name=Colleague", "-c", "user.email=colleague@example.com"}, args...)...)
	cmd.Dir = p.dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		p.t.Fatalf("git %v: %v\n%s", args, err, out)
	}
	return strings.TrimSpace(string(out))
}

func (p place) path(name string) string { return filepath.Join(p.dir, name) }
func (p place) read(name string) string { return string(must(os.ReadFile(p.path(name)))) }
func (p place) head() string            { return p.git("rev-parse", "main") }
func (p place) subjects() string        { return p.git("log", "--format=%s", "main") }

func (p place) write(name, content string) {
	ok(p.t, os.MkdirAll(filepath.Dir(p.path(name)), 0o755))
	ok(p.t, os.WriteFile(p.path(name), []byte(content), 0o644))
}

// script has a shell write the file. One that this process wrote could not be
// run while a parallel test's fork still held it open.
func (p place) script(name, body string) string {
	cmd := exec.Command("sh", "-c", `mkdir -p "${0%/*}" && cat >"$0" && chmod +x "$0"`, p.path(name))
	cmd.Stdin = strings.NewReader("#!/bin/sh\n" + body + "\n")
	ok(p.t, cmd.Run())
	return p.path(name)
}

func (p place) commit(subject string) {
	p.git("add", "-A")
	p.git("commit", "-qm", subject)
}

func (p place) publish(subject string) {
	p.commit(subject)
	p.git("push", "-q", "origin", "main")
}

// lab is a bare repository with two clones.
type lab struct {
	t                       *testing.T
	remote, ours, colleague place
	db                      *Repo
}

func newLab(t *testing.T) lab {
	t.Parallel()
	top := place{t, t.TempDir()}
	l := lab{t: t, remote: place{t, top.path("remote.git")}, ours: place{t, top.path("our clone")}, colleague: place{t, top.path("colleague")}}
	top.git("init", "-q", "--template=", "--bare", "-b", "main", l.remote.dir)
	top.git("init", "-q", "--template=", "-b", "main", l.colleague.dir)
	l.colleague.git("remote", "add", "origin", l.remote.dir)
	l.colleague.write(varsFile, varsText)
	l.colleague.write("infra/main.tf", "# main\n")
	l.colleague.publish("Start")
	top.git("clone", "-q", "--template=", l.remote.dir, l.ours.dir)
	l.db = repoAt(l.ours.path(varsFile), "db")
	return l
}

func repoAt(path, fleet string) *Repo {
	file := tfvars.File{Path: path, New: fleet + "_new", Old: fleet + "_old"}
	dir := filepath.Dir(path)
	r := New(config.Git{Remote: "origin", Branch: "main"}, fleet, file, config.Terraform{Dir: dir, VarFiles: []string{filepath.Join(dir, "prod.tfvars")}})
	r.limits.index = 50 * time.Millisecond
	return r
}

// unplug makes the remote unreachable.
func (l lab) unplug() (plug func()) {
	ok(l.t, os.Rename(l.remote.dir, l.remote.dir+".away"))
	return func() { ok(l.t, os.Rename(l.remote.dir+".away", l.remote.dir)) }
}

// aroundPush replaces the remote's side of a push with a script.
func (l lab) aroundPush(script string) {
	l.ours.script(".git/receive", script)
	l.ours.git("config", "remote.origin.receivepack", ".git/receive")
}

// settled checks that the checkout is clean, at the remote's head, and holds want.
func (l lab) settled(want tfvars.Values) {
	l.t.Helper()
	same(l.t, l.ours.git("status", "--porcelain", "--branch"), "## main...origin/main")
	same(l.t, l.ours.head(), l.remote.head())
	l.holds(want)
}

func (l lab) holds(want tfvars.Values) {
	l.t.Helper()
	if have := must(l.db.Read()); !have.Equal(want) {
		l.t.Fatalf("the checkout holds %v, want %v", have, want)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func errOf[T any](_ T, err error) error { return err }

func ok(t *testing.T, err error) {
	t.Helper()
	is(t, err, nil)
}

func is(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}

// fails checks an error's type and text.
func fails[E error](t *testing.T, err error, text string) {
	t.Helper()
	if typed, ok := errors.AsType[E](err); !ok || !strings.Contains(err.Error(), text) {
		t.Fatalf("got error %v, want a %T with %q", err, typed, text)
	}
}

func same[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("(-want +got)\n%s", diff)
	}
}
