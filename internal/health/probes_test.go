package health

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/rotation/decide"
)

var subject = decide.Subject{
	Member:        "a; $(echo no)",
	Instance:      inventory.Instance{ID: "i-2", AMI: "ami-2", PrivateIP: "127.0.0.1"},
	VolumeIDs:     []string{"vol-1", "vol-2"},
	OldInstanceID: "i-1",
}

var subjectEnv = []string{
	"ROTATORD_AMI=ami-2", "ROTATORD_FLEET=db", "ROTATORD_INSTANCE_ID=i-2", "ROTATORD_MEMBER=a; $(echo no)",
	"ROTATORD_OLD_INSTANCE_ID=i-1", "ROTATORD_OLD_PRIVATE_IP=", "ROTATORD_PEERS=[]", "ROTATORD_PRIVATE_IP=127.0.0.1", "ROTATORD_VOLUME_IDS=vol-1 vol-2",
}

func sh(script string) []string { return []string{"sh", "-c", script} }

func shellCheck(name, script string) config.Check {
	return config.Check{Name: name, Command: sh(script), Timeout: time.Minute}
}

func probesOf(dir string, checks ...config.Check) *Probes {
	return New(config.Fleet{Name: "db", Health: config.Health{Checks: checks}}, dir, nil)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func contents(t *testing.T, dir, name string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(dir, name))
	must(t, err)
	return string(data)
}

// wantError expects an error that mentions want, or no error if want is empty.
func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
		t.Errorf("got error %v, want %q", err, want)
	}
}

func TestACommandRunsBesideTheSettingsWithTheMemberInItsEnvironment(t *testing.T) {
	t.Setenv("ROTATORD_OLD_PRIVATE_IP", "inherited")
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "check.sh"), []byte("#!/bin/sh\nenv >seen\n"), 0o700))
	must(t, probesOf(dir, config.Check{Command: []string{"./check.sh"}, Timeout: time.Minute}).firstFailure(t.Context(), subject))
	seen := strings.Split(contents(t, dir, "seen"), "\n")
	for _, want := range append(subjectEnv, "PATH="+os.Getenv("PATH")) {
		if !slices.Contains(seen, want) {
			t.Errorf("the environment lacks %s", want)
		}
	}
}

func TestReadOnlyProbesLeaveOutOnlyRunCommand(t *testing.T) {
	// There is no remote, so running the first would panic.
	probes := probesOf(t.TempDir(), config.Check{Name: "mounted", SSM: []string{"true"}}, shellCheck("quorum", "false"))
	wantError(t, probes.ReadOnly().firstFailure(t.Context(), subject), `check "quorum"`)
	if first := probes.fleet.Health.Checks[0].Name; first != "mounted" {
		t.Errorf("the fleet's own checks now start with %q", first)
	}
}

func TestCheckReturnsTheFirstFailure(t *testing.T) {
	probes := probesOf(t.TempDir(), shellCheck("up", "true"), shellCheck("quorum", "echo 1 of 3; echo lost >&2; exit 2"), shellCheck("later", "false"))
	wantError(t, probes.firstFailure(t.Context(), subject), `check "quorum": sh: exit status 2: 1 of 3 | lost`)
}

func TestAMissingProgramIsNamedWithoutItsArguments(t *testing.T) {
	err := probesOf(t.TempDir(), config.Check{Command: []string{"./absent.sh", "hunter2"}, Timeout: time.Minute}).firstFailure(t.Context(), subject)
	wantError(t, err, "./absent.sh: no such file")
	if err != nil && strings.Contains(err.Error(), "hunter2") {
		t.Errorf("the error quotes an argument: %v", err)
	}
}

func TestConcurrentChecksKeepTheirMembersApart(t *testing.T) {
	probes := probesOf(t.TempDir(), shellCheck("who", `echo "<$ROTATORD_MEMBER>"; false`))
	var wg sync.WaitGroup
	for i := range 20 {
		key := strconv.Itoa(i)
		wg.Go(func() { wantError(t, probes.firstFailure(t.Context(), decide.Subject{Member: key}), "<"+key+">") })
	}
	wg.Wait()
}

func TestATimeoutIsNotTheCallersDeadline(t *testing.T) {
	err := probesOf(t.TempDir(), config.Check{Command: []string{"sleep", "60"}, Timeout: 20 * time.Millisecond}).firstFailure(t.Context(), subject)
	wantError(t, err, "sleep: timed out after 20ms")
	if errors.Is(err, context.DeadlineExceeded) {
		t.Error("the error passes for the end of the caller's context")
	}
}

