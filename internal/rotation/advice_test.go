package rotation_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/event"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/image"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/rotation"
	"github.com/rotatord/rotatord/internal/rotation/port"
)

// In these stories a person reads what rotatord prints, and does just that.

func (s stage) status() rotation.Status {
	s.t.Helper()
	status, err := s.engine().Status(s.t.Context())
	if err != nil {
		s.t.Fatal(err)
	}
	return status
}

// wantStatus returns the command that the status offers.
func (s stage) wantStatus(next string, problems ...string) rotation.Request {
	s.t.Helper()
	status := s.status()
	equal(s.t, "problems", status.Problems, problems)
	equal(s.t, "next", status.Next, next)
	equal(s.t, "sound", status.Sound(), next == "" && len(problems) == 0)
	if !strings.HasPrefix(next, "rotate ") {
		return rotation.Request{}
	}
	return typed(next)
}

// harm does what the promises do not hold anybody to.
func (s stage) harm(key string, do func(*instance)) {
	s.harmed = []string{key}
	do(s.instanceOf(key))
	s.now = s.now.Add(time.Minute)
}

func TestMembersLeftOnARejectedImage(t *testing.T) {
	eachStrategy(t, func(t *testing.T, strategy config.Strategy) {
		const lacking = " without the patches of ami-new, which was rejected, until a newer image is published"
		s := newStage(t, strategy, func(s *scenario) { s.badOn = "c" })
		equal(t, "next", s.expect(now, journal.RolledBack, "still on that image: a").Next, "rotate rollback db")
		equal(t, "next", s.expect(tick, journal.AwaitsPerson, "a is on ami-new").Next, "rotate rollback db")
		equal(t, "a is behind for the metrics", s.note.Members[0].Behind, true)

		s.expect(s.wantStatus("rotate rollback db", "a is on ami-new, which was rejected", "b, c are"+lacking), journal.Reverted)
		s.wantAMIs("old old old")
		s.wantStatus("", "a, b, c are"+lacking)
		s.expect(tick, journal.UpToDate, "a, b, c are"+lacking)
		equal(t, "the last success", s.note.Succeeded, time.Time{})

		s.fleet.Image.Deny = []string{targetAMI}
		s.wantStatus("")
	})
}

func TestARollbackIsOfferedOnlyIfItWouldHelp(t *testing.T) {
	s := newStage(t, config.Replace, func(s *scenario) { s.badOn = "c" })
	s.expect(now, journal.RolledBack)
	s.history = nil
	next := s.status().Next
	equal(t, "next", next, "rotate now db --ami ami-old --member a")
	s.expect(typed(next), journal.Finished)
	s.wantAMIs("old old old")
}

func TestAMemberThatIsDownIsNamedAndBroughtBack(t *testing.T) {
	for name, c := range map[string]struct {
		harm    func(stage, *instance)
		refresh bool // somebody's plan has since dropped what is gone from the state
		says    string
	}{
		"terminated":           {stage.vanish, false, "is terminated"},
		"terminated, refresh":  {stage.vanish, true, "it has no instance"},
		"detached":             {stage.loosen, false, "volume vol-b0 is not attached"},
		"detached and refresh": {stage.loosen, true, "volume vol-b0 is not attached"},
		"stopped":              {func(s stage, in *instance) { in.power.set(s.now, inventory.Stopped) }, false, "is stopped"},
	} {
		for _, form := range []form{pinsOnly, pinsAndIgnore, ignoreOnly} {
			t.Run(fmt.Sprint(name, " ", form), func(t *testing.T) {
				s := newStage(t, config.Surge, func(s *scenario) { s.form = form })
				s.expect(now, journal.Finished)
				a := s.instanceOf("a").ID
				s.harm("b", func(in *instance) { c.harm(s, in) })
				if c.refresh {
					s.state = s.refresh()
				}

				mend, ends := "rotate now db --member b", journal.UpToDate
				gone := !s.alive(s.instanceOf("b"))
				if gone {
					mend, ends = "rotate replace db --member b", journal.Finished
				}
				for _, req := range []rotation.Request{tick, now} {
					equal(t, "next", s.expect(req, journal.Refused, "member b is down", c.says).Next, mend)
				}
				status := s.status()
				if status.Sound() || status.Next != mend || !strings.Contains(status.Members[1].Down, c.says) {
					t.Errorf("the status is %+v", status)
				}

				req, asked := typed(mend), false
				req.Confirm = func(p rotation.Preview) bool { asked = p.Mend && p.Batches[0][0].Key == "b"; return true }
				s.hooksRun = nil
				s.expect(req, ends)
				equal(t, "the preview says so", asked, true)
				equal(t, "the run says so", slices.ContainsFunc(s.events, func(e event.Event) bool {
					return e.Kind == event.Started && len(e.Members) == 1 && (gone && e.Purpose == journal.ToReplace || strings.Contains(e.Message, "back in service"))
				}), true)
				equal(t, "after_attach ran", slices.Contains(s.hooksRun, "after_attach b"), true)
				s.wantServing("a", a)
				s.wantAtRest()
				s.wantStatus("")
			})
		}
	}
}

