package git

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// A move takes the branch, the index and the working tree to another commit.
// `git merge` would do, but a kill in the middle of it leaves missing or partial
// files and an index.lock, none of which can be told from a person's doing. So:
//
//  1. The intent is saved, and linked as index.lock, which makes that lock provably ours.
//  2. Each file is renamed into place, and is thus at all times the old or the new one.
//  3. The index, built aside, is renamed into place; then the branch moves.
//
// Every step can be repeated, and finishMove repeats them after a crash.
type move struct{ ref, from, to string }

const (
	intentFile   = "move"
	intentFormat = "rotatord moves %s from %s to %s\n"
)

func (m move) intent() []byte { return fmt.Appendf(nil, intentFormat, m.ref, m.from, m.to) }

// moveTo refuses, before any change, to overwrite what is not committed.
func (c *checkout) moveTo(ctx context.Context, commit string) error {
	if commit == c.head {
		return nil
	}
	ctx = context.WithoutCancel(ctx) // it is brief, and may be catching up with a push
	m := move{ref: c.branchRef(), from: c.head, to: commit}
	updates, blocked, err := c.survey(ctx, m)
	if err != nil {
		return err
	}
	if len(blocked) > 0 {
		return c.refuse(fmt.Sprintf("the update to commit %.12s would overwrite %s", commit, some(blocked)), "move that out of the checkout, or commit and push it")
	}
	if err := writeDurably(c.own(intentFile), m.intent()); err != nil {
		return err
	}
	if err := c.perform(ctx, m, updates, false); err != nil {
		return err
	}
	c.head = commit
	return nil
}

// finishMove leaves alone any file that a person has edited since the crash. It
// then shows as an uncommitted change.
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
	updates, _, err := c.survey(ctx, m)
	if err != nil {
		return err
	}
	return c.perform(ctx, m, updates, true)
}

// perform keeps the intent if it fails after the first change to the working tree.
func (c *checkout) perform(ctx context.Context, m move, updates []update, resumed bool) (err error) {
	stage := filepath.Join(c.root, stageFolder)
	unfinished := resumed
	defer func() {
		err = errors.Join(err, os.RemoveAll(stage), c.unlockIndex(m))
		if !unfinished {
			err = errors.Join(err, os.Remove(c.own(intentFile)))
		}
	}()
	if err := c.lockIndex(ctx, m); err != nil {
		return err
	}
	if resumed {
		c.unlockRefs(m)
	}

	// These commands hold the checkout's lock too, so that one that outlives a
	// killed rotatord ends before the next run repeats it.
	git := c.git
	git.keep = c.lock
	switch at, err := git.run(ctx, "rev-parse", "HEAD", "--symbolic-full-name", "HEAD"); {
	case err != nil:
		return err
	case at != m.from+"\n"+m.ref && resumed: // it was done, or a person has gone on from here
		unfinished = false
		return nil
	case at != m.from+"\n"+m.ref:
		return c.refuse("somebody is committing or switching branches in it", "give rotatord a clone of its own")
	}

	index, err := c.nextIndex(ctx, git, m)
	if err != nil {
		return err
	}
	if err := stageFiles(ctx, git.withIndex(index), stage, updates); err != nil {
		return err
	}
	unfinished = true
	if err := placeFiles(c.root, stage, updates); err != nil {
		return err
	}
	if _, err := git.withIndex(index).run(ctx, "update-index", "-q", "--refresh"); err != nil {
		return err
	}
	if err := flush(index); err != nil {
		return err
	}
	if err := os.Rename(index, filepath.Join(c.gitDir, "index")); err != nil {
		return err
	}
	if _, err := git.run(ctx, "update-ref", "-m", "rotatord", m.ref, m.to, m.from); err != nil {
		return err
	}
	unfinished = false
	return nil
}

// nextIndex builds the index that follows the move, with whatever a person has staged.
func (c *checkout) nextIndex(ctx context.Context, git runner, m move) (string, error) {
	// A link rather than a copy: git judges which entries it can trust by the
	// index's own time, and never writes one in place.
	index := c.scratchIndex()
	if err := os.Link(filepath.Join(c.gitDir, "index"), index); err != nil {
		return "", err
	}
	if _, err := git.withIndex(index).run(ctx, "read-tree", "-m", "-i", m.from, m.to); err != nil {
		return "", c.refuse("staged changes are in the way ("+err.Error()+")", "unstage them with "+Line(c.root, "reset")+", which keeps the files")
	}
	return index, nil
}

func (c *checkout) holdsIndex(m move) bool {
	content, err := os.ReadFile(c.indexLock())
	return err == nil && bytes.Equal(content, m.intent())
}

func (c *checkout) lockIndex(ctx context.Context, m move) error {
	if c.holdsIndex(m) {
		return nil
	}
	return c.awaitIndex(ctx, func() error { return os.Link(c.own(intentFile), c.indexLock()) })
}

func (c *checkout) unlockIndex(m move) error {
	if !c.holdsIndex(m) {
		return nil
	}
	return os.Remove(c.indexLock())
}

// unlockRefs removes what a killed update-ref leaves: locks that are empty, or name its target.
func (c *checkout) unlockRefs(m move) {
	for _, lock := range []string{filepath.Join(c.commonDir, m.ref+".lock"), filepath.Join(c.gitDir, "HEAD.lock")} {
		if content, err := os.ReadFile(lock); err == nil && strings.HasPrefix(m.to+"\n", string(content)) {
			_ = os.Remove(lock) // if it stays, update-ref names it
		}
	}
}
