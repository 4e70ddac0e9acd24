package decide

import (
	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/journal"
)

// Ask returns the pending request after a person has asked something of the open rotation, which may be nil.
func Ask(was journal.PendingRequest, open *journal.Rotation, verb Verb, by string) journal.PendingRequest {
	p := journal.PendingRequest{Pause: was.Pause && verb != Resume, By: by, Serial: was.Serial + 1}
	if open != nil {
		// A resume is kept only for a hold that exists: it must not lift a later halt.
		p.Rotation, p.Cancel, p.Rollback, p.Resume = open.ID, verb == Cancel, verb == Rollback, verb == Resume && open.Hold != nil
	}
	return p
}

// Pause returns the pending request after a person has paused the fleet.
func Pause(was journal.PendingRequest, by string) journal.PendingRequest {
	was.Pause, was.Resume, was.By, was.Serial = true, false, by, was.Serial+1
	return was
}

// Grant turns a resume that was left for a busy state into the request itself,
// and lifts a pause when a person asks for the fleet to move. It returns what
// is left of the pending request.
func Grant(s State) (Request, journal.PendingRequest) {
	req, pending, kept := s.Request, s.Found, journal.PendingRequest{Serial: s.Found.Serial}
	if s.Record != nil && pending.Rotation == s.Record.ID && req.Verb != Rollback && req.Verb != Cancel {
		switch {
		case pending.Cancel && req.Verb == Resume && s.Batch() != nil:
			// A rotation ends only between batches, and this is how it gets there.
			kept.Cancel, kept.Rotation, kept.By = true, pending.Rotation, pending.By
		case pending.Cancel:
			req.Verb, req.By = Cancel, pending.By
		case pending.Resume:
			req.Verb = Resume
		}
	}
	if req.Verb != Resume {
		return req, pending
	}
	return req, kept
}

// Answered returns what is pending once a run has left something in place of the
// request that it found. One that has come since then stands.
func Answered(s State, now, left journal.PendingRequest) journal.PendingRequest {
	if now.Serial != s.Found.Serial {
		return now
	}
	left.Serial = now.Serial
	return left
}

// InForce returns the pending request as a run's own request colours it.
func InForce(s State, pending journal.PendingRequest) journal.PendingRequest {
	switch {
	case s.Request.Verb == Rollback:
		return Answered(s, pending, journal.PendingRequest{}) // it lifts a pause, once it is confirmed
	case s.Request.Verb == Cancel && s.Record != nil && (!pending.Rollback || pending.Serial == s.Found.Serial):
		pending.Cancel, pending.Rollback, pending.Rotation, pending.By = true, false, s.Record.ID, s.Request.By
	}
	return pending
}

func cancelled(r *journal.Rotation, p journal.PendingRequest) bool {
	return p.Cancel && p.Rotation == r.ID
}

// yields reports whether a person's rollback waits for this run to let go of the state.
func yields(r *journal.Rotation, p journal.PendingRequest) bool {
	return p.Rollback && p.Rotation == r.ID
}

// yield offers no resume, which would overrule whoever has asked.
func yield(f config.Fleet, p journal.PendingRequest) Decision {
	d := end(journal.Paused, "held for a rollback that "+p.By+" asked for")
	d.Next = "rotatord status " + f.Name
	return d
}

func pause(p journal.PendingRequest) Decision { return end(journal.Paused, "paused by "+p.By) }

// interruption says why a batch should not go on to stop a member, if anything does.
func interruption(r *journal.Rotation, o Observed) string {
	switch p := o.Pending; {
	case o.Stopping:
		return "interrupted"
	case yields(r, p):
		return "rolled back by " + p.By
	case cancelled(r, p):
		return "cancelled by " + p.By
	case p.Pause:
		return "paused by " + p.By
	}
	return ""
}
