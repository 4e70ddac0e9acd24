package terraform

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"
	"go.uber.org/zap"
)

const folderPrefix = "rotatord-plan-"

// planFolder is a private folder for files that hold secrets. Its lock, which
// the kernel frees when the owner dies, tells it from a leftover.
type planFolder struct {
	dir  string
	lock *flock.Flock
	// applyArgs must be given to the apply of the plan in it.
	applyArgs []string
}

func (f *planFolder) planFile() string { return filepath.Join(f.dir, "plan") }

func claimFolder(dir string) (*planFolder, error) {
	f := &planFolder{dir: dir, lock: flock.New(filepath.Join(dir, "lock"))}
	locked, err := f.lock.TryLock()
	if err != nil {
		return nil, err
	}
	if !locked {
		return nil, fmt.Errorf("%s is in use", dir)
	}
	// A sweep may have removed it between the open and the lock.
	if _, err := os.Stat(f.lock.Path()); err != nil {
		return nil, errors.Join(err, f.lock.Unlock())
	}
	return f, nil
}

func (r *Runner) newFolder() (*planFolder, error) {
	err := os.MkdirAll(r.tempDir, 0o700)
	if err != nil {
		return nil, fmt.Errorf("making a folder for plan files: %w", err)
	}
	// Until it is claimed, a new folder looks like a leftover to another process.
	for range 5 {
		var dir string
		if dir, err = os.MkdirTemp(r.tempDir, folderPrefix); err != nil {
			break
		}
		var f *planFolder
		if f, err = claimFolder(dir); err == nil {
			return f, nil
		}
	}
	return nil, fmt.Errorf("making a folder for plan files: %w", err)
}

func (r *Runner) removeFolder(f *planFolder) {
	if err := errors.Join(os.RemoveAll(f.dir), f.lock.Unlock()); err != nil {
		r.log.Warn("cannot remove plan files, which hold secrets", zap.String("dir", f.dir), zap.Error(err))
	}
}

// sweepPlans removes the folders whose owners are dead.
func (r *Runner) sweepPlans() {
	entries, _ := os.ReadDir(r.tempDir) // missing until the first plan
	for _, e := range entries {
		if e.IsDir() && strings.HasPrefix(e.Name(), folderPrefix) {
			if f, err := claimFolder(filepath.Join(r.tempDir, e.Name())); err == nil {
				r.removeFolder(f)
			}
		}
	}
}

// LockCheckout keeps a second rotatord off this directory and workspace, whatever
// its settings say about state_dir. It reports false if one is there.
func (r *Runner) LockCheckout() (unlock func(), free bool) {
	lock := flock.New(filepath.Join(r.dataDir, "rotatord-"+url.PathEscape(r.settings.Workspace)+".lock"), flock.SetPermissions(0o644))
	_ = os.Mkdir(r.dataDir, 0o755) // an init that had nothing to install leaves none
	taken, err := lock.TryLock()
	// Where no lock can be made, a run without the journal still stops nothing that runs.
	return func() { _ = lock.Unlock() }, taken || err != nil
}
