package term

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/rotation"
)

// Timetable is when a fleet runs by itself.
type Timetable struct {
	Schedule string
	// Daemon says that one answered, and so that Running and NextRun are known.
	Daemon  bool
	Running bool
	NextRun time.Time
}

// Status writes a fleet as it is now.
func (p *Printer) Status(s rotation.Status, t Timetable) {
	pg := p.page()
	var notices []journal.Notice
	for _, m := range s.Members {
		notices = append(notices, m.Notices...)
	}
	head := line{{s.Fleet + ": ", strong}, standing(s)}
	if len(notices) > 0 {
		head = head.then(span{", " + count(len(notices), "scheduled event"), caution})
	}
	pg.add(head...)
	pg.blank()
	if s.Target.ID != "" {
		pg.field("Target", plain, p.image(s.Target))
	}
	if s.Rotation != nil {
		pg.progress(*s.Rotation)
	}
	if s.Paused {
		pg.field("Paused", caution, "no batch starts until `rotate resume "+s.Fleet+"`")
	}
	label := "Problems"
	for _, problem := range s.Problems {
		pg.field(label, caution, problem)
		label = ""
	}
	pg.notices(notices)
	label = "Rejected"
	for _, r := range s.Rejected {
		pg.field(label, plain, fmt.Sprintf("%s, %s ago: %s", r.AMI, p.age(r.At), r.Reason))
		label = ""
	}
	switch {
	case t.Running:
		pg.field("Next run", accent, "the daemon is at work on this fleet now")
	case !t.NextRun.IsZero():
		pg.field("Next run", plain, fmt.Sprintf("%s, in %s", p.date(t.NextRun), roughly(t.NextRun.Sub(p.Now()))))
	case t.Schedule == "":
		pg.field("Next run", plain, "on demand only")
	case t.Daemon:
		pg.field("Next run", plain, "none is planned")
	default:
		pg.field("Next run", caution, "no daemon is running on this host")
	}
	if t.Schedule != "" {
		pg.field("Schedule", plain, t.Schedule)
	}

	const roleColumn = 2
	headings := []string{"MEMBER", "STATUS", "AMI", "AGE", "STATE", "INSTANCE", "ZONE", "VOLUMES"}
	showRole := slices.ContainsFunc(s.Members, func(m rotation.MemberStatus) bool { return m.Role != "" })
	if showRole {
		headings = slices.Insert(headings, roleColumn, "ROLE", "LAG")
	}
	var rows []line
	for _, m := range s.Members {
		power := span{m.State, plain}
		if m.State != "running" {
			power.style = bad
		}
		row := line{
			{m.Key, strong}, position(m, s.Rotation), {m.AMI.ID, plain}, {p.age(m.AMI.Created), plain},
			power, {m.InstanceID, plain}, {m.Zone, plain}, volumesOf(m),
		}
		if showRole {
			row = slices.Insert(row, roleColumn, span{cmp.Or(m.Role, "-"), plain}, span{cmp.Or(m.Lag, "-"), plain})
		}
		rows = append(rows, row)
	}
	if len(rows) > 0 {
		pg.blank()
		pg.table(headings, rows)
	}
	if !t.Running {
		pg.next(s.Next)
	}
	pg.flush()
}

// notices writes what EC2 has scheduled, the soonest first.
func (pg *page) notices(all []journal.Notice) {
	slices.SortStableFunc(all, func(a, b journal.Notice) int { return a.NotBefore.Compare(b.NotBefore) })
	label := "EC2 events"
	for _, n := range all {
		when := "in " + roughly(n.NotBefore.Sub(pg.Now()))
		if !n.NotBefore.After(pg.Now()) {
			when = pg.age(n.NotBefore) + " ago"
		}
		pg.field(label, caution, fmt.Sprintf("%s: %s from %s, %s", n.Member, n.Code, pg.date(n.NotBefore), when))
		label = ""
	}
}

