package rotation_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/rotation/decide"
	"github.com/rotatord/rotatord/internal/rotation/port"
	"github.com/rotatord/rotatord/internal/tfvars"
)

func (w *world) breach(what string) {
	if w.broken == nil {
		w.broken = errors.New(what)
		w.log("BROKEN: %s", what)
	}
}

func (w *world) batch() *journal.Batch {
	if w.journal == nil {
		return nil
	}
	return w.journal.Batch
}

// serving returns the instance that runs with all of a member's volumes, and takes its traffic.
func (w *world) serving(key string) *instance {
	for _, in := range w.instances {
		if in.Tags["Name"] != key || in.power.at(w.now) != inventory.Running || w.balanced && in.target.at(w.now) != "healthy" {
			continue
		}
		if !slices.ContainsFunc(w.volumes, func(v *volume) bool {
			return v.member == key && v.holder.at(w.now) != inventory.Holder{InstanceID: in.ID, Status: inventory.Attached}
		}) {
			return in
		}
	}
	return nil
}

// Promise 1: no data volume is deleted, or detached from an instance that is not stopped.

func (w *world) checkDetach(v *volume, from *instance) {
	if power := from.power.at(w.now); power != inventory.Stopped && w.actor != byColleague {
		w.breach(fmt.Sprintf("promise 1: %s detached from %s, which is %s", v.id, from.ID, power))
	}
	b := w.batch()
	if b == nil || b.Undo != "" || !w.rollout.Snapshot || w.actor != "" || !slices.ContainsFunc(b.Moves, func(m journal.Move) bool { return m.Original == from.ID }) {
		return
	}
	if !slices.ContainsFunc(w.snapshots, func(s port.Snapshot) bool { return strings.HasSuffix(s.ID, v.id) && s.Started.After(b.Started) }) {
		w.breach(v.id + " left its original instance without a fresh snapshot")
	}
}

func (w *world) checkTermination(in *instance) {
	for _, v := range w.volumes {
		if v.holder.at(w.now).InstanceID == in.ID && w.actor != byColleague {
			w.breach(fmt.Sprintf("promise 1: %s terminated with %s attached", in.ID, v.id))
		}
	}
	if !slices.Contains(w.inFlight, in.Tags["Name"]) {
		w.breach(in.ID + " terminated outside the batch")
	}
	if b := w.batch(); b != nil && b.Strategy == "surge" && w.actor == "" {
		for _, m := range b.Moves {
			if m.Original == in.ID && m.Healthy.IsZero() {
				w.breach("the original " + in.ID + " was terminated before its twin was healthy")
			}
		}
	}
}

func (w *world) checkSnapshot(v *volume) {
	if holder := w.instance(v.holder.at(w.now).InstanceID); holder.power.at(w.now) == inventory.Running && w.happened["colleague moved a member"] == 0 {
		w.breach(v.id + " was captured while in use")
	}
}

// Promise 2: only a saved plan that passed the guard is applied.

func (w *world) checkApply(plan savedPlan, saved bool) {
	w.checkIntent("apply")
	if !saved {
		w.breach("promise 2: applied a plan that was not saved")
	}
	for _, c := range plan.changes {
		salvaged := w.happened["lost journal"] > 0 && guard.Harmless(c) && c.Address != unrelated
		if !slices.Contains(w.inFlight, c.After.Tags["Name"]) && !salvaged {
			w.breach("promise 2: applied a change to " + c.Address)
		}
	}
}

// Promises 3 and 4 hold after every effect.
func (w *world) checkPromises() {
	// With a member parked a plain plan fails, and so replaces nothing.
	plan, _ := w.plan(w.local, port.PlanRequest{})
	if w.journal != nil && w.journal.Published != nil && w.journal.Published.Equal(w.local) && w.happened["remote outage"] > 0 {
		plan.changes = nil // another host cannot have an edit that was made while the remote was down
	}
	for _, c := range plan.changes {
		if c.Address != unrelated && !slices.Contains(w.inFlight, c.After.Tags["Name"]) && (c.Type == guard.InstanceType && c.Action == guard.Replace || w.happened["lost journal"] == 0) {
			w.breach(fmt.Sprintf("promise 3: a plain plan would %s %s, outside the batch in flight", c.Action, c.Address))
		}
	}

	var out []string
	for _, m := range w.members {
		if w.serving(m.key) == nil {
			out = append(out, m.key)
		}
	}
	if allowed := max(w.rollout.Canary, w.rollout.BatchSize.Of(len(w.members))); len(out) > allowed && !w.excused() {
		w.breach(fmt.Sprintf("promise 4: %v are out of service, and the batch allows %d", out, allowed))
	}
}

