package proxy

import (
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"time"
)

// creation is a call that succeeded, kept to answer repeats of its client token.
type creation struct {
	params string
	answer response
}

func (p *Proxy) answerEC2(r request, now time.Time) response {
	switch r.Action {
	case "RunInstances":
		return p.once(r, now, p.runInstances)
	case "CreateVolume":
		return p.once(r, now, p.createVolume)
	case "DescribeInstanceStatus":
		return p.overlay(r, p.describeStatus(r), now)
	case "DescribeSnapshots":
		return p.describeSnapshots(r)
	}
	v := p.model.judge(r.Call, now)
	if v.refusal != nil {
		return p.refuse(r, v)
	}
	var resp response
	if r.Action == "DetachVolume" {
		resp = p.detach(r, now)
	} else {
		resp = p.forward(r)
	}
	if !resp.ok() {
		return resp
	}
	p.report(r, v)
	if r.Mutates() {
		p.model.note(r.Call, resp, now, p.delays)
	}
	return p.overlay(r, resp, now)
}

func (p *Proxy) refuse(r request, v verdict) response {
	p.report(r, v)
	return v.refusal.answer(r)
}

func (p *Proxy) report(r request, v verdict) {
	if v.violation != "" {
		p.violations = append(p.violations, Violation{r.Call, v.violation})
	}
}

// once creates something, unless the call repeats an earlier one's client token.
func (p *Proxy) once(r request, now time.Time, create func(request, time.Time) response) response {
	token := r.Params.Get("ClientToken")
	if earlier, repeated := p.creations[r.Action+token]; repeated {
		if earlier.params != r.Params.Encode() {
			return p.refuse(r, refuse("IdempotentParameterMismatch", "Arguments on this idempotent request are inconsistent with arguments used in previous request(s)."))
		}
		return p.overlay(r, earlier.answer, now)
	}
	resp := create(r, now)
	if resp.ok() && token != "" {
		p.creations[r.Action+token] = creation{r.Params.Encode(), resp}
	}
	return p.overlay(r, resp, now)
}

func (p *Proxy) createVolume(r request, now time.Time) response {
	resp := p.forward(r)
	if resp.ok() {
		p.model.note(r.Call, resp, now, p.delays)
	}
	return resp
}

func (p *Proxy) runInstances(r request, now time.Time) response {
	imageDevices := []string{"/dev/sda1"}
	if id := r.Params.Get("ImageId"); id != "" { // A launch template may name it instead.
		described := p.forward(r.with(url.Values{"Action": {"DescribeImages"}, "ImageId.1": {id}}))
		if described.status >= http.StatusInternalServerError {
			return described
		}
		var image *node
		for _, image = range described.tree().all("imagesSet", "item") {
			for _, device := range image.all("blockDeviceMapping", "item", "deviceName") {
				imageDevices = append(imageDevices, device.Text)
			}
		}
		if v := judgeLaunch(r.Call, image); v.refusal != nil {
			return p.refuse(r, v)
		}
	}

	resp := p.forward(r)
	if resp.ok() {
		p.model.launched(resp.tree(), imageDevices, now, p.delays)
	}
	return resp
}

func (p *Proxy) detach(r request, now time.Time) response {
	id := r.Params.Get("VolumeId")
	v := p.model.volumes[id]
	if v == nil {
		return p.forward(r)
	}
	// EC2 finds the instance by itself; moto answers 500.
	params := maps.Clone(r.Params)
	params.Set("InstanceId", v.instance)
	r = r.with(params)
	if p.delays.Detaching == 0 {
		return p.forward(r)
	}
	p.deferred = append(p.deferred, deferred{r, now.Add(p.delays.Detaching)})
	return xmlResponse(http.StatusOK, fmt.Sprintf(
		"<DetachVolumeResponse><volumeId>%s</volumeId><instanceId>%s</instanceId><device>%s</device><status>detaching</status></DetachVolumeResponse>",
		id, v.instance, v.device))
}

var stateCodes = map[string]string{
	"pending": "0", "running": "16", "shutting-down": "32", "terminated": "48", "stopping": "64", "stopped": "80",
}

// overlay writes what moto does not know into its answer: states that are still
// on their way, and failed status checks.
func (p *Proxy) overlay(r request, resp response, now time.Time) response {
	if !resp.ok() || p.delays == (Delays{}) && r.Action != "DescribeInstanceStatus" {
		return resp
	}
	instanceState := func(item *node, element string) {
		if i := p.model.instances[item.get("instanceId")]; i != nil {
			item.set(i.status.at(now), element, "name")
			item.set(stateCodes[i.status.at(now)], element, "code")
		}
	}
	attachmentState := func(item *node) {
		if v := p.model.volumes[item.get("volumeId")]; v != nil {
			item.set(v.status.at(now), "status")
		}
	}
	each := func(edit func(*node), path ...string) response {
		return resp.edited(func(root *node) {
			for _, item := range root.all(path...) {
				edit(item)
			}
		})
	}
	wholeInstance := func(item *node) {
		instanceState(item, "instanceState")
		for _, disk := range item.all("blockDeviceMapping", "item", "ebs") {
			attachmentState(disk)
		}
	}

	switch r.Action {
	case "RunInstances":
		return each(wholeInstance, "instancesSet", "item")
	case "DescribeInstances":
		return each(wholeInstance, "reservationSet", "item", "instancesSet", "item")
	case "StartInstances", "StopInstances", "TerminateInstances":
		return each(func(item *node) { instanceState(item, "currentState") }, "instancesSet", "item")
	case "AttachVolume":
		return each(attachmentState)
	case "DescribeVolumes":
		return each(attachmentState, "volumeSet", "item", "attachmentSet", "item")
	case "DescribeInstanceStatus":
		return each(func(set *node) {
			for _, item := range set.Children {
				instanceState(item, "instanceState")
				p.statusChecks(item)
			}
			if r.Params.Get("IncludeAllInstances") != "true" {
				set.drop(func(item *node) bool { return item.get("instanceState", "name") != "running" })
			}
		}, "instanceStatusSet")
	}
	return resp
}

func (p *Proxy) statusChecks(item *node) {
	switch {
	case item.get("instanceState", "name") != "running":
		item.set("not-applicable", "instanceStatus", "status")
		item.set("not-applicable", "systemStatus", "status")
	case p.isSick(item.get("instanceId")):
		item.set("impaired", "instanceStatus", "status")
		item.set("failed", "instanceStatus", "details", "item", "status")
	}
}
