package child

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"time"
)

type untilKey struct{}

// Limit says when the right to act ends, and closes renewed once that has
// changed. A zero time is no limit.
type Limit func() (until time.Time, renewed <-chan struct{})

// Until returns a context whose programs are killed at their limit, whether or
// not rotatord is awake to do it.
func Until(ctx context.Context, limit Limit) context.Context {
	return context.WithValue(ctx, untilKey{}, limit)
}

// watchScript reads a process group, and the seconds that it has left if they
// are limited. It kills the group when they run out before the next line, or
// when its input ends, which is when rotatord has died. Pdeathsig would reach
// the program alone, and only on Linux.
const watchScript = `while read -r next seconds; do
	group=$next
	[ -z "$timer" ] || kill -s KILL "$timer"
	timer=
	[ -z "$seconds" ] || { sleep "$seconds" && kill -s KILL -- "-$group" & timer=$!; }
done
[ -z "$group" ] || kill -s KILL -- "-$group"
kill -s KILL 0`

// watchdog is a process of its own, so that it goes on while rotatord is stopped.
type watchdog struct {
	cmd   *exec.Cmd
	input io.Writer
}

func startWatchdog() (*watchdog, error) {
	cmd := exec.Command("/bin/sh", "-c", watchScript)
	cmd.Env = []string{"PATH=/usr/bin:/bin:" + os.Getenv("PATH")}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	input, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("starting a watchdog: %w", err)
	}
	return &watchdog{cmd: cmd, input: input}, nil
}

// feed tells the watchdog of a group's time, and returns when to do so again. A
// watchdog that heard of a renewal late would kill a program that may still act.
func (w *watchdog) feed(ctx context.Context, group int) (renewed <-chan struct{}) {
	var until time.Time
	if limit, limited := ctx.Value(untilKey{}).(Limit); limited {
		until, renewed = limit()
	}
	line := strconv.Itoa(group)
	if !until.IsZero() {
		line += fmt.Sprintf(" %.3f", max(0, time.Until(until)).Seconds())
	}
	fmt.Fprintln(w.input, line) // without its watchdog, a program is still ended by its context
	return renewed
}

func (w *watchdog) dismiss() {
	signalGroup(w.cmd.Process, syscall.SIGKILL)
	_ = w.cmd.Wait() // reports the kill
}
