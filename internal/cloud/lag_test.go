package cloud

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rotatord/rotatord/internal/inventory"
)

func TestChangesOutlastALaggingAWS(t *testing.T) {
	changes := map[string]func(context.Context, *Client) error{
		"StopInstances":  func(ctx context.Context, c *Client) error { return c.Stop(ctx, []string{"i-1"}) },
		"StartInstances": func(ctx context.Context, c *Client) error { return c.Start(ctx, []string{"i-1"}) },
		"AttachVolume":   func(ctx context.Context, c *Client) error { return c.Attach(ctx, "vol-1", "i-1", "/dev/sdf") },
		"RegisterTargets": func(ctx context.Context, c *Client) error {
			return c.Register(ctx, serving, inventory.Target{Group: "arn:web"})
		},
	}
	for _, c := range []struct{ action, code string }{
		{"StopInstances", "IncorrectInstanceState"},
		{"StopInstances", "InvalidInstanceID.NotFound"},
		{"StartInstances", "IncorrectInstanceState"},
		{"AttachVolume", "IncorrectState"},
		{"AttachVolume", "VolumeInUse"},
		{"AttachVolume", "InvalidParameterValue"},
		{"RegisterTargets", "InvalidTarget"},
	} {
		t.Run(c.action+" "+c.code, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				try := func(ctx context.Context, answers ...answer) error {
					client, _ := newFake(t, actions{c.action: inTurn(answers...), "DescribeVolumes": inTurn(availableVolume)})
					return changes[c.action](ctx, client)
				}
				early := answer{code: c.code}
				must(t, try(t.Context(), early, early, answer{}))
				wantError(t, try(t.Context(), early), c.code)
				wantError(t, try(t.Context(), answer{code: "UnauthorizedOperation"}, answer{}), "UnauthorizedOperation")

				ctx, cancel := context.WithTimeout(t.Context(), time.Second)
				defer cancel()
				if err := try(ctx, early); !errors.Is(err, context.DeadlineExceeded) {
					t.Errorf("got %v at the end of the context", err)
				}
			})
		})
	}
}
