// Package term writes what a person reads: plans, progress, summaries and reports.
//
// Output is built from spans, and every span is made harmless on its way out,
// so that text from AWS or from a hook cannot drive the terminal.
package term

import (
	"io"
	"os"
	"regexp"
	"strings"
	"time"

	xterm "golang.org/x/term"

	"github.com/rotatord/rotatord/internal/journal"
)

// Printer writes for one reader.
type Printer struct {
	Out io.Writer
	// Size reports the window. It is nil unless Out is a terminal that can move its cursor.
	Size  func() (width, height int)
	Color bool
	Now   func() time.Time
	// Describe puts a step into words.
	Describe func(journal.Step) string
	// Flags is what this command was given, and each command that it suggests needs too.
	Flags string
}

// New returns a Printer that suits out and the environment.
func New(out io.Writer, describe func(journal.Step) string) *Printer {
	p := &Printer{Out: out, Now: time.Now, Describe: describe}
	file, ok := out.(*os.File)
	if !ok || !IsTerminal(file) || os.Getenv("TERM") == "dumb" {
		return p
	}
	p.Color = os.Getenv("NO_COLOR") == ""
	p.Size = func() (int, int) {
		width, height, err := xterm.GetSize(int(file.Fd()))
		if err != nil || width <= 0 || height <= 0 {
			return 80, 24 // a serial console, or a container that has not been told yet
		}
		return width, height
	}
	return p
}

// IsTerminal reports whether a person may be at the other end of f.
func IsTerminal(f *os.File) bool { return xterm.IsTerminal(int(f.Fd())) }

// Say writes a remark.
func (p *Printer) Say(text string) {
	pg := p.page()
	pg.prose(nil, plain, text)
	pg.flush()
}

// Error writes why a command failed.
func (p *Printer) Error(err error) {
	pg := p.page()
	pg.width = 0 // errors quote source lines and commands, which wrapping would spoil
	pg.prose(line{{"Error: ", bad}}, plain, err.Error())
	pg.flush()
}

// Gap separates two reports.
func (p *Printer) Gap() { _, _ = io.WriteString(p.Out, "\n") }

// page gathers lines, so that each report is a single write.
type page struct {
	*Printer
	width int // 0: lines are never broken, so that grep finds them whole
	text  strings.Builder
}

func (p *Printer) page() *page {
	pg := &page{Printer: p}
	if p.Size != nil {
		pg.width, _ = p.Size()
	}
	return pg
}

func (pg *page) add(spans ...span) {
	pg.text.WriteString(strings.TrimRight(line(spans).render(pg.Color), " "))
	pg.text.WriteByte('\n')
}

func (pg *page) blank() { pg.text.WriteByte('\n') }

// suggested matches a command that reads the settings, on a line of its own or in backticks.
var suggested = regexp.MustCompile("(?m)^" + commands + " .*$|`" + commands + "[^`\n]*`")

const commands = "(rotate (now|plan|replace|restore|pause|resume|cancel|rollback)|rotatord (status|history|snapshots|check))"

// withFlags keeps a pasted command from acting on a fleet of the same name in other settings.
func (p *Printer) withFlags(text string) string {
	if p.Flags == "" {
		return text
	}
	return suggested.ReplaceAllStringFunc(text, func(command string) string {
		bare := strings.TrimSuffix(command, "`")
		return bare + " " + p.Flags + command[len(bare):]
	})
}

// readable is the width beyond which prose gets hard to follow.
const readable = 100

// prose writes text after a label. Further lines hang under the first, so a
// line break in foreign text cannot pass for a line of rotatord's own.
func (pg *page) prose(label line, s style, text string) {
	hang, room := label.width(), 0
	if pg.width > 0 {
		room = max(min(pg.width, readable)-hang, 20)
	}
	for _, paragraph := range lines(pg.withFlags(text)) {
		for _, part := range wrap(clean(paragraph), room) {
			pg.add(label.then(span{part, s})...)
			label = line{pad(hang)}
		}
	}
}

// verbatim writes text that is meant to be copied, so it is never wrapped.
func (pg *page) verbatim(indent int, text string) {
	for _, l := range lines(pg.withFlags(text)) {
		pg.add(pad(indent), span{l, accent})
	}
}

// field writes one of a report's labelled facts.
func (pg *page) field(label string, s style, text string) {
	const column = 13
	pg.prose(line{pad(2), {label, faint}, pad(column - len(label))}, s, text)
}

// flush ignores a failed write: whoever closed the output has stopped reading.
func (pg *page) flush() { _, _ = io.WriteString(pg.Out, pg.text.String()) }
