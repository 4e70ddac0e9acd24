package daemon

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/rotatord/rotatord/internal/daemon/control"
	"github.com/rotatord/rotatord/internal/event"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/rotation"
)

// live is a whole daemon, with the test in the place of systemd.
type live struct {
	*control.Client
	t       *testing.T
	notices chan string
	logs    *observer.ObservedLogs
	reload  chan os.Signal
	stop    func()
	wait    func() error
}

func (f *fakeFleets) serve(t *testing.T, settings ...string) *live {
	f.writeSettings(settings...)
	// A test's own folder can be too long for a socket.
	dir, err := os.MkdirTemp("/tmp", "notify")
	must(t, err)
	systemd, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Net: "unixgram", Name: filepath.Join(dir, "socket")})
	must(t, err)
	t.Setenv("NOTIFY_SOCKET", filepath.Join(dir, "socket"))

	core, logs := observer.New(zap.InfoLevel)
	stop, ended := make(chan struct{}), make(chan error, 1)
	l := &live{
		t: t, notices: make(chan string, 1<<16), logs: logs, reload: make(chan os.Signal),
		stop: sync.OnceFunc(func() { close(stop) }), wait: sync.OnceValue(func() error { return <-ended }),
	}
	go func() {
		for buffer := make([]byte, 1024); ; {
			n, err := systemd.Read(buffer)
			if err != nil {
				return
			}
			l.notices <- string(buffer[:n])
		}
	}()
	opts := f.options(zap.New(core))
	opts.Stop, opts.Reload = stop, l.reload
	go func() { ended <- Run(context.Background(), opts) }()
	t.Cleanup(func() {
		l.stop()
		must(t, errors.Join(l.wait(), systemd.Close(), os.RemoveAll(dir)))
	})
	l.hear("READY=1")
	l.Client, err = control.Dial(t.Context(), f.dir)
	must(t, err)
	return l
}

// hear waits for a notification that has all of the parts.
func (l *live) hear(parts ...string) {
	l.t.Helper()
	for deadline := time.After(time.Minute); ; {
		select {
		case <-deadline:
			l.t.Fatalf("systemd never heard %q", parts)
		case notice := <-l.notices:
			if !slices.ContainsFunc(parts, func(p string) bool { return !strings.Contains(notice, p) }) {
				return
			}
		}
	}
}

func (l *live) get(path string) string {
	address := l.logs.FilterMessage("serving metrics").All()[0].ContextMap()["address"]
	response, err := http.Get(fmt.Sprint("http://", address, path))
	must(l.t, err)
	body, err := io.ReadAll(response.Body)
	must(l.t, errors.Join(err, response.Body.Close()))
	return response.Status + "\n" + string(body)
}

func scrape(d *daemon) string {
	page := httptest.NewRecorder()
	d.metrics.Handler().ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	return page.Body.String()
}

func me() string {
	if u, err := user.LookupId(fmt.Sprint(os.Getuid())); err == nil {
		return u.Username
	}
	return fmt.Sprint("uid ", os.Getuid())
}

func ignore(event.Event) {}

func TestAPersonsRunReachesThemSlackAndTheMetrics(t *testing.T) {
	posts := make(chan string, 10)
	slack := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		posts <- string(body)
	}))
	defer slack.Close()
	f := newFleets(t)
	must(t, os.WriteFile(filepath.Join(f.dir, "url"), []byte(slack.URL), 0o600))
	f.script = func(_ string, _ rotation.Request, sink event.Sink) journal.Outcome {
		sink(event.Event{Kind: event.Started})
		sink(event.Event{Kind: event.StepDone, Step: "apply", Took: time.Minute})
		return journal.Finished
	}
	l := f.serve(t, `metrics_listen = "127.0.0.1:0"`, `slack { webhook_url_file = "url" }`, fleet("db"))

	var kinds []event.Kind
	end, err := l.Run(t.Context(), "db", control.Order{Verb: rotation.Now}, func(e event.Event) { kinds = append(kinds, e.Kind) })
	must(t, err)
	if end.Outcome != journal.Finished || end.By != me() || !slices.Equal(kinds, []event.Kind{event.Started, event.StepDone, event.Ended}) {
		t.Errorf("got %v, ending in %+v", kinds, end)
	}
	if page := l.get("/metrics"); !strings.Contains(page, `rotatord_runs_total{fleet="db",outcome="finished"} 1`) {
		t.Errorf("metrics:\n%s", page)
	}
	if got := l.get("/healthz"); got != "200 OK\nok\n" {
		t.Errorf("healthz: %s", got)
	}
	l.stop()
	must(t, l.wait())
	if len(posts) != 2 || !strings.Contains(<-posts, "started") || !strings.Contains(<-posts, "finished") {
		t.Error("Slack did not get the start and the end before the daemon stopped")
	}
}

