package app

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/rotatord/rotatord/internal/check"
	"github.com/rotatord/rotatord/internal/clock"
	"github.com/rotatord/rotatord/internal/cloud"
	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/dryrun"
	"github.com/rotatord/rotatord/internal/event"
	"github.com/rotatord/rotatord/internal/git"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/health"
	"github.com/rotatord/rotatord/internal/image"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/rotation"
	"github.com/rotatord/rotatord/internal/service"
	"github.com/rotatord/rotatord/internal/terraform"
	"github.com/rotatord/rotatord/internal/tfvars"
)

// wiring is a fleet's engine, and the parts of it that locking needs.
type wiring struct {
	engine   *rotation.Engine
	probes   *health.Probes
	store    *journal.Store
	runner   *terraform.Runner
	repo     *git.Repo // nil without a git block
	checkout *checkout // likewise
	close    func()
}

// assemble starts no process and calls no API.
func (a *App) assemble(ctx context.Context, f config.Fleet) (*wiring, error) {
	store, err := a.openStore(ctx)
	if err != nil {
		return nil, err
	}
	cfg, err := cloud.LoadConfig(ctx, f.AWS)
	if err != nil {
		return nil, err
	}
	env, release, err := cloud.TerraformEnv(ctx, f.AWS, cfg)
	if err != nil {
		return nil, err
	}
	runner, err := a.newRunner(f, env)
	if err != nil {
		release()
		return nil, err
	}

	client := cloud.New(cfg)
	probes := health.New(f, a.settings.Dir, client)
	r := &wiring{probes: probes, store: store, runner: runner, close: release, engine: &rotation.Engine{
		Fleet:     f,
		Terraform: runner,
		Cloud:     client,
		Variables: varsFile(f),
		Finder:    image.NewFinder(f.Image, client, time.Now),
		Probes:    probes,
		Inspector: check.New(f, client, runner, dryrun.New(f, client)),
		Journal:   store.Fleet(f.Name),
		Clock:     clock.System{},
		Events:    func(event.Event) {},
	}}
	if f.Service != nil {
		r.engine.Service = service.New(*f.Service)
	}
	if f.Git != nil {
		r.repo = git.New(*f.Git, f.Name, varsFile(f), f.Terraform)
		r.checkout = &checkout{Variables: r.repo, dir: runner}
		r.engine.Variables, r.engine.Terraform = r.checkout, initialised{runner, r.checkout}
		if f.Git.Review {
			r.engine.Reviewer = reviewer{r.repo}
		}
	}
	return r, nil
}

func (a *App) newRunner(f config.Fleet, env []string) (*terraform.Runner, error) {
	return terraform.New(terraform.Options{
		Settings: f.Terraform,
		Vars:     varsFile(f),
		Env:      env,
		AWS:      f.AWS,
		StateDir: a.settings.StateDir,
		Log:      a.log.With(zap.String("fleet", f.Name)),
	})
}

func varsFile(f config.Fleet) tfvars.File {
	return tfvars.File{Path: f.TFVars.File, New: f.TFVars.New, Old: f.TFVars.Old}
}

// backend says where the state is, if that is a place that the store can guard.
func (r *wiring) backend(ctx context.Context) (terraform.Backend, error) {
	backend, err := r.runner.Backend()
	if r.checkout != nil {
		if err != nil {
			backend, err = r.checkout.repair(ctx)
		}
		r.checkout.stateKey = backend.Key
	}
	if err == nil && r.store.Shared() && backend.Local {
		err = localStateError{r.engine.Fleet.Terraform.Dir}
	}
	return backend, err
}

// allFindings adds, to what the engine found, what a run would meet outside it.
func (r *wiring) allFindings(ctx context.Context, found []guard.Finding, err error) ([]guard.Finding, error) {
	if refused, ok := errors.AsType[refusal](err); ok {
		found, err = append(found, refused.Finding()), nil
	}
	if backend, unknown := r.runner.Backend(); unknown == nil && r.store.Shared() && backend.Local {
		found = append(found, localStateError{r.engine.Fleet.Terraform.Dir}.Finding())
	}
	if r.repo != nil && err == nil {
		if trouble := r.repo.Survey(ctx); trouble != nil {
			return append(found, surveyWarning(trouble)), ctx.Err()
		}
	}
	return found, err
}

// localStateError refuses a shared store for a state that other hosts cannot see.
type localStateError struct{ dir string }

func (e localStateError) Error() string { return e.Finding().String() }

func (e localStateError) Finding() guard.Finding {
	return guard.Finding{
		Name:  guard.LocalState,
		Cause: fmt.Sprintf("the store is in S3, but the Terraform state of %s is a local file, so a host that took over a rotation would act on a state of its own", e.dir),
		Fix:   "Move the state to a remote backend, or remove the store block once no fleet has a rotation open",
	}
}
