package rotation_test

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rotatord/rotatord/internal/event"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/rotation"
	"github.com/rotatord/rotatord/internal/rotation/port"
	"github.com/rotatord/rotatord/internal/slice"
)

// operate is a person who reads what rotatord prints and follows it to the
// letter, until the fleet is at rest on the image that it deserves.
func (w *world) operate() {
	req := rotation.Request{Verb: rotation.Now}
	if w.rand.IntN(5) == 0 {
		req.Batches = new(w.rand.IntN(2))
	}
	revert := w.rand.IntN(5) == 0 // changes their mind at the end
	var e event.Event
	for range 80 {
		e = w.run(req)
		if w.happened[string(e.Outcome)]++; w.broken != nil {
			return
		}
		quiet, open := len(w.faultsInRun) == 0, w.journal != nil
		// A crash seldom finds a sick member in the last batch, and a halt often does.
		if e.Outcome == journal.Halted && open && w.badOn != "" && w.chance("lost journal", w.faults.lostJournal/2) {
			w.loseJournal()
		}
		if w.lost && w.rand.IntN(2) == 0 && (!w.wiped || w.mendable()) {
			w.run(rotation.Request{Verb: rotation.Tick}) // the daemon comes first
		}
		w.repair(e)
		if w.batch() == nil && !w.lost && !w.wantsBack && w.journal != nil && w.chance("added member", w.faults.addedMember) {
			w.addMember()
		}

		ends := slices.Contains([]journal.Outcome{journal.Finished, journal.UpToDate, journal.RolledBack, journal.Reverted}, e.Outcome)
		ends = ends && e.Purpose == "" && (e.Outcome != journal.UpToDate || req.Verb == rotation.Now || req.Verb == rotation.Rollback)
		if ends && open {
			w.breach("a rotation is still open after " + string(e.Outcome))
		}
		if ends = ends || e.Outcome == journal.AwaitsPerson && w.journal == nil && w.note.Settled && len(e.Findings) == 0; !ends || !quiet || w.journal != nil || !w.mendWhatIsDown() {
			req = w.nextRequest(e)
			continue
		}
		w.applyLeftovers()
		w.checkAtRest()
		switch {
		case w.wantsBack && req.Verb == rotation.Rollback:
			w.checkReverted()
			return
		case w.wantsBack:
			req = rotation.Request{Verb: rotation.Rollback}
		case len(w.rejected) > 0 && w.badOn == "":
			req = rotation.Request{Verb: rotation.Now, AMI: targetAMI} // the image was not at fault
		default:
			if w.checkOutcome(); !revert {
				return
			}
			req = rotation.Request{Verb: rotation.Rollback}
		}
	}
	w.breach("the fleet does not come to rest; the last run ended " + string(e.Outcome))
}

func (w *world) nextRequest(e event.Event) rotation.Request {
	sick := slices.ContainsFunc(w.counted(), func(m member) bool { return w.bad(w.instanceOf(m.key)) })
	stuck := e.Outcome == journal.Halted || len(e.Findings) > 0
	switch {
	case w.tampered != nil && w.journal != nil && w.batch() == nil && w.rand.IntN(2) == 0:
		return rotation.Request{Verb: rotation.Cancel}
	case w.tampered != nil && e.Outcome == journal.Reverted && w.wouldReplace() == "": // the edit was just what rotatord went on to want
		w.tampered = nil
	case w.tampered != nil && (stuck || w.journal == nil):
		w.local, w.remote, w.tampered = *w.tampered, *w.tampered, nil
	}
	switch {
	case w.journal != nil && w.journal.Purpose != "":
		return w.nextOfOpen(e)
	case w.wantsBack || sick && stuck:
		// The service is down anyway, and only the image is why.
		ignore := sick && strings.Contains(strings.Join(e.Situation, " "), "--ignore-health")
		if ignore {
			w.happened["ignored health"]++
		}
		return rotation.Request{Verb: rotation.Rollback, IgnoreHealth: ignore}
	case strings.HasPrefix(e.Next, "rotate resume"), strings.Contains(e.Message, "`rotate resume db`"), w.request.Pause:
		return rotation.Request{Verb: rotation.Resume}
	}
	return rotation.Request{Verb: rotation.Now}
}

// mendable reports whether a member has no instance, which even an empty store shows.
func (w *world) mendable() bool {
	return slices.ContainsFunc(w.counted(), func(m member) bool { return !w.alive(w.instanceOf(m.key)) })
}

// typed reads a command that rotatord has printed.
func typed(line string) rotation.Request {
	words := strings.Fields(line)
	req := rotation.Request{Verb: rotation.Verb(words[1])}
	for i, word := range words {
		switch word {
		case "--ami":
			req.AMI = words[i+1]
		case "--member":
			req.Members = append(req.Members, words[i+1])
		case "--batches":
			req.Batches = new(int(words[i+1][0] - '0'))
		case "--rotation":
			req.Set = words[i+1]
		case "--anytime":
			req.Anytime = true
		}
	}
	return req
}

