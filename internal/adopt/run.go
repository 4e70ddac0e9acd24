package adopt

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/shell"
	"github.com/rotatord/rotatord/internal/terraform"
)

// Report is the outcome of a run.
type Report struct {
	Dir string `json:"dir"`
	Proposal
	Proof   *Proof `json:"proof,omitempty"` // nil if there was nothing to prove
	Written bool   `json:"written"`
	// Next lists the commands that lead from written changes to a first rotation.
	Next []string `json:"next,omitempty"`
}

// Refused reports whether the edits failed their proof, or no fleet could be adopted.
func (r Report) Refused() bool {
	return len(r.Fleets) == 0 || r.Proof != nil && len(r.Proof.Problems) > 0
}

// Run proposes the edits for a directory, proves them, and writes them if the
// options say so. It takes no state lock, and changes neither the state nor AWS.
func Run(ctx context.Context, o Options) (report Report, err error) {
	dir, choices, err := o.resolve()
	if err != nil {
		return Report{}, &UsageError{err}
	}
	real, err := terraform.New(terraform.Options{Settings: config.Terraform{Dir: dir, Binary: choices.Binary, Workspace: choices.Workspace}, Log: o.Log})
	if err != nil {
		return Report{}, &UsageError{err}
	}
	src, err := Load(os.DirFS("/"), dir, real.IsTofu())
	if err != nil {
		return Report{}, &UsageError{err}
	}
	o.Progress("reading the state")
	state, err := readState(ctx, real, choices.Workspace)
	if err != nil {
		return Report{}, err
	}
	// A first decision on the saved state finds wrong options before the slow part.
	if _, err := Decide(src, state, choices); err != nil {
		return Report{}, err
	}

	copied, err := newScratch(dir)
	if err != nil {
		return Report{}, err
	}
	defer func() { err = errors.Join(err, copied.remove()) }()
	b := bench{copied, dir, choices, o.Log}

	o.Progress("planning the code as it is")
	baseline, state, err := b.baseline(ctx, state)
	if err != nil {
		return Report{}, err
	}
	report = Report{Dir: dir}
	if report.Proposal, err = Decide(src, state, choices); err != nil {
		return Report{}, err
	}
	if len(report.Changes) > 0 {
		o.Progress("planning a scratch copy with the edits")
		if report.Proof, err = b.prove(ctx, baseline, report.Changes); err != nil {
			return Report{}, err
		}
	}
	if report.Refused() {
		return report, nil
	}
	if o.Write && len(report.Changes) > 0 {
		if err := write(report.Changes); err != nil {
			return Report{}, err
		}
		report.Written = true
	}
	report.Next = nextSteps(real, report, choices)
	return report, nil
}

func readState(ctx context.Context, tf *terraform.Runner, workspace string) (State, error) {
	if workspace != defaultWorkspace {
		// Reading a mistyped workspace would create it. A backend that has yet
		// to be initialised cannot be listed, and is left to init.
		if names, err := tf.Workspaces(ctx); err == nil && !slices.Contains(names, workspace) {
			return State{}, &UsageError{fmt.Errorf("there is no workspace %q; the backend has %s", workspace, strings.Join(names, ", "))}
		}
	}
	if err := tf.EnsureInit(ctx); err != nil {
		return State{}, err
	}
	backend, err := tf.Backend()
	if err != nil {
		return State{}, err
	}
	if backend.RemoteExecution {
		return State{}, &Refusal{fmt.Sprintf("the %s backend runs plans on other machines, which rotatord does not support", backend.Type)}
	}
	pulled, err := tf.PullState(ctx)
	if err != nil {
		return State{}, err
	}
	return ParseState(pulled)
}

// bench plans in the scratch copy. The baseline is planned there too, so that
// absolute paths in the code make no difference between the two plans.
type bench struct {
	scratch *scratch
	dir     string
	choices Choices
	log     *zap.Logger
}

