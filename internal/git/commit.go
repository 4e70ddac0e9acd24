package git

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/rotatord/rotatord/internal/plain"
	"github.com/rotatord/rotatord/internal/tfvars"
)

// change is an edit, with all that another fleet's process needs to replay it.
type change struct {
	Path    string        `json:"path"` // from the root of the checkout
	New     string        `json:"new"`
	Old     string        `json:"old,omitempty"`
	From    tfvars.Values `json:"from"`
	To      tfvars.Values `json:"to"`
	Message string        `json:"message"`
	Urgent  bool          `json:"urgent,omitempty"`
}

func (ch change) file() tfvars.File { return tfvars.File{Path: ch.Path, New: ch.New, Old: ch.Old} }

// treeEntry is a path's mode and object in a commit. The zero value is no file.
type treeEntry struct{ mode, id string }

// commit makes a commit with one change on top of parent. It moves no ref, and
// leaves the working tree and the index alone. Commit hooks do not run: one
// that reformats would change bytes that are not rotatord's.
func (c *checkout) commit(ctx context.Context, parent string, ch change, sign bool) (string, error) {
	file, err := c.edited(ctx, parent, ch)
	if err != nil {
		return "", err
	}
	git := c.git.withIndex(c.scratchIndex())
	if _, err := git.run(ctx, "read-tree", parent); err != nil {
		return "", err
	}
	if _, err := git.run(ctx, "update-index", "--cacheinfo", file.mode, file.id, ch.Path); err != nil {
		return "", err
	}
	tree, err := git.run(ctx, "write-tree")
	if err != nil {
		return "", err
	}

	args := append(c.identity(ctx), "commit-tree", "-p", parent)
	if sign && c.setting(ctx, "--bool", "commit.gpgSign") == "true" { // commit-tree ignores the setting
		args = append(args, "-S")
	}
	message := strings.TrimRight(plain.Lines(cmp.Or(ch.Message, "Change the AMIs in "+ch.Path)), "\n") + "\n"
	commit, err := c.git.withInput([]byte(message)).run(ctx, append(args, tree)...)
	if err != nil {
		return "", err
	}
	return commit, c.remember(commit, ch)
}

// edited stores the file as the change leaves it.
func (c *checkout) edited(ctx context.Context, parent string, ch change) (treeEntry, error) {
	file, src, err := c.read(ctx, parent, ch.Path)
	if err != nil {
		return file, err
	}
	if have, err := ch.file().Parse(src); err != nil {
		return file, err
	} else if !have.Equal(ch.From) {
		return file, fmt.Errorf("%s in commit %.12s: %w", ch.Path, parent, tfvars.ErrStale)
	}
	content, err := ch.file().Render(src, ch.To)
	if err != nil {
		return file, err
	}

	// Filters apply on the way in only if they did on the way out. Otherwise git
	// could change every line end of a file that was committed with CRLF.
	stored, err := c.git.output(ctx, "cat-file", "blob", file.id)
	if err != nil {
		return file, err
	}
	filters := "--path=" + ch.Path
	if bytes.Equal(stored, src) {
		filters = "--no-filters"
	}
	file.id, err = c.git.withInput(content).run(ctx, "hash-object", "-w", "--stdin", filters)
	return file, err
}

func (c *checkout) entry(ctx context.Context, commit, path string) (treeEntry, error) {
	out, err := c.git.run(ctx, "ls-tree", commit, "--", literal(path))
	if err != nil {
		return treeEntry{}, err
	}
	fields := strings.Fields(out)
	if len(fields) < 3 || fields[1] != "blob" {
		return treeEntry{}, c.refuse(fmt.Sprintf("%s is not committed on branch %s", path, c.Branch),
			"commit and push it (with `git add -f` if it is ignored), or remove the git block")
	}
	return treeEntry{mode: fields[0], id: fields[2]}, nil
}

// read returns a file of a commit as a checkout would hold it.
func (c *checkout) read(ctx context.Context, commit, path string) (treeEntry, []byte, error) {
	file, err := c.entry(ctx, commit, path)
	if err != nil {
		return file, nil, err
	}
	src, err := c.git.output(ctx, "cat-file", "--filters", "--path="+path, file.id)
	return file, src, err
}

// valuesAt returns what a commit gives the variables that a change is about.
func (c *checkout) valuesAt(ctx context.Context, commit string, ch change) (tfvars.Values, error) {
	_, src, err := c.read(ctx, commit, ch.Path)
	if err != nil {
		return tfvars.Values{}, err
	}
	return ch.file().Parse(src)
}

// identity returns options that name an author where git's settings do not.
// GIT_AUTHOR_NAME and its like still win over them.
func (c *checkout) identity(ctx context.Context) (options []string) {
	if c.setting(ctx, "user.name") == "" {
		options = append(options, "-c", "user.name=rotatord")
	}
	if c.setting(ctx, "user.email") == "" && os.Getenv("EMAIL") == "" {
		host, _ := os.Hostname()
		options = append(options, "-c", "user.email=rotatord@"+cmp.Or(host, "localhost"))
	}
	return options
}

// setting is empty if git has none of that name.
func (c *checkout) setting(ctx context.Context, args ...string) string {
	value, _ := c.git.run(ctx, append([]string{"config", "--get"}, args...)...)
	return value
}

// scratchIndex returns the path of an index of rotatord's own, which does not exist.
func (c *checkout) scratchIndex() string {
	path := c.own("index")
	// Both are usually missing. If one stays, git says so.
	_ = os.Remove(path)
	_ = os.Remove(path + ".lock")
	return path
}
