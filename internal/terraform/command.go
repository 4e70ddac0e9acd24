package terraform

import (
	"bytes"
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

// into collects a command's output. What is cut short fails to parse.
func into(buffer *bytes.Buffer) func(io.Reader) {
	return func(out io.Reader) { _, _ = buffer.ReadFrom(out) }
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
	cmd := exec.Command(r.settings.Binary, append(strings.Fields(c.name), c.args...)...)
	cmd.Dir, cmd.Env = r.settings.Dir, r.env

	said := &messages{log: r.log}
	r.mu.Lock()
	stderr := &errorStream{onLock: r.onLock}
	r.mu.Unlock()
	if c.locks && stderr.onLock != nil {
		cmd.Env = append(slices.Clip(r.env), "TF_LOG_CORE=INFO")
	}
	p := process{cmd: cmd, stdout: eachLine(said.read), stderr: eachLine(stderr.read), timeout: r.settings.ApplyTimeout, grace: r.grace}
	if c.name != "apply" {
		// It has no launch to record, only a lock to free.
		p.timeout, p.grace = r.settings.PlanTimeout, r.grace/4
	}
	if c.data != nil {
		p.stdout = c.data
	}

	started := time.Now()
	timedOut, err := p.run(ctx)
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
	case timedOut && ctx.Err() == nil && c.name == "apply":
		return nil, fmt.Errorf("%w of %s", port.ErrApplyTimeout, p.timeout)
	case timedOut && ctx.Err() == nil:
		return nil, fmt.Errorf("terraform %s was stopped after %s; look for a backend, provider or data source that does not answer, "+
			"or raise plan_timeout in the terraform block", c.name, p.timeout)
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
