package rotation_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/rotation"
	"github.com/rotatord/rotatord/internal/rotation/port"
)

// The simulated Terraform only makes good plans. In these stories the preflight
// passes and the surprise comes later, so that only the guard at that step can see it.

// doctored passes every plan through a function.
type doctored struct {
	*world
	edit func(port.PlanRequest, *guard.Plan)
}

func (d doctored) Plan(ctx context.Context, req port.PlanRequest) (guard.Plan, error) {
	saved, err := d.world.Plan(ctx, req)
	saved.Changes = slices.Clone(saved.Changes)
	d.edit(req, &saved)
	return saved, err
}

func (s stage) doctorPlans(edit func(port.PlanRequest, *guard.Plan)) {
	s.rewire = func(e *rotation.Engine) { e.Terraform = doctored{s.world, edit} }
}

func TestABatchWhosePlanFailsTheGuardLeavesTheMemberAlone(t *testing.T) {
	full := func(req port.PlanRequest) bool { return !req.Rehearsal && len(req.Targets) == 0 }
	targeted := func(req port.PlanRequest) bool { return !req.Rehearsal && len(req.Targets) > 0 }
	canary := func(req port.PlanRequest) bool { return req.Rehearsal && len(req.Replace) == 1 }
	for _, c := range []struct {
		name     string
		strategy config.Strategy
		pending  bool
		spoiled  func(port.PlanRequest) bool
	}{
		{"the full plan", config.Replace, false, full},
		{"the plan that leaves a pending change out", config.Replace, true, targeted},
		{"a surge's rehearsal", config.Surge, false, canary},
		{"a surge's launch", config.Surge, false, targeted},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := newStage(t, c.strategy)
			s.pending = c.pending
			s.doctorPlans(func(req port.PlanRequest, plan *guard.Plan) {
				for i, change := range plan.Changes {
					if c.spoiled(req) && change.Type == guard.InstanceType {
						plan.Changes[i].After.AMI = "ami-wrong"
					}
				}
			})

			s.expect(now, journal.Halted, "ami-wrong")

			s.wantServing("a", "i-a0")
			equal(t, "instances ever launched", len(s.instances), len(s.members))
			equal(t, "hooks", s.hooksRun, nil)
		})
	}
}

func TestAPlanThatIsNotEmptyAfterTheCanaryHalts(t *testing.T) {
	const record = recordType + `.db["a"]`
	eachStrategy(t, func(t *testing.T, strategy config.Strategy) {
		s := newStage(t, strategy)
		s.doctorPlans(func(req port.PlanRequest, plan *guard.Plan) {
			if !req.Rehearsal && len(req.Replace)+len(req.Targets) == 0 {
				plan.Changes = append(plan.Changes, guard.Change{Address: record, Type: recordType, Action: guard.Update, Attrs: []string{"instance"}})
			}
		})

		s.expect(now, journal.Halted, record, "a plain plan still has it")

		s.wantServing("b", "i-b1")
	})
}

func TestADiskThatAppearsDuringTheBatchStopsTheDestroy(t *testing.T) {
	eachStrategy(t, func(t *testing.T, strategy config.Strategy) {
		s := newStage(t, strategy)
		s.extraDisks = map[string][]inventory.Disk{}
		s.once("deregister", func() {
			s.extraDisks["i-a0"] = []inventory.Disk{{Device: "/dev/sdz", VolumeID: "vol-surprise", DeleteOnTermination: true}}
		})
		// A surge meets the disk only when it retires the original, and by then the new instance serves.
		serves := map[config.Strategy]string{config.Replace: "i-a0", config.Surge: "i-a3"}[strategy]

		s.expect(now, journal.Halted, "vol-surprise", "a serves on "+serves)

		equal(t, "whether the disk's instance lives", s.alive(s.instance("i-a0")), true)
	})
}

// slowMove has something happen while a move waits for the state's lock.
type slowMove struct {
	*world
	first func()
}

func (o slowMove) Move(ctx context.Context, from, to string) error {
	o.first()
	return o.world.Move(ctx, from, to)
}

func TestAMemberThatIsReplacedWhileItIsBeingParkedGetsItsAddressBack(t *testing.T) {
	s := newStage(t, config.Surge)
	replace := sync.OnceFunc(func() {
		s.harmed = append(s.harmed, "a")
		s.vanish(s.instance("i-a0"))
		s.now = s.now.Add(time.Minute)
		s.colleagueApplies()
	})
	s.rewire = func(e *rotation.Engine) { e.Terraform = slowMove{s.world, replace} }

	s.expect(now, journal.Halted, "somebody else replaced")

	s.wantServing("a", "i-a3")
	equal(t, "instances ever launched", len(s.instances), len(s.members)+1)
}

// blind cannot describe instances.
type blind struct{ *world }

func (blind) Instances(context.Context, []string) ([]inventory.Instance, error) {
	return nil, errors.New("RequestLimitExceeded")
}

func TestARunThatCannotSeeTheFleetAdvisesNoApply(t *testing.T) {
	s := newStage(t, config.Surge)
	s.once("mv", func() { s.fullUntil = s.now.Add(time.Minute) })
	s.expect(now, journal.Failed, "no space left")
	s.now = s.now.Add(time.Hour)
	s.rewire = func(e *rotation.Engine) { e.Cloud = blind{s.world} }

	e := s.expect(now, journal.Failed, "RequestLimitExceeded")

	equal(t, "the situation", e.Situation, []string{"the fleet could not be read, so nothing is known of its members"})
}
