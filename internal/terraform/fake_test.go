package terraform

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/rotation/port"
	"github.com/rotatord/rotatord/internal/tfvars"
)

// fake is a Runner whose Terraform is a shell script.
type fake struct {
	*Runner
	t       *testing.T
	options Options
	logs    *observer.ObservedLogs
}

// newFake takes the cases of a shell `case "$1 $2"`. Other commands succeed.
func newFake(t *testing.T, cases string, adjust ...func(*Options)) *fake {
	t.Helper()
	dir, tools := t.TempDir(), t.TempDir()
	core, logs := observer.New(zap.DebugLevel)
	f := &fake{t: t, logs: logs, options: Options{
		Settings: config.Terraform{Dir: dir, Binary: filepath.Join(tools, "terraform")},
		Vars:     tfvars.File{Path: filepath.Join(dir, "terraform.tfvars"), New: "ami_new", Old: "ami_old"},
		StateDir: filepath.Join(tools, "state dir"),
		TempDir:  filepath.Join(tools, "plans"),
		Log:      zap.New(core),
	}}
	for _, change := range adjust {
		change(&f.options)
	}
	write(t, f.options.Vars.Path, "ami_new = \"ami-00000001\"\nami_old = {}\n")
	write(t, f.options.Settings.Binary, "#!/usr/bin/env bash\necho \"$*\" >>calls\ncase \"$1 $2\" in\n"+cases+
		"\nshow*) echo '{\"format_version\":\"1.2\"}' ;;\nesac\n")
	f.Runner = f.another()
	return f
}

// another returns a second Runner, as another process would make it.
func (f *fake) another() *Runner {
	f.t.Helper()
	r, err := New(f.options)
	must(f.t, err)
	return r
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t *testing.T, path, text string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(t, os.WriteFile(path, []byte(text), 0o700))
}

func (f *fake) read(name string) string {
	text, _ := os.ReadFile(f.resolve(name))
	return string(text)
}

// calls returns the command lines so far, with short names for the folders.
func (f *fake) calls() []string {
	text := strings.ReplaceAll(f.read("calls"), f.settings.Dir, "DIR")
	return strings.FieldsFunc(planFolders.ReplaceAllString(text, "TMP"), func(c rune) bool { return c == '\n' })
}

func (f *fake) plan() guard.Plan {
	f.t.Helper()
	plan, err := f.Plan(f.t.Context(), port.PlanRequest{})
	must(f.t, err)
	return plan
}

func (f *fake) useS3() {
	write(f.t, f.resolve("main.tf"), "terraform {\n backend \"s3\" {}\n}\n")
	write(f.t, f.resolve(".terraform/terraform.tfstate"), `{"backend":{"type":"s3","config":{"bucket":"ops","key":"db"}}}`)
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

var planFolders = regexp.MustCompile(`/\S*/` + folderPrefix + `\d+`)

func (f *fake) apply(ctx context.Context, plan guard.Plan) error {
	approved, findings := guard.Approve(guard.Scope{}, guard.Plan{Handle: plan.Handle})
	if len(findings) > 0 {
		f.t.Errorf("the guard found %v in an empty plan", findings)
	}
	return f.Apply(ctx, approved)
}
