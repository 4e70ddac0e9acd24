package step

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rotatord/rotatord/internal/event"
	"github.com/rotatord/rotatord/internal/plain"
	"github.com/rotatord/rotatord/internal/rotation/decide"
)

// errWoken ends a wait so that Next can answer a signal.
var errWoken = fault{decide.Woken, errors.New("asked to stop")}

// await polls until pending has nothing more to name. It looks quickly at
// first, because a member is out of service during most of these waits.
func await(ctx context.Context, t *turn, timeout time.Duration, pending func() (string, error)) error {
	const first, longest = 20 * time.Millisecond, time.Second
	started := t.Clock.Now()
	for pause := first; ; pause = min(2*pause, longest) {
		what, err := pending()
		if err != nil || what == "" {
			return err
		}
		waited := t.Clock.Now().Sub(started)
		if waited >= timeout {
			return needsPerson(fmt.Errorf("gave up after %s of waiting for %s", timeout, what))
		}
		if waited > 2*longest {
			waitingFor(t, what)
		}
		// Minutes into a wait, such as a drain, seconds no longer matter.
		if err := rest(ctx, t, max(pause, min(waited/60, 10*time.Second))); err != nil {
			return err
		}
	}
}

// rest sleeps, and wakes early if a signal can be answered now.
func rest(ctx context.Context, t *turn, d time.Duration) error {
	for ; d > 0; d -= time.Second {
		if signalled(t) && decide.Interruptible(t.Fleet, t.s, t.Seen()) {
			return errWoken
		}
		if err := t.Clock.Sleep(ctx, min(d, time.Second)); err != nil {
			return err
		}
	}
	return nil
}

// waitFor words a wait, and is empty if nothing is pending.
func waitFor(pending []string, what string) string {
	if len(pending) == 0 {
		return ""
	}
	return plain.List(pending) + " " + what
}

func waitingFor(t *turn, what string) {
	if what != t.waiting {
		t.waiting = what
		e := t.run().StepEvent(event.Waiting, "", 0)
		e.Message = "waiting for " + what
		t.emit(e)
	}
}

// callsAtOnce bounds concurrent checks and EC2 calls, well below EC2's burst limits.
const callsAtOnce = 16

// together runs tasks side by side, lets all of them end, and returns the first error.
func (w *World) together(limit int, tasks []func() error) error {
	if w.Serial || len(tasks) == 1 {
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
