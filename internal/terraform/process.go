package terraform

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// drainTimeout bounds the wait for output that a process which left the group
// keeps open.
const drainTimeout = 30 * time.Second

// process is one run of a program, in a process group of its own, which keeps
// a terminal's Ctrl-C away from it.
type process struct {
	cmd            *exec.Cmd
	stdout, stderr func(io.Reader)
	// After timeout, if set, the program gets one SIGINT, and grace to act on
	// it. A second signal would make Terraform abandon its state.
	timeout, grace time.Duration
}

// run returns once the whole group is killed and its output is read. The end
// of ctx kills it at once.
func (p process) run(ctx context.Context) (timedOut bool, err error) {
	if ctx.Err() != nil {
		return false, context.Cause(ctx)
	}
	// Pdeathsig fires when the thread that started the child ends, not the process.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	g, err := newGroup()
	if err != nil {
		return false, err
	}
	var out outputs
	defer out.drain()
	defer g.close()

	if p.cmd.Stdout, err = out.pipeTo(p.stdout); err != nil {
		return false, err
	}
	if p.cmd.Stderr, err = out.pipeTo(p.stderr); err != nil {
		return false, err
	}
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: g.leader.Process.Pid}
	dieWithParent(p.cmd.SysProcAttr)
	if err := p.cmd.Start(); err != nil {
		return false, err
	}

	var late atomic.Bool
	var supervisor sync.WaitGroup
	exited := make(chan struct{})
	supervisor.Go(func() {
		var deadline, lastCall <-chan time.Time
		if p.timeout > 0 {
			deadline = time.After(p.timeout)
		}
		for {
			select {
			case <-deadline:
				late.Store(true)
				_ = p.cmd.Process.Signal(os.Interrupt) // fails only if it has just ended
				lastCall = time.After(p.grace)
				continue
			case <-lastCall:
			case <-ctx.Done():
			case <-exited:
				return
			}
			g.kill()
			return
		}
	})
	err = p.cmd.Wait()
	close(exited)
	supervisor.Wait()
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return late.Load(), err
}

// group is a process group whose leader is a shell that kills the group when
// rotatord dies. Pdeathsig reaches Terraform alone, and only on Linux: its
// providers would live on. The leader also keeps the group's id from being
// reused while signals may still be sent to it.
type group struct{ leader *exec.Cmd }

func newGroup() (group, error) {
	leader := exec.Command("/bin/sh", "-c", "read -r _; kill -s KILL 0")
	leader.Env = []string{}
	leader.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	// The pipe stays open until Wait closes it, or the kernel does.
	_, err := leader.StdinPipe()
	if err == nil {
		err = leader.Start()
	}
	if err != nil {
		return group{}, fmt.Errorf("starting a process group: %w", err)
	}
	return group{leader}, nil
}

func (g group) kill() {
	_ = syscall.Kill(-g.leader.Process.Pid, syscall.SIGKILL) // fails only if nothing is left to kill
}

func (g group) close() {
	g.kill()
	_ = g.leader.Wait() // reports the kill
}

// outputs reads a child's streams. With the pipes of os/exec, Wait would wait
// for every grandchild that holds one, and those are killed only after it.
type outputs struct {
	readEnds, writeEnds []*os.File
	readers             sync.WaitGroup
}

func (o *outputs) pipeTo(read func(io.Reader)) (*os.File, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	o.readEnds, o.writeEnds = append(o.readEnds, r), append(o.writeEnds, w)
	o.readers.Go(func() {
		read(r)
		// A reader that stopped early must not block the child.
		_, _ = io.Copy(io.Discard, r)
		_ = r.Close()
	})
	return w, nil
}

func (o *outputs) drain() {
	for i, w := range o.writeEnds {
		_ = w.Close()
		_ = o.readEnds[i].SetReadDeadline(time.Now().Add(drainTimeout)) // fails if it is read and closed already
	}
	o.readers.Wait()
}

// eachLine has no limit on a line's length: one line may hold a whole state.
func eachLine(use func(line []byte)) func(io.Reader) {
	return func(r io.Reader) {
		lines := bufio.NewReader(r)
		for {
			line, err := lines.ReadBytes('\n')
			if len(line) > 0 {
				use(line)
			}
			if err != nil {
				return
			}
		}
	}
}

// exitedByItself tells a program's own verdict from a kill or a failure to start.
func exitedByItself(err error) bool {
	exit, ok := errors.AsType[*exec.ExitError](err)
	return ok && exit.Exited()
}
