// Package child runs every program that rotatord starts: Terraform, git, checks
// and hooks. None outlives its run's right to act, even if rotatord is killed or suspended.
package child

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"
)

// Manner is how a program is ended.
type Manner int

const (
	// Terminate sends SIGTERM to the whole group, at the deadline or when the
	// context ends. What a program that succeeds has put in the background lives on.
	Terminate Manner = iota
	// Interrupt is for Terraform. At the deadline it gets one SIGINT, as a second would
	// make it abandon its state. The end of the context kills it at once, and
	// its providers never outlive it.
	Interrupt
)

// Program is one run of a program, in a process group of its own, which keeps a
// terminal's Ctrl-C away from it. No shell reads its arguments.
type Program struct {
	Argv []string
	Dir  string
	Env  []string // nil is rotatord's own
	// NoTerminal keeps it from asking anybody anything.
	NoTerminal bool

	Stdin []byte
	// Stdout and Stderr may stop reading early. Without Stderr, Stdout gets both.
	Stdout, Stderr func(io.Reader)

	Manner Manner
	// Grace is the time from the signal to the kill. Without Timeout there is no deadline.
	Timeout, Grace time.Duration
}

// Into is a Stdout or a Stderr that copies to a writer.
func Into(w io.Writer) func(io.Reader) {
	return func(r io.Reader) { _, _ = io.Copy(w, r) } // what is cut short shows in the program's own result
}

// ErrTimeout is the error of a program that did not end by its deadline.
var ErrTimeout = errors.New("timed out")

// StartError is a program that never ran.
type StartError struct{ Err error }

func (e StartError) Error() string { return e.Err.Error() }
func (e StartError) Unwrap() error { return e.Err }

// Run returns once the program has ended and its output is read. It gives the
// context's cause, ErrTimeout, a StartError or an *exec.ExitError.
func (p Program) Run(ctx context.Context) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	// Pdeathsig fires when the thread that started the child ends, not the process.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	dog, err := startWatchdog()
	if err != nil {
		return StartError{err}
	}
	defer dog.dismiss()
	var out outputs
	cmd, err := p.start(&out)
	if err != nil {
		out.drain(0)
		return StartError{err}
	}

	exited, cut := make(chan struct{}), make(chan error)
	go func() { cut <- p.supervise(ctx, cmd.Process, dog, exited) }()
	if err = cmd.Wait(); errors.Is(err, exec.ErrWaitDelay) {
		err = nil // it did not read all of its input
	}
	close(exited)
	why := <-cut
	if err != nil && ctx.Err() != nil {
		why = context.Cause(ctx)
	}
	if p.Manner == Interrupt || why != nil {
		signalGroup(cmd.Process, syscall.SIGKILL)
	}
	out.drain(min(p.Grace, longestDrain))
	// A script may well answer a signal with exit 0. Terraform does only if it has done all of its work.
	if err == nil && p.Manner == Interrupt {
		return nil
	}
	return cmp.Or(why, err)
}

func (p Program) start(out *outputs) (*exec.Cmd, error) {
	cmd := exec.Command(p.Argv[0], p.Argv[1:]...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = p.Dir, p.Env, p.Grace
	if p.Stdin != nil {
		cmd.Stdin = bytes.NewReader(p.Stdin)
	}
	stdout, err := out.pipeTo(p.Stdout)
	stderr := stdout
	if err == nil && p.Stderr != nil {
		stderr, err = out.pipeTo(p.Stderr)
	}
	if err != nil {
		return nil, err
	}
	cmd.Stdout, cmd.Stderr = stdout, stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: p.NoTerminal, Setpgid: !p.NoTerminal}
	dieWithParent(cmd.SysProcAttr)
	return cmd, cmd.Start()
}

// supervise ends the program when it has to, and returns why.
func (p Program) supervise(ctx context.Context, process *os.Process, dog *watchdog, exited <-chan struct{}) (why error) {
	var deadline, lastCall <-chan time.Time
	if p.Timeout > 0 {
		deadline = time.After(p.Timeout)
	}
	for ended, renewed := ctx.Done(), dog.feed(ctx, process.Pid); ; {
		select {
		case <-renewed:
			renewed = dog.feed(ctx, process.Pid)
		case <-deadline:
			why, lastCall = fmt.Errorf("%w after %s", ErrTimeout, p.Timeout), time.After(p.Grace)
			if p.Manner == Interrupt {
				_ = process.Signal(os.Interrupt) // fails only if it has just ended
			} else {
				signalGroup(process, syscall.SIGTERM)
			}
		case <-ended:
			if why, ended, lastCall = context.Cause(ctx), nil, time.After(0); p.Manner == Terminate {
				lastCall = time.After(p.Grace)
				signalGroup(process, syscall.SIGTERM)
			}
		case <-lastCall:
			signalGroup(process, syscall.SIGKILL)
		case <-exited:
			return why
		}
	}
}

func signalGroup(leader *os.Process, signal syscall.Signal) {
	_ = syscall.Kill(-leader.Pid, signal) // fails only if nothing is left
}
