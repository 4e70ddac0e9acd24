package image

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/rotatord/rotatord/internal/config"
)

const (
	amiA = "ami-0000000a"
	amiB = "ami-0000000b"
	amiC = "ami-0000000c"
	day  = 24 * time.Hour
)

var now = time.Date(2026, 3, 10, 12, 0, 0, 0, time.UTC)

type fakeCatalog struct {
	images     []Image
	versions   []Version // oldest first
	historyErr error
	calls      int
}

func (f *fakeCatalog) Images(_ context.Context, ids []string) ([]Image, error) {
	f.calls++
	return slices.DeleteFunc(slices.Clone(f.images), func(i Image) bool { return !slices.Contains(ids, i.ID) }), nil
}

func (f *fakeCatalog) SearchImages(context.Context, []string, string, map[string]string) ([]Image, error) {
	f.calls++
	return f.images, nil
}

func (f *fakeCatalog) Parameter(context.Context, string) (Version, error) {
	f.calls++
	return f.versions[len(f.versions)-1], nil
}

func (f *fakeCatalog) ParameterHistory(context.Context, string) ([]Version, error) {
	f.calls++
	return f.versions, f.historyErr
}

func made(id string, ago time.Duration) Image {
	return Image{ID: id, State: Available, Created: now.Add(-ago)}
}

func set(number int64, value string, ago time.Duration) Version {
	return Version{Number: number, Value: value, Set: now.Add(-ago)}
}

func newest(t *testing.T, source config.Image, catalog Catalog, rejected ...string) (Choice, error) {
	return NewFinder(source, catalog, func() time.Time { return now }).Newest(t.Context(), rejected)
}

func wantChoice(t *testing.T, got Choice, err error, id string, passedOver []PassedOver) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	if got.Image.ID != id {
		t.Errorf("chose %q, want %q", got.Image.ID, id)
	}
	if diff := cmp.Diff(passedOver, got.PassedOver); diff != "" {
		t.Errorf("passed over (-want +got):\n%s", diff)
	}
}

func TestSearchPassesOverWithReasons(t *testing.T) {
	pending, deprecated, good := made("ami-pending", 4*day), made("ami-deprecated", 5*day), made("ami-good", 6*day)
	pending.State = "pending"
	deprecated.Deprecated = now
	good.Deprecated = now.Add(day)
	catalog := &fakeCatalog{images: []Image{
		made("ami-older", 7*day), good, made("ami-young", 3*time.Hour), deprecated,
		made("ami-rejected", 3*day), pending, made("ami-denied", 2*day),
	}}
	got, err := newest(t, config.Image{Owners: []string{"self"}, MinAge: day, Deny: []string{"ami-denied"}}, catalog, "ami-rejected")
	wantChoice(t, got, err, "ami-good", []PassedOver{
		{"ami-young", "is 3h old, and min_age is 24h"},
		{"ami-denied", "is listed in deny"},
		{"ami-rejected", "was rejected by an earlier rotation; name it with --ami to try it again"},
		{"ami-pending", "is pending, not available"},
		{"ami-deprecated", "was deprecated on 2026-03-10"},
	})
}

func TestAgeAtItsEdges(t *testing.T) {
	for name, c := range map[string]struct {
		image  Image
		minAge time.Duration
		reason string
	}{
		"exactly old enough":  {made(amiA, day), day, ""},
		"a second short":      {made(amiA, 90*time.Minute-time.Second), 90 * time.Minute, "is 1h29m old, and min_age is 1h30m"},
		"ahead of this clock": {made(amiA, -time.Minute), 0, ""},
		"ahead, with min_age": {made(amiA, -time.Minute), 90 * time.Second, "is 0s old, and min_age is 1m30s"},
		"undated":             {Image{ID: amiA, State: Available}, time.Minute, "has no creation date, and min_age is 1m"},
	} {
		if got := (policy{MinAge: c.minAge, Now: now}).objection(candidate{Image: c.image}); got != c.reason {
			t.Errorf("%s: got %q, want %q", name, got, c.reason)
		}
	}
}

