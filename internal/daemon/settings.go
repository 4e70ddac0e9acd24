package daemon

import (
	"fmt"
	"slices"

	"go.uber.org/zap"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/event"
	"github.com/rotatord/rotatord/internal/notify"
)

// settings is one reading of the settings file. It never changes, so a reload
// cannot disturb a run that holds it.
type settings struct {
	*config.Config
	fleets Fleets
	slack  event.Sink
}

func (s *settings) fleet(name string) (config.Fleet, bool) {
	i := slices.IndexFunc(s.Fleets, func(f config.Fleet) bool { return f.Name == name })
	if i < 0 {
		return config.Fleet{}, false
	}
	return s.Fleets[i], true
}

func (d *daemon) current() *settings {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.settings
}

func (d *daemon) reload() {
	d.systemd.reloading()
	cfg, err := d.opts.Load()
	if err == nil {
		err = needsRestart(d.current().Config, cfg)
	}
	if err == nil {
		err = d.use(cfg)
	}
	d.metrics.Reloaded(err == nil)
	if err != nil {
		d.log.Error("reload failed; the old settings stay in use", zap.Error(err))
	} else {
		d.log.Info("settings reloaded", zap.Int("fleets", len(cfg.Fleets)))
	}
	d.systemd.ready(d.summary())
}

// needsRestart refuses what cannot change under way. With two stores in use at
// once, their locks would not exclude each other.
func needsRestart(old, updated *config.Config) error {
	var name string
	switch {
	case old.StateDir != updated.StateDir:
		name = "state_dir"
	case old.MetricsListen != updated.MetricsListen:
		name = "metrics_listen"
	case !sameValue(old.Store, updated.Store):
		name = "store"
	default:
		return nil
	}
	return fmt.Errorf("%s has changed, which takes a restart of the daemon", name)
}

func sameValue[T comparable](a, b *T) bool {
	return a == b || a != nil && b != nil && *a == *b
}

// use takes settings into use, or changes nothing.
func (d *daemon) use(cfg *config.Config) error {
	fleets, err := d.opts.Wire(d.ctx, cfg)
	if err != nil {
		return err
	}
	s := &settings{Config: cfg, fleets: fleets, slack: func(event.Event) {}}
	if old := d.current(); old != nil && sameValue(old.Slack, cfg.Slack) {
		s.slack = old.slack
	} else if cfg.Slack != nil {
		n := notify.New(*cfg.Slack, d.log, notify.Remember(cfg.StateDir))
		d.notifiers = append(d.notifiers, n)
		s.slack = n.Sink
	}

	d.mu.Lock()
	defer d.mu.Unlock()
	d.settings = s
	d.queue.setLimit(cfg.MaxParallel)
	for _, f := range cfg.Fleets {
		if d.watchers[f.Name] == nil {
			w := newWatcher(f.Name)
			d.watchers[f.Name] = w
			d.watching.Go(func() { d.watch(w) })
		}
	}
	for _, w := range d.watchers {
		w.nudge()
	}
	return nil
}
