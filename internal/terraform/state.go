package terraform

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/rotatord/rotatord/internal/child"
	"github.com/rotatord/rotatord/internal/inventory"
)

// State reads the current state, from any backend. It takes no lock.
func (r *Runner) State(ctx context.Context) (inventory.State, error) {
	if err := r.unsavedState(); err != nil {
		return inventory.State{}, err
	}
	backend, err := r.Backend()
	if err != nil {
		return inventory.State{}, err
	}
	if backend.Local {
		// This saves starting Terraform, which gets its say if the file is
		// missing, encrypted or being written.
		if src, err := os.ReadFile(backend.file); err == nil && len(src) > 0 {
			if state, err := ParseState(src); err == nil {
				return state, nil
			}
		}
	}
	var pulled bytes.Buffer
	if _, err := r.run(ctx, command{name: "state pull", args: []string{"-no-color"}, data: child.Into(&pulled)}); err != nil {
		return inventory.State{}, err
	}
	return ParseState(pulled.Bytes())
}

// Move runs `state mv`.
func (r *Runner) Move(ctx context.Context, from, to string) error {
	return r.editState(ctx, "state mv", from, to)
}

// Forget runs `state rm`.
func (r *Runner) Forget(ctx context.Context, addresses []string) error {
	if len(addresses) == 0 {
		return r.unsavedState()
	}
	return r.editState(ctx, "state rm", addresses...)
}

// Import runs `import`. Unlike the other edits it evaluates the configuration, so it needs the variables.
func (r *Runner) Import(ctx context.Context, address, id string) error {
	files, err := r.varArgs(nil, nil)
	if err != nil {
		return err
	}
	return r.editState(ctx, "import", slices.Concat([]string{"-input=false"}, files, []string{address, id})...)
}

func (r *Runner) editState(ctx context.Context, name string, rest ...string) error {
	backend, err := r.Backend()
	if err != nil {
		return err
	}
	args := []string{"-no-color", lockTimeout}
	if !backend.Local {
		// Other backends make no backup, and refuse the option.
		_, err = r.run(ctx, command{name: name, args: append(args, rest...), locks: true})
		return err
	}

	// Each edit would leave one more copy of the state in the checkout. As
	// Terraform rewrites a local state in place, the copy is worth having, so
	// the latest is kept in the data directory, which git is told to ignore.
	folder := filepath.Join(r.dataDir, "rotatord")
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return fmt.Errorf("making a folder for the state's backup: %w", err)
	}
	args = append(args, "-backup="+filepath.Join(folder, r.settings.Workspace+".tfstate.backup"))
	_, err = r.run(ctx, command{name: name, args: append(args, rest...), locks: true})
	return err
}

// Unlock frees the state lock with this id, and no other.
func (r *Runner) Unlock(ctx context.Context, id string) error {
	backend, err := r.Backend()
	if err != nil {
		return err
	}
	if backend.Local {
		return r.unsavedState() // the kernel frees a local lock with its process
	}
	_, err = r.run(ctx, command{name: "force-unlock", args: []string{"-no-color", "-force", id}})
	return err
}
