package daemon

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/rotatord/rotatord/internal/daemon/control"
	"github.com/rotatord/rotatord/internal/event"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/rotation"
)

// These tests run in virtual time, which begins on Saturday at 00:00 UTC.

const (
	daily  = `schedule = "0 3 * * *"`
	hourly = `schedule = "30 * * * *"`
	window = "window {\nfrom = \"05:00\"\nto = \"06:00\"\n}"
)

func virtual(t *testing.T, test func(*testing.T, *fakeFleets)) {
	synctest.Test(t, func(t *testing.T) { test(t, newFleets(t)) })
}

// begin starts a daemon without its sockets.
func (f *fakeFleets) begin(settings ...string) *daemon {
	f.writeSettings(settings...)
	d := newDaemon(f.t.Context(), f.options(zap.NewNop()))
	cfg, err := d.opts.Load()
	must(f.t, err)
	must(f.t, d.use(cfg))
	f.t.Cleanup(d.drain)
	return d
}

// expect lets time pass, and compares all the runs so far.
func (f *fakeFleets) expect(wait time.Duration, want ...string) {
	f.t.Helper()
	time.Sleep(wait)
	synctest.Wait()
	got := f.recorded()
	slices.Sort(got)
	slices.Sort(want)
	if !slices.Equal(got, want) {
		f.t.Fatalf("got  %q\nwant %q", got, want)
	}
}

// order starts a person's run, whose events come through the channel.
func order(t *testing.T, d *daemon, fleet string, o control.Order) <-chan event.Event {
	events := make(chan event.Event, 100)
	must(t, service{d}.Start(fleet, o, "ops", func(e event.Event) { events <- e }))
	return events
}

func outcome(events <-chan event.Event) journal.Outcome {
	for {
		if e := <-events; e.Kind == event.Ended {
			return e.Outcome
		}
	}
}

func taking(d time.Duration) func(string, rotation.Request, event.Sink) journal.Outcome {
	return func(_ string, req rotation.Request, sink event.Sink) journal.Outcome {
		sink(event.Event{Kind: event.Started})
		select {
		case <-time.After(d):
			return journal.Finished
		case <-req.Stop:
			return journal.Interrupted
		}
	}
}

func TestTicksFollowTheScheduleAndMissedOnesAreMadeUpOnce(t *testing.T) {
	virtual(t, func(t *testing.T, f *fakeFleets) {
		for name, ago := range map[string]time.Duration{"missed": 100 * time.Hour, "fresh": time.Hour, "manual": 100 * time.Hour, "future": -100 * time.Hour} {
			must(t, f.store.Fleet(name).SetLastSeen(t.Context(), journal.LastSeen{Checked: time.Now().Add(-ago)}))
		}
		f.begin(fleet("missed", daily), fleet("fresh", daily), fleet("new", daily), fleet("future", daily), fleet("manual"))
		f.expect(4*time.Hour, "Sat 00:00 tick missed",
			"Sat 03:00 tick missed", "Sat 03:00 tick fresh", "Sat 03:00 tick new", "Sat 03:00 tick future")
	})
}

func TestTicksDuringALongRunAreDropped(t *testing.T) {
	virtual(t, func(_ *testing.T, f *fakeFleets) {
		f.script = taking(150 * time.Minute)
		f.begin(fleet("db", hourly))
		f.expect(4*time.Hour, "Sat 00:30 tick db", "Sat 03:30 tick db")
	})
}

func TestOnlyRotationsThatWaitForNobodyAreContinued(t *testing.T) {
	virtual(t, func(_ *testing.T, f *fakeFleets) {
		f.script = func(fleet string, _ rotation.Request, _ event.Sink) journal.Outcome {
			f.save(fleet, nil)
			return journal.Finished
		}
		f.open("crashed", "")
		f.open("halted", journal.Halted)
		f.open("paused", journal.Paused)
		f.open("carried", journal.OutsideWindow)
		f.begin(fleet("crashed"), fleet("halted", hourly), fleet("paused"), fleet("carried", window), fleet("orphan"))
		time.Sleep(90 * time.Second)
		f.open("orphan", "")
		f.expect(6*time.Hour, "Sat 00:00 continue crashed", "Sat 00:02 continue orphan", "Sat 05:00 continue carried")
	})
}

func TestAJournalThatGoesMissingIsLookedIntoBeforeTheNextTick(t *testing.T) {
	virtual(t, func(t *testing.T, f *fakeFleets) {
		f.begin(fleet("db", daily))
		time.Sleep(90 * time.Second)
		must(t, f.store.Fleet("db").SetLastSeen(t.Context(), journal.LastSeen{Trail: &journal.Trail{Entry: journal.Entry{ID: "r1"}}}))
		f.expect(time.Minute, "Sat 00:02 continue db")
	})
}

