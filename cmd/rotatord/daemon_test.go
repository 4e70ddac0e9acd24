package main

import (
	"bufio"
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"

	"github.com/rotatord/rotatord/internal/daemon/control"
	"github.com/rotatord/rotatord/internal/event"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/image"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/rotation"
)

// scriptedDaemon serves the real socket protocol with answers that a test chooses.
type scriptedDaemon struct {
	control.Service
	dir      string
	findings []guard.Finding
	outcomes map[string]journal.Outcome // a fleet without one never ends
	orders   chan control.Order
}

func (d *scriptedDaemon) Info() control.Info {
	return control.Info{Settings: filepath.Join(d.dir, "rotatord.hcl")}
}

func (d *scriptedDaemon) Start(fleet string, order control.Order, _ string, sink event.Sink) error {
	d.orders <- order
	go func() {
		sink(event.Event{Kind: event.Started, Fleet: fleet, Rotation: "r1"})
		if outcome, ok := d.outcomes[fleet]; ok {
			sink(event.Event{Kind: event.Ended, Fleet: fleet, Outcome: outcome})
		}
	}()
	return nil
}

func (d *scriptedDaemon) Preview(_ context.Context, fleet string, _ rotation.Request) (rotation.Preview, error) {
	return rotation.Preview{
		Fleet: fleet, Target: image.Image{ID: "ami-0bbb"}, Findings: d.findings,
		Batches: [][]rotation.PlannedMember{{{Key: "a", ToAMI: "ami-0bbb"}}},
	}, nil
}

func (d *scriptedDaemon) Snapshots(_ context.Context, fleet string) ([]rotation.Set, error) {
	if fleet != "db" {
		return nil, nil
	}
	return []rotation.Set{{Member: "a", Rotation: "r0", SizeGiB: 8, State: "completed"}}, nil
}

const twoFleets = `
fleet "db" {
  terraform {
    dir       = "."
    instances = ["aws_instance.db[*]"]
    binary    = "./terraform"
  }
  tfvars {
    file = "terraform.tfvars"
    new  = "db_ami"
  }
  image { ssm_parameter = "/golden/db" }
}
fleet "cache" {
  terraform {
    dir       = "."
    instances = ["aws_instance.cache[*]"]
    binary    = "./terraform"
  }
  tfvars {
    file = "terraform.tfvars"
    new  = "cache_ami"
  }
  image { ssm_parameter = "/golden/cache" }
}`

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func settingsDir(t *testing.T) string {
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "rotatord.hcl"), []byte(twoFleets), 0o644))
	return dir
}

func serve(t *testing.T, d *scriptedDaemon) *scriptedDaemon {
	d.dir, d.orders = settingsDir(t), make(chan control.Order, 2)
	socket, err := control.Listen(filepath.Join(d.dir, ".rotatord"))
	must(t, err)
	server := control.NewServer(d)
	go func() { _ = server.Serve(socket) }()
	t.Cleanup(func() { _, _ = server.Close(), socket.Release() })
	return d
}

func rotate(t *testing.T, dir string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), "rotate", args...)
	cmd.Dir, cmd.Env = dir, append(noAWS(t), "PATH="+os.Getenv("PATH"), "TERM=xterm", "NO_COLOR=1")
	return cmd
}

func expect(t *testing.T, cmd *exec.Cmd, code int, text string) {
	t.Helper()
	out, err := cmd.CombinedOutput()
	if codeOf(err) != code || !strings.Contains(string(out), text) {
		t.Errorf("%s: got code %d, want %d and %q in:\n%s", cmd.Args, codeOf(err), code, text, out)
	}
}

// await reads until text has appeared.
func await(t *testing.T, r *bufio.Reader, text string) {
	t.Helper()
	var seen strings.Builder
	for !strings.HasSuffix(seen.String(), text) {
		b, err := r.ReadByte()
		if err != nil {
			t.Fatalf("no %q in:\n%s", text, &seen)
		}
		seen.WriteByte(b)
	}
}

func TestTheWorstFleetDecidesTheExitCode(t *testing.T) {
	for _, c := range []struct {
		db, cache journal.Outcome
		want      int
	}{
		{journal.Finished, journal.UpToDate, 0},
		{journal.Finished, journal.Paused, 4},
		{journal.Refused, journal.Staged, 3},
		{journal.Refused, journal.Invalid, 2},
		{journal.RolledBack, journal.Refused, 1},
		{journal.Finished, "from-a-later-release", 1},
	} {
		d := serve(t, &scriptedDaemon{outcomes: map[string]journal.Outcome{"db": c.db, "cache": c.cache}})
		expect(t, rotate(t, d.dir, "now", "--yes"), c.want, "cache: rotation r1 started")
	}
}

func TestPlanExits3OnAnErrorButNotOnAWarning(t *testing.T) {
	warned := serve(t, &scriptedDaemon{findings: []guard.Finding{{Name: "risky", Warning: true}}})
	expect(t, rotate(t, warned.dir, "plan", "db"), 0, "warning risky")
	refused := serve(t, &scriptedDaemon{findings: []guard.Finding{{Name: "lossy"}}})
	expect(t, rotate(t, refused.dir, "plan", "db", "--json"), 3, `"dependents":[],"pending":[],"findings":[{"name":"lossy"`)
}