func (b bench) plan(ctx context.Context) (guard.Plan, []byte, error) {
	settings := config.Terraform{Dir: b.scratch.path(b.dir), Binary: b.choices.Binary, Workspace: b.choices.Workspace}
	for _, name := range b.choices.VarFiles {
		// A workspace's own file exists only once the edits are made.
		if _, err := os.Stat(b.scratch.path(name)); err == nil {
			settings.VarFiles = append(settings.VarFiles, b.scratch.path(name))
		}
	}
	tf, err := terraform.New(terraform.Options{Settings: settings, Log: b.log})
	if err != nil {
		return guard.Plan{}, nil, err
	}
	shown, err := tf.RehearseJSON(ctx)
	if err != nil {
		return guard.Plan{}, nil, err
	}
	plan, err := terraform.ParsePlan(bytes.NewReader(shown))
	return plan, shown, err
}

// baseline plans the untouched code, which also refreshes the state. Terraform
// may reject it for the very things that the edits mend, such as a variable with
// no value; then there is no baseline, and the saved state has to do.
func (b bench) baseline(ctx context.Context, saved State) (*guard.Plan, State, error) {
	plan, shown, err := b.plan(ctx)
	if _, rejected := errors.AsType[*guard.PlanError](err); rejected {
		return nil, saved, nil
	} else if err != nil {
		return nil, State{}, err
	}
	fresh, err := saved.Refreshed(shown)
	return &plan, fresh, err
}

func (b bench) prove(ctx context.Context, baseline *guard.Plan, changes []Change) (*Proof, error) {
	for _, c := range changes {
		if err := b.scratch.write(c.absolute, c.after); err != nil {
			return nil, fmt.Errorf("editing the scratch copy of %s: %w", c.Path, err)
		}
		if c.absolute != b.choices.Settings {
			continue
		}
		if _, err := config.Load(b.scratch.path(c.absolute)); err != nil {
			return nil, &UsageError{fmt.Errorf("these settings would not load, so nothing was written: %s", strings.ReplaceAll(err.Error(), b.scratch.top, ""))}
		}
	}
	plan, _, err := b.plan(ctx)
	if rejected, ok := errors.AsType[*guard.PlanError](err); ok {
		proof := &Proof{Pending: []string{}, Problems: []string{"Terraform rejects the edited code"}}
		if baseline == nil {
			proof.Problems[0] = "Terraform rejects the code with or without the edits; check your credentials and --var-file"
		}
		for _, d := range rejected.Diagnostics {
			problem := strings.TrimSuffix(d.Summary+": "+d.Detail, ": ")
			if d.File != "" {
				problem = fmt.Sprintf("%s:%d: %s", d.File, d.Line, problem)
			}
			proof.Problems = append(proof.Problems, problem)
		}
		return proof, nil
	} else if err != nil {
		return nil, err
	}
	return new(judge(baseline, plan)), nil
}

func nextSteps(tf *terraform.Runner, r Report, c Choices) []string {
	var steps []string
	if len(r.Changes) > 0 {
		apply := []string{"apply"}
		for _, name := range c.VarFiles {
			apply = append(apply, "-var-file="+relative(r.Dir, name))
		}
		steps = append(steps, tf.CommandLine(apply...))
	}
	imports := filepath.Join(r.Dir, importsFile)
	if _, err := os.Stat(imports); err == nil || slices.ContainsFunc(r.Changes, func(c Change) bool { return c.absolute == imports }) {
		steps = append(steps, shell.Line("rm", imports))
	}
	var flag []string
	if here, err := os.Getwd(); err != nil || c.Settings != filepath.Join(resolved(here), settingsFile) {
		flag = []string{"--config", c.Settings}
	}
	return append(steps,
		shell.Line(slices.Concat([]string{"rotatord", "check"}, flag)...),
		shell.Line(slices.Concat([]string{"rotate", "now", r.Fleets[0].Name, "--batches", "1"}, flag)...))
}
