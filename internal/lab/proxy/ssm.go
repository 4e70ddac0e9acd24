package proxy

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"
)

// Command is a Run Command script sent to one instance. Nothing is ever executed.
type Command struct {
	InstanceID, AMI string
	Lines           []string
}

// Result is the outcome of a Command. The zero value is success.
type Result struct {
	ExitCode       int
	Stdout, Stderr string
	Hangs          bool // it stays in progress until it is cancelled

	cancelled bool
}

type invocationKey struct{ command, instance string }

// OnCommand decides the result of the commands that follow. decide runs while
// the cloud stands still, so it must not call the cloud or the proxy.
func (p *Proxy) OnCommand(decide func(Command) Result) {
	p.cloud.Lock()
	defer p.cloud.Unlock()
	p.commands = decide
}

func (p *Proxy) answerSSM(r request, now time.Time) response {
	switch r.Action {
	case "SendCommand":
		return p.sendCommand(r, now)
	case "GetCommandInvocation":
		return p.invocation(r)
	case "CancelCommand":
		for key, result := range p.invocations {
			if key.command == r.Params.Get("CommandId") && result.Hangs {
				p.invocations[key] = Result{cancelled: true}
			}
		}
		return jsonResponse(http.StatusOK, struct{}{})
	case "DescribeInstanceInformation":
		return p.agents(r, now)
	}
	return p.forward(r)
}

func (p *Proxy) agentOnline(id string, now time.Time) bool {
	i := p.model.instances[id]
	return i != nil && i.status.at(now) == "running"
}

func (p *Proxy) sendCommand(r request, now time.Time) response {
	instances := r.List("InstanceIds")
	if len(instances) == 0 || slices.ContainsFunc(instances, func(id string) bool { return !p.agentOnline(id, now) }) {
		return badRequest("InvalidInstanceId", "Instances not in a valid state for account").answer(r)
	}
	commandID := fmt.Sprintf("00000000-0000-4000-8000-%012d", len(p.invocations))
	for _, id := range instances {
		p.invocations[invocationKey{commandID, id}] = p.commands(Command{id, p.model.instances[id].image, r.List("Parameters.commands")})
	}
	return jsonResponse(http.StatusOK, map[string]map[string]string{"Command": {"CommandId": commandID, "Status": "Pending"}})
}

func (p *Proxy) invocation(r request) response {
	key := invocationKey{r.Params.Get("CommandId"), r.Params.Get("InstanceId")}
	result, ok := p.invocations[key]
	if !ok {
		return badRequest("InvocationDoesNotExist", "").answer(r)
	}
	state, code := "Success", result.ExitCode
	switch {
	case result.cancelled:
		state, code = "Cancelled", -1
	case result.Hangs:
		state, code = "InProgress", -1
	case code != 0:
		state = "Failed"
	}
	return jsonResponse(http.StatusOK, struct {
		CommandID                                   string `json:"CommandId"`
		InstanceID                                  string `json:"InstanceId"`
		Status, StatusDetails                       string
		ResponseCode                                int
		StandardOutputContent, StandardErrorContent string
	}{key.command, key.instance, state, state, code, result.Stdout, result.Stderr})
}

func (p *Proxy) agents(r request, now time.Time) response {
	filtered := r.Params.Has("Filters.1.Key") || r.Params.Has("InstanceInformationFilterList.1.key")
	online := []map[string]string{}
	for _, id := range slices.Sorted(maps.Keys(p.model.instances)) {
		if p.agentOnline(id, now) && (!filtered || r.Mentions(id)) {
			online = append(online, map[string]string{"InstanceId": id, "PingStatus": "Online", "PlatformType": "Linux"})
		}
	}
	return jsonResponse(http.StatusOK, map[string][]map[string]string{"InstanceInformationList": online})
}
