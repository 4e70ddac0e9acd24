package rotation_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/event"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/rotation"
	"github.com/rotatord/rotatord/internal/slice"
)

var replaceAll = rotation.Request{Verb: rotation.Replace}

// onDayTwo has no new image come out.
func onDayTwo(s *scenario) { s.job = rollCode }

func (s stage) wantTypes(want string) {
	s.t.Helper()
	equal(s.t, "instance types", strings.Join(slice.Map(s.members, func(m member) string { return s.instanceOf(m.key).Type + "." }), " "), want)
}

// previewOf runs a request, and returns what it asked about.
func (s stage) previewOf(req rotation.Request, outcome journal.Outcome, words ...string) (asked rotation.Preview, e event.Event) {
	s.t.Helper()
	req.Confirm = func(p rotation.Preview) bool { asked = p; return true }
	e = s.expect(req, outcome, words...)
	return asked, e
}

func TestAMemberGetsANewInstanceOnTheAMIThatItRan(t *testing.T) {
	for _, job := range []job{mendGone, mendStopped, mendTainted, mendSick} {
		for _, form := range []form{pinsOnly, pinsAndIgnore, ignoreOnly} {
			eachStrategy(t, func(t *testing.T, strategy config.Strategy) {
				s := newStage(t, strategy, func(s *scenario) {
					s.job, s.form, s.checks, s.unpinned, s.members[0].ami = job, form, bothChecks, form == pinsAndIgnore, "ami-older"
				})
				b := s.instanceOf("b").ID
				e := s.expect(s.befall(), journal.Finished)
				s.wantAMIs("older old old")
				s.wantServing("b", b)
				s.wantAtRest()
				equal(t, string(job)+": the history", s.history[0].Rotated, e.Members)
				if m := e.Members[0]; m.OldInstance != "i-a0" || m.NewInstance != "i-a3" || m.Reason != journal.OnRequest || s.history[0].Purpose != journal.ToReplace {
					t.Errorf("%s: recorded as %+v", job, s.history)
				}
			})
		}
	}
}

func TestMembersThatAreDownWaitForNoGateAndNoWindow(t *testing.T) {
	s := newStage(t, config.Surge, onDayTwo, func(s *scenario) { s.checks = clusterCheck })
	s.fleet.Calendar.Freezes = []config.Freeze{{From: s.now, Until: s.now.Add(1000 * time.Hour)}}
	s.harm("a", s.vanish)
	s.harm("c", s.vanish)
	s.harmed = []string{"a", "c"}
	s.expect(replaceAll, journal.OutsideWindow)
	s.wantServing("b", "i-b1")
	equal(t, "who is back", slice.Map(s.journal.Rotated, func(m journal.Rotated) string { return m.Key }), []string{"a", "c"})
	s.expect(rotation.Request{Verb: rotation.Replace, Anytime: true}, journal.Finished)
	equal(t, "launches", len(s.instances), 6)
}

func TestOneRunBringsADeadMemberBackAndGoesOnToTheRest(t *testing.T) {
	eachStrategy(t, func(t *testing.T, strategy config.Strategy) {
		s := newStage(t, strategy, onDayTwo, func(s *scenario) { s.forcesNew = true })
		s.code = newCode
		s.harm("b", s.vanish)
		e := s.expect(replaceAll, journal.Finished)
		equal(t, "the order", slice.Map(e.Members, func(m journal.Rotated) string { return m.Key }), []string{"b", "a", "c"})
		equal(t, "whether a run that shows no preview warns", s.warnedOf("would stop a, c at once"), true)
		s.wantTypes("large. large. large.")
		s.wantAtRest()
	})
}

func TestADeadMemberWhoseImageIsGoneIsToldTheOtherWay(t *testing.T) {
	s := newStage(t, config.Replace, onDayTwo, func(s *scenario) { s.form, s.members[0].ami = ignoreOnly, "ami-older" })
	s.expect(tick, journal.UpToDate)
	s.harm("a", s.vanish)
	s.withdrawn = []string{"ami-older"}
	f := s.expect(typed("rotate replace db --member a"), journal.Refused, "can no longer be launched").Findings[0]
	s.expect(typed(f.Snippet), journal.UpToDate)
	s.wantAMIs("old old old")
}

