package control

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"syscall"
	"time"

	"github.com/rotatord/rotatord/internal/event"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/rotation"
)

// ErrNoDaemon means that no daemon listens, so that a command must do its own work.
var ErrNoDaemon = errors.New("no daemon is running")

const greetingTimeout = 30 * time.Second

// Client talks to a daemon. It keeps no connection open between calls.
type Client struct {
	// Daemon is how the daemon described itself to Dial.
	Daemon Info
	http   *http.Client
}

// Dial finds the daemon of a state_dir, or returns ErrNoDaemon.
func Dial(ctx context.Context, stateDir string) (*Client, error) {
	path := SocketPath(stateDir)
	c := &Client{http: &http.Client{Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext:       func(ctx context.Context, _, _ string) (net.Conn, error) { return connect(ctx, path) },
	}}}
	ctx, cancel := context.WithTimeout(ctx, greetingTimeout)
	defer cancel()
	var err error
	switch c.Daemon, err = fetch[Info](ctx, c, http.MethodGet, "/v1/daemon", nil); {
	case err == nil:
		return c, nil
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ECONNREFUSED), errors.Is(err, syscall.ENOTDIR):
		return nil, ErrNoDaemon
	case errors.Is(err, fs.ErrPermission):
		return nil, fmt.Errorf("%s: %w; join the group that owns %s, and log in again", path, fs.ErrPermission, stateDir)
	default:
		return nil, fmt.Errorf("%s: %w", path, err)
	}
}

// Run hands a run to the daemon, passes every event to the sink, and returns
// the Ended one. Ending the context ends only the watching.
func (c *Client) Run(ctx context.Context, fleet string, order Order, sink event.Sink) (event.Event, error) {
	response, err := c.send(ctx, http.MethodPost, route(fleet, "run"), &order)
	if err != nil {
		return event.Event{}, err
	}
	defer func() { _ = response.Body.Close() }()
	for decoder := json.NewDecoder(response.Body); ; {
		var e event.Event
		if err := decoder.Decode(&e); err != nil {
			if ctx.Err() != nil {
				return event.Event{}, ctx.Err()
			}
			return event.Event{}, fmt.Errorf("lost the daemon before the run of %s ended (%w); see `rotatord status %s`", fleet, err, fleet)
		}
		sink(e)
		if e.Kind == event.Ended {
			return e, nil
		}
	}
}

// Preview returns what a run would do.
func (c *Client) Preview(ctx context.Context, fleet string, order Order) (rotation.Preview, error) {
	return fetch[rotation.Preview](ctx, c, http.MethodPost, route(fleet, "preview"), &order)
}

// Status returns a fleet as it is now.
func (c *Client) Status(ctx context.Context, fleet string) (Status, error) {
	return fetch[Status](ctx, c, http.MethodGet, route(fleet, "status"), nil)
}

// Check returns a fleet's findings.
func (c *Client) Check(ctx context.Context, fleet string) ([]guard.Finding, error) {
	return fetch[[]guard.Finding](ctx, c, http.MethodGet, route(fleet, "check"), nil)
}

// History returns a fleet's past rotations, oldest first.
func (c *Client) History(ctx context.Context, fleet string) ([]journal.Entry, error) {
	return fetch[[]journal.Entry](ctx, c, http.MethodGet, route(fleet, "history"), nil)
}

// Snapshots returns the snapshot sets of a fleet's members.
func (c *Client) Snapshots(ctx context.Context, fleet string) ([]rotation.Set, error) {
	return fetch[[]rotation.Set](ctx, c, http.MethodGet, route(fleet, "snapshots"), nil)
}

// Pause holds a fleet after its current batch.
func (c *Client) Pause(ctx context.Context, fleet string) error {
	_, err := fetch[struct{}](ctx, c, http.MethodPost, route(fleet, "wishes/pause"), nil)
	return err
}

// Ask leaves a pending request. It starts no run.
func (c *Client) Ask(ctx context.Context, fleet string, verb rotation.Verb) error {
	_, err := fetch[struct{}](ctx, c, http.MethodPost, route(fleet, "wishes/"+string(verb)), nil)
	return err
}

func route(fleet, action string) string {
	return "/v1/fleets/" + url.PathEscape(fleet) + "/" + action
}

func fetch[Result any](ctx context.Context, c *Client, method, path string, order *Order) (Result, error) {
	var result Result
	response, err := c.send(ctx, method, path, order)
	if err != nil {
		return result, err
	}
	defer func() { _ = response.Body.Close() }()
	if err := json.NewDecoder(response.Body).Decode(&result); err != nil {
		return result, fmt.Errorf("reading the daemon's answer: %w", err)
	}
	return result, nil
}

// send returns a response only if it is a success.
func (c *Client) send(ctx context.Context, method, path string, order *Order) (*http.Response, error) {
	var body bytes.Buffer
	if order != nil {
		if err := json.NewEncoder(&body).Encode(order); err != nil {
			return nil, err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, "http://rotatord"+path, &body)
	if err != nil {
		return nil, err
	}
	response, err := c.http.Do(request)
	if err != nil {
		// The outer error quotes the made-up URL, which would only puzzle.
		return nil, fmt.Errorf("asking the daemon: %w", errors.Unwrap(err))
	}
	if response.StatusCode == http.StatusOK {
		return response, nil
	}
	defer func() { _ = response.Body.Close() }()
	refusal := new(Error)
	if json.NewDecoder(response.Body).Decode(refusal) != nil || refusal.Message == "" {
		return nil, fmt.Errorf("the daemon answers %q to %s %s; restart it if it is of another version", response.Status, method, path)
	}
	return nil, refusal
}
