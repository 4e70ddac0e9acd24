// Package proxy stands between programs under test and moto. It records every
// call, enforces the rules of EC2 and IAM that moto lacks, and injects faults and delays.
package proxy

import (
	"io"
	"net/http"
	"slices"
	"sync"
	"time"
)

// Proxy is the HTTP handler of one emulated account.
type Proxy struct {
	upstream, account string
	transport         *http.Transport
	shipped           Policy

	// mu guards the record, the faults and the policy. It is never held across a call.
	mu     sync.Mutex
	calls  Calls
	faults []*fault
	policy Policy

	// cloud is held from judging a call until its effect is noted, so that the
	// model and upstream agree. It guards the fields below.
	cloud       sync.Mutex
	model       *model
	violations  []Violation
	creations   map[string]creation // by action and client token
	delays      Delays
	deferred    []deferred
	sick        map[string]bool             // by instance or image id
	events      map[string][]scheduledEvent // by instance
	pending     map[string]bool             // by snapshot
	commands    func(Command) Result
	invocations map[invocationKey]Result
}

// Violation is a call that endangered data, or that EC2 would have rejected
// because its maker had lost track of things.
type Violation struct {
	Call   Call
	Reason string
}

func (v Violation) String() string { return v.Call.String() + ": " + v.Reason }

// New returns a proxy for one account of the moto server at the upstream URL.
// The fleet's role starts with the shipped policy.
func New(upstream, account string, shipped Policy) *Proxy {
	return &Proxy{
		upstream:    upstream,
		account:     account,
		transport:   &http.Transport{DisableKeepAlives: true, DisableCompression: true},
		shipped:     shipped,
		policy:      shipped,
		model:       newModel(),
		creations:   map[string]creation{},
		events:      map[string][]scheduledEvent{},
		sick:        map[string]bool{},
		pending:     map[string]bool{},
		commands:    func(Command) Result { return Result{} },
		invocations: map[invocationKey]Result{},
	}
}

func (p *Proxy) ServeHTTP(w http.ResponseWriter, in *http.Request) {
	body, err := io.ReadAll(in.Body)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	r := request{parseCall(in, body), in.Method, in.URL.RequestURI(), in.Header, body}

	if in.Method == http.MethodConnect || in.URL.IsAbs() {
		p.refuseOutside(w, r, in.Host)
		return
	}

	p.resolve(&r.Call)
	p.mu.Lock()
	index := len(p.calls)
	p.calls = append(p.calls, r.Call)
	p.mu.Unlock()

	var resp response
	if injected := p.inject(before, r.Call); injected != nil {
		resp = injected.answer(r)
	} else if verdict := p.authorize(r.Call); verdict != nil {
		resp = verdict.answer(r)
	} else {
		resp = p.answer(r)
	}
	r.Status, r.Error = resp.status, resp.errorCode()

	p.mu.Lock()
	p.calls[index] = r.Call
	p.mu.Unlock()

	if r.OK() {
		if injected := p.inject(after, r.Call); injected != nil {
			resp = injected.answer(r)
		}
	}
	resp.write(w, in.Method)
}

// refuseOutside answers a program that uses the proxy as its HTTP_PROXY, which
// means that it was about to leave loopback.
func (p *Proxy) refuseOutside(w http.ResponseWriter, r request, host string) {
	p.cloud.Lock()
	defer p.cloud.Unlock()
	p.report(r, verdict{violation: "tries to reach " + host + ", outside the lab"})
	http.Error(w, "the lab has no way out to "+host, http.StatusForbidden)
}

func (p *Proxy) answer(r request) response {
	p.cloud.Lock()
	defer p.cloud.Unlock()
	now := time.Now()
	p.settle(now)
	switch {
	case r.Action == "AddRoleToInstanceProfile":
		p.model.roles[r.Params.Get("InstanceProfileName")] = r.Params.Get("RoleName")
	case r.Service == "ec2":
		return p.answerEC2(r, now)
	case r.Service == "elasticloadbalancing":
		return p.answerELB(r, now)
	case r.Service == "ssm":
		return p.answerSSM(r, now)
	}
	return p.forward(r)
}

// Calls returns the record so far.
func (p *Proxy) Calls() Calls {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.calls)
}

// Violations returns every violation so far.
func (p *Proxy) Violations() []Violation {
	p.cloud.Lock()
	defer p.cloud.Unlock()
	return slices.Clone(p.violations)
}

// Outages returns every span in which a data volume was out of service.
func (p *Proxy) Outages() Outages {
	p.cloud.Lock()
	defer p.cloud.Unlock()
	return slices.Clone(p.model.outages)
}

// IsData reports whether a volume is, or until its deletion was, neither a root
// disk nor one that an AMI brought.
func (p *Proxy) IsData(volumeID string) bool {
	p.cloud.Lock()
	defer p.cloud.Unlock()
	v := p.model.volumes[volumeID]
	return v != nil && v.data
}
