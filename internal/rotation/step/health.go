package step

import (
	"context"
	"fmt"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/rotation/decide"
	"github.com/rotatord/rotatord/internal/slice"
)

// examine runs every check once, and returns what is wrong by member key.
func examine(ctx context.Context, t *turn, subjects []decide.Subject) (map[string]string, error) {
	ids := slice.Map(subjects, func(s decide.Subject) string { return s.Instance.ID })
	live, err := describe(ctx, t, ids)
	if err != nil {
		return nil, err
	}
	up := slice.Filter(ids, func(id string) bool { return live[id].Power == inventory.Running })
	impaired, err := t.Cloud.Impaired(ctx, up)
	if err != nil {
		return nil, err
	}
	targets, err := t.Cloud.Targets(ctx, slice.Map(up, func(id string) inventory.Instance { return live[id] }))
	if err != nil {
		return nil, err
	}

	found := make([]string, len(subjects))
	var checks []func() error
	for i, s := range subjects {
		s.Instance = live[s.Instance.ID]
		if found[i] = decide.ProblemOf(t.Fleet, s, impaired[s.Instance.ID], targets[s.Instance.ID]); found[i] == "" {
			checks = append(checks, func() error {
				if err := t.Probes.Check(ctx, s); err != nil {
					found[i] = err.Error()
				}
				return ctx.Err()
			})
		}
	}
	if err := t.together(callsAtOnce, checks); err != nil {
		return nil, err
	}
	if t.seen.Problems == nil {
		t.seen.Problems = map[string]string{}
	}
	problems := map[string]string{}
	for i, s := range subjects {
		if t.seen.Problems[s.Member] = found[i]; found[i] != "" {
			problems[s.Member] = found[i]
		}
	}
	return problems, nil
}

// lastingProblems keeps the members that fail several rounds in a row. One lost
// probe must not make a member that serves count as one that is out already.
func lastingProblems(ctx context.Context, t *turn, subjects []decide.Subject) (map[string]string, error) {
	for round := 1; ; round++ {
		problems, err := examine(ctx, t, subjects)
		if err != nil || len(problems) == 0 || round >= max(2, t.Fleet.Health.Passes) {
			return problems, err
		}
		subjects = slice.Filter(subjects, func(s decide.Subject) bool { return problems[s.Member] != "" })
		if err := t.Clock.Sleep(ctx, t.Fleet.Health.Interval); err != nil {
			return nil, err
		}
	}
}

// awaitHealthy waits for some rounds in a row in which nothing is wrong. It
// returns what was last wrong if time runs out first. A round that EC2 does not
// answer breaks the row, but is an error and no verdict on the members.
func awaitHealthy(ctx context.Context, t *turn, passes int, round func() (map[string]string, error)) (string, error) {
	health := t.Fleet.Health
	deadline := t.Clock.Now().Add(health.Timeout)
	for streak := 0; ; {
		problems, err := round()
		if streak++; err != nil || len(problems) > 0 {
			streak = 0
		}
		switch {
		case streak >= passes:
			return "", nil
		case ctx.Err() != nil:
			return "", ctx.Err()
		case streak > 0: // a row that has begun in time may finish
		case t.Clock.Now().Before(deadline):
			if err == nil {
				waitingFor(t, decide.DescribeProblems(problems))
			}
		case err != nil:
			return "", persistent(fmt.Errorf("health is unknown: %w", err))
		default:
			return decide.DescribeProblems(problems), nil
		}
		if err := rest(ctx, t, health.Interval); err != nil {
			return "", err
		}
	}
}

// health waits for the batch's members.
func health(ctx context.Context, t *turn) error {
	subjects := slice.Map(t.arriving(), decide.BatchMember.Subject)
	sick, err := awaitHealthy(ctx, t, t.Fleet.Health.Passes, func() (map[string]string, error) { return examine(ctx, t, subjects) })
	if sick != "" && t.s.Mending() {
		// There is nothing to go back to. A halt would only block the commands that can help.
		t.warn("in place, but not healthy: " + sick)
		return nil
	} else if sick != "" {
		return badImage(fmt.Errorf("not healthy after %s: %s", t.Fleet.Health.Timeout, sick))
	}
	if err == nil {
		t.learn(decide.Healthy(t.Clock.Now()))
	}
	return err
}

// bake keeps checking the batch. It takes as many failures in a row to fail as
// it took passes to be healthy, and it ends only on a pass.
func bake(ctx context.Context, t *turn) error {
	if t.Fleet.Rollout.Bake == 0 || t.s.Record.Rollback {
		return nil
	}
	subjects, health := slice.Map(t.arriving(), decide.BatchMember.Subject), t.Fleet.Health
	end := t.Clock.Now().Add(t.Fleet.Rollout.Bake)
	for failures := 0; failures > 0 || t.Clock.Now().Before(end); {
		if err := rest(ctx, t, health.Interval); err != nil {
			return err
		}
		problems, err := examine(ctx, t, subjects)
		if err != nil {
			return err
		}
		if failures++; len(problems) == 0 {
			failures = 0
		} else if failures >= health.Passes {
			return badImage(fmt.Errorf("became unhealthy while baking: %s", decide.DescribeProblems(problems)))
		}
	}
	return nil
}

// hook runs one point's hooks on each instance in turn. In a rollback a failure
// only warns, since the member is often too sick to answer.
func hook(ctx context.Context, t *turn, point config.HookPoint, members []decide.BatchMember) error {
	for _, m := range members {
		err := t.Probes.Hook(ctx, point, m.Subject())
		switch {
		case err == nil:
		case ctx.Err() != nil:
			return ctx.Err()
		case t.s.Record.Rollback || t.batch().Undo != "":
			t.warn(fmt.Sprintf("%s: %v", m.Key, err))
		case point == config.BeforeStop:
			return needsPerson(fmt.Errorf("%s: %w", m.Key, err))
		default:
			return badImage(fmt.Errorf("%s: %w", m.Key, err))
		}
	}
	return nil
}