// repair lets passing trouble pass, takes back what was done by hand, and pastes the fixes that rotatord has printed.
func (w *world) repair(e event.Event) {
	w.now = w.now.Add(31 * time.Minute)
	w.drifted, w.withdrawn, w.programGone, w.lockedOut = "", nil, false, false
	w.readdressByHand()
	said := e.Message + "\n" + strings.Join(e.Situation, "\n")
	for _, f := range e.Findings {
		said += f.Cause
	}
	if strings.Contains(said, "force-unlock") && w.happened["lost journal"]+w.happened["full disk"]+w.happened["long full disk"]+w.happened["cancelled"] > 0 {
		w.lock = ""
	}
	for _, in := range w.instances {
		// A member that somebody stopped, or whose service a hook did, is started if rotatord says that it is out.
		idle := in.power.at(w.now) == inventory.Stopped && (in.stoppedByHand || w.wiped && (w.journal == nil || e.Outcome == journal.Refused && w.batch() == nil))
		if named := strings.Contains(said, in.ID); idle && named && w.instanceOf(in.Tags["Name"]) == in && !w.state[member{key: in.Tags["Name"]}.address()].tainted {
			w.boot(in)
			in.stoppedByHand = false
		}
		if strings.Contains(said, in.ID+" has its member's volumes but is not in the state") {
			w.harmed = append(w.harmed, in.Tags["Name"])
			in.power.set(w.now, inventory.Stopped)
		}
		// A launch that failed is in the way of the gate, and of any apply.
		if r := w.state[member{key: in.Tags["Name"]}.address()]; r.tainted && r.instance == in.ID && len(w.harmed) > 0 && e.Outcome == journal.Halted {
			w.harmed = append(w.harmed, in.Tags["Name"])
			w.vanish(in)
		}
		in.halted = in.halted && !strings.Contains(said, "check failed") && !w.warnedOf("check failed") && !w.warnedOf("no such program")
	}
	if strings.Contains(said, "(b: ") && len(w.rollout.Skip) > 0 && w.batch() == nil {
		w.mendWhatIsDown() // skipped, it still has a vote
	}
	for _, advice := range e.Situation {
		if _, command, ok := strings.Cut(advice, "`terraform apply "); ok {
			w.applyAsAdvised(strings.Fields(strings.TrimSuffix(command, "`")))
		}
	}
	for _, f := range e.Findings {
		w.follow(f)
	}
	w.now = w.now.Add(time.Minute)
	w.registerByHand()
}

// warnedOf reports whether the last run has warned of something.
func (w *world) warnedOf(words string) bool {
	return slices.ContainsFunc(w.events[w.eventsThen:], func(e event.Event) bool { return e.Kind == event.Warning && strings.Contains(e.Message, words) })
}

func (w *world) follow(f guard.Finding) {
	switch {
	case f.Name == guard.UnknownStray:
		w.terminateStrays()
	case f.Name == guard.JournalLost && (f.Address == "" || strings.HasPrefix(f.Fix, "Register")):
	case f.Name == guard.JournalLost && f.Snippet == "":
		in := w.instance(w.state[f.Address].instance)
		w.harmed = append(w.harmed, in.Tags["Name"])
		w.vanish(in)
	case f.Name == guard.JournalLost:
		w.happened["aws command as advised"]++
		words := strings.Fields(f.Snippet)
		w.actor = byAdvice
		if in := w.instance(words[4]); words[2] == "terminate-instances" {
			w.terminateInstance(in)
		} else {
			_ = w.stopInstance(in) // if it has just stopped, so much the better
		}
		w.checkPromises()
		w.actor = ""
	case f.Name == guard.MemberDown && slices.ContainsFunc(w.members, func(m member) bool { return m.address() == f.Address && w.whole(m.key, w.alive) == nil }):
		for line := range strings.Lines(f.Snippet) {
			e := w.run(typed(line))
			if w.happened[string(e.Outcome)]++; e.Outcome == journal.Paused && w.journal == nil {
				w.run(typed(e.Next))
			}
		}
	case w.batch() == nil && (f.Fix == guard.Register || strings.Contains(f.Fix, "Revert that change") || f.Name == guard.NotConverged || f.Name == guard.PatternMatchesNothing):
		w.terminateStrays()
		w.lock = ""
		w.colleagueApplies()
	}
}

func (w *world) applyAsAdvised(args []string) {
	values, req := w.local, port.PlanRequest{}
	for _, arg := range args {
		if target, ok := strings.CutPrefix(arg, "-target="); ok {
			req.Targets = append(req.Targets, target)
		} else if ami, ok := strings.CutPrefix(arg, "-var=new="); ok {
			values.New = ami
		} else if pins, ok := strings.CutPrefix(arg, "-var=old="); ok {
			values.Pins = nil
			if err := json.Unmarshal([]byte(pins), &values.Pins); err != nil {
				w.breach("promise 9: " + err.Error())
			}
		}
	}
	plan, err := w.plan(values, req)
	if err != nil {
		return
	}
	w.lock = "" // Terraform names one that a crash has left, and no run is at work
	w.happened["targeted apply as advised"]++
	for _, c := range plan.changes {
		if c.Action == guard.Replace && c.Type == guard.InstanceType {
			if w.tampered == nil { // or else the edit has come since, and the advice says to read the plan
				w.breach("promise 9: the advised apply replaces " + c.Address)
			}
			return
		}
	}
	w.actor = byAdvice
	_ = w.apply(context.Background(), plan) // if it fails, rotatord will say so again
	w.actor = ""
}

