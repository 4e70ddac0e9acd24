package rotation_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/event"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/rotation"
	"github.com/rotatord/rotatord/internal/rotation/decide"
	"github.com/rotatord/rotatord/internal/rotation/port"
	"github.com/rotatord/rotatord/internal/slice"
	"github.com/rotatord/rotatord/internal/tfvars"
)

// The simulation runs the real engine against a world in memory: a cloud, a
// Terraform, a repository and a journal, on virtual time and one seed. The
// world checks the promises after every effect (sim_promises_test.go).

const (
	oldAMI    = "ami-old"
	targetAMI = "ami-new"
	group     = "arn:targetgroup/db/1"
)

// form is how a configuration takes its AMI.
type form int

const (
	pinsOnly form = iota
	pinsAndIgnore
	ignoreOnly
)

// checks is what a fleet's checks are about.
type checks int

const (
	ownCheck     checks = iota // the member's own service
	clusterCheck               // fails on every member while any is not well
	bothChecks
)

// hooks is what a fleet's before_stop does.
type hooks int

const (
	gentleHook hooks = iota
	noHook
	stoppingHook // stops the service, which after_attach or a boot starts
)

// member is a member as the configuration declares it.
type member struct {
	key, zone, ami string
	volumes        int
}

func (m member) address() string { return fmt.Sprintf("aws_instance.db[%q]", m.key) }

// scenario is a fleet, its settings, and what is wrong with the world.
type scenario struct {
	members     []member
	form        form
	rollout     config.Rollout
	remoteState bool // locks outlive a kill, and state is saved late
	git         bool
	balanced    bool // members are in a target group
	managedLB   bool // Terraform registers them
	fixedIP     bool
	skipDestroy bool
	unpinned    bool          // under ignore_changes, the variable was raised and nobody was pinned
	pending     bool          // an unrelated change waits to be applied
	delay       time.Duration // of each transition in the cloud
	lag         time.Duration // of what the cloud shows

	checks checks
	hooks  hooks
	service
	dayTwo

	badOn    string        // the member on which the target is unhealthy; "*" for all
	badAfter time.Duration // how long it seems well first
	faults   faults
}

// faults are chances per opportunity, until the budget is spent.
type faults struct {
	budget int

	crash, signal, leaseLoss     float64
	throttle, lostAnswer         float64
	noCapacity, applyError       float64
	colleague, sickness          float64
	hookFailure, fullDisk        float64
	rejectedPush, remoteOutage   float64
	lostJournal                  float64 // per crash
	death, drift, withdrawal     float64 // of any instance, of a neighbour's settings, of the target
	longFullDisk, missingProgram float64
	election, refusal, lockout   float64 // the lead moves; the service refuses an action; the credentials stop working
	// What a person does while a run is at work.
	pause, cancel, rollback, edit, secondRun float64
	addedMember                              float64 // per run
}

type world struct {
	scenario
	rand  *rand.Rand
	now   time.Time
	fleet config.Fleet
	trace []line

	cloud
	terraform
	store
	oracle
	mischief
	database
	local, remote tfvars.Values
	unreachable   time.Time // until then
	reviewer      port.Reviewer
	code          string // the instance type that the configuration has

	effects, crashAt int // crashAt counts the moments before and after each effect
	die              context.CancelCauseFunc
	died             bool
	stop             chan struct{}
	actor            string // who is acting, if not rotatord itself
	events           []event.Event
	hooksRun         []string
	missing          []guard.Finding // programs
	happened         map[string]int
	afterEffect      func(what string)
	rewire           func(*rotation.Engine) // swaps in parts that fail in ways of their own
}

type line struct {
	at   time.Time
	text string
}

var errKilled = errors.New("killed")

func newWorld(seed uint64, s scenario) *world {
	w := &world{scenario: s, rand: rand.New(rand.NewPCG(seed, 1)), now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), happened: map[string]int{}}
	w.fleet = config.Fleet{
		Name:      "db",
		Terraform: config.Terraform{Instances: []string{"aws_instance.db[*]"}, ApplyTimeout: 20 * time.Minute},
		TFVars:    config.TFVars{File: "terraform.tfvars", New: "new", Old: "old"},
		Rollout:   s.rollout,
		Health:    config.Health{Timeout: 2 * time.Minute, Interval: 10 * time.Second, Passes: 2},
	}
	if s.hooks != noHook {
		w.fleet.Hooks = []config.Hook{{Point: config.BeforeStop}}
	}
	if s.git {
		w.fleet.Git = &config.Git{}
	}
	w.local = tfvars.Values{New: oldAMI, Pins: map[string]string{}}
	for _, m := range s.members {
		if m.ami != oldAMI && s.form != ignoreOnly && !s.unpinned {
			w.local.Pins[m.key] = m.ami
		}
	}
	if s.form == ignoreOnly {
		w.fleet.TFVars.Old = ""
	}
	w.remote = w.local
	w.provision()
	w.formCluster()
	w.now = w.now.Add(time.Hour)
	return w
}

func (w *world) engine() *rotation.Engine {
	var service port.Service
	if w.fleet.Service != nil {
		service = w
	}
	return &rotation.Engine{
		Fleet: w.fleet, Service: service, Terraform: w, Cloud: w, Variables: w, Finder: w, Probes: w, Inspector: w, Journal: w, Clock: w, Serial: true, Reviewer: w.reviewer,
		Events: func(e event.Event) { w.events = append(w.events, e); w.hear(e) },
	}
}