func TestOnlyAYesStartsTheRun(t *testing.T) {
	for _, verb := range []string{"now", "rollback"} {
		for typed, starts := range map[string]bool{"y\n": true, " YES\n": true, "\n": false, "yep\n": false, "\x04": false, "\x03": false} {
			d := serve(t, &scriptedDaemon{outcomes: map[string]journal.Outcome{"db": journal.Finished}})
			cmd := rotate(t, d.dir, verb, "db")
			terminal, err := pty.Start(cmd)
			must(t, err)
			screen := bufio.NewReader(terminal)
			await(t, screen, "Replace 1 member in 1 batch? [y/N] ")
			_, err = terminal.WriteString(typed)
			must(t, err)
			await(t, screen, map[bool]string{true: "db: finished", false: "db: declined"}[starts])
			_, _ = io.Copy(io.Discard, screen) // a terminal ends with an error
			must(t, cmd.Wait())
			must(t, terminal.Close())

			if (len(d.orders) == 1) != starts {
				t.Fatalf("%s, answered %q: %d runs", verb, typed, len(d.orders))
			}
			if !starts {
				continue
			}
			if order := <-d.orders; string(order.Verb) != verb || order.Consent == nil || order.Consent.Moves["a"] != "ami-0bbb" {
				t.Errorf("the daemon was not told what was agreed: %+v", order)
			}
		}
	}
}

func TestInterruptOnlyStopsFollowingTheDaemon(t *testing.T) {
	d := serve(t, &scriptedDaemon{})
	cmd := rotate(t, d.dir, "now", "--yes", "--batches", "0", "--anytime")
	stdout, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	out := bufio.NewReader(stdout)
	await(t, out, "started")
	must(t, cmd.Process.Signal(os.Interrupt))
	await(t, out, "the daemon goes on")
	if code := codeOf(cmd.Wait()); code != 4 || len(d.orders) != 1 {
		t.Fatalf("exit code %d after %d runs, want 4 after 1", code, len(d.orders))
	}
	if order := <-d.orders; order.Batches == nil || *order.Batches != 0 || !order.Anytime {
		t.Errorf("a flag was lost: %+v", order)
	}
}

func TestReplaceAndRestoreReachTheDaemonAsTyped(t *testing.T) {
	d := serve(t, &scriptedDaemon{outcomes: map[string]journal.Outcome{"db": journal.Finished}})
	for _, typed := range []string{
		"replace db",
		"replace db --member a,b --member c --batches 2 --anytime --ignore-health",
		"restore db --member a",
		"restore db --member a --rotation r0 --ignore-health",
		"rollback db --ignore-health",
	} {
		expect(t, rotate(t, d.dir, strings.Fields(typed+" --yes")...), 0, "db: finished")
		if len(d.orders) == 0 {
			continue
		}
		if got := (<-d.orders).Request("").Command("db"); strings.ReplaceAll(got, "'", "") != "rotate "+typed {
			t.Errorf("%s arrived as %s", typed, got)
		}
	}
}

func TestSnapshotsComeThroughTheDaemon(t *testing.T) {
	d := serve(t, &scriptedDaemon{})
	expect(t, rotate(t, d.dir, "snapshots", "db"), 0, "8 GiB  completed")
	expect(t, rotate(t, d.dir, "snapshots", "--json"), 0, `{"fleet":"cache","sets":[]}`)
}

func TestAClosedStdoutEndsNothing(t *testing.T) {
	d := serve(t, &scriptedDaemon{outcomes: map[string]journal.Outcome{"db": journal.Finished, "cache": journal.Finished}})
	r, w, err := os.Pipe()
	must(t, err)
	must(t, r.Close())
	cmd := rotate(t, d.dir, "now", "--yes")
	cmd.Stdout = w
	must(t, cmd.Run())
	must(t, w.Close())
	if len(d.orders) != 2 {
		t.Errorf("%d fleets ran, want 2", len(d.orders))
	}
}

func TestADaemonOfOtherSettingsIsNotUsed(t *testing.T) {
	d := serve(t, &scriptedDaemon{})
	must(t, os.WriteFile(filepath.Join(d.dir, "staging.hcl"), []byte(twoFleets), 0o644))
	expect(t, rotate(t, d.dir, "now", "db", "--yes", "-c", "staging.hcl"), 2, "a state_dir of its own")
}

func TestAForbiddenSocketIsNoReasonToWorkAlone(t *testing.T) {
	d := serve(t, &scriptedDaemon{})
	must(t, os.Chmod(control.SocketPath(filepath.Join(d.dir, ".rotatord")), 0))
	cmd := rotate(t, d.dir, "history", "db")
	if os.Getuid() == 0 {
		// No mode keeps root out, so a copy of the binary runs as nobody.
		binary, err := os.ReadFile(cmd.Path)
		must(t, err)
		cmd.Path = filepath.Join(d.dir, "rotate")
		must(t, os.WriteFile(cmd.Path, binary, 0o755))
		must(t, os.Chmod(filepath.Dir(d.dir), 0o755))
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	}
	expect(t, cmd, 1, "permission denied; join the group")
}
