package rotation

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/event"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/plain"
	"github.com/rotatord/rotatord/internal/slice"
)

func (r *run) emit(e event.Event) {
	if r.Events != nil {
		r.Events(e)
	}
}

// event returns an event with what all of a run's events have in common.
func (r *run) event(kind event.Kind) event.Event {
	e := event.Event{Kind: kind, Time: r.Clock.Now(), Fleet: r.Fleet.Name, By: r.req.By, Target: r.target.ID, TargetName: r.target.Name}
	if rot := r.rot; rot != nil {
		e.Target, e.Previous, e.Back = rot.Target, rot.Previous, rot.Rollback
		e.Done = len(rot.Rotated)
		// The journal alone does not know who is still to come.
		if looked := r.seen.Fleet.Live != nil; looked {
			e.Total = e.Done + len(r.toCome())
		}
		if r.opened {
			e.Rotation = rot.ID
		}
	}
	return e
}

// toCome returns the members that the rotation has yet to finish, the batch in flight first.
func (r *run) toCome() []journal.Rotated {
	var all []journal.Rotated
	if b := r.rot.Batch; b != nil {
		all = slice.Map(arriving(b, r.seen.Fleet), rotated)
	}
	for _, m := range behind(r.Fleet, r.rot, r.seen.Fleet) {
		if !inBatch(r.rot.Batch, m.Key) {
			all = append(all, journal.Rotated{Key: m.Key, FromAMI: m.Instance.AMI, ToAMI: goal(r.rot, m.Key), OldInstance: m.Instance.ID})
		}
	}
	return all
}

func (r *run) stepEvent(kind event.Kind, step journal.Step, took time.Duration) event.Event {
	e := r.event(kind)
	e.Step, e.Took = step, took
	if r.rot != nil && r.rot.Batch != nil {
		e.Batch, e.Members = r.rot.Batch.Number, slice.Map(arriving(r.rot.Batch, r.seen.Fleet), rotated)
	}
	return e
}

// idle reports whether a step is bookkeeping or has nothing to do, and so is not worth a line.
func (r *run) idle(step journal.Step) bool {
	b := r.rot.Batch
	switch step {
	case StepBegin, StepUndo, StepFinish:
		return true
	case StepBeforeStop, StepAfterAttach, StepAfterHealthy:
		return !slices.ContainsFunc(r.Fleet.Hooks, func(h config.Hook) bool { return string(h.Point) == string(step) })
	case StepDrain:
		return !slices.ContainsFunc(leaving(b, r.seen.Fleet), func(p posting) bool { return len(p.move.Targets) > 0 })
	case StepRelease:
		return len(leaving(b, r.seen.Fleet)) == 0
	case StepReinstate:
		return len(r.relaunched()) == len(b.Moves)
	case StepApply:
		return r.saved == nil
	case StepBake:
		return r.Fleet.Rollout.Bake == 0 || r.rot.Rollback
	case StepSweep:
		return len(b.Launches) == 0
	}
	return false
}

// announce says once that the rotation is moving.
func (r *run) announce() {
	if r.announced {
		return
	}
	r.announced = true
	kind := event.Started
	if r.resumed {
		kind = event.Resumed
	}
	e := r.event(kind)
	if e.Members = r.toCome(); r.salvaging() {
		e.Members = slice.Filter(e.Members, func(m journal.Rotated) bool { return inBatch(r.rot.Batch, m.Key) })
		e.Message = "it puts members back in service, and moves none to a new image"
	}
	r.emit(e)
}

func (r *run) warn(message string) { r.warnOf(message, nil) }

func (r *run) warnOf(message string, findings []guard.Finding) {
	e := r.event(event.Warning)
	e.Message, e.Findings = message, findings
	r.emit(e)
}

// report sends the event that closes a run.
func (r *run) report(ctx context.Context, res result) event.Event {
	if ctx.Err() == nil {
		bad := res.outcome == journal.Halted || res.outcome == journal.RolledBack || res.outcome == journal.Failed && r.opened ||
			res.outcome == journal.Interrupted && r.rot != nil && r.rot.Batch != nil
		if bad {
			res.situation = r.situation(ctx)
		}
		if res.outcome == journal.RolledBack {
			r.tellOfRejection(&res)
		}
		if r.loaded {
			r.leaveNote(ctx, res)
		}
	}
	e := r.event(event.Ended)
	e.Outcome, e.Message, e.Findings, e.Situation = res.outcome, res.message, res.findings, res.situation
	var open *journal.Rotation
	if r.opened && !r.note.Settled {
		open = r.rot
	}
	// A fleet that waits with no rotation open has nothing to resume.
	if e.Next = res.next; e.Next == "" && (res.outcome != journal.AwaitsPerson || open != nil) {
		e.Next = nextCommand(r.Fleet.Name, res.outcome, r.req, open)
	}
	if res.outcome == journal.OutsideWindow {
		if opens := r.Fleet.Calendar.NextOpen(e.Time); !opens.IsZero() {
			e.Message += "; the next window opens at " + opens.Format("2006-01-02 15:04 MST")
		}
	}
	if r.rot != nil && r.opened {
		e.Members, e.Took = r.rot.Rotated, e.Time.Sub(r.rot.Started)
	}
	r.emit(e)
	return e
}