func TestAClusterLearnsTheAddressOfAMemberThatDiedUnseen(t *testing.T) {
	s := newStage(t, config.Replace, onDayTwo, func(s *scenario) { s.clustered, s.byAddress = true, true })
	s.harm("b", s.vanish)
	s.expect(typed("rotate replace db --member b"), journal.Finished)
	equal(t, "b's address in the cluster", s.hosts["b"], s.instanceOf("b").PrivateIP)
}

func TestAChangeOfCodeIsRolledOutInBatches(t *testing.T) {
	for _, forcesNew := range []bool{false, true} {
		eachStrategy(t, func(t *testing.T, strategy config.Strategy) {
			s := newStage(t, strategy, onDayTwo, func(s *scenario) { s.forcesNew, s.pending, s.rollout.Approval = forcesNew, true, config.ApproveStart })
			s.code = newCode
			p, _ := s.previewOf(rotation.Request{Verb: rotation.Replace, Batches: new(1)}, journal.NeedsApproval)
			equal(t, "what the person was told", p.Cautions, []string{"No pin can hold the change of instance_type back. Until every member has it, " +
				"a plain `terraform apply` would stop a, b, c at once, with no gate and no health check. Tell your colleagues."})
			equal(t, "what is somebody else's", guard.Addresses(p.Pending), []string{unrelated})
			equal(t, "why a goes", p.Batches[0][0].Reason, journal.ForCode)

			s.expect(resume, journal.Limited, "would stop b, c at once")
			s.wantTypes("large. . .")
			next := s.wantStatus("rotate resume db", "unless the change of instance_type is reverted, a plain `terraform apply` would stop b, c at once, with no gate and no health check")
			s.expect(next, journal.Finished)
			s.wantTypes("large. large. large.")
			s.wantAMIs("old old old")
			s.wantAtRest()
			equal(t, "the unrelated change is still pending", s.pending, true)
			equal(t, "snapshots", len(s.snapshots), 3)
			equal(t, "the last success", s.note.Succeeded, time.Time{})
		})
	}
}

func TestAReplacementOfSomeNamesTheRestThatHaveAChangePending(t *testing.T) {
	s := newStage(t, config.Surge, onDayTwo, func(s *scenario) { s.forcesNew = true })
	s.code = newCode
	e := s.expect(typed("rotate replace db --member b"), journal.Finished, "would stop a, c at once")
	equal(t, "next", e.Next, "rotate replace db --member a --member c")
	s.expect(typed(e.Next), journal.Finished)
	s.wantAtRest()
}

func TestCodeThatFailsBlamesNoImageAndSaysWhatToRevert(t *testing.T) {
	for strategy, c := range map[config.Strategy]struct{ advice, types string }{
		config.Surge:   {"revert it, and run `rotate cancel db`", ". . ."},
		config.Replace: {"revert it, and run `rotate cancel db` and then `rotate replace db --member a`", "broken. . ."},
	} {
		s := newStage(t, strategy, onDayTwo, func(s *scenario) { s.forcesNew = true })
		s.code = brokenCode
		e := s.expect(replaceAll, journal.Halted, "no image is blamed", "if the change of instance_type is at fault", c.advice)
		s.wantTypes(c.types)
		s.wantRejected(0)
		equal(t, "launches", len(s.instances), 4)
		if strategy == config.Surge {
			s.wantServing("a", "i-a0")
			equal(t, "a's record", s.state[recordType+`.db["a"]`].instance, "i-a0")
		}

		s.code = ""
		for _, command := range quoted.FindAllStringSubmatch(e.Situation[len(e.Situation)-1], -1) {
			s.run(typed(command[1]))
		}
		s.wantAtRest()
	}
}

func TestARollbackOfAReplacementOnlyUndoesItsBatch(t *testing.T) {
	s := newStage(t, config.Surge, func(s *scenario) { s.rollout.OnFailure = config.Halt })
	s.expect(now, journal.Finished)
	a := s.instanceOf("a").ID
	s.job, s.code = rollCode, brokenCode
	s.expect(replaceAll, journal.Halted, "run `rotate rollback db`")
	if p, _ := s.previewOf(rollback, journal.Cancelled); !p.Back || len(p.Batches) != 1 {
		t.Errorf("the preview is %+v", p)
	}
	s.wantServing("a", a)
	s.wantRejected(0)

	s.code = ""
	s.expect(rotation.Request{Verb: rotation.Replace, Batches: new(1)}, journal.Limited)
	s.expect(typed(s.expect(rollback, journal.Refused, "reverts no code").Findings[0].Snippet), journal.Cancelled)

	// With none open, it is about the image again, and says so.
	s.job = ""
	s.expect(rollback, journal.Reverted)
	s.wantAMIs("old old old")
	equal(t, "the warning", s.warnedOf("it takes back no replacement"), true)
}

