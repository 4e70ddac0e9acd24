package journal

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/gofrs/flock"

	"github.com/rotatord/rotatord/internal/disk"
)

// The reserve is disk space that is given up when a write finds none, so that a
// batch in flight can still save its intent.
const (
	reserveName = "reserve"
	reserveSize = 1 << 20
)

// errNotDurable marks a write that can be read, but may not survive a power cut.
var errNotDurable = errors.New("the disk did not confirm the write")

// dir is the Backend in a state directory.
type dir struct {
	root string
	// write is (*os.File).Write, except where a test fills the disk.
	write func(*os.File, []byte) (int, error)
}

func openDir(root string) (*dir, error) {
	info, err := os.Stat(root)
	switch {
	case root == "":
		return nil, errors.New("state_dir is empty")
	case err == nil && !info.IsDir():
		return nil, fmt.Errorf("state_dir %s is not a directory", root)
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("state_dir: %w", err)
	}
	return &dir{root: root, write: (*os.File).Write}, nil
}

func (d *dir) Path(name string) string { return filepath.Join(d.root, filepath.FromSlash(name)) }

func (d *dir) Get(_ context.Context, name string) ([]byte, Version, error) {
	content, err := os.ReadFile(d.Path(name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, "", nil
	}
	if err != nil {
		return nil, "", err
	}
	return content, Version(fmt.Sprintf("%x", sha256.Sum256(content))), nil
}

func (d *dir) Put(ctx context.Context, name string, content []byte, replaces Version) error {
	path := d.Path(name)
	folder := filepath.Dir(path)
	if err := d.withReserve(func() error { return d.makeFolder(folder) }); err != nil {
		return err
	}

	// Pending requests are written without the state's lock, so comparing and replacing
	// need one of their own. An ended context must not keep the last save of an
	// interrupted run off the disk.
	wait, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	writers := flock.New(folder, flock.SetFlag(os.O_RDONLY))
	if _, err := writers.TryLockContext(wait, 2*time.Millisecond); err != nil {
		return fmt.Errorf("waiting for another writer in %s: %w", folder, err)
	}
	defer func() { _ = writers.Unlock() }() // the write's own result is what counts

	if _, version, err := d.Get(ctx, name); err != nil {
		return err
	} else if version != replaces {
		return ErrConflict
	}
	return d.withReserve(func() error { return d.replace(path, content) })
}

// replace reuses one temporary name, so that crashes leave no litter to pile up.
func (d *dir) replace(path string, content []byte) error {
	temp := path + ".tmp"
	err := d.create(temp, content)
	if err == nil {
		err = os.Rename(temp, path)
	}
	if err != nil {
		_ = os.Remove(temp) // to free its space; it may not exist
		return err
	}
	if err := disk.Sync(filepath.Dir(path)); err != nil {
		return fmt.Errorf("%w: %w", errNotDurable, err)
	}
	return nil
}

func (d *dir) create(path string, content []byte) error {
	_ = os.Remove(path) // a leftover may be another user's; if it stays, the open says so
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if _, err = d.write(f, content); err == nil {
		err = errors.Join(d.inherit(path, 0o600), f.Sync())
	}
	return errors.Join(err, f.Close())
}

// makeFolder creates the root, or a folder below it, with its parents.
func (d *dir) makeFolder(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parent := filepath.Dir(path)
	if path == filepath.Clean(d.root) {
		if err := os.MkdirAll(path, 0o700); err != nil {
			return err
		}
		return disk.Sync(parent)
	}
	if err := d.makeFolder(parent); err != nil {
		return err
	}
	if err := os.Mkdir(path, 0o700); errors.Is(err, fs.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	return errors.Join(d.inherit(path, 0o700), disk.Sync(parent))
}

// inherit gives the root's owner and group the access to path that they have
// to the root. Operators in the daemon's group can then read the journal, and a
// run under sudo leaves nothing that the daemon cannot open.
func (d *dir) inherit(path string, owner fs.FileMode) error {
	root, err := os.Stat(d.root)
	if err != nil {
		return err
	}
	group := root.Mode() & (owner >> 3)
	if ids, ok := root.Sys().(*syscall.Stat_t); ok {
		if os.Lchown(path, int(ids.Uid), int(ids.Gid)) != nil && os.Lchown(path, -1, int(ids.Gid)) != nil {
			group = 0 // path stays in a group that the root does not admit
		}
	}
	return os.Chmod(path, owner|group)
}

func (d *dir) withReserve(write func() error) error {
	err := write()
	full := errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
	if full && os.Remove(d.Path(reserveName)) == nil {
		return write()
	}
	return err
}

// fillReserve does its best: a disk too full for it must not keep an
// interrupted rotation from going on.
func (d *dir) fillReserve() {
	path := d.Path(reserveName)
	if info, err := os.Stat(path); err == nil && info.Size() == reserveSize {
		return
	}
	noise := make([]byte, reserveSize) // zeros take no space on a compressing file system
	_, _ = rand.Read(noise)            // never fails
	if d.create(path, noise) != nil {
		_ = os.Remove(path)
	}
}
