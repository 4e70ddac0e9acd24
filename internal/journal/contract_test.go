package journal_test

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/rotation/port"
)

var _ port.Journal = (*journal.Fleet)(nil)

// onEveryBackend runs a test of the contract. Each call of open stands for
// another process on the same store.
func onEveryBackend(t *testing.T, test func(t *testing.T, open func() *journal.Store)) {
	t.Run("files", func(t *testing.T) {
		dir := t.TempDir()
		test(t, func() *journal.Store { return must(journal.OpenDir(dir)) })
	})
	t.Run("s3", func(t *testing.T) {
		s3 := newFakeS3(t)
		test(t, func() *journal.Store { return s3.open(t, "ops") })
	})
}

func TestDocumentsOutliveTheirProcessAndStayApart(t *testing.T) {
	onEveryBackend(t, func(t *testing.T, open func() *journal.Store) {
		want := sample()
		want.save(t, open().Fleet("db"))
		same(t, load(t, open().Fleet("db")), want)
		for _, other := range []string{"db2", "..", "x/../db", "."} {
			same(t, load(t, open().Fleet(other)), documents{})
		}

		ok(t, open().Fleet("db").Save(t.Context(), nil))
		want.Rotation = nil
		same(t, load(t, open().Fleet("db")), want)
	})
}

func TestAWriteNeedsTheCurrentVersion(t *testing.T) {
	onEveryBackend(t, func(t *testing.T, open func() *journal.Store) {
		b, ctx := open().Backend(), t.Context()
		is(t, b.Put(ctx, "a/doc", []byte("0"), "imagined"), journal.ErrConflict)
		ok(t, b.Put(ctx, "a/doc", []byte("1"), ""))
		is(t, b.Put(ctx, "a/doc", []byte("2"), ""), journal.ErrConflict)
		_, first, err := b.Get(ctx, "a/doc")
		ok(t, err)
		ok(t, b.Put(ctx, "a/doc", []byte("3"), first))
		is(t, b.Put(ctx, "a/doc", []byte("4"), first), journal.ErrConflict)
		same(t, raw(t, b, "a/doc"), "3")
	})
}

func TestRecordReplacesByIDAndLosesNoConcurrentEntry(t *testing.T) {
	onEveryBackend(t, func(t *testing.T, open func() *journal.Store) {
		var wg sync.WaitGroup
		for i := range 6 {
			f := open().Fleet("db")
			wg.Go(func() {
				if err := f.Record(t.Context(), journal.Entry{ID: strconv.Itoa(i)}); err != nil {
					t.Error(err)
				}
			})
		}
		wg.Wait()
		f := open().Fleet("db")
		want := must(f.History(t.Context()))
		same(t, len(want), 6)
		want[2].Outcome = journal.Reverted
		ok(t, f.Record(t.Context(), want[2]))
		same(t, must(f.History(t.Context())), want)
	})
}

func TestHistoryIsBounded(t *testing.T) {
	onEveryBackend(t, func(t *testing.T, open func() *journal.Store) {
		store, ctx := open(), t.Context()
		var entries []string
		for i := range journal.MaxEntries {
			entries = append(entries, fmt.Sprintf(`{"id":"%d"}`, i))
		}
		plant(t, store.Backend(), "fleets/db/history.json", `{"format":1,"data":[`+strings.Join(entries, ",")+`]}`)
		f := store.Fleet("db")
		ok(t, f.Record(ctx, journal.Entry{ID: "new"}))
		history := must(f.History(ctx))
		same(t, len(history), journal.MaxEntries)
		same(t, history[0].ID+" "+history[len(history)-1].ID, "1 new")

		ok(t, f.Record(ctx, journal.Entry{ID: "huge", Rotated: make([]journal.Rotated, journal.MaxRotated+1)}))
		history = must(f.History(ctx))
		same(t, len(history), 1)
		same(t, history[0].ID, "huge")
	})
}

