package rotation

import (
	"strconv"

	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/shell"
)

// nextCommand returns what a person would run after an outcome. Where that is
// to try again, it asks for what was asked and no more: a plain `rotate now`
// would lift a limit, go to another image, or go forward after a rollback.
func nextCommand(fleet string, outcome journal.Outcome, req Request, open *journal.Rotation) string {
	if open != nil {
		req.AMI, req.Anytime, req.Batches = "", open.Anytime, nil
		if len(open.Only) > 0 {
			req.Members = open.Only
		}
		if open.Until != nil {
			req.Batches = new(max(*open.Until-open.Batches, 0))
		}
		if open.Rollback && req.Verb != Cancel {
			req.Verb = Rollback
		}
	}
	forward := req.Verb != Rollback && req.Verb != Cancel
	switch outcome {
	case journal.Halted, journal.AwaitsPerson, journal.Paused, journal.NeedsApproval:
		return command(Resume, fleet, Request{})
	case journal.Limited, journal.Staged:
		return command(Now, fleet, Request{AMI: req.AMI})
	case journal.Interrupted, journal.Failed, journal.InReview, journal.OutsideWindow:
		if !forward || req.Verb == Resume {
			return command(req.Verb, fleet, Request{})
		}
		return command(Now, fleet, req)
	case journal.Refused:
		if req.Anytime = false; forward {
			return command("plan", fleet, req)
		}
		return "rotatord status " + fleet
	case journal.RolledBack:
		return "rotatord status " + fleet
	}
	return ""
}

// command writes a request as it is typed.
func command(verb Verb, fleet string, req Request) string {
	words := []string{"rotate", string(verb), fleet}
	if req.AMI != "" {
		words = append(words, "--ami", req.AMI)
	}
	for _, key := range req.Members {
		words = append(words, "--member", key)
	}
	if req.Batches != nil {
		words = append(words, "--batches", strconv.Itoa(*req.Batches))
	}
	if req.Anytime {
		words = append(words, "--anytime")
	}
	return shell.Line(words...)
}
