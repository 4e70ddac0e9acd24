package decide

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/image"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/slice"
	"github.com/rotatord/rotatord/internal/tfvars"
)

// Advance returns the state that some facts lead to, and leaves the given one
// as it was. Every change to a record is in this file.
func Advance(s State, facts ...Fact) State {
	s.Record = writable(s.Record)
	for _, fact := range facts {
		fact.apply(&s)
	}
	return s
}

// writable copies all of a record that a fact changes in place. Facts replace the rest whole.
func writable(r *journal.Rotation) *journal.Rotation {
	if r == nil {
		return nil
	}
	r = new(*r)
	if r.Batch != nil {
		r.Batch = new(*r.Batch)
		r.Batch.Moves = slices.Clone(r.Batch.Moves)
	}
	return r
}

func eachMove(s *State, change func(*journal.Move)) {
	for i := range s.Record.Batch.Moves {
		change(&s.Record.Batch.Moves[i])
	}
}

func moveOf(s *State, key string) *journal.Move {
	moves := s.Record.Batch.Moves
	return &moves[slices.IndexFunc(moves, func(m journal.Move) bool { return m.Key == key })]
}

// once keeps the first time at which something happened, however often its step is repeated.
func once(when *time.Time, at time.Time) {
	if when.IsZero() {
		*when = at
	}
}

func (d Intended) apply(s *State) {
	switch b := s.Record.Batch; {
	case d.Step == StepWrite:
		s.Record.Writing, s.Record.Unproven = new(journal.Values(d.Values)), true
	case b != nil && slices.Contains(courseOf(b).steps, d.Step):
		if b.Doing = d.Step; d.Step == StepDrain {
			b.Touched, b.Away = true, true
		}
	}
}

func (Saved) apply(s *State)     { s.Opened = true }
func (Announced) apply(s *State) { s.Announced = true }
func (Changing) apply(s *State)  { s.Changed = true }
func (e Ended) apply(s *State)   { s.Ended = new(Ending(e)) }

func (left Restored) apply(s *State) {
	e := *s.Ended
	e.Situation = slices.Concat(e.Situation, left)
	s.Ended, s.Restored = &e, true
}

func (d Done) apply(s *State) {
	step, b := journal.Step(d), s.Batch()
	s.Looked = step == StepLook || s.Looked && steps[step].role == steers
	if steps[step].role != steers {
		s.Woken = ""
	}
	switch step {
	case StepAdmit:
		s.Admitted = true
	case StepLook, StepAsk, StepConfirm, StepRescue, StepBeforeRotation, StepRestore:
	case StepReject:
		s.Rejected = true
	case StepRetry:
		s.Failure, s.Retries = nil, s.Retries+1
	case StepOvertake:
		s.Failure, s.StaleWrites = nil, s.StaleWrites+1
		if b != nil && b.Undo == "" && b.Done == "" && !b.Touched {
			s.Record.Batch = nil // nothing is under way yet, so the new code can still go through the checks
		}
	case StepUndo:
		s.Failure, s.Retries = nil, 0
	default:
		if b != nil && b.Doing == step {
			b.Done = step
		}
		if step == StepAfterAttach {
			b.Away, b.Hooked = false, false
		}
		// Steps are repeated on the way to one that failed, so only passing that one counts.
		if b == nil || courseOf(b).reached(step, courseOf(b).commit) || step == StepLaunch || step == StepBegin {
			s.Retries = 0
		}
	}
}

func (x Failure) apply(s *State) {
	s.Ready, s.Looked, s.Woken = false, false, ""
	switch earlier := s.Failure; {
	case x.Kind == Woken && earlier == nil:
		s.Woken = x.Step
		return
	case earlier == nil || x.Kind == Killed || x.Kind == Declined:
	case x.Step == StepLook:
		x.Err = errors.Join(earlier.Err, x.Err)
	default:
		x.Err, x.unanswerable = fmt.Errorf("%w; %s failed too: %w", earlier.Err, Describe(x.Step), x.Err), true
	}
	s.Failure = &x
}

