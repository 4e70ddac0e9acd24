package adopt

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/google/renameio/v2"
)

// write makes the changes. Every file is prepared before the first is replaced,
// so that a full disk or a missing permission leaves all as they were.
func write(changes []Change) error {
	var prepared []*renameio.PendingFile
	defer func() {
		for _, pending := range prepared {
			_ = pending.Cleanup() // does nothing after the rename
		}
	}()
	for _, c := range changes {
		pending, err := prepare(c)
		if pending != nil {
			prepared = append(prepared, pending)
		}
		if err != nil {
			return fmt.Errorf("cannot write %s, so nothing was written: %w", c.Path, err)
		}
	}
	for i, pending := range prepared {
		if err := pending.CloseAtomicallyReplace(); err != nil {
			return fmt.Errorf("cannot write %s, though the %d files before it in the diff were written; do not apply until you have undone or completed the diff: %w", changes[i].Path, i, err)
		}
	}
	return nil
}

func prepare(c Change) (*renameio.PendingFile, error) {
	// Renaming onto a link would replace the link.
	target := resolved(c.absolute)
	now, err := os.ReadFile(target)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if !bytes.Equal(now, c.before) {
		return nil, errors.New("it changed while the edits were being proven; run adopt again")
	}
	pending, err := renameio.NewPendingFile(target, renameio.WithTempDir(filepath.Dir(target)), renameio.WithPermissions(0o644), renameio.WithExistingPermissions())
	if err != nil {
		return nil, err
	}
	if info, err := os.Stat(target); err == nil {
		owner := info.Sys().(*syscall.Stat_t)
		if err := pending.Chown(int(owner.Uid), int(owner.Gid)); err != nil {
			return pending, fmt.Errorf("keeping its owner: %w", err)
		}
	}
	if _, err := pending.Write(c.after); err != nil {
		return pending, err
	}
	return pending, pending.Sync()
}

// resolved follows the links in a path, whose last part need not exist.
func resolved(name string) string {
	if real, err := filepath.EvalSymlinks(name); err == nil {
		return real
	}
	return inResolvedDir(name)
}

// inResolvedDir keeps a file's own name, by which Terraform tells its syntax and its rank.
func inResolvedDir(name string) string {
	if dir, err := filepath.EvalSymlinks(filepath.Dir(name)); err == nil {
		return filepath.Join(dir, filepath.Base(name))
	}
	return name
}

func relative(dir, name string) string {
	if rel, err := filepath.Rel(dir, name); err == nil {
		return rel
	}
	return name
}
