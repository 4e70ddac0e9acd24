package terraform

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/rotation/port"
	"github.com/rotatord/rotatord/internal/terraform/source"
	"github.com/rotatord/rotatord/internal/tfvars"
)

// FaultyRelease is the summary of the diagnostic with which Plan refuses a
// release of Terraform that cannot be relied on to apply what it planned.
const FaultyRelease = "Faulty release of Terraform"

// Plan makes a plan. Unless it is a rehearsal, its files stay until it is
// applied or discarded.
func (r *Runner) Plan(ctx context.Context, req port.PlanRequest) (guard.Plan, error) {
	backend, err := r.Backend()
	if err != nil {
		return guard.Plan{}, err
	}
	if backend.RemoteExecution {
		// Even a rehearsal would upload the directory and queue a run.
		return guard.Plan{}, &guard.PlanError{Diagnostics: []guard.Diagnostic{{
			Summary: "Remote execution is not supported", Detail: "the " + backend.Type + " backend may run plans elsewhere",
		}}}
	}
	folder, err := r.newFolder()
	if err != nil {
		return guard.Plan{}, err
	}
	plan, err := r.planIn(ctx, folder, req)
	if err != nil || req.Rehearsal {
		r.removeFolder(folder)
		return plan, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.plans[folder.dir] = folder
	plan.Handle = folder.dir
	return plan, nil
}

func (r *Runner) planIn(ctx context.Context, folder *planFolder, req port.PlanRequest) (guard.Plan, error) {
	varArgs, err := r.varArgs(folder, req.Override)
	if err != nil {
		return guard.Plan{}, err
	}
	// Terraform keeps the mode of a file that exists.
	if err := os.WriteFile(folder.planFile(), nil, 0o600); err != nil {
		return guard.Plan{}, fmt.Errorf("making the plan file: %w", err)
	}

	locking := lockTimeout
	if req.Rehearsal {
		locking = "-lock=false"
	}
	args := append([]string{"-json", "-input=false", locking, "-out=" + folder.planFile()}, varArgs...)
	for _, address := range req.Replace {
		args = append(args, "-replace="+address)
	}
	for _, address := range req.Targets {
		args = append(args, "-target="+address)
	}
	said, err := r.run(ctx, command{name: "plan", args: args, locks: !req.Rehearsal})
	if rejected, ok := errors.AsType[*commandError](err); ok && !rejected.passing() {
		return guard.Plan{}, &guard.PlanError{Diagnostics: rejected.diagnostics}
	} else if err != nil {
		return guard.Plan{}, err
	}
	if said.terraform == "1.10.0" || said.terraform == "1.10.1" {
		// The fault would show only at the apply, when a member is already stopped.
		return guard.Plan{}, &guard.PlanError{Diagnostics: []guard.Diagnostic{{
			Summary: FaultyRelease, Detail: "Terraform " + said.terraform + " can reject its own saved plan, over variables that have not changed",
		}}}
	}
	ephemeral, err := source.HasEphemeralVariables(r.settings.Dir)
	if err != nil {
		return guard.Plan{}, err
	}
	if said.tofu || ephemeral {
		// OpenTofu reads the variables again at apply, and wants the planned
		// values. Terraform needs the ephemeral ones again; before 1.10 it has
		// none, and refuses to be given any.
		folder.applyArgs = varArgs
	}

	if said.emptyPlan() {
		return guard.Plan{}, nil // `show` loads every provider's schema, which takes about as long as the plan
	}
	var plan guard.Plan
	var unparsed error
	parse := func(out io.Reader) { plan, unparsed = ParsePlan(out) }
	if _, err := r.run(ctx, command{name: "show", args: []string{"-json", "-no-color", folder.planFile()}, data: parse}); err != nil {
		return guard.Plan{}, err
	}
	return plan, unparsed
}

// varArgs lists the var files, weakest first.
func (r *Runner) varArgs(folder *planFolder, override *tfvars.Values) ([]string, error) {
	var files []string
	for _, file := range r.settings.VarFiles {
		files = append(files, r.resolve(file))
	}
	if own := r.resolve(r.vars.Path); r.vars.Path != "" && !tfvars.AutoLoaded(r.settings.Dir, own) && !slices.Contains(files, own) {
		files = slices.Insert(files, 0, own)
	}
	if override != nil {
		name, content, err := r.vars.Override(*override)
		if err != nil {
			return nil, err
		}
		file := filepath.Join(folder.dir, name)
		if err := os.WriteFile(file, content, 0o600); err != nil {
			return nil, fmt.Errorf("writing a temporary var file: %w", err)
		}
		files = append(files, file)
	}
	for i, file := range files {
		files[i] = "-var-file=" + file
	}
	return files, nil
}

// Apply applies a saved plan, and removes its files. A plan that only met a
// locked state is kept, and may be applied again.
func (r *Runner) Apply(ctx context.Context, approved guard.Approved) error {
	plan := approved.Plan()
	r.mu.Lock()
	folder := r.plans[plan.Handle]
	r.mu.Unlock()
	if folder == nil {
		return errors.New("cannot apply a plan that was rehearsed, discarded or applied already")
	}
	args := slices.Concat([]string{"-json", "-input=false", lockTimeout}, folder.applyArgs, []string{folder.planFile()})
	_, err := r.run(ctx, command{name: "apply", args: args, locks: true})
	if _, locked := errors.AsType[*port.LockedError](err); !locked {
		r.Discard(plan)
	}
	return err
}

// Discard removes a plan's files. It is safe to repeat.
func (r *Runner) Discard(plan guard.Plan) {
	r.mu.Lock()
	folder := r.plans[plan.Handle]
	delete(r.plans, plan.Handle)
	r.mu.Unlock()
	if folder != nil {
		r.removeFolder(folder)
	}
}
