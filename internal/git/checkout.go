package git

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/tfvars"
)

// checkout is one turn at a working tree. No other rotatord touches it until close.
type checkout struct {
	config.Git
	git    runner
	limits limits

	root      string
	gitDir    string // of this working tree
	commonDir string // shared with linked working trees
	path      string // the tfvars file, from root
	head      string // set by checkBranch
	lock      *flock.Flock
}

// open waits for its turn, and finishes what a killed process has left undone.
func (r *Repo) open(ctx context.Context) (*checkout, error) {
	file := resolve(r.file.Path)
	c := &checkout{Git: r.settings, limits: r.limits, root: filepath.Dir(file)}
	c.git = runner{dir: c.root, timeout: c.limits.local}
	out, err := c.git.run(ctx, "rev-parse", "--show-toplevel", "--absolute-git-dir", "--git-common-dir", "--show-prefix")
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	if errors.Is(err, exec.ErrNotFound) {
		return nil, c.refuse("git is not installed", "install it, or remove the git block")
	}
	if err != nil {
		return nil, c.refuse(err.Error(), "put the tfvars file in a clone that rotatord's user owns, or remove the git block")
	}
	found := strings.Split(out, "\n")
	if len(found) != 4 {
		return nil, c.refuse("its path has a line break in it", "move it")
	}
	if c.commonDir = found[2]; !filepath.IsAbs(c.commonDir) {
		c.commonDir = filepath.Join(c.root, c.commonDir)
	}
	c.root, c.gitDir, c.path = found[0], found[1], found[3]+filepath.Base(file)
	c.git.dir = c.root

	if err := c.takeTurn(ctx); err != nil {
		return nil, fmt.Errorf("locking git checkout %s: %w", c.root, err)
	}
	if err := c.finishMove(ctx); err != nil {
		c.close()
		return nil, fmt.Errorf("finishing an interrupted update of git checkout %s: %w", c.root, err)
	}
	return c, nil
}

// own is the path of one of rotatord's files in the git directory.
func (c *checkout) own(name ...string) string {
	return filepath.Join(c.gitDir, "rotatord", filepath.Join(name...))
}

func (c *checkout) takeTurn(ctx context.Context) error {
	if err := os.MkdirAll(c.own(madeFolder), 0o777); err != nil {
		return err
	}
	c.lock = flock.New(c.own("lock"), flock.SetPermissions(0o666))
	ctx, cancel := context.WithTimeoutCause(ctx, c.limits.turn, fmt.Errorf("another rotatord has been at work there for %s", c.limits.turn))
	defer cancel()
	if _, err := c.lock.TryLockContext(ctx, 20*time.Millisecond); err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}

	// The lock file names the tracking ref for the length of a turn. If it still
	// does, the last holder was killed, perhaps while git had that ref locked.
	// All of this is best effort: at worst, git names the file to remove.
	if ref, _ := os.ReadFile(c.lock.Path()); len(ref) > 0 {
		_ = os.Remove(filepath.Join(c.commonDir, string(ref)+".lock"))
	}
	_ = os.WriteFile(c.lock.Path(), []byte(c.trackingRef()), 0o666)
	return nil
}

func (c *checkout) close() {
	// Nothing is left to lose, and the descriptor's end frees the lock in any case.
	_ = os.Truncate(c.lock.Path(), 0)
	_ = c.lock.Unlock()
}

func (c *checkout) branchRef() string   { return "refs/heads/" + c.Branch }
func (c *checkout) trackingRef() string { return "refs/remotes/" + c.Remote + "/" + c.Branch }

func (c *checkout) refuse(cause, fix string) error {
	return &RefusalError{Checkout: c.root, Cause: cause, Fix: fix}
}

func (c *checkout) moved() error {
	return fmt.Errorf("branch %s of remote %s has moved: %w", c.Branch, c.Remote, tfvars.ErrStale)
}

// differ reports whether two commits hold different files, or cannot be compared.
func (c *checkout) differ(ctx context.Context, a, b string) bool {
	if a == b {
		return false
	}
	_, err := c.git.run(ctx, "diff-tree", "--quiet", "-r", a, b)
	return err != nil
}

// between lists the commits that to has and from lacks, oldest first.
func (c *checkout) between(ctx context.Context, from, to string, paths ...string) ([]string, error) {
	if from == to {
		return nil, nil
	}
	out, err := c.git.run(ctx, append([]string{"rev-list", "--reverse", "--topo-order", from + ".." + to, "--"}, paths...)...)
	return strings.Fields(out), err
}

func (c *checkout) contains(ctx context.Context, tip, commit string) bool {
	_, err := c.git.run(ctx, "merge-base", "--is-ancestor", commit, tip)
	return err == nil
}
