package proxy

import (
	"slices"
	"time"
)

// Delays are how long things stay in each passing state. With the zero value the
// cloud answers at once. Filters on state see the final state early.
type Delays struct {
	Pending, Stopping, ShuttingDown time.Duration // instances
	Attaching, Detaching            time.Duration // volumes
	Draining                        time.Duration // targets
}

// SetDelays applies to the calls that follow.
func (p *Proxy) SetDelays(d Delays) {
	p.cloud.Lock()
	defer p.cloud.Unlock()
	p.delays = d
}

// deferred is a removal that has been acknowledged but is kept from upstream
// until it is due, because moto forgets at once what it removes.
type deferred struct {
	request
	due time.Time
}

// settle sends upstream what is due. Every call does this first, so nobody can
// see that it happened late.
func (p *Proxy) settle(now time.Time) {
	p.deferred = slices.DeleteFunc(p.deferred, func(d deferred) bool {
		if now.Before(d.due) {
			return false
		}
		p.forward(d.request) // It fails only if a termination has done the removing.
		return true
	})
}
