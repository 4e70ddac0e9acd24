package health

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"time"

	"github.com/rotatord/rotatord/internal/child"
	"github.com/rotatord/rotatord/internal/rotation/port"
)

// run runs a program on this host, with some variables on top of rotatord's own.
func (p *Probes) run(ctx context.Context, program child.Program, env ...string) error {
	program.Dir, program.Env, program.Grace = p.dir, append(append(os.Environ(), "PWD="+p.dir), env...), time.Second
	err := program.Run(ctx)
	if err == nil {
		return nil
	}
	_, unstarted := errors.AsType[child.StartError](err)
	exit, exited := errors.AsType[*exec.ExitError](err)
	// Arguments stay out of the message, since they may hold a password.
	err = fmt.Errorf("%s: %w", program.Argv[0], err)
	switch {
	case unstarted:
		return port.NotRunError{Err: err}
	case exited:
		return port.Exited(exit.ExitCode(), err)
	}
	return err
}
