package rotation_test

import (
	"context"
	"encoding/json"
	"errors"
	"testing"
	"time"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/rotation"
	"github.com/rotatord/rotatord/internal/rotation/decide"
	"github.com/rotatord/rotatord/internal/slice"
)

// In these stories the trouble is a neighbour's, or lies ahead of the stop.

func baking(s *scenario)      { s.rollout.Bake = time.Hour }
func clusterWide(s *scenario) { s.checks = clusterCheck }

func (s stage) stopByHand(key string) {
	s.harm(key, func(in *instance) { in.power.set(s.now, inventory.Stopped) })
}

func (s stage) startByHand(key string) { s.harm(key, s.boot) }

func (s stage) wantNeverStopped(id string) {
	s.t.Helper()
	equal(s.t, id+" runs", s.instance(id).power.at(s.now), inventory.Running)
	equal(s.t, id+" was started again", s.instance(id).Launched, s.instance(id).born)
}

func (s stage) wantRejected(n int) {
	s.t.Helper()
	equal(s.t, "rejected images", len(s.rejected), n)
}

func TestANeighbourThatDiesDuringTheBakeCostsNoSecondMember(t *testing.T) {
	eachStrategy(t, func(t *testing.T, strategy config.Strategy) {
		s := newStage(t, strategy, baking, clusterWide)
		s.once("hook after_healthy", func() { s.stopByHand("b") })
		e := s.expect(now, journal.Halted, "was not undone", "b (instance i-b1 is stopped)")
		s.wantNeverStopped("i-a3")
		s.wantRejected(0)

		s.startByHand("b")
		s.expect(typed(e.Next), journal.Finished)
	})
}

func TestABakeOutlastsANeighboursShortIllness(t *testing.T) {
	s := newStage(t, config.Replace, baking, clusterWide)
	s.once("hook after_healthy", func() { s.instanceOf("b").sickUntil = s.now.Add(time.Minute) })
	s.expect(now, journal.Finished)
}

func TestAnotherSignalSinglesABatchOut(t *testing.T) {
	eachStrategy(t, func(t *testing.T, strategy config.Strategy) {
		s := newStage(t, strategy, func(s *scenario) { s.badOn, s.checks = "*", bothChecks })
		s.expect(now, journal.RolledBack, "a (check failed)")
		s.wantRejected(1)

		s = newStage(t, strategy, func(s *scenario) { s.badOn = "*" }, clusterWide)
		s.expect(now, journal.Halted, "was not undone")
		s.wantRejected(0)
	})
}

func TestARollbackStopsNoMemberWhileAnotherIsDown(t *testing.T) {
	eachStrategy(t, func(t *testing.T, strategy config.Strategy) {
		s := newStage(t, strategy, clusterWide)
		s.expect(oneBatch, journal.Limited)
		s.stopByHand("b")
		e := s.expect(rollback, journal.Halted, "b (instance i-b1 is stopped)", "--ignore-health")
		equal(t, "next", e.Next, "rotate resume db")
		s.wantNeverStopped("i-a3")
		s.wantRejected(1)

		var out []string
		s.expect(rotation.Request{Verb: rotation.Rollback, IgnoreHealth: true, Confirm: func(p rotation.Preview) bool {
			out = slice.Map(p.Out, func(m rotation.OutMember) string { return m.Key })
			return true
		}}, journal.Reverted)
		equal(t, "who the preview says is out", out, []string{"a", "b", "c"})
		s.wantAMIs("old old old")
	})
}

func TestARollbackDoesNotUndoABatchWhileAnotherMemberIsDown(t *testing.T) {
	eachStrategy(t, func(t *testing.T, strategy config.Strategy) {
		s := newStage(t, strategy, baking)
		s.once("hook after_healthy", s.signal)
		s.expect(now, journal.Interrupted)
		s.stopByHand("b")
		s.expect(rollback, journal.Halted, "others are unhealthy")
		s.wantServing("a", "i-a3")
		s.startByHand("b")
		s.expect(resume, journal.Reverted)
		s.wantAtRest()
	})
}

func TestBookkeepingIsNoReasonToStopAMemberAgain(t *testing.T) {
	for name, meddle := range map[string]func(stage){
		"terminated": func(s stage) { s.harm("b", s.vanish) },
		"changed":    func(s stage) { s.drifted = "b" },
	} {
		t.Run(name, func(t *testing.T) {
			s := newStage(t, config.Surge)
			s.once("stop", func() { meddle(s) })
			e := s.expect(now, journal.Halted, `aws_instance.db["b"]`)
			s.wantServing("a", "i-a3")
			s.wantNeverStopped("i-a3")

			s.repair(e)
			s.expect(typed(e.Next), journal.Finished)
			s.wantAtRest()
		})
	}
}