func (l Loaded) apply(s *State) {
	s.Record, s.LastSeen, s.Damage = writable(l.Record), l.LastSeen, l.Damage
	if !s.Changed {
		s.Found = l.Pending
	}
	s.Loaded, s.Opened, s.Resumed = true, l.Record != nil, l.Record != nil
	if l.Damage != "" {
		s.LastSeen.Settled = false
	}
}

func (g Granted) apply(s *State)    { s.Request = Request(g) }
func (n Remembered) apply(s *State) { s.LastSeen = journal.LastSeen(n) }
func (p Prepared) apply(s *State)   { s.Preparations = journal.Preparations(p) }
func (Confirmed) apply(s *State)    { s.Confirmed = true }
func (c chose) apply(s *State)      { s.Target, s.Choice = c.target, c.choice }
func (n Named) apply(s *State)      { s.Target = image.Image(n) }
func (proposes) apply(s *State)     { s.Proposes = true }
func (e idle) apply(s *State)       { s.Idle = new(Ending(e)) }
func (l Lacking) apply(s *State)    { s.Lacking = bool(l) }
func (approved) apply(s *State)     { s.Record.Approved = true }
func (unheld) apply(s *State)       { s.Record.Hold = nil }

func (h endsAs) apply(s *State) { s.Record.Ending = new(journal.Hold(h)) }

func (v accepted) apply(s *State) { s.Record.Written = journal.Values(v) }

func (d drafted) apply(s *State) { s.Record = writable(d.record) }

func (t tookOver) apply(s *State) {
	open := s.Record
	s.Record, s.Opened, s.Resumed = writable(t.rollback), false, false
	r := s.Record
	r.Baseline, r.Rehearsed, r.StaleOutputs = open.Baseline, open.Rehearsed, open.StaleOutputs
	r.Written, r.Writing, r.Published, r.Unproven = open.Written, open.Writing, open.Published, open.Unproven
	r.Batch, r.Disposable, r.LockIDs, r.Roster = open.Batch, open.Disposable, open.LockIDs, open.Roster
	s.Superseded = &t.superseded
}

func (joinsRollback) apply(s *State) {
	s.Record.From = maps.Clone(s.Record.From)
	eachMove(s, func(m *journal.Move) { s.Record.From[m.Key] = m.FromAMI })
}

func (done rewound) apply(s *State) {
	s.Record.Batch.Done, s.Record.Batch.BakeUntil = journal.Step(done), time.Time{}
}

func (members homed) apply(s *State) {
	for _, m := range members {
		move := moveOf(s, m.Key)
		move.FromAMI, move.ToAMI = m.Instance.AMI, m.Instance.AMI
	}
}

func (limited) apply(s *State) {
	r, req := s.Record, s.Request
	r.Only, r.Until, r.Anytime = req.Members, nil, req.Anytime || r.Restore != nil
	if req.Batches != nil {
		r.Until = new(r.Batches + *req.Batches)
	}
}

func (moved abandoned) apply(s *State) {
	// A cancel asks no cluster, which may know a member by any address that it had in the batch.
	s.LastSeen.Members = slice.Map(s.LastSeen.Members, func(m journal.SeenMember) journal.SeenMember {
		if i := slices.IndexFunc(s.Record.Batch.Moves, func(move journal.Move) bool { return move.Key == m.Key }); i >= 0 {
			m.Addresses = slice.Distinct(slices.Concat(m.Addresses, s.Record.Batch.Moves[i].Node.Addresses))
		}
		return m
	})
	s.Record.Rotated, s.Record.Batch = slices.Concat(s.Record.Rotated, moved), nil
}

func (v Read) apply(s *State) {
	r, values := s.Record, tfvars.Values(v)
	if r.Writing != nil && r.Writing.Equal(values) {
		r.Written, r.Writing = journal.Values(v), nil
	}
	if r.Published != nil && r.Published.Equal(values) {
		r.Written = journal.Values(v)
	}
}

