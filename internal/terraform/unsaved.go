package terraform

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/google/renameio/v2"
	"go.uber.org/zap"

	"github.com/rotatord/rotatord/internal/rotation/port"
	"github.com/rotatord/rotatord/internal/shell"
)

// erroredFile is where Terraform leaves a state that its backend did not take.
const erroredFile = "errored.tfstate"

// rescueName is the same in every run, so that the next one halts too.
func (r *Runner) rescueName() string {
	sum := sha256.Sum256([]byte(r.settings.Dir + "\x00" + r.settings.Workspace))
	return fmt.Sprintf("errored-%x.tfstate", sum[:6])
}

// spareDirs stand in for state_dir, which is often on the disk that failed Terraform.
func (r *Runner) spareDirs() []string { return []string{r.tempDir, "/dev/shm"} }

// rescue saves a state that Terraform printed, as it could write it neither to
// the backend nor to errored.tfstate. There is no other copy, so it keeps trying.
func (r *Runner) rescue(ctx context.Context, state []byte) error {
	for {
		err := r.saveIn(r.stateDir, state)
		for _, dir := range r.spareDirs() {
			if err != nil && r.saveIn(dir, state) == nil {
				err = nil
			}
		}
		if err == nil {
			// What Terraform began to write there is cut short, and must not be pushed.
			_ = os.Remove(r.resolve(erroredFile))
			return nil
		}
		r.log.Error("the only copy of the new Terraform state is in memory; make room in state_dir, and do not stop rotatord", zap.Error(err))
		select {
		case <-ctx.Done():
			return fmt.Errorf("the new Terraform state is lost, as no folder could take it: %w", err)
		case <-time.After(10 * time.Second):
		}
	}
}

func (r *Runner) saveIn(dir string, state []byte) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return renameio.WriteFile(filepath.Join(dir, r.rescueName()), state, 0o600, renameio.WithTempDir(dir), renameio.WithStaticPermissions(0o600))
}

// unsavedState returns an error for as long as a state waits to be pushed. It
// moves one from a spare folder to state_dir as soon as it can.
func (r *Runner) unsavedState() error {
	for _, dir := range r.spareDirs() {
		file := filepath.Join(dir, r.rescueName())
		if dir == r.stateDir || !ownFile(file) {
			continue
		}
		state, err := os.ReadFile(file)
		if err == nil {
			err = r.saveIn(r.stateDir, state)
		}
		if err == nil {
			err = os.Remove(file)
		}
		if err != nil && ownFile(file) { // or else another run has just moved it
			unsaved := r.unsavedIn(file)
			unsaved.Risk = fmt.Sprintf("That folder may be private to the service, and emptied when it stops. "+
				"First make room in state_dir (%v): the next run or `rotatord check` then moves the file there", err)
			return unsaved
		}
	}
	for _, file := range []string{filepath.Join(r.stateDir, r.rescueName()), r.resolve(erroredFile)} {
		if _, err := os.Stat(file); err == nil {
			return r.unsavedIn(file)
		}
	}
	return nil
}

func (r *Runner) unsavedIn(file string) *port.UnsavedStateError {
	return &port.UnsavedStateError{File: file, Push: r.CommandLine("state", "push", file) + " && " + shell.Command(nil, "rm", file)}
}

// ownFile keeps other users of a shared folder from having a state of theirs pushed.
func ownFile(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.Mode().IsRegular() && int(info.Sys().(*syscall.Stat_t).Uid) == os.Geteuid()
}
