package term

import (
	"fmt"
	"strings"
	"time"

	"github.com/rotatord/rotatord/internal/journal"
)

// History writes a fleet's past rotations, oldest first, so that the last one ends up by the prompt.
func (p *Printer) History(fleet string, entries []journal.Entry) {
	pg := p.page()
	defer pg.flush()
	if len(entries) == 0 {
		pg.add(span{fleet + ": ", strong}, span{"no rotation has ended yet", plain})
		return
	}
	pg.add(span{fleet + ": ", strong}, span{count(len(entries), "rotation"), plain})
	for _, e := range entries {
		pg.blank()
		pg.add(pad(2), span{p.date(e.Started), strong}, pad(2), verdict(e.Outcome),
			span{fmt.Sprintf(" after %s, by %s", took(e.Ended.Sub(e.Started)), e.By), plain})
		pg.add(pad(4), span{aim(e), plain}, pad(2), span{e.ID, faint})
		if len(e.Rotated) > 0 {
			pg.prose(line{pad(4)}, plain, achieved(e))
		}
		if e.Restore != nil {
			pg.restored(e)
		}
		if e.Reason != "" {
			pg.prose(line{pad(4)}, plain, e.Reason)
		}
	}
}

func aim(e journal.Entry) string {
	switch {
	case e.Restore != nil:
		return "restore of " + e.Restore.Member
	case e.Purpose != journal.ToImage:
		return noun(e.Purpose)
	case e.Previous != "" && e.Previous != e.Target:
		return e.Previous + " -> " + e.Target
	}
	return e.Target
}

func achieved(e journal.Entry) string {
	var parts []string
	for _, g := range grouped(e.Rotated, func(m journal.Rotated) (string, string) { return m.Key, why(m.Reason) }) {
		part := some(g.keys)
		if g.words != "" && e.Purpose != journal.ToRestore {
			part += " (" + g.words + ")"
		}
		parts = append(parts, part)
	}
	if longest := longestGap(e.Rotated); longest > 0 {
		parts = append(parts, "longest gap "+took(longest))
	}
	return capital(done(e.Purpose)) + " " + strings.Join(parts, "; ")
}

func (pg *page) restored(e journal.Entry) {
	pg.prose(line{pad(4)}, plain, fmt.Sprintf("Snapshots of rotation %s, taken %s", e.Restore.Set, pg.date(e.Restore.Taken)))
	for _, s := range e.Restore.Swaps {
		text := fmt.Sprintf("%s restored from %s; %s kept", s.Restored, s.Snapshot, s.Original)
		switch {
		case s.Restored == "":
			text = "stayed on " + s.Original
		case len(e.Rotated) == 0: // the entry does not say which of the two the member was left with
			text = fmt.Sprintf("had %s; %s was made from %s", s.Original, s.Restored, s.Snapshot)
		}
		pg.prose(line{pad(4), {s.Device + ": ", plain}}, plain, text)
	}
}

func longestGap(members []journal.Rotated) time.Duration {
	var longest time.Duration
	for _, m := range members {
		longest = max(longest, m.Gap)
	}
	return longest
}
