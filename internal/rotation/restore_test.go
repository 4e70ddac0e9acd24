package rotation_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/rotation"
	"github.com/rotatord/rotatord/internal/rotation/port"
	"github.com/rotatord/rotatord/internal/slice"
)

var restoreA = typed("rotate restore db --member a")

// withSnapshots returns a fleet whose member a has two volumes, and a set of them.
func withSnapshots(t *testing.T, tweaks ...func(*scenario)) stage {
	s := newStage(t, config.Surge, append(tweaks, func(s *scenario) { s.job, s.namesVolumes, s.members[0].volumes = restoreData, true, 2 })...)
	s.takeSet("a", oldSet, "completed")
	return s
}

// wantData takes the snapshots that a's volumes stem from.
func (s stage) wantData(snapshots ...string) {
	s.t.Helper()
	held := slice.Filter(s.volumes, func(v *volume) bool { return v.holder.at(s.now).InstanceID == s.instanceOf("a").ID })
	equal(s.t, "where a's data stems from", slice.Map(held, func(v *volume) string { return v.source }), snapshots)
	s.wantAtRest()
}

func (s stage) sets() []string {
	s.t.Helper()
	sets, err := s.engine().Snapshots(s.t.Context())
	if err != nil {
		s.t.Fatal(err)
	}
	return slice.Map(sets, func(set rotation.Set) string {
		return fmt.Sprint(set.Member, " ", set.Rotation, " ", set.SizeGiB, " ", set.State)
	})
}

func TestARestoreSwapsVolumesInAndKeepsThePresentOnes(t *testing.T) {
	s := withSnapshots(t, func(s *scenario) { s.rollout.Approval = config.ApproveStart })
	s.fleet.Calendar.Freezes = []config.Freeze{{From: s.now, Until: s.now.Add(1000 * time.Hour)}}
	s.takeSet("a", "last-week", "completed")
	s.takeSet("b", "last-week", "completed")
	p, _ := s.previewOf(restoreA, journal.Finished, "vol-a0, which a had at /dev/sdf, is kept", "vol-a1, which a had at /dev/sdg, is kept")
	if told := strings.Join(p.Cautions, " "); p.Restore.Set != "last-week" || !strings.Contains(told, "its data of 2030-01-01 02:00 UTC") || !strings.Contains(told, "disagree with its peers") {
		t.Errorf("the preview is %+v", p)
	}
	s.wantData("snap-last-week-vol-a0", "snap-last-week-vol-a1")
	equal(t, "the label", s.volume("vol-a0").kept, "restore "+s.history[0].ID+" of db/a")

	// The sets of the former volumes are still the member's, and the restore has added none.
	equal(t, "sets", s.sets(), []string{"a last-week 20 completed", "a last-month 20 completed", "b last-week 10 completed"})
	s.expect(typed("rotate restore db --member a --rotation last-month"), journal.Finished)
	s.wantData("snap-last-month-vol-a0", "snap-last-month-vol-a1")
	s.expect(typed("rotate restore db --member a --rotation last-month"), journal.Finished)
	equal(t, "volumes", len(s.volumes), 4+3*2)

	s.expect(rotation.Request{Verb: rotation.Replace, Members: []string{"a"}, Anytime: true, IgnoreHealth: true}, journal.Finished)
	equal(t, "the oldest set is pruned", slices.Contains(s.sets(), "a last-month 20 completed"), false)
}

func TestAMemberThatIsDownIsRestoredToo(t *testing.T) {
	for name, harm := range map[string]func(stage, *instance){
		"terminated": stage.vanish,
		"stopped":    func(s stage, in *instance) { in.power.set(s.now, inventory.Stopped) },
		"sick":       func(s stage, in *instance) { in.sickUntil = s.now.Add(1000 * time.Hour) },
	} {
		t.Run(name, func(t *testing.T) {
			s := withSnapshots(t)
			s.harm("a", func(in *instance) { harm(s, in) })
			s.expect(restoreA, journal.Finished)
			s.wantData("snap-last-month-vol-a0", "snap-last-month-vol-a1")
		})
	}
}