func (ok Synced) apply(s *State)     { s.Synced = bool(ok) }
func (FilesChanged) apply(s *State)  { s.Cleared, s.Staged = false, tfvars.Values{} }
func (v Unpublished) apply(s *State) { s.Record.Published = new(journal.Values(v)) }
func (Published) apply(s *State)     { s.Record.Published = nil }

func (w Wrote) apply(s *State) {
	s.Record.Written, s.Record.Writing, s.StaleWrites = journal.Values(w.To), nil, 0
	if !w.Urgent {
		s.Record.Published = nil
	}
}

func (stale StaleOutputs) apply(s *State) { s.Record.StaleOutputs = bool(stale) }
func (c Cleared) apply(s *State) {
	s.Cleared, s.Staged = true, c.Staged
	s.Record.Disposable, s.Record.Roster = c.Disposable, c.Roster
}

func (all Outdated) apply(s *State) {
	r := s.Record
	r.Outdated, r.Marked = all, maps.Clone(r.Marked)
	changed := slice.Index(Changed(all), func(m journal.Outdated) string { return m.Key })
	for key, mark := range r.Marked {
		if _, differs := changed[key]; mark.Reason == journal.OnRequest || mark.Reason == journal.ForCode {
			if mark.Reason = journal.OnRequest; differs {
				mark.Reason = journal.ForCode
			}
			r.Marked[key] = mark
		}
	}
}

func (swaps Made) apply(s *State) {
	eachMove(s, func(m *journal.Move) { m.Swaps = swaps })
	if r := s.Record; r.Restore != nil { // an attempt after an undo takes the same volumes
		r.Restore = new(*r.Restore)
		r.Restore.Swaps = swaps
	}
}

func (f Foreseen) apply(s *State)  { s.Record.Baseline, s.Record.Rehearsed = f.Baseline, f.Rehearsed }
func (r Rehearsed) apply(s *State) { s.Record.Batch.Changes = journal.Changes(r) }
func (Ready) apply(s *State)       { s.Ready = true }
func (Proven) apply(s *State)      { s.Record.Unproven = false }
func (l Locks) apply(s *State)     { s.Record.LockIDs = l }
func (l Launches) apply(s *State)  { s.Record.Batch.Launches = l }

func (l Last) apply(s *State) { s.Last = l }
func (k Sick) apply(s *State) { s.Sick = k }
func (Gated) apply(s *State)  { s.Gated = true }

func (b Began) apply(s *State) {
	b.Moves = slices.Clone(b.Moves)
	s.Record.Batch, s.Gated = new(journal.Batch(b)), false
}

func (d Draining) apply(s *State) {
	eachMove(s, func(m *journal.Move) { once(&m.Out, d.At) })
	for _, member := range d.Members {
		m := moveOf(s, member.Key)
		m.Targets = slices.Concat(m.Targets, slice.Filter(d.Registered[member.Instance.ID], func(t inventory.Target) bool { return !t.Draining && !Listed(m.Targets, t) }))
	}
}

func (stop Stopping) apply(s *State) {
	for _, member := range stop.Members {
		m := moveOf(s, member.Key)
		if m.Attached = (time.Time{}); member.Instance.ID == m.Original {
			once(&m.Stopped, stop.At)
		}
	}
}

func (a Attached) apply(s *State) {
	m := moveOf(s, a.Member.Key)
	m.Joined = a.Member.Instance.ID
	once(&m.Attached, a.At)
	mayBeKnownAs(m, a.Member.Instance.PrivateIP)
}

// mayBeKnownAs is for an undo, which has to know every address that the cluster may have been given.
func mayBeKnownAs(m *journal.Move, address string) {
	if len(m.Node.Addresses) > 0 && address != "" {
		m.Node.Addresses = slice.Distinct(append(slices.Clip(m.Node.Addresses), address))
	}
}

func (raised Raised) apply(s *State) {
	for key, how := range raised {
		moveOf(s, key).Node.Raised = how
	}
}

func (originals Reinstated) apply(s *State) {
	for _, m := range originals {
		moveOf(s, m.Key).Stopped = time.Time{}
	}
	if b := s.Record.Batch; len(originals) == len(b.Moves) {
		b.Away = false
	}
}

