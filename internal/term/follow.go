package term

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rotatord/rotatord/internal/event"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/rotation"
)

// Follower shows one run as it goes: on a terminal as a live board below the
// lines that stay, and elsewhere as plain lines. Only Ask and Close ever wait.
type Follower struct {
	printer Printer
	spool   *Spool
	closed  chan struct{}

	mu       sync.Mutex
	board    board
	drawn    bool
	hidden   bool // a question is open, or the run has ended
	narrated bool
	shown    map[guard.Finding]bool
}

// Follow starts to show a fleet's run.
func (p *Printer) Follow(fleet string) *Follower {
	f := &Follower{
		printer: *p,
		spool:   NewSpool(p.Out),
		closed:  make(chan struct{}),
		board:   board{fleet: fleet, began: p.Now()},
		shown:   map[guard.Finding]bool{},
	}
	f.printer.Out = f.spool
	if f.live() {
		go f.animate()
	}
	return f
}

func (f *Follower) live() bool { return f.printer.Size != nil }

// Event is an event.Sink.
func (f *Follower) Event(e event.Event) {
	f.above(func() {
		f.board.update(e, f.printer.Now())
		if e.Kind == event.Warning {
			e.Findings = slices.DeleteFunc(slices.Clone(e.Findings), func(x guard.Finding) bool { return f.shown[x] })
		}
		pg := f.printer.page()
		if e.Kind == event.Ended {
			f.hidden = true
			if f.narrated && len(e.Members)+len(e.Findings) == 0 {
				pg.blank()
			}
		}
		pg.narrate(e, f.live())
		f.narrated = f.narrated || pg.text.Len() > 0
		pg.flush()
	})
}

// Say writes a remark between the run's lines.
func (f *Follower) Say(text string) {
	f.above(func() {
		pg := f.printer.page()
		pg.prose(nil, caution, text)
		pg.flush()
	})
}

// Write puts log lines above the board, which they would otherwise tear.
func (f *Follower) Write(p []byte) (int, error) {
	f.above(func() {
		pg := f.printer.page()
		for _, l := range lines(string(p)) {
			pg.add(span{l, faint})
		}
		pg.flush()
	})
	return len(p), nil
}

// Plan shows what the run is about to do.
func (f *Follower) Plan(plan rotation.Preview) {
	f.above(func() {
		f.showPlan(plan)
		f.printer.Gap()
	})
}

// Ask shows the plan and the question, and keeps the board away until answer returns.
func (f *Follower) Ask(plan rotation.Preview, answer func() bool) bool {
	f.above(func() {
		f.hidden = true
		f.showPlan(plan)
		f.printer.Question(plan)
	})
	f.spool.Flush()
	yes := answer()
	f.above(func() {
		f.hidden, f.narrated = !yes, false
		f.board.began, f.board.step = f.printer.Now(), ""
		f.printer.Gap()
	})
	return yes
}

func (f *Follower) showPlan(plan rotation.Preview) {
	if f.narrated {
		f.printer.Gap()
	}
	f.printer.Plan(plan)
	for _, finding := range plan.Findings {
		f.shown[finding] = true
	}
}

// Close removes the board, and returns when all output has been written.
func (f *Follower) Close() {
	close(f.closed)
	f.above(func() { f.hidden = true })
	f.spool.Flush()
}

func (f *Follower) animate() {
	tick := time.NewTicker(frame)
	defer tick.Stop()
	for {
		select {
		case <-f.closed:
			return
		case <-tick.C:
			if !f.spool.behind() {
				f.mu.Lock()
				f.redraw()
				f.mu.Unlock()
			}
		}
	}
}

const (
	eraseRight = "\x1b[K"
	eraseBelow = "\x1b[J"
)

// above erases the board, lets write add lines that stay, and draws the board under them.
func (f *Follower) above(write func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.drawn {
		fmt.Fprint(f.spool, "\r"+eraseBelow)
		f.drawn = false
	}
	write()
	f.redraw()
}

// redraw leaves the cursor at the board's top. Erasing then needs no count of
// rows, which a resized window would have made wrong.
func (f *Follower) redraw() {
	if !f.live() || f.hidden {
		return
	}
	width, height := f.printer.Size()
	var rows []string
	for _, row := range f.board.draw(&f.printer, width, height) {
		rows = append(rows, row.render(f.printer.Color))
	}
	back := "\r"
	if len(rows) > 1 {
		back += fmt.Sprintf("\x1b[%dA", len(rows)-1)
	}
	fmt.Fprint(f.spool, "\r"+strings.Join(rows, eraseRight+"\n")+eraseBelow+back)
	f.drawn = true
}
