package decide

import (
	"slices"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/tfvars"
)

// Decision is the next step, with what that step needs.
type Decision struct {
	Step   journal.Step
	Need   *Need         // StepAsk
	Values tfvars.Values // StepWrite
	// Urgent lets a write stand even if it cannot be pushed.
	Urgent  bool
	Members []inventory.Member // StepBegin
	// Then is the decision to end that a StepRescue puts off.
	Then *Decision
	// Ending is for StepEnd and StepQuit. StepUndo and StepReject take their
	// reason from it, and an undo that has an outcome ends the run with it.
	Ending
}

// The steps that steer a run.
const (
	StepAdmit    journal.Step = "admit"
	StepIdle     journal.Step = "idle"
	StepPropose  journal.Step = "propose"
	StepLook     journal.Step = "look"
	StepAsk      journal.Step = "ask"
	StepConfirm  journal.Step = "confirm"
	StepRetry    journal.Step = "retry"
	StepOvertake journal.Step = "overtake"
	StepReject   journal.Step = "reject"
	StepUndo     journal.Step = "undo"
	StepRescue   journal.Step = "rescue"
	StepEnd      journal.Step = "end"
	StepQuit     journal.Step = "quit"
	StepRestore  journal.Step = "restore"
)

// The steps between batches. Their names label metrics.
const (
	StepPreflight      journal.Step = "preflight"
	StepBeforeRotation journal.Step = "before_rotation"
	StepWrite          journal.Step = "write"
	StepGate           journal.Step = "gate"
	StepBegin          journal.Step = "begin"
	StepFinish         journal.Step = "finish"
	StepProve          journal.Step = "prove"
)

// The steps of a batch. Their names are saved in the journal too.
const (
	StepCopy         journal.Step = "copy"
	StepSwap         journal.Step = "swap"
	StepPlan         journal.Step = "plan"
	StepRehearse     journal.Step = "rehearse"
	StepPark         journal.Step = "park"
	StepLaunch       journal.Step = "launch"
	StepRecheck      journal.Step = "recheck"
	StepHandOver     journal.Step = "handover"
	StepDrain        journal.Step = "drain"
	StepPrepare      journal.Step = "prepare"
	StepBeforeStop   journal.Step = "before_stop"
	StepRelease      journal.Step = "release"
	StepCutover      journal.Step = "cutover"
	StepApply        journal.Step = "apply"
	StepReconcile    journal.Step = "adopt"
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

// role is what a step does to the world.
type role int

const (
	steers   role = iota // no more than the run and its store
	observes             // takes a step outside, which leaves the last look behind
	checks               // belongs to a rotation that is confirmed and saved
	changes              // may change AWS, state or tfvars
)

var steps = map[journal.Step]struct {
	role  role
	doing string
}{
	StepAdmit:    {steers, "reading the request"},
	StepIdle:     {steers, "surveying the fleet"},
	StepPropose:  {steers, "proposing the image"},
	StepLook:     {steers, "looking at the fleet"},
	StepAsk:      {steers, "looking something up"},
	StepConfirm:  {steers, "asking"},
	StepReject:   {steers, "rejecting the image"},
	StepEnd:      {steers, "ending"},
	StepQuit:     {steers, "ending"},
	StepRetry:    {observes, "waiting to try again"},
	StepOvertake: {observes, "going on from somebody else's change"},
	StepUndo:     {observes, "turning back"},
	StepRescue:   {observes, "putting the batch back in service"},
	StepRestore:  {observes, "taking preparations back"},

	StepPreflight:      {observes, "rehearsing the rotation"},
	StepBeforeRotation: {observes, "running before_rotation"},
	StepGate:           {checks, "checking the fleet's health"},
	StepProve:          {checks, "proving that the plan is empty"},
	StepWrite:          {changes, "writing tfvars"},
	StepBegin:          {changes, "starting the batch"},
	StepFinish:         {changes, "recording the batch"},

	StepCopy:         {changes, "making volumes from the snapshots"},
	StepSwap:         {changes, "swapping the volumes in the state"},
	StepPlan:         {changes, "planning"},
	StepRehearse:     {changes, "rehearsing the batch"},
	StepPark:         {changes, "parking the old instance in the state"},
	StepLaunch:       {changes, "launching the new instance"},
	StepRecheck:      {changes, "checking health before the stop"},
	StepHandOver:     {changes, "handing leadership over"},
	StepDrain:        {changes, "draining"},
	StepPrepare:      {changes, "preparing the cluster for the stop"},
	StepBeforeStop:   {changes, "running before_stop"},
	StepRelease:      {changes, "stopping and detaching"},
	StepCutover:      {changes, "stopping and moving the volumes"},
	StepApply:        {changes, "applying"},
	StepReconcile:    {changes, "updating attachments and dependents"},
	StepJoin:         {changes, "returning to service"},
	StepAfterAttach:  {changes, "running after_attach"},
	StepHealth:       {changes, "waiting for health"},
	StepAfterHealthy: {changes, "running after_healthy"},
	StepBake:         {changes, "baking"},
	StepRetire:       {changes, "terminating the old instance"},
	StepSweep:        {changes, "looking for stray instances"},
	StepReinstate:    {changes, "putting the original instance back"},
	StepUnpark:       {changes, "returning the original instance to its address"},
}

// Describe says what a step does, in words for a progress line.
func Describe(step journal.Step) string {
	if known, ok := steps[step]; ok {
		return known.doing
	}
	return string(step)
}

// NeedsIntent reports whether the step must be in the journal before it is taken.
func (d Decision) NeedsIntent() bool { return steps[d.Step].role >= checks }

// Changes reports whether the step may change AWS, the state or tfvars.
func (d Decision) Changes() bool { return steps[d.Step].role == changes }

// HasHook reports whether a fleet runs anything at a point.
func HasHook(f config.Fleet, point config.HookPoint) bool {
	return slices.ContainsFunc(f.Hooks, func(h config.Hook) bool { return h.Point == point })
}
