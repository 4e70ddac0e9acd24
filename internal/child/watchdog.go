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

// Until returns a context whose programs are killed at the time that until last
// gave, whether or not rotatord is awake to do it. A zero time is no limit.
func Until(ctx context.Context, until func() time.Time) context.Context {
	return context.WithValue(ctx, untilKey{}, until)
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
	fed   bool
	until time.Time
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

// feed tells the watchdog of a group's time, and returns when to do so again.
func (w *watchdog) feed(ctx context.Context, group int) <-chan time.Time {
	var until time.Time
	if ask, limited := ctx.Value(untilKey{}).(func() time.Time); limited {
		until = ask()
	}
	left, line := max(0, time.Until(until)), strconv.Itoa(group)
	if !until.IsZero() {
		line += fmt.Sprintf(" %.3f", left.Seconds())
	}
	if !w.fed || !until.Equal(w.until) {
		w.fed, w.until = true, until
		fmt.Fprintln(w.input, line) // without its watchdog, a program is still ended by its context
	}
	if until.IsZero() {
		return nil
	}
	return time.After(max(left/8, 10*time.Millisecond))
}

func (w *watchdog) dismiss() {
	signalGroup(w.cmd.Process, syscall.SIGKILL)
	_ = w.cmd.Wait() // reports the kill
}
