package server

import (
	"maps"
	"os"
	"path/filepath"
	"testing"
)

// Trio is a cluster of members a, b and c that a test boots by hand, with no cloud.
type Trio struct {
	Cluster
	At      Addresses
	Servers map[string]Server

	t      *testing.T
	dir    string
	within Range
	booted int
}

// NewTrio forms a cluster, and ends it with the test. Open gets a scratch folder, and the range for any servers of its own.
func NewTrio[C Cluster](t *testing.T, open func(dir string, within Range) (C, error)) *Trio {
	t.Helper()
	r := &Trio{t: t, dir: t.TempDir(), At: Addresses{}, Servers: map[string]Server{}}
	var err error
	r.within, err = NewRange()
	r.must(err)
	t.Cleanup(func() { r.must(r.within.Close()) })
	r.Cluster, err = open(r.dir, r.within)
	r.must(err)
	t.Cleanup(func() {
		for key, s := range r.Servers {
			if s.Kill(); t.Failed() {
				t.Logf("server %s:\n%s", key, Tail(filepath.Join(r.dir, key)))
			}
		}
		r.must(r.Close())
	})
	for _, key := range []string{"a", "b", "c"} {
		r.Move(key)
	}
	for key := range r.At {
		r.Start(key)
	}
	r.must(r.Form(t.Context(), r.At))
	return r
}

// Move gives a member that is down a new address, below Range.Address(100), and returns its old one.
func (r *Trio) Move(key string) (old string) {
	r.booted++
	old, r.At[key] = r.At[key], r.within.Address(r.booted)
	return old
}

// Start boots a member at its address.
func (r *Trio) Start(key string) {
	r.t.Helper()
	volume := filepath.Join(r.dir, key)
	r.must(os.MkdirAll(volume, 0o700))
	s, err := r.Boot(Machine{Key: key, Address: r.At[key], Volume: volume, Peers: maps.Clone(r.At)})
	r.must(err)
	r.Servers[key] = s
}

func (r *Trio) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// Tail returns the end of what the server of a volume has logged.
func Tail(volume string) string {
	log, _ := os.ReadFile(filepath.Join(volume, "server.log")) // A server may have none.
	return string(log[max(0, len(log)-8000):])
}