func TestASetThatCannotBeRestoredIsRefusedWithTheOneThatCan(t *testing.T) {
	for says, spoil := range map[string]func(newest []inventory.Snapshot) []inventory.Snapshot{
		"is pending":                    func(set []inventory.Snapshot) []inventory.Snapshot { set[1].State = "pending"; return set },
		"is archived":                   func(set []inventory.Snapshot) []inventory.Snapshot { set[0].State = "archived"; return set },
		"of /dev/sdg has failed":        func(set []inventory.Snapshot) []inventory.Snapshot { set[1].State = "error"; return set },
		"has no snapshot of /dev/sdg (": func(set []inventory.Snapshot) []inventory.Snapshot { return set[:1] },
	} {
		t.Run(says, func(t *testing.T) {
			s := withSnapshots(t)
			s.takeSet("a", "last-week", "completed")
			s.snapshots = append(s.snapshots[:2], spoil(s.snapshots[2:])...)
			f := s.expect(restoreA, journal.Refused, "set last-week", says).Findings[0]
			equal(t, "the way forward", f.Name+": "+f.Snippet, "snapshots-unusable: rotate restore db --member a --rotation last-month")
			s.expect(typed(f.Snippet), journal.Finished)
		})
	}
	s := withSnapshots(t)
	s.expect(typed("rotate restore db --member b"), journal.Refused, "member b has no snapshot set")
	s.expect(typed("rotate restore db --member x"), journal.Invalid, `no member "x"`)
	s.expect(typed("rotate restore db --member a --rotation never"), journal.Invalid, "it has last-month")
	equal(t, "changes", s.footprint(), 0)
}

func TestASnapshotStandsForOneVolume(t *testing.T) {
	s := withSnapshots(t)
	s.snapshots = s.snapshots[:1]
	s.snapshots[0].Device = "/dev/sdg" // where vol-a1 has been added since
	s.expect(restoreA, journal.Refused, "it has no snapshot of /dev/sdg (vol-a1)")
}

func TestARestoreAsksTheGateAboutTheVolumesThatTheMemberRunsWith(t *testing.T) {
	s := withSnapshots(t)
	s.onNth(2, "import", func() { s.harm("c", func(in *instance) { in.sickUntil = s.now.Add(1000 * time.Hour) }) })
	e := s.expect(restoreA, journal.Halted, "no member may be taken out", "which was made from snap-last-month-vol-a0, is kept")
	s.wantNeverStopped("i-a0")
	s.wantData("", "")

	req := typed(regardless.FindStringSubmatch(fmt.Sprint(e.Situation))[1])
	req.IgnoreHealth = true
	s.expect(req, journal.Finished)
	equal(t, "volumes, as the second attempt takes the first one's", len(s.volumes), 4+2)
}

func TestWhatFollowsAVolumeIsGuardedBeforeTheStop(t *testing.T) {
	for kind, outcome := range map[string]journal.Outcome{"aws_ebs_snapshot": journal.Halted, "aws_cloudwatch_metric_alarm": journal.Finished} {
		s := withSnapshots(t)
		s.doctorPlans(func(_ port.PlanRequest, plan *guard.Plan) {
			if id := s.state[volumeAddress(s.volumes[0])].volume; id != "vol-a0" && s.instanceOf("a").ID == "i-a0" {
				plan.Changes = append(plan.Changes, guard.Change{Address: kind + ".a", Type: kind, Action: guard.Replace, Mentions: []string{id}})
			}
		})
		if e := s.expect(restoreA, outcome); outcome == journal.Halted {
			equal(t, "the finding", e.Findings[0].Name, guard.DependentReplaced)
			s.wantNeverStopped("i-a0")
			s.expect(cancel, journal.Cancelled, "delete it once you no longer need it")
			s.wantData("", "")
		}
	}
}

func TestARestoreThatFailsHoldsAndCanBeRolledBack(t *testing.T) {
	s := withSnapshots(t)
	s.once("create aws_instance", func() { s.instances[len(s.instances)-1].sickUntil = s.now.Add(1000 * time.Hour) })
	s.expect(restoreA, journal.Halted, "`rotate rollback db` gives a its former volumes back")
	s.wantRejected(0)

	s.expect(rollback, journal.Cancelled, "which was made from snap-last-month-vol-a1, is kept")
	s.wantData("", "")
	equal(t, "the label of a volume that is back", s.volume("vol-a0").kept, "")
	equal(t, "members in the history", len(s.history[0].Rotated), 0)
}

func TestTheStatusWarnsWhileTheStateIsAheadOfTheMember(t *testing.T) {
	s := withSnapshots(t)
	s.once("import", func() { s.die(errKilled) })
	s.expect(restoreA, journal.Interrupted)
	s.expect(s.wantStatus("rotate resume db", "the state and a differ over its volumes until the restore ends, so run no plain `terraform apply`"), journal.Finished)
}

func TestALostJournalTakesARestoreBackThatHasLaunchedNothing(t *testing.T) {
	s := withSnapshots(t)
	s.onNth(2, "rm", func() { s.die(errKilled) })
	s.expect(restoreA, journal.Interrupted)
	s.tear()
	s.lock = ""
	s.expect(now, journal.UpToDate)
	s.wantData("", "")
}
