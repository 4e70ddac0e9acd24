package decide

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/image"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/plain"
	"github.com/rotatord/rotatord/internal/slice"
)

// A replacement is a rotation without a target. Its members are due by their marks, and keep their AMIs.

func replacement(members []inventory.Member, reason journal.Reason) journal.Rotation {
	r := journal.Rotation{Purpose: journal.ToReplace, Marked: map[string]journal.Mark{}}
	for _, m := range members {
		r.Marked[m.Key] = journal.Mark{Reason: reason, Instance: m.Instance.ID}
	}
	return r
}

// openReplacement opens the one that a person asks for. If some of its members lack
// their instance or a volume, its first batch mends those, whatever the rest waits for.
func (a *admission) openReplacement() error {
	everyone, err := Everyone(a.s, a.o)
	if err != nil {
		return err
	}
	a.learn(Lacking(len(everyone) > len(a.o.Fleet.Members)))
	members := named(a.f, a.s.Request, everyone)
	r := replacement(members, journal.OnRequest)
	r.Approved = a.s.Request.IgnoreHealth // the resume that approves could not say that again
	if broken := slice.Filter(members, func(m inventory.Member) bool { return IsBroken(m) || unlisted(m, a.o.Fleet) }); len(broken) > 0 {
		err = a.mendFirst(r, broken)
	} else {
		a.learn(drafted{draft(a.s, a.o, r)})
	}
	if err = cmp.Or(err, checkNames(a.f, a.s, a.o)); err != nil {
		return err
	}
	if a.learn(limited{}); len(members) == 0 {
		a.learn(idle{Outcome: journal.UpToDate, Reason: "every member is listed in rollout.skip"})
	}
	return nil
}

// named returns the members that a request is about.
func named(f config.Fleet, req Request, members []inventory.Member) []inventory.Member {
	keys := slice.Set(req.Members)
	return slice.Filter(members, func(m inventory.Member) bool { return !Skipped(f, m.Key) && (len(keys) == 0 || keys[m.Key]) })
}

func (a *admission) mendFirst(r journal.Rotation, broken []inventory.Member) error {
	ran := func(m inventory.Member) string {
		return cmp.Or(m.Instance.AMI, lastAMI(a.s, m.Key), a.o.Values.AMI(m.Key))
	}
	// With one variable an apply can launch only one AMI. The others' turn comes next.
	broken = slice.Filter(broken, func(m inventory.Member) bool { return hasPins(a.f) || ran(m) == ran(broken[0]) })
	if err := a.o.needImages(slice.Map(broken, ran)...); err != nil {
		return err
	}
	b, err := a.mendBatch(broken)
	if err != nil {
		return err
	}
	for i, m := range broken {
		if !m.Instance.Alive() && a.o.Images[ran(m)].State != image.Available {
			return Refusal{{
				Name: guard.ImageUnavailable, Address: m.Address,
				Cause:   fmt.Sprintf("member %s has no instance, and ran %s, which can no longer be launched", m.Key, ran(m)),
				Fix:     "Bring it back on the AMI that tfvars gives it, after you have taken out its pin if it has one",
				Snippet: Request{Verb: Now, Members: []string{m.Key}}.Command(a.f.Name),
			}}
		}
		b.Moves[i].FromAMI, b.Moves[i].ToAMI, b.Moves[i].Reason = ran(m), ran(m), journal.OnRequest
	}
	if err := a.mend(r, b); err != nil {
		return err
	}
	a.learn(OutdatedIn(a.s.Record, a.o, a.o.Plain.Plan))
	return nil
}

