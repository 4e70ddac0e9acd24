package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/rotatord/rotatord/internal/app"
	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/daemon"
)

func newDaemonCommand(o *options) *cobra.Command {
	return &cobra.Command{
		Use:   "daemon",
		Short: "Run the schedules, and the rotations that commands hand over",
		Long: `Runs each fleet's schedule, continues interrupted rotations, and serves the other
commands on a socket in state_dir. It logs to stderr, as JSON with --json.

SIGHUP reloads the settings. The first SIGINT or SIGTERM ends the daemon once
every rotation has reached a safe point. A second ends it at once.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			log := o.logger(os.Stderr, zap.InfoLevel)
			ctx, abort := context.WithCancel(cmd.Context())
			defer abort()

			reload, signals, stop := make(chan os.Signal, 1), make(chan os.Signal, 2), make(chan struct{})
			signal.Notify(reload, syscall.SIGHUP)
			signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
			go escalate(ctx, signals, func() { close(stop) }, abort)

			// A reload reads the file that the daemon started with, whatever has appeared since.
			path, err := config.Find(o.config)
			if err != nil {
				return misuse(err)
			}
			return daemon.Run(ctx, daemon.Options{
				Load: func() (*config.Config, error) { return config.Load(path) },
				Wire: func(_ context.Context, settings *config.Config) (daemon.Fleets, error) {
					return app.New(settings, log), nil
				},
				Reload: reload, Stop: stop, Log: log, Version: thisBuild().Version,
			})
		},
	}
}
