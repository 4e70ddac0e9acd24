package rotation_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rotatord/rotatord/internal/cluster"
	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/event"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/plain"
	"github.com/rotatord/rotatord/internal/rotation"
	"github.com/rotatord/rotatord/internal/slice"
)

// In these stories the fleet has a service block, and a leads at first.

func clustered(s *scenario) {
	s.service = service{clustered: true, noChecks: true, byAddress: true, handsOver: true, prepares: true, catchUp: 20 * time.Second, rotationHooks: true}
}

func sized(members int) func(*scenario) {
	return func(s *scenario) {
		s.members = nil
		for i := range members {
			s.members = append(s.members, member{key: string(rune('a' + i)), zone: "zone-0", ami: oldAMI, volumes: 1})
		}
	}
}

// did returns the effects that start with one of some words, in order.
func (s stage) did(words ...string) []string {
	return slice.Filter(slice.Map(s.trace, func(l line) string { return strings.TrimSpace(l.text) }), func(text string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return strings.HasPrefix(text, word) })
	})
}

func (s stage) wantRefused(name string, words ...string) {
	s.t.Helper()
	e := s.expect(now, journal.Refused, words...)
	equal(s.t, "finding", e.Findings[0].Name, name)
	equal(s.t, "changes", s.footprint(), 0)
	s.wantRejected(0)
}

func (s stage) plannedOrder() string {
	p, err := s.engine().Preview(s.t.Context(), now)
	if err != nil {
		s.t.Fatal(err)
	}
	return strings.Join(slice.Map(p.Batches, func(batch []rotation.PlannedMember) string {
		return strings.Join(slice.Map(batch, func(m rotation.PlannedMember) string {
			if m.Leads && m.HandsOver {
				return m.Key + "!"
			}
			return m.Key
		}), "+")
	}), " ") + plain.When(p.Shrunk, " (shrunk)")
}

func TestTheLeaderGoesLastAndHandsOverFirst(t *testing.T) {
	eachStrategy(t, func(t *testing.T, strategy config.Strategy) {
		s := newStage(t, strategy, clustered)
		equal(t, "order", s.plannedOrder(), "b c a!")
		s.expect(now, journal.Finished)
		equal(t, "effects", s.did("hook before_rot", "hook after_rot", "handover", "deregister", "prepare", "stop", "readdress", "restore", "rebalance"), []string{
			"hook before_rotation",
			"deregister i-b1", "prepare", "stop i-b1", "readdress b 192.0.2.3", "restore the user's", "rebalance",
			"deregister i-c2", "prepare", "stop i-c2", "readdress c 192.0.2.4", "restore the user's", "rebalance",
			"handover a b", "deregister i-a0", "prepare", "stop i-a0", "readdress a 192.0.2.5", "restore the user's", "rebalance",
			"hook after_rotation",
		})
		s.wantAtRest()
	})
}

func TestALeadThatMovesDuringTheDrainIsHandedToAMemberThatHasHadItsTurn(t *testing.T) {
	s := newStage(t, config.Replace, clustered)
	s.once("deregister i-c2", func() { s.elect("c") })
	s.expect(now, journal.Finished)
	equal(t, "handovers", s.did("handover"), []string{"handover c b"})
}

func TestALeaderThatWillNotGiveWayIsNotStopped(t *testing.T) {
	s := newStage(t, config.Replace, clustered)
	s.expect(rotation.Request{Verb: rotation.Now, Batches: new(2)}, journal.Limited)
	s.afterEffect = func(string) { s.elect("a") }
	s.expect(now, journal.Halted, "a has yet to give up the lead")
	s.wantNeverStopped("i-a0")
	equal(t, "handovers", len(s.did("handover")), 2)
}

func TestABatchIsNoLargerThanTheClusterCanSpare(t *testing.T) {
	s := newStage(t, config.Replace, sized(7), clustered, func(s *scenario) { s.rollout.BatchSize.N = 7 })
	equal(t, "order", s.plannedOrder(), "b c+d+e f+g a! (shrunk)")
	canary, err := s.engine().Preview(t.Context(), rotation.Request{Verb: rotation.Now, Batches: new(1)})
	if err != nil {
		t.Fatal(err)
	}
	equal(t, "whether a plan of the canary alone is shrunk", canary.Shrunk, false)
	s.expect(now, journal.Finished)
}

