package rotation_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/event"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/rotation"
	"github.com/rotatord/rotatord/internal/slice"
)

// dayTwo is what a fleet needs that has no new image to move to.
type dayTwo struct {
	job          job
	forcesNew    bool // a change of code replaces an instance, and does not update it
	namesVolumes bool // the user data has the ids of the member's volumes
}

type job string

const (
	rollCode       job = "roll a change of code"
	rollBrokenCode job = "roll a change of code that fails"
	mendGone       job = "replace a terminated member"
	mendStopped    job = "replace a stopped member"
	mendTainted    job = "replace a tainted member"
	mendSick       job = "replace a sick member"
	forestall      job = "replace a retiring member"
	restoreData    job = "restore a member"

	newCode, brokenCode = "large", "broken"
	oldSet              = "last-month"
)

var jobs = []job{rollCode, rollCode, rollBrokenCode, mendGone, mendStopped, mendTainted, mendSick, forestall, restoreData, restoreData, restoreData}

func generateDayTwo(seed uint64) scenario {
	s, r := generate(seed), rand.New(rand.NewPCG(seed, 2))
	s.dayTwo = dayTwo{job: jobs[r.IntN(len(jobs))], forcesNew: r.IntN(2) == 0, namesVolumes: r.IntN(2) == 0}
	s.badOn, s.badAfter, s.rollout.Skip = "", 0, nil
	// These are about images, or about a second person's changes of the code.
	s.faults.withdrawal, s.faults.addedMember, s.faults.secondRun, s.faults.edit, s.faults.drift = 0, 0, 0, 0, 0
	if s.job == restoreData {
		s.members[0].volumes = 1 + r.IntN(2)
	}
	return s
}

// beyondPins reports whether a plain plan replaces an instance for a reason that no pin could hold back.
func (w *world) beyondPins(c guard.Change) bool {
	return w.job != "" && (len(c.ForcedBy) > 0 || w.state[c.Address].tainted) && (w.form != pinsOnly || w.instance(c.Before.ID).AMI == c.After.AMI)
}

// forewarned reports whether a colleague, whom the preview and `status` have warned, would leave a plan alone.
func (w *world) forewarned(plan savedPlan) bool {
	return slices.ContainsFunc(plan.changes, func(c guard.Change) bool {
		return c.Type == guard.VolumeType || c.Type == guard.InstanceType && c.Action != guard.Create ||
			c.Type == guard.AttachmentType && c.Action == guard.Replace && c.Before.VolumeID != c.After.VolumeID
	})
}

// takeSet gives a member a snapshot set.
func (w *world) takeSet(key, rotation, state string) {
	for _, v := range w.slots(key) {
		id := w.state[volumeAddress(v)].volume
		w.snapshots = append(w.snapshots, inventory.Snapshot{
			ID: "snap-" + rotation + "-" + id, Set: inventory.SnapshotSet{Fleet: "db", Member: key, Rotation: rotation},
			VolumeID: id, Device: v.device, SizeGiB: 10, Started: w.now, State: state,
		})
	}
	w.now = w.now.Add(time.Hour)
}

// befall lets happen what calls for the job, and returns the request that does it.
func (w *world) befall() rotation.Request {
	const key = "a"
	in, req := w.instanceOf(key), rotation.Request{Verb: rotation.Replace, Members: []string{key}}
	switch w.job {
	case rollCode:
		w.code, req.Members = newCode, nil
	case rollBrokenCode:
		w.code, req.Members = brokenCode, nil
	case mendGone:
		w.harmed = append(w.harmed, key)
		w.vanish(in)
	case mendStopped:
		w.harmed = append(w.harmed, key)
		in.power.set(w.now, inventory.Stopped)
	case mendTainted:
		w.state[member{key: key}.address()], in.joined = resource{instance: in.ID, tainted: true}, true
	case mendSick:
		in.sickUntil = w.now.Add(1000 * time.Hour)
		w.trouble(in)
	case forestall:
		w.fleet.Rollout.OnRetirement, req = config.ReplaceRetiring, rotation.Request{Verb: rotation.Tick}
		w.notices = []inventory.Notice{{InstanceID: in.ID, Code: "instance-retirement", NotBefore: w.now.Add(14 * 24 * time.Hour)}}
	case restoreData:
		w.takeSet(key, oldSet, "completed")
		req.Verb = rotation.Restore
	}
	w.now = w.now.Add(time.Minute)
	return req
}

