package decide

import "github.com/rotatord/rotatord/internal/journal"

// Occasion is a run as the hooks before and after it are told of it.
type Occasion struct {
	Rotation, Target string
	Outcome          journal.Outcome // empty until the run ends
	Peers            []Peer
}
