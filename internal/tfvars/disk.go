package tfvars

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"

	"github.com/rotatord/rotatord/internal/disk"
)

// readFile stops one byte past the size that parse refuses.
func readFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("reading variables: %w", err)
	}
	defer func() { _ = file.Close() }()
	src, err := io.ReadAll(io.LimitReader(file, maxSize+1))
	if err != nil {
		return nil, fmt.Errorf("reading variables: %w", err)
	}
	return src, nil
}

// Replace gives a file other content, all at once, with the owner and the mode that it has.
func Replace(ctx context.Context, path string, content []byte) error {
	return rewrite(ctx, path, func([]byte) ([]byte, error) { return content, nil })
}

// rewrite replaces a file's content with what change makes of it.
func rewrite(ctx context.Context, path string, change func([]byte) ([]byte, error)) error {
	// Renaming onto a link would replace the link, and leave the shared file behind.
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return fmt.Errorf("reading variables: %w", err)
	}

	// Fleets of different states may share a file. The lock is on the folder,
	// which outlasts the rename and leaves nothing in the checkout. Where folders
	// cannot be locked, as on NFS, the comparison in replace has to do.
	lock := flock.New(filepath.Dir(path), flock.SetFlag(os.O_RDONLY))
	if locked, _ := lock.TryLockContext(ctx, 10*time.Millisecond); !locked && ctx.Err() != nil {
		return fmt.Errorf("%s is unchanged: %w", path, context.Cause(ctx))
	}
	defer func() { _ = lock.Unlock() }()

	before, err := readFile(path)
	if err != nil {
		return err
	}
	after, err := change(before)
	if err != nil || bytes.Equal(before, after) {
		return err
	}
	if err := replace(path, before, after); err != nil {
		return fmt.Errorf("%s is unchanged: %w", path, err)
	}
	// Until the folder is synced, a power cut can bring the old pins back.
	if err := disk.Sync(filepath.Dir(path)); err != nil {
		return fmt.Errorf("%s is written, but may not survive a power cut: %w", path, err)
	}
	return nil
}

func replace(path string, before, after []byte) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	pending, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithStaticPermissions(info.Mode().Perm()))
	if err != nil {
		return err
	}
	defer func() { _ = pending.Cleanup() }() // does nothing after the rename
	owner := info.Sys().(*syscall.Stat_t)
	if err := keepOwner(pending.File, owner); err != nil {
		return fmt.Errorf("cannot keep its owner (user %d, group %d); run rotatord as that user, or chown the file: %w", owner.Uid, owner.Gid, err)
	}
	if _, err := pending.Write(after); err != nil {
		return err
	}
	// A person's editor takes no lock.
	now, err := readFile(path)
	if err != nil {
		return err
	}
	if !bytes.Equal(now, before) {
		return ErrStale
	}
	return pending.CloseAtomicallyReplace()
}

func keepOwner(file *os.File, want *syscall.Stat_t) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if has := info.Sys().(*syscall.Stat_t); has.Uid == want.Uid && has.Gid == want.Gid {
		return nil
	}
	return file.Chown(int(want.Uid), int(want.Gid))
}
