package daemon

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
)

// errBusy turns a person away from a fleet that is being rotated. Queueing them
// would carry out, hours later, what they asked of the fleet as it is now.
var errBusy = errors.New("the daemon is already running this fleet")

// ticket is one run's place at the gate.
type ticket struct {
	fleet, state string
	person       bool
	urgent       bool // not bound by the parallel limit

	verdict  chan error
	rotating bool
}

// gate admits runs in order of arrival: up to a limit, and one for each fleet
// and Terraform state. A run that must wait does not hold up those behind it.
type gate struct {
	mu       sync.Mutex
	limit    int
	admitted []*ticket
	queue    []*ticket
}

// enter returns nil once the run may go, after which it must leave. If it has
// to wait, it is told for what.
func (g *gate) enter(ctx context.Context, t *ticket, waiting func(reason string)) error {
	t.verdict = make(chan error, 1)
	g.mu.Lock()
	rival := func(o *ticket) bool { return o.fleet == t.fleet && (o.person || o.rotating) }
	if t.person && (slices.ContainsFunc(g.admitted, rival) || slices.ContainsFunc(g.queue, rival)) {
		g.mu.Unlock()
		return errBusy
	}
	obstacle := g.obstacle(t)
	g.queue = append(g.queue, t)
	g.admit()
	g.mu.Unlock()

	if obstacle != "" {
		waiting(obstacle)
	}
	select {
	case err := <-t.verdict:
		return err
	case <-ctx.Done():
		g.leave(t)
		return ctx.Err()
	}
}

func (g *gate) leave(t *ticket) {
	g.mu.Lock()
	defer g.mu.Unlock()
	same := func(o *ticket) bool { return o == t }
	g.admitted, g.queue = slices.DeleteFunc(g.admitted, same), slices.DeleteFunc(g.queue, same)
	g.admit()
}

// rotating says that a run has turned out to be more than a quick look.
func (g *gate) rotating(t *ticket) {
	g.mu.Lock()
	defer g.mu.Unlock()
	t.rotating = true
	g.queue = slices.DeleteFunc(g.queue, func(o *ticket) bool {
		turnedAway := o.person && o.fleet == t.fleet
		if turnedAway {
			o.verdict <- errBusy
		}
		return turnedAway
	})
}

func (g *gate) setLimit(limit int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.limit = max(1, limit)
	g.admit()
}

// inside lists the fleets whose runs are under way.
func (g *gate) inside() []string {
	g.mu.Lock()
	defer g.mu.Unlock()
	var names []string
	for _, t := range g.admitted {
		names = append(names, t.fleet)
	}
	slices.Sort(names)
	return names
}

func (g *gate) admit() {
	g.queue = slices.DeleteFunc(g.queue, func(t *ticket) bool {
		if g.obstacle(t) != "" {
			return false
		}
		g.admitted = append(g.admitted, t)
		t.verdict <- nil
		return true
	})
}

func (g *gate) obstacle(t *ticket) string {
	for _, o := range g.admitted {
		switch {
		case o.fleet == t.fleet:
			return "another run of this fleet"
		case o.state == t.state:
			return "fleet " + o.fleet + ", which has the same Terraform state"
		}
	}
	if !t.urgent && len(g.admitted) >= g.limit {
		return fmt.Sprintf("another fleet to finish, as max_parallel is %d", g.limit)
	}
	return ""
}
