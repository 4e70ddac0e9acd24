package terraform

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rotatord/rotatord/internal/rotation/port"
)

// withProvider starts a child that outlives its parent, and notes both ids.
const withProvider = `sleep 600 & echo $$ $! >pids.tmp; mv pids.tmp pids; wait`

func (f *fake) awaitPIDs() []string {
	eventually(f.t, "the script runs", func() bool { return f.read("pids") != "" })
	return strings.Fields(f.read("pids"))
}

func awaitGone(t *testing.T, pids []string) {
	t.Helper()
	for _, pid := range pids {
		eventually(t, "process "+pid+" is gone", func() bool {
			if stat, err := os.ReadFile("/proc/" + pid + "/stat"); err == nil && strings.Contains(string(stat), ") Z ") {
				return true // a container may have nobody to reap an orphan
			}
			id, _ := strconv.Atoi(pid)
			return syscall.Kill(id, 0) != nil
		})
	}
}

func TestEndOfContextKillsTheGroup(t *testing.T) {
	f := newFake(t, "apply*) trap '' INT TERM; "+withProvider+" ;;")
	plan, lost := f.plan(), errors.New("lease lost")
	ctx, cancel := context.WithCancelCause(t.Context())
	done := make(chan error)
	go func() { done <- f.apply(ctx, plan) }()

	pids := f.awaitPIDs()
	id, _ := strconv.Atoi(pids[0])
	if group, err := syscall.Getpgid(id); err != nil || group == syscall.Getpgrp() {
		t.Errorf("a terminal's Ctrl-C would reach the apply: group %d, %v", group, err)
	}
	cancel(lost)
	if err := <-done; !errors.Is(err, lost) {
		t.Errorf("got %v", err)
	}
	awaitGone(t, pids)
}

func TestApplyTimeout(t *testing.T) {
	for name, tt := range map[string]struct {
		then  string
		grace time.Duration
	}{"heeded": {"exit 1", time.Hour}, "ignored": {":", time.Second}} {
		t.Run(name, func(t *testing.T) {
			f := newFake(t, "apply*) trap 'echo INT >>signals; "+tt.then+"' INT; "+withProvider+"; wait; wait ;;",
				func(o *Options) { o.Settings.ApplyTimeout = time.Second })
			f.grace = tt.grace
			if err := f.apply(t.Context(), f.plan()); !errors.Is(err, port.ErrApplyTimeout) {
				t.Errorf("got %v", err)
			}
			if got := f.read("signals"); got != "INT\n" {
				t.Errorf("got the signals %q", got)
			}
			awaitGone(t, f.awaitPIDs())
		})
	}
}

func TestEveryOtherCommandHasADeadlineToo(t *testing.T) {
	f := newFake(t, "*) exec sleep 3600 ;;", func(o *Options) { o.Settings.PlanTimeout = 50 * time.Millisecond })
	f.grace = time.Second
	f.useS3()
	ctx := t.Context()
	_, planErr := f.Plan(ctx, port.PlanRequest{})
	_, stateErr := f.State(ctx)
	for name, err := range map[string]error{
		"plan": planErr, "state pull": stateErr, "state mv": f.Move(ctx, "a.b", "a.c"), "force-unlock": f.Unlock(ctx, "id"), "init": f.EnsureInit(ctx),
	} {
		if text := fmt.Sprint(err); !strings.HasPrefix(text, "terraform "+name+" was stopped after 50ms") || !strings.Contains(text, "plan_timeout") {
			t.Errorf("%s gives %v", name, err)
		}
	}
}