func TestTornDocumentsAreNamedAndKeptAside(t *testing.T) {
	for _, damage := range []string{"", "\x00\x00\x00", `{"format":1,"data":{"id":"r`, `{}`, `{"format":1,"data":7}`} {
		onEveryBackend(t, func(t *testing.T, open func() *journal.Store) {
			store, ctx := open(), t.Context()
			b, f := store.Backend(), store.Fleet("db")
			for _, name := range documentNames {
				plant(t, b, "fleets/db/"+name, damage)
			}
			_, err := f.Load(ctx)
			is(t, err, journal.ErrTorn)
			contains(t, err.Error(), b.Path("fleets/db/rotation.json"))
			_, err = f.History(ctx)
			is(t, err, journal.ErrTorn)
			_, err = f.Rejected(ctx)
			is(t, err, journal.ErrTorn)
			same(t, must(f.Pending(ctx)), journal.PendingRequest{})
			same(t, must(f.LastSeen(ctx)), journal.LastSeen{})

			sample().save(t, f)
			same(t, load(t, f), sample())
			sum := sha256.Sum256([]byte(damage))
			for _, name := range documentNames {
				same(t, raw(t, b, fmt.Sprintf("fleets/db/%s.damaged-%x", name, sum[:6])), damage)
			}
		})
	}
}

func TestANewerFormatIsRefusedAndNeverOverwritten(t *testing.T) {
	onEveryBackend(t, func(t *testing.T, open func() *journal.Store) {
		const future = `{"revision":17,"format":99,"body":"?"}`
		store, ctx := open(), t.Context()
		b, f := store.Backend(), store.Fleet("db")
		for _, name := range documentNames {
			plant(t, b, "fleets/db/"+name, future)
		}
		for i, err := range []error{
			errOf(f.Load(ctx)), errOf(f.History(ctx)), errOf(f.Rejected(ctx)), errOf(f.Pending(ctx)), errOf(f.LastSeen(ctx)),
			f.Save(ctx, nil), f.Record(ctx, journal.Entry{}), f.SetRejected(ctx, nil), f.UpdatePending(ctx, func(journal.PendingRequest) journal.PendingRequest { return journal.PendingRequest{} }), f.SetLastSeen(ctx, journal.LastSeen{}),
		} {
			name := "fleets/db/" + documentNames[i%len(documentNames)]
			newer, _ := errors.AsType[*journal.NewerError](err)
			same(t, newer, &journal.NewerError{Path: b.Path(name), Format: 99})
			same(t, raw(t, b, name), future)
		}
	})
}

func TestOneHolderForEachState(t *testing.T) {
	onEveryBackend(t, func(t *testing.T, open func() *journal.Store) {
		ctx := t.Context()
		first := must(open().Lock(ctx, "s3://states/db", "pid 7 on ops-1"))
		_, err := open().Lock(ctx, "s3://states/db", "pid 8 on ops-2")
		same(t, holderIn(err), "pid 7 on ops-1")
		ok(t, must(open().Lock(ctx, "s3://states/web", "pid 8 on ops-2")).Release())
		ok(t, open().Fleet("db").UpdatePending(ctx, func(journal.PendingRequest) journal.PendingRequest { return journal.PendingRequest{Pause: true} }))

		ok(t, first.Context().Err())
		ok(t, first.Release())
		ok(t, first.Release())
		same(t, first.Context().Err() != nil, true)
		ok(t, must(open().Lock(ctx, "s3://states/db", "pid 8 on ops-2")).Release())
	})
}

func holderIn(err error) string {
	if busy, ok := errors.AsType[*journal.BusyError](err); ok {
		return busy.Holder
	}
	return fmt.Sprint("not busy: ", err)
}

func raw(t *testing.T, b journal.Backend, name string) string {
	t.Helper()
	content, version, err := b.Get(t.Context(), name)
	if err != nil || version == "" {
		t.Fatalf("%s is missing (%v)", name, err)
	}
	return string(content)
}

func plant(t *testing.T, b journal.Backend, name, content string) {
	t.Helper()
	_, version, err := b.Get(t.Context(), name)
	ok(t, err)
	ok(t, b.Put(t.Context(), name, []byte(content), version))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func errOf[T any](_ T, err error) error { return err }

func ok(t *testing.T, err error) {
	t.Helper()
	is(t, err, nil)
}

func is(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}

func same[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("(-want +got)\n%s", diff)
	}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("%q lacks %q", text, part)
		}
	}
}