func TestTiesDoNotDependOnEC2sOrder(t *testing.T) {
	images := []Image{made(amiA, day), made(amiB, day), made(amiC, day)}
	images[0].Name, images[1].Name, images[2].Name = "db-2", "db-2", "db-1"
	for range images {
		images = append(images[1:], images[0])
		got, err := newest(t, config.Image{Owners: []string{"self"}}, &fakeCatalog{images: images})
		wantChoice(t, got, err, amiB, nil)
	}
}

func TestANameWithoutOwnersIsRefused(t *testing.T) {
	catalog := &fakeCatalog{images: []Image{made(amiA, day)}}
	if _, err := newest(t, config.Image{Name: "db-*"}, catalog); err == nil || catalog.calls > 0 {
		t.Errorf("got error %v after %d calls", err, catalog.calls)
	}
}

func TestParameter(t *testing.T) {
	old := []Image{made(amiA, 30*day), made(amiB, 30*day), made(amiC, 30*day)}
	for name, c := range map[string]struct {
		catalog    fakeCatalog
		want       string
		passedOver []PassedOver
		calls      int
	}{
		"a plain id": {
			fakeCatalog{images: old, versions: []Version{set(1, amiB, 3*day), set(2, amiA+"\n", 2*day)}}, amiA, nil, 2,
		},
		"JSON": {
			fakeCatalog{images: old, versions: []Version{set(1, `{"schema_version":1,"image_id":"`+amiB+`"}`, 2*day)}}, amiB, nil, 2,
		},
		"an old image, just published": {
			fakeCatalog{images: old, versions: []Version{set(1, amiB, 3*day), set(2, amiA, 3*day), set(3, "none yet", 2*day), set(4, amiC, time.Hour)}},
			amiA, []PassedOver{{amiC, "was published 1h ago, and min_age is 24h"}}, 4,
		},
		"a young image": {
			fakeCatalog{images: []Image{made(amiA, time.Hour)}, versions: []Version{set(1, amiA, 2*day)}},
			"", []PassedOver{{amiA, "is 1h old, and min_age is 24h"}}, 4,
		},
		"the same id written again": {
			fakeCatalog{images: old, versions: []Version{set(1, amiA, 2*day), set(2, amiA, time.Hour)}}, amiA, nil, 4,
		},
		"a release taken back": {
			fakeCatalog{images: old, versions: []Version{set(1, amiA, 9*day), set(2, amiB, 2*day), set(3, amiA, time.Hour)}}, amiA, nil, 4,
		},
		"deregistered": {
			fakeCatalog{images: old[:1], versions: []Version{set(1, amiA, 3*day), set(2, amiB, 2*day)}},
			amiA, []PassedOver{{amiB, "is not visible in this account and region"}}, 4,
		},
		"no history": {
			fakeCatalog{images: old, versions: []Version{set(1, amiA, time.Hour)}, historyErr: fmt.Errorf("%w, as it is public", ErrNoHistory)},
			"", []PassedOver{{amiA, "was published 1h ago, and min_age is 24h; the parameter's earlier versions cannot be read, as it is public"}}, 3,
		},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := newest(t, config.Image{SSMParameter: "/golden/db", MinAge: day}, &c.catalog)
			wantChoice(t, got, err, c.want, c.passedOver)
			if c.catalog.calls != c.calls {
				t.Errorf("made %d calls, want %d", c.catalog.calls, c.calls)
			}
		})
	}
}

func TestAnOutageIsNotTakenForNoImage(t *testing.T) {
	outage := errors.New("connection refused")
	catalog := &fakeCatalog{versions: []Version{set(1, amiA, day)}, historyErr: outage}
	if _, err := newest(t, config.Image{SSMParameter: "/golden/db"}, catalog); !errors.Is(err, outage) {
		t.Errorf("got error %v", err)
	}
}

func TestAValueThatIsNoImageIsNotQuoted(t *testing.T) {
	for _, value := range []string{"hunter2", `{"password":"hunter2"}`, `{"image_id":["hunter2"]}`, amiA + ",hunter2", "null", ""} {
		_, err := newest(t, config.Image{SSMParameter: "/db/password"}, &fakeCatalog{versions: []Version{set(3, value, day)}})
		if err == nil || !strings.Contains(err.Error(), "version 3 of SSM parameter /db/password") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got error %v", value, err)
		}
	}
}
