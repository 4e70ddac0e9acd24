package main

import (
	"bufio"
	"os"
	"strings"

	"github.com/rotatord/rotatord/internal/event"
	"github.com/rotatord/rotatord/internal/rotation"
	"github.com/rotatord/rotatord/internal/term"
)

// view shows one fleet's run, as text or as JSON. No stalled reader, of the
// output or of the log, can hold the run up through it.
type view struct {
	event event.Sink
	say   func(text string)
	plan  func(rotation.Preview)
	ask   func(p rotation.Preview, answer func() bool) bool // nil with --json
	close func()
}

func (s *session) openView(fleet string) view {
	stderr := term.NewSpool(os.Stderr)
	restore := s.logOutput.Divert(stderr)
	if s.json {
		stdout, errs := term.NewSpool(os.Stdout), *s.errs
		errs.Out = stderr
		return view{
			event: func(e event.Event) { _ = writeJSON(stdout, e) }, // a spool takes everything
			say:   errs.Say,
			plan:  func(rotation.Preview) {},
			close: func() { restore(); stdout.Flush(); stderr.Flush() },
		}
	}
	f := s.out.Follow(fleet)
	if s.out.Size != nil && term.IsTerminal(os.Stderr) {
		s.logOutput.Divert(f)
	}
	return view{
		event: f.Event, say: f.Say, plan: f.Plan, ask: f.Ask,
		close: func() { restore(); f.Close(); stderr.Flush() },
	}
}

// readYes reads one answer. Anything but a yes is a no, and so is a signal.
func readYes(interrupted <-chan struct{}) bool {
	answered := make(chan bool, 1)
	go func() {
		// A terminal delivers a line at a time, so the buffer swallows no later answer.
		answer, err := bufio.NewReader(os.Stdin).ReadString('\n')
		answer = strings.ToLower(strings.TrimSpace(answer))
		answered <- err == nil && (answer == "y" || answer == "yes")
	}()
	select {
	case yes := <-answered:
		return yes
	case <-interrupted:
		return false
	}
}