// conflict refuses a request that the open rotation is no answer to.
func conflict(f config.Fleet, s State, o Observed) error {
	r, req := s.Record, s.Request
	what, finish := "", Resume
	switch {
	case s.Mending(): // it ends first, and the request is then taken anew
	case r.Purpose == journal.ToImage && req.AMI != "" && (req.AMI != r.Target || r.Rollback):
		what, finish = fmt.Sprintf("its target %s is fixed", r.Target), Now
	case r.Purpose == journal.ToImage && req.Verb.purpose() != journal.ToImage:
		what = "it is about the image " + r.Target
	case r.Purpose == journal.ToImage:
	case req.AMI != "", req.Verb == Now && len(req.Members) > 0,
		req.Verb.purpose() != journal.ToImage && !covers(f, r, req, o.Fleet):
		what = fmt.Sprintf("it is to %s %s", r.Purpose, plain.List(sortedKeys(r.Marked)))
		if r.Restore != nil {
			what += " from " + r.Restore.Set
		} else if len(r.Rotated) > 0 {
			what += ", and is done with " + plain.List(slice.Map(r.Rotated, func(m journal.Rotated) string { return m.Key }))
		}
	}
	if what == "" {
		return nil
	}
	return Refusal{{
		Name:  guard.RotationOpen,
		Cause: fmt.Sprintf("rotation %s is still open, and %s", r.ID, what),
		Fix:   fmt.Sprintf("Finish it with `%s`, or end it with `%s`", finish.Command(f.Name), Cancel.Command(f.Name)),
	}}
}

// covers reports whether a replacement or a restore does all that a request for one asks.
func covers(f config.Fleet, r *journal.Rotation, req Request, fleet inventory.Fleet) bool {
	marked := func(key string) bool { return r.Marked[key].Reason != "" }
	left := func(key string) bool {
		m, _ := fleet.Member(key)
		return InBatch(r.Batch, key) || DueFor(r, m) != ""
	}
	// The command that began it may name some that are done. To name only those is to ask for them again.
	if len(req.Members) > 0 && !slices.ContainsFunc(req.Members, left) && slices.ContainsFunc(sortedKeys(r.Marked), left) {
		return false
	}
	return req.Verb.purpose() == r.Purpose && slice.All(req.Members, marked) && slice.All(keysOf(named(f, req, fleet.Members)), marked) &&
		(req.Set == "" || r.Restore != nil && req.Set == r.Restore.Set)
}

// turnBack is the rollback of a replacement or a restore: it undoes the batch in flight, and ends there.
func (a *admission) turnBack() error {
	r, b, reason := a.s.Record, a.s.Batch(), "rolled back by "+a.s.Request.By
	switch {
	case b == nil && r.Ending != nil, b != nil && b.Undo != "" && !b.Mends:
	case b == nil, b.Mends, r.Restore == nil && (!hasWayBack(b, a.o.Fleet) || courseOf(b).reached(b.Done, StepBake)):
		return Refusal{{
			Name:    guard.RollbackImpossible,
			Cause:   fmt.Sprintf("rotation %s is to %s %s, and has no batch in flight that could get its originals back; rotatord reverts no code", r.ID, r.Purpose, plain.List(sortedKeys(r.Marked))),
			Fix:     "End it. To take a change of code back, then revert that and replace the members that have it",
			Snippet: Cancel.Command(a.f.Name),
		}}
	default:
		// A restore that turned back and then met the gate would leave the state at odds with its member.
		err := mayUndo(a.f, a.s, a.o)
		if blocked, ok := errors.AsType[*Blocked](err); ok {
			err = Refusal{{Name: guard.MemberUnhealthy, Cause: "going back would stop a member that may be serving: " + blocked.Reason, Fix: "Repair that first" + plain.When(blocked.Rule.AboutHealth(), orRegardless)}}
		}
		if err != nil {
			return err
		}
		a.learn(Turn(b, a.o, Ending{Reason: reason}))
	}
	a.learn(endsAs{Outcome: journal.Cancelled, Reason: reason, Since: a.o.Now})
	return a.reopen()
}

// hasWayBack reports whether an undo needs no launch, which would only come from the same code again.
func hasWayBack(b *journal.Batch, fleet inventory.Fleet) bool {
	return !b.Touched || Parks(b) || intact(b, fleet)
}

// orRegardless is never a command to paste: run blindly, that takes a second member down.
const orRegardless = ". If the service is down anyway, or can lose another member, add --ignore-health"

// warnOfLaterRotations tells whoever rolls an image back that this is not what happened last.
func (a *admission) warnOfLaterRotations(history []journal.Entry, image journal.Entry) {
	if i := slices.IndexFunc(history, func(e journal.Entry) bool { return e.Purpose != journal.ToImage && e.Started.After(image.Ended) }); i >= 0 {
		a.Warnings = append(a.Warnings, fmt.Sprintf("a rollback leaves the image %s; it takes back no replacement or restore, such as %s", image.Target, history[i].ID))
	}
}
