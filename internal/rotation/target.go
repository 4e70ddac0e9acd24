package rotation

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/image"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/slice"
)

// openNew makes a rotation to the image that the fleet should run, if there is one.
func (r *run) openNew(ctx context.Context) error {
	rejected, err := r.discover(ctx)
	if err != nil {
		return err
	}
	amis := running(r.seen.Fleet)
	variable := r.seen.Values.New
	images, err := r.images(ctx, append(slices.Collect(maps.Values(amis)), variable, r.req.AMI))
	if err != nil {
		return err
	}

	var ahead []string
	if r.req.AMI != "" {
		if r.target, err = r.named(images); err != nil {
			return err
		}
	} else {
		barred := slice.Set(rejected, r.Fleet.Image.Deny)
		merged := r.Reviewer != nil && slices.ContainsFunc(r.seen.Fleet.Members, func(m inventory.Member) bool {
			return m.Instance.AMI != variable && !newer(images[m.Instance.AMI], images[variable]) && !slices.Contains(r.Fleet.Rollout.Skip, m.Key)
		})
		if newest := r.choice.Image; newer(images[variable], newest) && !barred[variable] && newest.ID != "" {
			r.choice.PassedOver = append(r.choice.PassedOver, image.PassedOver{ID: newest.ID, Reason: "is older than " + variable + ", which the fleet has already"})
		}
		r.target = chooseTarget(r.choice.Image, images[variable], barred[variable], merged)
		for _, key := range sortedKeys(amis) {
			if newer(images[amis[key]], r.target) {
				ahead = append(ahead, key)
			}
		}
	}
	if r.target.ID != "" {
		r.rot = r.newRotation(r.target.ID, previous(variable, r.target.ID, amis))
		r.rot.Ahead = ahead
	}
	return nil
}

// discover asks for the newest image, unless the request names one. It returns the rejected AMIs.
func (r *run) discover(ctx context.Context) ([]string, error) {
	rejections, err := r.Journal.Rejected(ctx)
	if err != nil {
		return nil, err
	}
	rejected := slice.Map(rejections, func(x journal.Rejection) string { return x.AMI })
	if r.req.AMI == "" && !r.discovered {
		if r.choice, err = r.Finder.Newest(ctx, rejected); err != nil {
			return nil, fmt.Errorf("looking for a new image: %w", err)
		}
		r.discovered = true
	}
	return rejected, nil
}

// chooseTarget never goes back in time: if the new variable is ahead of
// discovery, members catch up with the variable. So they do with a value that
// has been reviewed and merged, however many images have come out since.
func chooseTarget(newest, variable image.Image, barred, merged bool) image.Image {
	switch {
	case merged && !barred && variable.State == image.Available:
		return variable
	case newest.ID == "" || !newer(variable, newest):
		return newest
	case !barred && variable.State == image.Available:
		return variable
	}
	return image.Image{}
}

// newer reports whether a was made after b. An image that is gone counts as old.
func newer(a, b image.Image) bool { return a.ID != b.ID && a.Created.After(b.Created) }

// previous returns what the new variable goes back to. If it holds the target
// already, that is the AMI that most of the other members run.
func previous(variable, target string, amis map[string]string) string {
	if variable != target && variable != "" {
		return variable
	}
	best, members := target, map[string]int{}
	for _, key := range sortedKeys(amis) {
		if ami := amis[key]; ami != target {
			if members[ami]++; members[ami] > members[best] {
				best = ami
			}
		}
	}
	return best
}

// named returns the image that --ami names.
func (r *run) named(images map[string]image.Image) (image.Image, error) {
	named, ok := images[r.req.AMI]
	switch {
	case !ok:
		return named, &UsageError{fmt.Sprintf("there is no image %s in this account and region", r.req.AMI)}
	case slices.Contains(r.Fleet.Image.Deny, named.ID):
		return named, &UsageError{fmt.Sprintf("%s is listed in image.deny; take it out of there first", named.ID)}
	case named.State != image.Available:
		return named, refusal{{
			Name:  guard.ImageUnavailable,
			Cause: fmt.Sprintf("%s is %s, so a launch would fail", named.ID, named.State),
			Fix:   "Wait until it is available, or name another image",
		}}
	}
	return named, nil
}

func (r *run) images(ctx context.Context, ids []string) (map[string]image.Image, error) {
	images, err := r.Cloud.Images(ctx, slice.Filter(slice.Distinct(ids), func(id string) bool { return id != "" }))
	if err != nil {
		return nil, fmt.Errorf("describing images: %w", err)
	}
	return slice.Index(images, func(i image.Image) string { return i.ID }), nil
}

// image returns one image, with only its id if EC2 does not know it.
func (r *run) image(ctx context.Context, id string) (image.Image, error) {
	images, err := r.images(ctx, []string{id})
	found := images[id]
	found.ID = id
	return found, err
}

// setRejected adds an AMI to the rejected ones, or with an empty reason takes it out.
func (r *run) setRejected(ctx context.Context, ami, reason string) error {
	was, err := r.Journal.Rejected(ctx)
	if err != nil && !errors.Is(err, journal.ErrTorn) { // a damaged list must not hold up a rollback
		return saveError{err}
	}
	now := slice.Filter(was, func(x journal.Rejection) bool { return x.AMI != ami })
	if reason != "" {
		now = append(now, journal.Rejection{AMI: ami, Reason: reason, At: r.Clock.Now()})
	} else if len(now) == len(was) {
		return nil
	}
	if err := r.Journal.SetRejected(ctx, now); err != nil {
		return saveError{fmt.Errorf("saving the rejected images: %w", err)}
	}
	return nil
}
