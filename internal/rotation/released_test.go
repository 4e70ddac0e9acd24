package rotation_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"testing"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/rotation"
	"github.com/rotatord/rotatord/internal/tfvars"
)

// testdata/format1 holds what the first release had saved when it was killed at
// these moments of the simulation. Today's engine takes the world to the same
// moment, and then has only the old documents to go on.
func TestAJournalOfTheFirstReleaseIsFinished(t *testing.T) {
	released, err := journal.OpenDir("testdata/format1")
	if err != nil {
		t.Fatal(err)
	}
	eachStrategy(t, func(t *testing.T, strategy config.Strategy) {
		for _, c := range []struct {
			name, effect string
			nth          int
			outcome      journal.Outcome
			amis         string
		}{
			{"batch-detached", "detach", 1, journal.Finished, "new new new"},
			{"batch-launched", "create aws_instance", 1, journal.Finished, "new new new"},
			{"batch-joined", "hook after_attach", 1, journal.Finished, "new new new"},
			{"undo-drained", "deregister", 2, journal.RolledBack, "old old old"},
			{"undo-detached", "detach", 2, journal.RolledBack, "old old old"},
			{"rollback-detached", "detach", 1, journal.Reverted, "old old old"},
		} {
			t.Run(c.name, func(t *testing.T) {
				s, req := newStage(t, strategy), now
				switch c.outcome {
				case journal.RolledBack:
					s.badOn = "*"
				case journal.Reverted:
					s.expect(now, journal.Finished)
					req = rollback
				}
				s.onNth(c.nth, c.effect, func() { s.die(errKilled) })
				s.expect(req, journal.Interrupted)

				s.restore(released.Fleet(string(strategy) + "-" + c.name))
				s.expect(rotation.Request{Verb: rotation.Continue}, c.outcome)
				s.wantAMIs(c.amis)
				s.wantAtRest()
			})
		}
	})
}

func (s stage) restore(from *journal.Fleet) {
	ctx, errs := s.t.Context(), make([]error, 5)
	s.journal, errs[0] = from.Load(ctx)
	s.history, errs[1] = from.History(ctx)
	s.rejected, errs[2] = from.Rejected(ctx)
	s.note, errs[3] = from.LastSeen(ctx)
	s.saved, errs[4] = json.Marshal(s.journal)
	if err := errors.Join(errs...); err != nil || s.batch() == nil {
		s.t.Fatalf("the fixture has no batch in flight: %v", err)
	}
	s.local, s.remote = tfvars.Values(s.journal.Written), tfvars.Values(s.journal.Written)
	s.lock = "" // its id counts the simulation's commands, which the releases need not share
}

func TestAJournalWithAnUnknownStepStrategyOrPurposeIsLeftAlone(t *testing.T) {
	for was, is := range map[string]string{`"doing":"release"`: `"doing":"teleport"`, `"strategy":"replace"`: `"strategy":"teleport"`, `"target":`: `"purpose":"teleport","target":`} {
		s := newStage(t, config.Replace)
		s.once("stop", func() { s.die(errKilled) })
		s.expect(now, journal.Interrupted)
		s.saved = bytes.Replace(s.saved, []byte(was), []byte(is), 1)
		before := s.footprint()
		s.expect(now, journal.Failed, `"teleport", which this version of rotatord does not know`)
		equal(t, "changes", s.footprint(), before)
	}
}
