package step

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/image"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/rotation/decide"
	"github.com/rotatord/rotatord/internal/rotation/port"
	"github.com/rotatord/rotatord/internal/slice"
)

// propagation is how long EC2 may take to show what has been done.
const propagation = 30 * time.Second

// look refreshes what the run has observed. With a batch in flight it outlasts
// a short outage, since giving up would leave members down.
func look(ctx context.Context, t *turn) error {
	deadline := t.Clock.Now().Add(propagation)
	for {
		err := lookOnce(ctx, t)
		_, unsaved := errors.AsType[*port.UnsavedStateError](err)
		if t.batch() == nil || unsaved || err == nil && !decide.Lagging(t.batch(), t.seen.Fleet) || !t.Clock.Now().Before(deadline) {
			return err
		}
		if err := t.Clock.Sleep(ctx, 2*time.Second); err != nil {
			return err
		}
	}
}

// lookAfresh is for steps that must not miss a colleague's apply.
func lookAfresh(ctx context.Context, t *turn) error {
	t.state = nil
	return look(ctx, t)
}

func lookOnce(ctx context.Context, t *turn) error {
	if err := lookAtFleet(ctx, t); err != nil {
		return err
	}
	if err := readFiles(t); err != nil {
		return err
	}
	t.learn(decide.Read(t.seen.Values))
	t.seen.Stopping, t.seen.Images = signalled(t), nil
	if err := readPending(ctx, t); t.batch() == nil { // a batch in flight does not wait for the store
		return err
	}
	return nil
}

func readFiles(t *turn) (err error) {
	t.seen.Values, err = t.Variables.Read()
	t.seen.HasFiles = err == nil
	return err
}

// lookAtFleet asks EC2 anew, and Terraform only if the state may have changed.
func lookAtFleet(ctx context.Context, t *turn) error {
	if t.state == nil {
		state, err := t.Terraform.State(ctx)
		if err != nil {
			return err
		}
		t.state = &state
	}
	var originals []string
	if b := t.batch(); b != nil {
		originals = slice.Map(b.Moves, func(m journal.Move) string { return m.Original })
	}
	fleet, err := inventory.Take(ctx, *t.state, t.seen.Patterns, t.Cloud, originals...)
	if err == nil {
		t.seen.Fleet = fleet
	}
	return err
}

func signalled(t *turn) bool {
	select {
	case <-t.s.Request.Stop:
		return true
	default:
		return false
	}
}

// describe returns some instances by id, as they are now.
func describe(ctx context.Context, t *turn, ids []string) (map[string]inventory.Instance, error) {
	instances, err := t.Cloud.Instances(ctx, slice.Filter(ids, func(id string) bool { return id != "" }))
	return slice.Index(instances, func(in inventory.Instance) string { return in.ID }), err
}

// ask calls a pure function until it needs nothing more to be looked up.
func ask[T any](ctx context.Context, t *turn, pure func(decide.Observed) (T, error)) (T, error) {
	for {
		answer, err := pure(t.Seen())
		need, needs := errors.AsType[*decide.Need](err)
		if !needs {
			return answer, err
		}
		if err := lookUp(ctx, t, need); err != nil {
			return answer, err
		}
	}
}

func lookUp(ctx context.Context, t *turn, need *decide.Need) (err error) {
	o := &t.seen
	switch need.Topic {
	case decide.NeedFiles:
		if err := sync(ctx, t); err != nil {
			return err
		}
		return readFiles(t)
	case decide.NeedFleet:
		return lookAtFleet(ctx, t)
	case decide.NeedImages:
		return lookUpImages(ctx, t, need.IDs...)
	case decide.NeedChoice:
		choice, err := t.Finder.Newest(ctx, slice.Map(*o.Rejections, func(x journal.Rejection) string { return x.AMI }))
		if err != nil {
			return fmt.Errorf("looking for a new image: %w", err)
		}
		o.Choice = &choice
	case decide.NeedRejections:
		all, err := t.Journal.Rejected(ctx)
		// A damaged list must not hold up a rollback, which writes a new one.
		if err != nil && (t.s.Request.Verb != decide.Rollback || !errors.Is(err, journal.ErrTorn)) {
			return err
		}
		o.Rejections = &all
	case decide.NeedHealth:
		o.Health, err = kept(lastingProblems(ctx, t, decide.Subjects(t.Fleet, t.s, o.Fleet)))
	case decide.NeedHistory:
		entries, err := t.Journal.History(ctx)
		if err != nil && !errors.Is(err, journal.ErrTorn) {
			return err
		}
		o.History = &decide.History{Entries: entries, Damage: err}
	case decide.NeedPlain:
		o.Plain, err = kept(rehearsal(ctx, t, decide.Order{}))
	case decide.NeedFamiliar:
		o.Familiar, err = describe(ctx, t, need.IDs)
	case decide.NeedGroups:
		o.Groups, err = kept(t.Cloud.Targets(ctx, slice.Map(o.Fleet.Members, func(m inventory.Member) inventory.Instance { return m.Instance })))
	case decide.NeedLookalikes:
		o.Lookalikes, err = kept(lookalikes(ctx, t, need.Specs, need.IDs))
	case decide.NeedNotices:
		// No patch waits for this, and the events that were last seen still stand.
		if o.Notices, err = kept(t.Cloud.Notices(ctx)); err != nil && !t.readOnly && ctx.Err() == nil {
			t.warn(err.Error())
			o.Notices, err = new(decide.Scheduled(t.s.LastSeen)), nil
		}
	case decide.NeedSnapshots:
		o.Snapshots, err = kept(t.Cloud.Snapshots(ctx, t.Fleet.Name, need.IDs))
	case decide.NeedVolumes:
		o.Volumes, err = kept(t.Cloud.Volumes(ctx, need.IDs))
	case decide.NeedHazards:
		o.Hazards, err = kept(t.Inspector.Inspect(ctx, port.Inspection{
			Fleet: o.Fleet, Rotating: need.Members, Whole: o.Plain.Plan, Rejected: o.Plain.Rejected, Findings: need.Findings, Report: true,
		}))
	default:
		return need
	}
	return err
}

// kept is an answer as Observed holds it.
func kept[T any](answer T, err error) (*T, error) {
	if err != nil {
		return nil, err
	}
	return &answer, nil
}

func lookUpImages(ctx context.Context, t *turn, ids ...string) error {
	ids = slice.Filter(slice.Distinct(ids), func(id string) bool { return id != "" })
	found, err := t.Cloud.Images(ctx, ids)
	if err != nil {
		return fmt.Errorf("describing images: %w", err)
	}
	images := map[string]image.Image{}
	maps.Copy(images, t.seen.Images)
	for _, i := range slices.Concat(slice.Map(ids, func(id string) image.Image { return image.Image{ID: id} }), found) {
		images[i.ID] = i
	}
	t.seen.Images = images
	return nil
}

// rehearsal makes a plan that is never applied. That Terraform rejects it is an answer too.
func rehearsal(ctx context.Context, t *turn, order decide.Order) (decide.Plain, error) {
	plan, err := rehearsePlan(ctx, t, order)
	if rejected, ok := errors.AsType[*guard.PlanError](err); ok {
		return decide.Plain{Rejected: rejected}, nil
	}
	return decide.Plain{Plan: plan}, err
}
