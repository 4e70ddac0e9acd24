// Package client is how a person's command reaches its fleets: through the
// daemon if one is running, and by itself otherwise.
package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"
	"strconv"
	"time"

	"go.uber.org/zap"

	"github.com/rotatord/rotatord/internal/app"
	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/daemon/control"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/notify"
	"github.com/rotatord/rotatord/internal/rotation"
)

// Client acts for one person on the fleets of one settings file.
type Client struct {
	settings *config.Config
	log      *zap.Logger
	by       string
	daemon   *control.Client // nil if none is running
	app      *app.App
	slack    *notify.Notifier // nil until a run of this process's own needs it
}

// Connect looks for a daemon. Only its absence lets a command work on its own.
func Connect(ctx context.Context, settings *config.Config, log *zap.Logger) (*Client, error) {
	c := &Client{settings: settings, log: log, by: whoami(), app: app.New(settings, log)}
	daemon, err := control.Dial(ctx, settings.StateDir)
	if errors.Is(err, control.ErrNoDaemon) {
		return c, nil
	} else if err != nil {
		return nil, err
	}
	// Two files in one folder share the default state_dir, and may each have a fleet "db".
	ours, ourErr := os.Stat(settings.Path)
	theirs, theirErr := os.Stat(daemon.Daemon.Settings)
	if ourErr == nil && theirErr == nil && !os.SameFile(ours, theirs) {
		return nil, &rotation.UsageError{Problem: fmt.Sprintf("the daemon in %s runs %s, not %s; pass that file to --config, or give this one a state_dir of its own",
			settings.StateDir, daemon.Daemon.Settings, settings.Path)}
	}
	c.daemon = daemon
	return c, nil
}

// slackPatience bounds how long a finished command waits for its last posts.
const slackPatience = 10 * time.Second

// Close lets Slack hear the end of the runs.
func (c *Client) Close(ctx context.Context) {
	if c.slack == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, slackPatience)
	defer cancel()
	if err := c.slack.Close(ctx); err != nil {
		c.log.Warn("Slack has not heard everything", zap.Error(err))
	}
}

// HasDaemon reports whether a daemon does the work.
func (c *Client) HasDaemon() bool { return c.daemon != nil }

// Preview says what a run would do.
func (c *Client) Preview(ctx context.Context, f config.Fleet, req rotation.Request) (rotation.Preview, error) {
	if c.daemon != nil {
		return c.daemon.Preview(ctx, f.Name, control.OrderOf(req))
	}
	req.By = c.by
	return c.app.Preview(ctx, f, req)
}

// Status returns a fleet as it is now.
func (c *Client) Status(ctx context.Context, f config.Fleet) (control.Status, error) {
	if c.daemon != nil {
		return c.daemon.Status(ctx, f.Name)
	}
	status, err := c.app.Status(ctx, f)
	return control.Status{Status: status}, err
}

// Check returns everything that speaks against rotating a fleet.
func (c *Client) Check(ctx context.Context, f config.Fleet) ([]guard.Finding, error) {
	if c.daemon != nil {
		return c.daemon.Check(ctx, f.Name)
	}
	return c.app.Check(ctx, f)
}

// History returns a fleet's past rotations.
func (c *Client) History(ctx context.Context, f config.Fleet) ([]journal.Entry, error) {
	if c.daemon != nil {
		return c.daemon.History(ctx, f.Name)
	}
	return c.app.History(ctx, f)
}

// Snapshots returns the snapshot sets of a fleet's members.
func (c *Client) Snapshots(ctx context.Context, f config.Fleet) ([]rotation.Set, error) {
	if c.daemon != nil {
		return c.daemon.Snapshots(ctx, f.Name)
	}
	return c.app.Snapshots(ctx, f)
}

// Pause holds a fleet until it is resumed.
func (c *Client) Pause(ctx context.Context, f config.Fleet) error {
	if c.daemon != nil {
		return c.daemon.Pause(ctx, f.Name)
	}
	return c.app.Pause(ctx, f, c.by)
}

func (c *Client) ask(ctx context.Context, f config.Fleet, verb rotation.Verb) error {
	if c.daemon != nil {
		return c.daemon.Ask(ctx, f.Name, verb)
	}
	return c.app.Ask(ctx, f, verb, c.by)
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
