package rotation_test

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/rotation"
	"github.com/rotatord/rotatord/internal/tfvars"
)

// overQuota fails every apply that would launch the target.
type overQuota struct{ *world }

func (q overQuota) Apply(ctx context.Context, plan guard.Approved) error {
	if !slices.ContainsFunc(plan.Plan().Changes, func(c guard.Change) bool { return c.After.AMI == targetAMI }) {
		return q.world.Apply(ctx, plan)
	}
	q.withdrawn = []string{targetAMI}
	defer func() { q.withdrawn = nil }()
	return fmt.Errorf("InstanceLimitExceeded: %w", q.world.Apply(ctx, plan))
}

func TestAQuotaBlamesNoImage(t *testing.T) {
	eachStrategy(t, func(t *testing.T, strategy config.Strategy) {
		s := newStage(t, strategy)
		s.rewire = func(e *rotation.Engine) { e.Terraform = overQuota{s.world} }
		s.expect(now, journal.Halted, "InstanceLimitExceeded", "a serves on")
		s.wantRejected(0)
		s.rewire = nil
		s.expect(resume, journal.Finished)
	})
}

func TestAProgramThatGoesMissingBlamesNoImage(t *testing.T) {
	for _, effect := range []string{"create aws_instance", "hook after_attach"} {
		s := newStage(t, config.Replace, func(s *scenario) { s.members = s.members[:1] })
		s.once(effect, func() { s.programGone = true })
		s.expect(now, journal.Halted, "no such program")
		s.wantRejected(0)
		s.wantNeverStopped("i-a1")
	}
}

func TestASickImageIsRejectedThoughNothingIsUndone(t *testing.T) {
	for name, tweak := range map[string]func(stage){
		"the old one is gone": func(s stage) { s.withdrawn = []string{oldAMI} },
		"on_failure is halt":  func(s stage) { s.fleet.Rollout.OnFailure = config.Halt },
	} {
		t.Run(name, func(t *testing.T) {
			s := newStage(t, config.Replace, func(s *scenario) { s.badOn = "*" })
			tweak(s)
			s.expect(now, journal.Halted, "ami-new is rejected")
			s.wantRejected(1)
		})
	}
}

func TestARollbackThatHaltsHasRejectedItsImage(t *testing.T) {
	s := newStage(t, config.Replace)
	s.expect(oneBatch, journal.Limited)
	written := s.local
	s.local, s.tampered = tfvars.Values{New: oldAMI, Pins: written.Pins}, &written
	s.expect(rollback, journal.Halted, "somebody edited")
	s.wantRejected(1)
	s.local, s.tampered = written, nil
	s.expect(rollback, journal.Reverted)
	s.expect(tick, journal.UpToDate, "ami-new was passed over")
}

func TestARollbackTakesAMemberThatWasAddedAfterStaging(t *testing.T) {
	s := newStage(t, config.Replace)
	s.expect(oneBatch, journal.Limited)
	s.addMember()
	s.wantAMIs("new old old new")
	s.expect(rollback, journal.Reverted)
	s.wantAMIs("old old old old")
}

func TestARollbackNamesWhomItLeavesOnTheImage(t *testing.T) {
	s := newStage(t, config.Replace, func(s *scenario) { s.members[2].ami = targetAMI })
	s.expect(now, journal.Finished)
	s.expect(rollback, journal.Reverted, "still on ami-new, which is rejected", ": c")
}

func TestAMemberThatWasSickBeforeBlamesNoImage(t *testing.T) {
	s := newStage(t, config.Replace, func(s *scenario) { s.badOn = "b" })
	s.instanceOf("b").sickUntil = s.now.Add(forEver)
	s.expect(typed("rotate now db --member b"), journal.Halted, "b (check failed)")
	s.wantRejected(0)
}
