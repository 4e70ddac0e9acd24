// Package control is how commands talk to a running daemon: HTTP with JSON
// bodies, over a Unix socket in state_dir. Whoever may open the socket may do
// everything, and the kernel says who that is.
package control

import (
	"context"
	"path/filepath"
	"slices"
	"time"

	"github.com/rotatord/rotatord/internal/event"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/rotation"
)

const socketName = "control.sock"

// SocketPath is where the daemon of a state_dir listens.
func SocketPath(stateDir string) string { return filepath.Join(stateDir, socketName) }

// Service is the daemon, as the socket offers it.
type Service interface {
	Info() Info
	// Start begins a run that outlives the call. The sink gets its events, and
	// an Ended one last.
	Start(fleet string, order Order, by string, sink event.Sink) error
	Preview(ctx context.Context, fleet string, req rotation.Request) (rotation.Preview, error)
	Status(ctx context.Context, fleet string) (Status, error)
	Check(ctx context.Context, fleet string) ([]guard.Finding, error)
	History(ctx context.Context, fleet string) ([]journal.Entry, error)
	Pause(ctx context.Context, fleet, by string) error
	Ask(ctx context.Context, fleet string, verb rotation.Verb, by string) error
}

// Info describes a running daemon.
type Info struct {
	Version  string   `json:"version"`
	PID      int      `json:"pid"`
	Settings string   `json:"settings"` // the file's path
	Fleets   []string `json:"fleets"`
}

// Status is a fleet's status, with what only the daemon knows.
type Status struct {
	rotation.Status
	// Running says that this daemon has a run of the fleet under way or queued.
	Running bool `json:"running"`
	// NextRun is zero if the daemon plans none.
	NextRun time.Time `json:"next_run,omitzero"`
}

// Order is a person's request for a run.
type Order struct {
	Verb         rotation.Verb `json:"verb"`
	AMI          string        `json:"ami,omitempty"`
	Batches      *int          `json:"batches,omitempty"`
	Members      []string      `json:"members,omitempty"`
	Anytime      bool          `json:"anytime,omitempty"`
	IgnoreHealth bool          `json:"ignore_health,omitempty"`
	// Consent, if set, has the run refused should it go beyond what the person saw.
	Consent *Consent `json:"consent,omitempty"`
}

// OrderOf returns the part of a request that can be sent to a daemon.
func OrderOf(req rotation.Request) Order {
	return Order{Verb: req.Verb, AMI: req.AMI, Batches: req.Batches, Members: req.Members, Anytime: req.Anytime, IgnoreHealth: req.IgnoreHealth}
}

// Request returns the order as the engine takes it, without its consent.
func (o Order) Request(by string) rotation.Request {
	return rotation.Request{Verb: o.Verb, AMI: o.AMI, Batches: o.Batches, Members: o.Members, Anytime: o.Anytime, IgnoreHealth: o.IgnoreHealth, By: by}
}

// Consent is what a person agreed to. An image can be published, or a member
// added, between the question and the run.
type Consent struct {
	Target string `json:"target"`
	// Moves holds the AMI that each member goes to.
	Moves map[string]string `json:"moves"`
	// Out lists the members that they knew to be out of service.
	Out []string `json:"out,omitempty"`
}

// ConsentTo returns the consent of someone who said yes to a preview.
func ConsentTo(p rotation.Preview) *Consent {
	c := &Consent{Target: p.Target.ID, Moves: map[string]string{}}
	for _, batch := range p.Batches {
		for _, m := range batch {
			c.Moves[m.Key] = m.ToAMI
		}
	}
	for _, m := range p.Out {
		c.Out = append(c.Out, m.Key)
	}
	return c
}

// Excess says how a preview goes beyond the consent, or returns "".
func (c *Consent) Excess(p rotation.Preview) string {
	if p.Target.ID != c.Target {
		return "the target is now " + p.Target.ID + ", and you confirmed " + c.Target
	}
	for _, batch := range p.Batches {
		for _, m := range batch {
			if c.Moves[m.Key] != m.ToAMI {
				return "member " + m.Key + " would now move to " + m.ToAMI + ", which you did not confirm"
			}
		}
	}
	for _, m := range p.Out {
		if !slices.Contains(c.Out, m.Key) {
			return "member " + m.Key + " is now out of service too, which you did not confirm"
		}
	}
	return ""
}

// Error is a daemon's answer to a request that failed.
type Error struct {
	Message string `json:"error"`
	// Usage says that the request was at fault: it names a fleet, a member or
	// an AMI that does not exist, or is malformed.
	Usage bool `json:"usage,omitempty"`
}

func (e *Error) Error() string { return e.Message }