// excused reports whether a target group may have lost a member that rotatord
// cannot know of: one that only the lost journal, or a colleague, left out.
func (w *world) excused() bool {
	return w.balanced && !w.managedLB && w.strained()
}

// checkTakingOut holds promise 4 at the moment when a member stops serving.
func (w *world) checkTakingOut(in *instance) {
	b := w.batch()
	if w.actor != "" || b == nil || b.Undo != "" || b.Sick || w.serving(in.Tags["Name"]) != in {
		return
	}
	if slices.ContainsFunc(w.inFlight, func(key string) bool { return w.serving(key) == nil }) {
		return // the batch is down already
	}
	for _, m := range w.members {
		if other := w.serving(m.key); other != nil && w.now.Before(other.sickUntil) && !slices.Contains(w.rollout.Skip, m.key) && !slices.Contains(w.inFlight, m.key) {
			w.breach(fmt.Sprintf("promise 4: %s taken out while %s is sick", in.ID, m.key))
		}
	}
}

func (w *world) checkStop(in *instance) {
	w.checkTakingOut(in)
	if b := w.batch(); w.actor == "" && in.target.at(w.now) != "" && len(b.Launches) == 0 && !w.strained() {
		w.breach(in.ID + " was stopped before it had drained")
	}
}

// strained reports whether others may have registered an instance behind rotatord's back.
func (w *world) strained() bool {
	return w.happened["lost journal"]+w.happened["colleague moved a member"] > 0
}

// Promise 5: intent is saved before each action.

var intents = map[string][]journal.Step{
	"deregister": {decide.StepDrain},
	"stop":       {decide.StepRelease, decide.StepCutover, decide.StepReinstate, decide.StepPlan, decide.StepLaunch, decide.StepSweep},
	"snapshot":   {decide.StepRelease, decide.StepCutover},
	"detach":     {decide.StepRelease, decide.StepCutover, decide.StepReinstate, decide.StepPlan, decide.StepLaunch, decide.StepSweep},
	"attach":     {decide.StepCutover, decide.StepReinstate},
	"start":      {decide.StepReinstate},
	"register":   {decide.StepJoin, decide.StepReinstate},
	"terminate":  {decide.StepRetire, decide.StepUnpark, decide.StepPlan, decide.StepLaunch, decide.StepSweep},
	"apply":      {decide.StepApply, decide.StepLaunch, decide.StepReconcile},
	"mv":         {decide.StepPark, decide.StepUnpark},
	"rm":         {decide.StepRetire, decide.StepUnpark},
}

func (w *world) checkIntent(action string) {
	w.happened["change"]++
	if b := w.batch(); b == nil || !slices.Contains(intents[action], b.Doing) {
		w.breach("promise 5: " + action + " without its intent in the journal")
	}
	if b := w.batch(); b != nil && b.Undo == "" && !b.Touched && !w.remote.Equal(w.local) {
		w.breach(action + " before tfvars was pushed")
	}
}

func (w *world) checkWrite(edit tfvars.Edit) {
	w.happened["change"]++
	if w.journal == nil || w.journal.Writing == nil || !w.journal.Writing.Equal(edit.To) {
		w.breach("promise 5: tfvars written without its intent in the journal")
	}
}

// Promise 9: "up to date" means that every member is there, and on no rejected image.
func (w *world) checkUpToDate() {
	for _, m := range w.members {
		in := w.instance(w.state[m.address()].instance)
		whole := in.power.at(w.now) == inventory.Running &&
			!slices.ContainsFunc(w.volumes, func(v *volume) bool { return v.member == m.key && v.holder.at(w.now).InstanceID != in.ID })
		if !whole || slices.ContainsFunc(w.rejected, func(x journal.Rejection) bool { return x.AMI == in.AMI }) {
			w.breach("promise 9: up to date, though not " + m.key)
		}
	}
}

// checkAtRest holds once no rotation is open.
func (w *world) checkAtRest() {
	plan, err := w.plan(w.remote, port.PlanRequest{})
	if err != nil || slices.ContainsFunc(plan.changes, func(c guard.Change) bool { return c.Address != unrelated }) {
		w.breach(fmt.Sprintf("the plan is not empty at the end: %v %v", guard.Addresses(plan.changes), err))
	}
	for _, m := range w.members {
		if w.serving(m.key) == nil && !w.excused() {
			w.breach(m.key + " does not serve at the end")
		}
	}
	for _, in := range w.instances {
		if w.alive(in) && w.state[member{key: in.Tags["Name"]}.address()].instance != in.ID {
			w.breach("promise 5: " + in.ID + " is left as a stray")
		}
	}
	if w.lock != "" {
		w.breach("the state is left locked")
	}
}

func (w *world) amiOf(key string) string {
	return w.instance(w.state[member{key: key}.address()].instance).AMI
}
