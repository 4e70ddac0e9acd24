package rotation

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/plain"
	"github.com/rotatord/rotatord/internal/rotation/port"
	"github.com/rotatord/rotatord/internal/slice"
)

// patient is a member whose health is in question.
type patient struct {
	port.Subject
	groups []inventory.Target // those that it has to be in
}

func (p posting) subject() port.Subject {
	return port.Subject{
		Member: p.move.Key, Instance: p.instance, VolumeIDs: inventory.VolumeIDs(p.move.Volumes),
		OldInstanceID: p.move.Original, OldPrivateIP: p.move.OriginalIP,
	}
}

func (r *run) batchPatients() []patient {
	return slice.Map(arriving(r.rot.Batch, r.seen.Fleet), func(p posting) patient { return patient{p.subject(), p.move.Targets} })
}

// otherPatients returns the members outside the batch that the fleet counts on.
func (r *run) otherPatients() []patient {
	var all []patient
	skip := slice.Set(r.Fleet.Rollout.Skip)
	for _, m := range r.seen.Fleet.Members {
		if !skip[m.Key] && !inBatch(r.rot.Batch, m.Key) {
			all = append(all, patient{Subject: port.Subject{Member: m.Key, Instance: m.Instance, VolumeIDs: inventory.VolumeIDs(m.Attachments)}})
		}
	}
	return all
}

// examine runs every check once, and returns what is wrong by member key.
func (r *run) examine(ctx context.Context, patients []patient) (map[string]string, error) {
	ids := slice.Map(patients, func(p patient) string { return p.Instance.ID })
	live, err := r.describe(ctx, ids)
	if err != nil {
		return nil, err
	}
	up := slice.Filter(ids, func(id string) bool { return live[id].Power == inventory.Running })
	impaired, err := r.Cloud.Impaired(ctx, up)
	if err != nil {
		return nil, err
	}
	targets, err := r.Cloud.Targets(ctx, slice.Map(up, func(id string) inventory.Instance { return live[id] }))
	if err != nil {
		return nil, err
	}

	found := make([]string, len(patients))
	var checks []func() error
	for i, p := range patients {
		p.Instance = live[p.Instance.ID]
		if found[i] = problemOf(p, impaired[p.Instance.ID], targets[p.Instance.ID], r.Fleet.Health.IgnoreTargetGroups); found[i] == "" {
			checks = append(checks, func() error {
				if err := r.Probes.Check(ctx, p.Subject); err != nil {
					found[i] = err.Error()
				}
				return ctx.Err()
			})
		}
	}
	if err := r.together(callsAtOnce, checks); err != nil {
		return nil, err
	}
	problems := map[string]string{}
	for i, p := range patients {
		if delete(r.problems, p.Member); found[i] != "" {
			problems[p.Member] = found[i]
		}
	}
	if r.problems == nil {
		r.problems = map[string]string{}
	}
	maps.Copy(r.problems, problems)
	return problems, nil
}

// lastingProblems keeps the members that fail several rounds in a row. One lost
// probe must not make a member that serves count as one that is out already.
func (r *run) lastingProblems(ctx context.Context, patients []patient) (map[string]string, error) {
	for round := 1; ; round++ {
		problems, err := r.examine(ctx, patients)
		if err != nil || len(problems) == 0 || round >= max(2, r.Fleet.Health.Passes) {
			return problems, err
		}
		patients = slice.Filter(patients, func(p patient) bool { return problems[p.Member] != "" })
		if err := r.Clock.Sleep(ctx, r.Fleet.Health.Interval); err != nil {
			return nil, err
		}
	}
}

// problemOf applies the checks that every fleet has.
func problemOf(p patient, impaired string, targets []inventory.Target, ignored []string) string {
	if problem := attachmentProblem(p.Instance, p.VolumeIDs); problem != "" {
		return problem
	}
	if impaired != "" {
		return impaired
	}
	for _, t := range p.groups {
		if !listed(targets, t) {
			return "it is not in target group " + t.GroupName()
		}
	}
	for _, t := range targets {
		if t.Problem != "" && !slices.Contains(ignored, t.GroupName()) {
			return t.Problem
		}
	}
	return ""
}

