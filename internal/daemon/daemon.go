// Package daemon runs fleets on their schedules and on request, as a service.
//
// Each fleet has a watcher, which reads its journal and asks its agenda what
// is due. Every run, a person's too, then passes the queue, which enforces the
// parallel limit and one run for each Terraform state.
package daemon

import (
	"context"
	"errors"
	"os"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/daemon/control"
	"github.com/rotatord/rotatord/internal/daemon/metrics"
	"github.com/rotatord/rotatord/internal/event"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/notify"
	"github.com/rotatord/rotatord/internal/rotation"
	"github.com/rotatord/rotatord/internal/rotation/port"
)

// Fleets acts on the fleets of one settings file. Its methods are called
// concurrently, for one fleet too.
type Fleets interface {
	// Run takes the state's lock, or ends as Busy. It returns the Ended event,
	// whether or not it gave that to the sink. The daemon sees to the log, Slack
	// and the metrics.
	Run(ctx context.Context, f config.Fleet, req rotation.Request, sink event.Sink) event.Event
	Preview(ctx context.Context, f config.Fleet, req rotation.Request) (rotation.Preview, error)
	Status(ctx context.Context, f config.Fleet) (rotation.Status, error)
	Check(ctx context.Context, f config.Fleet) ([]guard.Finding, error)
	Snapshots(ctx context.Context, f config.Fleet) ([]rotation.Set, error)
	// Pause and Ask leave a pending request in the journal.
	Pause(ctx context.Context, f config.Fleet, by string) error
	Ask(ctx context.Context, f config.Fleet, verb rotation.Verb, by string) error
	// Journal is called every minute, and must be cheap.
	Journal(ctx context.Context, f config.Fleet) (port.Journal, error)
	// StateKey is equal for fleets that share a Terraform state. It is called
	// before every run, and must not start Terraform. It may fail before init.
	StateKey(ctx context.Context, f config.Fleet) (string, error)
}

// Options is what a daemon is made of.
type Options struct {
	// Load reads the settings, at the start and for each reload.
	Load func() (*config.Config, error)
	// Wire is called with each set of settings that is taken into use. Runs
	// that have begun keep their Fleets.
	Wire func(context.Context, *config.Config) (Fleets, error)
	// Reload delivers SIGHUP.
	Reload <-chan os.Signal
	// Stop, once closed, ends the daemon when every run has reached a safe point.
	Stop    <-chan struct{}
	Log     *zap.Logger
	Version string
}

// slackGrace is how long a stopping daemon waits for its last posts.
const slackGrace = 15 * time.Second

// Run is the daemon. It returns nil after Stop. Ending the context ends every
// run at once, which is safe but may leave a batch out of service.
func Run(ctx context.Context, opts Options) error {
	cfg, err := opts.Load()
	if err != nil {
		return err
	}
	socket, err := control.Listen(cfg.StateDir)
	if err != nil {
		return err
	}
	d := newDaemon(ctx, opts)
	return errors.Join(d.serve(cfg, socket), socket.Release())
}

type daemon struct {
	opts    Options
	log     *zap.Logger
	metrics *metrics.Registry
	queue   *queue
	systemd systemd

	ctx context.Context // ends runs at once
	// open ends when the daemon begins to stop. Nothing starts after that.
	open      context.Context
	close     context.CancelFunc
	runs      sync.WaitGroup
	watching  sync.WaitGroup
	notifiers []*notify.Notifier // all that were ever in use

	mu       sync.Mutex
	settings *settings
	watchers map[string]*watcher
}

func newDaemon(ctx context.Context, opts Options) *daemon {
	d := &daemon{
		opts: opts, log: opts.Log, ctx: ctx,
		metrics:  metrics.New(opts.Version),
		queue:    new(queue),
		systemd:  systemd{opts.Log},
		watchers: map[string]*watcher{},
	}
	d.open, d.close = context.WithCancel(ctx)
	return d
}

func (d *daemon) serve(cfg *config.Config, socket *control.Socket) error {
	defer d.close()
	// All that can fail comes before the first watcher, which may start a run.
	monitoring, err := listenForMonitoring(cfg.MetricsListen)
	if err != nil {
		return err
	}
	if monitoring != nil {
		defer d.serveHTTP(d.monitoringServer(), monitoring)()
		d.log.Info("serving metrics", zap.Stringer("address", monitoring.Addr()))
	}
	if err := d.use(cfg); err != nil {
		return err
	}
	// The socket outlasts the runs, so that whoever follows one sees it end.
	defer d.serveHTTP(control.NewServer(service{d}), socket)()
	defer d.systemd.keepAlive(d.summary, d.open.Done())()

	d.log.Info("ready", zap.String("settings", cfg.Path), zap.Int("fleets", len(cfg.Fleets)), zap.String("version", d.opts.Version))
	d.systemd.ready(d.summary())
	for {
		select {
		case <-d.opts.Reload:
			d.reload()
		case <-d.opts.Stop:
			d.drain()
			return nil
		case <-d.ctx.Done():
			d.drain()
			return d.ctx.Err()
		}
	}
}

// drain stops everything, and waits until it has stopped.
func (d *daemon) drain() {
	d.mu.Lock()
	d.close() // Under the lock, so that no run is added behind the Wait.
	d.mu.Unlock()
	d.log.Info("stopping", zap.Strings("waiting_for", d.queue.inside()))
	d.systemd.stopping(d.summary())
	d.runs.Wait()
	d.watching.Wait()

	ctx, cancel := context.WithTimeout(d.ctx, slackGrace)
	defer cancel()
	for _, n := range d.notifiers {
		if err := n.Close(ctx); err != nil {
			d.log.Warn("stopping before Slack has heard everything", zap.Error(err))
		}
	}
}
