package main

import (
	"context"
	"errors"
	"os"

	"go.uber.org/zap"

	"github.com/rotatord/rotatord/internal/client"
	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/rotation"
	"github.com/rotatord/rotatord/internal/shell"
	"github.com/rotatord/rotatord/internal/term"
)

// session is what a command works with: its fleets, its output, and the way to them.
type session struct {
	*options
	settings *config.Config
	fleets   []config.Fleet

	out, errs *term.Printer
	logOutput *term.Writer
	log       *zap.Logger

	*client.Client // set by connect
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
		options: o, settings: settings, fleets: fleets,
		out: term.New(os.Stdout, rotation.Describe), errs: term.New(os.Stderr, rotation.Describe),
		logOutput: term.NewWriter(os.Stderr),
	}
	if o.config != "" {
		s.out.Flags = shell.Line("--config", o.config)
		s.errs.Flags = s.out.Flags
	}
	s.log = o.logger(s.logOutput, zap.WarnLevel)
	return s, nil
}

func (s *session) connect(ctx context.Context) (err error) {
	s.Client, err = client.Connect(ctx, s.settings, s.log)
	return err
}