// attachmentProblem says why an instance is not running with its volumes.
func attachmentProblem(in inventory.Instance, volumeIDs []string) string {
	switch in.Power {
	case inventory.Unseen:
		return "it has no instance"
	case inventory.Running:
	default:
		return fmt.Sprintf("instance %s is %s", in.ID, in.Power) + plain.When(in.Reason != "", " ("+in.Reason+")")
	}
	for _, id := range volumeIDs {
		if !in.Holds(id) {
			return fmt.Sprintf("volume %s is not attached to %s", id, in.ID)
		}
	}
	return ""
}

func describeProblems(problems map[string]string) string {
	return plain.List(slice.Map(sortedKeys(problems), func(key string) string { return key + " (" + problems[key] + ")" }))
}

// awaitHealthy waits for some rounds in a row in which nothing is wrong. It
// returns what was last wrong if time runs out first. A round that EC2 does not
// answer breaks the row, but is an error and no verdict on the members.
func (r *run) awaitHealthy(ctx context.Context, passes int, round func() (map[string]string, error)) (string, error) {
	health := r.Fleet.Health
	deadline := r.Clock.Now().Add(health.Timeout)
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
		case r.Clock.Now().Before(deadline):
			if err == nil {
				r.waitingFor(describeProblems(problems))
			}
		case err != nil:
			return "", &fault{kind: persistent, err: fmt.Errorf("health is unknown: %w", err)}
		default:
			return describeProblems(problems), nil
		}
		if err := r.rest(ctx, health.Interval); err != nil {
			return "", err
		}
	}
}

// health waits for the batch's members.
func (r *run) health(ctx context.Context) error {
	patients := r.batchPatients()
	sick, err := r.awaitHealthy(ctx, r.Fleet.Health.Passes, func() (map[string]string, error) { return r.examine(ctx, patients) })
	if sick != "" && r.salvaging() {
		// There is nothing to go back to. A halt would only block the commands that can help.
		r.warn("in place, but not healthy: " + sick)
		return nil
	} else if sick != "" {
		return unwell(fmt.Errorf("not healthy after %s: %s", r.Fleet.Health.Timeout, sick))
	}
	for i := range r.rot.Batch.Moves {
		if err == nil {
			r.rot.Batch.Moves[i].Healthy = r.Clock.Now()
		}
	}
	return err
}

// bake keeps checking the batch. It takes as many failures in a row to fail as
// it took passes to be healthy, and it ends only on a pass.
func (r *run) bake(ctx context.Context) error {
	if r.Fleet.Rollout.Bake == 0 || r.rot.Rollback {
		return nil
	}
	patients, health := r.batchPatients(), r.Fleet.Health
	end := r.Clock.Now().Add(r.Fleet.Rollout.Bake)
	for failures := 0; failures > 0 || r.Clock.Now().Before(end); {
		if err := r.rest(ctx, health.Interval); err != nil {
			return err
		}
		problems, err := r.examine(ctx, patients)
		if err != nil {
			return err
		}
		if failures++; len(problems) == 0 {
			failures = 0
		} else if failures >= health.Passes {
			return unwell(fmt.Errorf("became unhealthy while baking: %s", describeProblems(problems)))
		}
	}
	return nil
}

// hook runs one point's hooks on each instance in turn. In a rollback a failure
// only warns, since the member is often too sick to answer.
func (r *run) hook(ctx context.Context, point config.HookPoint, postings []posting) error {
	for _, p := range postings {
		err := r.Probes.Hook(ctx, point, p.subject())
		switch {
		case err == nil:
		case ctx.Err() != nil:
			return ctx.Err()
		case r.rot.Rollback || r.rot.Batch.Undo != "":
			r.warn(fmt.Sprintf("%s: %v", p.move.Key, err))
		case point == config.BeforeStop:
			return stuck(fmt.Errorf("%s: %w", p.move.Key, err))
		default:
			return unwell(fmt.Errorf("%s: %w", p.move.Key, err))
		}
	}
	return nil
}
