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

// ticket is one run's place in the queue.
type ticket struct {
	fleet, state string
	person       bool
	urgent       bool // not bound by the parallel limit

	verdict  chan error
	rotating bool
}

// queue admits runs in order of arrival: up to a limit, and one for each fleet
// and Terraform state. A run that must wait does not hold up those behind it.
type queue struct {
	mu       sync.Mutex
	limit    int
	admitted []*ticket
	waiting  []*ticket
}

// enter returns nil once the run may go, after which it must leave. If it has
// to wait, it is told for what.
func (q *queue) enter(ctx context.Context, t *ticket, waiting func(reason string)) error {
	t.verdict = make(chan error, 1)
	q.mu.Lock()
	rival := func(o *ticket) bool { return o.fleet == t.fleet && (o.person || o.rotating) }
	if t.person && (slices.ContainsFunc(q.admitted, rival) || slices.ContainsFunc(q.waiting, rival)) {
		q.mu.Unlock()
		return errBusy
	}
	obstacle := q.obstacle(t)
	q.waiting = append(q.waiting, t)
	q.admit()
	q.mu.Unlock()

	if obstacle != "" {
		waiting(obstacle)
	}
	select {
	case err := <-t.verdict:
		return err
	case <-ctx.Done():
		q.leave(t)
		return ctx.Err()
	}
}

func (q *queue) leave(t *ticket) {
	q.mu.Lock()
	defer q.mu.Unlock()
	same := func(o *ticket) bool { return o == t }
	q.admitted, q.waiting = slices.DeleteFunc(q.admitted, same), slices.DeleteFunc(q.waiting, same)
	q.admit()
}

// rotating says that a run has turned out to be more than a quick look.
func (q *queue) rotating(t *ticket) {
	q.mu.Lock()
	defer q.mu.Unlock()
	t.rotating = true
	q.waiting = slices.DeleteFunc(q.waiting, func(o *ticket) bool {
		turnedAway := o.person && o.fleet == t.fleet
		if turnedAway {
			o.verdict <- errBusy
		}
		return turnedAway
	})
}

func (q *queue) setLimit(limit int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.limit = max(1, limit)
	q.admit()
}

// inside lists the fleets whose runs are under way.
func (q *queue) inside() []string {
	q.mu.Lock()
	defer q.mu.Unlock()
	var names []string
	for _, t := range q.admitted {
		names = append(names, t.fleet)
	}
	slices.Sort(names)
	return names
}

func (q *queue) admit() {
	q.waiting = slices.DeleteFunc(q.waiting, func(t *ticket) bool {
		if q.obstacle(t) != "" {
			return false
		}
		q.admitted = append(q.admitted, t)
		t.verdict <- nil
		return true
	})
}

func (q *queue) obstacle(t *ticket) string {
	for _, o := range q.admitted {
		switch {
		case o.fleet == t.fleet:
			return "another run of this fleet"
		case o.state == t.state:
			return "fleet " + o.fleet + ", which has the same Terraform state"
		}
	}
	if !t.urgent && len(q.admitted) >= q.limit {
		return fmt.Sprintf("another fleet to finish, as max_parallel is %d", q.limit)
	}
	return ""
}
