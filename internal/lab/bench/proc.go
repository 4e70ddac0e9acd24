package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"time"
)

const (
	clockTick    = 10 * time.Millisecond // the unit of CPU time in /proc
	samplePeriod = 5 * time.Millisecond
)

var errNoField = errors.New("no such field")

// usage is what a process used itself, without its children.
type usage struct {
	cpu  time.Duration
	peak float64 // resident bytes
}

// runMetered runs cmd and returns its output. It reads /proc, because what wait
// reports includes the children, and the memory of this process at the fork.
func runMetered(ctx context.Context, cmd *exec.Cmd) (usage, string, error) {
	var output bytes.Buffer
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &output, &output, time.Second
	if err := cmd.Start(); err != nil {
		return usage{}, "", err
	}
	defer context.AfterFunc(ctx, func() { _ = cmd.Process.Kill() })() // It may have ended by itself.
	used, err := watch(cmd.Process.Pid)
	if exit := cmd.Wait(); err == nil && !cmd.ProcessState.Exited() {
		err = exit
	}
	return used, output.String(), err
}

// watch follows a child to its end. Until it is waited for, it then keeps its
// CPU time but has no memory to report.
func watch(pid int) (used usage, err error) {
	for ; ; time.Sleep(samplePeriod) {
		peak, err := memory(pid, "VmHWM")
		if errors.Is(err, errNoField) {
			break
		} else if err != nil {
			return used, err
		}
		used.peak = peak
	}
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return used, err
	}
	// After the name come the state, ten more fields, and user and system time.
	for _, field := range strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))[11:13] {
		ticks, err := strconv.Atoi(field)
		if err != nil {
			return used, err
		}
		used.cpu += time.Duration(ticks) * clockTick
	}
	return used, nil
}

// memory reads a line of a process's status, such as VmRSS, in bytes.
func memory(pid int, name string) (float64, error) {
	return procBytes(fmt.Sprintf("/proc/%d/status", pid), name)
}

func procBytes(file, name string) (float64, error) {
	value, err := procField(file, name)
	if err != nil {
		return 0, err
	}
	kib, err := strconv.ParseFloat(strings.TrimSuffix(value, " kB"), 64)
	return kib * 1024, err
}

func procField(file, name string) (string, error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return "", err
	}
	for line := range strings.Lines(string(text)) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == name {
			return strings.TrimSpace(value), nil
		}
	}
	return "", fmt.Errorf("%s of %s: %w", name, file, errNoField)
}

func describeMachine() (string, error) {
	model, err := procField("/proc/cpuinfo", "model name")
	if err != nil {
		model = runtime.GOARCH // Not every architecture names its model.
	}
	ram, err := procBytes("/proc/meminfo", "MemTotal")
	if err != nil {
		return "", err
	}
	load, err := os.ReadFile("/proc/loadavg")
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("%d cores (%s), %.0f GiB, Linux, %s. Load average at the start: %s.",
		runtime.NumCPU(), model, ram/(1<<30), runtime.Version(), strings.Fields(string(load))[0]), nil
}
