package step

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/rotation/decide"
	"github.com/rotatord/rotatord/internal/slice"
)

// examine runs one round of checks. Unless it is thorough, it finds only the first problem of each member.
func examine(ctx context.Context, t *turn, subjects []decide.Subject, thorough bool) (decide.Problems, error) {
	ids := slice.Map(subjects, func(s decide.Subject) string { return s.Instance.ID })
	live, err := lookAt(ctx, t, subjects)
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

	found := make([]decide.Problem, len(subjects))
	peers := decide.Peers(t.Fleet, t.s, t.seen.Fleet, subjects)
	var checks []func() error
	for i, s := range subjects {
		s.Instance, s.Peers = live[s.Instance.ID], peers
		if found[i] = decide.InstanceProblem(s, impaired[s.Instance.ID]); found[i].Text != "" || s.Idle {
			continue
		}
		if found[i] = decide.ServiceProblem(t.Fleet, s, t.seen.Clusters, targets[s.Instance.ID], nil); found[i].Text == "" || thorough {
			checks = append(checks, func() error {
				found[i] = decide.ServiceProblem(t.Fleet, s, t.seen.Clusters, targets[s.Instance.ID], t.Probes.Check(ctx, s, thorough))
				return ctx.Err()
			})
		}
	}
	if err := t.together(callsAtOnce, checks); err != nil {
		return nil, err
	}
	if t.seen.Problems == nil {
		t.seen.Problems = decide.Problems{}
	}
	problems := decide.Problems{}
	for i, s := range subjects {
		if t.seen.Problems[s.Member] = found[i]; found[i].Text != "" {
			problems[s.Member] = found[i]
		}
	}
	return problems, nil
}

// rounds is how often a problem has to be seen to count. One lost probe must not
// make a member that serves pass for one that is out already.
func rounds(t *turn) int { return max(2, t.Fleet.Health.Passes) }

// lastingProblems keeps the members that fail several thorough rounds in a row.
func lastingProblems(ctx context.Context, t *turn, subjects []decide.Subject) (decide.Problems, error) {
	for round := 1; ; round++ {
		problems, err := examine(ctx, t, subjects, true)
		if err != nil || len(problems) == 0 || round >= rounds(t) {
			return problems, err
		}
		subjects = slice.Filter(subjects, func(s decide.Subject) bool { return problems[s.Member].Text != "" })
		if err := t.Clock.Sleep(ctx, t.Fleet.Health.Interval); err != nil {
			return nil, err
		}
	}
}

// A round says what stands in the way, or "". It is told when its answer may be the last.
type round func(late bool) (string, error)

// awaitPasses waits for some rounds in a row in which nothing is wrong. It
// returns what was last wrong if time runs out first. A round that EC2 does not
// answer breaks the row, but is an error and no verdict on the members.
func awaitPasses(ctx context.Context, t *turn, timeout time.Duration, enough func(streak int) bool, next round) (string, error) {
	deadline := t.Clock.Now().Add(timeout)
	for streak := 0; ; {
		late := !t.Clock.Now().Before(deadline)
		wrong, err := next(late)
		if streak++; err != nil || wrong != "" {
			streak = 0
		}
		_, verdict := errors.AsType[fault](err)
		switch {
		case enough(streak):
			return "", nil
		case ctx.Err() != nil || verdict:
			return "", cmp.Or(ctx.Err(), err)
		case streak > 0: // a row that has begun in time may finish
		case !late:
			if err == nil {
				waitingFor(t, wrong)
			}
		case err != nil:
			return "", persistent(fmt.Errorf("health is unknown: %w", err))
		default:
			return wrong, nil
		}
		if err := rest(ctx, t, t.Fleet.Health.Interval); err != nil {
			return "", err
		}
	}
}

func atLeast(passes int) func(int) bool { return func(streak int) bool { return streak >= passes } }

// examineBatch returns the problems of the batch's members. For a verdict it checks
// the others in the same round, so that what they share with the batch is known.
func examineBatch(ctx context.Context, t *turn, batch []decide.Subject, verdict bool) (decide.Problems, error) {
	subjects := batch
	if verdict {
		subjects = slices.Concat(batch, decide.Others(t.Fleet, t.s.Record, t.batch(), t.seen.Fleet))
	}
	all, err := examine(ctx, t, subjects, verdict)
	if err == nil && t.Service != nil && t.Step == decide.StepHealth {
		all = decide.Unfinished(t.Fleet, t.batch(), t.seen.Clusters, all, welcome(ctx, t))
	}
	if verdict {
		t.seen.Health, _ = kept(all, err)
	}
	inside, _ := all.Split(t.batch())
	return inside, err
}

// awaitBatch returns what is still wrong with some of the batch's instances once health.timeout has passed.
func awaitBatch(ctx context.Context, t *turn, batch []decide.Subject, passes int) (string, error) {
	return awaitPasses(ctx, t, t.Fleet.Health.Timeout, atLeast(passes), func(late bool) (string, error) {
		problems, err := examineBatch(ctx, t, batch, late)
		return problems.String(), err
	})
}

// health waits for the batch's members.
func health(ctx context.Context, t *turn) error {
	sick, err := awaitBatch(ctx, t, slice.Map(t.arriving(), decide.BatchMember.Subject), t.Fleet.Health.Passes)
	switch {
	case err != nil:
		return err
	case sick == "":
		t.learn(decide.Healthy(t.Clock.Now()))
		rebalance(ctx, t)
	case decide.Tolerated(t.s, t.seen):
		t.warn("in place, but not healthy: " + sick)
	default:
		return unhealthy(fmt.Errorf("not healthy after %s: %s", t.Fleet.Health.Timeout, sick))
	}
	return nil
}

// bake keeps checking the batch, and ends only on a pass. It takes several
// failures in a row to fail, and trouble in the cluster gets health.timeout to pass.
func bake(ctx context.Context, t *turn) error {
	if !decide.Bakes(t.Fleet, t.s) {
		return nil
	}
	if t.batch().BakeUntil.IsZero() {
		t.learn(decide.Baking(t.Clock.Now().Add(t.Fleet.Rollout.Bake)))
		if err := save(ctx, t); err != nil {
			return err
		}
	}
	batch := slice.Map(t.arriving(), decide.BatchMember.Subject)
	for failures := 0; ; {
		waitingFor(t, "the bake to end at "+t.batch().BakeUntil.UTC().Format("15:04:05 MST"))
		problems, err := examineBatch(ctx, t, batch, failures+1 >= rounds(t))
		if err != nil {
			return err
		}
		sick := problems.String()
		if failures++; failures >= rounds(t) && sick != "" && !decide.AboutTheBatch(t.batch(), *t.seen.Health) {
			if sick, err = awaitBatch(ctx, t, batch, t.Fleet.Health.Passes); err != nil {
				return err
			}
		}
		switch {
		case sick == "" && decide.BakeOver(t.s.Record, t.Seen()):
			return nil
		case sick == "":
			failures = 0
		case failures >= rounds(t):
			return unhealthy(fmt.Errorf("became unhealthy while baking: %s", sick))
		}
		if err := rest(ctx, t, t.Fleet.Health.Interval); err != nil {
			return err
		}
	}
}