func TestAPreparationIsTakenBackWhileARotationIsHalted(t *testing.T) {
	virtual(t, func(t *testing.T, f *fakeFleets) {
		j, tries := f.store.Fleet("db"), 0
		must(t, j.SetPreparations(t.Context(), journal.Preparations{Hook: &journal.OpenHook{}}))
		f.script = func(string, rotation.Request, event.Sink) journal.Outcome {
			if tries++; tries == 3 {
				must(t, j.SetPreparations(t.Context(), journal.Preparations{}))
			}
			return journal.AwaitsPerson
		}
		f.open("db", journal.Halted)
		f.begin(fleet("db"))
		f.expect(time.Hour, "Sat 00:00 continue db", "Sat 00:05 continue db", "Sat 00:10 continue db")
	})
}

func TestFailuresBackOff(t *testing.T) {
	virtual(t, func(_ *testing.T, f *fakeFleets) {
		f.script = func(string, rotation.Request, event.Sink) journal.Outcome { return journal.Failed }
		f.open("db", "")
		f.begin(fleet("db"))
		var want []string
		for _, at := range strings.Fields("00:00 00:01 00:03 00:07 00:15 00:31 01:01 01:31") {
			want = append(want, "Sat "+at+" continue db")
		}
		f.expect(2*time.Hour, want...)
	})
}

func TestATickIsRepeatedIfItCouldNotDoItsWork(t *testing.T) {
	for first, again := range map[journal.Outcome][]string{
		journal.Failed:        {"Sat 03:01 tick db"},
		journal.Busy:          {"Sat 03:01 tick db"},
		journal.InReview:      {"Sat 03:01 tick db"},
		journal.OutsideWindow: {"Sat 05:00 tick db"},
		journal.Refused:       nil,
		journal.RolledBack:    nil,
	} {
		t.Run(string(first), func(t *testing.T) {
			virtual(t, func(_ *testing.T, f *fakeFleets) {
				f.script = func(string, rotation.Request, event.Sink) journal.Outcome {
					if len(f.recorded()) == 1 {
						return first
					}
					return journal.UpToDate
				}
				f.begin(fleet("db", daily, window))
				f.expect(7*time.Hour, append(again, "Sat 03:00 tick db")...)
			})
		})
	}
}

func TestARestartDoesNotLoseTheWaitForAWindow(t *testing.T) {
	virtual(t, func(t *testing.T, f *fakeFleets) {
		must(t, f.store.Fleet("db").SetLastSeen(t.Context(), journal.LastSeen{Checked: time.Now(), Members: []journal.SeenMember{{Behind: true}}}))
		f.begin(fleet("db", `schedule = "0 0 * * SAT"`, window))
		f.expect(7*time.Hour, "Sat 05:00 tick db")
	})
}

func TestARestartDoesNotLoseTheWindowOfARetiringMember(t *testing.T) {
	virtual(t, func(t *testing.T, f *fakeFleets) {
		for _, name := range []string{"replaces", "warns"} {
			must(t, f.store.Fleet(name).SetLastSeen(t.Context(), journal.LastSeen{Checked: time.Now(), Notices: []journal.Notice{{Code: "instance-retirement"}}}))
		}
		const weekly = `schedule = "0 0 * * SAT"`
		f.begin(fleet("replaces", weekly, window, `rollout { on_retirement = "replace" }`), fleet("warns", weekly, window))
		f.expect(7*time.Hour, "Sat 05:00 tick replaces")
	})
}

func TestARequestThatFoundTheStateBusyIsCarriedOut(t *testing.T) {
	virtual(t, func(t *testing.T, f *fakeFleets) {
		f.script = func(fleet string, _ rotation.Request, _ event.Sink) journal.Outcome {
			f.save(fleet, nil)
			return journal.Finished
		}
		f.open("resumed", journal.Halted)
		f.open("stale", journal.Halted)
		must(t, rotation.Ask(t.Context(), f.store.Fleet("resumed"), rotation.Resume, "ops"))
		must(t, f.store.Fleet("stale").UpdatePending(t.Context(), func(journal.PendingRequest) journal.PendingRequest {
			return journal.PendingRequest{Rotation: "r0", Resume: true}
		}))
		f.begin(fleet("resumed"), fleet("stale"))
		f.expect(time.Hour, "Sat 00:00 continue resumed")
	})
}

func TestTheLimitAndSharedStatesQueueRuns(t *testing.T) {
	virtual(t, func(t *testing.T, f *fakeFleets) {
		f.script, f.states = taking(10*time.Minute), map[string]string{"a": "shared", "b": "shared"}
		at := func(minute int) string { return fmt.Sprintf(`schedule = "%d 0 * * *"`, minute) }
		d := f.begin("max_parallel = 2", fleet("a", at(1)), fleet("b", at(2)), fleet("c", at(3)), fleet("d", at(4)), fleet("e"), fleet("f"))
		time.Sleep(5 * time.Minute)
		order(t, d, "e", control.Order{Verb: rotation.Rollback})
		synctest.Wait()
		if e := <-order(t, d, "f", control.Order{Verb: rotation.Now}); !strings.Contains(e.Message, "max_parallel is 2") {
			t.Errorf("a queued person is told %+v", e)
		}
		f.expect(time.Hour, "Sat 00:01 tick a", "Sat 00:03 tick c", "Sat 00:05 rollback e", "Sat 00:13 tick b", "Sat 00:15 tick d", "Sat 00:23 now f")
	})
}