func TestAHoldIsInTheServicesTerms(t *testing.T) {
	s := newStage(t, config.Replace, clustered)
	s.once("write Stage", func() { s.instanceOf("c").sickUntil = s.now.Add(time.Hour) })
	s.expect(now, journal.Halted, "b may not go: only 1 of the other 2 voters is healthy (c: check failed)")
	equal(t, "whether the wait was announced", slices.ContainsFunc(s.events, func(e event.Event) bool {
		return strings.HasPrefix(e.Message, "waiting for the gate to open: b may not go")
	}), true)
	equal(t, "stops", s.did("stop"), []string{})
	s.wantRejected(0)
}

func TestAVoterOutsideTheFleetCounts(t *testing.T) {
	s := newStage(t, config.Replace, sized(2), clustered, func(s *scenario) { s.outsider = true })
	s.outsiderDown = true
	s.wantRefused(guard.ClusterUnhealthy, "b may not go: only 1 of the other 2 voters is healthy (arbiter: it is cut off)")

	s.outsiderDown = false
	s.once("deregister", func() { s.outsiderDown = true })
	s.expect(now, journal.Failed, "the batch was not stopped, as b may not go")
	s.wantNeverStopped("i-b1")
	equal(t, "settings", s.allocation, ownAllocation)
}

func TestAClusterThatCanNeverSpareAMemberHasToBeAccepted(t *testing.T) {
	for members, lack := range map[int]string{1: "there is no other voter", 2: "that would leave 1 of the 2 voters, and it takes 2"} {
		s := newStage(t, config.Replace, sized(members), clustered)
		accept := s.fleet.Accept
		s.fleet.Accept = nil
		s.wantRefused(guard.CannotSpare, lack)
		s.fleet.Accept = accept
		s.expect(now, journal.Finished)
	}
}

func TestAnAddressThatTheClusterCouldNotBeToldOfIsRefused(t *testing.T) {
	s := newStage(t, config.Replace, sized(1), clustered, func(s *scenario) { s.anchored = true })
	s.wantRefused(guard.AddressChanges, "knows member a as 192.0.2.0")

	s = newStage(t, config.Replace, sized(1), clustered, func(s *scenario) { s.anchored, s.fixedIP = true, true })
	s.expect(now, journal.Finished)
}

func TestAClusterThatCannotBePreparedIsRefused(t *testing.T) {
	s := newStage(t, config.Replace, clustered)
	s.allocation = "none"
	p, err := s.engine().Preview(t.Context(), now)
	equal(t, "error", err, nil)
	equal(t, "causes", slice.Map(p.Findings, func(f guard.Finding) string { return f.Cause }), []string{"cluster one cannot be prepared for a stop: allocation is off"})
}

func TestARollbackDoesWithoutTheHooksAroundARunAndWithIgnoredHealthWithoutGates(t *testing.T) {
	s := newStage(t, config.Replace)
	s.expect(now, journal.Finished)
	s.missing = slice.Map([]string{`hook "before_rotation"`, `hook "after_rotation"`, `gate "lag"`}, func(what string) guard.Finding {
		return guard.Finding{Name: guard.ProgramMissing, Cause: what + " cannot run"}
	})
	equal(t, "findings", s.expect(rollback, journal.Refused).Findings, s.missing[2:])
	s.expect(ignoringHealth, journal.Reverted)
}

func TestWrongCredentialsRefuseOrHoldAndRejectNothing(t *testing.T) {
	s := newStage(t, config.Replace, clustered)
	s.lockedOut = true
	s.wantRefused(guard.ServiceUnreachable, "wrong password")

	s.lockedOut = false
	s.once("stop", func() { s.lockedOut = true })
	s.expect(now, journal.Halted, "may still be prepared", ownAllocation)
	s.wantRejected(0)

	// Even a run that has nothing else to do takes the preparation back.
	s.lockedOut = false
	s.expect(tick, journal.AwaitsPerson)
	equal(t, "settings", s.allocation, ownAllocation)
	s.expect(resume, journal.Finished)
	s.wantAtRest()
}

func TestAnImageOnWhichTheServerDoesNotStartIsUndone(t *testing.T) {
	eachStrategy(t, func(t *testing.T, strategy config.Strategy) {
		s := newStage(t, strategy, clustered, func(s *scenario) { s.badOn = "*" })
		s.expect(now, journal.RolledBack, "b (db: check failed)")
		s.wantRejected(1)
		s.wantAtRest()
		equal(t, "outcomes", s.outcomes, []journal.Outcome{journal.RolledBack})
	})
}