func (r Rescued) apply(s *State) {
	s.Parting = &r.Then
	stopped := slice.Filter(r.Members, func(m BatchMember) bool { return m.Instance.ID == m.Original && !m.Stopped.IsZero() })
	if len(stopped) > 0 {
		s.Record.VainStops++
	}
	Reinstated(stopped).apply(s)
	if b := s.Record.Batch; len(r.Members) == len(b.Moves) {
		b.Away, b.Hooked = false, false
	}
}

func (out OutAlready) apply(s *State)  { s.Record.Batch.OutAlready = bool(out) }
func (spent HookSpent) apply(s *State) { s.HookSpent = bool(spent) }
func (Hooking) apply(s *State)         { s.Record.Batch.Hooked, s.HookSpent = true, false }
func (until Baking) apply(s *State)    { s.Record.Batch.BakeUntil = time.Time(until) }
func (Closed) apply(s *State)          { s.Closed = true }

func (at Healthy) apply(s *State) {
	eachMove(s, func(m *journal.Move) { m.Healthy = time.Time(at) })
}

func (OriginalGone) apply(s *State) { s.Record.Batch.Touched = true }

func (Unparked) apply(s *State) {
	b := s.Record.Batch
	b.Strategy, b.Doing, b.Done, b.Hooked, s.Ready = string(config.Replace), "", "", false, false
}

func (t Turned) apply(s *State) {
	r, b := s.Record, s.Record.Batch
	switch t.Outcome {
	case "":
	case journal.Failed:
		s.Setback = &t.Ending
	default:
		r.Ending, s.Findings = &journal.Hold{Outcome: t.Outcome, Reason: t.Reason, Since: t.At}, t.Findings
	}
	// A crash during the stop may have kept its time out of the journal. And
	// before_stop may have stopped the service, unless its only run has failed.
	hookFailed := s.Failure != nil && s.Failure.Step == StepBeforeStop && len(b.Moves) == 1
	if b.Hooked && !hookFailed || courseOf(b).reached(b.Doing, StepBeforeStop) && b.Doing != StepBeforeStop {
		eachMove(s, func(m *journal.Move) { once(&m.Stopped, t.At) })
	}
	if AnyStopped(b) {
		r.VainStops++
	}
	s.Unspared = s.Failure != nil && s.Failure.aboutHealth()
	for _, m := range t.Members {
		mayBeKnownAs(moveOf(s, m.Key), m.Instance.PrivateIP) // by a rescue, which may have saved nothing
		if len(m.Swaps) > 0 && m.Instance.ID != m.Original { // its AMI cannot tell that it has to go
			moveOf(s, m.Key).Discarded = m.Instance.ID
		}
	}
	b.Undo, b.Doing, b.Done, s.Ready = t.Reason, "", "", false
	b.Hooked, b.OutAlready = false, false // other instances leave now
}

func (members Finished) apply(s *State) {
	r := s.Record
	if s.Mending() && s.LastSeen.Trail == nil {
		s.Ungrouped = BatchKeys(r.Batch)
	}
	switch {
	case r.Batch.Mends && r.Purpose == journal.ToReplace:
		launched := slice.Filter(members, func(m journal.Rotated) bool { return m.NewInstance != "" })
		r.Batches, r.Rotated = r.Batches+1, slices.Concat(r.Rotated, launched)
	case r.Batch.Undo != "":
		r.Undone++
	default:
		r.Batches, r.VainStops, r.Rotated = r.Batches+1, 0, slices.Concat(r.Rotated, members)
	}
	r.Batch, r.Unproven = nil, true
	s.Moved, s.Synced, s.Ready = true, false, false
}

func (h Held) apply(s *State) {
	r := s.Record
	if r.Ending != nil && r.Ending.Outcome == journal.Halted && r.Batch == nil {
		r.Ending = nil // it is the hold now, and a resume goes on past it
	}
	r.Hold = new(journal.Hold(h))
}
