package journal

import "os"

const MaxEntries, MaxRotated = maxEntries, maxRotated

// Backend lets a test reach the documents behind the store's back.
func (s *Store) Backend() Backend { return s.backend }

// InterceptWrites stands between the store and the disk.
func (s *Store) InterceptWrites(write func(*os.File, []byte) (int, error)) { s.local.write = write }
