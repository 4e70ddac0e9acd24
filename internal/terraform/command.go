package terraform

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/rotatord/rotatord/internal/child"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/rotation/port"
)

// ErrNotInitialised means that the directory needs `terraform init`.
var ErrNotInitialised = errors.New("the Terraform directory is not initialised")

// command is one invocation of Terraform.
type command struct {
	name string // such as "state mv"
	args []string
	// locks turns on the log that names the state lock.
	locks bool
	// data receives standard output. Without it, that is read as -json messages.
	data func(io.Reader)
}

// commandError is a command that ran, and failed with a reason.
type commandError struct {
	name        string
	diagnostics []guard.Diagnostic
}

func (e *commandError) Error() string {
	const most = 5
	var reasons []string
	for _, d := range e.diagnostics[:min(most, len(e.diagnostics))] {
		reasons = append(reasons, oneLine(d.Address, d.Summary, d.Detail))
	}
	if more := len(e.diagnostics) - most; more > 0 {
		reasons = append(reasons, fmt.Sprintf("and %d more", more))
	}
	return fmt.Sprintf("terraform %s failed: %s", e.name, strings.Join(reasons, "; "))
}

// outage matches what AWS, or the way there, says when nothing is wrong with a configuration.
var outage = regexp.MustCompile(`\b(Throttling(Exception)?|RequestLimitExceeded|TooManyRequestsException|SlowDown|PriorRequestNotComplete|` +
	`ExpiredToken(Exception)?|RequestExpired|StatusCode: (429|5\d\d)|Rate exceeded|retry quota exceeded|exceeded maximum number of attempts|` +
	`request send failed|failed to refresh cached credentials)\b`)

// passing reports whether the command may well succeed if it is only run again.
func (e *commandError) passing() bool {
	return slices.ContainsFunc(e.diagnostics, func(d guard.Diagnostic) bool { return outage.MatchString(d.Summary + " " + d.Detail) })
}

func oneLine(parts ...string) string {
	parts = slices.DeleteFunc(parts, func(s string) bool { return s == "" })
	return strings.Join(strings.Fields(strings.Join(parts, ": ")), " ")
}

// run runs a command, unless a state is waiting to be pushed: whatever
// Terraform did then would rest on an outdated one.
func (r *Runner) run(ctx context.Context, c command) (*messages, error) {
	if err := r.unsavedState(); err != nil {
		return nil, err
	}
	said := &messages{log: r.log}
	r.mu.Lock()
	stderr := &errorStream{onLock: r.onLock}
	r.mu.Unlock()
	p := child.Program{
		Argv: slices.Concat([]string{r.settings.Binary}, strings.Fields(c.name), c.args), Dir: r.settings.Dir, Env: r.env,
		Stdout: eachLine(said.read), Stderr: eachLine(stderr.read),
		Manner: child.Interrupt, Timeout: r.settings.ApplyTimeout, Grace: r.grace,
	}
	if c.locks && stderr.onLock != nil {
		p.Env = append(slices.Clip(r.env), "TF_LOG_CORE=INFO")
	}
	if c.name != "apply" {
		// It has no launch to record, only a lock to free.
		p.Timeout, p.Grace = r.settings.PlanTimeout, r.grace/4
	}
	if c.data != nil {
		p.Stdout = c.data
	}

	started := time.Now()
	err := p.Run(ctx)
	r.log.Debug("ran terraform", zap.String("command", c.name), zap.Duration("took", time.Since(started)), zap.Bool("ok", err == nil))
	if c.name == "apply" {
		// Last, so that no reader can delay the rescue of a state.
		defer r.warn(said.warnings)
	}
	if err == nil {
		return said, nil
	}

	if said.state != nil {
		if err := r.rescue(ctx, said.state); err != nil {
			return nil, err
		}
	}
	if unsaved := r.unsavedState(); unsaved != nil {
		return nil, unsaved
	}
	switch {
	case errors.Is(err, child.ErrTimeout) && c.name == "apply":
		return nil, fmt.Errorf("%w of %s", port.ErrApplyTimeout, p.Timeout)
	case errors.Is(err, child.ErrTimeout):
		return nil, fmt.Errorf("terraform %s was stopped after %s; look for a backend, provider or data source that does not answer, "+
			"or raise plan_timeout in the terraform block", c.name, p.Timeout)
	case !exitedByItself(err):
		return nil, fmt.Errorf("terraform %s: %w", c.name, err)
	case len(said.errors) > 0:
		return nil, r.explain(c.name, said.errors)
	case len(stderr.errors) > 0:
		return nil, r.explain(c.name, stderr.errors)
	case stderr.other != "":
		return nil, fmt.Errorf("terraform %s: %w: %s", c.name, err, stderr.other)
	}
	return nil, fmt.Errorf("terraform %s: %w", c.name, err)
}

var (
	lockID    = regexp.MustCompile(`(?m)^\s*ID: +(\S+)`)
	lockWho   = regexp.MustCompile(`(?m)^\s*Who: +(\S.*)`)
	needsInit = regexp.MustCompile(`(?i)^(backend initialization required|.* initialization required: please run|` +
		`module not installed|module source has changed|module version requirements have changed|` +
		`inconsistent dependency lock file|required plugins are not installed)`)
)

// explain picks out the failures that callers tell apart.
func (r *Runner) explain(name string, diagnostics []guard.Diagnostic) error {
	for _, d := range diagnostics {
		if strings.HasPrefix(d.Summary, "Error acquiring the state lock") {
			id := lockID.FindStringSubmatch(d.Detail)
			if id == nil {
				// No holder is named, so the backend failed, and the configuration is not at fault.
				return errors.New((&commandError{name, diagnostics}).Error())
			}
			locked := &port.LockedError{ID: id[1], Who: "an unnamed user"}
			if who := lockWho.FindStringSubmatch(d.Detail); who != nil {
				locked.Who = strings.TrimSpace(who[1])
			}
			return locked
		}
		if name != "init" && needsInit.MatchString(d.Summary) {
			return r.notInitialised(d.Summary)
		}
	}
	return &commandError{name, diagnostics}
}

func (r *Runner) notInitialised(why string) error {
	return fmt.Errorf("%w (%s); run `%s`", ErrNotInitialised, why, r.CommandLine("init"))
}

// exitedByItself tells a program's own verdict from a kill or a failure to start.
func exitedByItself(err error) bool {
	exit, ok := errors.AsType[*exec.ExitError](err)
	return ok && exit.Exited()
}