func TestARunOutlivesItsClientAndTheDaemonWaitsForIt(t *testing.T) {
	t.Setenv("WATCHDOG_USEC", "40000")
	f := newFleets(t)
	safe := make(chan struct{})
	reachSafePoint := sync.OnceFunc(func() { close(safe) })
	defer reachSafePoint()
	f.script = func(_ string, req rotation.Request, sink event.Sink) journal.Outcome {
		sink(event.Event{Kind: event.Started})
		<-req.Stop
		<-safe
		return journal.Interrupted
	}
	l := f.serve(t, `metrics_listen = "127.0.0.1:0"`, fleet("db"))

	ctx, hangUp := context.WithCancel(t.Context())
	defer hangUp()
	now := control.Order{Verb: rotation.Now}
	if _, err := l.Run(ctx, "db", now, func(event.Event) { hangUp() }); !errors.Is(err, context.Canceled) {
		t.Fatalf("the first client got %v", err)
	}
	l.hear("WATCHDOG=1", "running: db")
	if end, err := l.Run(t.Context(), "db", now, ignore); err != nil || end.Outcome != journal.Busy {
		t.Errorf("the second client got %+v, %v", end, err)
	}
	l.reload <- syscall.SIGHUP
	l.hear("RELOADING=1")
	l.hear("READY=1", "running: db")

	l.stop()
	l.hear("STOPPING=1")
	l.hear("EXTEND_TIMEOUT_USEC=", "WATCHDOG=1", "Stopping; running: db")
	if status, err := l.Status(t.Context(), "db"); err != nil || !status.Running {
		t.Errorf("status while stopping: %+v, %v", status, err)
	}
	if got := l.get("/healthz"); !strings.HasPrefix(got, "503") {
		t.Errorf("healthz while stopping: %s", got)
	}
	reachSafePoint()
	must(t, l.wait())
	if _, err := control.Dial(t.Context(), f.dir); !errors.Is(err, control.ErrNoDaemon) {
		t.Errorf("after the stop: %v", err)
	}
}

func TestARunInsistsOnWhatWasConfirmed(t *testing.T) {
	f := newFleets(t)
	f.script = func(_ string, req rotation.Request, _ event.Sink) journal.Outcome {
		var p rotation.Preview
		if p.Target.ID = "ami-2"; !req.Confirm(p) {
			return journal.Declined
		}
		return journal.Finished
	}
	l := f.serve(t, fleet("db"))
	for shown, want := range map[string]journal.Outcome{"ami-1": journal.Refused, "ami-2": journal.Finished} {
		preview, err := l.Preview(t.Context(), "db", control.Order{Verb: rotation.Now, AMI: shown})
		must(t, err)
		end, err := l.Run(t.Context(), "db", control.Order{Verb: rotation.Now, Consent: control.ConsentTo(preview)}, ignore)
		if err != nil || end.Outcome != want {
			t.Errorf("after confirming %s: %+v, %v", shown, end, err)
		}
	}
	restore := control.Order{Verb: rotation.Restore, Members: []string{"a b"}, Set: "r0", IgnoreHealth: true, Consent: &control.Consent{}}
	if end, err := l.Run(t.Context(), "db", restore, ignore); err != nil || end.Next != "rotate restore db --member 'a b' --rotation r0 --ignore-health" {
		t.Errorf("the next command is not the one that was typed: %+v, %v", end, err)
	}
}

func TestReportsRequestsAndErrorsCrossTheSocket(t *testing.T) {
	f, ctx := newFleets(t), t.Context()
	must(t, f.store.Fleet("db").Record(ctx, journal.Entry{ID: "r0"}))
	l := f.serve(t, fleet("db", `schedule = "0 3 29 2 *"`), fleet("new"))

	if status, err := l.Status(ctx, "db"); err != nil || status.Fleet != "db" || status.NextRun.UTC().Format("Jan 2 15:04") != "Feb 29 03:00" {
		t.Errorf("status: %+v, %v", status, err)
	}
	if history, err := l.History(ctx, "db"); err != nil || len(history) != 1 || history[0].ID != "r0" {
		t.Errorf("history: %+v, %v", history, err)
	}
	if history, err := l.History(ctx, "new"); err != nil || history == nil {
		t.Errorf("an empty history must be [] and not null: %v", err)
	}
	if sets, err := l.Snapshots(ctx, "db"); err != nil || len(sets) != 1 || sets[0].Member != "db-a" {
		t.Errorf("snapshots: %+v, %v", sets, err)
	}
	must(t, errors.Join(l.Pause(ctx, "db"), l.Ask(ctx, "db", rotation.Cancel)))
	if got, want := f.recorded(), []string{"pause db " + me(), "cancel db " + me()}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}

	_, err := l.Check(ctx, "db")
	if e, ok := errors.AsType[*control.Error](err); !ok || e.Usage || e.Message != "no credentials for db" {
		t.Errorf("a failing check: %v", err)
	}
	_, err = l.Preview(ctx, "db", control.Order{Verb: rotation.Now, Members: []string{"z"}})
	if e, ok := errors.AsType[*control.Error](err); !ok || !e.Usage {
		t.Errorf("an unknown member: %v", err)
	}
	_, err = l.Run(ctx, "d/b", control.Order{Verb: rotation.Now}, ignore)
	if e, ok := errors.AsType[*control.Error](err); !ok || !e.Usage || !strings.Contains(e.Message, `no fleet "d/b", only db`) {
		t.Errorf("an unknown fleet: %v", err)
	}
}

func TestATakenPortStopsTheDaemonBeforeAnyRun(t *testing.T) {
	taken := httptest.NewServer(nil)
	defer taken.Close()
	f := newFleets(t)
	f.open("db", "")
	f.writeSettings(fmt.Sprintf("metrics_listen = %q", taken.Listener.Addr()), fleet("db"))
	if err := Run(t.Context(), f.options(zap.NewNop())); !errors.Is(err, syscall.EADDRINUSE) || len(f.recorded()) > 0 {
		t.Errorf("got %v after the runs %q", err, f.recorded())
	}
}
