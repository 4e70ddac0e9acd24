package git

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// stageFolder holds new files until they are renamed into place. It is in the
// working tree because the git directory may be on another file system.
const stageFolder = ".rotatord-stage"

const (
	modeNone      = "000000"
	modeLink      = "120000"
	modeSubmodule = "160000"
)

// update is one path that differs between two commits.
type update struct {
	path     string
	from, to treeEntry
}

func (u update) removes() bool { return u.to.mode == modeNone }

// survey sorts the paths of a move into those that can be replaced, and those
// that hold something that neither commit has.
func (c *checkout) survey(ctx context.Context, m move) (updates []update, blocked []string, err error) {
	fields, err := c.git.list(ctx, "diff-tree", "-r", "-z", "--no-renames", m.from, m.to)
	if err != nil {
		return nil, nil, err
	}
	var all []update
	removed := map[string]bool{}
	for pair := range slices.Chunk(fields, 2) {
		f := strings.Fields(strings.TrimPrefix(pair[0], ":"))
		u := update{path: pair[1], from: treeEntry{f[0], f[2]}, to: treeEntry{f[1], f[3]}}
		// As with git, a new submodule is an empty folder, and the rest is left to `git submodule update`.
		if u.from.mode == modeSubmodule && (u.to.mode == modeSubmodule || u.removes()) {
			continue
		}
		all = append(all, u)
		removed[u.path] = u.removes()
	}
	for _, u := range all {
		switch free, err := c.replaceable(ctx, u, removed); {
		case err != nil:
			return nil, nil, err
		case free:
			updates = append(updates, u)
		default:
			blocked = append(blocked, u.path)
		}
	}
	return updates, blocked, nil
}

// replaceable looks at content rather than asking `git status`, which overlooks
// ignored files and those marked assume-unchanged.
func (c *checkout) replaceable(ctx context.Context, u update, removed map[string]bool) (bool, error) {
	for parent := path.Dir(u.path); parent != "."; parent = path.Dir(parent) {
		if info, err := os.Lstat(filepath.Join(c.root, parent)); err == nil && !info.IsDir() {
			return removed[parent], nil
		}
	}
	file := filepath.Join(c.root, u.path)
	info, err := os.Lstat(file)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return true, nil
	case err != nil:
		return false, err
	case info.IsDir():
		return !u.removes() && c.emptiedBy(u.path, removed), nil
	case info.Mode()&fs.ModeSymlink != 0:
		target, err := os.Readlink(file)
		if err != nil {
			return false, err
		}
		id, err := c.git.withInput([]byte(target)).run(ctx, "hash-object", "--stdin")
		return id == u.from.id || id == u.to.id, err
	}
	for _, filters := range []string{"--no-filters", "--path=" + u.path} {
		if id, err := c.git.run(ctx, "hash-object", filters, "--", u.path); err != nil || id == u.from.id || id == u.to.id {
			return err == nil, err
		}
	}
	return false, nil
}

// emptiedBy reports whether a folder holds no files but those that the move removes.
func (c *checkout) emptiedBy(folder string, removed map[string]bool) bool {
	return nil == fs.WalkDir(os.DirFS(c.root), folder, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && !removed[name] {
			return fs.ErrExist
		}
		return err
	})
}

// stageFiles has git write the new files, with its filters, below stage.
func stageFiles(ctx context.Context, git runner, stage string, updates []update) error {
	if err := os.RemoveAll(stage); err != nil {
		return err
	}
	if err := os.Mkdir(stage, 0o700); err != nil {
		return err
	}
	var names []byte
	for _, u := range updates {
		if !u.removes() {
			names = append(append(names, u.path...), 0)
		}
	}
	_, err := git.withInput(names).run(ctx, "checkout-index", "--prefix="+stageFolder+"/", "-z", "--stdin")
	return err
}

func placeFiles(root, stage string, updates []update) error {
	// Removals go first, as a file may give way to a folder or a folder to a file.
	for _, u := range updates {
		if u.removes() {
			if err := removeFile(root, u.path); err != nil {
				return err
			}
		}
	}
	for _, u := range updates {
		if !u.removes() {
			if err := placeFile(filepath.Join(stage, u.path), filepath.Join(root, u.path), u); err != nil {
				return err
			}
		}
	}
	return nil
}

func removeFile(root, name string) error {
	// A repeated move may find a link in place of a folder, and must not follow it.
	file := filepath.Join(root, name)
	if resolve(filepath.Dir(file)) != filepath.Dir(file) {
		return nil
	}
	if err := os.Remove(file); err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) {
		return err
	}
	for parent := path.Dir(name); parent != "." && syscall.Rmdir(filepath.Join(root, parent)) == nil; {
		parent = path.Dir(parent)
	}
	return nil
}

func placeFile(staged, file string, u update) error {
	old, err := os.Lstat(file)
	switch {
	case err != nil:
		err = os.MkdirAll(filepath.Dir(file), 0o777)
	case old.IsDir():
		err = os.RemoveAll(file) // the survey found no file in it
	case old.Mode().IsRegular() && u.from.mode == u.to.mode && u.to.mode != modeLink:
		// A tfvars file is often private, which git does not record.
		if ids, ok := old.Sys().(*syscall.Stat_t); ok {
			_ = os.Chown(staged, int(ids.Uid), int(ids.Gid)) // only root may give a file away
		}
		err = os.Chmod(staged, old.Mode().Perm())
	}
	if err == nil && u.to.mode != modeLink {
		err = flush(staged)
	}
	if err != nil {
		return err
	}
	if err := os.Rename(staged, file); err != nil {
		return err
	}
	return flush(filepath.Dir(file))
}
