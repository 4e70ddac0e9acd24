package rotation_test

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/event"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/plain"
	"github.com/rotatord/rotatord/internal/rotation"
	"github.com/rotatord/rotatord/internal/rotation/port"
	"github.com/rotatord/rotatord/internal/slice"
	"github.com/rotatord/rotatord/internal/tfvars"
)

// oracle judges rotatord by what the cloud, the state, tfvars and its own words
// show. It calls none of the engine's code, and opens the journal only for
// promise 5, which is about the journal.
type oracle struct {
	broken error // the first promise that was broken

	req         rotation.Request // of the run at work
	changesThen int              // the footprint when that began
	eventsThen  int
	lostThen    bool
	faultsInRun []string
	announced   []string          // the members that rotatord says it is working on
	replacing   bool              // it says that it moves no member to another image
	baking      string            // what it says of a bake that it is waiting for now
	bakeEnds    map[string]string // what it first said of the bake of some instances

	paused, wantsBack            bool      // what a person has asked for
	askedAt                      time.Time // and when
	lost                         bool      // a journal is gone, and no run has begun another
	lostAt, withdrawnAt, heardBy time.Time
}

// graceTime is how long trouble can go unseen: EC2 lags, and a look takes time.
const graceTime = 4 * time.Second

func (w *world) breach(what string) {
	if w.broken == nil {
		w.broken = errors.New(what)
		w.log("BROKEN: %s", what)
	}
}

func (w *world) begin(req rotation.Request) {
	w.req, w.changesThen, w.faultsInRun, w.baking, w.askedAt = req, w.footprint(), nil, "", time.Time{}
	w.eventsThen = len(w.events)
	w.paused = w.paused && req.Verb != rotation.Resume && req.Verb != rotation.Rollback && !w.request.Resume
	w.lostThen = w.journal == nil && (w.torn || len(w.note.Members) > 0 && !w.note.Settled)
	w.wantsBack = w.wantsBack || req.Verb == rotation.Rollback
}

// hear keeps what rotatord says about its batch.
func (w *world) hear(e event.Event) {
	keys := slice.Map(e.Members, func(m journal.Rotated) string { return m.Key })
	w.replacing = e.Purpose != ""
	switch {
	case e.Kind == event.StepStarted && e.Step == "gate":
		w.announced, w.lost = nil, false
	case e.Kind == event.BatchFailed:
		for _, key := range keys {
			w.instanceOf(key).givenUp = !w.instanceOf(key).joined
		}
	case (e.Kind == event.Started || e.Kind == event.Resumed) && e.Purpose != "":
		w.lost = false // it has a journal of its own
	case e.Kind == event.Started && e.Message != "":
		w.announced = slices.Concat(w.announced, keys)
		if w.req.Verb == rotation.Tick {
			w.breach("a tick without a journal began to put members back")
		}
		if w.footprint() == 0 && len(w.harmed) == 0 && !w.lost {
			w.breach(fmt.Sprintf("%v is put back, and was never out of service", keys))
		}
	case e.Kind == event.StepStarted && e.Batch > 0 && !w.lost:
		if w.announced = keys; len(keys) > w.allowed() && len(w.harmed) == 0 {
			w.breach(fmt.Sprintf("promise 4: the batch is %v", keys))
		}
	}
	if w.baking = plain.When(strings.Contains(e.Message, "the bake to end"), e.Message); w.baking != "" {
		if w.bakeEnds == nil {
			w.bakeEnds = map[string]string{}
		}
		id := fmt.Sprint(slice.Map(e.Members, func(m journal.Rotated) string { return m.NewInstance }))
		if w.bakeEnds[id] = cmp.Or(w.bakeEnds[id], w.baking); w.bakeEnds[id] != w.baking {
			w.breach("a bake began again: " + w.baking)
		}
	}
}

func (w *world) allowed() int { return max(w.rollout.Canary, w.rollout.BatchSize.Of(len(w.members))) }

// whole returns the instance that runs with all of a member's volumes, the newest if there are two.
func (w *world) whole(key string, also func(*instance) bool) *instance {
	for _, in := range slices.Backward(w.instances) {
		if in.Tags["Name"] == key && w.runsWhole(in) && also(in) {
			return in
		}
	}
	return nil
}

