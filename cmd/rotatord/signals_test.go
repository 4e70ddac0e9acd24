package main

import (
	"bufio"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
)

func TestEscalate(t *testing.T) {
	for _, c := range []struct {
		signals []os.Signal
		want    []string
	}{
		{nil, nil},
		{[]os.Signal{syscall.SIGTERM}, []string{"stop"}},
		{[]os.Signal{os.Interrupt, os.Interrupt, os.Interrupt}, []string{"stop", "abort"}},
		{[]os.Signal{syscall.SIGHUP, syscall.SIGHUP}, []string{"stop"}},
		{[]os.Signal{syscall.SIGHUP, syscall.SIGTERM}, []string{"stop", "abort"}},
	} {
		synctest.Test(t, func(t *testing.T) {
			signals := make(chan os.Signal, len(c.signals))
			for _, s := range c.signals {
				signals <- s
			}
			var got []string
			go escalate(t.Context(), signals, func() { got = append(got, "stop") }, func() { got = append(got, "abort") })
			synctest.Wait()
			if !slices.Equal(got, c.want) {
				t.Errorf("%v: got %v, want %v", c.signals, got, c.want)
			}
		})
	}
}

func TestTwoSignalsEndARunOfOurOwn(t *testing.T) {
	dir := settingsDir(t)
	started := filepath.Join(dir, "started")
	must(t, syscall.Mkfifo(started, 0o600))
	must(t, os.WriteFile(filepath.Join(dir, "terraform"), []byte("#!/bin/sh\nexec sleep 600 3>started\n"), 0o755))
	must(t, os.WriteFile(filepath.Join(dir, "terraform.tfvars"), []byte(`db_ami = "ami-0123abcd"`), 0o644))

	cmd := rotate(t, dir, "now", "--yes")
	stdout, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	terraform, err := os.Open(started) // returns once Terraform runs
	must(t, err)
	defer func() { _ = terraform.Close() }()

	out := bufio.NewReader(stdout)
	must(t, cmd.Process.Signal(syscall.SIGTERM))
	await(t, out, "Interrupt again to stop at once")
	must(t, cmd.Process.Signal(os.Interrupt))
	await(t, out, "db: interrupted")
	await(t, out, "Next: rotate now db")
	if rest, _ := io.ReadAll(out); strings.Contains(string(rest), "cache") {
		t.Errorf("the next fleet was started:\n%s", rest)
	}
	if code := codeOf(cmd.Wait()); code != 4 {
		t.Errorf("exit code %d, want 4", code)
	}
	_, err = io.ReadAll(terraform) // returns once Terraform is gone
	must(t, err)
}