func TestOneRotationIsOpenAtATime(t *testing.T) {
	s := newStage(t, config.Replace)
	s.takeSet("a", oldSet, "completed")
	s.expect(oneBatch, journal.Limited)
	s.expect(replaceAll, journal.Refused, "it is about the image ami-new")
	s.expect(cancel, journal.Cancelled)

	s.expect(typed("rotate replace db --member a --member b --batches 1"), journal.Limited)
	for _, other := range []string{"rotate replace db", "rotate replace db --member c", "rotate restore db --member a", "rotate now db --ami ami-new", "rotate now db --member b"} {
		s.expect(typed(other), journal.Refused, "it is to replace a, b")
	}
	s.expect(typed("rotate replace db --member a --member b"), journal.Finished)
	s.wantAMIs("new old old")
	equal(t, "launches", len(s.instances), 6)
	equal(t, "b is still behind for the metrics", s.note.Members[1].Behind, true)
}

func TestAHaltIsNoAnswerToAnotherRequest(t *testing.T) {
	s := withSnapshots(t)
	s.job, s.code = rollBrokenCode, brokenCode
	s.expect(replaceAll, journal.Halted)
	s.expect(replaceAll, journal.AwaitsPerson)
	s.expect(restoreA, journal.Refused, "it is to replace a, b, c")
}

func TestAMemberThatIsDoneIsNotAskedForInVain(t *testing.T) {
	s := newStage(t, config.Replace, onDayTwo)
	s.expect(typed("rotate replace db --batches 1"), journal.Limited)
	s.harm("a", s.vanish)
	s.expect(typed("rotate replace db --member a"), journal.Refused, "is done with a", "`rotate cancel db`")
	s.expect(cancel, journal.Cancelled)
	s.expect(typed("rotate replace db --member a"), journal.Finished)
	s.wantAtRest()
}

func TestCodeThatComesAfterTheCanaryIsNotRolledOut(t *testing.T) {
	for _, req := range []rotation.Request{tick, resume, replaceAll} {
		s := newStage(t, config.Replace, onDayTwo)
		s.expect(typed("rotate replace db --batches 1"), journal.Limited)
		s.code = newCode
		f := s.expect(req, journal.Refused, "the code has changed instance_type").Findings[0]
		s.wantTypes(". . .")
		s.expect(typed(f.Snippet), journal.Cancelled)
		s.expect(replaceAll, journal.Finished)
		s.wantTypes("large. large. large.")
	}
}

func TestTheWayPastTheGateKeepsTheLimit(t *testing.T) {
	s := newStage(t, config.Surge, onDayTwo)
	s.once("create aws_instance", func() { s.harm("c", func(in *instance) { in.sickUntil = s.now.Add(1000 * time.Hour) }) })
	s.expect(typed("rotate replace db --batches 1"), journal.Halted, "--batches 1` goes on regardless")
}

func TestNoReplacementStopsAMemberThatTheFleetCannotSpare(t *testing.T) {
	s := newStage(t, config.Replace, onDayTwo)
	s.harm("c", func(in *instance) { in.sickUntil = s.now.Add(1000 * time.Hour) })
	f := s.expect(typed("rotate replace db --member a"), journal.Refused, "member c is out of service").Findings[0]
	equal(t, "the fix", f.Snippet, "rotate replace db --member c")
	s.wantNeverStopped("i-a0")

	p, _ := s.previewOf(rotation.Request{Verb: rotation.Replace, Members: []string{"a"}, IgnoreHealth: true}, journal.Finished)
	equal(t, "who the preview says is out", p.Out[0].Key, "c")

	// Among all members, it is the sick one that goes first.
	p, e := s.previewOf(replaceAll, journal.Finished)
	equal(t, "the first, in the preview and in the run", p.Batches[0][0].Key+e.Members[0].Key, "cc")
}