// mendWhatIsDown follows `status` about members that a rollback does not look at. It reports whether none was down.
func (w *world) mendWhatIsDown() bool {
	down := slice.Filter(w.members, func(m member) bool { return w.whole(m.key, w.alive) == nil })
	for _, m := range down {
		if in := w.instanceOf(m.key); in.power.at(w.now) == inventory.Stopped && w.runsWholeOnceStarted(in) {
			w.boot(in)
		} else if slices.Contains(w.rollout.Skip, m.key) || w.wantsBack {
			w.lock = ""
			w.colleagueApplies()
		}
	}
	w.now = w.now.Add(time.Minute)
	w.registerByHand()
	return len(down) == 0
}

func (w *world) runsWholeOnceStarted(in *instance) bool {
	return w.filled(in, func(inventory.Holder) bool { return true })
}

// registerByHand puts back the registrations that nothing records: those of an
// instance that somebody else launched, or that went with a whole store.
func (w *world) registerByHand() {
	for _, m := range w.members {
		unknowable := slices.Contains(w.harmed, m.key) || w.wiped || w.happened["colleague moved a member"] > 0 || w.warnedOf("a cancel registers nobody")
		inBatch := w.batch() != nil && slices.Contains(w.announced, m.key)
		if in := w.instanceOf(m.key); w.balanced && !w.managedLB && unknowable && !inBatch && w.runsWhole(in) {
			in.target.set(w.now, "healthy")
		}
	}
	w.now = w.now.Add(time.Minute)
}

// applyLeftovers applies the dependents that rotatord has named as somebody else's.
func (w *world) applyLeftovers() {
	if w.happened["lost journal"] > 0 || w.happened["cancelled"] > 0 && w.happened["crash"] > 0 { // a cancel runs no Terraform
		w.lock = "" // Terraform names it to whoever plans next
	}
	named := slices.ContainsFunc(w.events, func(e event.Event) bool {
		return e.Kind == event.Warning && (w.happened["lost journal"] > 0 && strings.Contains(e.Message, ".db[") ||
			w.happened["cancelled"] > 0 && (strings.Contains(e.Message, "could not bring the dependents up to date") || strings.Contains(e.Message, "its dependents may be behind")))
	})
	if len(w.harmed) > 0 || named {
		w.colleagueApplies()
	}
	if w.wiped {
		for _, in := range w.instances {
			in.halted = false
		}
	}
}

func (w *world) terminateStrays() {
	recorded := map[string]bool{}
	for address, r := range w.state {
		recorded[r.instance] = recorded[r.instance] || strings.HasPrefix(address, guard.InstanceType)
	}
	for _, in := range w.instances {
		if !recorded[in.ID] && w.alive(in) {
			w.vanish(in)
		}
	}
	w.now = w.now.Add(time.Minute)
}

// unrecorded reports whether a member may have got its instance with no record of it.
func (w *world) unrecorded(m member) bool {
	return w.wiped || slices.Contains(w.harmed, m.key) || w.happened["colleague moved a member"] > 0
}

// checkOutcome holds the fleet to what the image deserved.
func (w *world) checkOutcome() {
	failed := len(w.rejected) > 0
	for _, m := range w.members {
		want := targetAMI
		if slices.Contains(w.rollout.Skip, m.key) || w.badOn == "*" || w.badOn == m.key {
			want = m.ami
		} else if failed {
			continue
		}
		// A cancel cuts a bake short.
		if got := w.amiOf(m.key); got != want && (want == targetAMI || !w.unrecorded(m) && w.happened["cancel"]+w.happened["lost journal"] == 0) {
			w.breach(fmt.Sprintf("%s ends on %s and not on %s", m.key, got, want))
		}
	}
	if (w.remote.New == targetAMI) == failed && !slices.ContainsFunc(w.events[len(w.events)-1].Situation, func(line string) bool { return strings.Contains(line, "added members would get") }) {
		w.breach(fmt.Sprintf("the new variable ends as %s, with %d rejected images", w.remote.New, len(w.rejected)))
	}
}

func (w *world) checkReverted() {
	for _, m := range w.members {
		if got := w.amiOf(m.key); got != m.ami && (got == targetAMI || w.happened["added member"] == 0) && !w.unrecorded(m) {
			w.breach(fmt.Sprintf("after a rollback %s runs %s and not %s", m.key, got, m.ami))
		}
	}
}
