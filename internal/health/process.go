package health

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"syscall"
	"time"
)

// grace is how long a program has between SIGTERM and SIGKILL, and how long its
// output is awaited once it has exited.
const grace = time.Second

// process is a program on this host. No shell reads its arguments.
type process struct {
	argv           []string
	dir            string
	env            []string // on top of rotatord's own
	stdout, stderr io.Writer
}

// run ends the program's whole process group at the timeout. The group also
// keeps an operator's Ctrl-C from reaching a hook half way through.
func (p process) run(ctx context.Context, timeout time.Duration) error {
	ctx, cancel := within(ctx, timeout)
	defer cancel()

	cmd := exec.CommandContext(ctx, p.argv[0], p.argv[1:]...)
	cmd.Dir = p.dir
	cmd.Env = append(cmd.Environ(), p.env...)
	cmd.Stdout, cmd.Stderr = p.stdout, p.stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) }
	cmd.WaitDelay = grace

	err := cmd.Run()
	// ErrWaitDelay is a success that left something running in the background.
	if err == nil || errors.Is(err, exec.ErrWaitDelay) {
		return nil
	}
	if ctx.Err() != nil && cmd.Process != nil {
		// For children that ignored SIGTERM. It fails when there are none.
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
	}
	// Arguments stay out of the message, since they may hold a password.
	return fmt.Errorf("%s: %w", p.argv[0], reason(ctx, err))
}
