package rotation_test

import (
	"context"
	"errors"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/rotation"
	"github.com/rotatord/rotatord/internal/rotation/decide"
	"github.com/rotatord/rotatord/internal/rotation/port"
	"github.com/rotatord/rotatord/internal/tfvars"
)

// These stories have two things go wrong at once, or trouble that does not pass.

const forEver = 1000 * time.Hour

func (s stage) wantServing(key, id string) {
	s.t.Helper()
	s.now = s.now.Add(time.Minute)
	if in := s.serving(key); in == nil || in.ID != id {
		s.t.Errorf("%s does not serve on %s: %s", key, id, s.failure())
	}
}

func (s stage) timesRun(hook string) int {
	return len(slices.DeleteFunc(slices.Clone(s.hooksRun), func(h string) bool { return h != hook }))
}

// A first run cannot be told from one that has lost its journal.
func TestAFirstRunLeavesATaintedMemberAlone(t *testing.T) {
	for what, volumes := range map[string]int{"a volume": 1, "an inline disk": 0} {
		t.Run(what, func(t *testing.T) {
			s := newStage(t, config.Replace, func(s *scenario) { s.members[1].volumes = volumes })
			if volumes == 0 {
				s.extraDisks = map[string][]inventory.Disk{"i-b1": {{Device: "/dev/sdz", VolumeID: "vol-inline", DeleteOnTermination: true}}}
			}
			s.state[s.members[1].address()] = resource{instance: "i-b1", tainted: true}
			s.announced = []string{"b"} // the taint, not rotatord, makes a plain plan replace it
			s.fleet.Calendar = config.Calendar{Freezes: []config.Freeze{{From: s.now, Until: s.now.Add(forEver)}}}
			s.expect(tick, journal.OutsideWindow)
			equal(t, "changes", s.footprint(), 0)
		})
	}
}

func TestALookalikeWithItsOwnDiskIsNoStray(t *testing.T) {
	s := newStage(t, config.Replace)
	s.once("destroy aws_instance", func() { s.die(errKilled) })
	s.expect(now, journal.Interrupted)
	other, _ := s.launch(s.members[0], targetAMI)
	s.extraDisks = map[string][]inventory.Disk{other.ID: {{Device: "/dev/sdz", VolumeID: "vol-theirs", DeleteOnTermination: true}}}
	s.now = s.now.Add(time.Minute)
	s.expect(now, journal.Finished)
	equal(t, "it lives", s.alive(other), true)
}

// flaky loses its first probe of member a.
type flaky struct {
	port.Probes
	lost bool
}

func (f *flaky) Check(ctx context.Context, s decide.Subject, thorough bool) []decide.FailedCheck {
	if s.Member == "a" && !f.lost {
		f.lost = true
		return []decide.FailedCheck{{Name: "network", Err: errors.New("timeout")}}
	}
	return f.Probes.Check(ctx, s, thorough)
}

func TestOneLostProbeDoesNotOpenTheGate(t *testing.T) {
	s := newStage(t, config.Replace)
	s.expect(oneBatch, journal.Limited)
	canary := s.instanceOf("a").ID
	s.instanceOf("b").sickUntil = s.now.Add(forEver)
	s.rewire = func(e *rotation.Engine) { e.Probes = &flaky{Probes: e.Probes} }
	s.expect(rollback, journal.Halted, "others are unhealthy", "b (check failed)")
	s.wantServing("a", canary)
}

func TestAMemberThatFailsDuringTheDrainPreventsTheStop(t *testing.T) {
	eachStrategy(t, func(t *testing.T, strategy config.Strategy) {
		s := newStage(t, strategy)
		s.once("deregister", func() { s.instanceOf("b").sickUntil = s.now.Add(forEver) })
		s.expect(now, journal.Failed, "others have become unhealthy: b (check failed)")
		equal(t, "states that a has been in", len(s.instance("i-a0").power), 1)
		s.wantServing("a", "i-a0")
		s.instanceOf("b").sickUntil = s.now
		s.expect(now, journal.Finished)
	})
}

type noSnapshots struct{ port.Cloud }

func (noSnapshots) Snapshot(context.Context, inventory.SnapshotSet, []inventory.Attachment) error {
	return errors.New("UnauthorizedOperation")
}

func TestRetriesDoNotRestartAMemberForEver(t *testing.T) {
	eachStrategy(t, func(t *testing.T, strategy config.Strategy) {
		s := newStage(t, strategy)
		s.rewire = func(e *rotation.Engine) { e.Cloud = noSnapshots{e.Cloud} }
		s.expect(tick, journal.Failed, "UnauthorizedOperation")
		s.expect(tick, journal.Halted, "UnauthorizedOperation", "a serves on i-a0")
		s.expect(tick, journal.AwaitsPerson)
		equal(t, "restarts", s.timesRun("after_attach a"), 2)
		s.rewire = nil
		s.expect(resume, journal.Finished)
	})
}

// backend fails whatever needs the state while it is down.
type backend struct {
	port.Terraform
	down bool
}

var errBackend = errors.New("the backend is down")

func (b *backend) State(ctx context.Context) (inventory.State, error) {
	if b.down {
		return inventory.State{}, errBackend
	}
	return b.Terraform.State(ctx)
}

func (b *backend) Apply(ctx context.Context, plan guard.Approved) error {
	if b.down {
		return errBackend
	}
	return b.Terraform.Apply(ctx, plan)
}

