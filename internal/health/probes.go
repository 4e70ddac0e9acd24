// Package health runs the checks, gates and hooks of a fleet's settings, on this host
// or on a member.
package health

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/rotatord/rotatord/internal/child"
	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/rotation/decide"
	"github.com/rotatord/rotatord/internal/rotation/port"
	"github.com/rotatord/rotatord/internal/slice"
)

const (
	lastTimeout   = time.Minute
	maxLastOutput = 1 << 20
)

// Remote runs shell commands on an instance, up to the first that fails.
type Remote interface {
	RunCommand(ctx context.Context, instanceID, comment string, env, commands []string, timeout time.Duration) (output string, err error)
}

// Probes runs one fleet's checks, gates and hooks. It is safe for concurrent use.
type Probes struct {
	fleet  config.Fleet
	dir    string
	remote Remote
}

var _ port.Probes = (*Probes)(nil)

// New returns the probes of a fleet, whose local commands run in dir.
func New(fleet config.Fleet, dir string, remote Remote) *Probes {
	return &Probes{fleet: fleet, dir: dir, remote: remote}
}

// ReadOnly returns the probes without the ssm checks and gates. Run Command is a root
// shell on the member, which no role that only reads can be given.
func (p *Probes) ReadOnly() *Probes {
	fleet := p.fleet
	local := func(c config.Check) bool { return len(c.SSM) == 0 }
	fleet.Health.Checks, fleet.Health.Gates = slice.Filter(fleet.Health.Checks, local), slice.Filter(fleet.Health.Gates, local)
	return New(fleet, p.dir, p.remote)
}

// Check runs the checks once in file order, and returns those that fail.
func (p *Probes) Check(ctx context.Context, s decide.Subject, thorough bool) (failed []decide.FailedCheck) {
	for _, check := range p.fleet.Health.Checks {
		if err := p.check(ctx, "check", check, s); err != nil {
			failed = append(failed, decide.FailedCheck{Name: check.Name, Err: fmt.Errorf("check %q: %w", check.Name, err), NotRun: port.NotRun(err)})
			if !thorough {
				break
			}
		}
	}
	return failed
}

// Gate asks the gates in file order about one member of a batch that is about to go, up to the first that fails.
func (p *Probes) Gate(ctx context.Context, s decide.Subject, batch []string) error {
	for _, gate := range p.fleet.Health.Gates {
		if err := p.gate(ctx, gate, s, batch); err != nil {
			return fmt.Errorf("gate %q: %w", gate.Name, err)
		}
	}
	return nil
}

func (p *Probes) gate(ctx context.Context, gate config.Check, s decide.Subject, batch []string) error {
	keys, room := keyLines(batch), roomFor(gate.Command)
	if len(keys) > room && !connects(gate) {
		// Told of no keys, a script would find that the cluster can spare them.
		return port.NotRunError{Err: fmt.Errorf("the batch's keys take more than the %d KiB that ROTATORD_BATCH can hold; lower batch_size", room>>10)}
	}
	return p.check(ctx, "gate", gate, s, "ROTATORD_BATCH="+keys)
}

func (p *Probes) check(ctx context.Context, block string, check config.Check, s decide.Subject, env ...string) error {
	if connects(check) {
		return p.connect(ctx, check, s)
	}
	return p.execute(ctx, block+" "+check.Name, check.Command, check.SSM, check.Timeout, s, env...)
}

// Hook runs the hooks of one point in file order, up to the first that fails.
func (p *Probes) Hook(ctx context.Context, point config.HookPoint, s decide.Subject) error {
	for _, hook := range p.fleet.Hooks {
		if hook.Point != point {
			continue
		}
		if err := p.execute(ctx, "hook "+string(point), hook.Command, hook.SSM, hook.Timeout, s); err != nil {
			return fmt.Errorf("hook %q: %w", point, err)
		}
	}
	return nil
}

// RotationHook runs the hooks before or after a run, in file order. The first failure
// ends those before it. Those after it all run, since each has something of its own to undo.
func (p *Probes) RotationHook(ctx context.Context, point config.HookPoint, run decide.Occasion) (failed error) {
	for _, hook := range p.fleet.Hooks {
		if hook.Point != point {
			continue
		}
		switch err := p.executeHere(ctx, hook.Command, hook.Timeout, p.runEnvironment(run)); {
		case err == nil:
		case point == config.BeforeRotation:
			return fmt.Errorf("hook %q: %w", point, err)
		case failed == nil:
			failed = fmt.Errorf("hook %q: %w", point, err)
		default:
			failed = fmt.Errorf("%w; %w", failed, err)
		}
	}
	return failed
}

// Last runs last_command, if there is one, and returns the keys that it prints.
func (p *Probes) Last(ctx context.Context) ([]string, error) {
	argv := p.fleet.Rollout.LastCommand
	if len(argv) == 0 {
		return nil, nil
	}
	stdout, stderr := &tail{limit: maxLastOutput}, &tail{limit: keptOutput}
	last := child.Program{Argv: argv, Stdout: child.Into(stdout), Stderr: child.Into(stderr), Timeout: lastTimeout}
	if err := p.run(ctx, last, "ROTATORD_FLEET="+p.fleet.Name); err != nil {
		return nil, fmt.Errorf("last_command: %w", withOutput(err, stderr.String()))
	}
	if stdout.overflowed {
		return nil, fmt.Errorf("last_command: %s printed more than 1 MiB; it should print members' keys, one a line", argv[0])
	}
	var keys []string
	for line := range strings.Lines(stdout.String()) {
		if key := strings.TrimSpace(line); key != "" {
			keys = append(keys, key)
		}
	}
	return keys, nil
}

func connects(check config.Check) bool { return check.HTTP.IsSet() || check.TCP.IsSet() }

func (p *Probes) connect(ctx context.Context, check config.Check, s decide.Subject) error {
	member := config.Member{
		Fleet:      p.fleet.Name,
		Key:        s.Member,
		InstanceID: s.Instance.ID,
		AMI:        s.Instance.AMI,
		PrivateIP:  s.Instance.PrivateIP,
		Zone:       s.Instance.Zone,
	}
	template := check.HTTP
	if check.TCP.IsSet() {
		template = check.TCP
	}
	address, err := template.Render(member)
	if err != nil {
		return port.NotRunError{Err: err}
	}
	ctx, cancel := within(ctx, check.Timeout)
	defer cancel()
	if check.TCP.IsSet() {
		return probeTCP(ctx, address)
	}
	return probeHTTP(ctx, address, check, member)
}

// execute runs argv on this host, or else the shell commands on the member.
func (p *Probes) execute(ctx context.Context, what string, argv, commands []string, timeout time.Duration, s decide.Subject, more ...string) error {
	env := append(p.environment(s, roomFor(argv)), more...)
	if len(argv) == 0 {
		output, err := p.remote.RunCommand(ctx, s.Instance.ID, "rotatord "+what, env, commands, timeout)
		return withOutput(err, output)
	}
	return p.executeHere(ctx, argv, timeout, env)
}

func (p *Probes) executeHere(ctx context.Context, argv []string, timeout time.Duration, env []string) error {
	output := &tail{limit: keptOutput}
	err := p.run(ctx, child.Program{Argv: argv, Stdout: child.Into(output), Timeout: timeout}, env...)
	return withOutput(err, output.String())
}

// within gives a timeout a cause of its own, so that no caller takes it for the
// end of its own context.
func within(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, timeout, fmt.Errorf("timed out after %s", timeout))
}

// reason prefers why ctx ended to the error that its end brought about.
func reason(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}
