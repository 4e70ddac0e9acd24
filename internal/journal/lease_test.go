package journal_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rotatord/rotatord/internal/journal"
)

const period = 60 * time.Second

var errNetwork = errors.New("connection reset")

// memory is a shared backend for tests on virtual time. Like S3, it derives
// versions from content.
type memory struct {
	mu        sync.Mutex
	documents map[string]string
}

func (m *memory) Path(name string) string { return "memory:" + name }

func (m *memory) Get(_ context.Context, name string) ([]byte, journal.Version, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return []byte(m.documents[name]), journal.Version(m.documents[name]), nil
}

func (m *memory) Put(_ context.Context, name string, content []byte, replaces journal.Version) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if journal.Version(m.documents[name]) != replaces {
		return journal.ErrConflict
	}
	if m.documents == nil {
		m.documents = map[string]string{}
	}
	m.documents[name] = string(content)
	return nil
}

// faults are what is wrong with a host's network.
type faults struct {
	noReads, noWrites bool
	noAnswers         bool // writes arrive, and seem to fail
	there, back       time.Duration
}

// host is one process's way to a shared backend.
type host struct {
	*memory
	store *journal.Store
	mu    sync.Mutex
	now   faults
}

func newHost(t *testing.T, m *memory, period time.Duration) *host {
	h := &host{memory: m}
	h.store = must(journal.OpenShared(h, period, t.TempDir()))
	return h
}

func (h *host) suffer(f faults) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.now = f
}

func (h *host) faults() faults {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.now
}

func (h *host) Get(ctx context.Context, name string) ([]byte, journal.Version, error) {
	if h.faults().noReads {
		return nil, "", errNetwork
	}
	return h.memory.Get(ctx, name)
}

func (h *host) Put(ctx context.Context, name string, content []byte, replaces journal.Version) error {
	f := h.faults()
	if f.noWrites {
		return errNetwork
	}
	time.Sleep(f.there)
	err := h.memory.Put(ctx, name, content, replaces)
	time.Sleep(f.back)
	if f.noAnswers {
		return errNetwork
	}
	return err
}

var offline = faults{noReads: true, noWrites: true}

// withHolder starts a test at the moment that host a has taken the lease.
func withHolder(t *testing.T, test func(t *testing.T, a, b *host, lease *journal.Lease, start time.Time)) {
	synctest.Test(t, func(t *testing.T) {
		m := &memory{}
		a, b := newHost(t, m, period), newHost(t, m, period/4)
		lease := must(a.store.Lock(t.Context(), "state", "a"))
		defer func() { _ = lease.Release() }() // a may be offline
		test(t, a, b, lease, time.Now())
	})
}

func TestARenewedLeaseIsBusyAtTheFirstRenewal(t *testing.T) {
	withHolder(t, func(t *testing.T, _, b *host, lease *journal.Lease, _ time.Time) {
		time.Sleep(time.Hour + time.Second)
		ok(t, lease.Context().Err())

		start, told := time.Now(), ""
		_, err := b.store.Lock(t.Context(), "state", "b", func(holder string, wait time.Duration) { told = holder + " " + wait.String() })
		same(t, holderIn(err), "a")
		same(t, told, "a 1m0s")
		same(t, time.Since(start) <= 12*time.Second, true)
	})
}

func TestTheLeaseEndsAtTwoThirdsFromBeforeTheLastRenewal(t *testing.T) {
	for name, then := range map[string]faults{"offline": offline, "hanging": {there: time.Hour}} {
		t.Run(name, func(t *testing.T) {
			withHolder(t, func(t *testing.T, a, _ *host, lease *journal.Lease, start time.Time) {
				a.suffer(faults{back: 7 * time.Second}) // the renewal leaves at 10s, and is answered at 17s
				time.Sleep(18 * time.Second)
				a.suffer(then)
				until, _ := lease.Until()
				same(t, until.Sub(start), 10*time.Second+period*2/3)
				<-lease.Context().Done()
				same(t, time.Since(start), 10*time.Second+period*2/3)
				is(t, context.Cause(lease.Context()), journal.ErrLeaseLost)
			})
		})
	}
}

func TestEachRenewalIsToldAtOnce(t *testing.T) {
	withHolder(t, func(t *testing.T, _, _ *host, lease *journal.Lease, start time.Time) {
		for _, at := range []time.Duration{10 * time.Second, 20 * time.Second} {
			_, renewed := lease.Until()
			select {
			case <-renewed:
			case <-time.After(period):
			}
			until, _ := lease.Until()
			same(t, time.Since(start), at)
			same(t, until.Sub(start), at+period*2/3)
		}
	})
}

