package rotation_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/event"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/rotation"
)

var (
	runs     = flag.Int("runs", 2000, "seeds that TestSimulation tries")
	onlySeed = flag.Int("seed", 0, "try this one seed, and print all that happens")
)

func generate(seed uint64) scenario {
	r := rand.New(rand.NewPCG(seed, 0))
	oneIn := func(n int) bool { return r.IntN(n) == 0 }
	s := scenario{
		form: form(r.IntN(3)), remoteState: oneIn(2), git: oneIn(2), balanced: oneIn(2), skipDestroy: oneIn(3), pending: oneIn(3),
		delay: time.Duration(r.IntN(3)) * 8 * time.Second, lag: time.Duration(r.IntN(3)) * time.Second,
		rollout: config.Rollout{
			Strategy: config.Replace, Canary: r.IntN(2), BatchSize: config.BatchSize{N: 1 + r.IntN(3)}, Snapshot: !oneIn(4),
			KeepSnapshots: 2, OnFailure: config.RollBack, Approval: []config.Approval{"none", "none", "start", "canary"}[r.IntN(4)],
		},
	}
	s.managedLB = s.balanced && oneIn(2)
	for i := range 1 + r.IntN(5) {
		s.members = append(s.members, member{key: string(rune('a' + i)), zone: fmt.Sprint("zone-", r.IntN(2)), ami: amis[min(1, r.IntN(4))], volumes: r.IntN(3)})
	}
	if oneIn(2) {
		s.rollout.Strategy = config.Surge
	} else {
		s.fixedIP = oneIn(3)
	}
	if oneIn(4) {
		s.rollout.BatchSize = config.BatchSize{N: 20 + r.IntN(60), Percent: true}
	}
	if oneIn(4) {
		s.rollout.OnFailure = config.Halt
	}
	if oneIn(4) {
		s.rollout.LastCommand = []string{"leader"}
	}
	if len(s.members) > 1 && oneIn(6) {
		s.rollout.Skip = []string{"b"}
	}
	if oneIn(3) {
		s.rollout.Bake = 5 * time.Minute
	}
	if oneIn(3) {
		s.badOn = []string{"*", s.members[len(s.members)-1].key}[r.IntN(2)]
		if s.rollout.Bake > 0 && oneIn(2) {
			s.badAfter = 3 * time.Minute
		}
	}

	// Each run has only some kinds of fault, so that rare ones are not crowded out.
	s.faults.budget = 1 + r.IntN(8)
	f := &s.faults
	for _, kind := range []struct {
		chance *float64
		most   float64
	}{
		{&f.crash, 0.04}, {&f.signal, 0.02}, {&f.leaseLoss, 0.02}, {&f.throttle, 0.3}, {&f.lostAnswer, 0.5},
		{&f.noCapacity, 0.5}, {&f.applyError, 0.6}, {&f.colleague, 0.3}, {&f.sickness, 0.3}, {&f.hookFailure, 0.3},
		{&f.fullDisk, 0.05}, {&f.rejectedPush, 0.5}, {&f.remoteOutage, 0.4}, {&f.lostJournal, 1},
	} {
		if oneIn(3) {
			*kind.chance = kind.most * r.Float64()
		}
	}
	return s
}

// operate does what the runbook tells a person to do, until no rotation is open.
func (w *world) operate() {
	req := rotation.Request{Verb: rotation.Now}
	if w.rand.IntN(5) == 0 {
		req.Batches = new(w.rand.IntN(2))
	}
	revert := w.rand.IntN(5) == 0 // changes their mind at the end
	var ended journal.Outcome
	for range 60 {
		e := w.run(req)
		if ended = e.Outcome; w.broken != nil {
			return
		}
		w.happened[string(ended)]++
		gaveUp := req.Verb == rotation.Rollback
		if !gaveUp {
			req = rotation.Request{Verb: rotation.Now}
		}
		if ended == journal.UpToDate && e.Situation == nil && e.Target != "" {
			w.checkUpToDate()
		}
		if ended == journal.AwaitsPerson && w.journal == nil {
			ended = journal.RolledBack // an earlier run was, and left members on the image
		}
		switch ended {
		case journal.Finished, journal.UpToDate, journal.RolledBack, journal.Reverted:
			if w.journal != nil {
				w.breach("a rotation is still open after " + string(ended))
			}
			w.applyLeftovers()
			w.checkAtRest()
			switch {
			case gaveUp:
				w.checkReverted()
				return
			case len(w.rejected) > 0 && w.badOn == "":
				req.AMI = targetAMI // the image was not at fault
			case revert && w.happened["lost journal"] == 0:
				w.checkOutcome()
				req.Verb = rotation.Rollback
			default:
				w.checkOutcome()
				return
			}
		case journal.Halted, journal.AwaitsPerson, journal.NeedsApproval:
			if ended == journal.Halted && len(e.Situation) < len(w.members) && !w.died {
				w.breach("a halt does not say where things are")
			}
			if w.happened["lost journal"] > 0 && w.badOn != "" && req.Verb == rotation.Rollback && strings.Contains(e.Message, "others are unhealthy") && !w.anySick() {
				return // on the bad image, and no record says where it came from: that is for a person
			}
			w.now = w.now.Add(10 * time.Minute)
			if req.Verb != rotation.Rollback {
				req.Verb = rotation.Resume
			}
			if w.badOn != "" && (strings.Contains(e.Message, "check failed")) {
				req.Verb = rotation.Rollback
			}
		case journal.Refused, journal.Failed:
			if w.strained() && w.badOn != "" && strings.Contains(e.Message, "check failed") && !w.anySick() {
				return // on the bad image, and no record says how it got there: that is for a person
			}
			w.mend(e.Findings, e.Message)
			if len(e.Findings) > 0 && e.Findings[0].Name == guard.MemberDown {
				for line := range strings.Lines(e.Findings[0].Snippet) {
					w.run(typed(line))
				}
			}
		}
		if req.Verb == rotation.Resume && w.journal == nil {
			req.Verb = rotation.Now
		}
	}
	w.breach("the fleet does not come to rest; the last run ended " + string(ended))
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
		case "--anytime":
			req.Anytime = true
		}
	}
	return req
}