func TestAMemberThatTheStateHasLostStillCountsAsOut(t *testing.T) {
	s := newStage(t, config.Replace)
	s.once("hook after_healthy", func() {
		s.harm("c", s.vanish)
		s.state = s.refresh()
	})
	s.expect(now, journal.Halted, "member c is down")
	s.wantNeverStopped("i-b1")
}

func TestAnOriginalIsNotStoppedForANewInstanceThatHasDied(t *testing.T) {
	s := newStage(t, config.Surge)
	s.once("hook before_stop", func() { s.vanish(s.instance("i-a3")); s.now = s.now.Add(time.Minute) })
	s.expect(now, journal.Halted, "the new instance of a cannot take over")
	s.wantNeverStopped("i-a0")
	s.wantServing("a", "i-a0")
	s.wantRejected(0)
	s.expect(resume, journal.Finished)
}

func TestNoMemberIsStoppedForAnImageThatIsGone(t *testing.T) {
	for _, effect := range []string{"hook after_healthy", "deregister i-b1", "hook before_stop c"} {
		s := newStage(t, config.Replace)
		s.once(effect, func() { s.withdrawn = []string{targetAMI} })
		s.expect(now, journal.Halted, "ami-new can no longer be launched")
		s.wantNeverStopped("i-b1")
		s.wantServing("b", "i-b1")
		s.wantRejected(0)
	}
}

func TestAHookThatStopsTheServiceDoesNotCloseTheGate(t *testing.T) {
	eachStrategy(t, func(t *testing.T, strategy config.Strategy) {
		newStage(t, strategy, clusterWide, func(s *scenario) { s.hooks = stoppingHook }).expect(now, journal.Finished)
	})
}

// A request of a person, a change of code and a retiring host differ only in their marks.
func TestAMarkedMemberGetsANewInstanceOnItsOwnAMI(t *testing.T) {
	eachStrategy(t, func(t *testing.T, strategy config.Strategy) {
		s := newStage(t, strategy)
		marked := &journal.Rotation{
			ID: "marked", Target: oldAMI, Previous: oldAMI, Written: journal.Values(s.local),
			Marked: map[string]journal.Mark{"b": {Reason: journal.OnRequest, Instance: "i-b1"}, "c": {Reason: journal.ForItsHost, Instance: "i-gone"}},
		}
		s.saved, _ = json.Marshal(marked)
		s.journal = marked
		s.expect(rotation.Request{Verb: rotation.Continue}, journal.Finished)
		s.wantAMIs("old old old")
		s.wantServing("b", "i-b3")
		s.wantNeverStopped("i-c2")
		s.wantAtRest()
	})
}

// lossy loses one probe of a member, at the look before its drain.
type lossy struct {
	stage
	lost *bool
}

func (l lossy) Check(ctx context.Context, x decide.Subject, thorough bool) []decide.FailedCheck {
	if b := l.batch(); !*l.lost && x.Instance.ID == "i-a0" && b != nil && b.Doing == decide.StepRecheck {
		*l.lost = true
		return []decide.FailedCheck{{Name: "own", Err: errors.New("timed out")}}
	}
	return l.world.Check(ctx, x, thorough)
}

func TestOneLostProbeDoesNotMakeAMemberOutAlready(t *testing.T) {
	eachStrategy(t, func(t *testing.T, strategy config.Strategy) {
		s, lost := newStage(t, strategy), false
		s.rewire = func(e *rotation.Engine) { e.Probes = lossy{s, &lost} }
		s.once("deregister", func() { s.instanceOf("b").sickUntil = s.now.Add(forEver) })
		s.expect(now, journal.Failed, "others have become unhealthy")
		equal(t, "whether a probe was lost", lost, true)
		s.wantNeverStopped("i-a0")
	})
}

func TestANeighbourComesBackOnTheAMIThatItHad(t *testing.T) {
	for _, form := range []form{pinsAndIgnore, ignoreOnly} {
		s := newStage(t, config.Replace, baking, func(s *scenario) { s.form = form })
		s.once("hook after_healthy", s.signal)
		s.expect(now, journal.Interrupted)
		s.harm("c", s.vanish)
		s.state = s.refresh()

		e := s.expect(rollback, journal.Halted, "bring back c on ami-old")
		s.repair(e)
		s.expect(typed(e.Next), journal.Reverted)
		s.wantAMIs("old old old")
	}
}

func TestARollbackWithNothingToDoIsNotUpToDateWhileAMemberIsDown(t *testing.T) {
	s := newStage(t, config.Replace)
	s.expect(now, journal.Finished)
	s.expect(rollback, journal.Reverted)
	s.stopByHand("b")
	s.expect(rollback, journal.Refused, "member b is down")
}

func TestARollbackThatIsRefusedSaysThatItHasRejectedNothing(t *testing.T) {
	s := newStage(t, config.Replace)
	s.expect(oneBatch, journal.Limited)
	s.withdrawn = []string{oldAMI}
	s.expect(rollback, journal.Refused, "has not rejected ami-new: list it in image.deny")
}