func TestAPersonWaitsForALookButNotForARotation(t *testing.T) {
	virtual(t, func(t *testing.T, f *fakeFleets) {
		f.script = func(fleet string, req rotation.Request, sink event.Sink) journal.Outcome {
			time.Sleep(time.Minute)
			if fleet == "idle" {
				return journal.UpToDate
			}
			return taking(time.Hour)(fleet, req, sink)
		}
		d := f.begin(fleet("idle", hourly), fleet("behind", hourly))
		time.Sleep(30*time.Minute + time.Second)
		now := control.Order{Verb: rotation.Now}
		idle, early := order(t, d, "idle", now), order(t, d, "behind", now)
		got := []journal.Outcome{outcome(idle), outcome(early), outcome(order(t, d, "behind", now))}
		if want := []journal.Outcome{journal.UpToDate, journal.Busy, journal.Busy}; !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}

func TestAPanicFailsOneRunAndFreesItsPlace(t *testing.T) {
	virtual(t, func(_ *testing.T, f *fakeFleets) {
		var fired atomic.Bool
		f.script = func(fleet string, _ rotation.Request, _ event.Sink) journal.Outcome {
			if fleet == "a" && !fired.Swap(true) {
				panic("a bug")
			}
			return journal.UpToDate
		}
		f.begin("max_parallel = 1", fleet("a", hourly), fleet("b", hourly))
		f.expect(time.Hour, "Sat 00:30 tick a", "Sat 00:30 tick b", "Sat 00:31 tick a")
	})
}

func TestReloadChangesSchedulesAndLeavesRunsAlone(t *testing.T) {
	virtual(t, func(t *testing.T, f *fakeFleets) {
		f.script = taking(45 * time.Minute)
		d := f.begin(fleet("removed", hourly), fleet("moved", daily))
		running := order(t, d, "removed", control.Order{Verb: rotation.Now})
		time.Sleep(time.Minute)
		f.writeSettings(fleet("moved", daily, `time_zone = "Europe/Berlin"`), fleet("added", daily))
		d.reload()
		for _, bad := range []string{"fleet {", `metrics_listen = "127.0.0.1:0"`, `store "s3" { bucket = "ops" }`} {
			f.writeSettings(bad, fleet("never", hourly))
			d.reload()
		}
		if got := outcome(running); got != journal.Finished {
			t.Errorf("the removed fleet's run ended as %s", got)
		}
		f.expect(3*time.Hour, "Sat 00:00 now removed", "Sat 02:00 tick moved", "Sat 03:00 tick added")
		if page := scrape(d); strings.Contains(page, "removed") || !strings.Contains(page, "rotatord_settings_loaded 0") {
			t.Errorf("metrics:\n%s", page)
		}
	})
}

func TestStoppingStartsNothingMore(t *testing.T) {
	virtual(t, func(t *testing.T, f *fakeFleets) {
		f.script = taking(time.Hour)
		d := f.begin("max_parallel = 1", fleet("a"), fleet("b"))
		now := control.Order{Verb: rotation.Now}
		<-order(t, d, "a", now)
		queued := order(t, d, "b", now)
		d.drain()
		if got, late := outcome(queued), outcome(order(t, d, "b", now)); got != journal.Interrupted || late != journal.Interrupted {
			t.Errorf("the queued run ended as %s, and a new one as %s", got, late)
		}
		f.expect(0, "Sat 00:00 now a")
	})
}

func TestAStoppingDaemonSaysThatItWillContinue(t *testing.T) {
	virtual(t, func(t *testing.T, f *fakeFleets) {
		f.script = func(_ string, req rotation.Request, sink event.Sink) journal.Outcome {
			sink(event.Event{Kind: event.Started})
			<-req.Stop
			return journal.Interrupted
		}
		d := f.begin(fleet("db"))
		events := order(t, d, "db", control.Order{Verb: rotation.Now})
		<-events
		d.drain()
		if end := <-events; !strings.Contains(end.Message, "continues the rotation") || end.Next != "rotatord status db" {
			t.Errorf("the run ended with %+v", end)
		}
	})
}

// BenchmarkIdleFleets reports the memory that the daemon, without the engine
// and the AWS clients, holds for 100 fleets of 10 members after a tick of each.
func BenchmarkIdleFleets(b *testing.B) {
	inUse := func() float64 {
		runtime.GC()
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapInuse+stats.StackInuse) / 1e6
	}
	var held float64
	for b.Loop() {
		f := newFleets(b)
		var blocks []string
		for i := range 100 {
			name := fmt.Sprint("db", i)
			blocks = append(blocks, fleet(name, daily))
			must(b, f.store.Fleet(name).SetLastSeen(b.Context(), journal.LastSeen{Checked: time.Now().AddDate(0, 0, -2), Members: make([]journal.SeenMember, 10)}))
		}
		d := f.begin(blocks...)
		for len(f.recorded()) < len(blocks) {
			time.Sleep(10 * time.Millisecond)
		}
		scrape(d)
		if held == 0 { // Later rounds would count the earlier daemons too.
			held = inUse()
		}
		d.drain()
	}
	b.ReportMetric(held, "MB-held")
}
