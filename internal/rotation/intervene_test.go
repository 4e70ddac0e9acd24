package rotation_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/event"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/plain"
	"github.com/rotatord/rotatord/internal/rotation"
	"github.com/rotatord/rotatord/internal/tfvars"
)

// later has something happen some time into a wait.
type later struct {
	*world
	at   time.Time
	then func()
}

func (l *later) Sleep(ctx context.Context, d time.Duration) error {
	if l.then != nil && l.baking+l.waitingFor() != "" && l.at.IsZero() {
		l.at = l.now.Add(30 * time.Second)
	}
	if l.then != nil && !l.at.IsZero() && l.now.After(l.at) {
		l.then()
		l.then, l.at = nil, l.now
	}
	return l.world.Sleep(ctx, d)
}

func (l *later) waitingFor() string {
	last := l.events[len(l.events)-1]
	return plain.When(last.Kind == event.Waiting && strings.Contains(last.Message, "check failed"), last.Message)
}

// duringWait acts in the next bake or wait for health, and returns when it did.
func (s stage) duringWait(then func()) *time.Time {
	clock := &later{world: s.world, then: then}
	s.rewire = func(e *rotation.Engine) { e.Clock = clock }
	return &clock.at
}

func (s stage) ask(verb rotation.Verb) func() {
	return func() {
		if err := rotation.Ask(s.t.Context(), s, verb, "ops"); err != nil {
			s.t.Error(err)
		}
	}
}

func (s stage) pause() {
	if err := rotation.Pause(s.t.Context(), s, "ops"); err != nil {
		s.t.Error(err)
	}
}

func (s stage) wantWithin(d time.Duration, asked *time.Time, e event.Event) {
	s.t.Helper()
	if took := e.Time.Sub(*asked); took > d {
		s.t.Errorf("the run ended %s of simulated time after the request", took)
	}
}

func TestAPersonReachesABake(t *testing.T) {
	eachStrategy(t, func(t *testing.T, strategy config.Strategy) {
		s := newStage(t, strategy, baking)
		s.wantWithin(5*time.Second, s.duringWait(s.ask(rotation.Rollback)), s.expect(now, journal.Paused, "held for a rollback"))
		s.expect(tick, journal.Paused)
		s.expect(rollback, journal.Reverted)
		s.wantAMIs("old old old")
		s.wantAtRest()

		s = newStage(t, strategy, baking)
		s.wantWithin(time.Minute, s.duringWait(s.ask(rotation.Cancel)), s.expect(now, journal.Cancelled))
		s.wantAMIs("new old old")
		s.wantAtRest()

		s = newStage(t, strategy, baking)
		s.wantWithin(5*time.Second, s.duringWait(s.pause), s.expect(now, journal.Paused, "a serves on i-a3"))
		s.expect(resume, journal.Finished)
	})
}

func TestAPersonReachesAWaitForHealth(t *testing.T) {
	s := newStage(t, config.Replace, func(s *scenario) { s.badOn = "*" })
	s.wantWithin(5*time.Second, s.duringWait(s.pause), s.expect(now, journal.Paused, "a does not serve"))

	s = newStage(t, config.Replace)
	s.once("hook after_healthy", func() { s.instanceOf("b").sickUntil = s.now.Add(forEver) })
	s.wantWithin(5*time.Second, s.duringWait(s.ask(rotation.Cancel)), s.expect(now, journal.Cancelled))
}

func TestAPauseTurnsBackABatchThatHasStoppedNobody(t *testing.T) {
	eachStrategy(t, func(t *testing.T, strategy config.Strategy) {
		s := newStage(t, strategy)
		s.once("deregister", s.pause)
		s.expect(now, journal.Paused)
		s.wantNeverStopped("i-a0")
		s.wantAtRest()
	})
}

func TestABakesDeadlineSurvivesARestart(t *testing.T) {
	s := newStage(t, config.Replace, baking)
	s.duringWait(func() { s.die(errKilled) })
	s.expect(oneBatch, journal.Interrupted)
	s.now = s.now.Add(50 * time.Minute)
	restarted := s.now
	s.wantWithin(10*time.Minute, &restarted, s.expect(rotation.Request{Verb: rotation.Continue}, journal.Limited))
}

func TestAPauseDuringARollbacksPreflightStands(t *testing.T) {
	s := newStage(t, config.Replace)
	s.expect(now, journal.Finished)
	s.pause() // this one the rollback lifts
	s.expect(rotation.Request{Verb: rotation.Rollback, Confirm: func(rotation.Preview) bool { s.pause(); return true }}, journal.Paused)
	s.wantAMIs("new new new")
	s.expect(rollback, journal.Reverted)
}

func TestACancelPutsEmptiedPinsBack(t *testing.T) {
	s := newStage(t, config.Replace)
	s.expect(oneBatch, journal.Limited)
	s.tampered, s.local = new(s.local), tfvars.Values{New: targetAMI}
	s.expect(now, journal.Halted, "cancel the rotation")
	s.expect(cancel, journal.Cancelled)
	s.wantValues(targetAMI, map[string]string{"b": oldAMI, "c": oldAMI})
	s.wantAtRest()
}
