package app

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/rotatord/rotatord/internal/git"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/rotation/port"
	"github.com/rotatord/rotatord/internal/terraform"
	"github.com/rotatord/rotatord/internal/tfvars"
)

// workingDir is the part of Terraform that a moving checkout upsets.
type workingDir interface {
	EnsureInit(ctx context.Context) error
	Backend() (terraform.Backend, error)
}

// checkout is a fleet's variables in git. Whenever git may have brought new
// modules or providers, it owes an init. That is paid only when Terraform is
// next needed, so that an idle tick starts none.
type checkout struct {
	port.Variables
	dir workingDir
	// stateKey names the state whose lock is held, if one is.
	stateKey string

	mu      sync.Mutex
	settled bool // no init is owed
	unheard bool // repair brought changes, which the next Sync must report
}

func (c *checkout) Sync(ctx context.Context) (bool, error) {
	changed, err := c.Variables.Sync(ctx)
	c.mu.Lock()
	defer c.mu.Unlock()
	changed = changed || c.unheard
	c.settled, c.unheard = false, false
	return changed, asRefusal(err)
}

func (c *checkout) Write(ctx context.Context, edit tfvars.Edit) error {
	err := c.Variables.Write(ctx, edit)
	if errors.Is(err, tfvars.ErrStale) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.settled = false
	}
	return asRefusal(err)
}

// repair finds the backend of a checkout that cannot tell it: a fresh clone, or
// one left on a broken commit, which only a Sync would ever get past.
func (c *checkout) repair(ctx context.Context) (terraform.Backend, error) {
	changed, err := c.Sync(ctx)
	if err != nil {
		return terraform.Backend{}, err
	}
	c.unheard = changed
	if err := c.settle(ctx); err != nil {
		return terraform.Backend{}, err
	}
	return c.dir.Backend()
}

// settle runs the init that is owed. Rehearsals run side by side, and all wait for it.
func (c *checkout) settle(ctx context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.settled {
		return nil
	}
	if err := c.dir.EnsureInit(ctx); err != nil {
		return err
	}
	backend, err := c.dir.Backend()
	if err != nil {
		return err
	}
	if c.stateKey != "" && backend.Key != c.stateKey {
		return fmt.Errorf("a commit moved the Terraform state from %s to %s, whose lock this run does not hold; run the command again", c.stateKey, backend.Key)
	}
	c.settled = true
	return nil
}

// reviewer is review mode, with git's refusals made known as such.
type reviewer struct{ port.Reviewer }

func (r reviewer) Propose(ctx context.Context, edit tfvars.Edit) (string, error) {
	branch, err := r.Reviewer.Propose(ctx, edit)
	return branch, asRefusal(err)
}

// checkoutRefusal is an error from git that the engine recognises as a refusal.
type checkoutRefusal struct {
	error
	cause *git.RefusalError
}

func (e checkoutRefusal) Unwrap() error { return e.error }

func (e checkoutRefusal) Finding() guard.Finding {
	return guard.Finding{Name: guard.GitCheckout, File: e.cause.Checkout, Cause: e.cause.Cause, Fix: e.cause.Fix}
}

func asRefusal(err error) error {
	if cause, ok := errors.AsType[*git.RefusalError](err); ok {
		return checkoutRefusal{err, cause}
	}
	return err
}

// surveyWarning says why a report on the checkout may not hold for the next run.
// It is no error: check is at home on a pull request's branch, and a batch in
// flight goes on whatever git says.
func surveyWarning(err error) guard.Finding {
	f := guard.Finding{
		Name: guard.GitCheckout, Warning: true,
		Cause: fmt.Sprintf("this report may rest on old files, as the checkout could not be compared with its remote: %v", err),
		Fix:   "Make `git fetch` work there for rotatord's user; no batch starts without it",
	}
	if behind, ok := errors.AsType[*git.BehindError](err); ok {
		f.File = behind.Checkout
		f.Cause = fmt.Sprintf("this report rests on old files: the checkout is behind %s/%s, which a run would fetch first", behind.Remote, behind.Branch)
		f.Fix = "Run " + git.Line(behind.Checkout, "pull", "--ff-only") + " while this host is not rotating, and ask again"
	} else if refused, ok := errors.AsType[*git.RefusalError](err); ok {
		f.File, f.Cause, f.Fix = refused.Checkout, "a run would refuse this checkout: "+refused.Cause, refused.Fix
	}
	return f
}

// initialised is Terraform in a checkout. Apply needs no init: its plan had one.
type initialised struct {
	port.Terraform
	checkout *checkout
}

func (t initialised) State(ctx context.Context) (inventory.State, error) {
	if err := t.checkout.settle(ctx); err != nil {
		return inventory.State{}, err
	}
	return t.Terraform.State(ctx)
}

func (t initialised) Plan(ctx context.Context, req port.PlanRequest) (guard.Plan, error) {
	if err := t.checkout.settle(ctx); err != nil {
		return guard.Plan{}, err
	}
	return t.Terraform.Plan(ctx, req)
}

func (t initialised) Move(ctx context.Context, from, to string) error {
	if err := t.checkout.settle(ctx); err != nil {
		return err
	}
	return t.Terraform.Move(ctx, from, to)
}

func (t initialised) Forget(ctx context.Context, addresses []string) error {
	if err := t.checkout.settle(ctx); err != nil {
		return err
	}
	return t.Terraform.Forget(ctx, addresses)
}

func (t initialised) Import(ctx context.Context, address, id string) error {
	if err := t.checkout.settle(ctx); err != nil {
		return err
	}
	return t.Terraform.Import(ctx, address, id)
}

func (t initialised) Unlock(ctx context.Context, id string) error {
	if err := t.checkout.settle(ctx); err != nil {
		return err
	}
	return t.Terraform.Unlock(ctx, id)
}
