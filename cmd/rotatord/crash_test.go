package main

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"strings"
	"sync"
	"syscall"
	"testing"
)

// startDaemon returns a daemon that is ready and may dump its core, and its log.
func startDaemon(t *testing.T) (*exec.Cmd, *bufio.Reader) {
	cmd := exec.CommandContext(t.Context(), "/bin/sh", "-c", `ulimit -c "$(ulimit -H -c)"; exec rotatord daemon`)
	cmd.Dir, cmd.Env = settingsDir(t), append(noAWS(t), "PATH="+os.Getenv("PATH"))
	stderr, err := cmd.StderrPipe()
	must(t, err)
	must(t, cmd.Start())
	log := bufio.NewReader(stderr)
	await(t, log, "ready")
	return cmd, log
}

func TestACrashIsNotTakenForWrongSettings(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGABRT, syscall.SIGQUIT, syscall.SIGSEGV} {
		cmd, log := startDaemon(t)
		must(t, cmd.Process.Signal(signal))
		await(t, log, "goroutine 1 ")
		_, _ = io.Copy(io.Discard, log)
		err := cmd.Wait()
		if status := cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signal() != syscall.SIGABRT || status.CoreDump() {
			t.Errorf("after %v it ended with %v, want SIGABRT and no core", signal, err)
		}
	}
}

func TestRunawaySettingsFailAReloadAndAStart(t *testing.T) {
	cmd, log := startDaemon(t)
	runaway := "fleet \"db\" {\n  schedule = " + strings.Repeat("-", 500_000) + "1\n}\n"
	must(t, os.WriteFile(filepath.Join(cmd.Dir, "rotatord.hcl"), []byte(runaway), 0o644))
	const cause = "rotatord.hcl:2:1014: this expression has more than 1000 operators"

	must(t, cmd.Process.Signal(syscall.SIGHUP))
	await(t, log, cause)
	must(t, cmd.Process.Signal(syscall.SIGTERM))
	must(t, cmd.Wait())

	again := exec.CommandContext(t.Context(), "rotatord", "daemon")
	again.Dir, again.Env = cmd.Dir, cmd.Env
	expect(t, again, 2, cause)
}

func recurse(depth int) int {
	if depth == 0 {
		return 0
	}
	return recurse(depth-1) + 1
}

// The test runs itself, and crashes there.
func TestACrashEndsBySIGABRTWithoutACore(t *testing.T) {
	const variable = "ROTATORD_TEST_CRASH"
	crashes := map[string]func(){
		"panic: in a goroutine":    func() { panic("in a goroutine") },
		"nil pointer dereference":  func() { **new(*int) = 1 },
		"stack overflow":           func() { debug.SetMaxStack(1 << 20); os.Exit(recurse(1 << 30)) },
		"unlock of unlocked mutex": func() { new(sync.Mutex).Unlock() },
	}
	if name := os.Getenv(variable); name != "" {
		abortOnCrash()
		go crashes[name]()
		select {}
	}
	for name := range crashes {
		cmd := exec.Command("/bin/sh", "-c", `ulimit -c "$(ulimit -H -c)"; exec "$0" "$1"`, os.Args[0], "-test.run=^"+t.Name()+"$")
		cmd.Dir, cmd.Env = t.TempDir(), append(os.Environ(), variable+"="+name, "GOTRACEBACK=none")
		out, err := cmd.CombinedOutput()
		if status := cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signal() != syscall.SIGABRT || status.CoreDump() || !strings.Contains(string(out), name) {
			t.Errorf("%s: ended with %v after:\n%.500s", name, err, out)
		}
	}
}
