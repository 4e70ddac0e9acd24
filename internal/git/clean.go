package git

import (
	"context"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/plain"
)

// checkBranch refuses a checkout that is not at rest on the fleet's branch.
func (c *checkout) checkBranch(ctx context.Context) error {
	for _, op := range []struct{ marker, name string }{
		{"MERGE_HEAD", "merge"}, {"rebase-merge", "rebase"}, {"rebase-apply", "rebase"},
		{"CHERRY_PICK_HEAD", "cherry-pick"}, {"REVERT_HEAD", "revert"},
	} {
		if _, err := os.Stat(filepath.Join(c.gitDir, op.marker)); err == nil {
			return c.refuse("a "+op.name+" is under way", "finish it, or run "+Line(c.root, op.name, "--abort"))
		}
	}
	out, err := c.git.run(ctx, "rev-parse", "HEAD", "--symbolic-full-name", "HEAD")
	if err != nil {
		return fmt.Errorf("git checkout %s: %w", c.root, err)
	}
	head, ref, _ := strings.Cut(out, "\n")
	if ref != c.branchRef() {
		on := "no branch"
		if branch, ok := strings.CutPrefix(ref, "refs/heads/"); ok {
			on = "branch " + branch
		}
		return c.refuse(fmt.Sprintf("it is on %s, and the fleet's branch is %s", on, c.Branch), "run "+Line(c.root, "switch", c.Branch))
	}
	c.head = head
	return nil
}

// checkClean refuses whatever would make a plan here differ from one in a fresh clone.
func (c *checkout) checkClean(ctx context.Context, tf config.Terraform) error {
	if err := c.awaitIndex(ctx); err != nil {
		return err
	}
	entries, err := c.git.list(ctx, "status", "--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignore-submodules=untracked")
	if err != nil {
		return fmt.Errorf("git checkout %s: %w", c.root, err)
	}
	var edited, untracked []string
	for _, entry := range entries {
		if status, name := entry[:2], entry[3:]; status != "??" {
			edited = append(edited, name)
		} else if terraformReads(tf, c.root, name) {
			untracked = append(untracked, name)
		}
	}
	switch {
	case len(edited) > 0:
		fix := "commit and push them" + c.orSetAside(edited, "set them aside with "+Line(c.root, "stash"))
		if _, err := os.Stat(filepath.Join(c.root, ".gitmodules")); err == nil {
			fix += "; for a submodule, run " + Line(c.root, "submodule", "update")
		}
		return c.refuse("it has uncommitted changes to "+plain.List(edited), fix)
	case len(untracked) > 0:
		return c.refuse("Terraform would read "+plain.List(untracked)+", which git does not track",
			"commit and push, remove, or list in .gitignore what is meant to stay local")
	}
	return nil
}

func (c *checkout) checkTracked(ctx context.Context) error {
	_, err := c.entry(ctx, c.head, c.path)
	return err
}

func (c *checkout) indexLock() string { return filepath.Join(c.gitDir, "index.lock") }

// awaitIndex waits a moment for somebody else's index.lock to go.
func (c *checkout) awaitIndex(ctx context.Context) error {
	for deadline := time.Now().Add(c.limits.index); ; time.Sleep(20 * time.Millisecond) {
		if _, err := os.Lstat(c.indexLock()); err != nil || ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if time.Now().After(deadline) {
			return c.refuse("another git command holds "+c.indexLock(), "let it finish, or remove that file if none is running")
		}
	}
}

var (
	sourceFile = regexp.MustCompile(`^[^.].*\.(tf|tofu)(\.json)?$`)
	autoLoaded = regexp.MustCompile(`^(terraform|.*\.auto)\.tfvars(\.json)?$`)
)

// terraformReads judges a file by its name from the root of the checkout.
func terraformReads(tf config.Terraform, root, name string) bool {
	file := filepath.Join(root, name)
	if slices.ContainsFunc(tf.VarFiles, func(varFile string) bool { return resolve(varFile) == file }) {
		return true
	}
	base := path.Base(name)
	if filepath.Dir(file) == resolve(tf.Dir) {
		return sourceFile.MatchString(base) || autoLoaded.MatchString(base)
	}
	// Any folder may be a module. Hidden ones, such as .terraform, hold caches.
	return sourceFile.MatchString(base) && !strings.Contains("/"+name, "/.")
}
