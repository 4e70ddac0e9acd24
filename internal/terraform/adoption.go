package terraform

import (
	"bytes"
	"context"
	"errors"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/rotatord/rotatord/internal/child"
	"github.com/rotatord/rotatord/internal/guard"
)

// Adoption reads more of a state and a plan than a rotation does. What these
// methods return holds secrets, and must be neither logged nor saved.

// PullState returns the state as `state pull` prints it. It takes no lock.
func (r *Runner) PullState(ctx context.Context) ([]byte, error) {
	if err := r.unsavedState(); err != nil {
		return nil, err
	}
	var pulled bytes.Buffer
	_, err := r.run(ctx, command{name: "state pull", args: []string{"-no-color"}, data: child.Into(&pulled)})
	return pulled.Bytes(), err
}

// RehearseJSON makes a full plan that takes no lock and is never applied, and
// returns it as `show -json` prints it.
func (r *Runner) RehearseJSON(ctx context.Context) ([]byte, error) {
	folder, err := r.newFolder()
	if err != nil {
		return nil, err
	}
	defer r.removeFolder(folder)
	varArgs, err := r.varArgs(folder, nil)
	if err != nil {
		return nil, err
	}
	args := append([]string{"-json", "-input=false", "-lock=false", "-out=" + folder.planFile()}, varArgs...)
	_, err = r.run(ctx, command{name: "plan", args: args})
	if rejected, ok := errors.AsType[*commandError](err); ok {
		return nil, &guard.PlanError{Diagnostics: rejected.diagnostics}
	} else if err != nil {
		return nil, err
	}
	var shown bytes.Buffer
	_, err = r.run(ctx, command{name: "show", args: []string{"-json", "-no-color", folder.planFile()}, data: child.Into(&shown)})
	return shown.Bytes(), err
}

// Workspaces lists the backend's workspaces. Unlike other commands, it does not
// create the runner's own if that is missing.
func (r *Runner) Workspaces(ctx context.Context) ([]string, error) {
	var listed bytes.Buffer
	if _, err := r.run(ctx, command{name: "workspace list", args: []string{"-no-color"}, data: child.Into(&listed)}); err != nil {
		return nil, err
	}
	var names []string
	for _, match := range workspaceLine.FindAllStringSubmatch(listed.String(), -1) {
		names = append(names, match[1])
	}
	return names, nil
}

// workspaceLine tells the list from the warnings and remarks around it.
var workspaceLine = regexp.MustCompile(`(?m)^[* ] (\S+)$`)

// IsTofu reports whether the binary goes by OpenTofu's name.
func (r *Runner) IsTofu() bool { return strings.Contains(filepath.Base(r.settings.Binary), "tofu") }
