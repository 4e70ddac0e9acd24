package e2e

import (
	"encoding/json"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rotatord/rotatord/internal/event"
	"github.com/rotatord/rotatord/internal/lab"
	"github.com/rotatord/rotatord/internal/lab/proxy"
)

// patience bounds every wait. It is long because a dozen tests share the processors.
const patience = 15 * time.Minute

// process is a program that a test has started. It is killed when the test ends.
type process struct {
	*lab.Process
	t    *testing.T
	name string
}

// outcome is how a program ended.
type outcome struct {
	lab.Result
	t    *testing.T
	name string
}

// command prepares a program in the fleet's folder. The names rotatord and rotate are the product.
func (f *fleet) command(name string, args ...string) *exec.Cmd {
	f.t.Helper()
	if name == "rotatord" || name == "rotate" {
		dir := f.bin
		if dir == "" {
			dir = must(productDir())(f.t)
		}
		name = filepath.Join(dir, name)
	}
	return f.Command(f.dir, name, args...)
}

// startCommand starts what command has prepared, once the test has added to its Env or Stdin.
func (f *fleet) startCommand(cmd *exec.Cmd) *process {
	f.t.Helper()
	name := strings.Join(append([]string{filepath.Base(cmd.Args[1])}, cmd.Args[2:]...), " ")
	p := &process{must(f.Start(f.t.Context(), cmd))(f.t), f.t, name}
	f.t.Cleanup(func() {
		if f.t.Failed() {
			f.t.Logf("$ %s\n%s", name, p.Output())
		}
	})
	return p
}

func (f *fleet) start(name string, args ...string) *process {
	f.t.Helper()
	return f.startCommand(f.command(name, args...))
}

// run runs any program to its end: f.run("git", "push").wantExit(0).
func (f *fleet) run(name string, args ...string) outcome {
	f.t.Helper()
	return f.start(name, args...).wait()
}

func (f *fleet) rotate(args ...string) outcome {
	f.t.Helper()
	return f.run("rotate", args...)
}

func (f *fleet) rotatord(args ...string) outcome {
	f.t.Helper()
	return f.run("rotatord", args...)
}

// killAfter runs `rotate` until a matching call has taken effect, and kills it and its
// Terraform before they hear the answer. Without arguments it is `rotate now --yes`.
func (f *fleet) killAfter(match proxy.Match, args ...string) proxy.Call {
	f.t.Helper()
	return f.killAt(f.Proxy.HoldAfter(f.t.Context(), match), args)
}

// killBefore is killAfter, but the call never takes effect.
func (f *fleet) killBefore(match proxy.Match, args ...string) proxy.Call {
	f.t.Helper()
	return f.killAt(f.Proxy.HoldBefore(f.t.Context(), match), args)
}

func (f *fleet) killAt(hold *proxy.Hold, args []string) proxy.Call {
	f.t.Helper()
	if len(args) == 0 {
		args = []string{"now", "--yes"}
	}
	p := f.start("rotate", args...)
	call := p.reach(hold)
	p.Kill()
	hold.Drop()
	return call
}

func (p *process) wait() outcome {
	p.t.Helper()
	select {
	case <-p.Exited():
	case <-time.After(patience):
		p.t.Fatalf("%s still runs after %s", p.name, patience)
	}
	return outcome{p.Wait(), p.t, p.name}
}

// reach waits until the hold has caught its call, while the program runs.
func (p *process) reach(hold *proxy.Hold) (call proxy.Call) {
	p.t.Helper()
	select {
	case call = <-hold.Reached():
	case <-p.Exited():
		p.t.Fatalf("%s exited with %d before the awaited call", p.name, p.Wait().Code)
	case <-time.After(patience):
		p.t.Fatalf("%s did not make the awaited call in %s", p.name, patience)
	}
	return call
}

// until waits for a condition, while the program runs.
func (p *process) until(what string, holds func() bool) {
	p.t.Helper()
	deadline := time.After(patience)
	for !holds() {
		select {
		case <-time.After(250 * time.Millisecond):
		case <-deadline:
			p.t.Fatalf("waited %s for %s", patience, what)
		case <-p.Exited():
			if !holds() {
				p.t.Fatalf("%s exited with %d before %s", p.name, p.Wait().Code, what)
			}
		}
	}
}

func (p *process) untilOutput(text string) {
	p.t.Helper()
	p.until("it printed "+text, func() bool { return strings.Contains(p.Output(), text) })
}

// wantExit ends the test on any other code. The output of every program is logged then.
func (o outcome) wantExit(code int) outcome {
	o.t.Helper()
	if o.Code != code {
		o.t.Fatalf("%s exited with %d, want %d", o.name, o.Code, code)
	}
	return o
}

func (o outcome) wantOutput(texts ...string) outcome {
	o.t.Helper()
	for _, text := range texts {
		if !strings.Contains(o.Output, text) {
			o.t.Errorf("%s did not print %q", o.name, text)
		}
	}
	return o
}

// onlyFleet decodes a command's report, which is a list of fleets.
func onlyFleet[T any](o outcome) T {
	o.t.Helper()
	var fleets []T
	if noError(o.t, json.Unmarshal([]byte(o.Stdout), &fleets)); len(fleets) != 1 {
		o.t.Fatalf("%s reported on %d fleets, want 1", o.name, len(fleets))
	}
	return fleets[0]
}

// lastEvent decodes how a run with --json has ended.
func (o outcome) lastEvent() (end event.Event) {
	o.t.Helper()
	lines := strings.Split(strings.TrimSpace(o.Stdout), "\n")
	noError(o.t, json.Unmarshal([]byte(lines[len(lines)-1]), &end))
	return end
}
