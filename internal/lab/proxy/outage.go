package proxy

import (
	"slices"
	"time"
)

// Outage is a span in which a data volume was out of service: from the call that
// stopped its instance until it, or a volume restored in its place, was attached to a running one.
type Outage struct {
	Volume     string
	From, To   string // instance ids; the same if the instance was started again
	Start, End time.Time
}

// Open reports whether the volume is still out of service.
func (o Outage) Open() bool { return o.End.IsZero() }

// Gap is the length of the outage, so far if it is open.
func (o Outage) Gap() time.Duration {
	if o.Open() {
		return time.Since(o.Start)
	}
	return o.End.Sub(o.Start)
}

// Outages is a record of outages in order of their start.
type Outages []Outage

// Of returns the outages of one volume.
func (os Outages) Of(volumeID string) Outages {
	return slices.DeleteFunc(slices.Clone(os), func(o Outage) bool { return o.Volume != volumeID })
}

// MostDown returns the most members that were down at once. A member is down
// while any of its data volumes is, so one without any is never counted.
func (os Outages) MostDown() int {
	most := 0
	for _, latest := range os {
		down := map[string]bool{}
		for _, o := range os {
			if !o.Start.After(latest.Start) && (o.Open() || o.End.After(latest.Start)) {
				down[o.From] = true
			}
		}
		most = max(most, len(down))
	}
	return most
}

func (m *model) openOutage(volumeID string) int {
	return slices.IndexFunc(m.outages, func(o Outage) bool { return o.Volume == volumeID && o.Open() })
}

func (m *model) beginOutage(volumeID string, now time.Time) {
	if v := m.volumes[volumeID]; v.data && m.openOutage(volumeID) < 0 {
		m.outages = append(m.outages, Outage{Volume: volumeID, From: v.instance, Start: now})
	}
}

// endOutage ends the volume's outage if its instance runs or is about to.
func (m *model) endOutage(volumeID string, now time.Time) {
	v, n := m.volumes[volumeID], m.openOutage(volumeID)
	if n < 0 {
		n = slices.IndexFunc(m.outages, func(o Outage) bool { return o.Open() && m.sourceOf(o.Volume) == m.sourceOf(volumeID) })
	}
	if i := m.instances[v.instance]; n >= 0 && i != nil && i.status.final == "running" {
		m.outages[n].To = v.instance
		m.outages[n].End = slices.MaxFunc([]time.Time{now, v.status.until, i.status.until}, time.Time.Compare)
	}
}