func volumesOf(m rotation.MemberStatus) span {
	ids := slices.Clone(m.VolumeIDs)
	for i, id := range ids {
		if slices.Contains(m.Detached, id) {
			ids[i] += " (detached)"
		}
	}
	shown := volumes(ids)
	if len(m.Detached) > 0 {
		shown.style = bad
	}
	return shown
}

func standing(s rotation.Status) span {
	purpose, behind := purposeOf(s.Rotation), "behind"
	if purpose != journal.ToImage {
		behind = "due"
	}
	var figures []string
	for _, kind := range []struct {
		words string
		is    func(rotation.MemberStatus) bool
	}{
		{"down", func(m rotation.MemberStatus) bool { return m.Down != "" || m.State != "running" }},
		{"in trouble", func(m rotation.MemberStatus) bool { return m.Trouble != "" }},
		{"on a rejected image", func(m rotation.MemberStatus) bool { return m.OnRejected }},
		{behind, func(m rotation.MemberStatus) bool { return m.Behind && !m.OnRejected }},
		{"tainted", func(m rotation.MemberStatus) bool { return m.Tainted }},
	} {
		others := slices.DeleteFunc(slices.Clone(s.Members), kind.is)
		if n := len(s.Members) - len(others); n > 0 && len(figures) == 0 {
			figures = append(figures, fmt.Sprintf("%d of %s %s", n, count(len(s.Members), "member"), kind.words))
		} else if n > 0 {
			figures = append(figures, fmt.Sprintf("%d %s", n, kind.words))
		}
	}
	figure := cmp.Or(strings.Join(figures, ", "), count(len(s.Members), "member"))
	switch {
	case s.Rotation != nil && s.Rotation.Hold != nil:
		v := verdict(s.Rotation.Hold.Outcome)
		if purpose != journal.ToImage {
			v.text = noun(purpose) + " " + v.text
		}
		return span{v.text + ", " + figure, v.style}
	case s.Rotation != nil && s.Rotation.Back:
		return span{"rollback open", caution}
	case s.Rotation != nil:
		return span{noun(purpose) + " open, " + figure, caution}
	case len(figures) > 0:
		return span{figure, caution}
	case len(s.Problems) > 0:
		return span{"needs attention, " + figure, caution}
	case s.Target.ID == "":
		return span{"no image qualifies yet, " + figure, plain}
	}
	return span{"up to date, " + figure, good}
}

func (pg *page) progress(r rotation.Progress) {
	pg.field(capital(noun(r.Purpose)), plain, fmt.Sprintf("%s by %s, %s %s so far", r.ID, r.By, count(len(r.Rotated), "member"), done(r.Purpose)))
	if len(r.Batch) > 0 {
		doing := some(r.Batch)
		if r.Step != "" {
			doing += ": " + pg.Describe(r.Step)
		}
		pg.field("In flight", plain, doing)
	}
	if r.Hold != nil {
		pg.field("Held", plain, fmt.Sprintf("for %s: %s", pg.age(r.Hold.Since), r.Hold.Reason))
	}
}

func purposeOf(r *rotation.Progress) journal.Purpose {
	if r == nil {
		return journal.ToImage
	}
	return r.Purpose
}

func position(m rotation.MemberStatus, r *rotation.Progress) span {
	switch {
	case r != nil && slices.Contains(r.Batch, m.Key):
		return span{"in flight", accent}
	case m.Down != "":
		return span{"down", bad}
	case m.Trouble != "":
		return span{"in trouble", bad}
	case m.OnRejected:
		return span{"rejected image", bad}
	case m.Tainted:
		return span{"tainted", caution}
	case m.Lacks != "":
		return span{"lacks a patch", caution}
	case purposeOf(r) == journal.ToImage:
	// Without a target, nothing says whether a member is current.
	case m.Behind:
		return span{"due", caution}
	case slices.Contains(r.Rotated, m.Key):
		return span{done(r.Purpose), good}
	default:
		return span{"untouched", plain}
	}
	switch {
	case m.Behind && m.Pinned:
		return span{"behind, pinned", caution}
	case m.Behind:
		return span{"behind", caution}
	case m.Pinned:
		return span{"pinned", plain}
	}
	return span{"current", good}
}
