package tfvars

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// AutoLoaded reports whether Terraform, run in dir, reads path without a
// -var-file, under its own name or through a link.
func AutoLoaded(dir, path string) bool {
	files, _ := automatic(dir) // in a folder that cannot be listed, Terraform fails and says so
	path = resolve(dir, path)
	return filepath.Dir(path) == filepath.Clean(dir) && rank(filepath.Base(path)) > 0 || lastIndex(files, path) >= 0
}

// Shadows returns the files that Terraform reads after f and that set either of
// its variables, so that editing f has no effect. A file that is neither
// automatic nor among varFiles counts as given just before varFiles.
func Shadows(dir string, varFiles []string, f File) ([]string, error) {
	files, err := automatic(dir)
	if err != nil {
		return nil, err
	}
	later := len(files)
	for _, path := range varFiles {
		files = append(files, resolve(dir, path))
	}
	if i := lastIndex(files, resolve(dir, f.Path)); i >= 0 {
		later = i + 1
	}

	var shadows []string
	for _, path := range files[later:] {
		src, err := readFile(path)
		if err != nil {
			return nil, err
		}
		d, err := parse(path, src)
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(d.root.entries, func(e entry) bool { return f.within(e.key) }) && !slices.Contains(shadows, path) {
			shadows = append(shadows, path)
		}
	}
	return shadows, nil
}

// automatic lists the variable files that Terraform reads in dir, weakest first.
func automatic(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, fmt.Errorf("looking for variable files: %w", err)
	}
	slices.SortStableFunc(entries, func(a, b os.DirEntry) int { return rank(a.Name()) - rank(b.Name()) })
	var files []string
	for _, e := range entries {
		if rank(e.Name()) > 0 {
			files = append(files, filepath.Join(dir, e.Name()))
		}
	}
	return files, nil
}

// rank orders the names that Terraform reads on its own. It is 0 for any other.
func rank(name string) int {
	switch {
	case name == "terraform.tfvars":
		return 1
	case name == "terraform.tfvars.json":
		return 2
	case strings.HasSuffix(strings.TrimSuffix(name, ".json"), ".auto.tfvars"):
		return 3
	}
	return 0
}

func resolve(dir, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}

// lastIndex returns the last of files that is path or a link to it, or -1.
func lastIndex(files []string, path string) int {
	want, _ := os.Stat(path) // a missing file is the same as no other
	for i, file := range slices.Backward(files) {
		if info, err := os.Stat(file); file == path || err == nil && os.SameFile(info, want) {
			return i
		}
	}
	return -1
}
