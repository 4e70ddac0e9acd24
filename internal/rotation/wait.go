package rotation

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rotatord/rotatord/internal/event"
)

// errStopping ends a wait so that Next can answer a signal.
var errStopping = errors.New("asked to stop")

// await polls until pending has nothing more to name. It looks quickly at
// first, because a member is out of service during most of these waits.
func (r *run) await(ctx context.Context, timeout time.Duration, pending func() (string, error)) error {
	const first, longest = 20 * time.Millisecond, time.Second
	started := r.Clock.Now()
	for pause := first; ; pause = min(2*pause, longest) {
		what, err := pending()
		if err != nil || what == "" {
			return err
		}
		waited := r.Clock.Now().Sub(started)
		if waited >= timeout {
			return stuck(fmt.Errorf("gave up after %s of waiting for %s", timeout, what))
		}
		if waited > 2*longest {
			r.waitingFor(what)
		}
		// Minutes into a wait, such as a drain, seconds no longer matter.
		if err := r.rest(ctx, max(pause, min(waited/60, 10*time.Second))); err != nil {
			return err
		}
	}
}

// rest sleeps, and wakes early if a signal can be answered now.
func (r *run) rest(ctx context.Context, d time.Duration) error {
	for ; d > 0; d -= time.Second {
		if r.stopping() && r.interruptible() {
			return errStopping
		}
		if err := r.Clock.Sleep(ctx, min(d, time.Second)); err != nil {
			return err
		}
	}
	return nil
}

// interruptible reports whether Next would answer a signal during the step in progress.
func (r *run) interruptible() bool {
	if r.rot == nil {
		return false
	}
	seen := r.seen
	seen.Stopping = true
	step := Next(r.Fleet, r.rot, seen).Step
	return step == StepEnd || step == StepUndo
}

func (r *run) waitingFor(what string) {
	if what != r.waiting {
		r.waiting = what
		e := r.stepEvent(event.Waiting, "", 0)
		e.Message = fmt.Sprintf("waiting for %s", what)
		r.emit(e)
	}
}

// callsAtOnce bounds concurrent checks and EC2 calls, well below EC2's burst limits.
const callsAtOnce = 16

// together runs tasks side by side, lets all of them end, and returns the first error.
func (e *Engine) together(limit int, tasks []func() error) error {
	if e.Serial || len(tasks) == 1 {
		var first error
		for _, task := range tasks {
			if err := task(); first == nil {
				first = err
			}
		}
		return first
	}
	var g errgroup.Group
	g.SetLimit(limit)
	for _, task := range tasks {
		g.Go(task)
	}
	return g.Wait()
}
