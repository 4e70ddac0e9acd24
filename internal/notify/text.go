package notify

import (
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/rotatord/rotatord/internal/event"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/plain"
)

// These limits, in bytes after escaping, add up to less than the 4,000
// characters that chat.update accepts.
const (
	maxName    = 120
	maxCommand = 300
	maxMessage = 900
	maxList    = 650
)

var outcomes = map[journal.Outcome]struct{ emoji, words string }{
	journal.Finished:      {"white_check_mark", "rotation finished"},
	journal.Staged:        {"pushpin", "new image staged"},
	journal.RolledBack:    {"rewind", "batch failed and was rolled back"},
	journal.Reverted:      {"rewind", "rolled back on request"},
	journal.Cancelled:     {"black_square_for_stop", "rotation cancelled"},
	journal.Limited:       {"double_vertical_bar", "stopped at the limit asked for"},
	journal.Paused:        {"double_vertical_bar", "rotation paused"},
	journal.NeedsApproval: {"raised_hand", "approval needed"},
	journal.OutsideWindow: {"clock3", "waiting for a maintenance window"},
	journal.Halted:        {"rotating_light", "rotation halted and needs a person"},
	journal.AwaitsPerson:  {"rotating_light", "a person is needed"},
	journal.Refused:       {"no_entry", "rotation refused"},
	journal.InReview:      {"eyes", "waiting for a review"},
	journal.Interrupted:   {"double_vertical_bar", "rotation interrupted"},
	journal.Failed:        {"x", "run failed"},
}

// purposes words a rotation by what it is for.
var purposes = map[journal.Purpose]struct{ noun, doing, done string }{
	journal.ToImage:   {"rotation", "rotating", "moved"},
	journal.ToReplace: {"replacement", "replacing members", "replaced"},
	journal.ToRestore: {"restore", "restoring a member", "restored"},
}

// report is the whole of an event.
func report(e event.Event) string {
	if e.Kind == event.Scheduled {
		return scheduled(e)
	}
	var findings []string
	for _, f := range e.Findings {
		findings = append(findings, f.String())
	}
	return lines(headline(e), images(e), tally(e), quote(e.Message), block(members(e)), block(findings), block(e.Situation), next(e))
}

func scheduled(e event.Event) string {
	head := title("calendar", e.Fleet, "EC2 has scheduled an event")
	if e.Urgent {
		head = title("rotating_light", e.Fleet, "a member will not be replaced in time, and needs a person")
	}
	n := e.Notice
	facts := fmt.Sprintf("%s (%s): %s from %s", code(n.Member, maxName), code(n.Instance, maxName), code(n.Code, maxName), n.NotBefore.UTC().Format("2006-01-02 15:04 MST"))
	return lines(head, facts, quote(e.Message), next(e))
}

// overview is a rotation's message as of an event. The rest goes in its thread.
func overview(e event.Event) string {
	if e.Kind == event.Ended {
		// A restore's situation names the volumes that are kept, which somebody has to delete one day.
		kept := plain.When(e.Purpose == journal.ToRestore, block(e.Situation))
		return lines(headline(e), images(e), tally(e), quote(e.Message), kept, next(e))
	}
	doing := purposes[e.Purpose].doing
	switch {
	case e.Kind == event.BatchFailed:
		doing = fmt.Sprintf("batch %d failed", e.Batch)
	case e.Back:
		doing = "rolling back"
	}
	e.Took = 0 // A batch's, which would read as the rotation's.
	return lines(title("arrows_counterclockwise", e.Fleet, doing), images(e), tally(e))
}

func headline(e event.Event) string {
	subject := purposes[e.Purpose].noun
	if e.Back {
		subject = "rollback"
	}
	switch e.Kind {
	case event.NewImage:
		return title("new", e.Fleet, "new image")
	case event.Started:
		return title("arrows_counterclockwise", e.Fleet, subject+" started")
	case event.Resumed:
		return title("arrows_counterclockwise", e.Fleet, subject+" resumed")
	case event.BatchDone:
		return title("heavy_check_mark", e.Fleet, fmt.Sprintf("batch %d done", e.Batch))
	case event.BatchFailed:
		return title("x", e.Fleet, fmt.Sprintf("batch %d failed", e.Batch))
	case event.Warning:
		return title("warning", e.Fleet, "warning")
	}
	if o, ok := outcomes[e.Outcome]; ok {
		return title(o.emoji, e.Fleet, strings.Replace(o.words, "rotation", purposes[e.Purpose].noun, 1))
	}
	return title("information_source", e.Fleet, string(e.Outcome))
}