func TestTheWholeProcessGroupIsEnded(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	must(t, syscall.Mkfifo(filepath.Join(dir, "alive"), 0o600))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	result := make(chan error, 1)
	go func() {
		result <- probesOf(dir, shellCheck("stubborn", `(trap '' TERM; exec sleep 60 >alive) & wait`)).firstFailure(ctx, subject)
	}()

	// The pipe opens once the grandchild ignores SIGTERM, and ends with it.
	alive, err := os.Open(filepath.Join(dir, "alive"))
	must(t, err)
	must(t, alive.SetReadDeadline(time.Now().Add(30*time.Second)))
	cancel()
	if _, err := io.ReadAll(alive); err != nil {
		t.Errorf("the grandchild lives on: %v", err)
	}
	must(t, alive.Close())
	if err := <-result; !errors.Is(err, context.Canceled) {
		t.Errorf("got error %v", err)
	}
}

func TestACommandMayLeaveSomethingRunning(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	must(t, probesOf(dir, shellCheck("tunnel", "sleep 60 & printf $! >pid")).firstFailure(t.Context(), subject))
	pid, err := strconv.Atoi(contents(t, dir, "pid"))
	must(t, err)
	must(t, syscall.Kill(pid, syscall.SIGKILL))
}

func TestHooksOfOnePointRunInOrderUpToAFailure(t *testing.T) {
	dir := t.TempDir()
	hook := func(point config.HookPoint, script string) config.Hook {
		return config.Hook{Point: point, Command: sh(script), Timeout: time.Minute}
	}
	probes := New(config.Fleet{Hooks: []config.Hook{
		hook(config.BeforeStop, "printf 1 >>ran"),
		hook(config.AfterAttach, "printf x >>ran"),
		hook(config.BeforeStop, "printf 2 >>ran; exit 4"),
		hook(config.BeforeStop, "printf 3 >>ran"),
	}}, dir, nil)
	must(t, probes.Hook(t.Context(), config.AfterHealthy, subject))
	wantError(t, probes.Hook(t.Context(), config.BeforeStop, subject), `hook "before_stop": sh: exit status 4`)
	if got := contents(t, dir, "ran"); got != "12" {
		t.Errorf("ran %q", got)
	}
}

type failingRemote struct {
	instanceID    string
	env, commands []string
	timeout       time.Duration
}

func (r *failingRemote) RunCommand(_ context.Context, instanceID, _ string, env, commands []string, timeout time.Duration) (string, error) {
	*r = failingRemote{instanceID, slices.Sorted(slices.Values(env)), commands, timeout}
	return "\x1b[31mnot mounted\x1b[0m\n", errors.New("exit status 1")
}

func TestSSMCommandsGoToTheMember(t *testing.T) {
	commands := []string{"mountpoint -q /data"}
	remote := &failingRemote{}
	probes := New(config.Fleet{
		Name:   "db",
		Health: config.Health{Checks: []config.Check{{Name: "mounted", SSM: commands, Timeout: time.Minute}}},
		Hooks:  []config.Hook{{Point: config.AfterAttach, SSM: commands, Timeout: time.Hour}},
	}, t.TempDir(), remote)

	wantError(t, probes.firstFailure(t.Context(), subject), `check "mounted": exit status 1: not mounted`)
	wantError(t, probes.Hook(t.Context(), config.AfterAttach, subject), `hook "after_attach": exit status 1: not mounted`)
	if remote.instanceID != "i-2" || remote.timeout != time.Hour || !slices.Equal(remote.env, subjectEnv) || !slices.Equal(remote.commands, commands) {
		t.Errorf("sent %+v", remote)
	}
}

func TestLast(t *testing.T) {
	for name, c := range map[string]struct {
		command []string
		keys    []string
		want    string
	}{
		"none":     {nil, nil, ""},
		"keys":     {sh(`echo warning >&2; printf ' a \r\n\n%s/b c' "$ROTATORD_FLEET"`), []string{"a", "db/b c"}, ""},
		"failure":  {sh("echo a; echo no leader >&2; exit 1"), nil, "last_command: sh: exit status 1: no leader"},
		"too much": {sh("yes | head -c 1100000"), nil, "printed more than 1 MiB"},
	} {
		keys, err := New(config.Fleet{Name: "db", Rollout: config.Rollout{LastCommand: c.command}}, t.TempDir(), nil).Last(t.Context())
		wantError(t, err, c.want)
		if !slices.Equal(keys, c.keys) {
			t.Errorf("%s: got %q, want %q", name, keys, c.keys)
		}
	}
}

func (p *Probes) firstFailure(ctx context.Context, s decide.Subject) (err error) {
	for _, failed := range p.Check(ctx, s, false) {
		err = errors.Join(err, failed.Err)
	}
	return err
}

func TestAThoroughRoundNamesEveryFailedCheckAndThoseThatNeverRan(t *testing.T) {
	absent := config.Check{Name: "absent", Command: []string{"./absent.sh"}, Timeout: time.Minute}
	probes := probesOf(t.TempDir(), shellCheck("quorum", "false"), shellCheck("up", "true"), absent, shellCheck("typo", "no-such-program"))
	var got []string
	for _, failed := range probes.Check(t.Context(), subject, true) {
		got = append(got, fmt.Sprint(failed.Name, " ", failed.NotRun))
	}
	if want := []string{"quorum false", "absent true", "typo true"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