func TestALeaseSurvivesShortOutagesAndLostAnswers(t *testing.T) {
	withHolder(t, func(t *testing.T, a, _ *host, lease *journal.Lease, _ time.Time) {
		a.suffer(offline)
		time.Sleep(25 * time.Second)
		a.suffer(faults{noAnswers: true})
		time.Sleep(time.Hour)
		ok(t, lease.Context().Err())
	})
}

func TestARenewalOfUnknownOutcomeDoesNotCostTheLease(t *testing.T) {
	withHolder(t, func(t *testing.T, a, _ *host, lease *journal.Lease, _ time.Time) {
		a.suffer(faults{noAnswers: true, back: 2 * time.Second})
		time.Sleep(11 * time.Second)
		a.suffer(offline)
		time.Sleep(4 * time.Second)
		a.suffer(faults{})
		time.Sleep(time.Hour)
		ok(t, lease.Context().Err())
	})
}

func TestOneWatcherTakesOverAfterTheHoldersOwnPeriod(t *testing.T) {
	withHolder(t, func(t *testing.T, a, b *host, lease *journal.Lease, start time.Time) {
		a.suffer(offline)
		leases := make(chan *journal.Lease)
		for range 3 {
			go func() {
				next, err := b.store.Lock(t.Context(), "state", "b")
				if err != nil && holderIn(err) != "b" {
					t.Error(err)
				}
				leases <- next
			}()
		}
		var winners []*journal.Lease
		for range 3 {
			if next := <-leases; next != nil {
				winners = append(winners, next)
			}
		}
		same(t, len(winners), 1)
		same(t, winners[0].TakenFrom(), "a")
		same(t, time.Since(start), period)
		is(t, context.Cause(lease.Context()), journal.ErrLeaseLost)

		a.suffer(faults{})
		ok(t, lease.Release()) // and it must not free its successor's lease
		time.Sleep(period)
		ok(t, winners[0].Context().Err())
		ok(t, winners[0].Release())
	})
}

func TestAReleaseEndsTheWatch(t *testing.T) {
	withHolder(t, func(t *testing.T, _, b *host, lease *journal.Lease, start time.Time) {
		time.AfterFunc(time.Second, func() { _ = lease.Release() })
		next := must(b.store.Lock(t.Context(), "state", "b"))
		same(t, next.TakenFrom(), "")
		ok(t, next.Release())
		same(t, time.Since(start), 3*time.Second)
	})
}

func TestTheWatchCanBeInterrupted(t *testing.T) {
	withHolder(t, func(t *testing.T, _, b *host, _ *journal.Lease, start time.Time) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		is(t, errOf(b.store.Lock(ctx, "state", "b")), context.DeadlineExceeded)
		same(t, time.Since(start), time.Second)
	})
}

func TestACancelledHolderKeepsTheLeaseUntilItReleases(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHost(t, &memory{}, period)
		ctx, cancel := context.WithCancel(t.Context())
		lease := must(h.store.Lock(ctx, "state", "a"))
		cancel()
		time.Sleep(time.Hour)
		same(t, holderIn(errOf(h.store.Lock(t.Context(), "state", "b"))), "a")
		ok(t, lease.Release())
	})
}

func TestADamagedLeaseStopsItsHolderAndIsWatchedOut(t *testing.T) {
	withHolder(t, func(t *testing.T, a, _ *host, lease *journal.Lease, start time.Time) {
		for name := range a.documents {
			plant(t, a.memory, name, "{")
		}
		ok(t, must(a.store.Lock(t.Context(), "state", "b")).Release())
		same(t, time.Since(start), period)
		is(t, context.Cause(lease.Context()), journal.ErrLeaseLost)
	})
}

func TestAFormerHolderCannotOverwriteItsSuccessor(t *testing.T) {
	withHolder(t, func(t *testing.T, a, b *host, lease *journal.Lease, _ time.Time) {
		stubborn := context.WithoutCancel(lease.Context())
		former, successor := a.store.Fleet("db"), b.store.Fleet("db")
		ok(t, former.Save(stubborn, &journal.Rotation{ID: "r1"}))

		// One write is held up on its way, and arrives after the takeover.
		a.suffer(faults{there: 5 * period})
		late := make(chan error)
		go func() { late <- former.Save(stubborn, &journal.Rotation{ID: "late"}) }()
		synctest.Wait()
		a.suffer(offline)

		next := must(b.store.Lock(t.Context(), "state", "b"))
		ok(t, successor.Save(next.Context(), &journal.Rotation{ID: "r1"})) // the same data again
		a.suffer(faults{})
		is(t, <-late, journal.ErrLeaseLost)
		is(t, former.Save(stubborn, nil), journal.ErrLeaseLost)
		is(t, former.Record(stubborn, journal.Entry{}), journal.ErrLeaseLost)
		same(t, must(successor.Load(next.Context())).ID, "r1")
		ok(t, next.Release())
	})
}
