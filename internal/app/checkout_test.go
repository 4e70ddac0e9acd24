package app

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/rotatord/rotatord/internal/git"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/rotation/port"
	"github.com/rotatord/rotatord/internal/terraform"
	"github.com/rotatord/rotatord/internal/tfvars"
)

// recorder stands for git and Terraform, and notes what they are asked.
type recorder struct {
	port.Variables
	port.Terraform
	calls           []string
	changed         bool
	gitErr, initErr error
	key             string
}

func (r *recorder) note(call string) { r.calls = append(r.calls, call) }

func (r *recorder) Sync(context.Context) (bool, error) {
	r.note("sync")
	changed := r.changed
	r.changed = false
	return changed, r.gitErr
}

func (r *recorder) Write(context.Context, tfvars.Edit) error {
	r.note("write")
	return r.gitErr
}

func (r *recorder) EnsureInit(context.Context) error {
	r.note("init")
	return r.initErr
}

func (r *recorder) Backend() (terraform.Backend, error) { return terraform.Backend{Key: r.key}, nil }

func (r *recorder) State(context.Context) (inventory.State, error) {
	r.note("state")
	return inventory.State{}, nil
}

func (r *recorder) expect(t *testing.T, want string) {
	t.Helper()
	if got := strings.Join(r.calls, " "); got != want {
		t.Errorf("calls: got %q, want %q", got, want)
	}
	r.calls = nil
}

func newCheckout() (*recorder, *checkout, port.Terraform) {
	r := &recorder{key: "s3://one"}
	c := &checkout{Variables: r, dir: r, stateKey: r.key}
	return r, c, initialised{r, c}
}

func TestInitWaitsUntilTerraformIsNeeded(t *testing.T) {
	ctx := t.Context()
	r, c, tf := newCheckout()

	_, _ = c.Sync(ctx)
	r.expect(t, "sync")

	_, _ = tf.State(ctx)
	_ = c.Write(ctx, tfvars.Edit{})
	_, _ = tf.State(ctx)
	r.expect(t, "init state write state")

	_, _ = c.Sync(ctx)
	_, _ = tf.State(ctx)
	r.expect(t, "sync init state")

	r.gitErr = fmt.Errorf("push rejected: %w", tfvars.ErrStale)
	_ = c.Write(ctx, tfvars.Edit{})
	_, _ = tf.State(ctx)
	r.expect(t, "write init state")
}

func TestAFailedInitIsStillOwed(t *testing.T) {
	r, _, tf := newCheckout()
	r.initErr = errors.New("registry down")
	if _, err := tf.State(t.Context()); !errors.Is(err, r.initErr) {
		t.Errorf("got %v", err)
	}
	r.initErr = nil
	_, _ = tf.State(t.Context())
	r.expect(t, "init init state")
}

func TestTerraformNeverRunsOnAStateThatIsNotLocked(t *testing.T) {
	r, _, tf := newCheckout()
	r.key = "s3://two"
	if _, err := tf.State(t.Context()); err == nil || !strings.Contains(err.Error(), "from s3://one to s3://two") {
		t.Errorf("got %v", err)
	}
	r.expect(t, "init")
}

func TestRepairPassesOnWhatItsSyncFound(t *testing.T) {
	r, c, _ := newCheckout()
	r.changed = true
	if backend, err := c.repair(t.Context()); err != nil || backend.Key != r.key {
		t.Fatalf("got %v, %v", backend, err)
	}
	r.expect(t, "sync init")
	first, _ := c.Sync(t.Context())
	second, _ := c.Sync(t.Context())
	if !first || second {
		t.Errorf("the next two Syncs report changes: %t, %t", first, second)
	}
}

func TestAGitRefusalEndsAsRefused(t *testing.T) {
	r, c, _ := newCheckout()
	r.gitErr = &git.RefusalError{Checkout: "/srv/infra", Cause: "main.tf has uncommitted changes", Fix: "Commit them"}
	_, err := c.Sync(t.Context())
	end := Unstarted("db", "ops", err)
	if end.Outcome != journal.Refused || len(end.Findings) != 1 || !strings.Contains(end.Findings[0].Cause, "main.tf has uncommitted") {
		t.Errorf("got %+v", end)
	}

	r.gitErr = &git.RemoteError{Err: errors.New("unreachable")}
	if _, err := c.Sync(t.Context()); OutcomeOf(err) != journal.Failed {
		t.Errorf("an unreachable remote ends as %s", OutcomeOf(err))
	}
}
