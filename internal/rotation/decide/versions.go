package decide

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/hashicorp/go-version"

	"github.com/rotatord/rotatord/internal/cluster"
	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/plain"
)

// Some services do not start on data that a newer version has opened. For such a member there is no way back.

// RaisedVersions returns the members of a batch whose data a newer program has just been seen to open.
func RaisedVersions(b *journal.Batch, v cluster.Survey) Raised {
	raised := Raised{}
	if b == nil {
		return raised
	}
	for _, m := range b.Moves {
		_, n, _ := v.Find(m.Key)
		was, wasErr := version.NewVersion(m.Node.Version)
		is, isErr := version.NewVersion(n.Version)
		if cmp.Or(wasErr, isErr) == nil && is.GreaterThan(was) && m.Node.Raised == "" {
			raised[m.Key] = fmt.Sprintf("from %s to %s", m.Node.Version, n.Version)
		}
	}
	return raised
}

// raisedBy returns the members whose version rose on their way to an AMI.
func raisedBy(history []journal.Entry, ami string) Raised {
	raised := Raised{}
	for _, e := range history {
		for _, m := range e.Rotated {
			if m.Raised != "" && m.ToAMI == ami {
				raised[m.Key] = m.Raised
			}
		}
	}
	return raised
}

func raisedIn(b *journal.Batch) Raised {
	raised := Raised{}
	for _, m := range b.Moves {
		if m.Node.Raised != "" {
			raised[m.Key] = m.Node.Raised
		}
	}
	return raised
}

func (raised Raised) String() string {
	keys := sortedKeys(raised)
	return fmt.Sprintf("the service's version has risen %s on %s, and the older one does not start on data that the newer has opened", raised[keys[0]], plain.List(keys))
}

// reversible refuses to take back the batch in flight, and some members before it, if their versions have risen.
func reversible(f config.Fleet, s State, o Observed, earlier Raised) error {
	raised := Raised{}
	if b := s.Batch(); b != nil {
		// A server may have come up since the last run ended. A round of checks surveys it.
		if _, err := o.health(); err != nil && b.Touched && slices.ContainsFunc(b.Moves, func(m journal.Move) bool { return m.Node.Version != "" }) {
			return err
		}
		raised = raisedIn(b)
	}
	if maps.Copy(raised, earlier); len(raised) == 0 {
		return nil
	}
	fix := "Go forward to a better image, with its id for ID: `rotate now %[1]s --ami ID`; name each member that is sick with --member"
	if s.Opened || s.Superseded != nil {
		fix = "Repair what is sick and run `rotate resume %[1]s`. Or end the rotation with `rotate cancel %[1]s`. " + fix
	}
	return Refusal{{Name: guard.RollbackImpossible, Cause: raised.String(), Fix: fmt.Sprintf(fix, f.Name) + notRejected(s, o)}}
}

// dataIsNewer is the gate's rule for a server that has come up only after its undo began.
func dataIsNewer(_ config.Fleet, s State, o Observed, g Going) string {
	if b := s.Batch(); b != nil && b.Undo != "" && len(raisedIn(b)) > 0 && len(g.Serving(o.Fleet)) > 0 {
		return raisedIn(b).String()
	}
	return ""
}
