package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/rotatord/rotatord/internal/safehcl"
)

const maxSize = 1 << 20

var defaultPaths = []string{"rotatord.hcl", "/etc/rotatord/rotatord.hcl"}

// Find returns the settings file to load: the one that --config names, or else
// the first of the default places that has one.
func Find(flag string) (path string, err error) {
	if flag != "" {
		return flag, nil
	}
	for _, path := range defaultPaths {
		// An unreadable file or a broken link counts as found. Passing over it
		// would act on some other settings' fleets.
		if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
			return path, nil
		}
	}
	return "", fileError("", fmt.Sprintf(`no settings in ./%s; name a file with --config, or run "rotatord adopt" to write one`, oneOf(defaultPaths)))
}

// Load reads a settings file. Any error is an *Error. It opens none of the files
// that the settings name, since an operator may have no right to them.
func Load(path string) (*Config, error) {
	absolute, err := filepath.Abs(path)
	if err != nil {
		return nil, fileError(path, err.Error())
	}
	src, err := readFile(absolute)
	if err != nil {
		if cause, ok := errors.AsType[*fs.PathError](err); ok {
			err = cause.Err
		}
		return nil, fileError(path, "cannot read the settings: "+err.Error())
	}

	c := &Config{Path: absolute, Dir: filepath.Dir(absolute)}
	var problems []Problem
	root := &section{name: "the file", src: src, problems: &problems}
	if root.body = parse(root, src); root.body != nil {
		c.read(root)
		root.finish()
	}
	if len(problems) > 0 {
		slices.SortStableFunc(problems, func(a, b Problem) int { return cmp.Or(a.Line-b.Line, a.Column-b.Column) })
		if root.full() {
			problems[maxProblems] = Problem{Message: fmt.Sprintf("there are more than %d faults; mend these first", maxProblems)}
		}
		return nil, &Error{Path: path, Problems: problems}
	}
	return c, nil
}

// Select returns the fleet of a name, or every fleet if name is empty.
func (c *Config) Select(name string) ([]Fleet, error) {
	if name == "" {
		return c.Fleets, nil
	}
	var names []string
	for _, fleet := range c.Fleets {
		if fleet.Name == name {
			return []Fleet{fleet}, nil
		}
		names = append(names, fleet.Name)
	}
	return nil, fileError(c.Path, fmt.Sprintf("there is no fleet %q; %s", name, suggest(name, names)))
}

func readFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	src, err := io.ReadAll(io.LimitReader(file, maxSize+1))
	switch {
	case len(src) > maxSize:
		return nil, fmt.Errorf("the file is larger than %d MB", maxSize>>20)
	case bytes.IndexByte(src, 0) >= 0:
		return nil, errors.New("the file is UTF-16 or not text; save it as UTF-8")
	}
	return src, err
}

// parse returns the file's body, or reports why it cannot be read and returns nil.
func parse(root *section, src []byte) *hclsyntax.Body {
	file, diags := safehcl.ParseConfig(src, "")
	if !diags.HasErrors() {
		body := file.Body.(*hclsyntax.Body)
		if diags = safehcl.Restrain(body); !diags.HasErrors() {
			return body
		}
	}
	// What follows the first fault on a line is its echo.
	reported := map[int]bool{}
	for _, diag := range diags {
		if at := *cmp.Or(diag.Subject, &hcl.Range{}); !reported[at.Start.Line] && !root.full() {
			reported[at.Start.Line] = true
			root.report(at, safehcl.Describe(diag))
		}
	}
	return nil
}