func (w *world) runsWhole(in *instance) bool {
	return in.power.at(w.now) == inventory.Running && w.filled(in, func(h inventory.Holder) bool { return h.Status == inventory.Attached })
}

// working returns the instance on which a member's service works.
func (w *world) working(key string) *instance { return w.whole(key, w.well) }

// serving returns the instance that runs with a member's volumes, and takes its traffic.
func (w *world) serving(key string) *instance {
	return w.whole(key, func(in *instance) bool { return !w.balanced || in.target.at(w.now) == "healthy" })
}

// Promise 1: no data volume is deleted, or detached from an instance that is not stopped.

func (w *world) checkDetach(v *volume, from *instance) {
	if power := from.power.at(w.now); power != inventory.Stopped && w.actor != byColleague {
		w.breach(fmt.Sprintf("promise 1: %s detached from %s, which is %s", v.id, from.ID, power))
	}
	v.unsaved = w.actor == "" && w.rollout.Snapshot && from.AMI != targetAMI && !slices.ContainsFunc(w.snapshots, func(s inventory.Snapshot) bool {
		return strings.HasSuffix(s.ID, v.id) && s.Started.After(from.Launched)
	})
}

func (w *world) checkAttach(v *volume, to *instance) {
	if v.unsaved && to.AMI == targetAMI && !slices.Contains(to.held, v.id) && !w.wantsBack && !w.byHand() {
		w.breach(v.id + " went to a new image without a fresh snapshot")
	}
	if slices.ContainsFunc(to.held, func(id string) bool { return w.volume(id).source == "" != (v.source == "") }) && !w.byHand() {
		w.breach(to.ID + " got volumes of different times")
	}
	to.held = append(to.held, v.id)
}

func (w *world) checkTermination(in *instance) {
	key := in.Tags["Name"]
	for _, v := range w.volumes {
		if v.holder.at(w.now).InstanceID == in.ID && w.actor != byColleague {
			w.breach(fmt.Sprintf("promise 1: %s terminated with %s attached", in.ID, v.id))
		}
	}
	if !slices.Contains(w.announced, key) {
		w.breach(in.ID + " terminated outside the batch")
	}
	w.checkLicence(in)
	parked, successor := w.state[inventory.ParkedAddress("db", key)], w.instance(w.state[member{key: key}.address()].instance)
	// A way back does not wait for a hook that cannot run, but it does for checks that cannot.
	hookExcused := w.programGone && (w.req.IgnoreHealth || w.noChecks && w.journal.Rollback)
	if w.actor == "" && parked.instance == in.ID && !hookExcused && !slices.Contains(w.hooksRun[min(len(w.hooksRun), successor.hooksBefore):], "after_healthy "+key) {
		w.breach("the original " + in.ID + " was terminated before its new instance was healthy")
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
		// Bringing a member back also gives others their volumes, and brings up to date what hangs on them, if that holds no data.
		mends := w.lost || len(w.harmed) > 0
		if !slices.Contains(w.announced, c.After.Tags["Name"]) && (c.Address == unrelated || !mends || !guard.Harmless(c) && (c.Type != guard.AttachmentType || c.Action != guard.Create)) {
			w.breach("promise 2: applied a change to " + c.Address)
		}
	}
}

// Promises 3 and 4 hold after every effect.
func (w *world) checkPromises() {
	if w.nested {
		return
	}
	// With a member parked a plain plan fails, and so replaces nothing. Another
	// host cannot have an edit that was made while the remote was down.
	plan, _ := w.plan(w.local, port.PlanRequest{})
	if w.tampered != nil || w.happened["remote outage"] > 0 && w.happened["lease loss"] > 0 {
		plan.changes = nil
	}
	for _, c := range plan.changes {
		if key := c.After.Tags["Name"]; c.Action == guard.Replace && c.Type == guard.InstanceType && !slices.Contains(w.announced, key) && !w.beyondPins(c) {
			w.breach(fmt.Sprintf("promise 3: a plain plan would replace %s, outside the batch in flight", c.Address))
		}
	}

	for _, v := range w.volumes {
		if w.state[volumeAddress(v)].volume != v.id && v.kept == "" {
			w.breach("promise 5: " + v.id + " is neither in the state nor labelled")
		}
	}

	var out []string
	for _, m := range w.members {
		if w.serving(m.key) == nil && !slices.Contains(w.harmed, m.key) {
			out = append(out, m.key)
		}
	}
	if len(out) > w.allowed() {
		w.breach(fmt.Sprintf("promise 4: %v are out of service, and the batch allows %d", out, w.allowed()))
	}
}

