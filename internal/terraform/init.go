package terraform

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/rotatord/rotatord/internal/child"
)

const dependencyLock = ".terraform.lock.hcl"

// EnsureInit runs `terraform init` the first time, and whenever the lock file,
// the modules, the providers or the backend have changed since. It never
// moves a state: a backend that points elsewhere is for a person to confirm.
func (r *Runner) EnsureInit(ctx context.Context) (err error) {
	folder := filepath.Join(r.dataDir, "rotatord")
	stamp := filepath.Join(folder, "initialised")
	if current, err := r.stampIsCurrent(stamp); current || err != nil {
		return err
	}

	// Fleets in different workspaces share a directory, but not a state lock.
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return fmt.Errorf("preparing terraform init: %w", err)
	}
	lock := flock.New(filepath.Join(folder, "init.lock"))
	if _, err := lock.TryLockContext(ctx, 100*time.Millisecond); err != nil {
		return fmt.Errorf("waiting for another terraform init: %w", err)
	}
	defer func() { err = errors.Join(err, lock.Unlock()) }()
	if current, err := r.stampIsCurrent(stamp); current || err != nil {
		return err
	}

	args := []string{"-no-color", "-input=false"}
	if r.lockFileIsShared(ctx) {
		args = append(args, "-lockfile=readonly")
	}
	if _, err := r.run(ctx, command{name: "init", args: args}); err != nil {
		return fmt.Errorf("%w; run `%s` by hand", err, r.CommandLine("init"))
	}
	// Taken afresh, since init may have written the lock file and fetched modules.
	fingerprint, err := r.fingerprint()
	if err != nil {
		return err
	}
	return os.WriteFile(stamp, []byte(fingerprint), 0o600)
}

func (r *Runner) stampIsCurrent(stamp string) (bool, error) {
	fingerprint, err := r.fingerprint()
	if err != nil {
		return false, err
	}
	saved, _ := os.ReadFile(stamp) // any trouble costs only an init
	return string(saved) == fingerprint, nil
}

// fingerprint sums up everything that the outcome of init depends on.
func (r *Runner) fingerprint() (string, error) {
	root, err := r.Source()
	if err != nil {
		return "", err
	}
	locked, err := os.ReadFile(r.resolve(dependencyLock))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	_, noProviders := os.Stat(filepath.Join(r.dataDir, "providers"))
	sum := sha256.New()
	fmt.Fprintf(sum, "%q %q %q %t", filepath.Base(r.settings.Binary), locked, strings.Join(root.Requirements(), "\n"), noProviders == nil)
	return fmt.Sprintf("%x\n", sum.Sum(nil)), nil
}

// lockFileIsShared reports whether a lock file exists that git may track. Only
// git's own "no" makes it rotatord's to rewrite.
func (r *Runner) lockFileIsShared(ctx context.Context) bool {
	if _, err := os.Stat(r.resolve(dependencyLock)); err != nil {
		return false
	}
	var said bytes.Buffer
	err := child.Program{
		Argv: []string{"git", "ls-files", "--", dependencyLock}, Dir: r.settings.Dir, Env: append(os.Environ(), "LC_ALL=C"),
		Stdout: child.Into(&said), Timeout: time.Minute, Grace: time.Second,
	}.Run(ctx)
	if err != nil {
		return !strings.Contains(said.String(), "not a git repository")
	}
	return said.Len() > 0
}
