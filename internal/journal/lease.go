package journal

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/rotatord/rotatord/internal/clock"
)

// How often in a period a lease is renewed, and a foreign one is looked at.
const (
	renewalsPerPeriod = 6
	looksPerPeriod    = 20
)

var errNoPeriod = errors.New("the lease of a shared store must be longer than zero")

// claim is a lease as it is saved. It holds no time of day: each side measures
// durations on its own monotonic clock.
type claim struct {
	State  string        `json:"state"`
	Holder string        `json:"holder,omitempty"`
	Token  string        `json:"token,omitempty"` // empty: the lease is free
	Period time.Duration `json:"period_ns,omitempty"`
}

// sharedLease is one process's hold on a lease in a shared store.
type sharedLease struct {
	doc  document[claim]
	mine claim
	// ousted is the holder whose lease ran out before acquire took it.
	ousted string
	term   atomic.Pointer[term]
}

// term is when the holder has to have stopped, unless it renews first.
type term struct {
	until   time.Time
	renewed chan struct{} // closed once another term has replaced this one
}

func newSharedLease(doc document[claim], stateKey, holder string, period time.Duration) *sharedLease {
	return &sharedLease{doc: doc, mine: claim{State: stateKey, Holder: holder, Token: rand.Text(), Period: period}}
}

// trusted is how long a holder acts after sending a write that succeeded.
// Others wait a whole period after seeing it, which leaves a third to stop in.
func (t *sharedLease) trusted() time.Duration { return t.mine.Period * 2 / 3 }

// trustFrom starts a new term with a write that was sent at that time, and returns what is left of it.
func (t *sharedLease) trustFrom(sent time.Time) time.Duration {
	next := &term{sent.Add(t.trusted()), make(chan struct{})}
	if last := t.term.Swap(next); last != nil {
		close(last.renewed)
	}
	return time.Until(next.until)
}

// acquire returns the moment from which the lease counts.
func (t *sharedLease) acquire(ctx context.Context, waiting []Waiting) (time.Time, error) {
	found, err := t.doc.read(ctx)
	if errors.Is(err, ErrTorn) {
		// A holder cannot renew a damaged lease, but may trust it a while longer.
		found.value, err = claim{Holder: "an unknown holder", Token: "unknown"}, nil
	}
	if err == nil && found.value.Token != "" {
		found, err = t.watch(ctx, found, waiting)
	}
	if err != nil {
		return time.Time{}, err
	}
	t.ousted = found.value.Holder

	sent := time.Now()
	bounded, cancel := context.WithTimeout(ctx, t.trusted())
	defer cancel()
	err = t.doc.write(bounded, t.mine, found.version)
	if errors.Is(err, ErrConflict) {
		winner, _ := t.doc.read(ctx) // only for the name
		err = busy(winner.value)
	}
	return sent, err
}

func busy(c claim) error { return &BusyError{Holder: cmp.Or(c.Holder, "another host")} }

// watch returns the lease once it is free, or has stood still for its holder's period.
func (t *sharedLease) watch(ctx context.Context, first snapshot[claim], waiting []Waiting) (snapshot[claim], error) {
	period := first.value.Period
	if period <= 0 {
		period = t.mine.Period
	}
	for _, tell := range waiting {
		if tell != nil {
			tell(first.value.Holder, period)
		}
	}
	for deadline := time.Now().Add(period); time.Now().Before(deadline); {
		if clock.Sleep(ctx, min(period/looksPerPeriod, time.Until(deadline))) != nil {
			return first, ctx.Err()
		}
		now, err := t.doc.read(ctx)
		switch {
		case now.version == first.version:
		case err != nil:
			return now, err
		case now.version == "":
			// Removed by hand. Its holder may not have noticed, so sit out the period.
			first.version = ""
		case now.value.Token == "":
			return now, nil
		default:
			return now, busy(now.value)
		}
	}
	return first, nil
}

// keep renews the lease until surrender is called, and calls lose as soon as
// the lease can no longer be trusted.
func (t *sharedLease) keep(ctx context.Context, since time.Time, lose context.CancelCauseFunc) (surrender func() error) {
	renewing, stop := context.WithCancel(ctx)
	// A timer of its own, so that a renewal that hangs cannot delay the end.
	expiry := time.AfterFunc(t.trustFrom(since), func() {
		lose(fmt.Errorf("%w: %s could not be renewed for %s", ErrLeaseLost, t.doc.path(), t.trusted().Round(time.Millisecond)))
		stop()
	})
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		interval := t.mine.Period / renewalsPerPeriod
		for sent := since; clock.Sleep(renewing, interval-time.Since(sent)) == nil; {
			sent = time.Now()
			switch err := t.rewrite(renewing, t.mine, 2*interval); {
			case err == nil:
				expiry.Reset(t.trustFrom(sent))
			case errors.Is(err, ErrLeaseLost):
				lose(err)
				return
			}
		}
	}()

	return func() error {
		stop()
		<-stopped
		expiry.Stop()
		free := claim{State: t.mine.State}
		err := t.rewrite(ctx, free, t.mine.Period/3)
		if errors.Is(err, ErrConflict) { // with the renewal that stop cut short
			err = t.rewrite(ctx, free, t.mine.Period/3)
		}
		if errors.Is(err, ErrLeaseLost) {
			return nil
		}
		return err
	}
}

// rewrite replaces the claim while it is ours. It reads the version afresh, as
// an earlier write may have succeeded without our learning of it.
func (t *sharedLease) rewrite(ctx context.Context, c claim, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	version, err := t.verify(ctx)
	if err != nil {
		return err
	}
	return t.doc.write(ctx, c, version)
}

// verify asks the store rather than the clock, which stands still while a host is suspended.
func (t *sharedLease) verify(ctx context.Context) (Version, error) {
	found, err := t.doc.read(ctx)
	switch {
	case err != nil && found.version == "":
		return "", err
	case found.value.Token == t.mine.Token:
		return found.version, nil
	case found.value.Token != "":
		return "", fmt.Errorf("%w: %s has taken over", ErrLeaseLost, found.value.Holder)
	}
	return "", fmt.Errorf("%w: %s no longer names this process", ErrLeaseLost, t.doc.path())
}

type leaseKey struct{}

func leaseIn(ctx context.Context) *sharedLease {
	t, _ := ctx.Value(leaseKey{}).(*sharedLease)
	return t
}

// verifyLease fails if ctx derives from a lease that is no longer held.
func verifyLease(ctx context.Context) error {
	t := leaseIn(ctx)
	if t == nil {
		return nil
	}
	_, err := t.verify(ctx)
	return err
}
