// Package app wires settings, AWS, Terraform, git and the store into engines.
//
// An engine is assembled for one call and dropped after it, so an idle fleet
// costs a daemon nothing, and every run sees fresh credentials and files.
package app

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"go.uber.org/zap"

	"github.com/rotatord/rotatord/internal/cloud"
	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/daemon"
	"github.com/rotatord/rotatord/internal/daemon/control"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/journal/s3store"
	"github.com/rotatord/rotatord/internal/rotation"
	"github.com/rotatord/rotatord/internal/rotation/port"
)

// App acts on the fleets of one settings file. It is safe for concurrent use.
type App struct {
	settings *config.Config
	log      *zap.Logger

	mu    sync.Mutex
	store *journal.Store
}

var _ daemon.Fleets = (*App)(nil)

// New returns an App. Nothing is opened before it is needed.
func New(settings *config.Config, log *zap.Logger) *App {
	return &App{settings: settings, log: log}
}

// openStore remembers only a success, so that a daemon outlives a passing fault.
func (a *App) openStore(ctx context.Context) (*journal.Store, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.store != nil {
		return a.store, nil
	}
	var err error
	if shared := a.settings.Store; shared == nil {
		a.store, err = journal.OpenDir(a.settings.StateDir)
	} else {
		a.store, err = openS3(ctx, *shared, a.settings.StateDir)
	}
	return a.store, err
}

func openS3(ctx context.Context, settings config.S3Store, stateDir string) (*journal.Store, error) {
	cfg, err := cloud.LoadConfig(ctx, settings.AWS)
	if err != nil {
		return nil, fmt.Errorf("store \"s3\": %w", err)
	}
	return s3store.Open(cfg, settings, stateDir)
}

// Journal returns a fleet's part of the store.
func (a *App) Journal(ctx context.Context, f config.Fleet) (port.Journal, error) {
	store, err := a.openStore(ctx)
	if err != nil {
		return nil, err
	}
	return store.Fleet(f.Name), nil
}

// History returns a fleet's past rotations, oldest first.
func (a *App) History(ctx context.Context, f config.Fleet) ([]journal.Entry, error) {
	j, err := a.Journal(ctx, f)
	if err != nil {
		return nil, err
	}
	return j.History(ctx)
}

// Pause asks that no further member is stopped.
func (a *App) Pause(ctx context.Context, f config.Fleet, by string) error {
	j, err := a.Journal(ctx, f)
	if err != nil {
		return err
	}
	return rotation.Pause(ctx, j, by)
}

// Ask leaves a pending request for whoever holds the state.
func (a *App) Ask(ctx context.Context, f config.Fleet, verb rotation.Verb, by string) error {
	j, err := a.Journal(ctx, f)
	if err != nil {
		return err
	}
	return rotation.Ask(ctx, j, verb, by)
}

// StateKey names a fleet's Terraform state, without starting Terraform.
func (a *App) StateKey(_ context.Context, f config.Fleet) (string, error) {
	runner, err := a.newRunner(f, nil)
	if err != nil {
		return "", err
	}
	backend, err := runner.Backend()
	return backend.Key, err
}

// Status returns a fleet as it is now.
func (a *App) Status(ctx context.Context, f config.Fleet) (rotation.Status, error) {
	r, err := a.assemble(ctx, f)
	if err != nil {
		return rotation.Status{}, err
	}
	defer r.close()
	return r.engine.Status(ctx)
}

// Snapshots returns the snapshot sets of a fleet's members.
func (a *App) Snapshots(ctx context.Context, f config.Fleet) ([]rotation.Set, error) {
	r, err := a.assemble(ctx, f)
	if err != nil {
		return nil, err
	}
	defer r.close()
	return r.engine.Snapshots(ctx)
}

// Preview returns what a run would do. Whatever would refuse it is among the findings.
func (a *App) Preview(ctx context.Context, f config.Fleet, req rotation.Request) (rotation.Preview, error) {
	r, err := a.assemble(ctx, f)
	if err != nil {
		return rotation.Preview{}, err
	}
	defer r.close()
	r.engine.Probes = r.probes.ReadOnly()
	preview, err := r.engine.Preview(ctx, req)
	preview.Fleet, preview.Strategy = f.Name, string(f.Rollout.Strategy)
	preview.Findings, err = r.allFindings(ctx, preview.Findings, err)
	return preview, err
}

// Check returns everything that speaks against rotating a fleet.
func (a *App) Check(ctx context.Context, f config.Fleet) ([]guard.Finding, error) {
	r, err := a.assemble(ctx, f)
	if err != nil {
		return nil, err
	}
	defer r.close()
	r.engine.Probes = r.probes.ReadOnly()
	found, err := r.engine.Check(ctx)
	return r.allFindings(ctx, found, err)
}

// refusal is an error that only a person can resolve, and that has changed nothing.
type refusal interface {
	error
	Finding() guard.Finding
}

// OutcomeOf says how an error ends a run that has changed nothing yet.
func OutcomeOf(err error) journal.Outcome {
	if _, ok := errors.AsType[refusal](err); ok {
		return journal.Refused
	}
	if _, ok := errors.AsType[*journal.BusyError](err); ok {
		return journal.Busy
	}
	if _, ok := errors.AsType[*rotation.UsageError](err); ok {
		return journal.Invalid
	}
	if answer, ok := errors.AsType[*control.Error](err); ok && answer.Usage {
		return journal.Invalid
	}
	if errors.Is(err, context.Canceled) {
		return journal.Interrupted
	}
	return journal.Failed
}
