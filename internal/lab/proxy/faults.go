package proxy

import (
	"context"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
)

type phase int

const (
	before phase = iota // the call has had no effect yet
	after               // it has succeeded, and its caller does not know yet
)

// fault runs on matching calls, may block, and may answer in the cloud's place.
type fault struct {
	phase phase
	match Match
	run   func(Call) *Error
}

func (p *Proxy) add(f *fault) (remove func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.faults = append(p.faults, f)
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.faults = slices.DeleteFunc(p.faults, func(other *fault) bool { return other == f })
	}
}

func (p *Proxy) inject(at phase, c Call) *Error {
	p.mu.Lock()
	faults := slices.Clone(p.faults)
	p.mu.Unlock()
	for _, f := range faults {
		if f.phase == at && f.match(c) {
			if err := f.run(c); err != nil {
				return err
			}
		}
	}
	return nil
}

// Before runs hook ahead of each matching call, which waits for it.
func (p *Proxy) Before(match Match, hook func(Call)) (remove func()) {
	return p.add(&fault{before, match, func(c Call) *Error { hook(c); return nil }})
}

// After runs hook once each matching call has succeeded. The answer waits for it.
func (p *Proxy) After(match Match, hook func(Call)) (remove func()) {
	return p.add(&fault{after, match, func(c Call) *Error { hook(c); return nil }})
}

// Fail answers matching calls with err, and they have no effect.
func (p *Proxy) Fail(match Match, err Error) (remove func()) {
	return p.add(&fault{before, match, func(Call) *Error { return &err }})
}

// Throttle rejects a share, from 0 to 1, of Terraform's and rotatord's calls.
func (p *Proxy) Throttle(share float64, seed uint64) (remove func()) {
	var mu sync.Mutex
	dice := rand.New(rand.NewPCG(seed, 0))
	return p.add(&fault{before, By(Terraform, Rotatord), func(c Call) *Error {
		mu.Lock()
		defer mu.Unlock()
		if dice.Float64() >= share {
			return nil
		}
		err := throttled(c.Service)
		return &err
	}})
}

// Hold keeps one call waiting, so that a test can act at that very moment.
type Hold struct {
	reached chan Call
	verdict chan *Error
	ended   sync.Once
}

// HoldBefore holds the next matching call before it has any effect.
func (p *Proxy) HoldBefore(ctx context.Context, match Match) *Hold { return p.hold(ctx, before, match) }

// HoldAfter holds the answer to the next matching call that succeeds.
func (p *Proxy) HoldAfter(ctx context.Context, match Match) *Hold { return p.hold(ctx, after, match) }

func (p *Proxy) hold(ctx context.Context, at phase, match Match) *Hold {
	h := &Hold{reached: make(chan Call, 1), verdict: make(chan *Error, 1)}
	context.AfterFunc(ctx, h.Drop)
	var taken atomic.Bool
	p.add(&fault{at, match, func(c Call) *Error {
		if taken.Swap(true) {
			return nil
		}
		h.reached <- c
		return <-h.verdict
	}})
	return h
}

// Reached delivers the call once it is being held.
func (h *Hold) Reached() <-chan Call { return h.reached }

// Release lets the call go on.
func (h *Hold) Release() { h.ended.Do(func() { h.verdict <- nil }) }

// Drop fails the call: held before, it never happens; held after, its answer is
// lost. The end of the hold's context does the same.
func (h *Hold) Drop() {
	h.ended.Do(func() {
		h.verdict <- &Error{http.StatusServiceUnavailable, "Unavailable", "The lab dropped this call."}
	})
}

// FailStatusChecks impairs an instance, or every instance of an AMI. Target
// groups report them unhealthy too.
func (p *Proxy) FailStatusChecks(id string) (heal func()) { return p.mark(p.sick, id) }

// mark puts an id in one of the sets that the cloud's lock guards.
func (p *Proxy) mark(ids map[string]bool, id string) (unmark func()) {
	set := func(marked bool) {
		p.cloud.Lock()
		defer p.cloud.Unlock()
		ids[id] = marked
	}
	set(true)
	return func() { set(false) }
}

func (p *Proxy) isSick(instanceID string) bool {
	i := p.model.instances[instanceID]
	return i != nil && (p.sick[instanceID] || p.sick[i.image])
}
