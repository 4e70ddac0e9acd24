package rotation_test

import (
	"context"
	"slices"
	"time"

	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/rotation"
	"github.com/rotatord/rotatord/internal/rotation/port"
	"github.com/rotatord/rotatord/internal/slice"
	"github.com/rotatord/rotatord/internal/tfvars"
)

// mischief is what has been done to the world behind rotatord's back, and not yet put right.
type mischief struct {
	troubled     map[string]time.Time // when a member was last made sick, stopped or terminated
	harmed       []string             // the members that were stopped or terminated
	drifted      string               // the member that was changed in the console
	tampered     *tfvars.Values       // what tfvars held before a careless edit
	cancelsThen  int                  // how many rotations had been cancelled by then: the next one pins the members anew
	editForeseen bool                 // it left just what rotatord was about to write

	fullUntil   time.Time // the disk
	programGone bool
	wiped       bool // the whole store has been lost
	nested      bool // a second run is at work
}

// interfere lets the world and a rude operator act. Their chances are scaled by how long the opening is.
func (w *world) interfere(scale float64) {
	f := &w.faults
	if f.budget == 0 || w.nested || w.byHand() {
		return
	}
	switch {
	case w.chance("death", scale*f.death):
		w.kill()
	case w.chance("sickness", scale*f.sickness/30):
		w.sicken()
	case w.chance("drift", scale*f.drift):
		if key := w.anyKey(); !slices.Contains(w.announced, key) {
			w.drifted = key
		}
	case w.chance("withdrawn image", scale*f.withdrawal):
		w.withdrawn, w.withdrawnAt = []string{targetAMI}, w.now
	case w.chance("missing program", scale*f.missingProgram):
		w.programGone = true
	case w.chance("election", scale*f.election):
		w.elect(w.anyKey())
	case w.chance("lockout", scale*f.lockout):
		w.lockedOut = true
	case w.chance("pause", scale*f.pause):
		w.paused, w.askedAt = rotation.Pause(context.Background(), w, "ops") == nil, w.now
	case w.journal != nil && !w.wantsBack && w.chance("cancel", scale*f.cancel):
		_ = rotation.Ask(context.Background(), w, rotation.Cancel, "ops") // the simulated store cannot fail here
	case w.journal != nil && !w.journal.Rollback && w.chance("rollback", scale*f.rollback):
		if rotation.Ask(context.Background(), w, rotation.Rollback, "ops") == nil {
			w.wantsBack, w.askedAt = true, w.now
		}
	case w.actor == "" && w.journal != nil && w.tampered == nil && len(w.local.Pins) > 0 && w.remote.Equal(w.local) && w.chance("edit", scale*f.edit):
		w.tampered, w.cancelsThen = new(w.local), w.happened["cancelled"]
		w.local = tfvars.Values{New: w.local.New}
		w.remote, w.editForeseen = w.local, w.journal.Writing != nil && w.journal.Writing.Equal(w.local)
	case w.actor == "" && w.journal != nil && w.chance("second run", scale*f.secondRun):
		w.secondRun()
	}
}

func (w *world) anyKey() string { return w.members[w.rand.IntN(len(w.members))].key }

func (w *world) trouble(in *instance) {
	if w.troubled == nil {
		w.troubled = map[string]time.Time{}
	}
	w.troubled[in.Tags["Name"]] = w.now
	w.log("! %s", in.ID)
}

func (w *world) sicken() {
	if in := w.working(w.anyKey()); in != nil {
		in.sickUntil, in.suspect = w.now.Add(time.Duration(1+w.rand.IntN(8))*time.Minute), true
		w.trouble(in)
	}
}

// kill stops or terminates any instance that runs, a batch's new ones too.
func (w *world) kill() {
	running := slice.Filter(w.instances, func(in *instance) bool { return in.power.at(w.now) == inventory.Running })
	if len(running) == 0 {
		return
	}
	in := running[w.rand.IntN(len(running))]
	w.trouble(in)
	w.harmed = append(w.harmed, in.Tags["Name"])
	if in.stoppedByHand = w.rand.IntN(2) == 0; in.stoppedByHand {
		in.power.set(w.now, inventory.Stopped)
	} else {
		w.vanish(in)
	}
}

func (w *world) vanish(in *instance) {
	w.loosen(in)
	in.power.set(w.now, inventory.Terminated)
	in.target.set(w.now, "")
}

func (w *world) loosen(in *instance) {
	for _, v := range w.volumes {
		if v.holder.at(w.now).InstanceID == in.ID {
			v.holder.set(w.now, inventory.Holder{})
		}
	}
}

// loseJournal empties the journal's file, removes it, or takes the whole store with its host.
func (w *world) loseJournal() {
	w.journal, w.lost, w.lostAt = nil, true, w.now
	switch w.rand.IntN(3) {
	case 0:
		w.torn = true
	case 1:
		if w.job == restoreData { // without the store, only a person can say which volumes count
			return
		}
		w.store, w.wiped, w.paused = store{}, true, false
	}
}

// secondRun is somebody with another store, who says yes to whatever is offered
// for a member that works. Nothing may be offered: it would have to be stopped.
func (w *world) secondRun() {
	if w.lock != "" {
		return
	}
	first, plans, onLock, lost := w.store, w.plans, w.onLock, w.lost
	w.store, w.plans, w.nested, w.lost = store{}, map[string]savedPlan{}, true, true
	budget, began := w.faults.budget, w.now
	w.faults.budget = 0
	w.log("$ rotate now db, with another store")
	engine := w.engine()
	engine.Events = nil
	engine.Run(context.Background(), rotation.Request{Verb: rotation.Now, Confirm: func(p rotation.Preview) bool {
		return p.Mend && slice.All(p.Batches[0], func(m rotation.PlannedMember) bool {
			parked, ok := w.state[inventory.ParkedAddress("db", m.Key)]
			return ok && w.alive(w.instance(parked.instance)) && w.instance(m.InstanceID).power.at(w.now.Add(-graceTime)) == inventory.Running &&
				w.instance(m.InstanceID).power.at(w.now) == inventory.Running
		})
	}})
	w.store, w.plans, w.onLock, w.lost, w.nested, w.faults.budget = first, plans, onLock, lost, false, budget
	// The first run has stood still meanwhile, which is no time that it had to notice anything.
	for key, since := range w.troubled {
		w.troubled[key] = since.Add(w.now.Sub(began))
	}
}

// addMember is a colleague who grows the fleet between two runs.
func (w *world) addMember() {
	if plan, err := w.plan(w.remote, port.PlanRequest{}); err != nil || slices.ContainsFunc(plan.changes, func(c guard.Change) bool { return c.Address != unrelated }) ||
		w.lock != "" || w.tampered != nil || !w.remote.Equal(w.local) || w.badOn == "*" {
		return
	}
	m := member{key: string(rune('a' + len(w.members))), zone: "zone-0", ami: oldAMI}
	w.members = append(slices.Clip(w.members), m)
	w.actor = byColleague
	in, err := w.launch(m, w.remote.New)
	if w.actor = ""; err != nil {
		w.members = w.members[:len(w.members)-1]
		return
	}
	w.enlist(m, in)
	w.hosts[m.key] = in.PrivateIP
	w.now = w.now.Add(time.Minute)
}
