// Package clock is real time.
package clock

import (
	"context"
	"time"
)

// Sleep waits for d, and returns the context's error if that has ended by then.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err()
}

// System is the clock of an engine that is not simulated.
type System struct{}

// Now returns the current time.
func (System) Now() time.Time { return time.Now() }

// Sleep is the function of that name.
func (System) Sleep(ctx context.Context, d time.Duration) error { return Sleep(ctx, d) }
