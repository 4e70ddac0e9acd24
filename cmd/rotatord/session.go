package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/user"
	"strconv"
	"sync"

	"go.uber.org/zap"

	"github.com/rotatord/rotatord/internal/app"
	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/daemon/control"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/rotation"
	"github.com/rotatord/rotatord/internal/shell"
	"github.com/rotatord/rotatord/internal/term"
)

// session is what a command works with: its fleets, and either a daemon or the
// means to do without one.
type session struct {
	*options
	settings *config.Config
	fleets   []config.Fleet
	by       string

	out, errs *term.Printer
	logOutput *switchboard
	log       *zap.Logger

	daemon *control.Client // nil if none is running
	app    *app.App
}

// choose reads the settings, and selects the fleet in args or else all of them.
func (o *options) choose(args []string) (*session, error) {
	settings, err := o.settings()
	if err != nil {
		return nil, err
	}
	fleets := settings.Fleets
	if len(args) > 0 {
		// An unset shell variable must not turn one fleet into all of them.
		if args[0] == "" {
			return nil, misuse(errors.New("the fleet's name is empty"))
		}
		if fleets, err = settings.Select(args[0]); err != nil {
			return nil, misuse(err)
		}
	}
	s := &session{
		options: o, settings: settings, fleets: fleets, by: whoami(),
		out: term.New(os.Stdout, rotation.Describe), errs: term.New(os.Stderr, rotation.Describe),
		logOutput: &switchboard{to: os.Stderr},
	}
	if o.config != "" {
		s.out.Flags = shell.Line("--config", o.config)
		s.errs.Flags = s.out.Flags
	}
	s.log = o.logger(s.logOutput, zap.WarnLevel)
	s.app = app.New(settings, s.log)
	return s, nil
}

// connect looks for a daemon. Only its absence lets a command work on its own.
func (s *session) connect(ctx context.Context) error {
	client, err := control.Dial(ctx, s.settings.StateDir)
	if errors.Is(err, control.ErrNoDaemon) {
		return nil
	} else if err != nil {
		return err
	}
	// Two files in one folder share the default state_dir, and may each have a fleet "db".
	ours, ourErr := os.Stat(s.settings.Path)
	theirs, theirErr := os.Stat(client.Daemon.Settings)
	if ourErr == nil && theirErr == nil && !os.SameFile(ours, theirs) {
		return misuse(fmt.Errorf("the daemon in %s runs %s, not %s; pass that file to --config, or give this one a state_dir of its own",
			s.settings.StateDir, client.Daemon.Settings, s.settings.Path))
	}
	s.daemon = client
	return nil
}

func (s *session) preview(ctx context.Context, f config.Fleet, req rotation.Request) (rotation.Preview, error) {
	if s.daemon != nil {
		return s.daemon.Preview(ctx, f.Name, control.OrderOf(req))
	}
	return s.app.Preview(ctx, f, req)
}

func (s *session) status(ctx context.Context, f config.Fleet) (control.Status, error) {
	if s.daemon != nil {
		return s.daemon.Status(ctx, f.Name)
	}
	status, err := s.app.Status(ctx, f)
	return control.Status{Status: status}, err
}

func (s *session) check(ctx context.Context, f config.Fleet) ([]guard.Finding, error) {
	if s.daemon != nil {
		return s.daemon.Check(ctx, f.Name)
	}
	return s.app.Check(ctx, f)
}

func (s *session) history(ctx context.Context, f config.Fleet) ([]journal.Entry, error) {
	if s.daemon != nil {
		return s.daemon.History(ctx, f.Name)
	}
	return s.app.History(ctx, f)
}

func (s *session) pause(ctx context.Context, f config.Fleet) error {
	if s.daemon != nil {
		return s.daemon.Pause(ctx, f.Name)
	}
	return s.app.Pause(ctx, f, s.by)
}

func (s *session) ask(ctx context.Context, f config.Fleet, verb rotation.Verb) error {
	if s.daemon != nil {
		return s.daemon.Ask(ctx, f.Name, verb)
	}
	return s.app.Ask(ctx, f, verb, s.by)
}

// whoami names the person for the history. It is a label, and grants nothing.
func whoami() string {
	name := "uid " + strconv.Itoa(os.Getuid())
	if u, err := user.Current(); err == nil {
		name = u.Username
	}
	name = cmp.Or(os.Getenv("SUDO_USER"), name)
	if host, err := os.Hostname(); err == nil {
		return name + "@" + host
	}
	return name
}

// switchboard is a writer whose destination can be changed for a while.
type switchboard struct {
	mu sync.Mutex
	to io.Writer
}

func (s *switchboard) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.to.Write(p)
}

func (s *switchboard) divert(to io.Writer) (restore func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	before := s.to
	s.to = to
	return func() { s.divert(before) }
}
