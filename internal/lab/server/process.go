package server

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// Process is a Server that is a real program.
type Process struct {
	cmd  *exec.Cmd
	gone chan struct{}
}

// Start runs a program in namespaces of its own. There it is not root, which
// databases refuse to be, and nothing that it starts outlives it or this process.
// It has only the variables in env, and appends its output to server.log in dir.
func Start(dir string, env []string, argv ...string) (*Process, error) {
	log, err := os.OpenFile(filepath.Join(dir, "server.log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }()
	// The shell is the namespace's init: a program that is process 1 cannot be ended by a signal that it has no handler for.
	const init = `"$@" & trap 'kill $!; wait $!' TERM; wait $!`
	cmd := exec.Command("unshare", append([]string{
		"--user", "--map-user=65534", "--map-group=65534", "--pid", "--mount-proc", "--fork", "--kill-child", "sh", "-c", init, "init",
	}, argv...)...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, log, log
	cmd.Env = append([]string{"PATH=/usr/bin:/bin", "HOME=" + dir, "AWS_EC2_METADATA_DISABLED=true"}, env...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	dieWithParent(cmd.SysProcAttr)
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &Process{cmd: cmd, gone: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // server.log tells.
		close(p.gone)
	}()
	return p, nil
}

// Stop sends SIGTERM, and kills what is left after as long as systemd would wait.
func (p *Process) Stop() {
	if !p.signal(syscall.SIGTERM, 90*time.Second) {
		p.Kill()
	}
}

// Kill ends the program and all that it has started.
func (p *Process) Kill() {
	for !p.signal(syscall.SIGKILL, 100*time.Millisecond) {
	}
}

// signal signals the namespace's init, and reports whether all is gone in time.
func (p *Process) signal(signal syscall.Signal, wait time.Duration) bool {
	select {
	case <-p.gone: // Its id may be somebody else's by now.
		return true
	default:
	}
	children, _ := os.ReadFile(fmt.Sprintf("/proc/%[1]d/task/%[1]d/children", p.cmd.Process.Pid)) // It may have ended.
	if pid, err := strconv.Atoi(strings.TrimSpace(string(children))); err == nil {
		_ = syscall.Kill(pid, signal) // Likewise.
	}
	select {
	case <-p.gone:
		return true
	case <-time.After(wait):
		return false
	}
}