// undone returns the request for what is left of the job, if anything is.
func (w *world) undone(first map[string]*instance) (req rotation.Request, left bool) {
	req.Verb = rotation.Replace
	for _, m := range w.members {
		if in := w.instanceOf(m.key); !w.alive(in) || in.Type != w.code || w.state[m.address()].tainted || in == first[m.key] && m.key == "a" && w.job != rollBrokenCode && w.job != restoreData {
			req.Members = append(req.Members, m.key)
		}
	}
	if w.job == restoreData && len(req.Members) == 0 && w.state[volumeAddress(w.slots("a")[0])].volume == w.slots("a")[0].id {
		return rotation.Request{Verb: rotation.Restore, Members: []string{"a"}, Set: oldSet}, true
	}
	return req, len(req.Members) > 0
}

func (w *world) incurable(in *instance) bool {
	return in.Type == brokenCode || in.sickUntil.Sub(w.now) > time.Hour
}

var (
	quoted     = regexp.MustCompile("`(rotate [^`]*)`")
	regardless = regexp.MustCompile(quoted.String() + " goes on regardless")
)

// operateDayTwo is operate for a fleet that stays on its images.
func (w *world) operateDayTwo() {
	if w.rand.IntN(4) > 0 { // most fleets have been seen before
		budget := w.faults.budget
		w.faults.budget = 0
		w.run(rotation.Request{Verb: rotation.Tick})
		w.faults.budget = budget
	}
	first := map[string]*instance{}
	for _, m := range w.members {
		first[m.key] = w.instanceOf(m.key)
	}
	req := w.befall()
	var e event.Event
	for range 80 {
		if e = w.run(req); w.broken != nil {
			return
		}
		w.happened[string(e.Outcome)]++
		quiet := len(w.faultsInRun) == 0
		w.repair(e)
		if said := strings.Join(e.Situation, "\n"); w.code == brokenCode && (e.Outcome == journal.Halted || e.Outcome == journal.Failed || w.journal == nil) && slices.ContainsFunc(w.instances, func(in *instance) bool { return in.Type == brokenCode }) {
			if _, advice, ok := strings.Cut(said, "is at fault, revert it"); ok || w.rand.IntN(2) == 0 {
				w.code = ""
				for _, command := range quoted.FindAllStringSubmatch(advice, -1) {
					w.happened["revert as advised"]++
					e = w.run(typed(command[1]))
				}
			}
		}
		if e.Outcome == journal.Invalid { // the state has lost a member of which nothing else knows
			w.colleagueApplies()
		}
		next, left := w.undone(first)
		switch {
		case w.broken != nil:
			return
		case w.journal != nil:
			req = w.nextOfOpen(e)
		case w.request.Pause:
			req = rotation.Request{Verb: rotation.Resume}
		case w.torn || w.note.Trail != nil || w.wiped && !w.note.Settled:
			if req = (rotation.Request{Verb: rotation.Now}); e.Outcome == journal.Refused && w.job == mendSick {
				req.Members = []string{"a"} // it was sick before any journal was lost
			}
		case left:
			if req = next; len(e.Findings) > 0 && strings.HasPrefix(e.Findings[0].Snippet, "rotate replace") && e.Findings[0].Name == guard.MemberUnhealthy {
				req = typed(e.Findings[0].Snippet)
			}
		case !quiet || e.Outcome == journal.Cancelled || !w.mendWhatIsDown(): // what a cancel leaves owed, the next run does
			req = rotation.Request{Verb: rotation.Now}
		default:
			w.applyLeftovers()
			w.checkAtRest()
			w.checkJob(first)
			return
		}
		// A check about the cluster fails on every member, and only a person knows whose fault that is.
		if sick := slices.ContainsFunc(w.members, func(m member) bool { return w.incurable(w.instanceOf(m.key)) }); sick && strings.Contains(fmt.Sprint(e.Findings, e.Situation), "--ignore-health") {
			w.happened["ignored health"]++
			if offered := regardless.FindStringSubmatch(fmt.Sprint(e.Situation)); w.journal != nil {
				if req = (rotation.Request{Verb: rotation.Cancel}); offered != nil && w.code != brokenCode {
					req = typed(offered[1])
				} else if w.batch() != nil && w.rand.IntN(2) == 0 {
					req.Verb = rotation.Rollback
				}
			}
			req.IgnoreHealth = req.Verb == rotation.Replace || req.Verb == rotation.Rollback
		}
	}
	w.breach("the fleet does not come to rest; the last run ended " + string(e.Outcome))
}

