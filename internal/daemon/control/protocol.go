// Package control is how commands talk to a running daemon: HTTP with JSON
// bodies, over a Unix socket in state_dir. Whoever may open the socket may do
// everything, and the kernel says who that is.
package control

import (
	"context"
	"path/filepath"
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
	Snapshots(ctx context.Context, fleet string) ([]rotation.Set, error)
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

// Error is a daemon's answer to a request that failed.
type Error struct {
	Message string `json:"error"`
	// Usage says that the request was at fault: it names a fleet, a member or
	// an AMI that does not exist, or is malformed.
	Usage bool `json:"usage,omitempty"`
}

func (e *Error) Error() string { return e.Message }
