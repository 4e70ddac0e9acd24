package terraform

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"github.com/rotatord/rotatord/internal/rotation"
)

// rescue is a state that Terraform printed, as it could write it neither to
// the backend nor to errored.tfstate.
type rescue struct {
	held     []byte // not on any disk yet
	fallback string // where it went, if not to rescuePath
}

// rescuePath is the same in every run, so that the next one halts too.
func (r *Runner) rescuePath() string {
	sum := sha256.Sum256([]byte(r.settings.Dir + "\x00" + r.settings.Workspace))
	return filepath.Join(r.tempDir, fmt.Sprintf("errored-%x.tfstate", sum[:6]))
}

func (r *Runner) keepState(state []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.rescue.held = state
}

// unsavedState returns an error for as long as a state waits to be pushed.
func (r *Runner) unsavedState() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.rescue.held != nil {
		if err := r.writeRescue(); err != nil {
			return fmt.Errorf("the only copy of the new Terraform state is in rotatord's memory; free some disk space, "+
				"keep rotatord running, and try again: %w", err)
		}
		r.rescue.held = nil
	}
	for _, file := range []string{r.resolve("errored.tfstate"), r.rescuePath(), r.rescue.fallback} {
		if _, err := os.Stat(file); err == nil {
			return &rotation.UnsavedStateError{File: file, Push: r.CommandLine("state", "push", file)}
		}
	}
	return nil
}

func (r *Runner) writeRescue() error {
	err := os.MkdirAll(r.tempDir, 0o700)
	if err == nil {
		err = renameio.WriteFile(r.rescuePath(), r.rescue.held, 0o600)
	}
	if err == nil {
		return nil
	}
	// The disk that failed Terraform is often ours too. These two seldom are.
	for _, dir := range []string{os.TempDir(), "/dev/shm"} {
		folder, mkErr := os.MkdirTemp(dir, "rotatord-state-")
		if mkErr != nil {
			continue
		}
		file := filepath.Join(folder, "errored.tfstate")
		writeErr := renameio.WriteFile(file, r.rescue.held, 0o600)
		if writeErr == nil {
			r.rescue.fallback = file
			return nil
		}
		err = errors.Join(err, writeErr, os.RemoveAll(folder))
	}
	return err
}
