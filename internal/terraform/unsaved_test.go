package terraform

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rotatord/rotatord/internal/rotation/port"
)

const (
	lastState = `{"version":4,"secret":"hunter2"}`
	// On a full disk, Terraform leaves the start of the file before it prints the whole.
	printState = `printf '{"ver' >errored.tfstate; echo '{"@message":"Emergency state dump","type":"log","state":` + lastState + `}'`
)

func unsavedOf(t *testing.T, err error) *port.UnsavedStateError {
	t.Helper()
	unsaved, ok := errors.AsType[*port.UnsavedStateError](err)
	if !ok {
		t.Fatalf("got %v, want an unsaved state", err)
	}
	return unsaved
}

func TestUnsavedStateStopsEverythingUntilItIsPushed(t *testing.T) {
	for name, script := range map[string]string{"written": "printf %s '" + lastState + "' >errored.tfstate", "printed": printState} {
		t.Run(name, func(t *testing.T) {
			f := newFake(t, "apply*) "+script+"; "+diagnostic("Failed to save state", "")+" ;;\n"+
				`-chdir*state) cd "${1#-chdir=}" && cp "$4" "backend/$TF_WORKSPACE" ;;`, func(o *Options) { o.Settings.Workspace = "prod" })
			err := f.apply(t.Context(), f.plan())
			unsaved := unsavedOf(t, err)
			if said := fmt.Sprint(err, f.logs.All()); strings.Contains(said, "hunter2") {
				t.Errorf("the state leaked: %s", said)
			}
			info, err := os.Stat(unsaved.File)
			must(t, err)
			if name == "printed" && (filepath.Dir(unsaved.File) != f.options.StateDir || info.Mode() != 0o600 || unsaved.Risk != "") {
				t.Errorf("got %+v with mode %v", unsaved, info.Mode())
			}

			push := func() error {
				cmd := exec.Command("/bin/sh", "-c", unsaved.Push)
				cmd.Dir = t.TempDir()
				return cmd.Run()
			}
			if push() == nil {
				t.Error("the push passed without a backend")
			}
			next := f.another()
			_, stateErr := next.State(t.Context())
			_, planErr := next.Plan(t.Context(), port.PlanRequest{})
			for _, err := range []error{stateErr, planErr, next.Move(t.Context(), "a.b", "a.c"), next.Import(t.Context(), "a.b", "vol-1"), next.Unlock(t.Context(), "id")} {
				_ = unsavedOf(t, err)
			}

			must(t, os.Mkdir(f.resolve("backend"), 0o700))
			must(t, push())
			if got := f.read("backend/prod"); got != lastState {
				t.Errorf("the backend got %q", got)
			}
			f.plan()
		})
	}
}

func TestPrintedStateMovesToStateDirOnceThatCanTakeIt(t *testing.T) {
	f := newFake(t, "apply*) "+printState+"; exit 1 ;;")
	write(t, f.stateDir, "a file where the folder should be")
	first := unsavedOf(t, f.apply(t.Context(), f.plan()))
	if again := unsavedOf(t, f.another().unsavedState()); *again != *first || f.read(first.File) != lastState || !strings.Contains(first.Error(), "make room in state_dir") {
		t.Errorf("got %v, and then %v", first, again)
	}

	must(t, os.Remove(f.stateDir))
	moved := unsavedOf(t, f.another().unsavedState())
	if filepath.Dir(moved.File) != f.stateDir || f.read(moved.File) != lastState || moved.Risk != "" || f.read(first.File) != "" {
		t.Errorf("got %v", moved)
	}
}