// run is one process's life.
func (w *world) run(req rotation.Request) event.Event {
	ctx, die := context.WithCancelCause(context.Background())
	defer die(nil)
	w.die, w.stop, w.plans = die, make(chan struct{}), map[string]savedPlan{}
	req.Stop, req.By = w.stop, "operator"
	w.log("$ " + req.Command("db"))
	w.begin(req)

	engine := w.engine()
	if w.rewire != nil {
		w.rewire(engine)
	}
	ended := engine.Run(ctx, req)

	w.log("= %s: %s", string(ended.Outcome), ended.Message)
	if w.died = ctx.Err() != nil; !w.died {
		w.checkEnd(ended)
	}
	if errors.Is(context.Cause(ctx), errKilled) && w.journal != nil && w.chance("lost journal", w.faults.lostJournal) {
		w.loseJournal()
	}
	w.now = w.now.Add(time.Minute)
	return ended
}

// footprint counts rotatord's changes to the cloud, the state and tfvars.
func (w *world) footprint() int { return w.happened["change"] }

func (w *world) log(format string, words ...string) {
	for _, word := range words {
		format = strings.Replace(format, "%s", word, 1)
	}
	w.trace = append(w.trace, line{w.now, w.actor + format})
}

func (w *world) chance(fault string, p float64) bool {
	if p == 0 || w.faults.budget == 0 || w.byHand() || w.rand.Float64() >= p {
		return false
	}
	w.faults.budget--
	w.happened[fault]++
	w.faultsInRun = append(w.faultsInRun, fault)
	w.log("! %s", fault)
	return true
}

// byHand reports whether somebody other than rotatord is acting.
func (w *world) byHand() bool { return w.actor == byColleague || w.actor == byAdvice }

// moment is a point at which the process can die.
func (w *world) moment(ctx context.Context) error {
	if w.byHand() || ctx.Err() != nil {
		return ctx.Err()
	}
	if w.effects++; w.effects > 40_000 {
		w.breach("the rotation does not end")
	}
	switch {
	case w.broken != nil, w.effects == w.crashAt, w.chance("crash", w.faults.crash):
		w.die(errKilled)
	case w.chance("lease loss", w.faults.leaseLoss):
		w.die(journal.ErrLeaseLost)
		if w.git {
			w.local = w.remote // the next run is on another host
		}
	case w.chance("signal", w.faults.signal):
		w.signal()
	default:
		w.interfere(1)
	}
	return ctx.Err()
}

func (w *world) signal() {
	select {
	case <-w.stop:
	default:
		close(w.stop)
	}
}

// effect changes the world, between two moments.
func (w *world) effect(ctx context.Context, what string, change func() error) error {
	if err := w.moment(ctx); err != nil {
		return err
	}
	w.now = w.now.Add(50 * time.Millisecond)
	w.log(what)
	err := change()
	w.checkPromises()
	if w.afterEffect != nil {
		w.afterEffect(what)
	}
	return errors.Join(err, w.moment(ctx))
}

// meanwhile lets others act while something slow goes on.
func (w *world) meanwhile(d time.Duration) {
	w.now = w.now.Add(d)
	if w.chance("colleague's apply", w.faults.colleague) {
		w.colleagueApplies()
	}
	if w.chance("sickness", w.faults.sickness) {
		w.sicken()
	}
}

func (w *world) Now() time.Time { return w.now }

func (w *world) Sleep(ctx context.Context, d time.Duration) error {
	w.now = w.now.Add(d)
	if ctx.Err() == nil {
		w.interfere(min(d.Seconds(), 1) / 4)
		w.checkHeeded()
	}
	return ctx.Err()
}

func (w *world) Check(_ context.Context, s decide.Subject, thorough bool) (failed []decide.FailedCheck) {
	if w.noChecks {
		return nil
	}
	if w.programGone {
		return []decide.FailedCheck{{Name: "own", Err: errors.New("no such program"), NotRun: true}}
	}
	well := w.well(w.instance(s.Instance.ID))
	if w.checks != clusterCheck && !well {
		failed = append(failed, decide.FailedCheck{Name: "own", Err: errors.New("check failed")})
	}
	if w.checks != ownCheck && (thorough || len(failed) == 0) && (!well || slices.ContainsFunc(w.counted(), func(m member) bool { return w.working(m.key) == nil })) {
		failed = append(failed, decide.FailedCheck{Name: "cluster", Err: errors.New("cluster check failed")})
	}
	return failed
}

// counted returns the members that the service needs.
func (w *world) counted() []member {
	return slice.Filter(w.members, func(m member) bool { return !slices.Contains(w.rollout.Skip, m.key) })
}

func (w *world) Hook(ctx context.Context, point config.HookPoint, s decide.Subject) error {
	return w.effect(ctx, "hook "+string(point)+" "+s.Member, func() error {
		if w.programGone {
			return port.NotRunError{Err: errors.New("no such program")}
		}
		w.hooksRun = append(w.hooksRun, string(point)+" "+s.Member)
		in := w.instance(s.Instance.ID)
		if in.power.at(w.now) != inventory.Running {
			return errors.New("the instance does not run")
		}
		if w.chance("hook failure", w.faults.hookFailure) {
			in.suspect = in.suspect || point != config.BeforeStop
			return errors.New("hook failed")
		}
		switch point {
		case config.BeforeStop:
			if w.hooks == stoppingHook {
				w.checkTakingOut(in)
			}
			in.halted, in.hooked = w.hooks == stoppingHook, cmp.Or(in.hooked, w.now)
			w.now = w.now.Add(20 * time.Second)
			w.interfere(5)
		case config.AfterAttach:
			in.halted, in.hooked, in.joined = false, time.Time{}, true
		}
		if w.chance("colleague's apply", w.faults.colleague) {
			w.colleagueApplies()
		}
		return nil
	})
}

func (w *world) Last(ctx context.Context) ([]string, error) {
	return []string{w.members[0].key}, ctx.Err()
}

func (w *world) Missing() []guard.Finding { return w.missing }