// nextOfOpen goes on with an open rotation, and takes each way out of a halt in turn.
func (w *world) nextOfOpen(e event.Event) rotation.Request {
	verbs := []rotation.Verb{rotation.Resume}
	switch {
	case w.request.Rollback && w.rand.IntN(3) > 0:
		verbs = []rotation.Verb{rotation.Rollback}
	case e.Outcome == journal.Halted, e.Outcome == journal.Refused:
		verbs = append(verbs, rotation.Resume, rotation.Cancel, rotation.Rollback)
	case e.Outcome == journal.Interrupted, e.Outcome == journal.Failed:
		verbs = append(verbs, rotation.Continue, rotation.Tick)
	}
	if verb := verbs[w.rand.IntN(len(verbs))]; verb != rotation.Rollback || w.journal.Purpose != "" {
		return rotation.Request{Verb: verb}
	}
	return rotation.Request{Verb: rotation.Resume}
}

// checkJob holds that the job has changed what it should, and nothing else.
func (w *world) checkJob(first map[string]*instance) {
	for _, key := range slices.Sorted(maps.Keys(first)) {
		in, m := w.instanceOf(key), w.members[key[0]-'a']
		// What brings a member back by hand, or without a record, goes by tfvars.
		if in.AMI != m.ami && !w.wiped && w.happened["colleague moved a member"]+w.happened["targeted apply as advised"]+w.happened["death"] == 0 && (w.job != mendGone || w.happened["lost journal"] == 0) {
			w.breach(fmt.Sprintf("%s ran %s, and has ended on %s", key, m.ami, in.AMI))
		}
		if key != "a" && w.job != rollCode && w.job != rollBrokenCode && in != first[key] && !slices.Contains(w.harmed, key) && w.troubled[key].IsZero() {
			w.breach(key + " has a new instance, which nobody asked for")
		}
	}
	said := fmt.Sprint(slice.Map(w.events, func(e event.Event) []string { return e.Situation }))
	for _, v := range w.volumes {
		switch inUse := w.state[volumeAddress(v)].volume == v.id; {
		case inUse && v.kept != "" && w.happened["lost journal"] == 0:
			w.breach(v.id + " is in use, and labelled as kept")
		case !inUse && !strings.Contains(said, v.id+", which") && w.happened["lost journal"]+w.happened["crash"]+w.happened["lease loss"] == 0 && w.crashAt == 0:
			w.breach(v.id + " is left outside the state, and was never named")
		}
	}
	restores := len(slice.Distinct(slice.Map(slice.Filter(w.events, func(e event.Event) bool { return e.Purpose == journal.ToRestore && e.Rotation != "" }), func(e event.Event) string { return e.Rotation })))
	if made := len(w.volumes) - len(w.slots("")); made > restores*len(w.slots("a")) {
		w.breach(fmt.Sprintf("promise 5: %d restores have made %d volumes", restores, made))
	}
}

func playDayTwo(seed uint64) *world {
	w := newWorld(seed, generateDayTwo(seed))
	w.operateDayTwo()
	w.happened[string(w.job)]++
	return w
}

func TestSimulationOfDayTwo(t *testing.T) {
	runSeeds(t, playDayTwo, append(slice.Map(jobs, func(j job) string { return string(j) }),
		"crash", "signal", "lease loss", "lost answer", "no capacity", "apply error", "tainted instance", "sickness", "hook failure", "full disk",
		"lost journal", "death", "pause", "cancel", "rollback", "finished", "halted", "cancelled", "revert as advised", "handover", "readdress")...)
}

func TestDayTwoCrashesBeforeAndAfterEveryEffect(t *testing.T) {
	skipIfShort(t)
	for _, job := range slices.Compact(slices.Clone(jobs)) {
		eachStrategy(t, func(t *testing.T, strategy config.Strategy) {
			s := threeMembers(strategy)
			s.dayTwo, s.members[0].volumes = dayTwo{job: job, forcesNew: true, namesVolumes: true}, 2
			crashAtEachMoment(t, s, (*world).operateDayTwo)
		})
	}
}
