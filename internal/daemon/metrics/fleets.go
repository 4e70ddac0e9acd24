package metrics

import (
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rotatord/rotatord/internal/journal"
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, append([]string{"fleet"}, labels...), nil)
}

var (
	members      = describe("rotatord_members", "Members when a run last looked.")
	behind       = describe("rotatord_members_behind", "Members that were not on the target when a run last looked.")
	oldestAMI    = describe("rotatord_oldest_ami_age_seconds", "Age of the oldest AMI that a member runs.")
	lastCheck    = describe("rotatord_last_check_timestamp_seconds", "When a run last looked for work.")
	lastSuccess  = describe("rotatord_last_success_timestamp_seconds", "When a run last ended with nobody behind.")
	nextRun      = describe("rotatord_next_run_timestamp_seconds", "When the daemon means to run next.")
	running      = describe("rotatord_running", "1 while this daemon has a run under way or queued.")
	rotationOpen = describe("rotatord_rotation_open", "1 while a rotation has begun and not ended.")
	held         = describe("rotatord_rotation_held", "1, with the reason, while an open rotation waits.", "reason")
	lastOutcome  = describe("rotatord_last_outcome", "1, with the outcome of this daemon's last run.", "outcome")
	scheduled    = describe("rotatord_scheduled_event_timestamp_seconds", "When an event that EC2 has scheduled for a member may begin.", "member", "code")
)

// fleetCollector leaves out what is not known: a zero would read as good news.
type fleetCollector struct{ *Registry }

func (fleetCollector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{
		members, behind, oldestAMI, lastCheck, lastSuccess, nextRun, running, rotationOpen, held, lastOutcome, scheduled,
	} {
		out <- desc
	}
}

func (c fleetCollector) Collect(out chan<- prometheus.Metric) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for name, f := range c.fleets {
		gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
			out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, append([]string{name}, labels...)...)
		}
		timestamp := func(desc *prometheus.Desc, t time.Time) {
			if !t.IsZero() {
				gauge(desc, float64(t.Unix()))
			}
		}
		gauge(running, oneIf(f.Running))
		gauge(rotationOpen, oneIf(f.Open))
		timestamp(lastCheck, f.LastSeen.Checked)
		timestamp(lastSuccess, f.LastSeen.Succeeded)
		timestamp(nextRun, f.NextRun)
		if f.Hold != nil {
			gauge(held, 1, string(f.Hold.Outcome))
		}
		if outcome, ok := c.outcomes[name]; ok {
			gauge(lastOutcome, 1, string(outcome))
		}
		for series, at := range soonest(f.LastSeen) {
			gauge(scheduled, float64(at.Unix()), series.member, series.code)
		}

		var lagging float64
		var oldest time.Time
		for _, m := range f.LastSeen.Members {
			lagging += oneIf(m.Behind)
			if !m.AMICreated.IsZero() && (oldest.IsZero() || m.AMICreated.Before(oldest)) {
				oldest = m.AMICreated
			}
		}
		if len(f.LastSeen.Members) > 0 {
			gauge(members, float64(len(f.LastSeen.Members)))
			gauge(behind, lagging)
		}
		if !oldest.IsZero() {
			gauge(oldestAMI, time.Since(oldest).Seconds())
		}
	}
}

type noticeLabels struct{ member, code string }

// soonest keeps one date for each series, since a second would fail the whole
// scrape. It leaves out instances that were replaced since the last tick.
func soonest(seen journal.LastSeen) map[noticeLabels]time.Time {
	dates := map[noticeLabels]time.Time{}
	for _, n := range seen.Notices {
		series := noticeLabels{n.Member, n.Code}
		replaced := slices.ContainsFunc(seen.Members, func(m journal.SeenMember) bool { return m.Key == n.Member && m.InstanceID != n.Instance })
		if at, known := dates[series]; !replaced && (!known || n.NotBefore.Before(at)) {
			dates[series] = n.NotBefore
		}
	}
	return dates
}
