package git

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rotatord/rotatord/internal/slice"
	"github.com/rotatord/rotatord/internal/tfvars"
)

// A move takes the checkout to another commit, with `git checkout`. A kill in
// the middle of that leaves locks and partial files, which nothing would tell
// from a person's doing. So the intent is saved first, and finishMove goes by it.
type move struct{ ref, from, to string }

const (
	intentFile   = "move"
	intentFormat = "rotatord moves %s from %s to %s\n"
)

// moveTo refuses, before any change, to overwrite what is not committed.
func (c *checkout) moveTo(ctx context.Context, commit string) error {
	if commit == c.head {
		return nil
	}
	ctx = context.WithoutCancel(ctx) // it is brief, and may be catching up with a push
	m := move{ref: c.branchRef(), from: c.head, to: commit}
	if err := c.awaitIndex(ctx); err != nil {
		return err
	}
	if err := writeDurably(c.own(intentFile), fmt.Appendf(nil, intentFormat, m.ref, m.from, m.to)); err != nil {
		return err
	}
	_, _ = c.git.run(ctx, "update-index", "-q", "--refresh") // without it, a file that was only touched would be in the way
	_, err := c.git.run(ctx, "read-tree", "--dry-run", "-m", "-u", m.from, m.to)
	if err == nil {
		err = c.spareIgnored(ctx, m)
	}
	if err != nil {
		return errors.Join(c.inTheWay(m, err), os.Remove(c.own(intentFile)))
	}
	return c.perform(ctx, m)
}

// spareIgnored finds what a dry run passes over, and the checkout itself then refuses.
func (c *checkout) spareIgnored(ctx context.Context, m move) error {
	added, err := c.git.list(ctx, "diff-tree", "-r", "-z", "--name-only", "--no-renames", "--diff-filter=A", m.from, m.to)
	if err != nil || len(added) == 0 {
		return err
	}
	ignored, err := c.git.list(ctx, "ls-files", "-z", "--others", "--ignored", "--exclude-standard")
	for _, have := range ignored {
		if slices.ContainsFunc(added, func(path string) bool {
			return strings.HasPrefix(path+"/", have+"/") || strings.HasPrefix(have, path+"/")
		}) {
			return fmt.Errorf("the ignored file %s is in the way", have)
		}
	}
	return err
}

func (c *checkout) inTheWay(m move, err error) error {
	return c.refuse(fmt.Sprintf("the update to commit %.12s would overwrite what is not committed (%v)", m.to, err), "move that out of the checkout, or commit and push it")
}

func (c *checkout) perform(ctx context.Context, m move) error {
	if err := c.placeVariables(ctx, m); err != nil {
		return err
	}
	if _, err := c.git.run(ctx, "-c", "core.hooksPath="+os.DevNull, "checkout", "--quiet", "--no-overwrite-ignore", "--no-recurse-submodules",
		"-B", strings.TrimPrefix(m.ref, "refs/heads/"), m.to, "--"); err != nil {
		return c.inTheWay(m, err)
	}
	c.head = m.to
	return os.Remove(c.own(intentFile))
}

// placeVariables is the one file that git is not left to write. It removes a
// file and then writes it, and a plan made without its pins replaces members.
// It would also forget that the file is private.
func (c *checkout) placeVariables(ctx context.Context, m move) error {
	file := filepath.Join(c.root, c.path)
	_, was, fromErr := c.read(ctx, m.from, c.path)
	entry, next, toErr := c.read(ctx, m.to, c.path)
	have, err := os.ReadFile(file)
	if errors.Join(fromErr, toErr, err) != nil || bytes.Equal(was, next) || !bytes.Equal(have, was) && !bytes.Equal(have, next) {
		return nil // git adds it, removes it, or says what is in the way
	}
	if err := tfvars.Replace(ctx, file, next); err != nil {
		return err
	}
	_, err = c.git.run(ctx, "update-index", "--cacheinfo", entry.mode, entry.id, c.path)
	return err
}

// finishMove leaves alone any file that a person has edited since the crash.
func (c *checkout) finishMove(ctx context.Context) error {
	intent, err := os.ReadFile(c.own(intentFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	var m move
	if _, err := fmt.Sscanf(string(intent), intentFormat, &m.ref, &m.from, &m.to); err != nil {
		return fmt.Errorf("%s is damaged (%w); check `git status`, then remove it", c.own(intentFile), err)
	}
	ctx = context.WithoutCancel(ctx)
	c.removeLeftovers(m)
	if at, err := c.git.run(ctx, "rev-parse", "HEAD", "--symbolic-full-name", "HEAD"); err != nil {
		return err
	} else if at != m.from+"\n"+m.ref { // it was done, or a person has gone on from here
		return os.Remove(c.own(intentFile))
	}
	if err := c.awaitIndex(ctx); err != nil {
		return err
	}
	// This attempt's locks are known by their time too.
	if err := writeDurably(c.own(intentFile), intent); err != nil {
		return err
	}
	changed, err := c.git.list(ctx, "diff-tree", "-r", "-z", "--name-only", "--no-renames", "--diff-filter=d", m.from, m.to)
	if err != nil {
		return err
	}
	if begun := slice.Filter(changed, func(path string) bool { return c.begun(ctx, m, path) }); len(begun) > 0 {
		paths := []byte(strings.Join(slice.Map(begun, literal), "\x00"))
		if _, err := c.git.withInput(paths).run(ctx, "-c", "core.hooksPath="+os.DevNull, "checkout", m.to, "--pathspec-from-file=-", "--pathspec-file-nul"); err != nil {
			return err
		}
	}
	return c.perform(ctx, m)
}

// begun reports whether a file holds nothing but a start of what the move puts there.
func (c *checkout) begun(ctx context.Context, m move, path string) bool {
	file := filepath.Join(c.root, path)
	have, err := os.ReadFile(file)
	if target, notLink := os.Readlink(file); notLink == nil {
		have, err = []byte(target), nil
	}
	_, next, unread := c.read(ctx, m.to, path)
	whole := path == c.path && err == nil // placeVariables wrote it, or nobody did
	return !whole && unread == nil && (errors.Is(err, fs.ErrNotExist) || err == nil && bytes.HasPrefix(next, have))
}

// removeLeftovers removes the locks that were taken while the move could have been
// running, and the folder in which earlier releases staged files. If one stays, git names it.
func (c *checkout) removeLeftovers(m move) {
	_ = os.RemoveAll(filepath.Join(c.root, ".rotatord-stage"))
	intent, err := os.Stat(c.own(intentFile))
	if err != nil {
		return
	}
	for _, lock := range []string{c.indexLock(), filepath.Join(c.gitDir, "HEAD.lock"), filepath.Join(c.commonDir, m.ref+".lock")} {
		if info, err := os.Stat(lock); err == nil && info.ModTime().Sub(intent.ModTime()).Abs() < c.limits.local {
			_ = os.Remove(lock)
		}
	}
}