// tellOfRejection says who is left on the image that a batch has failed on.
func (r *run) tellOfRejection(res *result) {
	target := r.rot.Target
	res.situation = append(res.situation, fmt.Sprintf("%s is rejected: publish a better image, or if it was not at fault, run `%s`",
		target, command(Now, r.Fleet.Name, Request{AMI: target})))
	if left := slice.Filter(r.seen.Fleet.Members, func(m inventory.Member) bool { return m.Instance.AMI == target }); len(left) > 0 {
		res.situation = append(res.situation, "still on that image: "+plain.List(slice.Map(left, func(m inventory.Member) string { return m.Key })))
	}
	if slices.ContainsFunc(r.rot.Rotated, func(m journal.Rotated) bool { return m.ToAMI == target }) {
		res.next = command(Rollback, r.Fleet.Name, Request{})
	}
}

// situation says which members serve and where each volume is.
func (r *run) situation(ctx context.Context) []string {
	const most = 20 // members that are in order and still get a line each
	if r.rot == nil {
		return nil
	}
	var lines []string
	if err := r.lookAtFleet(ctx); err != nil {
		lines = append(lines, "this is as last seen, since the fleet could not be read again")
	}
	moves := map[string]journal.Move{}
	for _, m := range r.seen.Fleet.Members {
		moves[m.Key] = journal.Move{Key: m.Key, Volumes: m.Attachments}
	}
	if b := r.rot.Batch; b != nil {
		for _, m := range b.Moves {
			moves[m.Key] = m
		}
	}
	var keys, volumeIDs []string
	for key, m := range moves {
		keys, volumeIDs = append(keys, key), append(volumeIDs, inventory.VolumeIDs(m.Volumes)...)
	}
	slices.SortFunc(keys, inventory.CompareKeys)
	volumes, _ := r.Cloud.Volumes(ctx, slice.Distinct(volumeIDs)) // a volume without an answer says so
	where := slice.Index(volumes, func(v inventory.Volume) string { return v.ID })

	var inOrder []string
	for _, key := range keys {
		line, serves := r.standing(moves[key], where)
		if serves && len(keys) > most {
			inOrder = append(inOrder, key)
		} else {
			lines = append(lines, line)
		}
	}
	if len(inOrder) > 0 {
		lines = append(lines, fmt.Sprintf("%s serve, each with its volumes: %s", plain.Count(len(inOrder), "member"), plain.List(inOrder)))
	}
	return lines
}

// standing describes one member.
func (r *run) standing(m journal.Move, where map[string]inventory.Volume) (line string, serves bool) {
	ids, in := inventory.VolumeIDs(m.Volumes), current(m, r.seen.Fleet)
	var beside string
	if parked, ok := r.parked(m); ok {
		original := r.seen.Fleet.Live[parked.ID]
		beside = fmt.Sprintf("; the original %s is parked and %s", parked.ID, cmp.Or(original.Power, "gone"))
		if attachmentProblem(original, ids) == "" {
			beside, in = fmt.Sprintf("; it is parked, and its new instance is %s", cmp.Or(in.ID, "absent")), original
		}
	}
	problem := cmp.Or(attachmentProblem(in, ids), r.problems[m.Key])
	if problem == "" && inBatch(r.rot.Batch, m.Key) && r.rot.Batch.Touched && m.Healthy.IsZero() {
		problem = "it has not been seen healthy yet"
	}
	switch {
	case problem == "":
		line = fmt.Sprintf("%s serves on %s (%s)", m.Key, in.ID, in.AMI)
	case !in.Alive():
		line = m.Key + " is absent: it has no instance"
	default:
		line = fmt.Sprintf("%s does not serve on %s (%s): %s", m.Key, in.ID, in.AMI, problem)
	}
	for _, id := range ids {
		switch v, ok := where[id]; {
		case !ok:
			line += "; EC2 does not say where " + id + " is"
		case len(v.Holders) == 0:
			line += "; " + id + " is safe, and attached to nothing"
		default:
			line += fmt.Sprintf("; %s is %s", id, strings.Join(slice.Map(v.Holders, func(h inventory.Holder) string { return h.Status + preposition(h) + h.InstanceID }), ", "))
		}
	}
	return line + beside, problem == ""
}

func preposition(h inventory.Holder) string {
	if h.Status == "detaching" {
		return " from "
	}
	return " to "
}
