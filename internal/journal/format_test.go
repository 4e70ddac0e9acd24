package journal_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/rotatord/rotatord/internal/journal"
)

var documentNames = []string{"rotation.json", "history.json", "rejected.json", "wish.json", "note.json"}

// documents is all that a fleet saves.
type documents struct {
	Rotation *journal.Rotation
	History  []journal.Entry
	Rejected []journal.Rejection
	Pending  journal.PendingRequest
	LastSeen journal.LastSeen
}

func sample() documents {
	at := time.Date(2026, 3, 3, 3, 0, 0, 0, time.UTC)
	return documents{
		Rotation: &journal.Rotation{
			ID: "r2", Target: "ami-0b", Started: at,
			Written: journal.Values{New: "ami-0b", Pins: map[string]string{"b": "ami-0a"}},
			Batch:   &journal.Batch{Number: 1, Moves: []journal.Move{{Key: "a", Original: "i-01"}}},
		},
		History:  []journal.Entry{{ID: "r1", Ended: at, Outcome: journal.RolledBack}},
		Rejected: []journal.Rejection{{AMI: "ami-0bad", Reason: "a is <unhealthy>", At: at}},
		Pending:  journal.PendingRequest{Pause: true, By: "ops"},
		LastSeen: journal.LastSeen{Checked: at},
	}
}

func (d documents) save(t *testing.T, f *journal.Fleet) {
	t.Helper()
	ctx := t.Context()
	ok(t, f.Save(ctx, d.Rotation))
	for _, e := range d.History {
		ok(t, f.Record(ctx, e))
	}
	ok(t, f.SetRejected(ctx, d.Rejected))
	ok(t, f.UpdatePending(ctx, func(journal.PendingRequest) journal.PendingRequest { return d.Pending }))
	ok(t, f.SetLastSeen(ctx, d.LastSeen))
}

func load(t *testing.T, f *journal.Fleet) documents {
	ctx := t.Context()
	return documents{must(f.Load(ctx)), must(f.History(ctx)), must(f.Rejected(ctx)), must(f.Pending(ctx)), must(f.LastSeen(ctx))}
}

// An upgrade in mid-rotation reads what the release before it wrote. Fields may
// be added, but to rename or drop one takes a new format.
func TestFormat1LosesNothing(t *testing.T) {
	const golden = "testdata/format1"
	again := t.TempDir()
	load(t, must(journal.OpenDir(golden)).Fleet("db")).save(t, must(journal.OpenDir(again)).Fleet("db"))

	for _, name := range documentNames {
		want, got := map[string]string{}, map[string]string{}
		flatten(want, "", must(os.ReadFile(filepath.Join(golden, "fleets/db", name))))
		flatten(got, "", must(os.ReadFile(filepath.Join(again, "fleets/db", name))))
		delete(want, "/revision")
		for path, value := range want {
			if got[path] != value {
				t.Errorf("%s: %s was %s, and is now %q", name, path, value, got[path])
			}
		}
	}
}

func TestOnlyARotationWithoutATargetIsKeptFromTheFirstRelease(t *testing.T) {
	store := must(journal.OpenDir(t.TempDir()))
	for purpose, want := range map[journal.Purpose]string{journal.ToImage: "1", journal.ToReplace: "2", journal.ToRestore: "2"} {
		ok(t, store.Fleet("db").Save(t.Context(), &journal.Rotation{Purpose: purpose}))
		got := map[string]string{}
		flatten(got, "", []byte(raw(t, store.Backend(), "fleets/db/rotation.json")))
		same(t, got["/format"], want)
		same(t, must(store.Fleet("db").Load(t.Context())).Purpose, purpose)
	}
}

// flatten lists the scalars of a JSON value by their path.
func flatten(into map[string]string, path string, value json.RawMessage) {
	var (
		object map[string]json.RawMessage
		array  []json.RawMessage
	)
	switch {
	case json.Unmarshal(value, &object) == nil:
		for key, member := range object {
			flatten(into, path+"/"+key, member)
		}
	case json.Unmarshal(value, &array) == nil:
		for i, element := range array {
			flatten(into, path+"/"+strconv.Itoa(i), element)
		}
	default:
		into[path] = string(value)
	}
}
