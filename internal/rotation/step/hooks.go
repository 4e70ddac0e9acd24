package step

import (
	"context"
	"fmt"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/rotation/decide"
	"github.com/rotatord/rotatord/internal/rotation/port"
	"github.com/rotatord/rotatord/internal/slice"
)

// beforeStop asks the gate first, as the hook may be what stops the service.
func beforeStop(ctx context.Context, t *turn) error {
	leaving := decide.Running(t.leaving())
	if len(leaving) == 0 || !decide.HasHook(t.Fleet, config.BeforeStop) {
		return nil
	}
	if err := lastLook(ctx, t, t.leaving()); err != nil {
		return err
	}
	t.learn(decide.Hooking{})
	if err := save(ctx, t); err != nil {
		return err
	}
	return hook(ctx, t, config.BeforeStop, leaving)
}

// hook runs one point's hooks on each instance in turn. On a way back a failure
// only warns, since the member is often too sick to answer.
func hook(ctx context.Context, t *turn, point config.HookPoint, members []decide.BatchMember) error {
	peers := decide.Peers(t.Fleet, t.s, t.seen.Fleet, slice.Map(members, decide.BatchMember.Subject))
	for _, m := range members {
		s := m.Subject()
		s.Peers = peers
		switch err := t.Probes.Hook(ctx, point, s); {
		case err == nil:
		case ctx.Err() != nil:
			return ctx.Err()
		case t.goesBack():
			t.warnOf(m.Key, err)
		case point == config.BeforeStop || port.NotRun(err):
			return needsPerson(fmt.Errorf("%s: %w", m.Key, err))
		default:
			return fault{decide.HookFailed, fmt.Errorf("%s: %w", m.Key, err)}
		}
	}
	return nil
}
