package live

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rotatord/rotatord/internal/lab/server"
)

// fakeStore has the members a and b, of which b has all the faults.
type fakeStore struct {
	downFrom, downUntil time.Duration
	lag                 time.Duration // until which b holds nothing
	forgets             []int
	unreadable          bool

	started time.Time
	held    []int
}

func (s *fakeStore) Write(_ context.Context, _ server.Addresses, n int) error {
	if now := time.Since(s.started); s.downFrom < now && now < s.downUntil {
		return errors.New("no leader")
	}
	s.held = append(s.held, n)
	return nil
}

func (s *fakeStore) Read(_ context.Context, address string) ([]int, error) {
	switch {
	case address == "a":
		return s.held, nil
	case s.unreadable:
		return nil, errors.New("connection refused")
	case time.Since(s.started) < s.lag:
		return nil, nil
	}
	return slices.DeleteFunc(slices.Clone(s.held), func(n int) bool { return slices.Contains(s.forgets, n) }), nil
}

func (s *fakeStore) writer() *Writer {
	s.started = time.Now()
	return &Writer{store: s, at: func() server.Addresses { return server.Addresses{"a": "a", "b": "b"} }}
}

// work ends between two writes. Without a stall there are 200 during it, and one at each end.
func work() error {
	time.Sleep(10*time.Second + Pace/2)
	return nil
}

func TestUnderWrites(t *testing.T) {
	for name, c := range map[string]struct {
		store fakeStore
		want  Tally
		err   string
	}{
		"all is well":               {want: Tally{202, 0, Pace}},
		"an election":               {store: fakeStore{downFrom: time.Second, downUntil: 3 * time.Second}, want: Tally{163, 0, 2 * time.Second}},
		"a stall outlasts the work": {store: fakeStore{downFrom: 9 * time.Second, downUntil: time.Minute}, want: Tally{181, 0, 51 * time.Second}},
		"a member lags":             {store: fakeStore{lag: time.Minute}, want: Tally{202, 0, Pace}},
		"a member forgets":          {store: fakeStore{forgets: []int{0, 201}}, want: Tally{202, 2, Pace}},
		"a member cannot be read":   {store: fakeStore{unreadable: true}, err: "reading back from b: connection refused"},
		"writes never resume":       {store: fakeStore{downFrom: time.Second, downUntil: time.Hour}, err: "no leader"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				got, err := c.store.writer().UnderWrites(t.Context(), work)
				switch {
				case c.err != "" && (err == nil || !strings.Contains(err.Error(), c.err)):
					t.Errorf("got the error %v, want %q", err, c.err)
				case c.err == "" && (err != nil || got != c.want):
					t.Errorf("got %s and the error %v, want %s", got, err, c.want)
				}
			})
		})
	}
}

func TestLaterWorkFindsAnEarlierWriteLost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var store fakeStore
		w := store.writer()
		if _, err := w.UnderWrites(t.Context(), work); err != nil {
			t.Fatal(err)
		}
		store.forgets = []int{7}
		if got, err := w.UnderWrites(t.Context(), work); err != nil || got.Lost != 1 {
			t.Errorf("got %s and the error %v, want one write lost", got, err)
		}
	})
}
