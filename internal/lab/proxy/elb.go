package proxy

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"
)

const targetIDs = "Targets.member.%d.Id"

func (p *Proxy) answerELB(r request, now time.Time) response {
	group := r.Params.Get("TargetGroupArn")
	switch r.Action {
	case "RegisterTargets":
		for _, id := range r.each(targetIDs) {
			if i := p.model.instances[id]; i != nil && i.status.at(now) != "running" {
				return badRequest("InvalidTarget", fmt.Sprintf("The following targets are not in a running state and cannot be registered: '%s'", id)).answer(r)
			}
			p.deferred = slices.DeleteFunc(p.deferred, drains(group, id))
		}
	case "DeregisterTargets":
		// One by one, since moto fails the call for an absent target and ELB does not.
		for _, id := range r.each(targetIDs) {
			one := r.with(url.Values{"Action": {r.Action}, "TargetGroupArn": {group}, "Targets.member.1.Id": {id}})
			p.deferred = append(p.deferred, deferred{one, now.Add(p.delays.Draining)})
		}
		return xmlResponse(http.StatusOK, "<DeregisterTargetsResponse><DeregisterTargetsResult/></DeregisterTargetsResponse>")
	case "DescribeTargetHealth":
		resp := p.forward(r)
		if !resp.ok() {
			return resp
		}
		return resp.edited(func(root *node) { p.targetHealth(root, group) })
	}
	return p.forward(r)
}

func drains(group, target string) func(deferred) bool {
	return func(d deferred) bool {
		return d.Action == "DeregisterTargets" && d.Mentions(group) && d.Mentions(target)
	}
}

func (p *Proxy) targetHealth(root *node, group string) {
	for _, target := range root.all("DescribeTargetHealthResult", "TargetHealthDescriptions", "member") {
		id := target.get("Target", "Id")
		for _, health := range target.all("TargetHealth") {
			switch {
			case health.get("Reason") == "Target.NotRegistered":
			case slices.ContainsFunc(p.deferred, drains(group, id)):
				health.Children = []*node{leaf("State", "draining"), leaf("Reason", "Target.DeregistrationInProgress")}
			case health.get("State") == "healthy" && p.isSick(id):
				health.Children = []*node{leaf("State", "unhealthy"), leaf("Reason", "Target.FailedHealthChecks")}
			}
		}
	}
}
