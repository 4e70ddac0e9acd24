package term

import (
	"cmp"
	"fmt"
	"time"

	"github.com/rotatord/rotatord/internal/event"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/journal"
)

// narrate writes the lines of an event that stay. Under a live board, the
// steps are the board's to show.
func (pg *page) narrate(e event.Event, live bool) {
	stamp := line{{e.Time.In(pg.Now().Location()).Format(time.TimeOnly), faint}, pad(1), {e.Fleet + ": ", strong}}
	say := func(s style, text string) { pg.prose(stamp, s, text) }
	switch e.Kind {
	case event.NewImage:
		say(plain, "new image "+target(e))
	case event.Started, event.Resumed:
		say(plain, opening(e))
	case event.StepStarted:
		if !live {
			say(plain, subject(e)+pg.Describe(e.Step))
		}
	case event.Waiting:
		if !live {
			say(plain, subject(e)+e.Message)
		}
	case event.BatchDone:
		for _, m := range e.Members {
			where := "is on " + m.ToAMI
			if e.Purpose != journal.ToImage {
				where = "is back"
			}
			say(plain, fmt.Sprintf("%s %s as %s (gap %s, out of service %s)", m.Key, where, m.NewInstance, measured(m.Gap), measured(m.Out)))
		}
		say(good, fmt.Sprintf("batch %d done in %s, %d of %d %s", e.Batch, took(e.Took), e.Done, e.Total, done(e.Purpose)))
	case event.BatchFailed:
		say(bad, fmt.Sprintf("batch %d failed: %s", e.Batch, e.Message))
	case event.Warning:
		if e.Message != "" {
			say(caution, "warning: "+e.Message)
		}
		if len(e.Findings) > 0 {
			pg.findings(e.Findings)
			pg.blank()
		}
	case event.Ended:
		pg.summary(e)
	}
}

func target(e event.Event) string {
	if e.TargetName == "" {
		return e.Target
	}
	return fmt.Sprintf("%s (%s)", e.Target, e.TargetName)
}

func opening(e event.Event) string {
	verb := "started"
	if e.Kind == event.Resumed {
		verb = "resumed"
	}
	members := count(len(e.Members), "member")
	work := members + " to move to " + target(e)
	switch {
	case e.Back && e.Purpose == journal.ToImage:
		return fmt.Sprintf("rollback %s %s: %s to return", e.Rotation, verb, members)
	case e.Back:
		work = "it undoes the batch in flight, if it can, and ends"
	case e.Purpose != journal.ToImage:
		work = members + " to " + string(e.Purpose)
	}
	return fmt.Sprintf("%s %s %s: %s", noun(e.Purpose), e.Rotation, verb, cmp.Or(e.Message, work))
}

func subject(e event.Event) string {
	switch {
	case e.Batch == 0:
		return ""
	case len(e.Members) == 0:
		return fmt.Sprintf("batch %d: ", e.Batch)
	}
	return fmt.Sprintf("batch %d (%s): ", e.Batch, some(keys(e.Members)))
}

// summary closes a run. The details come first and the verdict and the next
// command last, since the end is what a tired reader looks at.
func (pg *page) summary(e event.Event) {
	if len(e.Members) > 0 {
		pg.blank()
		pg.moved(e.Members)
	}
	pg.findings(e.Findings)
	if len(e.Members)+len(e.Findings) > 0 {
		pg.blank()
	}

	head := line{{e.Fleet + ": ", strong}, verdict(e.Outcome)}
	if e.Outcome == journal.UpToDate && (e.Target == "" || len(e.Situation) > 0) {
		head[1] = span{"nothing to do", plain} // which is less than to say that every member runs what it should
	}
	if e.Total > 0 && e.Rotation != "" {
		head = head.then(span{fmt.Sprintf(", %d of %s %s", e.Done, count(e.Total, "member"), done(e.Purpose)), plain})
		if e.Took > 0 {
			head = head.then(span{" in " + took(e.Took), plain})
		}
	}
	pg.add(head...)
	if e.Outcome == journal.Refused && len(guard.Errors(e.Findings)) > 0 {
		e.Message = "nothing was changed" // the message would only repeat the first error
	}
	if e.Message != "" {
		pg.prose(line{pad(2)}, plain, e.Message)
	}
	if len(e.Situation) > 0 {
		pg.blank()
		pg.add(pad(2), span{"Where things stand", strong})
		for _, fact := range e.Situation {
			pg.prose(line{pad(2), {"- ", faint}}, plain, fact)
		}
	}
	pg.next(e.Next)
}

func (pg *page) next(command string) {
	if command != "" {
		pg.blank()
		pg.add(pad(2), span{"Next: ", strong}, span{pg.withFlags(command), accent})
	}
}

func (pg *page) moved(members []journal.Rotated) {
	rows := make([]line, len(members))
	for i, m := range members {
		rows[i] = line{{m.Key, strong}, {m.NewInstance, plain}, {m.ToAMI, plain}, {measured(m.Gap), plain}, {measured(m.Out), plain}}
	}
	pg.table([]string{"MEMBER", "INSTANCE", "AMI", "GAP", "OUT"}, rows)
	pg.prose(line{pad(2)}, faint, "GAP: from the stop until its volumes were back. OUT: from drain to healthy.")
}
