// Package explain puts a run into words: its events, the situation that it
// leaves, the next command, previews and commit messages. Like decide, it is pure.
package explain

import (
	"slices"
	"time"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/event"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/rotation/decide"
	"github.com/rotatord/rotatord/internal/slice"
)

// Run is a run at one moment.
type Run struct {
	Fleet config.Fleet
	decide.State
	Seen decide.Observed
}

// Event returns an event with what all of a run's events have in common.
func (r Run) Event(kind event.Kind) event.Event {
	e := event.Event{Kind: kind, Time: r.Seen.Now, Fleet: r.Fleet.Name, By: r.Request.By, Target: r.Target.ID, TargetName: r.Target.Name}
	if rot := r.Record; rot != nil {
		e.Purpose, e.Target, e.Previous, e.Back = rot.Purpose, rot.Target, rot.Previous, rot.Rollback || r.turnsBack() && r.Request.Verb == decide.Rollback
		e.Done = len(rot.Rotated)
		// The journal alone does not know who is still to come.
		if r.Seen.HasFleet() {
			e.Total = e.Done + len(r.toCome())
		}
		if r.Opened {
			e.Rotation = rot.ID
		}
	}
	return e
}

// toCome returns the members that the rotation has yet to finish, the batch in flight first.
func (r Run) toCome() []journal.Rotated {
	all := r.inFlight()
	for _, m := range decide.Due(r.Fleet, r.Record, r.Seen.Fleet) {
		if !decide.InBatch(r.Batch(), m.Key) {
			all = append(all, journal.Rotated{Key: m.Key, FromAMI: m.Instance.AMI, ToAMI: decide.RotationAMI(r.Record, m), Reason: decide.MarkOf(r.Record, m), OldInstance: m.Instance.ID})
		}
	}
	return all
}

func (r Run) inFlight() []journal.Rotated {
	if r.Batch() == nil {
		return nil
	}
	return slice.Map(decide.Arriving(r.Batch(), r.Seen.Fleet), decide.BatchMember.Rotated)
}

// StepEvent returns an event about a step, or about the batch in flight.
func (r Run) StepEvent(kind event.Kind, step journal.Step, took time.Duration) event.Event {
	e := r.Event(kind)
	e.Step, e.Took = step, took
	if b := r.Batch(); b != nil {
		e.Batch, e.Members = b.Number, r.inFlight()
	}
	return e
}

// Announcement says that the rotation is moving.
func (r Run) Announcement() event.Event {
	kind := event.Started
	if r.Resumed {
		kind = event.Resumed
	}
	e := r.Event(kind)
	e.Situation = r.exposed() // colleagues read it in Slack
	if e.Members = r.toCome(); r.Mending() {
		e.Members, e.Message = r.inFlight(), "it puts members back in service, and moves none to a new image"
	}
	return e
}

// Worthwhile reports whether a step is worth a line: it is not bookkeeping, and has something to do.
func (r Run) Worthwhile(d decide.Decision) bool {
	b, fleet := r.Batch(), r.Seen.Fleet
	switch d.Step {
	case decide.StepPreflight:
		return true
	case decide.StepBegin, decide.StepFinish:
		return false
	case decide.StepBeforeRotation:
		return decide.HasHook(r.Fleet, config.BeforeRotation)
	case decide.StepRestore:
		return len(r.Preparations.Settings) > 0 || decide.HasHook(r.Fleet, config.AfterRotation)
	case decide.StepHandOver:
		return len(decide.Handovers(r.Fleet, r.State, r.Seen, decide.BatchKeys(b))) > 0 && len(decide.Running(decide.Leaving(b, fleet))) > 0
	case decide.StepPrepare:
		return r.Seen.Clusters.Can.Prepare && len(decide.Running(decide.Leaving(b, fleet))) > 0
	case decide.StepBeforeStop:
		return decide.HasHook(r.Fleet, config.BeforeStop) && len(decide.Running(decide.Leaving(b, fleet))) > 0
	case decide.StepAfterAttach, decide.StepAfterHealthy:
		return decide.HasHook(r.Fleet, config.HookPoint(d.Step))
	case decide.StepDrain:
		return slices.ContainsFunc(decide.Leaving(b, fleet), func(m decide.BatchMember) bool { return len(m.Targets) > 0 })
	case decide.StepRelease, decide.StepRecheck:
		return len(decide.Leaving(b, fleet)) > 0
	case decide.StepReinstate:
		return len(decide.Relaunched(b, fleet)) < len(b.Moves)
	case decide.StepApply:
		return r.Seen.HasPlan
	case decide.StepBake:
		return decide.Bakes(r.Fleet, r.State)
	case decide.StepSweep:
		return len(b.Launches) > 0
	}
	return d.NeedsIntent()
}