// mend does by hand what rotatord rightly will not, when its journal is lost or could not be written.
func (w *world) mend(findings []guard.Finding, message string) {
	w.now = w.now.Add(5 * time.Minute)
	for _, f := range findings {
		w.startStopped(f.Cause)
	}
	if w.happened["lost journal"]+w.happened["full disk"] > 0 && strings.Contains(message, "force-unlock") {
		w.lock = ""
	}
	if w.happened["lost journal"] > 0 && slices.ContainsFunc(findings, func(f guard.Finding) bool { return f.Name == guard.UnknownStray }) {
		w.terminateStrays()
	}
	if w.happened["lost journal"] > 0 && (strings.Contains(message, guard.Register) || strings.Contains(message, "Revert that change")) {
		w.terminateStrays()
		w.lock = ""
		w.colleagueApplies()
	}
}

// startStopped starts the members that rotatord has named as stopped. With one
// variable, nothing tells one that a lost batch stopped from one that a person did.
func (w *world) startStopped(message string) {
	if w.happened["lost journal"] == 0 || w.form != ignoreOnly || !strings.Contains(message, "is stopped") {
		return
	}
	for _, m := range w.members {
		if in := w.instance(w.state[m.address()].instance); in.power.at(w.now) == inventory.Stopped {
			in.power.set(w.now, inventory.Running)
		}
	}
	w.now = w.now.Add(time.Minute)
}

// applyLeftovers applies the dependents that rotatord has named as pending after a lost journal.
func (w *world) applyLeftovers() {
	if w.happened["lost journal"] > 0 {
		w.lock = "" // Terraform names it to whoever plans next
	}
	for _, e := range w.events {
		if e.Kind != event.Warning || w.happened["lost journal"] == 0 {
			continue
		}
		if w.startStopped(e.Message); strings.Contains(e.Message, ".db[") {
			w.colleagueApplies()
		}
	}
}

func (w *world) anySick() bool {
	return slices.ContainsFunc(w.instances, func(in *instance) bool { return w.now.Before(in.sickUntil.Add(10 * time.Minute)) })
}

func (w *world) terminateStrays() {
	recorded := map[string]bool{}
	for address, r := range w.state {
		recorded[r.instance] = recorded[r.instance] || strings.HasPrefix(address, guard.InstanceType)
	}
	for _, in := range w.instances {
		if !recorded[in.ID] && w.alive(in) {
			in.power.set(w.now, inventory.Terminated)
			for _, v := range w.volumes {
				if v.holder.at(w.now).InstanceID == in.ID {
					v.holder.set(w.now, inventory.Holder{})
				}
			}
		}
	}
	w.now = w.now.Add(time.Minute)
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
		if got := w.amiOf(m.key); got != want && (!w.strained() || w.badOn == "") {
			w.breach(fmt.Sprintf("%s ends on %s and not on %s", m.key, got, want))
		}
	}
	if (w.remote.New == targetAMI) == failed && w.happened["lost journal"] == 0 {
		w.breach(fmt.Sprintf("the new variable ends as %s, with %d rejected images", w.remote.New, len(w.rejected)))
	}
}

