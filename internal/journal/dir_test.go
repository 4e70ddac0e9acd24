package journal_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/rotatord/rotatord/internal/journal"
)

func TestReadingCreatesNothing(t *testing.T) {
	parent, bucket := t.TempDir(), &memory{}
	load(t, must(journal.OpenDir(filepath.Join(parent, "state"))).Fleet("db"))
	load(t, must(journal.OpenShared(bucket, period, filepath.Join(parent, "state"))).Fleet("db"))
	same(t, len(must(os.ReadDir(parent)))+len(bucket.documents), 0)
}

func TestAFileIsNoStateDirectory(t *testing.T) {
	_, err := journal.OpenDir("dir_test.go")
	contains(t, fmt.Sprint(err), "dir_test.go is not a directory")
}

func TestAccessFollowsTheStateDirectory(t *testing.T) {
	for _, tc := range []struct{ existing, folders, files fs.FileMode }{
		{0, 0o700, 0o600}, {0o755, 0o750, 0o640}, {0o770, 0o770, 0o660},
	} {
		root := filepath.Join(t.TempDir(), "state")
		if tc.existing != 0 {
			ok(t, os.Mkdir(root, 0o700))
			ok(t, os.Chmod(root, tc.existing))
		}
		store := must(journal.OpenDir(root))
		ok(t, must(store.Lock(t.Context(), "state", "a")).Release())
		sample().save(t, store.Fleet("db"))

		ok(t, filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
			want := tc.files
			if path == root && tc.existing != 0 {
				want = tc.existing
			} else if info.IsDir() {
				want = tc.folders
			}
			if got := info.Mode().Perm(); got != want {
				t.Errorf("%s has mode %o, want %o", path, got, want)
			}
			return err
		}))
	}
}

func TestAFullDiskCostsTheReserveAndNotTheJournal(t *testing.T) {
	root, ctx := t.TempDir(), t.Context()
	store := must(journal.OpenDir(root))
	f := store.Fleet("db")
	lease := must(store.Lock(ctx, "state", "a"))
	ok(t, f.Save(ctx, &journal.Rotation{ID: "before"}))

	used := func() (bytes int) {
		ok(t, filepath.Walk(root, func(_ string, info fs.FileInfo, err error) error {
			if err == nil && !info.IsDir() {
				bytes += int(info.Size())
			}
			return err
		}))
		return bytes
	}
	capacity := used() + 10
	store.InterceptWrites(func(file *os.File, p []byte) (int, error) {
		if free := capacity - used(); len(p) > free {
			return must(file.Write(p[:free])), &fs.PathError{Op: "write", Path: file.Name(), Err: syscall.ENOSPC}
		}
		return file.Write(p)
	})
	for i := range 20 {
		ok(t, f.Save(ctx, &journal.Rotation{ID: "in flight", Batches: i}))
	}

	// Something else takes the rest. The last save stays whole, and the lock still works.
	capacity = used() + 10
	is(t, f.Save(ctx, &journal.Rotation{ID: "lost"}), syscall.ENOSPC)
	same(t, must(f.Load(ctx)).Batches, 19)
	ok(t, lease.Release())
	ok(t, must(store.Lock(ctx, "state", "a")).Release())
	same(t, len(must(os.ReadDir(filepath.Join(root, "fleets/db")))), 1)
	is(t, errOf(os.Stat(filepath.Join(root, "reserve"))), fs.ErrNotExist)

	capacity += 2 << 20
	ok(t, must(store.Lock(ctx, "state", "a")).Release())
	same(t, must(os.Stat(filepath.Join(root, "reserve"))).Size(), 1<<20)
}
