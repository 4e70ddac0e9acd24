package rotation

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rotatord/rotatord/internal/event"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/slice"
)

// begin records what a batch's members have now, which is what an undo restores.
func (r *run) begin(ctx context.Context, members []inventory.Member) error {
	targets, err := r.Cloud.Targets(ctx, slice.Map(members, func(m inventory.Member) inventory.Instance { return m.Instance }))
	if err != nil {
		return fmt.Errorf("listing target groups: %w", err)
	}
	r.rot.Batch = &journal.Batch{
		Number: r.rot.Batches + 1, Strategy: string(r.Fleet.Rollout.Strategy), Started: r.Clock.Now(),
		Sick: slices.Contains(r.seen.Sick, members[0].Key),
		Moves: slice.Map(members, func(m inventory.Member) journal.Move {
			return journal.Move{
				Key: m.Key, Address: m.Address, FromAMI: m.Instance.AMI, ToAMI: goal(r.rot, m.Key),
				Original: m.Instance.ID, OriginalIP: m.Instance.PrivateIP, Volumes: m.Attachments,
				Targets: slice.Filter(targets[m.Instance.ID], func(t inventory.Target) bool { return !t.Draining }),
			}
		}),
	}
	r.seen.Gated = false
	return nil
}

// finish closes the batch in flight.
func (r *run) finish() {
	rot, b := r.rot, r.rot.Batch
	done := r.stepEvent(event.BatchDone, "", r.Clock.Now().Sub(b.Started))
	rot.Batch, rot.Unproven, r.synced = nil, true, false
	r.dropPlan()
	if b.Undo != "" {
		rot.Undone++
		return
	}
	rot.Batches, rot.VainStops = rot.Batches+1, 0
	rot.Rotated = append(rot.Rotated, done.Members...)
	done.Done = len(rot.Rotated)
	r.emit(done)
}

func rotated(p posting) journal.Rotated {
	m := p.move
	out := journal.Rotated{Key: m.Key, FromAMI: m.FromAMI, ToAMI: m.ToAMI, OldInstance: m.Original, Gap: span(m.Stopped, m.Attached), Out: span(m.Out, m.Healthy)}
	if p.instance.ID != m.Original {
		out.NewInstance = p.instance.ID
	}
	return out
}

// span is zero unless both ends are known.
func span(from, to time.Time) time.Duration {
	if from.IsZero() || to.Before(from) {
		return 0
	}
	return to.Sub(from)
}

// end saves how a run ends: a rotation is closed, held, or left to be continued.
func (r *run) end(ctx context.Context, res result) result {
	rot := r.rot
	if res.outcome == journal.Limited && rot.Batches == 0 && len(rot.Only) == 0 {
		// No member has moved, so there is no reason to hold the fleet to this target.
		res.outcome, res.message = journal.Staged, fmt.Sprintf("new members get %s, and the others stay as they are", rot.Target)
	}
	if rot.Ending != nil && rot.Ending.Outcome == res.outcome && rot.Batch == nil {
		res.findings = append(res.findings, r.findings...)
	}

	if !edited(rot, r.seen.Values) && wanted(r.Fleet, rot, r.seen).Equal(r.seen.Values) {
		if err := r.publish(ctx); err != nil {
			r.warn(err.Error())
		}
	}

	var err error
	switch res.outcome {
	case journal.Failed, journal.Interrupted:
		if r.opened {
			err = r.save(ctx)
		}
	case journal.Limited, journal.Paused, journal.NeedsApproval, journal.OutsideWindow, journal.Halted:
		if rot.Ending != nil && rot.Ending.Outcome == journal.Halted && rot.Batch == nil {
			rot.Ending = nil // it is the hold now, and a resume goes on past it
		}
		rot.Hold = &journal.Hold{Outcome: res.outcome, Reason: res.message, Since: r.Clock.Now()}
		err = r.save(ctx)
	default:
		err = r.close(ctx, res)
	}
	if err != nil {
		res.message = fmt.Sprintf("%s (%s), but that could not be recorded: %v", res.outcome, res.message, err)
		res.outcome = journal.Failed
	}
	return res
}

// close moves the rotation from the journal to the history. Each part is safe
// to repeat, and the journal goes last.
func (r *run) close(ctx context.Context, res result) error {
	if res.outcome == journal.Finished {
		if err := r.setRejected(ctx, r.rot.Target, ""); err != nil {
			return err
		}
		r.prune(ctx)
	}
	r.proposeRevert(ctx)
	if err := r.Journal.Record(ctx, r.entry(res)); err != nil {
		return err
	}
	if err := r.Journal.Save(ctx, nil); err != nil {
		return err
	}
	r.note.Settled = true
	return r.Journal.SetLastSeen(ctx, r.note)
}

func (r *run) entry(res result) journal.Entry {
	rot := r.rot
	return journal.Entry{
		ID: rot.ID, Target: rot.Target, Previous: rot.Previous, By: rot.By, Started: rot.Started, Ended: r.Clock.Now(),
		Outcome: res.outcome, Reason: res.message, Rotated: rot.Rotated,
	}
}
