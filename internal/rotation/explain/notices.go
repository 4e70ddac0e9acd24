package explain

import (
	"fmt"

	"github.com/rotatord/rotatord/internal/event"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/rotation/decide"
)

// NoticeEvent tells, at the end of a tick, of an event that EC2 has scheduled.
func (r Run) NoticeEvent(n journal.Notice) event.Event {
	e := event.Event{
		Kind: event.Scheduled, Time: r.Seen.Now, Fleet: r.Fleet.Name, Notice: &n,
		Message: fmt.Sprintf("EC2 has scheduled %s for member %s (%s), from %s on.", n.Code, n.Member, n.Instance, n.NotBefore.UTC().Format(decide.Minutes)),
	}
	replace := decide.Request{Verb: decide.Replace, Members: []string{n.Member}}
	opens := r.Fleet.Calendar.NextOpen(r.Seen.Now)
	replace.Anytime = opens.IsZero() || !opens.Before(n.NotBefore)
	stands := r.Ended.Outcome != journal.OutsideWindow && r.Ended.Outcome != journal.Finished && r.Ended.Outcome != journal.UpToDate
	switch {
	case decide.Skipped(r.Fleet, n.Member):
		e.Message += " It is listed in rollout.skip, so rotatord does not replace it."
	case !decide.Forestalls(r.Fleet, n):
		e.Message += " No gate holds EC2 back. A new instance avoids it."
		e.Next = replace.Command(r.Fleet.Name)
	case stands:
		e.Message += fmt.Sprintf(" rotatord has NOT replaced it, as its run has ended as %s.", r.Ended.Outcome)
		e.Urgent, e.Next = true, "rotatord status "+r.Fleet.Name
	case replace.Anytime:
		e.Message += " No maintenance window opens before then, so rotatord will NOT replace it in time."
		e.Urgent, e.Next = true, replace.Command(r.Fleet.Name)
	default:
		e.Message += " rotatord replaces it in the window that opens at " + opens.Format(decide.Minutes) + "."
	}
	return e
}
