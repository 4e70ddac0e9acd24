package rotation

import (
	"context"
	"fmt"
	"slices"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/slice"
)

// awaitFleet waits until every member outside the batch is healthy.
func (r *run) awaitFleet(ctx context.Context, passes int) error {
	patients := r.otherPatients()
	sick, err := r.awaitHealthy(ctx, passes, func() (map[string]string, error) { return r.examine(ctx, patients) })
	if sick != "" {
		return stuck(fmt.Errorf("no member may be taken out while others are unhealthy, and these still are after %s: %s", r.Fleet.Health.Timeout, sick))
	}
	return err
}

// gate decides whether the fleet can spare another batch.
func (r *run) gate(ctx context.Context) error {
	// No push, no batch.
	if err := r.publish(ctx); err != nil {
		return err
	}
	// Only once, or a busy repository would keep the rotation rehearsing for ever.
	if !r.synced {
		if err := r.sync(ctx); err != nil || !r.seen.Cleared {
			return err
		}
	}
	// Before the look at the fleet, as this can take an hour.
	if next := partition(r.Fleet, r.rot, r.seen); len(next) > 0 {
		volumes := slices.Concat(slice.Map(next[0], func(m inventory.Member) []inventory.Attachment { return m.Attachments })...)
		if err := r.awaitSnapshotRoom(ctx, inventory.VolumeIDs(volumes)); err != nil {
			return err
		}
	}
	if err := r.lookAfresh(ctx); err != nil {
		return err
	}
	r.seen.Sick = nil
	if r.rot.Rollback || len(r.rot.Only) > 0 {
		// A rollback, or --member, is how sick members get well, and taking them out costs nothing.
		problems, err := r.lastingProblems(ctx, r.otherPatients())
		if err != nil {
			return err
		}
		for _, m := range slices.Concat(partition(r.Fleet, r.rot, r.seen)...) {
			if problems[m.Key] != "" {
				r.seen.Sick = append(r.seen.Sick, m.Key)
			}
		}
	}
	if len(r.seen.Sick) == 0 {
		if err := r.awaitFleet(ctx, r.Fleet.Health.Passes); err != nil {
			return err
		}
	}
	// Asked before every batch, since the last one may have changed the leader.
	if err := r.findLast(ctx); err != nil {
		return err
	}
	r.seen.Gated = true
	return nil
}

func (r *run) findLast(ctx context.Context) (err error) {
	if len(r.Fleet.Rollout.LastCommand) == 0 {
		return nil
	}
	if r.seen.Last, err = r.Probes.Last(ctx); err == nil {
		for _, key := range r.seen.Last {
			if _, ok := r.seen.Fleet.Member(key); !ok {
				err = fmt.Errorf("last_command printed %q, which is not the key of a member", key)
			}
		}
	}
	if err != nil && r.rot.Rollback && ctx.Err() == nil {
		r.warn(fmt.Sprintf("rolling back without last_command: %v", err))
		return nil
	}
	return err
}

// recheck is the last look before members are taken out: planning or launching
// has taken a while since the gate. A surge's new instances must be up, too.
func (r *run) recheck(ctx context.Context) error {
	b := r.rot.Batch
	// Once a member is stopped, the snapshot in the way may be its own.
	if !anyStopped(b) && len(serving(leaving(b, r.seen.Fleet))) == len(b.Moves) {
		if err := r.awaitSnapshotRoom(ctx, volumesOf(b)); err != nil {
			return err
		}
	}
	if config.Strategy(b.Strategy) == config.Surge {
		twins := arriving(b, r.seen.Fleet)
		sick, err := r.awaitHealthy(ctx, 1, func() (map[string]string, error) {
			impaired, err := r.Cloud.Impaired(ctx, instanceIDs(twins))
			problems := map[string]string{}
			for _, p := range twins {
				if problem := impaired[p.instance.ID]; problem != "" {
					problems[p.move.Key] = p.instance.ID + ": " + problem
				}
			}
			return problems, err
		})
		if sick != "" {
			return unwell(fmt.Errorf("the new instances did not come up within %s: %s", r.Fleet.Health.Timeout, sick))
		} else if err != nil {
			return err
		}
	}
	if r.costsService() {
		if err := r.awaitFleet(ctx, 1); err != nil {
			return err
		}
	}
	r.seen.Prepared = true
	return nil
}

// costsService reports whether going on takes members out that could stay in.
// Once one member of the batch is down, the way back to a whole fleet is forward.
func (r *run) costsService() bool {
	b := r.rot.Batch
	return b.Undo == "" && !b.Sick && len(serving(leaving(b, r.seen.Fleet))) == len(b.Moves)
}

// stillSpared looks at the others once more after a drain, which can take an
// hour. It does not wait for them, since the batch takes no traffic meanwhile.
func (r *run) stillSpared(ctx context.Context) error {
	if !r.costsService() {
		return nil
	}
	problems, err := r.lastingProblems(ctx, r.otherPatients())
	if err != nil || len(problems) == 0 {
		return err
	}
	return &fault{kind: persistent, err: fmt.Errorf("the batch was not stopped, as others became unhealthy while it drained: %s", describeProblems(problems))}
}

// unhealthyFindings names the members that would stop the first gate.
func (r *run) unhealthyFindings(ctx context.Context, baseline guard.Plan) ([]guard.Finding, error) {
	named := slice.Set(r.rot.Only)
	patients := slice.Filter(r.otherPatients(), func(p patient) bool { return !named[p.Member] || p.Instance.AMI == r.rot.Target })
	problems, err := r.lastingProblems(ctx, patients)
	if err != nil {
		return nil, err
	}
	unregistered := map[string]bool{}
	// No check can see that a member is missing from a target group. A plan can.
	for _, c := range slice.Filter(baseline.Changes, func(c guard.Change) bool { return c.Action == guard.Create && c.After.Target != "" }) {
		for _, p := range patients {
			missing := c.After.Target == p.Instance.ID || c.After.Target == p.Instance.PrivateIP
			if missing && problems[p.Member] == "" && !r.allow.Covers(c.Address) {
				problems[p.Member] = fmt.Sprintf("it is missing from a target group until %s is applied", c.Address)
				unregistered[p.Member] = true
			}
		}
	}
	// --member lets sick members go first, but only if none is left that it cannot help.
	keys := sortedKeys(problems)
	helped := !slices.ContainsFunc(keys, func(key string) bool {
		m, _ := r.seen.Fleet.Member(key)
		due := r.target.ID != "" && m.Instance.AMI != r.target.ID && isBehind(r.rot, m)
		return unregistered[key] || !due && (r.opened || m.Instance.Power != inventory.Stopped)
	})
	return slice.Map(keys, func(key string) guard.Finding {
		m, _ := r.seen.Fleet.Member(key)
		finding := guard.Finding{
			Name: guard.MemberUnhealthy, Address: m.Address,
			Cause: fmt.Sprintf("member %s is out of service already, so no other can be spared: %s", key, problems[key]),
			Fix:   "Repair it, or the check if that is what is wrong",
		}
		switch {
		case unregistered[key]:
			finding.Fix = guard.Register
		case helped:
			finding.Fix = "Repair it, or let it go first, which takes no other member out"
			finding.Snippet = command(Now, r.Fleet.Name, Request{AMI: r.req.AMI, Members: keys})
		}
		return finding
	}), nil
}