// checkTakingOut holds promise 4 at the moment when a member stops serving.
func (w *world) checkTakingOut(in *instance) {
	key := in.Tags["Name"]
	if w.actor != "" || !w.runsWhole(in) || !w.well(in) || w.whole(key, func(other *instance) bool { return other != in && other.born.Before(in.born) }) != nil {
		return
	}
	if r := w.state[member{key: key}.address()]; r.tainted && r.instance == in.ID && !in.joined {
		return // its launch has failed
	}
	if !slices.Contains(w.announced, key) {
		w.breach("promise 4: " + in.ID + " taken out, outside the batch")
	}
	w.checkQuorum(key)
	if w.now.Sub(in.sickUntil) < w.fleet.Health.Timeout || w.req.IgnoreHealth {
		return // it was out a moment ago
	}
	for _, m := range w.counted() {
		if w.working(m.key) != nil || slices.Contains(w.announced, m.key) || w.now.Sub(w.troubled[m.key]) < graceTime {
			continue
		}
		// Once before_stop has run, a check about the cluster cannot tell a sick neighbour from the hook's own work.
		hidden := (w.checks != ownCheck || w.clustered) && w.whole(m.key, func(*instance) bool { return true }) != nil &&
			slices.ContainsFunc(w.instances, func(x *instance) bool { return !x.hooked.IsZero() && slices.Contains(w.announced, x.Tags["Name"]) })
		// The hooks of a batch run one after the other, behind one look.
		if !hidden && !w.amidHooks(w.troubled[m.key]) {
			w.breach(fmt.Sprintf("promise 4: %s taken out while %s is out", in.ID, m.key))
		}
	}
	if in.joined && in.AMI == targetAMI && !w.replacing && !w.wantsBack && cmp.Or(w.req.AMI, targetAMI) == targetAMI && slice.All(w.announced, w.untroubled) {
		w.breach(in.ID + " served on its new image, and was taken out again with nothing wrong in its batch")
	}
}

func (w *world) amidHooks(since time.Time) bool {
	return w.hooks == stoppingHook && slices.ContainsFunc(w.instances, func(in *instance) bool {
		return in.halted && slices.Contains(w.announced, in.Tags["Name"]) && in.hooked.Add(-graceTime).Before(since)
	})
}

// untroubled reports whether a member has been in service on its newest instance, and nothing has happened to it.
func (w *world) untroubled(key string) bool {
	in := w.working(key)
	return in != nil && in.joined && !in.givenUp && !in.suspect && w.troubled[key].IsZero() && w.happened["colleague moved a member"] == 0
}

func (w *world) checkStop(in *instance) {
	w.checkLicence(in)
	w.checkTakingOut(in)
	if w.actor != "" {
		return
	}
	key := in.Tags["Name"]
	recorded := slices.ContainsFunc(slices.Collect(maps.Values(w.state)), func(r resource) bool { return r.instance == in.ID })
	if in.target.at(w.now) != "" && recorded && w.happened["colleague moved a member"] == 0 && !w.wiped {
		w.breach(in.ID + " was stopped before it had drained")
	}
	successor := w.instance(w.state[member{key: key}.address()].instance)
	switch {
	case w.state[inventory.ParkedAddress("db", key)].instance == in.ID:
		if successor.power.at(w.now) != inventory.Running && w.now.Sub(w.troubled[key]) > graceTime {
			w.breach(in.ID + " was stopped, though its new instance does not run")
		}
	case w.rollout.Strategy == config.Replace && in.AMI != targetAMI && !w.wantsBack && slices.Contains(w.withdrawn, targetAMI) && recorded && !w.state[member{key: key}.address()].tainted:
		if w.now.Sub(w.withdrawnAt) > graceTime {
			w.breach(in.ID + " was stopped for an image that is gone")
		}
	}
}

