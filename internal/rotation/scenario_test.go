package rotation_test

import (
	"context"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/event"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/rotation"
	"github.com/rotatord/rotatord/internal/rotation/port"
	"github.com/rotatord/rotatord/internal/tfvars"
)

// stage is a simulated world without random faults, for one story.
type stage struct {
	*world
	t *testing.T
}

func newStage(t *testing.T, strategy config.Strategy, tweaks ...func(*scenario)) stage {
	s := threeMembers(strategy)
	for _, tweak := range tweaks {
		tweak(&s)
	}
	return stage{newWorld(1, s), t}
}

func eachStrategy(t *testing.T, story func(*testing.T, config.Strategy)) {
	for _, strategy := range strategies {
		t.Run(string(strategy), func(t *testing.T) { story(t, strategy) })
	}
}

var (
	now      = rotation.Request{Verb: rotation.Now}
	tick     = rotation.Request{Verb: rotation.Tick}
	resume   = rotation.Request{Verb: rotation.Resume}
	cancel   = rotation.Request{Verb: rotation.Cancel}
	rollback = rotation.Request{Verb: rotation.Rollback}
	oneBatch = rotation.Request{Verb: rotation.Now, Batches: new(1)}
)

func (s stage) expect(req rotation.Request, outcome journal.Outcome, words ...string) event.Event {
	s.t.Helper()
	e := s.run(req)
	if s.broken != nil || e.Outcome != outcome {
		s.t.Fatalf("%s ended %s (%s), want %s: %s", req.Verb, e.Outcome, e.Message, outcome, s.failure())
	}
	text := e.Message + "\n" + strings.Join(e.Situation, "\n")
	for _, word := range words {
		if !strings.Contains(text, word) {
			s.t.Errorf("%q is missing from:\n%s", word, text)
		}
	}
	return e
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// wantAMIs takes the AMIs of the members in order, without their prefix.
func (s stage) wantAMIs(want string) {
	s.t.Helper()
	var got []string
	for _, m := range s.members {
		got = append(got, strings.TrimPrefix(s.amiOf(m.key), "ami-"))
	}
	equal(s.t, "AMIs", strings.Join(got, " "), want)
}

func (s stage) wantValues(newAMI string, pins map[string]string) {
	s.t.Helper()
	if want := (tfvars.Values{New: newAMI, Pins: pins}); !s.remote.Equal(want) {
		s.t.Errorf("tfvars hold %v, want %v", s.remote, want)
	}
}

func (s stage) wantAtRest() {
	s.t.Helper()
	if s.checkAtRest(); s.broken != nil {
		s.t.Fatal(s.failure())
	}
}

// once calls a function after the first effect that starts with some words.
func (s stage) once(effect string, then func()) { s.onNth(1, effect, then) }

func (s stage) onNth(n int, effect string, then func()) {
	s.afterEffect = func(what string) {
		if !strings.HasPrefix(what, effect) {
			return
		}
		if n--; n == 0 {
			s.afterEffect = nil
			then()
		}
	}
}

// tear empties the journal's file.
func (s stage) tear() {
	s.journal, s.torn, s.lost, s.lostAt = nil, true, true, s.now
	s.happened["lost journal"]++
}

func TestRotationRunsHooksInOrderAndRecordsItself(t *testing.T) {
	eachStrategy(t, func(t *testing.T, strategy config.Strategy) {
		s := newStage(t, strategy)
		e := s.expect(now, journal.Finished)
		s.wantAMIs("new new new")
		s.wantValues(targetAMI, nil)
		equal(t, "hooks", s.hooksRun, []string{
			"before_stop a", "after_attach a", "after_healthy a",
			"before_stop b", "before_stop c", "after_attach b", "after_attach c", "after_healthy b", "after_healthy c",
		})
		equal(t, "history", s.history[0].Rotated, e.Members)
		if m := e.Members[0]; m.OldInstance != "i-a0" || m.NewInstance != "i-a3" || m.Gap <= 0 || m.Out <= m.Gap {
			t.Errorf("member a is recorded as %+v", m)
		}
		before := s.footprint()
		s.expect(now, journal.UpToDate)
		equal(t, "changes by a second run", s.footprint(), before)
	})
}

func TestLimits(t *testing.T) {
	s := newStage(t, config.Replace)
	s.expect(rotation.Request{Verb: rotation.Now, Batches: new(0)}, journal.Staged)
	s.wantValues(targetAMI, map[string]string{"a": oldAMI, "b": oldAMI, "c": oldAMI})
	s.expect(rotation.Request{Verb: rotation.Now, Members: []string{"x"}}, journal.Invalid, `no member "x"`, "a, b, c")
	s.expect(rotation.Request{Verb: rotation.Now, Members: []string{"c"}}, journal.Limited)
	s.wantAMIs("old old new")
	s.expect(rotation.Request{Verb: rotation.Continue}, journal.Limited)
	s.expect(rotation.Request{Verb: rotation.Now, AMI: "ami-newer"}, journal.Refused, "its target ami-new is fixed")
	s.expect(now, journal.Finished)
	equal(t, "what a rollback restores", s.history[1].Previous, oldAMI)
}

func TestALimitOutlivesACrash(t *testing.T) {
	s := newStage(t, config.Replace)
	s.once("stop", func() { s.die(errKilled) })
	s.expect(oneBatch, journal.Interrupted)
	s.expect(rotation.Request{Verb: rotation.Continue}, journal.Limited)
	s.wantAMIs("new old old")
}

func TestPauseAndCancelReachARunningRotation(t *testing.T) {
	s := newStage(t, config.Replace, func(s *scenario) { s.rollout.BatchSize.N = 1 })
	s.once("stop", func() { _ = rotation.Pause(t.Context(), s, "ops") })
	s.expect(now, journal.Paused, "paused by ops")
	s.expect(tick, journal.Paused)
	s.wantAMIs("new old old")

	s.once("stop", func() { _ = rotation.Ask(t.Context(), s, rotation.Cancel, "ops") })
	s.expect(resume, journal.Cancelled, "cancelled by ops")
	s.wantValues(targetAMI, map[string]string{"c": oldAMI})
	s.expect(now, journal.Finished) // the request was for the rotation that has ended
}

func TestApproval(t *testing.T) {
	s := newStage(t, config.Replace, func(s *scenario) { s.rollout.Approval = config.ApproveStart })
	s.expect(now, journal.NeedsApproval)
	s.expect(now, journal.NeedsApproval)
	s.expect(cancel, journal.Cancelled)
	s.wantValues(oldAMI, nil)

	s = newStage(t, config.Replace, func(s *scenario) { s.rollout.Approval = config.ApproveCanary })
	equal(t, "the total", s.expect(now, journal.NeedsApproval).Total, 3)
	equal(t, "the total of a run that does not read the fleet", s.expect(now, journal.NeedsApproval).Total, 0)
	s.wantAMIs("new old old")
	s.expect(resume, journal.Finished)
}

func TestADeclinedPlanChangesNothing(t *testing.T) {
	s := newStage(t, config.Replace)
	var batches [][]string
	s.expect(rotation.Request{Verb: rotation.Now, Confirm: func(p rotation.Preview) bool {
		for _, batch := range p.Batches {
			batches = append(batches, nil)
			for _, m := range batch {
				batches[len(batches)-1] = append(batches[len(batches)-1], m.Key)
			}
		}
		return false
	}}, journal.Declined)
	equal(t, "batches", batches, [][]string{{"a"}, {"b", "c"}})
	equal(t, "changes", s.footprint(), 0)
	equal(t, "journal", s.journal, nil)
}

func TestBatchesStartOnlyInsideAWindow(t *testing.T) {
	s := newStage(t, config.Replace)
	s.fleet.Calendar = config.Calendar{Freezes: []config.Freeze{{From: s.now.Add(-time.Hour), Until: s.now.Add(time.Hour)}}}
	s.expect(tick, journal.OutsideWindow, "the next window opens at")
	equal(t, "changes", s.footprint(), 0)

	s.now = s.now.Add(time.Hour)
	s.fleet.Calendar.Freezes[0] = config.Freeze{From: s.now.Add(time.Minute), Until: s.now.Add(time.Hour)}
	s.expect(tick, journal.OutsideWindow)
	s.wantAMIs("new old old")
	s.expect(rotation.Request{Verb: rotation.Now, Anytime: true}, journal.Finished)
}

func TestABadCanaryIsRolledBackAndRejected(t *testing.T) {
	eachStrategy(t, func(t *testing.T, strategy config.Strategy) {
		s := newStage(t, strategy, func(s *scenario) { s.badOn = "*" })
		e := s.expect(now, journal.RolledBack, "a (check failed)", "b serves on i-b1 (ami-old); vol-b0 is attached to i-b1", "ami-new is rejected", "`rotate now db --ami ami-new`")
		equal(t, "next", e.Next, "rotatord status db")
		equal(t, "a has its original instance", s.instanceOf("a").ID == "i-a0", strategy == config.Surge)
		s.wantValues(oldAMI, nil)
		s.expect(tick, journal.UpToDate, "ami-new was passed over")

		s.badOn = ""
		s.expect(rotation.Request{Verb: rotation.Now, AMI: targetAMI}, journal.Finished)
		equal(t, "rejected images", len(s.rejected), 0)
	})
}

func TestALaterFailurePinsTheMembersOnTheBadImage(t *testing.T) {
	s := newStage(t, config.Replace, func(s *scenario) { s.badOn = "c" })
	s.expect(now, journal.RolledBack)
	s.wantValues(oldAMI, map[string]string{"a": targetAMI})
	s.expect(rollback, journal.Reverted)
	s.wantAMIs("old old old")
	s.wantValues(oldAMI, nil)
}

func TestRollbackTakesSickMembersFirstWithoutAGate(t *testing.T) {
	s := newStage(t, config.Replace)
	s.expect(now, journal.Finished)
	s.badOn, s.hooksRun = "c", nil
	s.expect(rollback, journal.Reverted)
	equal(t, "first to go", s.hooksRun[0], "before_stop c")
	s.expect(rollback, journal.UpToDate)
}

func TestNoRollbackToAnImageThatIsGone(t *testing.T) {
	s := newStage(t, config.Replace, func(s *scenario) { s.badOn = "*" })
	s.withdrawn = []string{oldAMI}
	e := s.expect(now, journal.Halted)
	equal(t, "finding", e.Findings[0].Name, guard.RollbackImpossible)
	s.expect(rollback, journal.Refused, "can no longer be launched")
	s.wantAMIs("new old old")
}

func TestAHaltWaitsForAPerson(t *testing.T) {
	s := newStage(t, config.Surge, func(s *scenario) { s.badOn, s.rollout.OnFailure = "*", config.Halt })
	s.expect(now, journal.Halted, "a does not serve on i-a3", "the original i-a0 is parked and stopped")
	equal(t, "the total", s.expect(tick, journal.AwaitsPerson, "check failed").Total, 0)
	s.expect(cancel, journal.Refused, "still parked")
	s.badOn = ""
	s.expect(resume, journal.Finished)
}

func TestNoCapacity(t *testing.T) {
	noCapacity := func(s *scenario) { s.faults = faults{budget: 1, noCapacity: 1} }
	s := newStage(t, config.Replace, noCapacity)
	s.expect(now, journal.Halted, "a is absent", "vol-a0 is safe")
	s.expect(resume, journal.Finished)

	s = newStage(t, config.Surge, noCapacity)
	s.expect(now, journal.Halted, "a serves on i-a0")
	equal(t, "states that a has been in", len(s.instance("i-a0").power), 1)
	s.wantAtRest()
	s.expect(resume, journal.Finished)
}

func TestAFailedBeforeStopPutsTheMemberBack(t *testing.T) {
	eachStrategy(t, func(t *testing.T, strategy config.Strategy) {
		s := newStage(t, strategy, func(s *scenario) { s.faults = faults{budget: 1, hookFailure: 1} })
		s.expect(now, journal.Halted, "hook failed", "a serves on i-a0")
		s.wantAtRest()
		equal(t, "after_attach ran on a member that never stopped", slices.Contains(s.hooksRun, "after_attach a"), false)
		equal(t, "rejected images", len(s.rejected), 0)
	})
}

func TestASignalStopsAtASafePoint(t *testing.T) {
	eachStrategy(t, func(t *testing.T, strategy config.Strategy) {
		for effect, want := range map[string]string{"deregister": "old old old", "stop": "new old old"} {
			s := newStage(t, strategy)
			s.once(effect, s.signal)
			s.expect(now, journal.Interrupted)
			s.wantAMIs(want)
			if s.serving("a") == nil {
				t.Errorf("a signal after %s left a out of service", effect)
			}
			s.expect(now, journal.Finished)
		}
	})
}

func TestASickMemberIsNamedAndCanBeSkipped(t *testing.T) {
	s := newStage(t, config.Replace)
	s.instanceOf("b").sickUntil = s.now.Add(1000 * time.Hour)
	equal(t, "finding", s.expect(now, journal.Refused, "member b").Findings[0].Snippet, "rotate now db --member b")
	s.fleet.Rollout.Skip, s.rollout.Skip = []string{"b"}, []string{"b"}
	s.expect(now, journal.Finished)
	s.wantValues(targetAMI, map[string]string{"b": oldAMI})
}

func TestAPersonsEditIsNeverOverwritten(t *testing.T) {
	s := newStage(t, config.Replace, func(s *scenario) { s.form = pinsAndIgnore })
	s.expect(oneBatch, journal.Limited)
	written := s.local
	s.local.Pins = maps.Clone(written.Pins)
	s.local.Pins["c"] = "ami-older"
	s.expect(now, journal.Halted, "c pinned to ami-older")
	s.expect(resume, journal.Halted)
	equal(t, "the edit", s.local.Pins["c"], "ami-older")
	s.local = written
	s.expect(resume, journal.Finished)
}

func TestNeverBackInTime(t *testing.T) {
	s := newStage(t, config.Replace, func(s *scenario) { s.members[1].ami = "ami-newer" })
	s.expect(now, journal.Finished)
	s.wantAMIs("new newer new")
	s.expect(rotation.Request{Verb: rotation.Now, AMI: "ami-newer"}, journal.Finished)
	s.expect(now, journal.UpToDate, "ami-new was passed over: it is older than ami-newer")
	s.expect(rotation.Request{Verb: rotation.Now, AMI: oldAMI}, journal.Finished)
	s.expect(rotation.Request{Verb: rotation.Now, AMI: "ami-typo"}, journal.Invalid, "no image ami-typo")
}

func TestSomebodyElsesLockIsNamedAndLeft(t *testing.T) {
	s := newStage(t, config.Replace)
	s.lock = "theirs"
	s.expect(now, journal.Failed, "terraform force-unlock theirs")
	s.wantValues(targetAMI, map[string]string{"a": oldAMI, "b": oldAMI, "c": oldAMI})
	s.lock = ""
	s.expect(now, journal.Finished)
}

func TestStrays(t *testing.T) {
	killedLaunch := func() stage {
		s := newStage(t, config.Replace)
		bystander, _ := s.launch(s.members[0], targetAMI)
		bystander.ID = "i-bystander"
		s.once("create aws_instance", func() { s.die(errKilled) })
		s.expect(now, journal.Interrupted)
		return s
	}
	s := killedLaunch()
	s.expect(now, journal.Finished)
	equal(t, "the stray lives", s.alive(s.instance("i-a4")), false)
	equal(t, "the instance that matched before lives", s.alive(s.instance("i-bystander")), true)

	s = killedLaunch()
	second, _ := s.launch(s.members[0], targetAMI)
	s.now = s.now.Add(time.Minute)
	s.expect(now, journal.Halted, "i-a4, "+second.ID, "more than the batch")
	equal(t, "both live", s.alive(second) && s.alive(s.instance("i-a4")), true)
}

// offline fails the test if Terraform is used.
type offline struct {
	port.Terraform
	t *testing.T
}

func (o offline) State(context.Context) (inventory.State, error) {
	o.t.Error("Terraform was started")
	return inventory.State{}, context.Canceled
}

func TestAnIdleTickNeedsNoTerraform(t *testing.T) {
	s := newStage(t, config.Replace)
	s.expect(now, journal.Finished)
	engine := s.engine()
	engine.Terraform = offline{s.world, t}
	equal(t, "outcome", engine.Run(t.Context(), tick).Outcome, journal.UpToDate)
}

type reviewer struct{ proposed *[]string }

func (r reviewer) Propose(_ context.Context, edit tfvars.Edit) (string, error) {
	*r.proposed = append(*r.proposed, edit.To.New)
	return "rotatord/db/" + edit.To.New, nil
}

func TestReviewMode(t *testing.T) {
	s := newStage(t, config.Replace, func(s *scenario) { s.form, s.git, s.badOn = ignoreOnly, true, "c" })
	var proposed []string
	s.fleet.Git.Review, s.reviewer = true, reviewer{&proposed}
	s.expect(now, journal.InReview, "rotatord/db/ami-new")
	s.local.New, s.remote.New = targetAMI, targetAMI
	s.expect(now, journal.RolledBack)
	equal(t, "proposals", proposed, []string{targetAMI, oldAMI})
	s.wantValues(targetAMI, nil)
	s.expect(now, journal.AwaitsPerson, "a is on ami-new, which was rejected")
}

func TestNamingASickMemberReplacesIt(t *testing.T) {
	s := newStage(t, config.Replace)
	s.instanceOf("b").sickUntil = s.now.Add(1000 * time.Hour)
	s.expect(rotation.Request{Verb: rotation.Now, Members: []string{"a"}}, journal.Refused, "member b")
	s.expect(rotation.Request{Verb: rotation.Now, Members: []string{"a", "b"}}, journal.Limited)
	equal(t, "first to go", s.hooksRun[0], "before_stop b")
	s.wantAMIs("new new old")
}

func TestATornJournalIsRebuiltFromWhatIsTrue(t *testing.T) {
	for strategy, effects := range map[config.Strategy][]string{
		config.Replace: {"write Move", "deregister", "stop", "detach", "destroy aws_instance", "create aws_volume"},
		config.Surge:   {"mv", "stop", "detach", "attach", "create aws_volume", "terminate"},
	} {
		for _, effect := range effects {
			t.Run(string(strategy)+" after "+effect, func(t *testing.T) {
				s := newStage(t, strategy, func(s *scenario) { s.remoteState = false })
				s.once(effect, func() { s.die(errKilled) })
				s.expect(now, journal.Interrupted)
				s.tear()
				if parked, ok := s.state[inventory.ParkedAddress("db", "a")]; ok && s.alive(s.instance(parked.instance)) && s.alive(s.instanceOf("a")) {
					s.repair(s.expect(now, journal.Refused, "no journal here records"))
				}
				s.expect(now, journal.Finished)
				s.wantAMIs("new new new")
				s.wantAtRest()
			})
		}
	}
}
