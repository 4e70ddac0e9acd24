package step

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rotatord/rotatord/internal/event"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/plain"
	"github.com/rotatord/rotatord/internal/rotation/decide"
)

// errWoken ends a wait so that Next can answer a person.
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

// pollEvery is how often a waiting run reads the pending request.
const pollEvery = 2 * time.Second

// rest sleeps, and wakes early if a signal or a pending request can be answered now.
func rest(ctx context.Context, t *turn, d time.Duration) error {
	for ; d > 0; d -= time.Second {
		if woken(ctx, t) {
			return errWoken
		}
		if err := t.Clock.Sleep(ctx, min(d, time.Second)); err != nil {
			return err
		}
	}
	return nil
}

func woken(ctx context.Context, t *turn) bool {
	// A step that has not said that it waits is about to end by itself.
	if t.waiting != "" && t.Clock.Now().Sub(t.polled) >= pollEvery {
		_ = readPending(ctx, t) // the next poll may get through
	}
	o := t.Seen()
	if o.Stopping = signalled(t); t.waiting == "" {
		o.Pending = journal.PendingRequest{}
	}
	p := o.Pending
	if !o.Stopping && !p.Pause && !p.Cancel && !p.Rollback {
		return false
	}
	if decide.Interruptible(t.Fleet, t.s, o, t.Step) {
		return true
	}
	if p.Serial > t.heard && t.Step != decide.StepBake {
		t.heard = p.Serial
		t.warn(p.By + " has asked the rotation to stop, which it does once the batch is back in service")
	}
	return false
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
