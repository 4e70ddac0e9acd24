package decide

import (
	"fmt"
	"slices"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/slice"
)

// A strategy is how a batch gives its members new instances, and how it goes back.
type strategy struct {
	forward course
	// undo is for a batch that has taken a member out of service, and withdraw for one that has not.
	undo, withdraw course
	// unpinsAfter is the step that must be done before tfvars may name the new AMI, if any.
	unpinsAfter journal.Step
	// parks says that an original lives on beside its new instance, at another address.
	parks bool
}

// A course is the order of a batch's steps.
type course struct {
	steps []journal.Step
	// What ready establishes (a saved plan, the fleet's health) does not
	// outlive the process. Until commit is done, a new run goes back to it.
	ready, commit journal.Step
}

var replacing = strategy{
	// The plan comes before the stop: a refusal then costs no downtime, and a
	// stopped instance can plan differently.
	forward: course{
		steps: []journal.Step{
			StepPlan, StepRecheck, StepHandOver, StepDrain, StepPrepare, StepBeforeStop, StepRelease, StepApply,
			StepJoin, StepAfterAttach, StepHealth, StepAfterHealthy, StepBake, StepSweep,
		},
		ready: StepPlan, commit: StepApply,
	},
	// Originals that still exist come back first, as that needs no Terraform.
	// The others are replaced toward their old AMI.
	undo: course{
		steps: []journal.Step{
			StepReinstate, StepPlan, StepRecheck, StepHandOver, StepDrain, StepPrepare, StepBeforeStop, StepRelease, StepApply,
			StepJoin, StepAfterAttach, StepHealth, StepAfterHealthy, StepSweep,
		},
		ready: StepPlan, commit: StepApply,
	},
	withdraw: course{steps: []journal.Step{StepSweep}},
}

// restoring is a strategy that no setting names.
const restoring config.Strategy = "restore"

var strategies = map[config.Strategy]strategy{
	config.Replace: replacing,
	// The state gets its volumes while the member serves, so that the guard sees the real plan before the stop.
	restoring: {
		forward:  replacing.forward.before(StepPlan, StepCopy, StepSwap).without("", StepBake),
		undo:     replacing.undo.before(StepPlan, StepSwap),
		withdraw: replacing.withdraw.before(StepSweep, StepSwap),
	},
	config.Surge: {
		// Traffic returns, and after_attach may mount the data, without waiting for Terraform.
		forward: course{
			steps: []journal.Step{
				StepRehearse, StepPark, StepLaunch, StepRecheck, StepHandOver, StepDrain, StepPrepare, StepBeforeStop, StepCutover, StepJoin,
				StepAfterAttach, StepReconcile, StepHealth, StepAfterHealthy, StepBake, StepRetire, StepSweep,
			},
			ready: StepRecheck, commit: StepCutover,
		},
		// Once unparked, a surge is like any batch, and goes on as a replacement's undo.
		undo: course{
			steps: []journal.Step{StepRecheck, StepHandOver, StepDrain, StepPrepare, StepBeforeStop, StepReinstate, StepUnpark},
			ready: StepRecheck, commit: StepReinstate,
		},
		withdraw: course{steps: []journal.Step{StepUnpark}},
		// Any sooner, and a plain apply would replace the original.
		unpinsAfter: StepPark,
		parks:       true,
	},
}

// strategyFor returns how some members get their new instances.
func strategyFor(f config.Fleet, r *journal.Rotation, members []inventory.Member) config.Strategy {
	switch {
	case r.Restore != nil:
		return restoring
	case r.Purpose == journal.ToReplace && slices.ContainsFunc(members, func(m inventory.Member) bool { return m.Tainted || IsBroken(m) }):
		return config.Replace // it has no original worth going back to
	}
	return f.Rollout.Strategy
}

func strategyOf(b *journal.Batch) strategy { return strategies[config.Strategy(b.Strategy)] }

// Parks reports whether a batch keeps its originals beside their new instances.
func Parks(b *journal.Batch) bool { return strategyOf(b).parks }

func courseOf(b *journal.Batch) course {
	switch s := strategyOf(b); {
	case b.Undo == "":
		return s.forward
	case b.Touched:
		return s.undo
	default:
		return s.withdraw
	}
}

// after returns the step that follows done, which is empty at the start.
func (c course) after(done journal.Step, ready bool) journal.Step {
	if !ready && c.reached(done, c.ready) && !c.reached(done, c.commit) {
		return c.ready
	}
	if next := slices.Index(c.steps, done) + 1; next < len(c.steps) {
		return c.steps[next]
	}
	return StepFinish
}

// before returns the course with some steps ahead of one.
func (c course) before(mark journal.Step, steps ...journal.Step) course {
	c.steps = slices.Insert(slices.Clone(c.steps), slices.Index(c.steps, mark), steps...)
	return c
}

// without returns the course less some steps. One that a saved batch has done stays, so that it can go on from there.
func (c course) without(done journal.Step, steps ...journal.Step) course {
	c.steps = slice.Filter(c.steps, func(step journal.Step) bool { return step == done || !slices.Contains(steps, step) })
	return c
}

// reached reports whether step is mark or comes after it.
func (c course) reached(step, mark journal.Step) bool {
	at := slices.Index(c.steps, mark)
	return at >= 0 && slices.Index(c.steps, step) >= at
}

// rewind returns the step after which a batch goes on, if a member has since lost
// what a later step gave it. Waiting for its health again would bring nothing back.
func rewind(b *journal.Batch, fleet inventory.Fleet) (done journal.Step, goesBack bool) {
	if b == nil {
		return "", false
	}
	c := courseOf(b)
	lost := slices.ContainsFunc(Arriving(b, fleet), func(m BatchMember) bool {
		replaced := m.Joined != "" && m.Joined != m.Instance.ID && c.reached(b.Done, StepJoin)
		return !m.Instance.Alive() || replaced || b.Undo != "" && AttachmentProblem(m.Instance, m.Volumes.IDs()) != ""
	})
	switch {
	case !lost:
	case c.reached(b.Done, StepApply):
		return "", true
	case c.reached(b.Done, StepLaunch):
		return StepPark, true
	}
	return "", false
}

// Validate refuses a record that this version would not know how to go on with.
func Validate(r *journal.Rotation) error {
	unknown := func(what, name string) error {
		return fmt.Errorf("rotation %s has the %s %q, which this version of rotatord does not know; "+
			"finish the rotation with the version that began it", r.ID, what, name)
	}
	switch {
	case r == nil:
		return nil
	case r.Purpose != journal.ToImage && r.Purpose != journal.ToReplace && r.Purpose != journal.ToRestore:
		return unknown("purpose", string(r.Purpose))
	case r.Batch == nil:
		return nil
	}
	s, ok := strategies[config.Strategy(r.Batch.Strategy)]
	if !ok {
		return unknown("strategy", r.Batch.Strategy)
	}
	for _, step := range []journal.Step{r.Batch.Doing, r.Batch.Done} {
		if step != "" && !slices.Contains(slices.Concat(s.forward.steps, s.undo.steps), step) {
			return unknown("step", string(step))
		}
	}
	return nil
}
