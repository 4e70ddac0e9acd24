package term

import (
	"fmt"
	"strings"
	"time"

	"github.com/rotatord/rotatord/internal/event"
	"github.com/rotatord/rotatord/internal/journal"
)

// board is what a run is doing now. Its times are the local clock's.
type board struct {
	fleet       string
	began       time.Time
	done, total int

	batch      int
	batchBegan time.Time
	undoing    bool
	members    []string

	step      journal.Step
	stepBegan time.Time
	waiting   string
}

func (b *board) update(e event.Event, now time.Time) {
	if e.Total > 0 {
		b.done, b.total = e.Done, e.Total
	}
	switch e.Kind {
	case event.StepStarted:
		if e.Batch != b.batch {
			b.batch, b.batchBegan, b.undoing = e.Batch, now, false
		}
		b.members = keys(e.Members)
		b.step, b.stepBegan, b.waiting = e.Step, now, ""
	case event.StepDone:
		b.waiting = ""
	case event.Waiting:
		b.waiting = e.Message
	case event.BatchFailed:
		b.undoing = true
	case event.BatchDone:
		b.batch, b.members, b.step, b.waiting, b.undoing = 0, nil, "", "", false
	}
}

// frame is the time between two drawings of the board.
const frame = 200 * time.Millisecond

// draw lays the board out. It always fits the window, with a row and a column
// to spare: a board that wraps or scrolls could not be erased again.
func (b *board) draw(p *Printer, width, height int) []line {
	now := p.Now()
	spinner := []rune("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏")
	spin := span{string(spinner[int(max(now.Sub(b.began), 0)/frame)%len(spinner)]) + " ", accent}
	doing, since := "looking at the fleet", b.began
	if b.step != "" {
		doing, since = p.Describe(b.step), b.stepBegan
	}
	// The clock comes before the words, which are what a narrow window cuts.
	activity := line{{fmt.Sprintf("%6s  ", elapsed(now.Sub(since))), faint}, {doing, plain}}

	rows := []line{b.heading(now, width)}
	var footer []line
	if b.waiting != "" {
		footer = []line{{pad(4), {lines(b.waiting)[0], caution}}}
	}
	room := max(height-1, 1)
	switch free := room - len(rows) - len(footer); {
	case len(b.members) == 0:
		rows = append(rows, line{pad(2), spin}.then(activity...))
	case free < 2 && len(b.members) > 1:
		rows = append(rows, line{pad(2), spin, {count(len(b.members), "member"), strong}}.then(activity...))
	default:
		shown := b.members
		if len(shown) > max(free, 1) {
			shown = shown[:free-1]
		}
		widest := 0
		for _, key := range shown {
			widest = max(widest, span{text: key}.width())
		}
		for _, key := range shown {
			name := span{key, strong}
			rows = append(rows, line{pad(2), spin, name, pad(widest - name.width())}.then(activity...))
		}
		if hidden := len(b.members) - len(shown); hidden > 0 {
			rows = append(rows, line{pad(4), {fmt.Sprintf("and %d more", hidden), faint}})
		}
	}
	rows = append(rows, footer...)
	rows = rows[:min(len(rows), room)]
	for i := range rows {
		rows[i] = rows[i].cut(width - 1)
	}
	return rows
}

func (b *board) heading(now time.Time, width int) line {
	l := line{{b.fleet, strong}, pad(2)}
	if b.total > 0 {
		if cells := 20; width >= 3*cells {
			full := min(b.done, b.total) * cells / b.total
			l = l.then(span{strings.Repeat("█", full), good}, span{strings.Repeat("░", cells-full), faint}, pad(2))
		}
		l = l.then(span{fmt.Sprintf("%d/%d  ", b.done, b.total), plain})
	}
	l = l.then(span{elapsed(now.Sub(b.began)), faint})
	switch {
	case b.undoing:
		return l.then(span{fmt.Sprintf("  undoing batch %d", b.batch), bad})
	case b.batch > 0:
		return l.then(span{fmt.Sprintf("  batch %d for %s", b.batch, elapsed(now.Sub(b.batchBegan))), plain})
	}
	return l
}
