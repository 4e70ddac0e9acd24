package journal

import (
	"context"
	"net/url"
	"strings"
	"time"
)

// Version identifies the content of a document. It is empty for a missing one.
type Version string

// Backend keeps documents under slash-separated names.
type Backend interface {
	// Get returns an empty Version, and no error, if the document is missing.
	Get(ctx context.Context, name string) ([]byte, Version, error)
	// Put atomically and durably replaces the document if it is at the given
	// version, and gives ErrConflict if not. After any error the write may
	// still have happened.
	Put(ctx context.Context, name string, content []byte, replaces Version) error
	// Path is where a person finds the document.
	Path(name string) string
}

// Store holds the journals of all fleets, and a lock for each Terraform state.
// It is safe for concurrent use. Opening and reading it create nothing.
type Store struct {
	backend Backend
	// local is the state directory: the backend itself, or what a shared store carries over.
	local *dir
	// period is the length of a lease. It is zero unless the store is shared.
	period time.Duration
}

// OpenDir returns the store in a state directory, which the first write creates.
func OpenDir(stateDir string) (*Store, error) {
	d, err := openDir(stateDir)
	if err != nil {
		return nil, err
	}
	return &Store{backend: d, local: d}, nil
}

// OpenShared returns a store on a backend that several hosts reach. Its locks
// are leases of the given period. A fleet's journal in stateDir is carried over
// by the first Load under a lease, and is read in place until then.
func OpenShared(b Backend, period time.Duration, stateDir string) (*Store, error) {
	if period <= 0 {
		return nil, errNoPeriod
	}
	d, err := openDir(stateDir)
	if err != nil {
		return nil, err
	}
	return &Store{backend: b, local: d, period: period}, nil
}

// Shared reports whether other hosts may use the store. Such a store is of no
// use to a fleet whose Terraform state is local.
func (s *Store) Shared() bool { return s.period > 0 }

// Fleet returns a fleet's part of the store.
func (s *Store) Fleet(name string) *Fleet {
	folder := "fleets/" + strings.ReplaceAll(url.PathEscape(name), ".", "%2E")
	f := &Fleet{backend: s.backend, folder: folder}
	if s.Shared() {
		f.former = s.local
	}
	return f
}
