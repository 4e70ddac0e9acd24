package term

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rotatord/rotatord/internal/image"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/rotation"
)

const day = 24 * time.Hour

// took writes a measured duration, with as many digits as matter at its size.
func took(d time.Duration) string {
	switch {
	case d < time.Second:
		return d.Round(time.Millisecond).String()
	case d < 10*time.Second:
		return d.Round(100 * time.Millisecond).String()
	}
	return elapsed(d.Round(time.Second))
}

// elapsed writes a running clock.
func elapsed(d time.Duration) string {
	s := int(max(d, 0) / time.Second)
	switch {
	case s < 60:
		return fmt.Sprintf("%ds", s)
	case s < 3600:
		return fmt.Sprintf("%dm%02ds", s/60, s%60)
	}
	return fmt.Sprintf("%dh%02dm", s/3600, s/60%60)
}

// roughly writes an age in its one largest unit.
func roughly(d time.Duration) string {
	switch {
	case d < time.Minute:
		return elapsed(d)
	case d < time.Hour:
		return fmt.Sprintf("%dm", d/time.Minute)
	case d < 2*day:
		return fmt.Sprintf("%dh", d/time.Hour)
	}
	return fmt.Sprintf("%dd", d/day)
}

// measured is took, for a figure that a rollback or a lost journal may have left out.
func measured(d time.Duration) string {
	if d <= 0 {
		return "-"
	}
	return took(d)
}

func (p *Printer) age(t time.Time) string {
	if t.IsZero() {
		return "-"
	}
	return roughly(p.Now().Sub(t))
}

func (p *Printer) date(t time.Time) string {
	return t.In(p.Now().Location()).Format("2006-01-02 15:04 MST")
}

func (p *Printer) image(i image.Image) string {
	var facts []string
	if i.Name != "" {
		facts = append(facts, i.Name)
	}
	if !i.Created.IsZero() {
		facts = append(facts, p.age(i.Created)+" old")
	}
	if len(facts) == 0 {
		return i.ID
	}
	return fmt.Sprintf("%s (%s)", i.ID, strings.Join(facts, ", "))
}

func count(n int, noun string) string {
	switch {
	case n == 1:
		return "1 " + noun
	case strings.HasSuffix(noun, "ch"):
		return fmt.Sprintf("%d %ses", n, noun)
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// some lists the first few of a list that may be as long as a fleet.
func some(names []string) string {
	const most = 12
	if len(names) <= most {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
}

func keys(members []journal.Rotated) []string {
	all := make([]string, len(members))
	for i, m := range members {
		all[i] = m.Key
	}
	return all
}

// noun names a rotation by what it is for.
func noun(p journal.Purpose) string {
	if p == journal.ToReplace {
		return "replacement"
	}
	return string(cmp.Or(p, "rotation"))
}

// done says what a rotation has done to a member.
func done(p journal.Purpose) string {
	switch p {
	case journal.ToReplace:
		return "replaced"
	case journal.ToRestore:
		return "restored"
	}
	return "moved"
}

func why(r journal.Reason) string {
	switch r {
	case journal.OnRequest:
		return "on request"
	case journal.ForCode:
		return "change of code"
	case journal.ForItsHost:
		return "retiring host"
	}
	return string(r)
}

// group is the members of which the same is said.
type group struct {
	words string
	keys  []string
}

// grouped gathers members by what is said of them, in the order of their first mention.
func grouped[M rotation.PlannedMember | journal.Rotated | journal.Outdated](members []M, say func(M) (key, words string)) (all []group) {
	for _, m := range members {
		key, words := say(m)
		i := slices.IndexFunc(all, func(g group) bool { return g.words == words })
		if i < 0 {
			i, all = len(all), append(all, group{words: words})
		}
		all[i].keys = append(all[i].keys, key)
	}
	return all
}

func capital(text string) string { return strings.ToUpper(text[:1]) + text[1:] }

// sentence ends text with a full stop, unless it has one.
func sentence(text string) string {
	text = strings.TrimSpace(text)
	if text == "" || strings.ContainsAny(text[len(text)-1:], ".:?!") {
		return text
	}
	return text + "."
}

// verdict names an outcome, in the colour of how much it should worry the reader.
func verdict(o journal.Outcome) span {
	words := strings.ReplaceAll(string(o), "-", " ")
	switch o {
	case journal.Finished, journal.UpToDate, journal.Reverted:
		return span{words, good}
	case journal.RolledBack, journal.Halted, journal.Failed, journal.Refused, journal.Invalid:
		return span{words, bad}
	case journal.AwaitsPerson:
		return span{"waits for a person", bad}
	case journal.Limited:
		return span{"partly done", caution}
	case journal.OutsideWindow:
		return span{"waits for its window", caution}
	}
	return span{words, caution}
}
