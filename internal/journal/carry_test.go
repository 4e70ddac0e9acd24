package journal_test

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/rotatord/rotatord/internal/journal"
)

// migration is a host with a file journal, whose settings now name a shared store.
type migration struct {
	dir           string
	network       *host
	files, shared *journal.Store
	elsewhere     *journal.Fleet
}

func newMigration(t *testing.T) migration {
	m := migration{dir: t.TempDir(), network: &host{memory: &memory{}}}
	m.files = must(journal.OpenDir(m.dir))
	m.shared = must(journal.OpenShared(m.network, period, m.dir))
	m.elsewhere = newHost(t, m.network.memory, period).store.Fleet("db")
	sample().save(t, m.files.Fleet("db"))
	return m
}

func (m migration) run(t *testing.T, during faults) error {
	lease := must(m.shared.Lock(t.Context(), "state", "a"))
	m.network.suffer(during)
	_, err := m.shared.Fleet("db").Load(lease.Context())
	m.network.suffer(faults{})
	ok(t, lease.Release())
	return err
}

func TestAFileJournalIsCarriedOverOnce(t *testing.T) {
	m := newMigration(t)
	same(t, load(t, m.shared.Fleet("db")), sample())
	same(t, load(t, m.elsewhere), documents{})

	is(t, m.run(t, faults{noWrites: true}), errNetwork)
	same(t, load(t, m.files.Fleet("db")), sample())

	ok(t, m.run(t, faults{}))
	same(t, load(t, m.elsewhere), sample())
	same(t, load(t, m.files.Fleet("db")), documents{})
	same(t, len(must(filepath.Glob(filepath.Join(m.dir, "fleets/db.carried-over-*/*.json")))), len(documentNames))

	ok(t, m.elsewhere.Save(t.Context(), nil))
	ok(t, m.run(t, faults{}))
	same(t, must(m.shared.Fleet("db").Load(t.Context())), nil)
}

func TestCarryingOverMergesAndNeverReopensARotation(t *testing.T) {
	m := newMigration(t)
	ended := journal.Entry{ID: sample().Rotation.ID, Ended: sample().History[0].Ended.Add(1)}
	want := documents{History: []journal.Entry{ended}, Rejected: []journal.Rejection{{AMI: "ami-0worse"}}}
	want.save(t, m.elsewhere)

	ok(t, m.run(t, faults{}))
	want.History = append(sample().History, ended)
	want.Rejected = append(want.Rejected, sample().Rejected...)
	same(t, load(t, m.elsewhere), want)
}

func TestTwoOpenRotationsAreLeftToAPerson(t *testing.T) {
	m := newMigration(t)
	ok(t, m.elsewhere.Save(t.Context(), &journal.Rotation{ID: "other"}))
	contains(t, fmt.Sprint(m.run(t, faults{})), "rotation r2 is open in "+m.dir, "memory:fleets/db/rotation.json")
	same(t, load(t, m.files.Fleet("db")), sample())
	same(t, load(t, m.elsewhere), documents{Rotation: &journal.Rotation{ID: "other"}})
}

func TestATornJournalIsCarriedOverAsTorn(t *testing.T) {
	m := newMigration(t)
	plant(t, m.files.Backend(), "fleets/db/rotation.json", "{")
	is(t, m.run(t, faults{}), journal.ErrTorn)
	is(t, errOf(m.elsewhere.Load(t.Context())), journal.ErrTorn)
}

func TestCarryingOverWaitsForAProcessThatStillUsesTheFiles(t *testing.T) {
	m := newMigration(t)
	old := must(m.files.Lock(t.Context(), "state", "the old daemon"))
	same(t, holderIn(errOf(m.shared.Lock(t.Context(), "state", "a"))), "the old daemon")
	ok(t, old.Release())
	ok(t, m.run(t, faults{}))
}