func (s stage) schedule(key, code string, in time.Duration) {
	s.notices = append(s.notices, inventory.Notice{InstanceID: s.instanceOf(key).ID, Code: code, NotBefore: s.now.Add(in)})
}

// told returns what the last run said of scheduled events.
func (s stage) told() []event.Event {
	return slice.Filter(s.events[s.eventsThen:], func(e event.Event) bool { return e.Kind == event.Scheduled })
}

const day = 24 * time.Hour

func TestAScheduledEventIsReportedForOneMoreCall(t *testing.T) {
	s := newStage(t, config.Replace)
	s.expect(now, journal.Finished)
	s.schedule("b", "instance-retirement", 14*day)
	s.notices = append(s.notices, inventory.Notice{InstanceID: "i-somebody-elses", Code: "instance-stop"})
	s.expect(tick, journal.UpToDate)
	calls, changes := s.happened["look for notices"], s.footprint()
	s.expect(tick, journal.UpToDate)
	equal(t, "calls", s.happened["look for notices"], calls+1)
	equal(t, "changes", s.footprint(), changes)

	want := []journal.Notice{{Member: "b", Instance: s.instanceOf("b").ID, Code: "instance-retirement", NotBefore: s.notices[0].NotBefore}}
	equal(t, "for the metric", s.note.Notices, want)
	status := s.status()
	equal(t, "in the status", status.Members[1].Notices, want)
	if e := s.told(); len(e) != 1 || e[0].Urgent || e[0].Next != "rotate replace db --member b" || status.Next != e[0].Next || !status.Sound() {
		t.Fatalf("the tick told of %+v, and the status is %+v", e, status)
	}
	s.expect(typed(status.Next), journal.Finished)
	equal(t, "what is left", len(s.note.Notices), 0)
}

func TestARetiringMemberIsReplacedInTheNextWindow(t *testing.T) {
	s := newStage(t, config.Surge, onDayTwo, func(s *scenario) { s.rollout.OnRetirement = config.ReplaceRetiring })
	s.expect(tick, journal.UpToDate)
	s.fleet.Calendar.Freezes = []config.Freeze{{From: s.now, Until: s.now.Add(5 * day)}}
	s.schedule("a", "instance-stop", 2*day)
	s.schedule("b", "instance-retirement", 14*day)
	s.schedule("c", "system-reboot", 14*day)

	s.expect(tick, journal.OutsideWindow)
	told := s.told()
	equal(t, "urgent", slice.Map(told, func(e event.Event) bool { return e.Urgent }), []bool{true, false, false})
	equal(t, "what to do for a", told[0].Next, "rotate replace db --member a --anytime")
	equal(t, "b's window is named", strings.Contains(told[1].Message, "the window that opens at 2030-01-06"), true)

	s.now = s.now.Add(5 * day)
	s.pause()
	s.expect(tick, journal.Paused)
	equal(t, "a pause keeps b from it", s.told()[1].Urgent, true)
	s.expect(resume, journal.UpToDate)

	e := s.expect(tick, journal.Finished)
	equal(t, "replaced", slice.Map(e.Members, func(m journal.Rotated) string { return m.Key + " " + string(m.Reason) }), []string{"a retirement", "b retirement"})
	s.wantServing("c", "i-c2")
	s.expect(tick, journal.UpToDate)
}

func TestATickRollsOutNobodysCodeAndReplacesNoMemberTwice(t *testing.T) {
	s := newStage(t, config.Replace, onDayTwo, func(s *scenario) { s.rollout.OnRetirement = config.ReplaceRetiring })
	s.schedule("b", "instance-retirement", 14*day)
	s.code = newCode
	e := s.expect(tick, journal.Refused)
	equal(t, "the finding", slices.ContainsFunc(e.Findings, func(f guard.Finding) bool { return f.Name == guard.PendingTouchesFleet }), true)
	equal(t, "urgent", s.told()[0].Urgent, true)

	s.code, s.job = "", "" // and a new image comes out, which gives b a new instance anyway
	s.expect(tick, journal.Finished)
	s.wantAMIs("new new new")
	equal(t, "launches", len(s.instances), 6)
}
