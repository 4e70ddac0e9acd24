// Package git keeps a fleet's tfvars file true in its repository, with the
// user's own git, credentials and signing key.
//
// A commit is built beside the checkout and pushed first. Only then does the
// checkout move to it, in a way that a crash cannot leave half done for good.
// A push that fails therefore has nothing to undo.
package git

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/tfvars"
)

// RefusalError is a state of the checkout that only a person can resolve.
// Nothing of theirs has been discarded.
type RefusalError struct {
	Checkout   string
	Cause, Fix string
}

func (e *RefusalError) Error() string {
	return fmt.Sprintf("git checkout %s: %s; %s", e.Checkout, e.Cause, e.Fix)
}

// RemoteError means that the remote could not be reached, or said no.
type RemoteError struct {
	Remote, Branch string
	Err            error
}

func (e *RemoteError) Error() string {
	return fmt.Sprintf("branch %s of remote %s: %v", e.Branch, e.Remote, e.Err)
}

func (e *RemoteError) Unwrap() error { return e.Err }

// Repo is a fleet's tfvars file in a git checkout. Any number of them, in any
// number of processes, may share a checkout and a file.
type Repo struct {
	settings  config.Git
	fleet     string
	file      tfvars.File
	terraform config.Terraform
	limits    limits
	seen      view
}

// view is what a Repo's caller knows of the checkout.
type view struct {
	mu     sync.Mutex
	commit string
	news   bool // files have changed, and no Sync has said so yet
}

func (v *view) head() string {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.commit
}

func (v *view) reach(commit string, news bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.commit, v.news = commit, v.news || news
}

func (v *view) takeNews() bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	news := v.news
	v.news = false
	return news
}

// New returns the repository around a tfvars file, without running git yet. The
// Terraform settings tell which untracked files would change a plan.
func New(settings config.Git, fleet string, file tfvars.File, terraform config.Terraform) *Repo {
	return &Repo{settings: settings, fleet: fleet, file: file, terraform: terraform, limits: defaultLimits}
}

// Tracked reports whether git tracks the file, or the file that it links to.
func Tracked(ctx context.Context, path string) bool {
	path = resolve(path)
	git := runner{dir: filepath.Dir(path), timeout: defaultLimits.local}
	_, err := git.run(ctx, "ls-files", "--error-unmatch", "--", literal(filepath.Base(path)))
	return err == nil
}

// Read returns the values in the checkout.
func (r *Repo) Read() (tfvars.Values, error) { return r.file.Read() }

// Sync brings the checkout to the remote's head, and publishes urgent edits
// that are still local. It reports whether any file has changed since the last
// Sync, other than by this Repo's own writes.
func (r *Repo) Sync(ctx context.Context) (changed bool, err error) {
	c, err := r.open(ctx)
	if err != nil {
		return false, err
	}
	defer c.close()
	if _, err := r.catchUp(ctx, c); err != nil {
		return false, err
	}
	return r.seen.takeNews(), nil
}

// Write commits and pushes an edit, or leaves the values as they were. It gives
// tfvars.ErrStale, with the checkout up to date, if the file does not hold
// edit.From or the branch has moved. An urgent edit that cannot be published is
// made locally, and a later Sync or Write pushes it.
func (r *Repo) Write(ctx context.Context, edit tfvars.Edit) error {
	c, err := r.open(ctx)
	if err != nil {
		return r.uncommitted(ctx, edit, err)
	}
	defer c.close()
	if edit.Urgent {
		c.limits.remote = c.limits.urgent
	}

	err = r.publish(ctx, c, edit)
	if err == nil || !edit.Urgent || errors.Is(err, tfvars.ErrStale) || ctx.Err() != nil {
		return err
	}
	if err := r.holds(edit.From); err != nil {
		return err
	}
	if err := r.commitLocally(ctx, c, edit); err != nil {
		return r.uncommitted(ctx, edit, err)
	}
	return nil
}

func (r *Repo) publish(ctx context.Context, c *checkout, edit tfvars.Edit) error {
	if stale, err := r.catchUp(ctx, c); stale {
		return c.moved()
	} else if err != nil {
		return err
	}
	if err := r.holds(edit.From); err != nil || edit.From.Equal(edit.To) {
		return err
	}
	commit, err := c.commit(ctx, c.head, r.change(c, edit), true)
	if err != nil {
		return err
	}

	err = c.push(ctx, commit, c.head)
	if errors.Is(err, errOvertaken) {
		if _, err := r.catchUp(ctx, c); err != nil {
			return err
		}
		return c.moved()
	}
	if err != nil {
		return err
	}
	if err := c.moveTo(ctx, commit); err != nil {
		return fmt.Errorf("commit %.12s is pushed, but the checkout is still behind it: %w", commit, err)
	}
	r.seen.reach(commit, false)
	return nil
}

func (r *Repo) commitLocally(ctx context.Context, c *checkout, edit tfvars.Edit) error {
	if err := c.checkBranch(ctx); err != nil || edit.From.Equal(edit.To) {
		return err
	}
	// Unsigned, as the key may be what failed. It is made anew before it is pushed.
	commit, err := c.commit(ctx, c.head, r.change(c, edit), false)
	if err != nil {
		return err
	}
	if err := c.moveTo(ctx, commit); err != nil {
		return err
	}
	r.seen.reach(commit, false)
	return nil
}

// uncommitted is the last resort of an urgent edit: a member does not stay down
// for the sake of git. The next Sync asks a person to commit the file.
func (r *Repo) uncommitted(ctx context.Context, edit tfvars.Edit, cause error) error {
	if !edit.Urgent || ctx.Err() != nil {
		return cause
	}
	return r.file.Write(ctx, edit)
}

// catchUp syncs, and reports whether decisions made before it are out of date.
// It can be both stale and in error, when a step after the move fails.
func (r *Repo) catchUp(ctx context.Context, c *checkout) (stale bool, err error) {
	if err := c.checkBranch(ctx); err != nil {
		return false, err
	}
	before := c.head
	// Another fleet in this checkout may have pulled a colleague's commits.
	if last := r.seen.head(); last != "" && last != before {
		r.seen.reach(before, c.differ(ctx, last, before))
		stale = !c.onlyOurs(ctx, last, before)
	}
	err = c.sync(ctx, r.terraform)
	pulled := c.differ(ctx, before, c.head)
	r.seen.reach(c.head, pulled)
	return stale || pulled, err
}

func (r *Repo) holds(want tfvars.Values) error {
	have, err := r.file.Read()
	if err == nil && !have.Equal(want) {
		return fmt.Errorf("%s: %w", r.file.Path, tfvars.ErrStale)
	}
	return err
}

func (r *Repo) change(c *checkout, edit tfvars.Edit) change {
	return change{
		Path: c.path, New: r.file.New, Old: r.file.Old,
		From: edit.From, To: edit.To, Message: edit.Message, Urgent: edit.Urgent,
	}
}

// resolve follows symbolic links as far as the path exists.
func resolve(path string) string {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(resolve(parent), filepath.Base(path))
	}
	return path
}
