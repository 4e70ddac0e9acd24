package term

import (
	"bytes"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/creack/pty"

	"github.com/rotatord/rotatord/internal/event"
	"github.com/rotatord/rotatord/internal/journal"
)

var token = regexp.MustCompile(`(?s)\x1b\[([0-9;]*)([A-Za-z])|.`)

// screen plays output as a terminal would, and returns what can be seen afterwards.
func screen(t *testing.T, output string) string {
	t.Helper()
	rows, y, x := [][]rune{nil}, 0, 0
	for _, m := range token.FindAllStringSubmatch(output, -1) {
		switch {
		case m[0] == "\r":
			x = 0
		case m[0] == "\n":
			if y, x = y+1, 0; y == len(rows) {
				rows = append(rows, nil)
			}
		case m[2] == "A":
			n, _ := strconv.Atoi(m[1])
			y -= n
		case m[2] == "J":
			rows = rows[:y+1]
			fallthrough
		case m[2] == "K":
			rows[y] = rows[y][:x]
		case m[2] == "m":
		case m[2] != "":
			t.Fatalf("unexpected sequence %q", m[0])
		case x < len(rows[y]):
			rows[y][x] = []rune(m[0])[0]
			x++
		default:
			rows[y] = append(rows[y], []rune(m[0])...)
			x++
		}
	}
	var seen []string
	for _, row := range rows {
		seen = append(seen, string(row))
	}
	return strings.Join(seen, "\n")
}

func TestLiveRunLeavesOnlyTheLinesThatStay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out bytes.Buffer
		p := testPrinter(&out, 80, 24)
		p.Color, p.Now = true, func() time.Time { return time.Now().UTC() }
		f := p.Follow("db")
		var midway string
		for _, e := range sampleRun() {
			f.Event(e)
			time.Sleep(7*time.Second + time.Millisecond)
			synctest.Wait()
			if e.Kind == event.Waiting {
				midway = screen(t, out.String())
			}
		}
		f.Close()
		golden(t, "live", "== while draining\n"+midway+"\n\n== at the end\n"+screen(t, out.String()))
	})
}

func TestBoardFitsAnyWindow(t *testing.T) {
	for _, members := range []int{0, 1, 2, 5, 1000} {
		b := board{fleet: "db", began: night, total: members, batch: 1, batchBegan: night, step: "stopping", stepBegan: night, waiting: "an answer\nand more"}
		for i := range members {
			b.members = append(b.members, fmt.Sprintf("数据库-%d", i))
		}
		for _, width := range []int{1, 2, 8, 9, 20, 60, 200} {
			for _, height := range []int{1, 2, 3, 4, 5, 6, 50} {
				rows := b.draw(testPrinter(nil, width, height), width, height)
				if len(rows) == 0 || len(rows) > max(height-1, 1) {
					t.Errorf("%d members in %dx%d: %d rows", members, width, height, len(rows))
				}
				for _, row := range rows {
					if row.width() >= width {
						t.Errorf("%d members in %dx%d: %q is too wide", members, width, height, row.render(false))
					}
				}
			}
		}
	}
}

func TestBoardCountsTheMembersThatItLeavesOut(t *testing.T) {
	b := board{fleet: "db", began: night}
	b.update(event.Event{Kind: event.StepStarted, Batch: 1, Step: "stopping", Members: make([]journal.Rotated, 1000)}, night)
	rows := b.draw(testPrinter(nil, 80, 10), 80, 10)
	if last := rows[len(rows)-1].render(false); len(rows) != 9 || last != "    and 993 more" {
		t.Errorf("%d rows, the last of them %q", len(rows), last)
	}
}

func TestAStalledReaderHoldsUpNoEvent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, w := io.Pipe()
		p := testPrinter(nil, 0, 0)
		p.Out = w
		f := p.Follow("db")
		for _, e := range sampleRun() {
			f.Event(e) // a block here deadlocks the bubble
		}
		go func() {
			f.Close()
			_ = w.Close()
		}()
		got, _ := io.ReadAll(r)
		golden(t, "run", string(got))
	})
}

func TestQuestionIsTheLastThingOnTheScreen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out bytes.Buffer
		f := testPrinter(&out, 80, 24).Follow("db")
		defer f.Close()
		f.Ask(samplePlan(), func() bool {
			time.Sleep(time.Minute)
			if seen := screen(t, out.String()); !strings.HasSuffix(seen, "db: Replace 3 members in 2 batches? [y/N] ") {
				t.Errorf("the screen shows:\n%s", seen)
			}
			return false
		})
	})
}

func TestNewHeedsTheEnvironment(t *testing.T) {
	control, tty, err := pty.Open()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = control.Close(), tty.Close() })
	for _, c := range []struct {
		out           io.Writer
		term, noColor string
		color, live   bool
	}{
		{tty, "xterm", "", true, true},
		{tty, "xterm", "1", false, true},
		{tty, "dumb", "", false, false},
		{new(bytes.Buffer), "xterm", "", false, false},
	} {
		t.Setenv("TERM", c.term)
		t.Setenv("NO_COLOR", c.noColor)
		if p := New(c.out, nil); p.Color != c.color || (p.Size != nil) != c.live {
			t.Errorf("%+v: colour %t, live %t", c, p.Color, p.Size != nil)
		}
	}
}
