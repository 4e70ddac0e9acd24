package adopt

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// scratch is a view of the whole file system in which files can be replaced
// without touching the real ones. The directories on the way to a replaced file
// are copies and everything else is a link, so relative paths in the code, such
// as "../modules/db" or file("../boot.sh"), lead where they did.
type scratch struct {
	top    string
	copied map[string]bool
}

func newScratch(dir string) (*scratch, error) {
	top, err := os.MkdirTemp("", "rotatord-adopt-")
	if err != nil {
		return nil, fmt.Errorf("making a scratch copy: %w", err)
	}
	s := &scratch{top: top, copied: map[string]bool{}}
	if err := s.copyDir(dir); err != nil {
		return nil, errors.Join(fmt.Errorf("making a scratch copy of %s: %w", dir, err), s.remove())
	}
	return s, nil
}

// path returns where a real path appears in the copy.
func (s *scratch) path(real string) string { return filepath.Join(s.top, real) }

// remove follows no links.
func (s *scratch) remove() error { return os.RemoveAll(s.top) }

func (s *scratch) copyDir(dir string) error {
	if s.copied[dir] {
		return nil
	}
	if parent := filepath.Dir(dir); parent != dir {
		if err := s.copyDir(parent); err != nil {
			return err
		}
		if err := s.unlink(dir); err != nil {
			return err
		}
		if err := os.Mkdir(s.path(dir), 0o700); err != nil {
			return err
		}
	}
	s.copied[dir] = true
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrPermission) {
		return nil // such as /home, which may be entered but not listed
	}
	for _, entry := range entries {
		real := filepath.Join(dir, entry.Name())
		err = errors.Join(err, os.Symlink(real, s.path(real)))
	}
	return err
}

func (s *scratch) unlink(real string) error {
	if err := os.Remove(s.path(real)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (s *scratch) write(real string, content []byte) error {
	if err := s.copyDir(filepath.Dir(real)); err != nil {
		return err
	}
	// Writing through the link would change the real file.
	if err := s.unlink(real); err != nil {
		return err
	}
	return os.WriteFile(s.path(real), content, 0o600)
}