func TestAnOriginalComesBackWhileTheBackendIsDown(t *testing.T) {
	s := newStage(t, config.Replace)
	state := &backend{Terraform: s.world}
	s.rewire = func(e *rotation.Engine) { e.Terraform = state }
	s.once("stop", func() { state.down = true })
	s.expect(now, journal.Failed, "the backend is down")
	s.wantServing("a", "i-a0")
	equal(t, "runs of after_attach", s.timesRun("after_attach a"), 1)
	state.down = false
	s.expect(now, journal.Finished)
	s.wantAtRest()
}

func TestAColleaguesLockDoesNotWithholdAfterAttach(t *testing.T) {
	// A surge has moved the volumes by the time that it needs the lock.
	for strategy, serves := range map[config.Strategy]string{config.Replace: "i-a0", config.Surge: "i-a3"} {
		s := newStage(t, strategy)
		s.once("deregister", func() { s.lock = "theirs" })
		s.expect(now, journal.Failed, "force-unlock theirs")
		s.wantServing("a", serves)
		equal(t, "hooks", s.hooksRun, []string{"before_stop a", "after_attach a"})
	}
}

func TestAnEditOfTheVariablesDoesNotBlockTheWayBack(t *testing.T) {
	eachStrategy(t, func(t *testing.T, strategy config.Strategy) {
		s := newStage(t, strategy, func(s *scenario) { s.form = pinsAndIgnore })
		s.once("deregister", func() {
			s.local.Pins = maps.Clone(s.local.Pins)
			s.local.Pins["d"] = oldAMI
			s.remote = s.local
			s.signal()
		})
		s.expect(now, journal.Halted, "somebody edited")
		s.wantServing("a", "i-a0")
	})
}

func TestAResumeFinishesTheBatchThatACancelWaitsFor(t *testing.T) {
	s := newStage(t, config.Replace, func(s *scenario) { s.faults = faults{budget: 1, noCapacity: 1} })
	s.once("stop", func() {
		if err := rotation.Ask(t.Context(), s, rotation.Cancel, "operator"); err != nil {
			t.Error(err)
		}
	})
	s.expect(now, journal.Halted, "a is absent")
	s.expect(resume, journal.Cancelled)
	s.wantAMIs("new old old")
	s.wantAtRest()
}

func TestTheAdviceWorksWhenNeitherImageCanBeLaunched(t *testing.T) {
	s := newStage(t, config.Replace, func(s *scenario) { s.faults = faults{budget: 1, noCapacity: 1} })
	s.withdrawn = []string{oldAMI}
	s.expect(now, journal.Halted, "a is absent")
	s.expect(rollback, journal.Refused, "another AMI in tfvars", "rotate cancel db")

	s.local.Pins = maps.Clone(s.local.Pins)
	s.local.Pins["a"] = "ami-newer"
	s.remote = s.local
	s.colleagueApplies()
	s.expect(cancel, journal.Cancelled)
	s.wantAMIs("newer old old")
	s.wantAtRest()
}

func TestARollbackUndoesOnlyTheLastMove(t *testing.T) {
	s := newStage(t, config.Replace)
	s.expect(now, journal.Finished)
	s.expect(rotation.Request{Verb: rotation.Now, AMI: "ami-newer", Batches: new(1)}, journal.Limited)
	s.expect(cancel, journal.Cancelled)
	s.expect(rotation.Request{Verb: rotation.Now, AMI: targetAMI}, journal.Finished)
	s.expect(rollback, journal.Reverted)
	s.wantAMIs("newer new new")
}

func TestStandbysMayBeUnhealthyInTheLeadersGroup(t *testing.T) {
	s := newStage(t, config.Replace, func(s *scenario) { s.managedLB = false })
	s.standbys = map[string]string{"b": "unhealthy in target group db", "c": "unhealthy in target group db"}
	s.expect(now, journal.Refused, "unhealthy in target group db")
	s.fleet.Health.IgnoreTargetGroups = []string{"db"}
	s.expect(now, journal.Finished)
	s.wantAtRest() // each was drained, and is in the group again
}

// overtaken has a colleague push just before the first batch is unpinned.
type overtaken struct {
	*world
	pushed bool
}

func (o *overtaken) Write(ctx context.Context, edit tfvars.Edit) error {
	if o.batch() != nil && !o.pushed {
		o.pushed = true
		return tfvars.ErrStale
	}
	return o.world.Write(ctx, edit)
}

func (o *overtaken) Inspect(_ context.Context, in port.Inspection) ([]guard.Finding, error) {
	if o.pushed {
		return []guard.Finding{{Name: "root-too-small", Cause: "the colleague shrank the root disk"}}, nil
	}
	return in.Findings, nil
}

func TestAColleaguesPushIsCheckedBeforeTheBatch(t *testing.T) {
	s := newStage(t, config.Replace)
	repository := &overtaken{world: s.world}
	s.rewire = func(e *rotation.Engine) { e.Variables, e.Inspector = repository, repository }
	s.expect(now, journal.Halted, "shrank the root disk")
	s.wantAMIs("old old old")
	s.wantAtRest()
}

func TestAMemberThatTerraformHasYetToRegisterCountsAsOut(t *testing.T) {
	s := newStage(t, config.Replace)
	s.expect(oneBatch, journal.Limited)
	s.expect(cancel, journal.Cancelled)
	s.instanceOf("a").target.set(s.now, "")
	s.now, s.happened["lost journal"] = s.now.Add(time.Minute), 1
	s.expect(now, journal.Refused, "member a", `aws_lb_target_group_attachment.db["a"]`)
}