func TestAMemberThatDiesBetweenBatchesIsBroughtBack(t *testing.T) {
	s := newStage(t, config.Replace)
	s.expect(oneBatch, journal.Limited)
	s.harm("c", s.vanish)
	findings := s.expect(now, journal.Refused).Findings
	down := findings[slices.IndexFunc(findings, func(f guard.Finding) bool { return f.Name == guard.MemberDown })]
	equal(t, "the fix", down.Snippet, "rotate cancel db\nrotate replace db --member c")
	s.expect(cancel, journal.Cancelled)
	s.expect(typed("rotate replace db --member c"), journal.Finished)
	s.wantAMIs("new old old")
	s.wantAtRest()
}

// formatting finds what a boot script that wipes the disk would give.
type formatting struct{}

func (formatting) Inspect(context.Context, port.Inspection) ([]guard.Finding, error) {
	return []guard.Finding{{Name: guard.InstanceStore}, {Name: guard.UserDataFormats, Cause: "it formats"}}, nil
}

func TestNoMemberIsBroughtBackOverItsData(t *testing.T) {
	s := newStage(t, config.Replace)
	s.expect(now, journal.Finished)
	s.harm("b", s.vanish)
	s.rewire = func(e *rotation.Engine) { e.Inspector = formatting{} }
	equal(t, "findings", len(s.expect(typed("rotate now db --member b"), journal.Refused, "it formats").Findings), 1)
	s.expect(typed("rotate replace db --member b"), journal.Refused, "it formats")
	s.note = journal.LastSeen{}
	s.expect(now, journal.Refused, "it formats") // as after a lost journal
}

func TestStatusHidesNothing(t *testing.T) {
	s := newStage(t, config.Replace)
	s.wantStatus("rotate now db")
	s.expect(now, journal.Finished)
	s.wantStatus("")

	address := s.members[1].address()
	s.state[address] = resource{instance: s.instanceOf("b").ID, tainted: true}
	s.wantStatus("rotate replace db --member b", "b is tainted, and so replaced by the next plain apply")
	s.state[address] = resource{instance: s.instanceOf("b").ID}

	s.torn = true
	s.expect(s.wantStatus("rotate now db", "is damaged, so nothing records a batch that may be in flight"), journal.UpToDate)
	s.wantStatus("")

	s = newStage(t, config.Replace, func(s *scenario) { s.rollout.Skip = []string{"b"} })
	s.expect(now, journal.Finished)
	s.wantStatus("", "b is behind, and kept so by rollout.skip")
	s.expect(now, journal.UpToDate, "b is behind")
}

type nothingMatches struct{}

func (nothingMatches) Newest(context.Context, []string) (image.Choice, error) {
	return image.Choice{}, nil
}

func TestAnImageBlockThatMatchesNothing(t *testing.T) {
	s := newStage(t, config.Replace)
	s.fleet.Image = config.Image{Owners: []string{"self"}, Name: "db-typo-*"}
	s.rewire = func(e *rotation.Engine) { e.Finder = nothingMatches{} }
	for range 2 { // the second has a note to go by
		s.expect(tick, journal.Refused, `a name like "db-typo-*"`, "another account")
	}
	engine := s.engine()
	s.rewire(engine)
	findings, checkErr := engine.Check(t.Context())
	preview, planErr := engine.Preview(t.Context(), now)
	status, statusErr := engine.Status(t.Context())
	if err := errors.Join(checkErr, planErr, statusErr); err != nil || len(findings) != 1 || len(preview.Findings) != 1 || status.Sound() {
		t.Errorf("check has %v, plan %v and status %v: %v", findings, preview.Findings, status.Problems, err)
	}

	s.fleet.Accept = guard.Accepted{{Name: guard.NoImage}}
	s.expect(tick, journal.UpToDate, "no image qualifies")
}

