package rotation

import (
	"slices"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/journal"
)

// The steps of a rotation. Their names are saved in the journal, and label metrics.
const (
	StepPreflight journal.Step = "preflight"
	StepWrite     journal.Step = "write"
	StepGate      journal.Step = "gate"
	StepBegin     journal.Step = "begin"
	StepUndo      journal.Step = "undo"
	StepFinish    journal.Step = "finish"
	StepProve     journal.Step = "prove"
	StepEnd       journal.Step = "end"

	StepPlan         journal.Step = "plan"
	StepRehearse     journal.Step = "rehearse"
	StepPark         journal.Step = "park"
	StepLaunch       journal.Step = "launch"
	StepRecheck      journal.Step = "recheck"
	StepDrain        journal.Step = "drain"
	StepBeforeStop   journal.Step = "before_stop"
	StepRelease      journal.Step = "release"
	StepCutover      journal.Step = "cutover"
	StepApply        journal.Step = "apply"
	StepAdopt        journal.Step = "adopt"
	StepJoin         journal.Step = "join"
	StepAfterAttach  journal.Step = "after_attach"
	StepHealth       journal.Step = "health"
	StepAfterHealthy journal.Step = "after_healthy"
	StepBake         journal.Step = "bake"
	StepRetire       journal.Step = "retire"
	StepSweep        journal.Step = "sweep"
	StepReinstate    journal.Step = "reinstate"
	StepUnpark       journal.Step = "unpark"
)

var descriptions = map[journal.Step]string{
	StepPreflight:    "rehearsing the rotation",
	StepWrite:        "writing tfvars",
	StepGate:         "checking the fleet's health",
	StepBegin:        "starting the batch",
	StepUndo:         "turning back",
	StepFinish:       "recording the batch",
	StepProve:        "proving that the plan is empty",
	StepPlan:         "planning",
	StepRehearse:     "rehearsing the batch",
	StepPark:         "parking the old instance in the state",
	StepLaunch:       "launching the new instance",
	StepRecheck:      "checking health before the stop",
	StepDrain:        "draining",
	StepBeforeStop:   "running before_stop",
	StepRelease:      "stopping and detaching",
	StepCutover:      "stopping and moving the volumes",
	StepApply:        "applying",
	StepAdopt:        "updating attachments and dependents",
	StepJoin:         "returning to service",
	StepAfterAttach:  "running after_attach",
	StepHealth:       "waiting for health",
	StepAfterHealthy: "running after_healthy",
	StepBake:         "baking",
	StepRetire:       "terminating the old instance",
	StepSweep:        "looking for stray instances",
	StepReinstate:    "putting the original instance back",
	StepUnpark:       "returning the original instance to its address",
}

// Describe says what a step does, in words for a progress line.
func Describe(step journal.Step) string {
	if text, ok := descriptions[step]; ok {
		return text
	}
	return string(step)
}

// A course is the order of a batch's steps.
type course struct {
	steps []journal.Step
	// What prepare establishes (a saved plan, the fleet's health) does not
	// outlive the process. Until commit is done, a new run goes back to it.
	prepare, commit journal.Step
}

var (
	// The plan comes before the stop: a refusal then costs no downtime, and a
	// stopped instance can plan differently.
	replaceCourse = course{
		steps: []journal.Step{
			StepPlan, StepRecheck, StepDrain, StepBeforeStop, StepRelease, StepApply,
			StepJoin, StepAfterAttach, StepHealth, StepAfterHealthy, StepBake, StepSweep,
		},
		prepare: StepPlan, commit: StepApply,
	}
	// Traffic returns, and after_attach may mount the data, without waiting for Terraform.
	surgeCourse = course{
		steps: []journal.Step{
			StepRehearse, StepPark, StepLaunch, StepRecheck, StepDrain, StepBeforeStop, StepCutover, StepJoin,
			StepAfterAttach, StepAdopt, StepHealth, StepAfterHealthy, StepBake, StepRetire, StepSweep,
		},
		prepare: StepRecheck, commit: StepCutover,
	}
	// Originals that still exist come back first, as that needs no Terraform.
	// The others are replaced toward their old AMI.
	undoCourse = course{
		steps: []journal.Step{
			StepReinstate, StepPlan, StepDrain, StepBeforeStop, StepRelease, StepApply,
			StepJoin, StepAfterAttach, StepHealth, StepAfterHealthy, StepSweep,
		},
		prepare: StepPlan, commit: StepApply,
	}
	// Once unparked, a surge is like any batch, and goes on with undoCourse.
	undoSurgeCourse = course{steps: []journal.Step{StepDrain, StepBeforeStop, StepReinstate, StepUnpark}}
)

func courseOf(b *journal.Batch) course {
	surge := config.Strategy(b.Strategy) == config.Surge
	switch {
	case b.Undo == "" && surge:
		return surgeCourse
	case b.Undo == "":
		return replaceCourse
	case b.Touched && surge:
		return undoSurgeCourse
	case b.Touched:
		return undoCourse
	case surge:
		return course{steps: []journal.Step{StepUnpark}}
	}
	return course{steps: []journal.Step{StepSweep}}
}

// after returns the step that follows done, which is empty at the start.
func (c course) after(done journal.Step, prepared bool) journal.Step {
	if !prepared && c.reached(done, c.prepare) && !c.reached(done, c.commit) {
		return c.prepare
	}
	if next := slices.Index(c.steps, done) + 1; next < len(c.steps) {
		return c.steps[next]
	}
	return StepFinish
}

// reached reports whether step is mark or comes after it.
func (c course) reached(step, mark journal.Step) bool {
	at := slices.Index(c.steps, mark)
	return at >= 0 && slices.Index(c.steps, step) >= at
}
