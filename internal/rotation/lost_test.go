package rotation_test

import (
	"testing"
	"time"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/rotation"
	"github.com/rotatord/rotatord/internal/tfvars"
)

// In these stories the store is missing, damaged or full.

func TestAnotherStoreIsNoLicenceToStopWhatServes(t *testing.T) {
	s := newStage(t, config.Surge, baking)
	s.once("hook after_healthy", s.signal)
	s.expect(now, journal.Interrupted)
	s.store, s.lost, s.lostAt = store{}, true, s.now
	before := s.footprint()

	s.expect(tick, journal.AwaitsPerson)
	e := s.expect(now, journal.Refused, "no journal here records")
	equal(t, "changes", s.footprint(), before)
	equal(t, "the fix", e.Findings[0].Snippet, "aws ec2 terminate-instances --instance-ids i-a0\nrotate now db")

	s.repair(e)
	s.expect(now, journal.Finished)
	s.wantNeverStopped("i-a3")
	s.wantAtRest()
}

func TestAFirstTickLaunchesNothing(t *testing.T) {
	s := newStage(t, config.Replace)
	s.fleet.Calendar = config.Calendar{Freezes: []config.Freeze{{From: s.now, Until: s.now.Add(forEver)}}}
	s.harm("b", s.vanish)
	e := s.expect(tick, journal.AwaitsPerson, "b may have to be put back in service")
	equal(t, "changes", s.footprint(), 0)

	req, previewed := typed(e.Next), false
	req.Confirm = func(p rotation.Preview) bool { previewed = p.Mend; return true }
	s.expect(req, journal.OutsideWindow)
	equal(t, "the preview says that it brings b back", previewed, true)
	s.wantAtRest()
}

func TestAVariableThatWasRaisedLongAgoDisplacesNobody(t *testing.T) {
	s := newStage(t, config.Replace, func(s *scenario) { s.form, s.members[0].ami = pinsAndIgnore, "ami-older" })
	s.local, s.remote = tfvars.Values{New: oldAMI}, tfvars.Values{New: oldAMI}
	s.expect(tick, journal.Finished)
	equal(t, "rotations", len(s.history), 1)
}

func TestASickImageIsRolledBackThoughItsJournalIsLost(t *testing.T) {
	s := newStage(t, config.Replace, func(s *scenario) { s.badOn, s.members = "*", s.members[:1] })
	s.once("hook after_attach", func() { s.die(errKilled) })
	s.expect(now, journal.Interrupted)
	s.tear()

	for _, req := range []rotation.Request{tick, {Verb: rotation.Continue}, resume} {
		equal(t, "next", s.expect(req, journal.AwaitsPerson, "lost or damaged").Next, "rotate now db")
	}
	e := s.run(now)
	equal(t, "the outcome", e.Outcome, journal.Failed)
	s.lost = false // the member is back, and what follows has a journal
	s.expect(typed(e.Findings[0].Snippet), journal.Reverted)
	s.wantAMIs("old")
	s.wantRejected(1)
	s.wantAtRest()
}

func TestADeadMemberIsBroughtBackAsAdvisedThoughTheJournalIsLost(t *testing.T) {
	s := newStage(t, config.Replace, func(s *scenario) { s.checks = clusterCheck })
	s.once("save note", func() { s.die(errKilled) })
	s.expect(now, journal.Interrupted)
	s.tear()
	s.harm("b", s.vanish)

	e := s.expect(now, journal.Refused, "member b is down")
	s.run(typed(e.Findings[0].Snippet))
	equal(t, "whether b serves", s.serving("b") != nil, true)
}

func TestAFullDiskLeavesNoMemberOut(t *testing.T) {
	for strategy, effects := range map[config.Strategy][]string{
		config.Replace: {"deregister", "hook before_stop", "stop", "detach", "create aws_instance", "create aws_volume"},
		config.Surge:   {"deregister", "hook before_stop", "stop", "attach"},
	} {
		for _, effect := range effects {
			t.Run(string(strategy)+" after "+effect, func(t *testing.T) {
				s := newStage(t, strategy, func(s *scenario) { s.managedLB, s.hooks = false, stoppingHook })
				s.once(effect, func() { s.fullUntil = s.now.Add(time.Hour) })
				s.expect(now, journal.Failed, "no space left")
				if s.now = s.now.Add(time.Hour); s.serving("a") == nil || s.working("a") == nil {
					t.Fatal(s.failure())
				}
				s.expect(now, journal.Finished)
				s.wantAtRest()
			})
		}
	}
}

func TestAMemberThatIsBackWithoutItsTargetGroupEndsTheRun(t *testing.T) {
	s := newStage(t, config.Replace, func(s *scenario) { s.managedLB = false })
	s.once("detach", func() { s.crashAt = s.effects + 1 })
	s.expect(now, journal.Interrupted)
	s.now = s.now.Add(time.Minute)
	s.store, s.wiped, s.lost, s.lostAt = store{}, true, true, s.now

	e := s.expect(now, journal.Failed, "member a is back, but not in "+group, "Register i-a0")
	s.wantNeverStopped("i-b1")

	s.repair(e)
	s.expect(typed(e.Next), journal.Finished)
}

func TestAPauseDuringAMendOutlivesTheResumeThatBeganIt(t *testing.T) {
	s := newStage(t, config.Replace)
	s.harm("b", s.vanish)
	s.once("hook after_attach", s.signal)
	s.expect(typed("rotate now db --member b"), journal.Interrupted)
	s.once("hook after_healthy", s.pause)
	s.expect(resume, journal.UpToDate)
	equal(t, "whether the fleet is paused", s.request.Pause, true)
}
