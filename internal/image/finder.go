package image

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rotatord/rotatord/internal/config"
)

// Catalog is where images and parameters are looked up.
type Catalog interface {
	// Images and SearchImages include deprecated and disabled images. Ids that
	// do not exist are left out.
	Images(ctx context.Context, ids []string) ([]Image, error)
	SearchImages(ctx context.Context, owners []string, name string, tags map[string]string) ([]Image, error)
	Parameter(ctx context.Context, name string) (Version, error)
	// ParameterHistory gives ErrNoHistory if SSM refuses to tell.
	ParameterHistory(ctx context.Context, name string) ([]Version, error)
}

// Finder finds a fleet's target.
type Finder struct {
	source  config.Image
	catalog Catalog
	now     func() time.Time
}

// NewFinder returns a Finder for a fleet's image block.
func NewFinder(source config.Image, catalog Catalog, now func() time.Time) *Finder {
	return &Finder{source: source, catalog: catalog, now: now}
}

// Newest returns the newest image that qualifies and is not among the rejected.
// Whether the fleet is past that image already is for the caller to judge.
func (f *Finder) Newest(ctx context.Context, rejected []string) (Choice, error) {
	p := policy{MinAge: f.source.MinAge, Deny: f.source.Deny, Rejected: rejected, Now: f.now()}
	if f.source.SSMParameter != "" {
		return f.fromParameter(ctx, p)
	}
	if len(f.source.Owners) == 0 {
		return Choice{}, errors.New("the image block needs owners, since anyone can publish an image under a name that matches")
	}
	images, err := f.catalog.SearchImages(ctx, f.source.Owners, f.source.Name, f.source.Tags)
	if err != nil {
		return Choice{}, err
	}
	return choose(byCreation(images), p), nil
}

// fromParameter reads the history only if the current version does not qualify,
// which keeps an idle tick at two calls.
func (f *Finder) fromParameter(ctx context.Context, p policy) (Choice, error) {
	name := f.source.SSMParameter
	current, err := f.catalog.Parameter(ctx, name)
	if err != nil {
		return Choice{}, err
	}
	if _, ok := current.imageID(); !ok {
		// The value stays out of the message: a mistyped name may have led to a secret.
		return Choice{}, fmt.Errorf("version %d of SSM parameter %s holds neither an AMI id nor JSON with one in image_id", current.Number, name)
	}
	choice, err := f.among(ctx, []Version{current}, p)
	if err != nil || choice.Image.ID != "" {
		return choice, err
	}

	history, err := f.catalog.ParameterHistory(ctx, name)
	if errors.Is(err, ErrNoHistory) {
		choice.PassedOver[0].Reason += "; " + err.Error()
		return choice, nil
	}
	if err != nil {
		return Choice{}, err
	}
	return f.among(ctx, append(history, current), p)
}

func (f *Finder) among(ctx context.Context, versions []Version, p policy) (Choice, error) {
	ranked := byVersion(versions)
	ids := make([]string, len(ranked))
	for i, c := range ranked {
		ids[i] = c.ID
	}
	images, err := f.catalog.Images(ctx, ids)
	if err != nil {
		return Choice{}, err
	}
	for _, img := range images {
		for i := range ranked {
			if ranked[i].ID == img.ID {
				ranked[i].Image = img
			}
		}
	}
	return choose(ranked, p), nil
}