func TestAMemberThatIsCatchingUpIsNeverHurried(t *testing.T) {
	s := newStage(t, config.Replace, clustered, func(s *scenario) { s.catchUp = 10 * time.Minute })
	s.expect(oneBatch, journal.Halted, "b (db: it is behind)")
	s.wantNeverStopped("i-b3")
	s.wantRejected(0)
}

func TestNoMemberGoesBackToAVersionThatRefusesItsData(t *testing.T) {
	eachStrategy(t, func(t *testing.T, strategy config.Strategy) {
		upgrades := func(s *scenario) { s.upgrades = true }
		s := newStage(t, strategy, clustered, baking, upgrades, func(s *scenario) { s.badOn, s.badAfter = "*", 30*time.Minute })
		e := s.expect(now, journal.Halted)
		equal(t, "finding", e.Findings[0].Name, guard.RollbackImpossible)
		s.expect(rollback, journal.Refused, "has risen from 1.9.0 to 1.10.0 on b")
		s.wantNeverStopped("i-b3")

		s = newStage(t, strategy, clustered, upgrades)
		s.expect(now, journal.Finished)
		s.expect(rollback, journal.Refused, "on a, b, c")
	})
}

func TestEveryPreparationIsTakenBackAfterACrashAtAnyMoment(t *testing.T) {
	skipIfShort(t)
	for _, strategy := range strategies {
		for moment := 1; ; moment++ {
			s := newStage(t, strategy, clustered, func(s *scenario) { s.badOn = "c" })
			s.crashAt = moment
			if s.operate(); s.broken != nil {
				t.Fatalf("%s, crash at moment %d: %s", strategy, moment, s.failure())
			}
			if s.effects < moment {
				break
			}
		}
	}
}

func TestAPreparationOutlastsALostJournal(t *testing.T) {
	s := newStage(t, config.Replace, clustered)
	s.once("prepare", func() { s.die(errKilled) })
	s.expect(now, journal.Interrupted)
	s.tear()
	s.expect(tick, journal.AwaitsPerson)
	equal(t, "settings", s.allocation, ownAllocation)
	equal(t, "outcomes", s.outcomes, []journal.Outcome{journal.AwaitsPerson})
}

func TestAClusterWhoseOnlyMemberHasLeftTheStateGetsItsSettingsBack(t *testing.T) {
	s := newStage(t, config.Replace, clustered, sized(1), func(s *scenario) {
		s.rollout.OnFailure, s.faults = config.Halt, faults{budget: 1, noCapacity: 1}
	})
	s.expect(now, journal.Halted, "lack of capacity")
	s.tear()
	s.expect(tick, journal.AwaitsPerson, "may still be prepared")

	s.run(now)
	equal(t, "settings", s.allocation, ownAllocation)
}

func TestTheLeadersTurnWaitsForApproval(t *testing.T) {
	approval := func(s *scenario) { s.rollout.Approval = config.ApproveLeader }
	for _, s := range []stage{
		newStage(t, config.Replace, clustered, approval),
		newStage(t, config.Replace, approval, func(s *scenario) { s.rollout.LastCommand, s.rotationHooks = []string{"leader"}, true }),
	} {
		s.expect(now, journal.NeedsApproval, "the leader's turn has come, and needs approval: a")
		s.expect(tick, journal.NeedsApproval)
		s.wantAMIs("old new new")
		equal(t, "handovers", s.did("handover"), []string{})
		s.expect(resume, journal.Finished)
		equal(t, "outcomes", s.outcomes, []journal.Outcome{journal.NeedsApproval, journal.Finished})
	}

	s := newStage(t, config.Surge, clustered, approval)
	s.once("create", func() { s.elect("b") })
	s.expect(now, journal.Failed, "b has become the leader")
	s.expect(now, journal.NeedsApproval, "approval: b")
	equal(t, "handovers", s.did("handover"), []string{})
}

func TestAGateHoldsEveryPathAndBlamesNoImage(t *testing.T) {
	s := newStage(t, config.Replace)
	s.fleet.Health.Gates = []config.Check{{Name: "lag"}}
	s.once("hook after_healthy", func() { s.shut = errors.New(`gate "lag": too much`) })
	s.expect(now, journal.Halted, `b may not go: gate "lag": too much`)
	s.wantAMIs("new old old")
	s.wantRejected(0)
	equal(t, "asked", slice.Distinct(s.gated), []string{"a of a", "b of b+c"})

	s.expect(rollback, journal.Halted, `a may not go: gate "lag"`, "--ignore-health")
	s.expect(ignoringHealth, journal.Reverted)
}

