package e2e

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rotatord/rotatord/internal/lab"
)

var (
	theLab *lab.Lab

	// slots caps the fleets that exist at once, and with them the memory in use.
	slots chan struct{}

	// queued counts the tests that wait for a slot, fillers apart.
	queued atomic.Int32

	// productDir builds rotatord for the first test that needs it.
	productDir = sync.OnceValues(func() (string, error) { return theLab.BuildRotatord(context.Background()) })

	// soak is set by `make soak`: tests widen their matrix.
	soak = os.Getenv("ROTATORD_SOAK") == "1"
)

func TestMain(m *testing.M) {
	if err := run(m); err != nil {
		fmt.Fprintln(os.Stderr, "e2e:", err)
		os.Exit(1)
	}
}

func run(m *testing.M) (err error) {
	fleets := 16
	if text := os.Getenv("ROTATORD_E2E_FLEETS"); text != "" {
		if fleets, err = strconv.Atoi(text); err != nil || fleets < 1 {
			return fmt.Errorf("ROTATORD_E2E_FLEETS is %q; it must be a number above zero", text)
		}
	}
	slots = make(chan struct{}, fleets)
	if theLab, err = lab.Start(); err != nil {
		return err
	}
	m.Run() // Its result becomes the exit code when TestMain returns.
	return theLab.Close()
}

// takeSlot makes the test parallel and waits for its turn. A filler lets all others go
// first, and so uses the processors while the last of them sit out the provider's sleeps.
func takeSlot(t *testing.T, filler bool) {
	t.Helper()
	t.Parallel()
	if filler {
		for range time.Tick(time.Second) {
			if queued.Load() == 0 {
				break
			}
		}
	} else {
		queued.Add(1)
		defer queued.Add(-1)
	}
	slots <- struct{}{}
	t.Cleanup(func() { <-slots })
}

// must ends the test if a step of its set-up fails: must(f())(t).
func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		noError(t, err)
		return value
	}
}

func noError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// withSoak returns the cases that always run, and under `make soak` the wider ones too.
func withSoak[T any](always []T, wider ...T) []T {
	if soak {
		return append(wider, always...)
	}
	return always
}
