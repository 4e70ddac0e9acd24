// Package metrics turns events and journals into Prometheus metrics. A scrape
// reads memory only: it never reaches AWS, Terraform or the store.
package metrics

import (
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/rotatord/rotatord/internal/event"
	"github.com/rotatord/rotatord/internal/journal"
)

// Fleet is what the daemon last saw of a fleet.
type Fleet struct {
	LastSeen journal.LastSeen
	Open     bool // it has an open rotation
	Hold     *journal.Hold
	Running  bool
	NextRun  time.Time
}

// Registry holds a daemon's metrics.
type Registry struct {
	registry *prometheus.Registry
	runs     *prometheus.CounterVec
	steps    *prometheus.HistogramVec
	out, gap *prometheus.GaugeVec
	reloaded prometheus.Gauge

	mu       sync.Mutex
	fleets   map[string]Fleet
	outcomes map[string]journal.Outcome
}

// New returns a registry that knows no fleet yet.
func New(version string) *Registry {
	registry := prometheus.NewRegistry()
	with := promauto.With(registry)
	r := &Registry{
		registry: registry,
		runs: with.NewCounterVec(prometheus.CounterOpts{
			Name: "rotatord_runs_total", Help: "Runs by how they ended.",
		}, []string{"fleet", "outcome"}),
		steps: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: "rotatord_step_duration_seconds", Help: "Time that the steps of rotations took.",
			Buckets: []float64{1, 5, 15, 30, 60, 120, 300, 600, 1800, 3600},
		}, []string{"fleet", "step"}),
		out: with.NewGaugeVec(prometheus.GaugeOpts{
			Name: "rotatord_member_out_seconds", Help: "Time from drain to healthy in the member's last rotation.",
		}, []string{"fleet", "member"}),
		gap: with.NewGaugeVec(prometheus.GaugeOpts{
			Name: "rotatord_member_gap_seconds", Help: "Time from stop to attached volumes in the member's last rotation.",
		}, []string{"fleet", "member"}),
		reloaded: with.NewGauge(prometheus.GaugeOpts{
			Name: "rotatord_settings_loaded", Help: "0 if the last reload failed, so that older settings are in use.",
		}),
		fleets:   map[string]Fleet{},
		outcomes: map[string]journal.Outcome{},
	}
	r.Reloaded(true)
	with.NewGauge(prometheus.GaugeOpts{
		Name: "rotatord_build_info", Help: "Always 1.", ConstLabels: prometheus.Labels{"version": version},
	}).Set(1)
	registry.MustRegister(fleetCollector{r}, collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return r
}

// Handler serves the metrics.
func (r *Registry) Handler() http.Handler {
	return promhttp.HandlerFor(r.registry, promhttp.HandlerOpts{})
}

// Sink counts an event.
func (r *Registry) Sink(e event.Event) {
	switch e.Kind {
	case event.StepDone:
		r.steps.WithLabelValues(e.Fleet, string(e.Step)).Observe(e.Took.Seconds())
	case event.BatchDone:
		for _, m := range e.Members {
			r.out.WithLabelValues(e.Fleet, m.Key).Set(m.Out.Seconds())
			r.gap.WithLabelValues(e.Fleet, m.Key).Set(m.Gap.Seconds())
		}
	case event.Ended:
		r.runs.WithLabelValues(e.Fleet, string(e.Outcome)).Inc()
		// Such a run never looked at the fleet, and must not clear an alert.
		if e.Outcome == journal.Busy || e.Outcome == journal.Invalid {
			return
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		r.outcomes[e.Fleet] = e.Outcome
	}
}

// Set replaces what is known of a fleet.
func (r *Registry) Set(name string, f Fleet) {
	// increase() cannot see a counter's first step unless it has seen the zero.
	for _, outcome := range []journal.Outcome{journal.Finished, journal.RolledBack, journal.Halted, journal.Failed, journal.Refused} {
		r.runs.WithLabelValues(name, string(outcome))
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.fleets[name] = f
}

// Forget drops every series of a fleet.
func (r *Registry) Forget(name string) {
	for _, vec := range []*prometheus.MetricVec{r.runs.MetricVec, r.steps.MetricVec, r.out.MetricVec, r.gap.MetricVec} {
		vec.DeletePartialMatch(prometheus.Labels{"fleet": name})
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.fleets, name)
	delete(r.outcomes, name)
}

// Reloaded records whether a reload of the settings succeeded.
func (r *Registry) Reloaded(ok bool) { r.reloaded.Set(oneIf(ok)) }

func oneIf(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