func (w *world) checkReverted() {
	for _, m := range w.members {
		if got := w.amiOf(m.key); got != m.ami && !w.strained() {
			w.breach(fmt.Sprintf("after a rollback %s runs %s and not %s", m.key, got, m.ami))
		}
	}
}

func (w *world) failure() string {
	tail := w.trace
	if *onlySeed == 0 {
		tail = tail[max(0, len(tail)-40):]
	}
	var text strings.Builder
	fmt.Fprintf(&text, "%v\n%+v", w.broken, w.scenario)
	for _, l := range tail {
		fmt.Fprintf(&text, "\n%s %s", l.at.Format(time.TimeOnly), l.text)
	}
	return text.String()
}

// simulate runs seeds on all cores, and passes each finished world to one function at a time.
func simulate(seeds int, each func(seed uint64, w *world)) {
	var wg sync.WaitGroup
	var mu sync.Mutex
	workers := runtime.GOMAXPROCS(0)
	for worker := range workers {
		wg.Go(func() {
			for seed := uint64(worker + 1); seed <= uint64(seeds); seed += uint64(workers) {
				w := newWorld(seed, generate(seed))
				w.operate()
				mu.Lock()
				each(seed, w)
				mu.Unlock()
			}
		})
	}
	wg.Wait()
}

func TestSimulation(t *testing.T) {
	if seed := uint64(*onlySeed); seed != 0 {
		w := newWorld(seed, generate(seed))
		if w.operate(); w.broken != nil {
			t.Fail()
		}
		t.Log(w.failure())
		return
	}
	defer debug.SetGCPercent(debug.SetGCPercent(800)) // worlds are small and short-lived
	happened, failures := map[string]int{}, 0
	simulate(*runs, func(seed uint64, w *world) {
		for what, n := range w.happened {
			happened[what] += n
		}
		if w.broken == nil {
			return
		}
		if failures++; failures == 1 {
			t.Errorf("seed %d: %s", seed, w.failure())
		} else if failures <= 30 {
			t.Errorf("seed %d: %v", seed, w.broken)
		}
	})
	t.Logf("%d runs, %d failed: %v", *runs, failures, happened)

	// A generator that stopped producing a fault would make this test pass for nothing.
	for _, what := range []string{
		"crash", "signal", "lease loss", "throttling", "lost answer", "no capacity", "apply error", "tainted instance",
		"colleague moved a member", "sickness", "hook failure", "full disk", "rejected push", "remote outage", "lost journal",
		"own stale lock", "finished", "rolled-back", "reverted", "halted", "needs-approval",
	} {
		if happened[what] == 0 {
			t.Errorf("no run saw this: %s", what)
		}
	}
}

// Only a soak reaches these, each by a rare run of faults. A change of the generator makes them ordinary seeds.
func TestRareSeeds(t *testing.T) {
	for _, seed := range []uint64{16230, 37610, 43313, 57366, 70206, 73534, 90301} {
		w := newWorld(seed, generate(seed))
		if w.operate(); w.broken != nil {
			t.Errorf("seed %d: %s", seed, w.failure())
		}
	}
}

func TestSimulationIsDeterministic(t *testing.T) {
	for seed := range uint64(30) {
		a, b := newWorld(seed, generate(seed)), newWorld(seed, generate(seed))
		a.operate()
		b.operate()
		if !slices.Equal(a.trace, b.trace) {
			t.Fatalf("seed %d took two courses", seed)
		}
	}
}

// plain returns a fleet of three in one zone, with a canary of one and batches of two.
func plain(strategy config.Strategy) scenario {
	s := scenario{
		balanced: true, managedLB: true, remoteState: true, delay: 8 * time.Second, lag: time.Second,
		rollout: config.Rollout{Strategy: strategy, Canary: 1, BatchSize: config.BatchSize{N: 2}, Snapshot: true, KeepSnapshots: 2, OnFailure: config.RollBack},
	}
	for _, key := range []string{"a", "b", "c"} {
		s.members = append(s.members, member{key: key, zone: "zone-0", ami: oldAMI, volumes: 1})
	}
	return s
}

var strategies = []config.Strategy{config.Replace, config.Surge}

func TestCrashBeforeAndAfterEveryEffect(t *testing.T) {
	for _, strategy := range strategies {
		for _, badOn := range []string{"", "c"} {
			t.Run(fmt.Sprintf("%s bad on %q", strategy, badOn), func(t *testing.T) {
				s := plain(strategy)
				s.badOn = badOn
				for moment := 1; ; moment++ {
					w := newWorld(1, s)
					w.crashAt = moment
					if w.operate(); w.broken != nil {
						t.Fatalf("crash at moment %d: %s", moment, w.failure())
					}
					if w.effects < moment {
						t.Logf("%d moments", moment-1)
						return
					}
				}
			})
		}
	}
}