func TestAFailedBeforeRotationChangesNothingAndIsTakenBack(t *testing.T) {
	s := newStage(t, config.Replace, clustered)
	s.faults = faults{budget: 1, hookFailure: 1}
	s.expect(now, journal.Failed, "hook failed")
	equal(t, "changes", s.footprint(), 0)
	equal(t, "outcomes", s.outcomes, []journal.Outcome{journal.Failed})

	s.once("save history", func() { s.faults = faults{budget: 1, hookFailure: 1} })
	s.expect(now, journal.Finished, "the next run calls after_rotation again")
	equal(t, "problems", s.status().Problems, []string{"after_rotation has yet to succeed, and the next run calls it"})
	s.expect(rotation.Request{Verb: rotation.Continue}, journal.UpToDate)
	equal(t, "silenced", s.silenced, false)
	equal(t, "warnings", len(slice.Filter(s.events, func(e event.Event) bool { return e.Kind == event.Warning })), 0)
}

func TestStatusShowsRoleLagAndTrouble(t *testing.T) {
	s := newStage(t, config.Replace, clustered)
	s.away["b"], s.instanceOf("c").sickUntil = s.now, s.now.Add(time.Hour)
	status := s.status()
	equal(t, "members", slice.Map(status.Members, func(m rotation.MemberStatus) string { return m.Role + " " + m.Lag + " " + m.Trouble }),
		[]string{"leader 0 ", "follower 7 it is behind", "follower 0 check failed"})
	equal(t, "problems", status.Problems, []string{"c is not known to serve: check failed", "b is not known to serve: it is behind"})
	equal(t, "the next command", status.Next, "rotatord check db")
}

var ignoringHealth = rotation.Request{Verb: rotation.Rollback, IgnoreHealth: true}

func TestALeaderWithoutAnHeirStays(t *testing.T) {
	s := newStage(t, config.Replace, clustered)
	s.edit = func(c *cluster.Cluster) { c.Nodes[1].Heir, c.Nodes[2].Heir = false, false }
	s.expect(now, journal.Halted, "a may not go: a leads, and no other node is fit to take over")
	s.wantNeverStopped("i-a0")
}

func TestOnlyIgnoredHealthStopsALeaderThatCannotHandOver(t *testing.T) {
	s := newStage(t, config.Replace, clustered)
	s.expect(now, journal.Finished)
	s.stubborn = true
	s.expect(rollback, journal.Failed, "move the lead by hand", "--ignore-health")
	s.wantAMIs("old new old")
	s.expect(ignoringHealth, journal.Reverted)
}

func TestALeadThatMovesNeedsApprovalWithoutAHandoverToo(t *testing.T) {
	s := newStage(t, config.Surge, clustered, func(s *scenario) { s.handsOver, s.rollout.Approval = false, config.ApproveLeader })
	s.once("create", func() { s.elect("b") })
	s.expect(now, journal.Failed, "b has become the leader")
	s.wantNeverStopped("i-b1")
}

func TestAHookThatStopsNothingHidesNoTrouble(t *testing.T) {
	s := newStage(t, config.Replace, clustered)
	s.once("hook before_stop", func() { s.edit = func(c *cluster.Cluster) { c.Trouble = "the cluster is paused" } })
	s.expect(now, journal.Failed, "b may not go: the cluster is paused")
	s.wantNeverStopped("i-b1")

	for hook, outcome := range map[hooks]journal.Outcome{gentleHook: journal.Failed, stoppingHook: journal.Limited} {
		s = newStage(t, config.Replace, func(s *scenario) { s.hooks = hook })
		s.fleet.Health.Gates = []config.Check{{Name: "lag"}}
		s.once("hook before_stop", func() { s.shut = errors.New("no") })
		s.expect(oneBatch, outcome)
	}
}

func TestMembersWhoseClusterDidNotAnswerShareNoBatch(t *testing.T) {
	s := newStage(t, config.Replace, clustered, func(s *scenario) { s.rollout.Canary = 0 })
	s.once("write Stage", func() {
		s.lockedOut = true
		surveys := 0
		s.edit = func(*cluster.Cluster) { surveys++; s.lockedOut = surveys == 1 }
	})
	s.expect(now, journal.Finished)
}