// checkLicence holds that a run without a journal stops no instance that it did not launch.
func (w *world) checkLicence(in *instance) {
	if w.lost && !w.byHand() && in.power.at(w.now) == inventory.Running && in.power.at(w.now.Add(-graceTime)) == inventory.Running && (w.nested || in.born.Before(w.lostAt)) {
		w.breach(in.ID + " was stopped by a run without a journal")
	}
}

// Promise 5: intent is saved before each action, unless that only brings a member back.

var intents = map[string][]journal.Step{
	"deregister": {"drain"},
	"stop":       {"release", "cutover", "reinstate", "plan", "launch", "sweep"},
	"snapshot":   {"release", "cutover"},
	"detach":     {"release", "cutover", "reinstate", "plan", "launch", "sweep"},
	"terminate":  {"retire", "unpark", "plan", "launch", "sweep"},
	"apply":      {"apply", "launch", "adopt"},
	"mv":         {"park", "unpark"},
	"rm":         {"retire", "unpark", "swap"},
	"import":     {"swap"},
	"make":       {"copy"},
	"label":      {"swap"},
}

func (w *world) batch() *journal.Batch {
	if w.journal == nil {
		return nil
	}
	return w.journal.Batch
}

func (w *world) checkIntent(action string) {
	w.happened["change"]++
	b := w.batch()
	if steps, takesOut := intents[action]; b == nil || takesOut && !slices.Contains(steps, b.Doing) {
		w.breach("promise 5: " + action + " without its intent in the journal")
	}
	if b != nil && b.Undo == "" && !b.Touched && !w.remote.Equal(w.local) {
		w.breach(action + " before tfvars was pushed")
	}
}

// Promise 7: only the two values change, which is all that an edit can hold.
func (w *world) checkWrite(edit tfvars.Edit) {
	w.happened["change"]++
	if w.journal == nil || w.journal.Writing == nil || !w.journal.Writing.Equal(edit.To) {
		w.breach("promise 5: tfvars written without its intent in the journal")
	}
	if w.tampered != nil && !w.editForeseen && w.happened["cancelled"] == w.cancelsThen && !w.request.Cancel && w.req.Verb != rotation.Cancel && w.wouldReplace() != "" && !w.lost {
		w.breach("promise 7: a person's edit was overwritten")
	}
}

// wouldReplace names a member outside the batch whose pin is not what it runs.
func (w *world) wouldReplace() string {
	for _, m := range w.members {
		if ami := w.amiOf(m.key); ami != "" && w.form != ignoreOnly && w.local.AMI(m.key) != ami && !slices.Contains(w.announced, m.key) {
			return m.key
		}
	}
	return ""
}

// Promise 8: blame needs evidence.
func (w *world) checkRejections(now []journal.Rejection) {
	if w.job != "" && len(now) > 0 {
		w.breach("promise 8: an image was rejected, though none has changed")
	}
	if len(now) <= len(w.rejected) || w.wantsBack {
		return
	}
	if !slices.ContainsFunc(w.instances, func(in *instance) bool {
		return in.AMI == now[len(now)-1].AMI && slices.Contains(w.announced, in.Tags["Name"]) && (w.bad(in) || in.suspect || in.halted)
	}) {
		w.breach("promise 8: the image was rejected, though no member has failed on it")
	}
}

// checkHeeded holds that a person reaches a bake within seconds.
func (w *world) checkHeeded() {
	if w.baking != "" && !w.askedAt.IsZero() && !w.request.Cancel && (w.request.Pause || w.request.Rollback) {
		if w.heardBy = cmp.Or(w.heardBy, w.now.Add(2*w.fleet.Health.Interval)); w.now.After(w.heardBy) {
			w.breach("the bake goes on, though a person has asked it to stop")
		}
	} else {
		w.heardBy = time.Time{}
	}
}

