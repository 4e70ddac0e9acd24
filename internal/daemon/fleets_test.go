package daemon

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/event"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/rotation"
	"github.com/rotatord/rotatord/internal/rotation/port"
)

// fakeFleets has real journals, and a test's script in place of the engine.
type fakeFleets struct {
	t     testing.TB
	dir   string
	store *journal.Store
	// script plays a run. Without one, every fleet is up to date.
	script func(fleet string, req rotation.Request, sink event.Sink) journal.Outcome
	// states names the fleets that share a Terraform state.
	states map[string]string

	mu    sync.Mutex
	calls []string
}

func newFleets(t testing.TB) *fakeFleets {
	f := &fakeFleets{t: t, dir: t.TempDir()}
	var err error
	f.store, err = journal.OpenDir(f.dir)
	must(t, err)
	return f
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// fleet returns a fleet's block, with more lines in it.
func fleet(name string, lines ...string) string {
	return fmt.Sprintf(`fleet %[1]q {
		%[2]s
		terraform {
			dir       = %[1]q
			instances = ["aws_instance.db[*]"]
		}
		tfvars {
			file = "terraform.tfvars"
			new  = "ami"
		}
		image { ssm_parameter = "/golden" }
	}`, name, strings.Join(lines, "\n"))
}

func (f *fakeFleets) writeSettings(parts ...string) {
	text := "state_dir = \".\"\n" + strings.Join(parts, "\n")
	must(f.t, os.WriteFile(filepath.Join(f.dir, "rotatord.hcl"), []byte(text), 0o600))
}

func (f *fakeFleets) options(log *zap.Logger) Options {
	return Options{
		Load: func() (*config.Config, error) { return config.Load(filepath.Join(f.dir, "rotatord.hcl")) },
		Wire: func(context.Context, *config.Config) (Fleets, error) { return f, nil },
		Log:  log,
	}
}

// open saves a rotation that waits for the given reason, or for none.
func (f *fakeFleets) open(fleet string, reason journal.Outcome) {
	r := &journal.Rotation{ID: "r1", Target: "ami-new"}
	if reason != "" {
		r.Hold = &journal.Hold{Outcome: reason}
	}
	f.save(fleet, r)
}

func (f *fakeFleets) save(fleet string, r *journal.Rotation) {
	if err := f.store.Fleet(fleet).Save(context.Background(), r); err != nil {
		f.t.Error(err)
	}
}

func (f *fakeFleets) record(first string, words ...string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.calls = append(f.calls, first+" "+strings.Join(words, " "))
}

func (f *fakeFleets) recorded() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.calls)
}

func (f *fakeFleets) Run(_ context.Context, fleet config.Fleet, req rotation.Request, sink event.Sink) event.Event {
	f.record(time.Now().UTC().Format("Mon 15:04"), string(req.Verb), fleet.Name)
	end := event.Event{Kind: event.Ended, Fleet: fleet.Name, By: req.By, Outcome: journal.UpToDate}
	if f.script != nil {
		end.Outcome = f.script(fleet.Name, req, func(e event.Event) {
			e.Fleet, e.Rotation, end.Rotation = fleet.Name, "r1", "r1"
			sink(e)
		})
	}
	sink(end)
	return end
}

func (f *fakeFleets) Preview(_ context.Context, fleet config.Fleet, req rotation.Request) (p rotation.Preview, _ error) {
	if len(req.Members) > 0 {
		return p, &rotation.UsageError{Problem: "no such member"}
	}
	p.Fleet, p.Target.ID = fleet.Name, req.AMI
	return p, nil
}

func (f *fakeFleets) Status(_ context.Context, fleet config.Fleet) (rotation.Status, error) {
	return rotation.Status{Fleet: fleet.Name}, nil
}

func (f *fakeFleets) Check(_ context.Context, fleet config.Fleet) ([]guard.Finding, error) {
	return nil, fmt.Errorf("no credentials for %s", fleet.Name)
}

func (f *fakeFleets) Snapshots(_ context.Context, fleet config.Fleet) ([]rotation.Set, error) {
	return []rotation.Set{{Member: fleet.Name + "-a"}}, nil
}

func (f *fakeFleets) Pause(_ context.Context, fleet config.Fleet, by string) error {
	f.record("pause", fleet.Name, by)
	return nil
}

func (f *fakeFleets) Ask(_ context.Context, fleet config.Fleet, verb rotation.Verb, by string) error {
	f.record(string(verb), fleet.Name, by)
	return nil
}

func (f *fakeFleets) Journal(_ context.Context, fleet config.Fleet) (port.Journal, error) {
	return f.store.Fleet(fleet.Name), nil
}

func (f *fakeFleets) StateKey(_ context.Context, fleet config.Fleet) (string, error) {
	if key, ok := f.states[fleet.Name]; ok {
		return key, nil
	}
	return "", os.ErrNotExist
}