func title(emoji, fleet, words string) string {
	return fmt.Sprintf(":%s: %s: *%s*", emoji, code(fleet, maxName), words)
}

func images(e event.Event) string {
	if e.Target == "" {
		return ""
	}
	target := code(e.Target, maxName)
	if e.TargetName != "" {
		target += " (" + code(e.TargetName, maxName) + ")"
	}
	switch {
	case e.Previous == "" || e.Previous == e.Target:
		return "To " + target
	case e.Back:
		return "From " + target + " back to " + code(e.Previous, maxName)
	default:
		return "From " + code(e.Previous, maxName) + " to " + target
	}
}

func tally(e event.Event) string {
	var parts []string
	if e.Total > 0 {
		parts = append(parts, fmt.Sprintf("%d of %d members %s", e.Done, e.Total, purposes[e.Purpose].done))
	}
	if e.Took > 0 {
		parts = append(parts, "took "+duration(e.Took))
	}
	if e.By != "" {
		parts = append(parts, "by "+code(e.By, maxName))
	}
	return strings.Join(parts, " · ")
}

func members(e event.Event) []string {
	rows := make([]string, len(e.Members))
	for i, m := range e.Members {
		rows[i] = plain.Line(m.Key)
		if m.Reason != "" && e.Purpose != journal.ToRestore {
			rows[i] += "  reason: " + string(m.Reason)
		}
		if m.FromAMI != "" && m.ToAMI != "" && e.Purpose == journal.ToImage {
			rows[i] += "  " + m.FromAMI + " → " + m.ToAMI
		}
		if m.Out > 0 {
			rows[i] += "  out " + duration(m.Out) + ", gap " + duration(m.Gap)
		}
	}
	return rows
}

func next(e event.Event) string {
	if e.Next == "" {
		return ""
	}
	return "Next: " + code(e.Next, maxCommand)
}

func duration(d time.Duration) string {
	if d < 10*time.Second {
		return d.Round(10 * time.Millisecond).String()
	}
	return d.Round(time.Second).String()
}

func lines(all ...string) string {
	var kept []string
	for _, line := range all {
		if line != "" {
			kept = append(kept, line)
		}
	}
	return strings.Join(kept, "\n")
}

// Foreign text is always escaped, which rules out mentions and disguised links,
// and set as code, which rules out the rest of Slack's markup. Nothing escapes
// a backtick, so it becomes an apostrophe.
var escaper = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", "`", "'")

func escape(text string, limit int) string {
	text = escaper.Replace(plain.Lines(text))
	if len(text) <= limit {
		return text
	}
	for !utf8.RuneStart(text[limit]) {
		limit--
	}
	text = text[:limit]
	if entity := strings.LastIndexByte(text, '&'); entity > strings.LastIndexByte(text, ';') {
		text = text[:entity]
	}
	return text + "…"
}

func code(text string, limit int) string {
	return "`" + escape(strings.Join(strings.Fields(text), " "), limit) + "`"
}

func quote(text string) string {
	if text = strings.TrimSpace(text); text == "" {
		return ""
	}
	return "```" + escape(text, maxMessage) + "```"
}

// block shows as many rows as fit, and counts the rest.
func block(rows []string) string {
	if len(rows) == 0 {
		return ""
	}
	var shown []string
	room := maxList
	for i, row := range rows {
		row = escape(row, maxList-len("…\n"))
		if room -= len(row) + 1; room < 0 {
			shown = append(shown, fmt.Sprintf("and %d more", len(rows)-i))
			break
		}
		shown = append(shown, row)
	}
	return "```" + strings.Join(shown, "\n") + "```"
}
