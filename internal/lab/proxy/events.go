package proxy

import (
	"encoding/xml"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

type scheduledEvent struct {
	code      string
	notBefore time.Time
}

// ScheduleEvent has EC2 announce an event, such as "instance-retirement". It
// never takes place, and shows as completed once the instance is terminated.
func (p *Proxy) ScheduleEvent(instanceID, code string, notBefore time.Time) {
	p.cloud.Lock()
	defer p.cloud.Unlock()
	p.events[instanceID] = append(p.events[instanceID], scheduledEvent{code, notBefore})
}

// describeStatus adds the events, and applies their filter: moto knows neither.
func (p *Proxy) describeStatus(r request) response {
	var codes []string
	if n := slices.Index(r.each("Filter.%d.Name"), "event.code"); n >= 0 {
		filter := fmt.Sprintf("Filter.%d.", n+1)
		codes = r.List(filter + "Value")
		params := maps.Clone(r.Params)
		maps.DeleteFunc(params, func(name string, _ []string) bool { return strings.HasPrefix(name, filter) })
		r = r.with(params)
	}
	resp := p.forward(r)
	if !resp.ok() {
		return resp
	}
	wanted := func(e scheduledEvent) bool { return slices.Contains(codes, e.code) }
	return resp.edited(func(root *node) {
		for _, set := range root.all("instanceStatusSet") {
			set.drop(func(item *node) bool {
				return codes != nil && !slices.ContainsFunc(p.events[item.get("instanceId")], wanted)
			})
			for _, item := range set.Children {
				item.Children = append(item.Children, p.eventsSet(item.get("instanceId")))
			}
		}
	})
}

func (p *Proxy) eventsSet(instanceID string) *node {
	description := "The instance is running on degraded hardware"
	if i := p.model.instances[instanceID]; i != nil && i.status.final == "terminated" {
		description = "[Completed] " + description
	}
	set := leaf("eventsSet", "")
	for _, e := range p.events[instanceID] {
		set.Children = append(set.Children, &node{XMLName: xml.Name{Local: "item"}, Children: []*node{
			leaf("code", e.code), leaf("description", description), leaf("notBefore", e.notBefore.UTC().Format(time.RFC3339)),
		}})
	}
	return set
}
