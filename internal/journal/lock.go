package journal

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/gofrs/flock"
)

// Lease is the right to act on one Terraform state.
type Lease struct {
	ctx     context.Context
	release func() error
}

// Context derives from the context given to Lock. It also ends on Release, and
// with the cause ErrLeaseLost when the lease can no longer be trusted. Do all
// work under it: that is how the journal knows a former holder's writes.
func (l *Lease) Context() context.Context { return l.ctx }

// Release gives the lease up. Until then it is held, even after its context has
// been cancelled. It is safe to repeat. After an error the lease just runs out.
func (l *Lease) Release() error { return l.release() }

// Until is when the lease can no longer be trusted, unless it is renewed first,
// which closes the channel. It is zero for a lock that lasts as long as its process.
func (l *Lease) Until() (until time.Time, renewed <-chan struct{}) {
	if t := leaseIn(l.ctx); t != nil {
		now := t.term.Load()
		return now.until, now.renewed
	}
	return time.Time{}, nil
}

// TakenFrom names the holder who let the lease run out. It is empty if the lease was free.
func (l *Lease) TakenFrom() string {
	if t := leaseIn(l.ctx); t != nil {
		return t.ousted
	}
	return ""
}

// Waiting hears that Lock will watch a holder's lease for up to a period.
type Waiting func(holder string, period time.Duration)

// Lock takes the lock of a Terraform state, or gives a *BusyError. Holder is
// what others are told of this process. In a shared store, Lock waits to see
// whether a foreign lease is still renewed, and says so first to each of waiting.
func (s *Store) Lock(ctx context.Context, stateKey, holder string, waiting ...Waiting) (*Lease, error) {
	sum := sha256.Sum256([]byte(stateKey))
	name := fmt.Sprintf("locks/%x", sum[:16])

	// A shared store honours a lock file that it finds, since a process with the
	// earlier settings may still be at work on the journal to be carried over.
	unlock := func() error { return nil }
	if _, err := os.Stat(s.local.Path(name + ".lock")); err == nil || !s.Shared() {
		if unlock, err = s.local.lock(name+".lock", holder); err != nil {
			return nil, err
		}
	}

	ctx, end := context.WithCancelCause(ctx)
	surrender := func() error { return nil }
	if s.Shared() {
		t := newSharedLease(document[claim]{backend: s.backend, name: name + ".json"}, stateKey, holder, s.period)
		since, err := t.acquire(ctx, waiting)
		if err != nil {
			end(nil)
			return nil, errors.Join(err, unlock())
		}
		surrender = t.keep(context.WithoutCancel(ctx), since, end)
		ctx = context.WithValue(ctx, leaseKey{}, t)
	} else {
		s.local.fillReserve()
	}
	return &Lease{ctx: ctx, release: sync.OnceValue(func() error {
		end(nil)
		return errors.Join(surrender(), unlock())
	})}, nil
}

// lock takes a file lock, which the kernel frees when the process dies. The
// file is never removed: two processes could then each lock one of that name.
func (d *dir) lock(name, holder string) (unlock func() error, err error) {
	path := d.Path(name)
	if err := d.withReserve(func() error { return d.touch(path) }); err != nil {
		return nil, fmt.Errorf("creating the lock %s: %w", path, err)
	}
	lock := flock.New(path, flock.SetFlag(os.O_RDWR))
	taken, err := lock.TryLock()
	if err != nil {
		return nil, fmt.Errorf("taking the lock %s: %w", path, err)
	}
	// The holder's name is a courtesy, and a full disk must not cost the lock.
	if !taken {
		named, _ := os.ReadFile(path)
		return nil, &BusyError{Holder: cmp.Or(strings.TrimSpace(string(named)), "the process that has locked "+path)}
	}
	_ = os.WriteFile(path, []byte(holder+"\n"), 0o600)
	return func() error {
		_ = os.Truncate(path, 0)
		return lock.Unlock()
	}, nil
}

func (d *dir) touch(path string) error {
	if err := d.makeFolder(filepath.Dir(path)); err != nil {
		return err
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	return errors.Join(d.inherit(path, 0o600), f.Close())
}