func TestVotersOutsideTheFleetBlameNoImage(t *testing.T) {
	s := newStage(t, config.Replace, sized(1), clustered, baking)
	s.once("hook after_healthy", func() {
		s.edit = func(c *cluster.Cluster) {
			c.Nodes[0].State, c.Nodes[0].Problem = cluster.Absent, "it knows no leader"
			c.Quorums[0].Nodes, c.Quorums[0].Ready, c.Quorums[0].Needs = []string{"a", "x", "y"}, nil, 2
		}
	})
	s.expect(now, journal.Halted, "it knows no leader")
	s.wantRejected(0)
}

func TestAMendTellsTheClusterOfTheNewAddress(t *testing.T) {
	s := newStage(t, config.Replace, clustered)
	s.expect(now, journal.Finished)
	s.harm("b", s.vanish)
	s.expect(rotation.Request{Verb: rotation.Now, Members: []string{"b"}}, journal.UpToDate)
	equal(t, "address", s.hosts["b"], s.instanceOf("b").PrivateIP)
}

func TestARollbackOfAClusterThatIsDownWarnsOfAddressesAndCatchesUp(t *testing.T) {
	s := newStage(t, config.Replace, clustered)
	s.expect(now, journal.Finished)
	s.lockedOut = true
	p, err := s.engine().Preview(t.Context(), ignoringHealth)
	equal(t, "error", err, nil)
	equal(t, "warnings", slice.Map(p.Findings, func(f guard.Finding) bool { return f.Warning && f.Name == guard.AddressChanges }), []bool{true, true, true})

	s.onNth(3, "stop", func() { s.lockedOut = false })
	s.expect(ignoringHealth, journal.Reverted)
	for _, m := range s.members {
		equal(t, m.key, s.hosts[m.key], s.instanceOf(m.key).PrivateIP)
	}
}

func TestAFormerAddressOutlastsACancel(t *testing.T) {
	s := newStage(t, config.Replace, clustered)
	s.once("stop", func() { s.faults = faults{budget: 1000, refusal: 1} })
	s.expect(now, journal.Halted, "telling the cluster that b has moved from 192.0.2.1 to 192.0.2.3")
	s.faults = faults{}
	s.expect(cancel, journal.Cancelled)
	s.expect(now, journal.Refused, "its cluster still knows it as 192.0.2.1, and not as 192.0.2.3")
}

func TestAVersionThatRoseUnseenStillBarsTheWayBack(t *testing.T) {
	eachStrategy(t, func(t *testing.T, strategy config.Strategy) {
		for surveysUnseen, outcome := range map[int]journal.Outcome{0: journal.Refused, 2: journal.Halted} {
			s := newStage(t, strategy, clustered, func(s *scenario) { s.upgrades, s.byAddress = true, false })
			s.once("stop", func() {
				s.edit = func(c *cluster.Cluster) { c.Nodes[1].Version = "" }
				s.once("hook after_attach", func() { s.die(errKilled) })
			})
			s.expect(now, journal.Interrupted)
			s.edit = func(c *cluster.Cluster) {
				if surveysUnseen--; surveysUnseen >= 0 {
					c.Nodes[1].Version = ""
				}
			}
			s.expect(rollback, outcome, "has risen")
			s.wantNeverStopped("i-b3")
		}
	})
}

func TestNoRollbackIsOfferedAfterAVersionHasRisen(t *testing.T) {
	s := newStage(t, config.Replace, clustered, func(s *scenario) { s.upgrades, s.badOn = true, "c" })
	equal(t, "next", s.expect(now, journal.RolledBack).Next, "rotatord status db")
	equal(t, "next", s.status().Next, "")
	equal(t, "problem", s.status().Problems[1], "b is past a rollback, as the service's version has risen from 1.9.0 to 1.10.0: publish a better image")
	if e := s.expect(rollback, journal.Refused); strings.Contains(e.Message, "not rejected") || strings.Contains(e.Message, "resume") {
		t.Errorf("the refusal says: %s", e.Message)
	}
}

func TestARunWithNothingToDoTellsOfADeadServer(t *testing.T) {
	s := newStage(t, config.Replace, clustered)
	s.expect(now, journal.Finished)
	s.instanceOf("b").sickUntil = s.now.Add(time.Hour)
	s.expect(now, journal.UpToDate, "b is not known to serve")
}