func TestTheNextCommandAsksForNoMore(t *testing.T) {
	for _, line := range []string{
		"rotate now db --batches 1", "rotate now db --member c", "rotate now db --anytime", "rotate rollback db",
	} {
		s := newStage(t, config.Replace)
		if line == "rotate rollback db" {
			s.expect(now, journal.Finished)
		}
		s.once("stop", func() { s.die(errKilled) })
		equal(t, "next", s.expect(typed(line), journal.Interrupted).Next, line)
		equal(t, "next of the status", s.status().Next, line)
	}

	s := newStage(t, config.Replace)
	s.unreachable = s.now.Add(time.Hour)
	const named = "rotate now db --ami ami-newer --member a"
	equal(t, "next", s.expect(typed(named), journal.Failed).Next, named)
	equal(t, "next", s.expect(rotation.Request{Verb: rotation.Now, Members: []string{"it's; x"}}, journal.Failed).Next, `rotate now db --member 'it'\''s; x'`)
}

func TestSickMembersAreOfferedTheirTurnOnlyIfItWouldCome(t *testing.T) {
	s := newStage(t, config.Replace)
	s.instanceOf("b").sickUntil, s.instanceOf("c").sickUntil = s.now.Add(forEver), s.now.Add(forEver)
	equal(t, "the command for two, of which either may fail because of the other", s.expect(now, journal.Refused).Findings[0].Snippet, "")
	s.expect(typed("rotate now db --member b --member c"), journal.Refused, "member b")

	for _, key := range []string{"b", "c"} {
		s.harm(key, func(in *instance) { in.power.set(s.now, inventory.Stopped) })
	}
	s.harmed = []string{"b", "c"}
	s.expect(typed(s.expect(now, journal.Refused).Findings[0].Snippet), journal.Limited)
	s.wantAMIs("old new new")

	s.instanceOf("b").sickUntil = s.now.Add(forEver)
	equal(t, "the command for one that is on the target", s.expect(now, journal.Refused).Findings[0].Snippet, "")
}

func TestAMissingProgramIsRefusedAndBlamesNoImage(t *testing.T) {
	s := newStage(t, config.Replace)
	s.missing = []guard.Finding{{Name: guard.ProgramMissing, Cause: "typo.sh does not exist"}}
	s.expect(now, journal.Refused, "typo.sh")
	equal(t, "rejected images", len(s.rejected), 0)
	s.missing = nil
	s.expect(now, journal.Finished)
}

func TestABackupsSnapshotIsAwaitedInService(t *testing.T) {
	eachStrategy(t, func(t *testing.T, strategy config.Strategy) {
		s := newStage(t, strategy)
		s.volume("vol-a0").backedUp = s.now.Add(90 * time.Minute)
		s.expect(now, journal.Failed, "snap-backup of vol-a0")
		equal(t, "hooks", s.hooksRun, nil)
		s.wantServing("a", "i-a0")

		// This one begins after the gate.
		s.once("write Move b", func() { s.volume("vol-b0").backedUp = s.now.Add(20 * time.Minute) })
		if b := s.expect(now, journal.Finished).Members[1]; b.Out > 10*time.Minute {
			t.Errorf("b was out of service for %s", b.Out)
		}
		equal(t, "stops of b", s.timesRun("before_stop b"), 1)
	})
}

// keyless is EC2 when the caller may not use the volumes' key.
type keyless struct {
	*world
	dropsAttach bool
}

func (k keyless) Snapshot(ctx context.Context, set inventory.SnapshotSet, volumes []inventory.Attachment) error {
	if k.dropsAttach {
		return k.world.Snapshot(ctx, set, volumes)
	}
	return errors.New("over quota") // which makes the run put the original back
}

func (k keyless) Start(_ context.Context, ids []string) error {
	in := k.instance(ids[0])
	in.Reason = "Client.InternalError: Client error on launch"
	k.transition(in, inventory.Pending, inventory.Stopped)
	return nil
}

func (k keyless) Attach(ctx context.Context, volumeID, instanceID, device string) error {
	if k.dropsAttach {
		return nil
	}
	return k.world.Attach(ctx, volumeID, instanceID, device)
}

func TestWhatEC2TakesBackFailsAtOnce(t *testing.T) {
	for says, dropsAttach := range map[string]bool{"did not start: Client.InternalError": false, "and then dropped it": true} {
		s := newStage(t, config.Surge)
		s.rewire = func(e *rotation.Engine) { e.Cloud = keyless{s.world, dropsAttach} }
		var stopped time.Time
		s.once("stop", func() { stopped = s.now })
		if took := s.expect(now, journal.Halted, says, "kms:CreateGrant").Time.Sub(stopped); took > 4*time.Minute {
			t.Errorf("%q took %s of simulated time", says, took)
		}
	}
}
