package step

import (
	"fmt"
	"slices"

	"github.com/rotatord/rotatord/internal/event"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/plain"
	"github.com/rotatord/rotatord/internal/rotation/decide"
	"github.com/rotatord/rotatord/internal/rotation/explain"
	"github.com/rotatord/rotatord/internal/slice"
)

// turn is one step in progress.
type turn struct {
	*World
	decide.Decision
	// s is the step's own copy of the state, advanced by the facts so far.
	s       decide.State
	facts   []decide.Fact
	waiting string // what the last Waiting event said
}

func (t *turn) learn(facts ...decide.Fact) {
	t.s, t.facts = decide.Advance(t.s, facts...), append(t.facts, facts...)
}

func (t *turn) run() explain.Run { return explain.Run{Fleet: t.Fleet, State: t.s, Seen: t.Seen()} }

func (t *turn) batch() *journal.Batch          { return t.s.Batch() }
func (t *turn) leaving() []decide.BatchMember  { return decide.Leaving(t.batch(), t.seen.Fleet) }
func (t *turn) arriving() []decide.BatchMember { return decide.Arriving(t.batch(), t.seen.Fleet) }

func (t *turn) going() decide.Going { return decide.Going{Batch: t.batch(), Leaving: t.leaving()} }

// goesBack reports whether the batch is being undone, or is part of a rollback.
func (t *turn) goesBack() bool { return t.s.Record.Rollback || t.batch().Undo != "" }

func (w *World) emit(e event.Event) {
	if w.Events != nil {
		w.Events(e)
	}
}

// Warn sends a warning about a run.
func (w *World) Warn(s decide.State, message string) { (&turn{World: w, s: s}).warn(message) }

func (t *turn) warn(message string) {
	e := t.run().Event(event.Warning)
	e.Message = message
	t.emit(e)
}

func (t *turn) warnOf(what string, err error) { t.warn(what + ": " + err.Error()) }

// reportPending names somebody else's changes, each once a run.
func reportPending(t *turn, pending []guard.Change) {
	fresh := slice.Filter(guard.Addresses(pending), func(address string) bool { return !slices.Contains(t.reported, address) })
	if len(fresh) > 0 {
		t.reported = append(t.reported, fresh...)
		t.warn(fmt.Sprintf("leaving alone %s that the rotation did not cause: %s", plain.Count(len(fresh), "pending change"), plain.List(fresh)))
	}
}

func instanceIDs(members []decide.BatchMember) []string {
	return slice.Map(members, func(m decide.BatchMember) string { return m.Instance.ID })
}
