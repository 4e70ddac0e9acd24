package lab

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/rotatord/rotatord/internal/lab/proxy"
)

// Result is what a program printed and how it ended.
type Result struct {
	Code           int // -1 if a signal ended it
	Stdout, Stderr string
	Output         string // both, as they came
}

// Process is a program in a session of its own. Its descendants stay in that
// session when they change process group or lose their parent, so they can be found.
type Process struct {
	cmd                    *exec.Cmd
	stdout, stderr, output syncBuffer
	exited                 chan struct{} // the program itself has ended
	gone                   chan struct{} // and so have its descendants
}

// Command prepares a program to run in dir with the cloud's environment. A bare
// name is looked up in the cloud's PATH, not the user's.
func (c *Cloud) Command(dir, name string, args ...string) *exec.Cmd {
	cmd := exec.Command("/usr/bin/env", append([]string{name}, args...)...)
	cmd.Dir, cmd.Env = dir, slices.Clone(c.Env)
	if name == string(c.Binary) {
		cmd.Env = append(cmd.Env, "AWS_ACCESS_KEY_ID="+proxy.HandKey)
	}
	return cmd
}

// Start starts cmd. Its output is kept, and also goes to any writers that it has.
// It is killed with its descendants when ctx, the cloud or this program ends.
func (c *Cloud) Start(ctx context.Context, cmd *exec.Cmd) (*Process, error) {
	p := &Process{cmd: cmd, exited: make(chan struct{}), gone: make(chan struct{})}
	cmd.Stdout = io.MultiWriter(&p.stdout, &p.output, orDiscard(cmd.Stdout))
	cmd.Stderr = io.MultiWriter(&p.stderr, &p.output, orDiscard(cmd.Stderr))
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.WaitDelay = time.Second // An orphan may hold the pipes open.
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	fmt.Fprintf(c.lab.lifeline, "+%d\n", p.PID())
	stop := context.AfterFunc(ctx, p.Kill)
	go func() {
		_ = cmd.Wait() // The exit code tells.
		close(p.exited)
		for len(sessionMembers(p.PID())) > 0 {
			time.Sleep(100 * time.Millisecond)
		}
		// From here on the id may be somebody else's.
		fmt.Fprintf(c.lab.lifeline, "-%d\n", p.PID())
		close(p.gone)
		stop()
	}()

	c.mu.Lock()
	defer c.mu.Unlock()
	c.processes = append(c.processes, p)
	return p, nil
}

func orDiscard(w io.Writer) io.Writer {
	if w == nil {
		return io.Discard
	}
	return w
}

// Run runs cmd to its end. An exit code other than zero is no error.
func (c *Cloud) Run(ctx context.Context, cmd *exec.Cmd) (Result, error) {
	p, err := c.Start(ctx, cmd)
	if err != nil {
		return Result{}, err
	}
	return p.Wait(), ctx.Err()
}

// Terraform runs the cloud's binary in dir and returns its standard output.
// Any exit code but zero is an error.
func (c *Cloud) Terraform(ctx context.Context, dir string, args ...string) (string, error) {
	cmd := c.Command(dir, string(c.Binary), args...)
	cmd.Env = append(cmd.Env, "TF_INPUT=0", "TF_IN_AUTOMATION=1", "TF_CLI_ARGS=-no-color")
	r, err := c.Run(ctx, cmd)
	if err == nil && r.Code != 0 {
		err = fmt.Errorf("%s %s: exit code %d\n%s", c.Binary, strings.Join(args, " "), r.Code, r.Output)
	}
	return r.Stdout, err
}

// PID returns the id of the program itself.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Exited is closed when the program has ended.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Output returns what the program has printed so far.
func (p *Process) Output() string { return p.output.String() }

// Wait waits for the program to end.
func (p *Process) Wait() Result {
	<-p.exited
	return Result{p.cmd.ProcessState.ExitCode(), p.stdout.String(), p.stderr.String(), p.output.String()}
}

// Signal signals the program alone, and none of its children.
func (p *Process) Signal(signal os.Signal) error { return p.cmd.Process.Signal(signal) }

// Runs reports whether a program of some name is among its live descendants.
func (p *Process) Runs(name string) bool {
	return slices.ContainsFunc(sessionMembers(p.PID()), func(pid int) bool {
		comm, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", pid)) // It may have ended.
		return strings.TrimSpace(string(comm)) == name
	})
}

// Kill ends the program and its descendants as a power cut would, and waits until they are gone.
func (p *Process) Kill() {
	for {
		select {
		case <-p.gone:
			return
		default:
		}
		// Freeze all first, or a survivor could react to another's death.
		targets := append([]int{-p.PID()}, sessionMembers(p.PID())...)
		for _, signal := range []syscall.Signal{syscall.SIGSTOP, syscall.SIGKILL} {
			for _, pid := range targets {
				_ = syscall.Kill(pid, signal) // It may have ended by itself.
			}
		}
		time.Sleep(20 * time.Millisecond)
	}
}

// sessionMembers lists the live processes of a session. Without /proc it finds
// none, and Kill reaches only the process group.
func sessionMembers(session int) []int {
	var pids []int
	files, _ := filepath.Glob("/proc/[0-9]*/stat") // The pattern is valid.
	for _, file := range files {
		stat, err := os.ReadFile(file)
		if err != nil {
			continue
		}
		// pid (name) state parent group session ...
		fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
		pid, err := strconv.Atoi(filepath.Base(filepath.Dir(file)))
		if err == nil && len(fields) > 3 && fields[0] != "Z" && fields[3] == strconv.Itoa(session) {
			pids = append(pids, pid)
		}
	}
	return pids
}

type syncBuffer struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (b *syncBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.Write(p)
}

func (b *syncBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.String()
}
