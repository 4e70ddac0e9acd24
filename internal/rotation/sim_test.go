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
)

var (
	runs     = flag.Int("runs", 2000, "seeds that each simulation tries")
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
	s.checks, s.hooks = checks(r.IntN(3)), hooks(r.IntN(3))
	s.unpinned = s.form == pinsAndIgnore && oneIn(4)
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
		{&f.death, 0.02}, {&f.drift, 0.02}, {&f.withdrawal, 0.02}, {&f.longFullDisk, 0.05}, {&f.missingProgram, 0.01},
		{&f.pause, 0.02}, {&f.cancel, 0.02}, {&f.rollback, 0.02}, {&f.edit, 0.03}, {&f.secondRun, 0.05}, {&f.addedMember, 1},
	} {
		if oneIn(4) {
			*kind.chance = kind.most * r.Float64()
		}
	}

	if s.rotationHooks = oneIn(3); oneIn(3) {
		s.clustered, s.noChecks, s.outsider, s.byAddress, s.handsOver, s.prepares = true, oneIn(2), oneIn(3), oneIn(2), !oneIn(3), oneIn(2)
		s.catchUp = time.Duration(r.IntN(3)) * 20 * time.Second
		if oneIn(4) {
			s.rollout.Approval = config.ApproveLeader
		}
		for _, chance := range []*float64{&f.election, &f.lockout} {
			if oneIn(3) {
				*chance = 0.02 * r.Float64()
			}
		}
		if oneIn(3) {
			f.refusal = r.Float64()
		}
	}
	return s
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
func simulate(seeds int, play func(seed uint64) *world, each func(seed uint64, w *world)) {
	var wg sync.WaitGroup
	var mu sync.Mutex
	workers := runtime.GOMAXPROCS(0)
	for worker := range workers {
		wg.Go(func() {
			for seed := uint64(worker + 1); seed <= uint64(seeds); seed += uint64(workers) {
				w := play(seed)
				mu.Lock()
				each(seed, w)
				mu.Unlock()
			}
		})
	}
	wg.Wait()
}

func playImage(seed uint64) *world {
	w := newWorld(seed, generate(seed))
	w.operate()
	return w
}

func TestSimulation(t *testing.T) {
	runSeeds(t, playImage,
		"crash", "signal", "lease loss", "throttling", "lost answer", "no capacity", "apply error", "tainted instance",
		"colleague moved a member", "sickness", "hook failure", "full disk", "rejected push", "remote outage", "lost journal",
		"own stale lock", "finished", "rolled-back", "reverted", "halted", "needs-approval", "paused", "cancelled",
		"death", "drift", "withdrawn image", "long full disk", "missing program", "pause", "cancel", "rollback", "edit", "second run", "added member",
		"ignored health", "targeted apply as advised", "aws command as advised",
		"election", "lockout", "refusal", "handover", "readdress", "prepare", "before_rotation",
	)
}

// playLostJournal loses the journal in the last batch of a bad image, as few seeds of playImage do.
func playLostJournal(seed uint64) *world {
	s := generate(seed)
	s.members, s.rollout.Skip = s.members[:1], nil
	// With no store, a member without a volume is not missed, and a stray that holds its fixed address is not found.
	s.members[0].volumes, s.fixedIP = 1, false
	s.badOn, s.faults = "*", faults{budget: 2, crash: 0.02, lostJournal: 1}
	w := newWorld(seed, s)
	w.operate()
	return w
}

func TestSimulationOfALostJournal(t *testing.T) {
	runSeeds(t, playLostJournal, "crash", "lost journal", "halted", "reverted")
}

// runSeeds fails on a seed that breaks a promise, and on anything expected that none has seen.
func runSeeds(t *testing.T, play func(seed uint64) *world, expected ...string) {
	if seed := uint64(*onlySeed); seed != 0 {
		w := play(seed)
		if w.broken != nil {
			t.Fail()
		}
		t.Log(w.failure())
		return
	}
	skipIfShort(t)
	defer debug.SetGCPercent(debug.SetGCPercent(800)) // worlds are small and short-lived
	happened, failures := map[string]int{}, 0
	simulate(*runs, play, func(seed uint64, w *world) {
		for what, n := range w.happened {
			happened[what] += n
		}
		if w.broken == nil {
			return
		}
		if failures++; failures == 1 {
			t.Errorf("seed %d: %s", seed, w.failure())
		} else if failures <= 100 {
			t.Errorf("seed %d: %v", seed, w.broken)
		}
	})
	t.Logf("%d runs, %d failed: %v", *runs, failures, happened)

	// A generator that stopped producing a fault would make this test pass for nothing.
	for _, what := range expected {
		if happened[what] == 0 {
			t.Errorf("no run saw this: %s", what)
		}
	}
}

// Only a soak reaches these, each by a rare run of faults. A change of the generator makes them ordinary seeds.
func TestRareSeeds(t *testing.T) {
	for _, seed := range []uint64{466, 5522, 7544, 9008, 16376, 17199, 17561, 18614, 19421, 21123, 26130, 28155, 40673, 68264, 79860, 80665, 87311} {
		w := newWorld(seed, generate(seed))
		if w.operate(); w.broken != nil {
			t.Errorf("seed %d: %s", seed, w.failure())
		}
	}
	for _, seed := range []uint64{12510, 12816, 16801} {
		if w := playDayTwo(seed); w.broken != nil {
			t.Errorf("seed %d of day two: %s", seed, w.failure())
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

// threeMembers returns a fleet of three in one zone, with a canary of one and batches of two.
func threeMembers(strategy config.Strategy) scenario {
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
	skipIfShort(t)
	for _, strategy := range strategies {
		for _, badOn := range []string{"", "c"} {
			t.Run(fmt.Sprintf("%s bad on %q", strategy, badOn), func(t *testing.T) {
				s := threeMembers(strategy)
				s.badOn = badOn
				crashAtEachMoment(t, s, (*world).operate)
			})
		}
	}
}

func crashAtEachMoment(t *testing.T, s scenario, operate func(*world)) {
	for moment := 1; ; moment++ {
		w := newWorld(1, s)
		w.crashAt = moment
		if operate(w); w.broken != nil {
			t.Fatalf("crash at moment %d: %s", moment, w.failure())
		}
		if w.effects < moment {
			t.Logf("%d moments", moment-1)
			return
		}
	}
}

func skipIfShort(t *testing.T) {
	if testing.Short() {
		t.Skip("a simulated world has one goroutine, so the race detector has nothing to find in it")
	}
}
