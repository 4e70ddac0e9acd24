package step

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/rotatord/rotatord/internal/cluster"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/rotation/decide"
	"github.com/rotatord/rotatord/internal/slice"
)

// surveyService looks at the fleet's clusters afresh, if it has any. Of a member that has two instances, a subject says which counts.
func surveyService(ctx context.Context, t *turn, subjects ...decide.Subject) error {
	if t.Service == nil {
		return nil
	}
	_, err := lookAt(ctx, t, subjects)
	return err
}

// lookAt returns some subjects' instances as they are now, and surveys the service through the same look.
func lookAt(ctx context.Context, t *turn, subjects []decide.Subject) (map[string]inventory.Instance, error) {
	var rivals []string
	if t.Service != nil {
		subjects = decide.Company(t.Fleet, t.s, t.seen.Fleet, subjects)
		rivals = slice.Map(subjects, decide.Subject.Rival)
	}
	live, err := describe(ctx, t, append(slice.Map(subjects, func(s decide.Subject) string { return s.Instance.ID }), rivals...))
	if err != nil || t.Service == nil {
		return live, err
	}
	t.seen.Clusters = t.Service.Survey(ctx, slice.Map(subjects, func(s decide.Subject) cluster.Instance { return s.Surveyed(live, t.s.LastSeen) }))
	if raised := decide.RaisedVersions(t.batch(), t.seen.Clusters); len(raised) > 0 {
		if t.learn(raised); t.s.Changed {
			return live, save(ctx, t) // the server may not be there to tell the next run
		}
	}
	return live, ctx.Err()
}

// handOver has each leader among some members give way.
func handOver(ctx context.Context, t *turn, members []string) error {
	for _, h := range decide.Handovers(t.Fleet, t.s, t.seen, members) {
		if err := t.Service.HandOver(ctx, h.Cluster, h.Leader, h.Heir); err != nil {
			return fmt.Errorf("the handover to %s failed, so move the lead by hand if this lasts: %w", h.Heir.Name, err)
		}
	}
	return nil
}

// introduce tells the clusters of members' new addresses before after_attach, which
// may wait for a server that cannot join without that. If it fails, the wait for health does it.
func introduce(ctx context.Context, t *turn, members []decide.BatchMember) {
	err := surveyService(ctx, t, slice.Map(members, decide.BatchMember.Subject)...)
	if err == nil {
		err = readdress(ctx, t)
	}
	if err != nil && ctx.Err() == nil {
		t.warn(err.Error())
	}
}

// readdress is for earlier batches' members too, of which a cluster that was down could not be told.
func readdress(ctx context.Context, t *turn, leaving ...string) (all error) {
	v := t.seen.Clusters
	for _, key := range slice.Filter(decide.Misaddressed(v), func(key string) bool { return v.Former(key) != "" && !slices.Contains(leaving, key) }) {
		former, address := v.Former(key), v.Places[key].Address
		if t.Step != decide.StepRescue {
			if err := save(ctx, t); err != nil { // with the new address, which an undo would have to replace
				return err
			}
		}
		c, node, _ := v.Find(key)
		if err := t.Service.Readdress(ctx, c, node, former, address); err != nil {
			all = errors.Join(all, fmt.Errorf("telling the cluster that %s has moved from %s to %s: %w", key, former, address, err))
		}
	}
	return all
}

// welcome does what the last survey shows that a batch's clusters need before its members can catch up.
func welcome(ctx context.Context, t *turn) error {
	if err := readdress(ctx, t); err != nil || !decide.Joined(t.seen.Clusters, decide.BatchKeys(t.batch())) {
		return err
	}
	return restoreSettings(ctx, t)
}

// rebalance only warns: the cluster serves without it.
func rebalance(ctx context.Context, t *turn) {
	if !t.seen.Clusters.Can.Rebalance {
		return
	}
	for _, part := range t.seen.Clusters.Parts(decide.BatchKeys(t.batch())) {
		if err := t.Service.Rebalance(ctx, part.Cluster); err != nil {
			t.warnOf("the batch is back, but has not got its share of the work again", err)
		}
	}
}