// checkEnd judges a run that was not killed.
func (w *world) checkEnd(e event.Event) {
	w.checkTakenBack(e)
	changed := w.footprint() != w.changesThen
	switch {
	case len(w.plans) > 0:
		w.breach("a plan file was left behind")
	case e.Outcome == journal.Refused && changed:
		w.breach("promise 6: refused after a change")
	case w.req.Verb == rotation.Tick && changed && w.lostThen:
		w.breach("a tick without a journal changed something")
	case w.paused && !w.request.Pause:
		w.breach("a pause was erased")
	case e.Outcome == journal.Halted && len(e.Situation) < len(w.members)-len(w.harmed):
		w.breach("a halt does not say where things are")
	case e.Outcome == journal.Cancelled && !slices.Contains(w.faultsInRun, "edit"):
		if w.announced = nil; w.wouldReplace() != "" {
			w.breach("promise 3: cancelled, and a plain apply would replace " + w.wouldReplace())
		}
	case e.Outcome == journal.UpToDate && len(e.Situation) == 0 && w.req.Verb != rotation.Rollback && len(w.faultsInRun) == 0 && (e.Target != "" || w.lostThen), e.Outcome == journal.Finished && e.Purpose == "" && len(w.faultsInRun) == 0:
		w.checkUpToDate()
	}
	rejected := slices.ContainsFunc(w.rejected, func(x journal.Rejection) bool { return x.AMI == targetAMI })
	if w.req.Verb == rotation.Rollback && e.Target == targetAMI && e.Back && e.Rotation != "" && e.Outcome != journal.Failed && !rejected {
		w.breach("promise 8: rolled back, and not rejected")
	}
	if slices.Equal(w.faultsInRun, []string{"long full disk"}) && changed {
		w.checkBroughtBack()
	}
	if len(w.faultsInRun) == 0 && e.Outcome == journal.Halted && w.checks == ownCheck && !w.clustered && !w.wantsBack && !rejected && len(w.troubled) == 0 && !w.programGone &&
		strings.HasPrefix(e.Message, "not healthy") && slices.ContainsFunc(w.announced, func(key string) bool { return w.bad(w.instanceOf(key)) }) &&
		slice.All(w.counted(), func(m member) bool { return slices.Contains(w.announced, m.key) || w.working(m.key) != nil }) {
		w.breach("promise 8: only the batch fails on its image, and that is not rejected")
	}
}

// checkBroughtBack holds that a run which could save nothing has left no member out that has an instance.
func (w *world) checkBroughtBack() {
	for _, key := range w.announced {
		if w.alive(w.instanceOf(key)) && w.serving(key) == nil && len(w.harmed)+w.happened["colleague moved a member"] == 0 && !w.lost && !w.state[member{key: key}.address()].tainted {
			w.breach("a full disk left " + key + " out of service")
		}
	}
}

// Promise 9: "up to date" means that every member is there, and on no rejected or unproven image.
func (w *world) checkUpToDate() {
	for _, m := range w.counted() {
		in := w.instanceOf(m.key)
		if !w.runsWhole(in) || w.lostThen && w.bad(in) || slices.ContainsFunc(w.rejected, func(x journal.Rejection) bool { return x.AMI == in.AMI }) {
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
		if in := w.serving(m.key); in == nil || in.halted {
			w.breach(m.key + " does not serve at the end")
		}
	}
	for _, in := range w.instances {
		// With one variable and no store, nothing names what a lost apply was launching.
		nameless := w.wiped && w.form == ignoreOnly && len(in.held) == 0
		if w.alive(in) && w.instanceOf(in.Tags["Name"]) != in && !nameless {
			w.breach("promise 5: " + in.ID + " is left as a stray")
		}
	}
	w.checkClusterAtRest()
	if w.lock != "" {
		w.breach("the state is left locked")
	}
}

func (w *world) instanceOf(key string) *instance {
	return w.instance(w.state[member{key: key}.address()].instance)
}

func (w *world) amiOf(key string) string { return w.instanceOf(key).AMI }
